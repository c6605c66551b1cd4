"""Random under- and oversampling."""

from __future__ import annotations

from typing import Any

from rareclass._backend import Backend
from rareclass._core.arrays import Array
from rareclass._core.random import Stream
from rareclass._tables.containers import renumbered, take_rows
from rareclass.sampling._base import COMMONER, RARER, BaseSampler, Classes


class RandomUnderSampler(BaseSampler):
    """Keeps the rarer class, and rows of the other drawn without replacement, in their order.

    Parameters
    ----------
    sampling_strategy : float, "auto" or dict
        Rarer class / other class afterwards, which may be above 1; or {label: rows}. If the data
        already meets it, nothing is dropped.
    random_state : int, optional
        One seed gives the same rows on every device.

    Attributes
    ----------
    sampling_strategy_ : dict
        The commoner class's label, and how many of its rows were kept.
    sample_indices_ : array
        The rows of `X` that were kept.

    Examples
    --------
    >>> X, y = RandomUnderSampler(0.5).fit_resample([[0]] * 20, [1] * 2 + [0] * 18)
    >>> y
    [1, 1, 0, 0, 0, 0]
    """

    def __init__(self, sampling_strategy: Any = "auto", *, random_state: Any = None) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state

    def _resample(
        self, backend: Backend, X: Any, y: Any, classes: Classes, stream: Stream
    ) -> tuple[Any, Any, Array]:
        n_kept = min(classes.target(self.sampling_strategy, COMMONER), classes.sizes[COMMONER])
        self.sampling_strategy_ = {classes.labels[COMMONER]: n_kept}
        rows = classes.pool.draw(backend.xp, [stream], n_kept)[0]
        return take_rows(X, rows), take_rows(y, rows), rows


class RandomOverSampler(BaseSampler):
    """Keeps every row, and appends copies of the rarer class's, drawn with replacement.

    Parameters
    ----------
    sampling_strategy : float, "auto" or dict
        Rarer class / other class afterwards, which "auto" makes 1; or {label: rows}. If the data
        already meets it, nothing is added.
    random_state : int, optional
        One seed gives the same rows on every device.

    Attributes
    ----------
    sampling_strategy_ : dict
        The rarer class's label, and how many rows were added.
    sample_indices_ : array
        The row of `X` that each row is.
    """

    def __init__(self, sampling_strategy: Any = "auto", *, random_state: Any = None) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state

    def _resample(
        self, backend: Backend, X: Any, y: Any, classes: Classes, stream: Stream
    ) -> tuple[Any, Any, Array]:
        xp = backend.xp
        n_rarer, n_other = classes.sizes
        n_new = max(0, classes.target(self.sampling_strategy, RARER) - n_rarer)
        self.sampling_strategy_ = {classes.labels[RARER]: n_new}
        copied = classes.pool.smaller[stream.integers(xp, n_new, n_rarer)]
        rows = xp.concatenate([xp.arange(n_rarer + n_other), copied])
        return renumbered(take_rows(X, rows)), renumbered(take_rows(y, rows)), rows
