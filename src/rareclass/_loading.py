"""Opening a saved model or history."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rareclass._backend import select_backend
from rareclass._ensemble import RareClassEnsemble
from rareclass._files import model_file
from rareclass._files.archive import File, check_file, opened
from rareclass._fit.run import Fitted
from rareclass._history import History
from rareclass._history import file as history_file

_VERSIONS = {each.FORMAT: each.FORMAT_VERSION for each in (model_file, history_file)}


# With `History` in the place of `Any`, every caller would have to prove which of the two it has.
def load(path: File, device: str = "auto", trusted: Sequence[str] = ()) -> RareClassEnsemble | Any:
    """Open a file written by `RareClassEnsemble.save` or by `History.save`.

    Parameters
    ----------
    path : str, path or binary file object
        The file. A file object is read from where it stands to its end, and left open.
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where the model is to run, as in `RareClassEnsemble`. A history goes where its rows are.
    trusted : list of str
        For a model with classifier objects as rounds, the full names of the types that it may
        create. Without them, the error lists the names. No other model runs code from its file.

    Returns
    -------
    RareClassEnsemble or History
        As it was saved.

    Raises
    ------
    ModelFileError
        If the file is truncated, altered, not a model, or from a newer version of rareclass.
    """
    check_file(path, "read")
    backend = select_backend(device)
    with opened(path, _VERSIONS) as (manifest, arrays):
        if manifest["format"] == history_file.FORMAT:
            params, state = history_file.read_history(manifest, arrays)
            history = History(**params)
            history._state = state
            return history
        model, settings = model_file.read_model(manifest, arrays, trusted)
    ensemble = RareClassEnsemble(**settings, bands=model.bands, device=device)
    ensemble._state = Fitted(model, None, backend.device)
    return ensemble
