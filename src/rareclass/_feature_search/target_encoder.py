"""The event rate and the count of each of many levels, on any choice of subfolds."""

from __future__ import annotations

import math
from typing import NamedTuple, Self

import numpy as np

from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._feature_search.level_sums import CountedLevels, Seen, SubfoldTotals
from rareclass._feature_search.tally import LevelTally

# Rates and counts are rounded to steps of 9%, so that no last digit tells a row's subfold.
_STEPS_IN_A_DOUBLING = 8
_LOWEST_STEP = -20 * _STEPS_IN_A_DOUBLING
_STEPS = 2.0 ** (np.arange(_LOWEST_STEP, 44 * _STEPS_IN_A_DOUBLING) / _STEPS_IN_A_DOUBLING)
MIN_PRIOR_EVENTS = 0.1  # that the prior counts for
_MAX_PRIOR_EVENTS = 20.0
_SURE = 3.0  # standard errors

_MIN_NEW_ROWS = 30
_NEVER_UNSEEN = 128  # rows of a level
_SHARES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
_LONG_HISTORY = 0.8  # of the table
_MAX_SEEMINGLY_NEW = 1.25  # times as many rows as are unseen with a long history


class TargetEncoder(NamedTuple):
    """Target encoding with empirical Bayes shrinkage, after Micci-Barreca (2001).

    A level's rate is the prior times (events + s) / (expected events + s), where s is `smoothing`
    and each subfold's rows are expected to have that subfold's own rate. So no subfold looks
    riskier for being counted on calmer ones, and a level with no rows gets the prior everywhere.

    Its count is scaled up from the subfolds that are seen to all of them, so that it does not grow
    with the clock. Its first row is not: without that it would have had no count at all.

    So a level that is new has a count of 0, by which the rounds learn the risk of new levels. Early
    in a log nearly every level is unseen, and that says nothing, so it then has a typical count.
    """

    prior: float
    smoothing: float
    typical_count: float = 0.0
    share_to_be_new: float = 0.0  # of the table, that must lack a level for it to count as new

    @classmethod
    def from_totals(cls, totals: SubfoldTotals, *fields: float) -> Self:
        """`fields` are those after the prior."""
        prior = totals.outcomes.sum() / totals.weights.sum()
        # Rounded, since devices add in different orders.
        return cls(*np.array([prior, *fields], np.float32).tolist())

    def if_unseen(self, share: float) -> tuple[float, ...]:
        return self.prior, 0.0 if share >= self.share_to_be_new else self.typical_count

    def compute(self, seen: Seen) -> list[Array]:
        xp = module_of(seen.weights)
        lifts = (seen.outcomes + self.smoothing) / (seen.expected() + self.smoothing)
        unseen_odds = 1 / xp.where(seen.share > 0, seen.share, 1.0) - 1
        beyond_first = 1 - 1 / xp.maximum(seen.n_rows, 1.0)
        counts = seen.weights * (1 + beyond_first * unseen_odds)
        return [xp.minimum(self.prior * _stepped(lifts), 1.0), _stepped(counts)]


def target_encoded(tally: LevelTally, of_pairs: bool = False) -> CountedLevels | None:
    """Of `tally.kept`; or None if neither a level nor its count says anything about others.

    An unseen pair always counts as new, as it does in the trial that chose it.
    """
    if not 0 < tally.n_event_rows.item() < tally.total_rows:
        return None
    xp = module_of(tally.keys)
    totals = SubfoldTotals.from_tally(tally)
    scaled = tally.in_units_of(totals.mean_weight)
    smoothing = _smoothing(scaled, move(totals.means, xp)[tally.subfolds] * scaled.weights)
    if smoothing is None:
        return None
    counts = scaled.by_level(scaled.weights)
    typical_count = math.exp(float((counts * xp.log(counts)).sum() / counts.sum()))
    share_to_be_new = 0.0 if of_pairs else _share_to_be_new(tally)
    encoder = TargetEncoder.from_totals(totals, smoothing, typical_count, share_to_be_new)
    kept = scaled.kept
    return CountedLevels(encoder, kept, totals, xp.arange(kept.n_levels), kept.n_levels)


def _share_to_be_new(tally: LevelTally) -> float:
    """The least at which most rows with an unseen level would have one with far more history too.

    It is infinite if new levels are too few to learn from. They then score like ordinary ones.
    """
    xp = module_of(tally.keys)
    sizes = xp.minimum(tally.level_sizes, _NEVER_UNSEEN).astype(np.int64)
    n_levels = to_host(sum_by_bin(sizes, None, _NEVER_UNSEEN + 1))[1:-1]  # of each size
    if n_levels[0] < _MIN_NEW_ROWS:
        return math.inf
    n_others = np.arange(len(n_levels))  # that a row of such a level might have seen

    def n_unseen(share: float) -> float:
        return float((n_levels * (n_others + 1)) @ (1 - share) ** n_others)

    tolerated = _MAX_SEEMINGLY_NEW * n_unseen(_LONG_HISTORY)
    return next((share for share in _SHARES if n_unseen(share) <= tolerated), _SHARES[-1])


def _stepped(values: Array) -> Array:
    xp = module_of(values)
    steps = xp.log(xp.minimum(xp.maximum(values, _STEPS[0]), _STEPS[-1]))
    steps *= _STEPS_IN_A_DOUBLING / math.log(2)
    steps += 0.5 - _LOWEST_STEP  # so that dropping the fraction gives the nearest one's position
    return move(_STEPS, xp)[steps.astype(np.int64)]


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
    return noise * max(1 / max(variance_of_lifts, 1 / _MAX_PRIOR_EVENTS), MIN_PRIOR_EVENTS)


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
    sizes = xp.log(1 + tally.level_sizes[tally.levels] - tally.n_rows)
    sizes -= (sizes @ expected) / expected.sum()
    return abs(float(excess @ sizes)) > _SURE * math.sqrt(float(expected @ sizes**2)) + 1
