"""Rounds trained by XGBoost, on quantile cuts that they all share."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from rareclass._backend import Array
from rareclass._data.schema import Schema
from rareclass._forest import Forest
from rareclass._learners.xgboost_format import feature_types, from_booster
from rareclass._learners.xgboost_params import by_position, default_min_child_weight

if TYPE_CHECKING:
    from xgboost import Booster, QuantileDMatrix


@contextmanager
def _plain_errors() -> Iterator[None]:
    """The rows were checked on the way in, so XGBoost's complaints are about its settings."""
    from xgboost.core import XGBoostError

    try:
        yield
    except XGBoostError as error:
        reason = str(error).partition("Stack trace:")[0].strip()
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

        # The reference fixes how many categories a feature has, so it must hold the last one.
        last = np.where(self._n_categories > 0, self._n_categories - 1, np.nan).astype(np.float32)
        sample, weights = np.vstack([sample, last]), np.append(weights, weights.min())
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
        n_rare = int(min(is_event.sum(), (~is_event).sum()))
        params.setdefault("min_child_weight", default_min_child_weight(n_rare))
        matrix = self._matrix(features, is_event, weights, self._reference)
        return xgb.train(params, matrix, self._n_trees)

    def _matrix(
        self, features: Array, label: Array | None, weights: Array | None, reference: Any
    ) -> QuantileDMatrix:
        import xgboost as xgb

        return xgb.QuantileDMatrix(
            features,
            label,
            weight=weights,
            ref=reference,
            max_bin=self._params["max_bin"],
            feature_types=feature_types(self._n_categories) or None,
            enable_categorical=True,
            nthread=1,
        )
