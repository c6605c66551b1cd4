"""Hard sampling: a row of the larger class is kept with a chance that grows with a pilot's score.

That lowers the odds of the larger class at x by the factor 1 / chance(x), which a margin offset on
the rows of both classes undoes. A row's chance depends only on its score's bin,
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
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._features.encoded_rows import EncodedRows
from rareclass._fit.rows.gather import FitPart, Pick
from rareclass._fit.rows.weighting import Weighting
from rareclass._fit.training.pilots import Pilot
from rareclass._fit.training.plan import Job, RoundsPlan
from rareclass._fit.training.samplers import BatchRows, DrawnRound, Uniform
from rareclass._learners import Offsets, Sample
from rareclass._scoring.predictor import Predictor
from rareclass._selection.draws import n_drawn
from rareclass._selection.subfolds import in_subfolds
from rareclass._sources.census import RunningTotals
from rareclass._sources.interface import Source
from rareclass._tables.containers import take_rows

_UNIFORM_SHARE = 0.2  # of a draw, so that no kind of row goes unseen
_CERTAIN = 1 << 24  # a chance of 1, in units
_TOP_SCORE_BIN = 255  # bins go by the square root of the score, since most scores are near 0


class PilotScores(NamedTuple):
    """Of one part's rows. `score_bins` and `counts` have an entry for each pilot."""

    number: int  # of the part
    score_bins: list[Array]
    counts: Array  # by chunk and bin, of the larger class that may be drawn


@dataclass(frozen=True)
class Hard:
    """See `Sampler`. It needs each part's `pilot_scores`."""

    plan: RoundsPlan  # a pilot's draws
    weighting: Weighting
    event_is_larger: bool
    chances: Array  # of each bin of scores, in units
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
        score_bins = part.pilot_scores.score_bins[self.plan.number]
        chances = move(self.chances, xp)
        span = min(_CERTAIN, int(self.sums.total))
        first_marks = [int(stream.keys(1)[0]) % span for stream in self.plan.streams(rounds)]
        lengths = to_host(
            (part.pilot_scores.counts[self.plan.number] * chances).sum(axis=1)
        )  # by chunk
        starts = int(self.sums.before[part.rows.number]) + np.cumsum(lengths) - lengths
        chunks = part.rows.chunks

        def pick_in_chunk(number: int) -> list[Array]:
            chunk = chunks[number]
            start = int(starts[number])
            length = int(lengths[number])
            smaller, larger = self.plan.classes(part.rows, part.subfolds, chunk)
            kept = xp.flatnonzero(smaller)
            ends = xp.cumsum(chances[score_bins[chunk]] * larger)
            picks = []
            for first_mark in first_marks:
                marks = xp.arange(min((first_mark - start) % _CERTAIN, length), length, _CERTAIN)
                taken = xp.searchsorted(ends, marks, side="right")
                picks.append(xp.sort(xp.concatenate([kept, taken])) + chunk.start)
            return picks

        by_chunk = part.backend.map(pick_in_chunk, range(len(chunks)))
        drawn = map(xp.concatenate, zip(*by_chunk, strict=True))
        return [Pick(rows, chances[score_bins[rows]] / _CERTAIN) for rows in drawn]

    def draw(
        self, rows: BatchRows, picks: Sequence[Pick], jobs: Sequence[Job]
    ) -> Iterator[DrawnRound]:
        for pick, job in zip(picks, jobs, strict=True):
            assert pick.chances is not None
            is_used = in_subfolds(rows.gathered.subfolds[pick.rows], job.plan.is_used)
            yield self._round(rows, pick.rows[is_used], pick.chances[is_used], job)

    def _round(self, rows: BatchRows, taken: Array, chances: Array, job: Job) -> DrawnRound:
        xp = rows.context.backend.xp
        is_event = rows.gathered.is_event[taken]
        given = take_rows(rows.gathered.weights, taken)
        weights, log_odds_added = self.weighting.for_round(is_event, given)

        undone = importance_weights(is_event == self.event_is_larger, chances, given)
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
        sample = Sample(
            rows.table(job.plan), taken, is_event, weights, seed, offsets, job.plan.kept
        )
        return DrawnRound(sample, taken, base)


