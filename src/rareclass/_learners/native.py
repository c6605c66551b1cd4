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
from rareclass._kernels import LARGEST_VALUE
from rareclass._learners import xgboost_params
from rareclass._learners.constraints import Monotone
from rareclass._learners.interface import RoundContext, Sample
from rareclass._learners.xgboost_params import canonical, default_min_child_weight
from rareclass._packed.boosting import ROUND, Batch
from rareclass._packed.forest import Forest
from rareclass._tables.table import Table

MAX_ROWS = 1 << 27  # in a round; beyond, 31-bit sums leave a gradient too few steps

_RANGES: dict[str, tuple[type, float, float]] = {
    "n_estimators": (Integral, 1, 1_000_000),
    "learning_rate": (Real, 0, 1000),
    "max_depth": (Integral, 1, 64),
    "max_bin": (Integral, 2, 1024),
    "min_child_weight": (Real, 0, 1e9),
    "reg_lambda": (Real, 0, 1e9),
    "gamma": (Real, 0, 1e30),
    "max_delta_step": (Real, 0, 1e9),
    "subsample": (Real, 0.001, 1),
    "colsample_bynode": (Real, 0, 1),
}
_MONOTONE = "monotone_constraints"
_DEFAULTS = xgboost_params.DEFAULTS | {"reg_lambda": 1, "gamma": 0, "subsample": 1}
_WEIGHT_UNIT = 2.0**-24  # weights are summed as integers, which no order of addition changes


def read_params(given: Mapping[str, Any] | None) -> dict[str, Any]:
    params = canonical(given)
    for name, value in params.items():
        if name == _MONOTONE:  # which only the columns can tell right from wrong
            continue
        if name not in _RANGES:
            raise ValueError(
                f"estimator_params cannot set {name!r} for the native booster, which takes only "
                f"{', '.join(_RANGES)} and {_MONOTONE}. Remove it, or use estimator='xgboost'."
            )
        kind, least, most = _RANGES[name]
        if not (isinstance(value, kind) and least <= value <= most):  # type: ignore[operator]
            raise ValueError(
                f"estimator_params[{name!r}] must be a {'whole ' * (kind is Integral)}number from "
                f"{least:g} to {most:g} for the native booster, not {value!r}."
            )
    return _DEFAULTS | params


