"""Rounds trained by the user's own classifier object, and packed where that loses nothing."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import clone, config_context
from sklearn.utils import get_tags

from rareclass._backend.survey import survey
from rareclass._converters.sklearn_format import from_trees
from rareclass._converters.xgboost_format import feature_types, from_booster
from rareclass._core.arrays import Array, move, to_host
from rareclass._core.random import seeded
from rareclass._features.encoded_rows import EncodedRows
from rareclass._features.schema import Schema
from rareclass._learners.constraints import (
    Monotone,
    by_position,
    feature_mask,
    feature_sets,
    feature_signs,
)
from rareclass._learners.interface import RoundContext, Sample
from rareclass._learners.xgboost_rounds import check_device
from rareclass._packed.forest import Forest
from rareclass._scoring.design import Design, is_unusable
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
from rareclass._scoring.substitutes import Substitutes

_TREES = {"DecisionTreeClassifier", "RandomForestClassifier", "ExtraTreesClassifier"}
_LINEAR = {"LogisticRegression", "LogisticRegressionCV", "LinearSVC", "RidgeClassifier"}
_SCORERS = ("predict_proba", "decision_function", "predict")
# LightGBM's and scikit-learn's settings that go by column.
_BY_COLUMN: dict[str, Callable[[Any, Schema], Any]] = {
    "monotone_constraints": feature_signs,
    "monotonic_cst": feature_signs,
    "interaction_constraints": feature_sets,
    "interaction_cst": feature_sets,
    "categorical_features": feature_mask,
}
_CHECKED_ROWS = 1024  # on which a packed round must agree with its object
_MAX_DIFFERENCE = 1e-4  # in probability, of which float32 sums may lose a little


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
        self._context = context
        self._n_categories = context.schema.n_categories
        self._template = template = clone(classifier, safe=False)
        self._is_xgboost = library_of(template) == "xgboost"
        self._last = template.steps[-1][1] if hasattr(template, "steps") else template
        self._prefix = f"{template.steps[-1][0]}__" if hasattr(template, "steps") else ""
        self.takes_offsets = self._is_xgboost
        self._hidden: list[int] = []

        for part in parts_of(template):
            # The classifier sees the labels 0 and 1, so its class weights must go by those.
            weights = getattr(part, "class_weight", None)
            if isinstance(weights, dict) and weights.keys() <= set(context.labels):
                coded = {code: weights.get(label, 1) for code, label in enumerate(context.labels)}
                part.set_params(class_weight=coded)
        if self._is_xgboost:
            given = {k: v for k, v in template.get_params().items() if "_constraints" in k and v}
            self._hidden = Monotone.of(given.get("monotone_constraints"), context.schema).hidden
            template.set_params(
                **dict.fromkeys(given) | by_position(given, context.schema),
                device=template.device or context.backend.device,
                enable_categorical=bool(self._n_categories.any()),
                feature_types=feature_types(self._n_categories) or None,
            )
        self._form = self._choose_form()
        if self._form is not Form.ORIGINAL:
            self._population = context.population()
            self._move_settings_to_features()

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

    def train(self, samples: Sequence[Sample]) -> Iterator[Objects]:
        """Each round keeps its object until `Objects.join` finds that all could be packed."""
        backend = self._context.backend
        if self._is_xgboost and self._template.n_jobs is None and len(samples) >= backend.n_threads:
            return backend.map_rounds(lambda s: self._train(s, 1), samples, self._template.device)
        return (self._train(sample, backend.n_threads) for sample in samples)

    def _move_settings_to_features(self) -> None:
        """A column may give several features, or none."""
        schema = self._context.schema
        if schema.output_names == schema.layout.with_ignored(schema.labels):
            return
        for part in parts_of(self._template):
            if library_of(part) not in ("lightgbm", "sklearn"):
                continue
            for name, value in part.get_params(deep=False).items():
                if name in _BY_COLUMN and not isinstance(value, str | None):
                    part.set_params(**{name: _BY_COLUMN[name](value, schema)})
                    if _BY_COLUMN[name] is feature_signs:
                        self._hidden += Monotone.of(value, schema).hidden

    def _choose_form(self) -> Form:
        parts, schema = parts_of(self._template), self._context.schema
        if self._is_xgboost:
            return Form.MATRIX
        if len(parts) > 1 and any(hasattr(part, "transform") for part in parts[1:]):
            return Form.ORIGINAL
        is_plain = all(library_of(part) in ("sklearn", "cuml") for part in parts)
        if not is_plain or getattr(self._template, "categorical_features", None) is not None:
            if not schema.names and not self._n_categories.any():
                return Form.MATRIX
            is_fussy = any(library_of(part) in ("lightgbm", "xgboost") for part in parts)
            return Form.PLAIN_FRAME if is_fussy else Form.FRAME
        takes_nan = (
            library_of(self._last) == "sklearn" and get_tags(self._last).input_tags.allow_nan
        )
        return Form.MATRIX if takes_nan and not self._n_categories.any() else Form.DESIGN

    def _train(self, sample: Sample, n_threads: int) -> Objects:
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

        encoded = self._context.encode(sample, self._hidden)
        substitutes = self._substitutes(encoded, sample.is_event)
        member = Member(model, self._form)
        if substitutes and self._form is Form.DESIGN:
            member = replace(member, design=Design.learn(encoded.float32, substitutes))
        arrays = {k: a if works_on_gpu(model) else to_host(a) for k, a in arrays.items()}
        with config_context(enable_metadata_routing=False):
            model.fit(member.input(encoded), arrays.pop("y"), **arrays)
        member = replace(member, substitutes=substitutes)

        if not hasattr(model, "predict_proba") and hasattr(model, "decision_function"):
            # Margins come in any unit. Two standard deviations become about 98%.
            member = replace(member, scale=2 / (float(member.margins(encoded).std()) or 2))
        if self._is_xgboost:
            check_device(model.get_booster(), model.device)
        return Objects((replace(member, packed=self._pack(member, sample, encoded)),))

    def _substitutes(self, encoded: EncodedRows, is_event: Array) -> Substitutes | None:
        if self._form is Form.ORIGINAL:
            return None
        features = encoded.float32
        is_missing = is_unusable(features) if self._form is Form.DESIGN else None
        return self._population.substitutes(features, is_event, is_missing)

    def _takes_weights(self) -> bool:
        loss = getattr(self._last, "objective", None) if self._is_xgboost else None
        function = loss if callable(loss) else self._last.fit
        return "sample_weight" in inspect.signature(function).parameters

    def _pack(self, member: Member, sample: Sample, encoded: EncodedRows) -> Forest | Linear | None:
        """The round as arrays, if it is of a known kind and they predict what the object does."""
        if member.substitutes is None:
            return None
        packed = self._convert(member, member.substitutes, encoded)
        if packed is None or not self._agrees(packed, member, sample):
            return None
        if isinstance(packed, Linear):
            return packed
        surveyed = survey(packed, encoded.float32)
        return self._population.settle(surveyed, member.substitutes, has_own_cuts=True)

    def _convert(
        self, member: Member, substitutes: Substitutes, encoded: EncodedRows
    ) -> Forest | Linear | None:
        model = member.classifier
        if self._is_xgboost:
            return (
                from_booster(model.get_booster(), self._n_categories) if _is_plain(model) else None
            )
        if library_of(model) not in ("sklearn", "cuml"):
            return None
        name = type(model).__name__
        if name in _LINEAR and member.design:
            weights = to_host(as_numbers(model.coef_)).ravel() * member.scale
            intercept = to_host(as_numbers(model.intercept_)).item() * member.scale
            return Linear.of(member.design, weights, intercept, substitutes, encoded.float32)
        # From scikit-learn 1.10, trees can split on sets of categories, which are not converted.
        has_sets = np.any(getattr(model, "is_categorical_", False))
        if name in _TREES and member.form is not Form.FRAME and not has_sets:
            return from_trees(member.for_cpu().classifier, self._n_categories, member.design)
        return None

    def _agrees(self, packed: Forest | Linear, member: Member, sample: Sample) -> bool:
        backend = self._context.backend
        rows = sample.rows[:: math.ceil(len(sample.rows) / _CHECKED_ROWS)]
        encoded = EncodedRows(self._context.schema, sample.table, rows, backend.xp)
        scorer = backend.compile(packed) if isinstance(packed, Forest) else packed.compile(backend)
        difference = scorer(member.features(encoded)) - move(
            member.probability(encoded), backend.xp
        )
        return bool((backend.xp.abs(difference) <= _MAX_DIFFERENCE).all())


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
