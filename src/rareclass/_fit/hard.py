"""Hard sampling: a row of the larger class is kept with a chance that grows with a pilot's score.

That lowers the odds of the larger class at x by the factor 1 / chance(x), which a margin offset on
the rows of both classes undoes. A row's chance depends only on its grade, a rounding of its score,
and is a whole number of small units. So sums are exact, and any partitioning draws the same rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rareclass._core.arrays import Array, move, to_host
from rareclass._data.containers import take_rows
from rareclass._data.rates import LevelRates
from rareclass._data.table import as_table
from rareclass._fit.gather import FitPart, Pick
from rareclass._fit.samplers import BatchRows, DrawnRound, Uniform
from rareclass._fit.weighting import Weighting
from rareclass._learners import Offsets, Recipe, Sample, choose_learners
from rareclass._scoring.predictor import Predictor
from rareclass._sources.census import RunningTotals
from rareclass._sources.interface import Source

# docs/quality.md has the measurements behind these.
PILOT_ROUNDS = 3
PILOT_PARAMS: dict[str, Any] = {}
UNIFORM_SHARE = 0.2

_CERTAIN = 1 << 24  # a chance of 1, in units
_TOP_GRADE = 4095  # grades go by the square root of the score, since most scores are near 0


def pilot_of(sampler: Uniform) -> Uniform:
    plan = sampler.plan
    pilots = replace(plan, n_rounds=PILOT_ROUNDS, stream=plan.stream.child(plan.n_rounds))
    return replace(sampler, plan=pilots, weighting=Weighting(), ratio=1.0)


def pilot_recipes(device: str) -> list[Recipe]:
    return choose_learners("native", PILOT_PARAMS, device, False)


class Grades(NamedTuple):
    """Of the rows that a plan may draw from one part, in order."""

    smaller: Array
    larger: Array
    counts: Array  # of the larger class with each grade, on the host


class Hardness(NamedTuple):
    number: int  # of the part
    by_plan: list[Grades]


@dataclass(frozen=True)
class Hard(Uniform):
    """See `Sampler`. It needs each part's `hardness`."""

    chances: Array  # of each grade, in units
    sums: RunningTotals  # of the larger class's chances
    true_log_odds: float

    def pick(self, part: FitPart, rounds: slice) -> list[Pick]:
        """Systematic sampling: each row has exactly its chance, and none is taken twice."""
        xp = part.backend.xp
        grades = part.hardness.by_plan[self.plan.number]
        smaller, larger = map(xp.flatnonzero, self.plan.classes(part.rows, part.blocks))
        chances = move(self.chances, xp)
        ends = xp.cumsum(chances[grades.larger]) if len(larger) else larger
        before = int(self.sums.before[part.rows.number])
        own_sum = int(grades.counts @ self.chances)

        picks = []
        for stream in self.plan.streams(rounds):
            first_mark = int(stream.keys(2)[0]) % min(_CERTAIN, int(self.sums.total))
            marks = xp.arange(min((first_mark - before) % _CERTAIN, own_sum), own_sum, _CERTAIN)
            taken = xp.searchsorted(ends, marks, side="right")
            rows = xp.concatenate([smaller, larger[taken]])
            order = xp.argsort(rows)
            own = xp.concatenate([grades.smaller, grades.larger[taken]])[order]
            picks.append(Pick(rows[order], chances[own] / _CERTAIN))
        return picks

    def draw(self, rows: BatchRows, picks: Sequence[Pick], rounds: slice) -> Iterator[DrawnRound]:
        xp = rows.context.backend.xp
        table = rows.table(self.plan)
        for pick, stream in zip(picks, self.plan.streams(rounds), strict=True):
            assert pick.chances is not None
            is_event = rows.gathered.is_event[pick.rows]
            own = take_rows(rows.gathered.weights, pick.rows)
            weights, log_odds_added = self.weighting.for_round(is_event, own)

            inverse_chances = xp.where(is_event == self.event_is_larger, 1 / pick.chances, 1)
            undone = inverse_chances if own is None else inverse_chances * own
            weights_without_offsets = self.weighting.for_round(is_event, undone).weights
            assert weights_without_offsets is not None

            # Learners without offsets score on a uniform round's scale, so then all must.
            base = self.true_log_odds
            if not rows.takes_offsets:
                base = self._log_odds(len(pick.rows) - self.plan.n_smaller)
            thinning = xp.log(pick.chances) if self.event_is_larger else -xp.log(pick.chances)
            margins = self.true_log_odds - base + log_odds_added + thinning
            offsets = Offsets(base, margins, weights_without_offsets)
            seed = int(stream.keys(2)[1]) % 2**31
            sample = Sample(table, pick.rows, is_event, weights, seed, offsets)
            yield DrawnRound(sample, pick.rows, base)


