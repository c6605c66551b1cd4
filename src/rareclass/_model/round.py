"""One deployed round, as users see it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rareclass._backend import select_backend
from rareclass._converters.xgboost_format import to_booster
from rareclass._core.arrays import Array, module_of
from rareclass._packed.forest import Forest
from rareclass._scoring.linear import Linear
from rareclass._scoring.objects import Objects
from rareclass._scoring.predictor import Predictor
from rareclass._tables.wrap_table import as_table

if TYPE_CHECKING:
    from xgboost import Booster


def two_columns(probability: Array, event: int) -> Array:
    """`predict_proba`'s layout, with the event's probability in column `event`."""
    out = module_of(probability).empty((len(probability), 2))
    out[:, event] = probability
    out[:, 1 - event] = 1 - out[:, event]
    return out


class Round:
    """One of the ensemble's deployed rounds. It takes the same tables as the ensemble.

    Attributes
    ----------
    classes_ : array
        The ensemble's classes.
    """

    def __init__(self, predictor: Predictor, classes: Array, event: int) -> None:
        self._predictor = predictor
        self._event = event
        (self._group,) = predictor.groups
        self.classes_ = classes

    def predict_proba(self, X: Any) -> Array:
        """This round's uncalibrated probabilities.

        Parameters
        ----------
        X : table
            Rows with the columns that the ensemble was fitted on.

        Returns
        -------
        array of shape (rows, 2)
            A column for each entry of `classes_`, on the device of `X`.
        """
        with select_backend("auto", None, X) as backend:
            return self._predictor.score(
                backend, as_table(X), lambda s: two_columns(s, self._event)
            )

    def to_xgboost(self) -> Booster:
        """A round of packed trees in XGBoost's form, for its own tools or a model server.

        Returns
        -------
        xgboost.Booster
            It gives this round's probability of the event, from the output of `encode`.
        """
        if not isinstance(self._group, Forest):
            raise TypeError(f"{self!r} is not made of packed trees.")
        return to_booster(self._group)

    def encode(self, X: Any) -> Array:
        """The table as the trees see it.

        Parameters
        ----------
        X : table
            Rows with the columns that the ensemble was fitted on.

        Returns
        -------
        array of shape (rows, features)
            Float32, with codes for categories and NaN for missing values, on the device of `X`.
        """
        with select_backend("auto", None, X) as backend:
            return self._predictor.apply(backend, as_table(X), lambda encoded: encoded.float32)

    @property
    def classifier_(self) -> Any:
        """The fitted object, if the round was not packed. Its labels are 0, and 1 for the event."""
        if not isinstance(self._group, Objects):
            raise AttributeError(f"{self!r} was packed into arrays, and keeps no object.")
        return self._group.members[0].classifier

    def __repr__(self) -> str:
        if isinstance(self._group, Forest):
            return f"Round({len(self._group.nodes_per_tree)} trees)"
        is_linear = isinstance(self._group, Linear)
        return f"Round({'linear' if is_linear else type(self.classifier_).__name__})"
