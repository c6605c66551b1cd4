"""Rounds trained by the user's own classifier object, and packed where that loses nothing."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import clone, config_context
from sklearn.utils import get_tags

from rareclass._converters.sklearn_format import from_trees
from rareclass._converters.xgboost_format import feature_types, from_booster
from rareclass._core.arrays import to_host
from rareclass._core.random import seeded
from rareclass._learners.interface import RoundContext, Sample
from rareclass._learners.xgboost_params import by_position
from rareclass._learners.xgboost_rounds import check_device
from rareclass._packed.forest import Forest
from rareclass._scoring.design import Design
from rareclass._scoring.linear import Linear
from rareclass._scoring.objects import (
    Form,
    Member,
    Objects,
    as_numbers,
    library_of,
    parts_of,
    works_on_gpu,
)

_TREES = {"DecisionTreeClassifier", "RandomForestClassifier", "ExtraTreesClassifier"}
_LINEAR = {"LogisticRegression", "LogisticRegressionCV", "LinearSVC", "RidgeClassifier"}
_SCORERS = ("predict_proba", "decision_function", "predict")


def check_classifier(classifier: Any) -> None:
    is_able = hasattr(classifier, "fit") and any(hasattr(classifier, name) for name in _SCORERS)
    if isinstance(classifier, type) or not is_able:
        raise TypeError(
            "estimator must be a learner's name, or an object with fit and predict_proba or "
            f"decision_function, not {classifier!r}."
        )


class ObjectLearner:
    """See `Learner`."""

    def __init__(self, classifier: Any, context: RoundContext) -> None:
        self._context, self._n_categories = context, context.schema.n_categories
        self._template = template = clone(classifier, safe=False)
        self._is_xgboost = library_of(template) == "xgboost"
        self._last = template.steps[-1][1] if hasattr(template, "steps") else template
        self._prefix = f"{template.steps[-1][0]}__" if hasattr(template, "steps") else ""
        self.takes_offsets = self._is_xgboost

        for part in parts_of(template):
            # The classifier sees the labels 0 and 1, so its class weights must go by those.
            weights = getattr(part, "class_weight", None)
            if isinstance(weights, dict) and weights.keys() <= set(context.labels):
                coded = {code: weights.get(label, 1) for code, label in enumerate(context.labels)}
                part.set_params(class_weight=coded)
        if self._is_xgboost:
            names = context.schema.names or range(len(self._n_categories))
            given = {k: v for k, v in template.get_params().items() if "_constraints" in k and v}
            template.set_params(
                **by_position(given, names),
                device=template.device or context.backend.device,
                enable_categorical=bool(self._n_categories.any()),
                feature_types=feature_types(self._n_categories) or None,
            )
        self._form = self._choose_form()

    @property
    def margin_shift(self) -> float:
        shift = 0.0 if hasattr(self._template, "predict_proba") else math.nan
        for part in parts_of(self._template):
            params = part.get_params(deep=False) if hasattr(part, "get_params") else {}
            weights = params.get("class_weight") or {}
            is_own_loss = callable(params.get("objective")) or params.get("is_unbalance")
            if is_own_loss or not isinstance(weights, dict) or hasattr(part, "fit_resample"):
                return math.nan
            tilt = (params.get("scale_pos_weight") or 1) * weights.get(1, 1) / weights.get(0, 1)
            shift += math.log(tilt)
        return shift

    def train(self, samples: Sequence[Sample]) -> Iterator[Forest | Linear | Objects]:
        backend = self._context.backend
        if self._is_xgboost and self._template.n_jobs is None and len(samples) >= backend.n_threads:
            return backend.map_rounds(lambda s: self._train(s, 1), samples, self._template.device)
        return (self._train(sample, backend.n_threads) for sample in samples)

    def _choose_form(self) -> Form:
        parts, schema = parts_of(self._template), self._context.schema
        if self._is_xgboost:
            return Form.MATRIX
        if len(parts) > 1 and any(hasattr(part, "transform") for part in parts[1:]):
            return Form.ORIGINAL
        is_plain = all(library_of(part) in ("sklearn", "cuml") for part in parts)
        if not is_plain or getattr(self._template, "categorical_features", None) is not None:
            return Form.FRAME if schema.names or self._n_categories.any() else Form.MATRIX
        takes_nan = (
            library_of(self._last) == "sklearn" and get_tags(self._last).input_tags.allow_nan
        )
        return Form.MATRIX if takes_nan and not self._n_categories.any() else Form.DESIGN

    def _train(self, sample: Sample, n_threads: int) -> Forest | Linear | Objects:
        model = seeded(self._template, sample.seed, always=False)
        if library_of(model) in ("xgboost", "lightgbm") and model.n_jobs is None:
            model.set_params(n_jobs=n_threads)
        sample = sample if self.takes_offsets else sample.without_offsets()
        if sample.weights is not None and not self._takes_weights():
            sample = sample.without_weights()
        arrays: dict[str, Any] = {"y": sample.is_event.astype(np.int32)}
        if sample.weights is not None:
            arrays[f"{self._prefix}sample_weight"] = sample.weights
        if offsets := sample.offsets:
            model.set_params(base_score=1 / (1 + math.exp(-offsets.base_margin)))
            arrays["base_margin"] = offsets.base_margin + offsets.margins

        block, design = self._context.block(sample), None
        if self._form is Form.DESIGN:
            design = Design.learn(block.float32, self._n_categories)
        member = Member(model, self._form, design)
        arrays = {k: a if works_on_gpu(model) else to_host(a) for k, a in arrays.items()}
        with config_context(enable_metadata_routing=False):
            model.fit(member.input(block), arrays.pop("y"), **arrays)

        if not hasattr(model, "predict_proba") and hasattr(model, "decision_function"):
            # Margins come in any unit. Two standard deviations become about 98%.
            member = replace(member, scale=2 / (float(member.margins(block).std()) or 2))
        return self._pack(member, block.float32) or Objects((member,))

    def _takes_weights(self) -> bool:
        loss = getattr(self._last, "objective", None) if self._is_xgboost else None
        function = loss if callable(loss) else self._last.fit
        return "sample_weight" in inspect.signature(function).parameters

    def _pack(self, member: Member, features: Any) -> Forest | Linear | None:
        model, name = member.classifier, type(member.classifier).__name__
        if self._is_xgboost:
            check_device(model.get_booster(), model.device)
            return (
                from_booster(model.get_booster(), self._n_categories) if _is_plain(model) else None
            )
        if library_of(model) not in ("sklearn", "cuml"):
            return None
        if name in _LINEAR and member.design:
            weights, intercept = (
                to_host(as_numbers(a)).ravel() * member.scale
                for a in (model.coef_, model.intercept_)
            )
            return Linear.of(member.design, weights, intercept[0], self._n_categories, features)
        if name in _TREES and member.form is not Form.FRAME:
            return from_trees(member.for_cpu().classifier, self._n_categories, member.design)
        return None


def _is_plain(model: Any) -> bool:
    """Whether an XGBoost classifier's probability is the sigmoid of a sum of its trees."""
    params = model.get_params()
    return (
        (callable(model.objective) or model.objective in ("binary:logistic", "reg:logistic"))
        and model.booster in (None, "gbtree")
        and model.tree_method != "exact"
        and not any(params.get(name) for name in ("rate_drop", "one_drop", "updater", "callbacks"))
        and model.missing != model.missing
    )
