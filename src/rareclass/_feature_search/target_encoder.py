"""The event rate and the count of each of many levels, on any choice of subfolds."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._feature_search.subfold_sums import LevelStatistic, Seen, SubfoldSums, over_subfolds
from rareclass._feature_search.tally import LevelTally

# Rates and counts are rounded to steps of 9%, so that no last digit tells a row's subfold.
_STEPS = 2.0 ** (np.arange(-20 * 8, 44 * 8) / 8)
_STEP_EDGES = np.sqrt(_STEPS[1:] * _STEPS[:-1])
_PRIOR_EVENTS = (0.1, 20.0)  # the least and the most that the prior counts for
_SURE = 3.0  # standard errors


class SubfoldTotals(NamedTuple):
    """Of all levels together, on the host. Weights are in units of the rows' mean weight."""

    mean_weight: float
    weights: Array
    events: Array

    @classmethod
    def from_tally(cls, tally: LevelTally) -> SubfoldTotals:
        unit = tally.mean_weight
        weights, events = (
            to_host(tally.by_subfold(sums)) for sums in (tally.weights, tally.outcomes)
        )
        return cls(unit, weights / unit, events / unit)

    @property
    def rates(self) -> Array:
        return self.events / np.where(self.weights > 0, self.weights, 1)


@dataclass(frozen=True, eq=False)
class TargetEncoder(LevelStatistic):
    """Target encoding with empirical Bayes shrinkage, after Micci-Barreca (2001).

    A level's rate is the prior times (events + s) / (expected events + s), where s is `smoothing`
    and each subfold's rows are expected to have that subfold's own rate. So no subfold looks
    riskier for being counted on calmer ones, and a level with no rows gets the prior everywhere.

    Its count is scaled up from the subfolds that are seen to all of them, so that it does not grow
    with the clock. Its first two rows are not: without them it would have had no count at all.
    """

    totals: SubfoldTotals
    smoothing: float

    @classmethod
    def from_tally(cls, tally: LevelTally, count_if_new: float | None = None) -> Self | None:
        """None if neither a level nor its count says anything about rows in other subfolds.

        A new level has a typical count, unless `count_if_new` gives another.
        """
        if not 0 < tally.n_event_rows.item() < tally.total_rows:
            return None
        xp = module_of(tally.keys)
        totals = SubfoldTotals.from_tally(tally)
        is_kept = tally.is_repeated
        tally = tally.in_units_of(totals.mean_weight)
        smoothing = _smoothing(tally, move(totals.rates, xp)[tally.subfolds] * tally.weights)
        if smoothing is None:
            return None

        counts = tally.by_level(tally.weights)[is_kept]
        count = count_if_new or math.exp(float((counts * xp.log(counts)).sum() / counts.sum()))
        sums = SubfoldSums.from_tally(
            tally, xp.where(is_kept, xp.cumsum(is_kept) - 1, -1), len(counts)
        )
        return cls.from_sums(sums, totals, smoothing, count)

    @classmethod
    def from_sums(
        cls, sums: SubfoldSums, totals: SubfoldTotals, smoothing: float, count_if_new: float
    ) -> Self:
        prior = totals.events.sum() / totals.weights.sum()
        # Rounded, since devices add in different orders.
        prior, count, smoothing = np.array([prior, count_if_new, smoothing], np.float32).tolist()
        return cls(sums, (prior, count), totals, smoothing)

    def _of_seen(self, seen: Seen) -> list[Array]:
        xp = module_of(seen.weights)
        prior, _ = self.otherwise
        expected = over_subfolds(seen.weights, self.totals.rates)
        lifts = (over_subfolds(seen.outcomes) + self.smoothing) / (expected + self.smoothing)

        seen_share = over_subfolds(seen.counts_on, self.totals.weights / self.totals.weights.sum())
        unseen_odds = 1 / xp.where(seen_share > 0, seen_share, 1.0) - 1
        beyond_two = 1 - 2 / xp.maximum(over_subfolds(seen.n_rows), 2.0)
        counts = over_subfolds(seen.weights) * (1 + beyond_two * unseen_odds)
        return [xp.minimum(prior * _stepped(lifts), 1.0), _stepped(counts)]


