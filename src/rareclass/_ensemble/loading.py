"""Opening a model file as an estimator."""

from __future__ import annotations

from collections.abc import Sequence

from rareclass._backend import select_backend
from rareclass._ensemble.estimator import RareClassEnsemble
from rareclass._files.archive import File, check_file
from rareclass._files.model_file import read_model
from rareclass._fit.run import Fitted


def load(path: File, device: str = "auto", trusted: Sequence[str] = ()) -> RareClassEnsemble:
    """Open a file written by `RareClassEnsemble.save`.

    Parameters
    ----------
    path : str, path or binary file object
        The file. A file object is read from where it stands to its end, and left open.
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where the model is to run, as in `RareClassEnsemble`.
    trusted : list of str
        For a model with classifier objects as rounds, the full names of the types that it may
        create. Without them, the error lists the names. No other model runs code from its file.

    Returns
    -------
    RareClassEnsemble
        The fitted model.

    Raises
    ------
    ModelFileError
        If the file is truncated, altered, not a model, or from a newer version of rareclass.
    """
    check_file(path, "read")
    backend = select_backend(device)
    model, settings = read_model(path, trusted)
    ensemble = RareClassEnsemble(**settings, bands=model.bands, device=device)
    ensemble._state = Fitted(model, None, backend.device)
    return ensemble
