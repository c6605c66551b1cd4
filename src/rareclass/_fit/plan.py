"""The sets of rounds that a fit trains: the deployed one, and one for each cross-fit split."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareclass._core.arrays import Array
from rareclass._core.random import Stream
from rareclass._fit.config import CROSS_FIT, DEPLOYED, FitConfig
from rareclass._fit.folds import Folds
from rareclass._fit.population import PartRows, Population
from rareclass._selection.blocks import in_blocks
from rareclass._selection.draws import n_drawn
from rareclass._selection.splits import lacks_a_class
from rareclass._sources.census import RunningTotals

_LEAST_ROUNDS_PER_SPLIT = 5  # with fewer, noisier scores cost the tuned threshold some quality
_LEAST_UNSEEN_SHARE = 0.25


@dataclass(frozen=True)
class RoundsPlan:
    """Some rounds, and the rows that they may draw from."""

    number: int  # 0 for the deployed rounds, and then the splits'
    is_used: Array  # for each block
    ranks: RunningTotals  # of the smaller and the larger class, in those blocks
    n_rounds: int
    stream: Stream

    @property
    def n_smaller(self) -> int:
        return int(self.ranks.total[0])

    @property
    def n_larger(self) -> int:
        return int(self.ranks.total[1])

    def streams(self, rounds: slice = slice(None)) -> list[Stream]:
        return [self.stream.child(number) for number in range(self.n_rounds)[rounds]]

    def classes(self, rows: PartRows, blocks: Array) -> tuple[Array, Array]:
        """`PartRows.classes`, within the blocks that are used."""
        smaller, larger = rows.classes
        if self.is_used.all():
            return smaller, larger
        is_used = in_blocks(blocks, self.is_used)
        return smaller & is_used, larger & is_used


def leaves_rows_unseen(config: FitConfig, population: Population) -> bool:
    """Whether the rows that no round draws are many, and a fair sample of the larger class."""
    if config.is_hard or not config.ratio:
        return False
    share = n_drawn(population.n_smaller, population.n_larger, config.ratio) / population.n_larger
    return (1 - share) ** int(config.n_estimators) >= _LEAST_UNSEEN_SHARE


def make_plans(
    config: FitConfig, population: Population, folds: Folds, can_be_aligned: bool
) -> list[RoundsPlan]:
    """A split's scores must be as steady as the deployed ones, for its cutoff to carry over.

    So it gets as many rounds, unless its scores `can_be_aligned` with theirs; see alignment.py.
    """
    splits = folds.splits
    everything = np.ones(splits.n_blocks, bool)
    sides: list[Any] = [everything, *splits.trains, splits.tests.any(axis=0)]
    *ranks, held_out = folds.class_sizes(population.parts, sides)
    for number, training in enumerate(ranks[1:]):
        if not training.total.all():
            raise lacks_a_class(f"The training rows in split {number}")
    if len(splits) and not held_out.total.all():
        raise lacks_a_class("The held-out rows")

    n_rounds = int(config.n_estimators)
    plans = [RoundsPlan(0, everything, ranks[0], n_rounds, config.stream.child(DEPLOYED))]
    if can_be_aligned and len(splits):
        n_rounds = min(n_rounds, max(_LEAST_ROUNDS_PER_SPLIT, math.ceil(n_rounds / len(splits))))
    for number, is_used in enumerate(splits.trains):
        stream = config.stream.child(CROSS_FIT).child(number)
        plans.append(RoundsPlan(number + 1, is_used, ranks[number + 1], n_rounds, stream))
    return plans
