"""Rounds trained a batch at a time by rareclass's own booster."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from numbers import Integral, Real
from typing import Any

import numpy as np

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, move, to_host
from rareclass._data.table import Table
from rareclass._learners import xgboost_params
from rareclass._learners.interface import RoundContext, Sample
from rareclass._learners.xgboost_params import canonical, default_min_child_weight
from rareclass._packed.boosting import Batch, TreeParams
from rareclass._packed.forest import Forest
from rareclass._packed.surveyed import SurveyedForest

MOST_ROWS = 1 << 27  # in a round; beyond, 31-bit sums leave a gradient too few steps

_RANGES: dict[str, tuple[type, float, float]] = {
    "n_estimators": (Integral, 1, 1_000_000),
    "learning_rate": (Real, 0, 1000),
    "max_depth": (Integral, 1, 64),
    "max_bin": (Integral, 2, 1024),
    "min_child_weight": (Real, 0, 1e9),
    "reg_lambda": (Real, 0, 1e9),
    "gamma": (Real, 0, 1e30),
    "subsample": (Real, 0.001, 1),
    "colsample_bynode": (Real, 0, 1),
}
_DEFAULTS = xgboost_params.DEFAULTS | {"reg_lambda": 1, "gamma": 0, "subsample": 1}
_WEIGHT_UNIT = 2.0**-24  # weights are summed as integers, which no order of addition changes


def read_params(given: Mapping[str, Any] | None) -> dict[str, Any]:
    params = canonical(given)
    for name, value in params.items():
        if name not in _RANGES:
            raise ValueError(
                f"estimator_params cannot set {name!r} for the native booster, which takes only "
                f"{', '.join(_RANGES)}. Remove it, or use estimator='xgboost'."
            )
        kind, least, most = _RANGES[name]
        if not (isinstance(value, kind) and least <= value <= most):  # type: ignore[operator]
            raise ValueError(
                f"estimator_params[{name!r}] must be a {'whole ' * (kind is Integral)}number from "
                f"{least:g} to {most:g} for the native booster, not {value!r}."
            )
    return _DEFAULTS | params


class NativeLearner:
    """See `Learner`. kernels/boost_tree.hpp has the algorithm."""

    margin_shift, takes_offsets = 0.0, True

    def __init__(self, params: dict[str, Any], context: RoundContext) -> None:
        self._params = params
        self._context = context
        self._backend = context.backend
        self._population = context.population(int(params["max_bin"]))
        self._features = self._population.features
        n_features = np.float32(context.schema.n_features)  # XGBoost rounds this way
        self._settings = TreeParams(
            int(params["max_depth"]),
            max(1, int(np.float32(params["colsample_bynode"]) * n_features)),
            *(float(params[name]) for name in TreeParams._fields[2:]),
        )

    def train(self, samples: Sequence[Sample]) -> Iterator[Forest]:
        batch = self._batch(samples)
        for number, forest in enumerate(self._backend.boost(batch)):
            assert isinstance(forest, SurveyedForest)
            bins = batch.bins[batch.rows[batch.starts[number] : batch.starts[number + 1]]]
            is_missing = bins == 0
            bins -= 1  # which leaves a category's code
            substitutes = self._population.substitutes(bins, samples[number].is_event, is_missing)
            yield self._population.settle(forest, substitutes)

    def _batch(self, samples: Sequence[Sample]) -> Batch:
        xp = self._backend.xp
        sizes = np.array([len(sample.rows) for sample in samples])
        if sizes.max() > MOST_ROWS:
            raise ValueError(
                f"A round has {sizes.max():,} rows, and the native booster takes {MOST_ROWS:,}. "
                "Use estimator='xgboost'."
            )
        starts = np.concatenate([[0], np.cumsum(sizes)])
        ends = move(starts[1:], xp)
        round_of = xp.searchsorted(ends, xp.arange(starts[-1]), side="right")

        def per_row(arrays: list[Any], default: float) -> Array:
            if all(array is None for array in arrays):
                return xp.full(starts[-1], default, np.float32)
            return xp.concatenate(arrays).astype(np.float32)

        def per_round(counts: Array) -> Array:
            return np.diff(to_host(xp.cumsum(counts)[ends - 1]), prepend=0)

        is_event = xp.concatenate([sample.is_event for sample in samples])
        weights = per_row([sample.weights for sample in samples], 1)
        units = xp.ceil(weights / _WEIGHT_UNIT).astype(np.int64)
        total, of_events = per_round(units), per_round(units * is_event)
        n_events = per_round(is_event)

        # Rounding adds up to a step to each row, and float32 a little more.
        room = 0.999 * (2**31 - sizes) / np.maximum(total * _WEIGHT_UNIT, 2)
        steps = np.ldexp(np.float32(0.5), np.frexp(room)[1])
        least = self._params.get("min_child_weight")
        if least is None:
            rare = np.minimum(n_events, sizes - n_events)
            least = np.array([default_min_child_weight(count) for count in rare])
        base_margins = np.array(
            [
                sample.offsets.base_margin if sample.offsets else math.log(a / (b - a))
                for sample, a, b in zip(samples, of_events, total, strict=True)
            ],
            np.float32,
        )
        return Batch(
            self._features,
            self._settings,
            int(self._params["n_estimators"]),
            *self._bin_once(samples),
            is_event=is_event,
            weights=weights * move(steps, xp)[round_of],
            margins=per_row([s.offsets and s.offsets.margins for s in samples], 0)
            + move(base_margins, xp)[round_of],
            starts=starts,
            steps=steps,
            base_margins=base_margins,
            least_hessians=np.ceil(least * steps.astype(float)).clip(1, 2**31 - 1).astype(np.int32),
            seeds=np.array([sample.seed for sample in samples], np.uint32),
        )

    def _bin_once(self, samples: Sequence[Sample]) -> tuple[Array, Array]:
        """The bins of the distinct rows, and the position among them of each sample's rows."""
        xp = self._backend.xp
        n_binned = 0
        parts = []
        positions = []
        for table, group in groupby(samples, lambda sample: sample.table):
            drawn = xp.concatenate([sample.rows for sample in group])
            rows, position = _distinct(xp, drawn, table.n_rows)
            parts.append((table, rows, n_binned))
            positions.append(position + n_binned)
            n_binned += len(rows)
        bins = xp.empty((n_binned, self._context.schema.n_features), np.uint16)
        for table, rows, start in parts:
            self._bin(table, rows, bins[start : start + len(rows)])
        return bins, xp.concatenate(positions)

    def _bin(self, table: Table, rows: Array, bins: Array) -> None:
        backend = self._backend

        def fill(block: slice) -> None:
            values = move(self._context.schema.encode(table, rows[block]), backend.xp)
            bins[block] = backend.bin_rows(self._features, values)

        for _ in backend.map(fill, backend.blocks(len(rows), bins.shape[1])):
            pass


def _distinct(xp: ArrayModule, drawn: Array, n_rows: int) -> tuple[Array, Array]:
    """`unique` with its inverse. Marking the table's rows is quicker, unless they are many."""
    if n_rows > 8 * len(drawn):
        rows, positions = xp.unique(drawn, return_inverse=True)
        return rows, positions
    is_drawn = xp.zeros(n_rows, bool)
    is_drawn[drawn] = True
    return xp.flatnonzero(is_drawn), xp.cumsum(is_drawn)[drawn] - 1
