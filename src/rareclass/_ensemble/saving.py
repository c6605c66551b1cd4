"""The estimator's methods that write it out."""

from __future__ import annotations

import os

from sklearn.base import BaseEstimator

from rareclass._ensemble.fitted import FittedState
from rareclass._files.model_file import write_model


class Saving(FittedState, BaseEstimator):
    """Model files."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, atomically. `rareclass.load` opens it.

        Parameters
        ----------
        path : str or path
            The file to write. Its folder must exist.
        """
        write_model(path, self._fitted(), self.get_params(deep=False))
