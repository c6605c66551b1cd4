"""Rounds trained by XGBoost, on quantile cuts that they all share."""

from __future__ import annotations

import json
import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from rareclass._backend import Array, module_of, move, to_host
from rareclass._data.schema import Schema
from rareclass._forest import Forest
from rareclass._learners.xgboost_format import feature_types, from_booster
from rareclass._learners.xgboost_params import by_position, default_min_child_weight

if TYPE_CHECKING:
    from xgboost import Booster, QuantileDMatrix

_TRAIN_ON_CPU = "or train the rounds on the CPU with estimator_params={'device': 'cpu'}."


@contextmanager
def _plain_errors() -> Iterator[None]:
    """The rows were checked on the way in, so XGBoost's complaints are about settings or memory."""
    from xgboost.core import XGBoostError

    try:
        yield
    except XGBoostError as error:
        reason = str(error).partition("Stack trace:")[0].strip()
        if re.search("out of memory|Memory allocation error|bad_alloc", reason):
            raise MemoryError(reason) from error
        raise ValueError(f"XGBoost failed; check estimator_params. {reason}") from error


class XGBoostLearner:
    """Trains rounds. `train` may run on many threads at once.

    Each round uses one thread. On samples this small that beats sharing a round among threads,
    and it makes the model independent of the thread count.
    """

    @_plain_errors()
    def __init__(
        self, params: dict[str, Any], schema: Schema, sample: Array, weights: Array
    ) -> None:
        """The cuts are the quantiles of `sample`, a float32 matrix, under `weights`."""
        self._params = by_position(params, schema.names or range(len(schema.fields)))
        self._n_trees = self._params.pop("n_estimators")
        self._n_categories = schema.n_categories

        self.device: str = self._params["device"]
        if self.device != "cpu":
            _require_cuda_build()
        # On a GPU, reading the reference's cuts may copy them, which two threads must not both do.
        self._building = nullcontext() if self.device == "cpu" else threading.Lock()

        # The reference fixes how many categories a feature has, so it must hold the last one.
        xp = module_of(sample)
        last = np.where(self._n_categories > 0, self._n_categories - 1, np.nan).astype(np.float32)
        sample = xp.concatenate([sample, move(last[None], xp)])
        weights = xp.concatenate([weights, weights.min().reshape(1)])
        self._reference = self._matrix(sample, None, weights, None)

    @property
    def margin_shift(self) -> float:
        """What the settings add to a round's log-odds, beyond the sampling."""
        return math.log(float(self._params.get("scale_pos_weight", 1)))

    def train(self, features: Array, is_event: Array, weights: Array | None, seed: int) -> Forest:
        return from_booster(self.boost(features, is_event, weights, seed), self._n_categories)

    @_plain_errors()
    def boost(self, features: Array, is_event: Array, weights: Array | None, seed: int) -> Booster:
        import xgboost as xgb

        params = self._params | {"objective": "binary:logistic", "nthread": 1, "seed": seed}
        n_rare = min(int(is_event.sum()), int((~is_event).sum()))
        params.setdefault("min_child_weight", default_min_child_weight(n_rare))
        matrix = self._matrix(features, is_event, weights, self._reference)
        booster = xgb.train(params, matrix, self._n_trees)
        # When it finds no GPU, XGBoost only warns, and trains on the CPU.
        used = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
        if used != self.device:
            raise RuntimeError(
                f"XGBoost trained on {used}, not on {self.device}. Install a build that matches "
                f"the CUDA driver, {_TRAIN_ON_CPU}"
            )
        return booster

    def _matrix(
        self, features: Array, label: Array | None, weights: Array | None, reference: Any
    ) -> QuantileDMatrix:
        import xgboost as xgb

        def prepared(array: Array | None) -> Array | None:
            if array is None:
                return None
            return (to_host(array) if self.device == "cpu" else array).astype(
                np.float32, copy=False
            )

        with self._building:
            return xgb.QuantileDMatrix(
                prepared(features),
                prepared(label),
                weight=prepared(weights),
                ref=reference,
                max_bin=self._params["max_bin"],
                feature_types=feature_types(self._n_categories) or None,
                enable_categorical=True,
                nthread=1,
            )


def _require_cuda_build() -> None:
    import xgboost as xgb

    if not xgb.build_info()["USE_CUDA"]:
        raise RuntimeError(
            "This XGBoost was built without CUDA. Replace xgboost-cpu with xgboost, "
            f"{_TRAIN_ON_CPU}"
        )
