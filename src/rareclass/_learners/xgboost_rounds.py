"""Rounds trained by XGBoost, on quantile cuts that they all share."""

from __future__ import annotations

import json
import math
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from rareclass._backend import stop_if_cancelled
from rareclass._backend.survey import survey
from rareclass._converters.xgboost_format import feature_types, from_booster
from rareclass._core.arrays import Array, move, to_host
from rareclass._kernels import LARGEST_VALUE
from rareclass._learners.constraints import Monotone, by_position
from rareclass._learners.interface import RoundContext, Sample
from rareclass._learners.xgboost_params import default_min_child_weight
from rareclass._packed.boosting import Features
from rareclass._packed.forest import Forest

if TYPE_CHECKING:
    from xgboost import Booster, QuantileDMatrix

_MAX_BINS = 1 << 15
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
    """See `Learner`.

    Each round uses one thread. On samples this small that beats sharing a round among threads,
    and it makes the model independent of the thread count.
    """

    takes_offsets = True

    @_plain_errors()
    def __init__(self, params: dict[str, Any], context: RoundContext) -> None:
        self._context = context
        self._params = by_position(params, context.schema)
        self._n_trees = self._params.pop("n_estimators")
        self._n_categories = context.n_categories
        self._population = context.population(min(self._params["max_bin"], _MAX_BINS))
        self._hidden = Monotone.of(params.get("monotone_constraints"), context.schema).hidden

        self.device: str = self._params["device"]
        if self.device != "cpu":
            _require_cuda_build()
        # On a GPU, reading the reference's cuts may copy them, which two threads must not both do.
        self._building = nullcontext() if self.device == "cpu" else threading.Lock()

        landmarks = _landmarks(self._population.features)
        self._params["max_bin"] = len(landmarks) + 1
        self._reference = self._matrix(None, data=move(landmarks, context.backend.xp))

    @property
    def margin_shift(self) -> float:
        return math.log(float(self._params.get("scale_pos_weight", 1)))

    def train(self, samples: Sequence[Sample]) -> Iterator[Forest]:
        return self._context.backend.map_rounds(self._train, samples, self.device)

    def _train(self, sample: Sample) -> Forest:
        features = self._context.encode(sample, self._hidden).float32
        substitutes = self._population.substitutes(features, sample.is_event)
        features = substitutes.recoded(features)
        forest = from_booster(self._boost(sample, features), self._n_categories)
        return self._population.settle(survey(forest, features), substitutes)

    @_plain_errors()
    def _boost(self, sample: Sample, features: Array) -> Booster:
        import xgboost as xgb

        params = self._params | {"objective": "binary:logistic", "nthread": 1, "seed": sample.seed}
        n_events = int(sample.is_event.sum())
        n_rare = min(n_events, len(sample.rows) - n_events)
        params.setdefault("min_child_weight", default_min_child_weight(n_rare))
        arrays = {"label": sample.is_event, "weight": sample.weights}
        if offsets := sample.offsets:
            params["base_score"] = float(expit(offsets.base_margin))  # which only scoring uses
            arrays["base_margin"] = offsets.base_margin + offsets.margins
        matrix = self._matrix(self._reference, data=features, **arrays)

        class Cancellable(xgb.callback.TrainingCallback):
            def after_iteration(self, *_: Any, **__: Any) -> bool:
                stop_if_cancelled()
                return False

        booster = xgb.train(params, matrix, self._n_trees, callbacks=[Cancellable()])
        check_device(booster, self.device)
        return booster

    def _matrix(self, reference: Any, **arrays: Array | None) -> QuantileDMatrix:
        import xgboost as xgb

        prepared: dict[str, Any] = {
            name: (to_host(array) if self.device == "cpu" else array).astype("f4", copy=False)
            for name, array in arrays.items()
            if array is not None
        }
        with self._building:
            return xgb.QuantileDMatrix(
                **prepared,
                ref=reference,
                max_bin=self._params["max_bin"],
                feature_types=feature_types(self._n_categories) or None,
                enable_categorical=True,
                nthread=1,
            )


def _landmarks(features: Features) -> Array:
    """Rows from which XGBoost learns the shared cuts, and how many categories each feature has.

    Given bins to spare, it cuts at each distinct value but the lowest. Its last bin is closed, so
    the highest value is one that no row exceeds.
    """
    lowest = np.full((1, len(features.cuts)), -LARGEST_VALUE, np.float32)
    numbers = np.concatenate([lowest, features.cuts.T.clip(max=LARGEST_VALUE)])
    return np.where(features.n_categories > 0, features.n_categories - 1, numbers).astype("f4")


def check_device(booster: Booster, device: str) -> None:
    """When it finds no GPU, XGBoost only warns, and trains on the CPU."""
    used = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
    if not used.startswith(device):
        raise RuntimeError(
            f"XGBoost trained on {used}, not on {device}. Install a build that matches the CUDA "
            f"driver, {_TRAIN_ON_CPU}"
        )


def _require_cuda_build() -> None:
    import xgboost as xgb

    if not xgb.build_info()["USE_CUDA"]:
        raise RuntimeError(
            "This XGBoost was built without CUDA. Replace xgboost-cpu with xgboost, "
            f"{_TRAIN_ON_CPU}"
        )
