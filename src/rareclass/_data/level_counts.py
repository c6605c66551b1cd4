"""The event rate and the count of each of many levels, on any choice of blocks."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import xlogy

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, module_of, move
from rareclass._data.tally import LevelTally

# Rates and counts are rounded to steps of 9%, so that their last digits do not tell a row's block.
_STEPS = 2.0 ** (np.arange(-20 * 8, 44 * 8) / 8)
_STEP_EDGES = np.sqrt(_STEPS[1:] * _STEPS[:-1])
_PRIOR_EVENTS = (0.1, 20.0)  # the least and the most that the prior counts for
_SURE = 3.0  # standard errors


@dataclass(frozen=True, eq=False)
class LevelCounts:
    """The levels that occur at least twice. Weights are scaled to a mean of 1.

    A level's rate is the prior times (events + s) / (expected events + s), where s is `smoothing`
    and each block's rows are expected to have that block's own rate. So no block looks riskier
    for being counted on calmer ones, and a level with no rows gets the prior in every block.
    """

    keys: Array
    n_rows: Array  # these three have a row for each block, and a column for each level
    weights: Array
    events: Array
    block_weights: Array  # these two count all levels
    block_rates: Array
    prior: float
    typical_count: float
    smoothing: float

    @classmethod
    def of(cls, tally: LevelTally) -> Self | None:
        """None if neither a level nor its count says anything about rows in other blocks."""
        mean_weight = tally.weights.sum() / tally.n_rows.sum()
        tally = replace(
            tally, weights=tally.weights / mean_weight, events=tally.events / mean_weight
        )
        block_weights = np.bincount(tally.blocks, tally.weights, tally.n_blocks)
        block_events = np.bincount(tally.blocks, tally.events, tally.n_blocks)
        block_rates = block_events / np.where(block_weights > 0, block_weights, 1)
        smoothing = _smoothing(tally, block_rates[tally.blocks] * tally.weights)
        if smoothing is None:
            return None

        is_kept = tally.by_level(tally.n_rows) > 1
        levels = tally.level_of_entry
        entries = np.flatnonzero(is_kept[levels])
        cells = tally.blocks[entries], (np.cumsum(is_kept) - 1)[levels[entries]]

        def spread(values: Array) -> Array:
            by_block = np.zeros((tally.n_blocks, int(is_kept.sum())), np.float32)
            by_block[cells] = values[entries]
            return by_block

        counts = tally.by_level(tally.weights)[is_kept]
        return cls(
            keys=tally.keys[tally.firsts[is_kept]],
            n_rows=spread(tally.n_rows),
            weights=spread(tally.weights),
            events=spread(tally.events),
            block_weights=block_weights,
            block_rates=block_rates,
            prior=float(np.float32(block_events.sum() / block_weights.sum())),
            typical_count=float(np.float32(np.exp(np.average(np.log(counts), weights=counts)))),
            smoothing=smoothing,
        )

    def moved(self, xp: ArrayModule) -> Self:
        by_level = {name: move(getattr(self, name), xp) for name in ("n_rows", "weights", "events")}
        return replace(self, **by_level)  # type: ignore[arg-type]

    def of_levels(self, used: Array) -> tuple[Array, Array]:
        """Each level's rate and count on the `used` blocks."""
        return self.of_rows(np.arange(len(self.keys)), np.full(len(self.keys), -1), used)

    def of_rows(self, levels: Array, blocks: Array, used: Array) -> tuple[Array, Array]:
        """Each row's rate and count, on the `used` blocks other than its own."""
        xp = module_of(levels)
        n_rows, weights, events, expected, all_weight = xp.zeros((5, len(levels)))
        for block in np.flatnonzero(used).tolist():
            is_other = blocks != block
            own_weights = xp.where(is_other, self.weights[block][levels], 0).astype(np.float64)
            n_rows += xp.where(is_other, self.n_rows[block][levels], 0)
            weights += own_weights
            events += xp.where(is_other, self.events[block][levels], 0)
            expected += own_weights * float(self.block_rates[block])
            all_weight += xp.where(is_other, float(self.block_weights[block]), 0.0)

        is_known = n_rows > 1
        lifts = _stepped((events + self.smoothing) / (expected + self.smoothing))
        counts = weights * float(self.block_weights.sum()) / xp.where(is_known, all_weight, 1.0)
        rates = xp.where(is_known, xp.minimum(self.prior * lifts, 1.0), self.prior)
        counts = xp.where(is_known, _stepped(counts), self.typical_count)
        return rates.astype(np.float32), counts.astype(np.float32)


def _stepped(values: Array) -> Array:
    xp = module_of(values)
    return move(_STEPS, xp)[xp.searchsorted(move(_STEP_EDGES, xp), values)]


def _smoothing(tally: LevelTally, expected: Array) -> float | None:
    """How many events the prior counts for, or None if the levels are noise.

    Only what a level repeats from one block to another is evidence, so copies of a row, groups and
    bursts, which lie within a block, are none.
    """
    if not 0 < tally.n_event_rows < tally.n_rows.sum():
        return None
    excess = tally.events - expected
    expected_of_level = tally.by_level(expected)
    noise = _least_noise(tally)
    say = 1 / (noise + expected_of_level)  # or a few huge levels would drown the others

    def across_blocks(values: Array) -> Array:
        products: Array = tally.by_level(values) ** 2 - tally.by_level(values**2)
        return products

    agreement = float(say @ across_blocks(excess))
    chances = across_blocks(expected)
    if not say @ chances > 0:
        return None
    variance_of_lifts = max(agreement / float(say @ chances), 0.0)
    unexplained = tally.by_level(excess**2 - variance_of_lifts * expected**2)
    noise = max(noise, float(say @ unexplained / (say @ expected_of_level)))

    # The last term is one chance pair of events, for when hardly any pairs are expected.
    agree = agreement > noise * (_SURE * math.sqrt(2 * (say**2 @ chances)) + 2)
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
    events = float(tally.events.sum())
    others = float(tally.weights.sum()) - events
    rate = events / (events + others)
    event_weight = events / tally.n_event_rows
    other_weight = others / (int(tally.n_rows.sum()) - tally.n_event_rows)
    return (1 - rate) * ((1 - rate) * event_weight + rate * other_weight)


def _one_level_stands_out(tally: LevelTally, excess: Array, expected_of_level: Array) -> bool:
    """Whether some level has too many events for chance, even without its worst block."""
    repeated = tally.by_level(excess) - np.maximum.reduceat(excess, tally.firsts)
    is_high = (repeated > 0) & (expected_of_level > 0)
    expected = expected_of_level[is_high]
    found = expected + repeated[is_high]
    surprise = xlogy(found, found / expected) - repeated[is_high]
    return bool((surprise > math.log(10 * tally.n_levels)).any())


def _counts_matter(tally: LevelTally, excess: Array, expected: Array) -> bool:
    """Whether rows of common levels differ in risk from rows of rare ones."""
    elsewhere = tally.by_level(tally.n_rows)[tally.level_of_entry] - tally.n_rows
    sizes = np.log(np.maximum(elsewhere, 1))
    sizes -= np.average(sizes, weights=expected)
    return bool(abs(excess @ sizes) > _SURE * math.sqrt(expected @ sizes**2) + 1)