class NativeLearner:
    """See `Learner`. kernels/boost_splits.hpp has the algorithm."""

    margin_shift, takes_offsets = 0.0, True

    def __init__(self, params: dict[str, Any], context: RoundContext) -> None:
        self._params = params
        self._context = context
        self._backend = context.backend
        self._population = context.population(int(params["max_bin"]))
        self._features = self._population.features
        self._n_features = len(self._features.n_bins)
        self._monotone = Monotone.of(params.get(_MONOTONE), context.schema)

    def train(self, samples: Sequence[Sample]) -> Iterator[Forest]:
        for grown in self._backend.boost(self._batch(samples)):
            forest = grown.forest(self._features.n_categories)
            yield self._population.settle(forest, self._population.substitutes_by(grown.counts))

    def _batch(self, samples: Sequence[Sample]) -> Batch:
        xp = self._backend.xp
        rounds = self._rounds(samples)
        sizes = rounds["n_rows"]
        starts = move(np.ascontiguousarray(rounds["start"]), xp)
        last_rows = move(rounds["start"] + sizes - 1, xp)
        is_first = xp.zeros(int(sizes.sum()), bool)
        is_first[starts[1:]] = True
        round_of = xp.cumsum(is_first)

        def per_row(arrays: list[Any], default: float) -> Array:
            if all(array is None for array in arrays):
                return xp.full(len(round_of), default, np.float32)
            return xp.concatenate(arrays).astype(np.float32)

        def per_round(counts: Array) -> Array:
            return np.diff(to_host(xp.cumsum(counts)[last_rows]), prepend=0)

        def of_own_round(name: str) -> Array:
            return move(np.ascontiguousarray(rounds[name]), xp)[round_of]

        is_event = xp.concatenate([sample.is_event for sample in samples])
        weights = per_row([sample.weights for sample in samples], 1)
        units = xp.ceil(weights / _WEIGHT_UNIT).astype(np.int64)
        total = per_round(units)
        of_events = per_round(units * is_event)

        # Rounding adds up to a step to each row, and float32 a little more.
        room = 0.999 * (2.0**31 - sizes) / np.maximum(total * _WEIGHT_UNIT, 2)
        steps = np.ldexp(0.5, np.frexp(room)[1])
        least = self._params.get("min_child_weight")
        if least is None:
            n_events = per_round(is_event)
            n_rare = np.minimum(n_events, sizes - n_events)
            least = np.array([default_min_child_weight(count) for count in n_rare])
        rounds["steps"] = steps
        rounds["least_hessian"] = np.ceil(least * steps).clip(1, 2**31 - 1)
        rounds["base_margin"] = [
            sample.offsets.base_margin if sample.offsets else math.log(a / (b - a))
            for sample, a, b in zip(samples, of_events, total, strict=True)
        ]
        offsets = per_row([sample.offsets and sample.offsets.margins for sample in samples], 0)
        bins, positions = self._bin_once(samples)
        return Batch(
            features=self._features,
            signs=np.array(self._monotone.signs[: self._n_features], np.int32),
            rounds=rounds,
            n_trees=int(self._params["n_estimators"]),
            bins=bins,
            positions=positions,
            is_event=is_event,
            weights=weights * of_own_round("steps"),
            margins=offsets + of_own_round("base_margin"),
        )

    def _rounds(self, samples: Sequence[Sample]) -> Array:
        """With all but what depends on their weights."""
        sizes = np.array([len(sample.rows) for sample in samples])
        if sizes.max() > MAX_ROWS:
            raise ValueError(
                f"A round has {sizes.max():,} rows, and the native booster takes {MAX_ROWS:,}. "
                "Use estimator='xgboost'."
            )
        rounds = np.zeros(len(samples), ROUND)
        rounds["start"] = np.cumsum(sizes) - sizes
        rounds["n_rows"] = sizes
        rounds["seed"] = [sample.seed for sample in samples]
        for name in "max_depth", "learning_rate", "reg_lambda", "gamma", "subsample":
            rounds[name] = self._params[name]
        rounds["max_delta_step"] = self._params.get("max_delta_step") or LARGEST_VALUE
        n_features = np.float32(self._n_features)  # XGBoost rounds this way
        rounds["n_sampled"] = max(1, int(np.float32(self._params["colsample_bynode"]) * n_features))
        rounds["is_constrained"] = any(self._monotone.signs)
        return rounds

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
        bins = xp.empty((n_binned, self._n_features), self._features.bin_type)
        for table, rows, start in parts:
            self._bin(table, rows, bins[start : start + len(rows)])
        for feature in self._monotone.hidden:
            bins[:, feature] = 1
        return bins, xp.concatenate(positions)

    def _bin(self, table: Table, rows: Array, bins: Array) -> None:
        backend = self._backend

        def fill(chunk: slice) -> None:
            values = self._context.encode_rows(table, rows[chunk]).features
            bins[chunk] = backend.bin_rows(self._features, values)

        chunks = backend.chunks(
            len(rows), self._context.schema.n_outputs, table.least_gathered_rows
        )
        for _ in backend.map(fill, chunks):
            pass


def _distinct(xp: ArrayModule, drawn: Array, n_rows: int) -> tuple[Array, Array]:
    """`unique` with its inverse. Marking the table's rows is quicker, unless they are many."""
    if n_rows > 8 * len(drawn):
        rows, positions = xp.unique(drawn, return_inverse=True)
        return rows, positions
    is_drawn = xp.zeros(n_rows, bool)
    is_drawn[drawn] = True
    return xp.flatnonzero(is_drawn), xp.cumsum(is_drawn)[drawn] - 1
