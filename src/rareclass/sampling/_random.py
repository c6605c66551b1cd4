"""Random under- and oversampling."""

from __future__ import annotations

from typing import Any

from rareclass._backend import Backend
from rareclass._core.arrays import Array
from rareclass._core.random import Stream
from rareclass._data.containers import take_rows, with_copies
from rareclass.sampling._base import BaseSampler, Classes


class RandomUnderSampler(BaseSampler):
    """Keeps the rarer class, and rows of the other drawn without replacement, in their order.

    Parameters
    ----------
    sampling_strategy : float, "auto" or dict
        Rarer class / other class afterwards, which may be above 1; or {label: rows}. If the data
        already meets it, nothing is dropped.
    random_state : int, optional

    Examples
    --------
    >>> X, y = RandomUnderSampler(0.5).fit_resample([[0]] * 20, [1] * 2 + [0] * 18)
    >>> y.tolist()
    [1, 1, 0, 0, 0, 0]
    """

    def __init__(self, sampling_strategy: Any = "auto", *, random_state: Any = None) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state

    def _resample(
        self, backend: Backend, X: Any, y: Any, classes: Classes, stream: Stream
    ) -> tuple[Any, Any, Array]:
        rows = classes.pool.draw(backend.xp, [stream], classes.target(self.sampling_strategy, 1))[0]
        return take_rows(X, rows), take_rows(y, rows), rows


class RandomOverSampler(BaseSampler):
    """Keeps every row, and appends copies of the rarer class's, drawn with replacement.

    The parameters are those of `RandomUnderSampler`.
    """

    def __init__(self, sampling_strategy: Any = "auto", *, random_state: Any = None) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state

    def _resample(
        self, backend: Backend, X: Any, y: Any, classes: Classes, stream: Stream
    ) -> tuple[Any, Any, Array]:
        xp, (n_rarer, n_other) = backend.xp, classes.sizes
        n_new = max(0, classes.target(self.sampling_strategy, 0) - n_rarer)
        copied = classes.pool.smaller[stream.integers(xp, n_new, n_rarer)]
        rows = xp.concatenate([xp.arange(n_rarer + n_other), copied])
        return with_copies(X, copied), with_copies(y, copied), rows
