"""Rounds that stay as the user's own classifier objects."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from rareclass._core.arrays import Array, finished, module_of, move, to_host
from rareclass._packed.forest import Forest
from rareclass._scoring.design import Design
from rareclass._scoring.linear import Linear, sigmoid
from rareclass._scoring.substitutes import Substitutes
from rareclass._tables.containers import on_host

if TYPE_CHECKING:
    from rareclass._features.encoded_rows import EncodedRows


class Form(StrEnum):
    """What a classifier is given. The values are part of the model file's format."""

    ORIGINAL = "original"  # the user's own rows, for a pipeline that prepares them itself
    FRAME = "frame"  # pandas, with numbers and categoricals
    PLAIN_FRAME = "plain frame"  # the same, with names that LightGBM and XGBoost accept
    MATRIX = "matrix"  # float32, with codes for categories
    DESIGN = "design"  # finite numbers only


@dataclass(frozen=True, eq=False)
class Member:
    """A classifier for the labels 0 and 1, where 1 is the event."""

    classifier: Any
    form: Form
    design: Design | None = None
    scale: float = 1.0  # of its margins, if it gives no probabilities
    substitutes: Substitutes | None = None
    packed: Forest | Linear | None = None  # the same round as arrays, until rounds are joined

    def input(self, encoded: EncodedRows) -> Any:
        """On the host, unless the classifier works on a GPU."""
        stays = works_on_gpu(self.classifier)
        if self.form is Form.ORIGINAL:
            return finished(encoded.original) if stays else on_host(encoded.original)
        features = self.features(encoded)
        if self.form in (Form.FRAME, Form.PLAIN_FRAME):
            frame = _with_values(encoded.frame, to_host(encoded.float32), to_host(features))
            is_plain = self.form is Form.PLAIN_FRAME
            return frame.set_axis(_plain_names(frame.columns), axis=1) if is_plain else frame
        matrix = features if self.design is None else self.design.matrix(features)
        return finished(matrix) if stays else to_host(matrix)

    def features(self, encoded: EncodedRows) -> Array:
        features = encoded.float32
        return features if self.substitutes is None else self.substitutes.in_features(features)

    def probability(self, encoded: EncodedRows) -> Array:
        if hasattr(self.classifier, "predict_proba"):
            return as_numbers(self.classifier.predict_proba(self.input(encoded)))[:, -1]
        if hasattr(self.classifier, "decision_function"):
            return sigmoid(self.scale * self.margins(encoded))
        return as_numbers(self.classifier.predict(self.input(encoded)))

    def margins(self, encoded: EncodedRows) -> Array:
        return as_numbers(self.classifier.decision_function(self.input(encoded))).ravel()

    def for_cpu(self) -> Member:
        """With scikit-learn's equivalent of each cuML estimator."""
        return replace(self, classifier=_for_cpu(self.classifier))


@dataclass(frozen=True, eq=False)
class Objects:
    members: tuple[Member, ...]

    is_constant = False

    @classmethod
    def join(cls, parts: Sequence[Objects]) -> Forest | Linear | Objects:
        """Packed if every round could be, since one learner's rounds are scored together."""
        members = [member for part in parts for member in part.members]
        packed: list[Any] = [member.packed for member in members]
        if all(isinstance(each, Forest) for each in packed):
            if len({each.n_averaged for each in packed}) == 1:
                return Forest.join(packed)
        elif all(isinstance(each, Linear) for each in packed):
            return Linear.join(packed)
        return cls(tuple(replace(member, packed=None) for member in members))

    def rounds(self) -> list[Objects]:
        return [Objects((member,)) for member in self.members]

    @property
    def n_rounds(self) -> int:
        return len(self.members)

    def compile(self) -> Callable[[EncodedRows], Array]:
        lock = threading.Lock()  # nothing says that an object may be used from many threads

        def score(encoded: EncodedRows) -> Array:
            with lock:
                return self._mean(encoded)

        return score

    def _mean(self, encoded: EncodedRows) -> Array:
        xp = encoded.xp
        total = xp.zeros(len(encoded))
        for member in self.members if len(encoded) else ():
            total += move(member.probability(encoded), xp)
        if not ((total >= 0) & (total <= self.n_rounds * (1 + 1e-6))).all():
            name = type(self.members[0].classifier).__name__
            raise ValueError(f"{name} gave probabilities that are NaN, or not from 0 to 1.")
        return xp.minimum(total / self.n_rounds, 1).astype(np.float32)


def parts_of(classifier: Any) -> list[Any]:
    """The classifier, and the estimators inside it."""
    params = classifier.get_params() if hasattr(classifier, "get_params") else {}
    return [classifier, *(part for part in params.values() if hasattr(part, "fit"))]


def library_of(part: Any) -> str:
    return type(part).__module__.partition(".")[0]


def works_on_gpu(classifier: Any) -> bool:
    if library_of(classifier) == "xgboost":
        return str(classifier.device).startswith("cuda")
    first = classifier.steps[0][1] if hasattr(classifier, "steps") else classifier
    return library_of(first) == "cuml"


def as_numbers(output: Any) -> Array:
    """A classifier's output, in whatever container, as float64 where it lies."""
    output = finished(output).to_cupy() if hasattr(output, "to_cupy") else finished(output)
    return module_of(output).asarray(output).astype(np.float64)


def _with_values(frame: Any, held: Array, wanted: Array) -> Any:
    """A frame with the features `wanted`, from one with those `held`."""
    import pandas as pd

    frame = frame.copy(deep=False)
    for j in np.flatnonzero(((wanted != held) & ~np.isnan(wanted)).any(axis=0)).tolist():
        values: Any = wanted[:, j]
        if isinstance(dtype := frame.dtypes.iloc[j], pd.CategoricalDtype):
            codes = np.nan_to_num(values, nan=-1).astype(np.int32)
            values = pd.Categorical.from_codes(codes, dtype=dtype)
        frame.isetitem(j, values)
    return frame


def _plain_names(names: Sequence[str]) -> list[str]:
    """With underscores for spaces and signs. If any then clash, each ends with its position."""
    plain = [re.sub(r"[^\w.-]", "_", name) or "_" for name in names]
    if len(set(plain)) == len(plain):
        return plain
    return [f"{name}_{position}" for position, name in enumerate(plain)]


def _for_cpu(part: Any) -> Any:
    if hasattr(part, "steps"):
        return type(part)([(name, _for_cpu(step)) for name, step in part.steps])
    return part.as_sklearn() if library_of(part) == "cuml" and hasattr(part, "as_sklearn") else part
