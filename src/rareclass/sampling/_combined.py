"""Oversampling and undersampling in turn."""

from __future__ import annotations

from typing import Any

from rareclass._backend import Backend
from rareclass._core.arrays import Array, move
from rareclass._core.random import Stream, seeded
from rareclass._data.containers import renumbered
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
    """

    def __init__(self, over: Any = None, under: Any = None, *, random_state: Any = None) -> None:
        self.over = over
        self.under = under
        self.random_state = random_state

    def _resample(
        self, backend: Backend, X: Any, y: Any, classes: Classes, stream: Stream
    ) -> tuple[Any, Any, Array]:
        steps = self.over or SMOTE(0.1), self.under or RandomUnderSampler()
        rows = backend.xp.arange(sum(classes.sizes))
        for step, key in zip(steps, stream.keys(2), strict=True):
            if not isinstance(step, BaseSampler):
                raise TypeError(f"over and under must be from rareclass.sampling, not {step!r}.")
            sampler = seeded(step, int(key), always=False)
            X, y = sampler.fit_resample(X, y)
            rows = rows[move(sampler.sample_indices_, backend.xp)]
        return renumbered(X), renumbered(y), rows