def _stepped(values: Array) -> Array:
    xp = module_of(values)
    return move(_STEPS, xp)[xp.searchsorted(move(_STEP_EDGES, xp), values)]


def _smoothing(tally: LevelTally, expected: Array) -> float | None:
    """How many events the prior counts for, or None if the levels are noise.

    Only what a level repeats from one subfold to another is evidence, so copies of a row, groups
    and bursts, which lie within a subfold, are none.
    """
    excess = tally.outcomes - expected
    expected_of_level = tally.by_level(expected)
    noise = _least_noise(tally)
    # Inverse-variance weights, or a few huge levels would drown the others.
    precision = 1 / (noise + expected_of_level)

    def across_subfolds(values: Array) -> Array:
        return tally.by_level(values) ** 2 - tally.by_level(values**2)

    agreement = float(precision @ across_subfolds(excess))
    chances = across_subfolds(expected)
    if not (by_chance := float(precision @ chances)) > 0:
        return None
    variance_of_lifts = max(agreement / by_chance, 0.0)
    unexplained = tally.by_level(excess**2 - variance_of_lifts * expected**2)
    noise = max(noise, float(precision @ unexplained / (precision @ expected_of_level)))

    # The last term is one chance pair of events, for when hardly any pairs are expected.
    agree = agreement > noise * (_SURE * math.sqrt(2 * float(precision**2 @ chances)) + 2)
    if not (
        agree
        or _one_level_stands_out(tally, excess / noise, expected_of_level / noise)
        or _counts_matter(tally, excess / noise, expected / noise)
    ):
        return None
    least, most = _PRIOR_EVENTS
    return noise * max(1 / max(variance_of_lifts, 1 / most), least)


def _least_noise(tally: LevelTally) -> float:
    """The variance of a sum of events over its expectation, were all rows independent."""
    events = float(tally.outcomes.sum())
    others = float(tally.weights.sum()) - events
    rate = events / (events + others)
    n_event_rows: int = tally.n_event_rows.item()
    event_weight = events / n_event_rows
    other_weight = others / (tally.total_rows - n_event_rows)
    return (1 - rate) * ((1 - rate) * event_weight + rate * other_weight)


def _one_level_stands_out(tally: LevelTally, excess: Array, expected_of_level: Array) -> bool:
    """Whether some level has too many events for chance, even without its worst subfold."""
    xp = module_of(excess)
    repeated = tally.by_level(excess) - _worst_excess(tally, excess)
    is_high = (repeated > 0) & (expected_of_level > 0)
    expected = expected_of_level[is_high]
    found = expected + repeated[is_high]
    surprise = found * xp.log(found / expected) - repeated[is_high]
    return bool((surprise > math.log(10 * tally.n_levels)).any())


def _worst_excess(tally: LevelTally, excess: Array) -> Array:
    """Each level's highest in one subfold, or 0. Few subfolds have any, since it takes an event."""
    xp = module_of(excess)
    worst = xp.zeros(tally.n_levels)
    entries = xp.flatnonzero(excess > 0)
    falling = entries[xp.argsort(-excess[entries])]
    levels, firsts = xp.unique(tally.levels[falling], return_index=True)
    worst[levels] = excess[falling[firsts]]
    return worst


def _counts_matter(tally: LevelTally, excess: Array, expected: Array) -> bool:
    """Whether rows of common levels differ in risk from rows of rare ones."""
    xp = module_of(excess)
    sizes = xp.log(xp.maximum(tally.by_level(tally.n_rows)[tally.levels] - tally.n_rows, 1))
    sizes -= (sizes @ expected) / expected.sum()
    return abs(float(excess @ sizes)) > _SURE * math.sqrt(float(expected @ sizes**2)) + 1
