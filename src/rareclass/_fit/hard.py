"""Hard sampling: a row of the larger class is kept with a chance that grows with a pilot's score.

That lowers the odds of the larger class at x by the factor 1 / chance(x), which a margin offset on
the rows of both classes undoes. A row's chance depends only on its grade, a rounding of its score,
and is a whole number of small units. So sums are exact, and any partitioning draws the same rows.

The plans that share a pilot share its draws too. A round takes the part of one that its plan uses.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._core.random import seed_of
from rareclass._data.containers import take_rows
from rareclass._data.rates import LevelRates
from rareclass._data.wrap_table import as_table
from rareclass._fit.gather import FitPart, Pick
from rareclass._fit.pilots import Pilot
from rareclass._fit.plan import Job, RoundsPlan
from rareclass._fit.samplers import BatchRows, DrawnRound, Uniform
from rareclass._fit.weighting import Weighting
from rareclass._learners import Offsets, Sample
from rareclass._scoring.predictor import Predictor
from rareclass._selection.blocks import in_blocks
from rareclass._selection.draws import n_drawn
from rareclass._sources.census import RunningTotals
from rareclass._sources.interface import Source

_UNIFORM_SHARE = 0.2  # of a draw, so that no kind of row goes unseen
_CERTAIN = 1 << 24  # a chance of 1, in units
_TOP_GRADE = 255  # grades go by the square root of the score, since most scores are near 0


class Hardness(NamedTuple):
    """Of one part's rows. `grades` and `counts` have an entry for each pilot."""

    number: int  # of the part
    grades: list[Array]
    counts: Array  # by run and grade, of the larger class that may be drawn


