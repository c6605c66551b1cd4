"""Oversampling and undersampling in turn."""

from __future__ import annotations

from typing import Any

from rareclass._backend import Backend
from rareclass._core.arrays import Array, move
from rareclass._core.random import Stream, seeded
from rareclass._tables.containers import renumbered
from rareclass.sampling._base import BaseSampler, Classes
from rareclass.sampling._random import RandomUnderSampler
from rareclass.sampling._smote import SMOTE


class CombinedSampler(BaseSampler):
    """Grows the rarer class part of the way, and then thins the other.

    Parameters
    ----------
    over, under : sampler, optional
        By default ``SMOTE(0.1)`` and ``RandomUnderSampler()``, which end at 1:1.
    random_state : int, optional
        For whichever of the two has none of its own.

    Attributes
    ----------
    sampling_strategy_ : dict
        Each label, and how many rows it ends with.
    sample_indices_ : array
        The row of `X` that each row came from.
    """

    def __init__(self, over: Any = None, under: Any = None, *, random_state: Any = None) -> None:
        self.over = over
        self.under = under
        self.random_state = random_state

    def _resample(
        self, backend: Backend, X: Any, y: Any, classes: Classes, stream: Stream
    ) -> tuple[Any, Any, Array]:
        rows = backend.xp.arange(sum(classes.sizes))
        for step, key in zip(self._steps(), stream.keys(2), strict=True):
            if not isinstance(step, BaseSampler):
                raise TypeError(f"over and under must be from rareclass.sampling, not {step!r}.")
            sampler = seeded(step, int(key), always=False)
            X, y = sampler.fit_resample(X, y)
            rows = rows[move(sampler.sample_indices_, backend.xp)]
        n_rarer = int(classes.is_rarer[rows].sum())
        sizes = n_rarer, len(rows) - n_rarer
        self.sampling_strategy_ = dict(zip(classes.labels, sizes, strict=True))
        return renumbered(X), renumbered(y), rows

    def _steps(self) -> tuple[Any, Any]:
        return self.over or SMOTE(0.1), self.under or RandomUnderSampler()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not any(isinstance(step, SMOTE) for step in self._steps())
        return tags
