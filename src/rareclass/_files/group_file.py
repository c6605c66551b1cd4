"""One learner's rounds in a model file: some facts for the manifest, and arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rareclass import _kernels
from rareclass._core.arrays import Array
from rareclass._files.archive import ModelFileError, require
from rareclass._packed.forest import DTYPES, Forest
from rareclass._scoring.design import Design
from rareclass._scoring.linear import PER_ROUND, Linear
from rareclass._scoring.objects import Form, Member, Objects
from rareclass._scoring.predictor import RoundSet
from rareclass._scoring.substitutes import Substitutes

# By their names in the file. Both are in the order of their classes' fields.
_DESIGN = {"numeric": "int64", "means": "float64", "flagged": "int64", "codes": "int64"}
_SUBSTITUTES = {"typical": "float32", "learns_missing": "bool", "stand_ins": "int64"}


def write_group(group: RoundSet) -> tuple[dict[str, Any], dict[str, Array]]:
    if isinstance(group, Forest):
        arrays = {name: getattr(group, name) for name in DTYPES}
        return {"kind": "forest", "is_averaged": group.is_averaged}, arrays
    if isinstance(group, Linear):
        return {"kind": "linear"}, {name: getattr(group, name) for name in PER_ROUND}

    members = [member.for_cpu() for member in group.members]
    classifiers = [member.classifier for member in members]
    arrays = {"classifiers": np.frombuffer(_dump(classifiers), np.uint8)}
    for number, member in enumerate(members):
        own: dict[str, Array] = {}
        if member.design:
            own |= zip(_DESIGN, vars(member.design).values(), strict=True)
        if member.substitutes:
            found = member.substitutes
            own |= zip(
                _SUBSTITUTES, (found.typical, found.learns_missing, found.codes), strict=True
            )
        arrays |= {f"{number}/{name}": array for name, array in own.items()}
    scales = [member.scale for member in members]
    facts = {"type": _type_name(classifiers[0]), "form": members[0].form, "scales": scales}
    return {"kind": "objects", **facts}, arrays


def read_group(
    facts: Any, arrays: dict[str, Array], n_categories: Array, trusted: Sequence[str]
) -> RoundSet:
    if facts["kind"] == "forest":
        return _forest(arrays, bool(facts["is_averaged"]), n_categories)
    if facts["kind"] == "linear":
        return _linear(arrays, n_categories)
    require(facts["kind"] == "objects", "unknown kind of rounds")
    form, members = Form(facts["form"]), []
    classifiers = _load(arrays["classifiers"].tobytes(), facts["type"], trusted)
    for number, (classifier, scale) in enumerate(zip(classifiers, facts["scales"], strict=True)):
        require(_type_name(classifier) == facts["type"] and math.isfinite(scale), "bad classifier")
        design = _design(arrays, number, len(n_categories)) if form is Form.DESIGN else None
        substitutes = _substitutes(arrays, number, n_categories)
        members.append(Member(classifier, form, design, scale, substitutes))
    require(members, "no rounds")
    return Objects(tuple(members))


def _forest(arrays: dict[str, Array], is_averaged: bool, n_categories: Array) -> Forest:
    require(
        all(arrays[k].dtype == t and arrays[k].ndim == 1 for k, t in DTYPES.items()), "bad array"
    )
    forest = Forest.of(arrays, is_averaged)
    require(np.array_equal(n_categories, forest.n_categories), "its columns and its trees disagree")
    require(len(forest.cover) == len(forest.gain) == len(forest.value), "bad node statistics")
    _kernels.validate_forest(forest)
    require(not is_averaged or np.ptp(forest.trees_per_round) == 0, "rounds of unequal size")
    return forest


def _linear(arrays: dict[str, Array], n_categories: Array) -> Linear:
    linear = Linear(n_categories, *(arrays[name] for name in PER_ROUND))
    heights = 1, *[len(n_categories)] * 4, n_categories.sum()
    for name, height in zip(PER_ROUND, heights, strict=True):
        is_fit = arrays[name].shape == (height, linear.n_rounds) and arrays[name].dtype == "float64"
        require(is_fit and linear.n_rounds and (np.abs(arrays[name]) < 1e200).all(), f"bad {name}")
    return linear


def _design(arrays: dict[str, Array], number: int, n_features: int) -> Design:
    design = Design(*_vectors(arrays, number, _DESIGN))
    columns = np.r_[design.numeric, design.flagged]
    require(
        (len(design.numeric), len(design.flagged)) == (len(design.fills), len(design.codes))
        and ((columns >= 0) & (columns < n_features)).all(),
        "bad encoding",
    )
    return design


def _substitutes(arrays: dict[str, Array], number: int, n_categories: Array) -> Substitutes | None:
    """Objects that prepare their own rows have none, nor do any in format 1."""
    if f"{number}/typical" not in arrays:
        return None
    typical, learns_missing, codes = _vectors(arrays, number, _SUBSTITUTES)
    require(len(typical) == len(learns_missing) == len(n_categories), "bad substitutes")
    require(len(codes) == n_categories.sum(), "bad substitutes")
    require(((codes >= 0) & (codes < n_categories.repeat(n_categories))).all(), "bad substitutes")
    is_code = (typical >= 0) & (typical < n_categories)
    require(np.where(n_categories > 0, is_code, np.isfinite(typical)).all(), "bad substitutes")
    return Substitutes(n_categories, typical, learns_missing, codes)


def _vectors(arrays: dict[str, Array], number: int, dtypes: dict[str, str]) -> list[Array]:
    """One member's arrays with these names and types."""
    vectors = [arrays[f"{number}/{name}"] for name in dtypes]
    for vector, (name, dtype) in zip(vectors, dtypes.items(), strict=True):
        require(vector.dtype == dtype and vector.ndim == 1, f"bad {name}")
    return vectors


def _skops() -> Any:
    try:
        import skops.io
    except ImportError as error:
        raise ImportError(
            "This model's rounds are classifier objects, which are saved and loaded with skops. "
            "Install it, or rareclass's skops extra."
        ) from error
    return skops.io


def _dump(classifiers: list[Any]) -> bytes:
    skops = _skops()
    try:
        data: bytes = skops.dumps(classifiers)
        skops.loads(data, trusted=skops.get_untrusted_types(data=data))  # these are our own
    except Exception as error:  # skops raises whatever the object's own code does
        raise TypeError(
            f"{type(classifiers[0]).__name__} cannot be saved without pickle ({error!r}). Use a "
            "named learner, or define its functions and classes at the top of a module."
        ) from error
    return data


def _load(data: bytes, type_name: str, trusted: Sequence[str]) -> Any:
    skops = _skops()
    needed = sorted({type_name, *skops.get_untrusted_types(data=data)})
    if isinstance(trusted, str | bool) or not set(needed) <= set(trusted):
        raise ModelFileError(
            "This model's rounds are classifier objects, and loading them runs their code. If you "
            f"trust the file and these types, pass trusted={needed}."
        )
    return skops.loads(data, trusted=needed)


def _type_name(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"