@dataclass(frozen=True)
class Hard:
    """See `Sampler`. It needs each part's `hardness`."""

    plan: RoundsPlan  # a pilot's draws
    weighting: Weighting
    event_is_larger: bool
    chances: Array  # of each grade, in units
    sums: RunningTotals  # of the larger class's chances
    true_log_odds: float
    n_plans: int  # that take rounds from each draw

    @property
    def round_size(self) -> int:
        return self.n_plans * (self.plan.n_smaller + int(self.sums.total) // _CERTAIN)

    def pick(self, part: FitPart, rounds: slice) -> list[Pick]:
        """Systematic sampling: each row has exactly its chance, and none is taken twice.

        The rows' chances lie end to end, and a draw takes the rows under marks that are 1 apart.
        """
        xp = part.backend.xp
        grades = part.hardness.grades[self.plan.number]
        chances = move(self.chances, xp)
        span = min(_CERTAIN, int(self.sums.total))
        first_marks = [int(stream.keys(1)[0]) % span for stream in self.plan.streams(rounds)]
        lengths = to_host((part.hardness.counts[self.plan.number] * chances).sum(axis=1))  # by run
        starts = int(self.sums.before[part.rows.number]) + np.cumsum(lengths) - lengths
        runs = part.rows.runs

        def pick_in_run(number: int) -> list[Array]:
            run = runs[number]
            start = int(starts[number])
            length = int(lengths[number])
            smaller, larger = self.plan.classes(part.rows, part.blocks, run)
            kept = xp.flatnonzero(smaller)
            ends = xp.cumsum(chances[grades[run]] * larger)
            picks = []
            for first_mark in first_marks:
                marks = xp.arange(min((first_mark - start) % _CERTAIN, length), length, _CERTAIN)
                taken = xp.searchsorted(ends, marks, side="right")
                picks.append(xp.sort(xp.concatenate([kept, taken])) + run.start)
            return picks

        by_run = part.backend.map(pick_in_run, range(len(runs)))
        drawn = map(xp.concatenate, zip(*by_run, strict=True))
        return [Pick(rows, chances[grades[rows]] / _CERTAIN) for rows in drawn]

    def draw(
        self, rows: BatchRows, picks: Sequence[Pick], jobs: Sequence[Job]
    ) -> Iterator[DrawnRound]:
        for pick, job in zip(picks, jobs, strict=True):
            assert pick.chances is not None
            is_used = in_blocks(rows.gathered.blocks[pick.rows], job.plan.is_used)
            yield self._round(rows, pick.rows[is_used], pick.chances[is_used], job)

    def _round(self, rows: BatchRows, taken: Array, chances: Array, job: Job) -> DrawnRound:
        xp = rows.context.backend.xp
        is_event = rows.gathered.is_event[taken]
        own = take_rows(rows.gathered.weights, taken)
        weights, log_odds_added = self.weighting.for_round(is_event, own)

        undone = weights_in_population(is_event == self.event_is_larger, chances, own)
        weights_without_offsets = self.weighting.for_round(is_event, undone).weights
        assert weights_without_offsets is not None

        # Learners without offsets score on a uniform round's scale, so then all must.
        base = self.true_log_odds
        if not rows.takes_offsets:
            n_events = int(is_event.sum())
            base = math.log(self.weighting.tilt * n_events / (len(taken) - n_events))
        thinning = xp.log(chances) if self.event_is_larger else -xp.log(chances)
        margins = self.true_log_odds - base + log_odds_added + thinning
        offsets = Offsets(base, margins, weights_without_offsets)
        seed = seed_of(job.stream)
        sample = Sample(rows.table(job.plan), taken, is_event, weights, seed, offsets)
        return DrawnRound(sample, taken, base)


def weights_in_population(is_larger: Array, chances: Array, own: Array | None) -> Array:
    """Under which a draw's rows stand for all rows."""
    inverse_chances: Array = module_of(chances).where(is_larger, 1 / chances, 1)
    return inverse_chances if own is None else inverse_chances * own


def harden(
    asked: Uniform,
    pilots: list[Pilot],
    predictors: list[Predictor],
    rates: LevelRates,
    parts: Source[FitPart],
    prevalence: float,
) -> tuple[list[Hard], Source[FitPart]]:
    """One pass over X. Returns a sampler for each pilot, and the parts with what those need."""
    hardness = parts.shown("Weighing").map(partial(_grade, pilots, predictors, rates)).keep()
    counts = hardness.reduce(_counts, partial(np.sum, axis=0))
    chances = [
        _chances(own, n_drawn(pilot.draws.n_smaller, pilot.draws.n_larger, asked.ratio))
        for own, pilot in zip(counts, pilots, strict=True)
    ]
    sums = RunningTotals.each(hardness.map(partial(_sums, chances)))
    samplers = [
        Hard(
            pilot.draws,
            asked.weighting,
            asked.event_is_larger,
            own_chances,
            own_sums,
            float(logit(prevalence)),
            len(pilot.served),
        )
        for pilot, own_chances, own_sums in zip(pilots, chances, sums, strict=True)
    ]
    return samplers, parts.map(_with_hardness, hardness)


def _grade(
    pilots: list[Pilot], predictors: list[Predictor], rates: LevelRates, part: FitPart
) -> Hardness:
    xp = part.backend.xp
    plain = predictors[0].schema.match(as_table(part.X))

    def grade_of(scores: Array) -> Array:
        hardness = 1 - scores if part.rows.event_is_larger else scores
        return xp.rint(xp.sqrt(hardness) * _TOP_GRADE).astype(np.uint8)

    grades = []
    counts = []
    for pilot, predictor in zip(pilots, predictors, strict=True):
        table = rates.training_table(plain, part.blocks, pilot.sampler.plan.is_used)
        grades.append(move(predictor.score(part.backend, table, grade_of), xp))
        count = partial(_count_grades, part, pilot.draws, grades[-1])
        counts.append(xp.stack(list(part.backend.map(count, part.rows.runs))))
    return Hardness(part.rows.number, grades, xp.stack(counts))


def _count_grades(part: FitPart, draws: RoundsPlan, grades: Array, run: slice) -> Array:
    _, larger = draws.classes(part.rows, part.blocks, run)
    return sum_by_bin(grades[run][larger].astype(np.int32), None, _TOP_GRADE + 1)


def _counts(hardness: Hardness) -> Array:
    """By pilot and grade."""
    return to_host(hardness.counts.sum(axis=1))


def _sums(chances: list[Array], hardness: Hardness) -> tuple[int, Array]:
    return hardness.number, (_counts(hardness) * chances).sum(axis=1)


def _with_hardness(part: FitPart, hardness: Hardness) -> FitPart:
    return replace(part, hardness=hardness)


def _chances(counts: Array, n_drawn: int) -> Array:
    """For each grade, such that those of the larger class add up to `n_drawn`."""
    if n_drawn == counts.sum():
        return np.full(len(counts), _CERTAIN)
    hardness = (np.arange(len(counts)) / _TOP_GRADE) ** 2
    floor = _UNIFORM_SHARE / (1 - _UNIFORM_SHARE) * np.average(hardness, weights=counts)
    hardness += floor or 1.0
    scale = n_drawn / (counts * hardness).sum()
    for _ in range(30):  # what rows cannot take beyond a chance of 1 goes to the others
        scale *= n_drawn / (counts * np.minimum(hardness * scale, 1)).sum()
    chances: Array = np.ceil(np.minimum(hardness * scale, 1) * _CERTAIN).astype(np.int64)
    return chances
