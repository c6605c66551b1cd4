"""The estimator's methods that write it out."""

from __future__ import annotations

from sklearn.base import BaseEstimator

from rareclass._ensemble.fitted import FittedState
from rareclass._files.archive import File, check_file, write_file
from rareclass._files.model_file import write_model


class Saving(FittedState, BaseEstimator):
    """Model files, and ONNX graphs."""

    def save(self, path: File) -> None:
        """Write the model to one file. `rareclass.load` opens it.

        Parameters
        ----------
        path : str, path or binary file object
            A path is written atomically, and its folder must exist. A file object is left open.
        """
        check_file(path, "write")
        write_model(path, self._fitted(), self.get_params(deep=False))

    def to_onnx(self, path: File) -> None:
        """Export the whole model, from raw columns to the flag, for ONNX Runtime.

        The graph has an input named after each column, and the outputs "probability" and "flag".
        docs/deployment.md gives their types. It needs rareclass's onnx extra.

        Parameters
        ----------
        path : str, path or binary file object
            As in `save`.
        """
        check_file(path, "write")
        model = self._fitted()
        try:
            from rareclass._files.onnx_export import onnx_bytes
        except ImportError as error:
            raise ImportError("to_onnx needs onnx, which is rareclass's onnx extra.") from error
        write_file(path, onnx_bytes(model))