def harden(
    samplers: list[Uniform],
    pilots: list[Predictor],
    rates: LevelRates,
    parts: Source[FitPart],
    true_log_odds: float,
) -> tuple[list[Hard], Source[FitPart]]:
    """One pass over X. Returns hard samplers, and the parts with what those need."""
    hardness = parts.shown("Weighing").map(partial(_grade, samplers, pilots, rates)).keep()
    counts = hardness.reduce(_counts, partial(np.sum, axis=0))
    chances = [_chances(own, each.n_drawn) for own, each in zip(counts, samplers, strict=True)]
    sums = RunningTotals.each(hardness.map(partial(_sums, chances)))
    hard = [
        Hard(each.plan, each.weighting, each.ratio, each.event_is_larger, own, total, true_log_odds)
        for each, own, total in zip(samplers, chances, sums, strict=True)
    ]
    return hard, parts.map(_with_hardness, hardness)


def _grade(
    samplers: list[Uniform], pilots: list[Predictor], rates: LevelRates, part: FitPart
) -> Hardness:
    xp = part.backend.xp
    plain = pilots[0].schema.match(as_table(part.X))

    def grade_of(scores: Array) -> Array:
        hardness = 1 - scores if part.rows.event_is_larger else scores
        return xp.rint(xp.sqrt(hardness) * _TOP_GRADE).astype(np.uint16)

    by_plan = []
    for sampler, pilot in zip(samplers, pilots, strict=True):
        table = rates.training_table(plain, part.blocks, sampler.plan.is_used)
        smaller, larger = (
            move(pilot.score(part.backend, table, grade_of, xp.flatnonzero(mask)), xp)
            for mask in sampler.plan.classes(part.rows, part.blocks)
        )
        counts = np.zeros(_TOP_GRADE + 1, np.int64)
        if len(larger):
            counts += to_host(xp.bincount(larger.astype(np.int32), None, len(counts)))
        by_plan.append(Grades(smaller, larger, counts))
    return Hardness(part.rows.number, by_plan)


def _counts(hardness: Hardness) -> Array:
    return np.array([grades.counts for grades in hardness.by_plan])


def _sums(chances: list[Array], hardness: Hardness) -> tuple[int, Array]:
    return hardness.number, (_counts(hardness) * chances).sum(axis=1)


def _with_hardness(part: FitPart, hardness: Hardness) -> FitPart:
    return replace(part, hardness=hardness)


def _chances(counts: Array, n_drawn: int) -> Array:
    """For each grade, such that those of the larger class add up to `n_drawn`."""
    if n_drawn == counts.sum():
        return np.full(len(counts), _CERTAIN)
    hardness = (np.arange(len(counts)) / _TOP_GRADE) ** 2
    floor = UNIFORM_SHARE / (1 - UNIFORM_SHARE) * np.average(hardness, weights=counts)
    hardness += floor or 1.0
    scale = n_drawn / (counts * hardness).sum()
    for _ in range(8):  # what rows cannot take beyond a chance of 1 goes to the others
        scale *= n_drawn / (counts * np.minimum(hardness * scale, 1)).sum()
    chances: Array = np.ceil(np.minimum(hardness * scale, 1) * _CERTAIN).astype(np.int64)
    return chances
