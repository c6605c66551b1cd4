"""The sets of rounds that a fit trains: the deployed one, and one for each cross-fit split."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from rareclass._core.arrays import Array
from rareclass._core.random import Stream
from rareclass._fit.config import CROSS_FIT, DEPLOYED, FitConfig
from rareclass._fit.rows.count import PartRows, TrainingRows
from rareclass._fit.rows.folds import ClassSizes
from rareclass._packed.forest import Forest
from rareclass._selection.draws import n_drawn
from rareclass._selection.splits import lacks_a_class
from rareclass._selection.subfolds import SubfoldSplits, in_subfolds
from rareclass._sources.census import RunningTotals

_MIN_ROUNDS_PER_SPLIT = 5  # with fewer, noisier scores cost the tuned threshold some quality
_MIN_UNSEEN_SHARE = 0.25

JobKey: TypeAlias = tuple[int, int, int]


@dataclass(frozen=True)
class RoundsPlan:
    """Some rounds, and the rows that they may draw from."""

    number: int  # 0 for the deployed rounds, and then the splits'
    is_used: Array  # for each subfold
    ranks: RunningTotals  # of the smaller and the larger class, in those subfolds
    n_rounds: int
    stream: Stream
    kept: Array | None = None  # the features that they may read, if not all; see scouts.py

    @property
    def n_smaller(self) -> int:
        return int(self.ranks.total[0])

    @property
    def n_larger(self) -> int:
        return int(self.ranks.total[1])

    def streams(self, rounds: slice = slice(None)) -> list[Stream]:
        return [self.stream.child(number) for number in range(self.n_rounds)[rounds]]

    def classes(
        self, rows: PartRows, subfolds: Array, chunk: slice = slice(None)
    ) -> tuple[Array, Array]:
        """`PartRows.classes_in`, within the subfolds that are used."""
        smaller, larger = rows.classes_in(chunk)
        if self.is_used.all():
            return smaller, larger
        is_used = in_subfolds(subfolds[chunk], self.is_used)
        return smaller & is_used, larger & is_used


class Job(NamedTuple):
    """A round to train for a plan, on one of some sampler's draws."""

    plan: RoundsPlan
    sampler: int
    draw: int
    setting: int = 0
    so_far: Forest | None = None  # the trees that it has already, and that the new ones correct

    @property
    def key(self) -> JobKey:
        return self.plan.number, self.draw, self.setting

    @property
    def stream(self) -> Stream:
        stream = self.plan.stream.child(self.draw)
        return stream if self.so_far is None else stream.child(len(self.so_far.nodes_per_tree))


def leaves_rows_unseen(config: FitConfig, training_rows: TrainingRows) -> bool:
    """Whether the rows that no round draws are many, and a fair sample of the larger class."""
    ratio = config.ratio(training_rows.n_smaller, training_rows.n_larger).value
    if config.is_hard or not ratio:
        return False
    share = n_drawn(training_rows.n_smaller, training_rows.n_larger, ratio) / training_rows.n_larger
    return bool((1 - share) ** config.n_rounds(training_rows.n_smaller).value >= _MIN_UNSEEN_SHARE)


def make_plans(
    config: FitConfig, splits: SubfoldSplits, sizes: ClassSizes, can_be_aligned: bool
) -> list[RoundsPlan]:
    """A split's scores must be as steady as the deployed ones, for its cutoff to carry over.

    So it gets as many rounds, unless its scores `can_be_aligned` with theirs; see alignment.py.
    """
    everything = np.ones(splits.n_subfolds, bool)
    ranks = sizes.within(everything)
    n_rounds = config.n_rounds(int(ranks.total[0])).value
    stream = config.stream.child(DEPLOYED)
    plans = [RoundsPlan(0, everything, ranks, n_rounds, stream)]
    if can_be_aligned:
        n_rounds = min(n_rounds, max(_MIN_ROUNDS_PER_SPLIT, math.ceil(n_rounds / len(splits))))
    for number, is_used in enumerate(splits.trains):
        ranks = sizes.within(is_used)
        if not ranks.total.all():
            raise lacks_a_class(f"The training rows in split {number}")
        stream = config.stream.child(CROSS_FIT).child(number)
        plans.append(RoundsPlan(number + 1, is_used, ranks, n_rounds, stream))
    is_held_out = splits.tests.sum(axis=0) > 0
    if len(splits) and not sizes.within(is_held_out).total.all():
        raise lacks_a_class("The held-out rows")
    return plans
