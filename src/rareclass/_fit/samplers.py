"""The ways to choose a round's rows: uniformly, by a pilot's score, or with a user's sampler."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from rareclass._core.arrays import Array, is_on_gpu, move, to_host
from rareclass._core.random import Stream, seed_of, seeded
from rareclass._data.containers import as_pandas_or_array, on_host, take_rows
from rareclass._data.labels import Labels, as_labels
from rareclass._data.table import as_table
from rareclass._fit.weighting import Weighting
from rareclass._learners import Offsets, RoundContext, Sample, native
from rareclass._packed.forest import Forest
from rareclass._scoring.objects import library_of
from rareclass._scoring.predictor import Predictor
from rareclass._selection.draws import Draws, Pool

# docs/quality.md has the measurements behind these.
PILOT_ROUNDS, UNIFORM_SHARE = 3, 0.2
PILOT_PARAMS: dict[str, Any] = {}
_UNIT = 1 << 24  # chances are whole numbers of these parts, so that their sums are exact


class Drawn(NamedTuple):
    sample: Sample
    rows: Array  # of the user's table
    log_odds: float  # of the event, that a learner sees in the sample, all else being equal


class Sampler(Protocol):
    def draw(self, pool: Pool, n_rounds: int, stream: Stream) -> Iterator[Drawn]: ...


@dataclass(frozen=True)
class Uniform:
    """See `Sampler`. `ratio` is smaller class / larger class; 0 takes every row."""

    context: RoundContext
    is_event: Array
    weighting: Weighting
    ratio: float

    def draw(self, pool: Pool, n_rounds: int, stream: Stream) -> Iterator[Drawn]:
        draws = Draws(pool, pool.n_drawn(self.ratio), n_rounds, stream)
        smaller_is_event = bool(self.is_event[pool.smaller[:1]].any())
        log_odds = math.log(len(pool.smaller) / draws.n_drawn) * (1 if smaller_is_event else -1)
        for rows, seed in draws:
            is_event = self.is_event[rows]
            weights, _ = self.weighting.of_round(is_event, self._own(rows))
            sample = Sample(self.context.reference.table, rows, is_event, weights, seed)
            yield Drawn(sample, rows, log_odds + math.log(self.weighting.tilt))

    def _own(self, rows: Array) -> Array | None:
        return None if self.weighting.rows is None else self.weighting.rows[rows]


@dataclass(frozen=True)
class Hard(Uniform):
    """Keeps a row of the larger class with a chance that grows with a pilot's score for it.

    That lowers the odds of the larger class at x by the factor 1 / chance(x), which a margin offset
    on the rows of both classes undoes.
    """

    true_log_odds: float
    on_true_scale: bool  # or else on a uniform round's, as learners without offsets are

    def draw(self, pool: Pool, n_rounds: int, stream: Stream) -> Iterator[Drawn]:
        xp, table = self.context.backend.xp, self.context.reference.table
        sign = 1 if self.is_event[pool.smaller[:1]].any() else -1
        larger, n_drawn = pool.larger(xp), pool.n_drawn(self.ratio)
        parts, of_smaller = self._chances(pool, larger, n_drawn, sign, stream.child(n_rounds))
        ends = xp.cumsum(parts)
        for number in range(n_rounds):
            # Systematic sampling: each row has exactly its chance, and none is taken twice.
            start, seed = (int(key) for key in stream.child(number).keys(2))
            marks = xp.arange(start % min(_UNIT, int(ends[-1])), int(ends[-1]), _UNIT)
            picks = xp.searchsorted(ends, marks, side="right")
            rows = xp.concatenate([pool.smaller, larger[picks]])
            order = xp.argsort(rows)
            rows, chances = rows[order], xp.concatenate([of_smaller, parts[picks]])[order] / _UNIT

            is_event, own = self.is_event[rows], self._own(rows)
            weights, shift = self.weighting.of_round(is_event, own)
            undone = xp.where(is_event == (sign > 0), 1, 1 / chances) * (1 if own is None else own)
            instead = self.weighting.of_round(is_event, undone)[0]
            assert instead is not None
            seen = sign * math.log(len(pool.smaller) / len(picks)) + math.log(self.weighting.tilt)
            base = self.true_log_odds if self.on_true_scale else seen
            margins = self.true_log_odds - base + shift - sign * xp.log(chances)
            offsets = Offsets(base, margins, instead)
            yield Drawn(Sample(table, rows, is_event, weights, seed % 2**31, offsets), rows, base)

    def _chances(
        self, pool: Pool, larger: Array, n_drawn: int, sign: int, stream: Stream
    ) -> tuple[Array, Array]:
        """For the larger class, where they add up to `n_drawn`, and for the smaller."""
        backend, xp = self.context.backend, self.context.backend.xp
        pilots = Uniform(self.context, self.is_event, Weighting(self.weighting.rows), 1.0)
        samples = [drawn.sample for drawn in pilots.draw(pool, PILOT_ROUNDS, stream)]
        learner = native.NativeLearner(native.read_params(PILOT_PARAMS), self.context)
        pilot = Predictor(self.context.schema, [Forest.join(list(learner.train(samples)))])

        def hardness(rows: Array) -> Array:
            scores = move(pilot.score(backend, self.context.reference.table, rows=rows), xp)
            return scores if sign > 0 else 1 - scores

        hard, own = hardness(larger), hardness(pool.smaller)
        floor = UNIFORM_SHARE / (1 - UNIFORM_SHARE) * float(hard.mean(dtype=np.float64)) or 1.0
        hard += floor
        scale = n_drawn / float(hard.sum(dtype=np.float64))
        for _ in range(8):  # what rows cannot take beyond a chance of 1 goes to the others
            scale *= n_drawn / float(xp.minimum(hard * scale, 1).sum(dtype=np.float64))
        scale = math.inf if n_drawn == len(larger) else scale
        return tuple(
            xp.ceil(xp.minimum(each * scale, 1) * _UNIT).astype(np.int64)
            for each in (hard, own + floor)
        )


@dataclass(frozen=True)
class Resampled(Uniform):
    """Gives all of a round's candidate rows to an object with `fit_resample`."""

    sampler: Any

    def draw(self, pool: Pool, n_rounds: int, stream: Stream) -> Iterator[Drawn]:
        context, xp = self.context, self.context.backend.xp
        rows = pool.draw(xp, [stream], pool.n_larger)[0]
        X, is_event = context.reference.table.source[0], self.is_event[rows]
        X = X if len(rows) == context.reference.table.n_rows else take_rows(X, rows)
        y = as_labels(np.array(context.labels), is_event, None)
        if library_of(self.sampler) != "rareclass":
            X, y = as_pandas_or_array(X), on_host(y)
        y = y if is_on_gpu(X) else to_host(y)

        for number in range(n_rounds):
            seed = seed_of(stream.child(number))
            sampler = seeded(self.sampler, seed, always=True)
            X_round, y_round = sampler.fit_resample(X, y)
            table = context.schema.match(as_table(X_round))
            is_event = Labels.read(xp, y_round, "The sampler's y", table.n_rows).rows_of(
                context.labels[1]
            )
            if not 0 < (n_events := int(is_event.sum())) < table.n_rows:
                raise ValueError("sampler left a round with only one class.")

            used, own = rows, None
            if len(getattr(sampler, "sample_indices_", ())) == table.n_rows:
                used = rows[move(sampler.sample_indices_, xp)]
                own = self._own(used)
            elif self.weighting.rows is not None:
                raise ValueError(
                    f"{type(sampler).__name__} has no sample_indices_, so weights cannot follow "
                    "their rows through it. Use a sampler from rareclass.sampling, or no weights."
                )
            weights, _ = self.weighting.of_round(is_event, own)
            log_odds = math.log(self.weighting.tilt * n_events / (table.n_rows - n_events))
            yield Drawn(
                Sample(table, xp.arange(table.n_rows), is_event, weights, seed), used, log_odds
            )