def importance_weights(is_larger: Array, chances: Array, given: Array | None) -> Array:
    """Under which a draw's rows stand for all rows."""
    inverse_chances: Array = module_of(chances).where(is_larger, 1 / chances, 1)
    return inverse_chances if given is None else inverse_chances * given


def harden(
    asked: Uniform,
    pilots: list[Pilot],
    predictors: list[Predictor],
    encoder: OutOfFoldEncoder,
    parts: Source[FitPart],
    prevalence: float,
) -> tuple[list[Hard], Source[FitPart]]:
    """One pass over X. Returns a sampler for each pilot, and the parts with what those need."""
    scores = (
        parts.shown("Weighing").map(partial(_score_with_pilots, pilots, predictors, encoder)).keep()
    )
    counts = scores.reduce(_counts, partial(np.sum, axis=0))
    chances = [
        _chances(by_bin, n_drawn(pilot.draws.n_smaller, pilot.draws.n_larger, asked.ratio))
        for by_bin, pilot in zip(counts, pilots, strict=True)
    ]
    sums = RunningTotals.each(scores.map(partial(_sums, chances)))
    samplers = [
        Hard(
            pilot.draws,
            asked.weighting,
            asked.event_is_larger,
            pilot_chances,
            pilot_sums,
            float(logit(prevalence)),
            len(pilot.served),
        )
        for pilot, pilot_chances, pilot_sums in zip(pilots, chances, sums, strict=True)
    ]
    return samplers, parts.map(_with_scores, scores)


def _score_with_pilots(
    pilots: list[Pilot], predictors: list[Predictor], encoder: OutOfFoldEncoder, part: FitPart
) -> PilotScores:
    backend = part.backend
    xp = backend.xp
    plain = encoder.plain_table(part.X)
    subfolds = move(part.subfolds, plain.xp)
    score_bins = [xp.empty(len(part.rows), np.uint8) for _ in pilots]

    def score_chunk(chunk: slice) -> None:
        read = encoder.read_once(backend, plain, chunk)
        for pilot, predictor, own_bins in zip(pilots, predictors, score_bins, strict=True):
            table = encoder.training_table(read, subfolds, pilot.sampler.plan.is_used)
            scores = predictor.mean_score(backend, EncodedRows(encoder.schema, table, chunk, xp))
            hardness = 1 - scores if part.rows.event_is_larger else scores
            own_bins[chunk] = xp.rint(xp.sqrt(hardness) * _TOP_SCORE_BIN)

    list(backend.map(score_chunk, backend.chunks(plain.n_rows, plain.n_columns)))
    counts = []
    for pilot, own_bins in zip(pilots, score_bins, strict=True):
        count = partial(_count_score_bins, part, pilot.draws, own_bins)
        counts.append(xp.stack(list(backend.map(count, part.rows.chunks))))
    return PilotScores(part.rows.number, score_bins, xp.stack(counts))


def _count_score_bins(part: FitPart, draws: RoundsPlan, score_bins: Array, chunk: slice) -> Array:
    _, larger = draws.classes(part.rows, part.subfolds, chunk)
    return sum_by_bin(score_bins[chunk][larger].astype(np.int32), None, _TOP_SCORE_BIN + 1)


def _counts(scores: PilotScores) -> Array:
    """By pilot and bin."""
    return to_host(scores.counts.sum(axis=1))


def _sums(chances: list[Array], scores: PilotScores) -> tuple[int, Array]:
    return scores.number, (_counts(scores) * chances).sum(axis=1)


def _with_scores(part: FitPart, scores: PilotScores) -> FitPart:
    return replace(part, pilot_scores=scores)


def _chances(counts: Array, n_drawn: int) -> Array:
    """For each bin of scores, such that those of the larger class add up to `n_drawn`."""
    if n_drawn == counts.sum():
        return np.full(len(counts), _CERTAIN)
    hardness = (np.arange(len(counts)) / _TOP_SCORE_BIN) ** 2
    floor = _UNIFORM_SHARE / (1 - _UNIFORM_SHARE) * np.average(hardness, weights=counts)
    hardness += floor or 1.0
    scale = n_drawn / (counts * hardness).sum()
    for _ in range(30):  # what rows cannot take beyond a chance of 1 goes to the others
        scale *= n_drawn / (counts * np.minimum(hardness * scale, 1)).sum()
    return np.ceil(np.minimum(hardness * scale, 1) * _CERTAIN).astype(np.int64)
