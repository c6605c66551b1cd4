"""Which subfolds a row's rates and usual values may be counted on."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from rareclass._core.arrays import Array

# In service, a model's rates are as old as the model is. So the rows of one subfold after another
# take these ages in turn, in fifteenths of the training rows' time, beside the labels' delay.
_AGES = np.array([1, 2, 3])
_AGE_UNITS = 15
_MIN_KNOWN_SHARE = 0.19


class KnownSubfolds(NamedTuple):
    """Host booleans. Each has a row for each subfold, which marks those that its rows may know."""

    aged: Array  # as late as in service
    labelled: Array  # whose labels have come
    fresh: Array  # were each label known at once
    others: Array  # later ones too, which shows how a feature is spread, but not what it is worth

    @classmethod
    def all_others(cls, n_subfolds: int) -> Self:
        others = ~np.eye(n_subfolds, dtype=bool)
        return cls(others, others, others, others)

    @classmethod
    def in_the_past(cls, edges: Array, label_delay: float) -> Self:
        """For stretches of time, where each edge is the first time of the next."""
        begins = np.r_[-np.inf, edges]
        ends = np.r_[edges, np.inf]
        n_subfolds = len(begins)
        n_labelled = (ends + label_delay <= begins[:, None]).sum(axis=1)
        ages = np.resize(_AGES, n_subfolds) * n_subfolds // _AGE_UNITS
        return cls(
            aged=np.arange(n_subfolds) < (n_labelled - ages)[:, None],
            labelled=np.arange(n_subfolds) < n_labelled[:, None],
            fresh=np.tri(n_subfolds, k=-1, dtype=bool),
            others=~np.eye(n_subfolds, dtype=bool),
        )

    @property
    def n_subfolds(self) -> int:
        return len(self.aged)

    @property
    def are_in_the_past(self) -> bool:
        """Whether no two subfolds know each other."""
        return not (self.fresh & self.fresh.T).any()

    @property
    def have_a_past(self) -> Array:
        """For each subfold, whether its rows know enough for their rates to say much."""
        return self.aged.sum(axis=1) >= _MIN_KNOWN_SHARE * self.n_subfolds

    def for_rounds(self, is_used: Array, goes_stale: bool) -> Array:
        """For rounds that train on some subfolds. Held-out rows always have aged values.

        Training rows need them only if they go stale. Ageing others would leave more of the first
        rows without any, by which the rounds could tell the time.
        """
        in_training = self.aged if goes_stale else self.labelled
        return np.where(is_used[:, None], in_training, self.aged) & is_used

    def subdivided(self, origins: Array, may_meet: Array | bool) -> Self:
        """For subfolds that are each cut from the one in `origins`."""
        return type(self)(*(known[np.ix_(origins, origins)] & may_meet for known in self))
