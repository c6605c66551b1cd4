"""What a model file holds. docs/model-file.md describes the format."""

from __future__ import annotations

import math
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from rareclass import _kernels
from rareclass._archive import ModelFileError, read_archive, write_archive
from rareclass._backend import Array
from rareclass._calibration import Calibration
from rareclass._curve import Sweep
from rareclass._data.columns import Kind
from rareclass._data.schema import Field, Schema
from rareclass._forest import DTYPES, Forest
from rareclass._model import Model
from rareclass._predictor import Predictor

FORMAT_VERSION = 1

# `device`, `n_jobs` and `verbose` belong to the machine, not to the model.
_SETTINGS = (
    *("estimator", "n_estimators", "estimator_params", "sampler", "sampling_strategy"),
    *("calibration", "threshold", "cv", "pos_label", "random_state"),
)
_COUNTS = ("thresholds", "tp", "fp")

# What a file with a good checksum but bad contents can raise on its way in.
_MALFORMED = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError),
    *(EOFError, MemoryError, zipfile.BadZipFile, zlib.error),
)


def write_model(path: str | os.PathLike[str], model: Model, settings: Mapping[str, Any]) -> None:
    schema, forest = model.predictor.schema, model.predictor.forest
    arrays = {f"forest/{name}": getattr(forest, name) for name in DTYPES}
    # Numbers that may be infinite or NaN, which JSON cannot hold, are arrays too.
    arrays["threshold"] = np.array(model.threshold)
    if (validation := model.validation) is not None:
        arrays |= {f"validation/{name}": getattr(validation, name) for name in _COUNTS}
        arrays["validation/areas"] = np.array([validation.roc_auc, validation.average_precision])

    manifest = {
        "format": "rareclass",
        "format_version": FORMAT_VERSION,
        "written_by": version("rareclass"),
        "settings": _plain_settings(settings),
        "classes": _plain(model.classes, "y's labels"),
        "classes_dtype": model.classes.dtype.str,
        "event": model.event,
        "names": schema.names,
        "fields": [asdict(field) for field in schema.fields],
        "calibration": model.calibration and asdict(model.calibration),
    }
    write_archive(Path(path), manifest, arrays)


def read_model(path: str | os.PathLike[str]) -> tuple[Model, dict[str, Any]]:
    path = Path(path)
    try:
        manifest, arrays = read_archive(path)
        _require(manifest["format"] == "rareclass", "it is in another format")
        if manifest["format_version"] > FORMAT_VERSION:
            raise ModelFileError(
                f"{path} is in format {manifest['format_version']}, from a newer version of "
                f"rareclass; this one reads up to format {FORMAT_VERSION}. Upgrade rareclass."
            )
        settings = {name: manifest["settings"][name] for name in _SETTINGS}
        if settings["threshold"] is None:
            settings["threshold"] = float(arrays["threshold"])
        return _model(manifest, arrays), settings
    except ModelFileError:
        raise
    except _MALFORMED as error:
        raise ModelFileError(
            f"{path} is not a valid rareclass model ({error!r}). Restore it from a good copy."
        ) from error


def _plain_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as JSON. Those that are code, or that list rows, are not kept."""
    kept = {name: settings[name] for name in _SETTINGS}
    if callable(kept["threshold"]) or kept["threshold"] == math.inf:
        kept["threshold"] = None  # read back as the fitted threshold
    if not isinstance(kept["cv"], Integral):
        kept["cv"] = None  # a refit then asks for it, rather than split in some other way
    if not isinstance(kept["random_state"], Integral):
        kept["random_state"] = None
    return {name: _plain(value, name) for name, value in kept.items()}


def _plain(value: Any, name: str) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "Mm":
        value = value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key, name): _plain(item, name) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, name) for item in value]
    if value is None or type(value) in (str, int, bool, float):
        return value
    raise TypeError(
        f"A model file holds only text, numbers and booleans, so {value!r} in {name} cannot be "
        "saved. Convert it and fit again."
    )


def _model(manifest: Any, arrays: dict[str, Array]) -> Model:
    predictor = Predictor(_schema(manifest), _forest(arrays))
    _require(
        np.array_equal(predictor.schema.n_categories, predictor.forest.n_categories),
        "its columns and its trees disagree",
    )
    dtype = np.dtype(manifest["classes_dtype"])
    _require(dtype.kind in "biufUO" and dtype.itemsize < 1 << 20, "bad type of labels")
    classes, event = np.array(manifest["classes"], dtype), manifest["event"]
    _require(classes.shape == (2,) and classes[0] != classes[1] and event in (0, 1), "bad labels")

    calibration = None
    if (fitted := manifest["calibration"]) is not None:
        calibration = Calibration(_finite(fitted["slope"]), _finite(fitted["intercept"]))
        _require(calibration.slope > 0, "bad calibration")
    threshold = float(arrays["threshold"])
    _require(threshold >= 0, "bad threshold")
    return Model(predictor, classes, int(event), calibration, threshold, _validation(arrays))


def _schema(manifest: Any) -> Schema:
    fields = tuple(
        Field(Kind(field["kind"]), _texts(field["levels"]), _finite(field["offset"]))
        for field in manifest["fields"]
    )
    names = None if manifest["names"] is None else _texts(manifest["names"])
    _require(names is None or len(names) == len(fields), "bad column names")
    return Schema(fields, names)


def _forest(arrays: dict[str, Array]) -> Forest:
    parts = {name: arrays[f"forest/{name}"] for name in DTYPES}
    _require(all(a.dtype == DTYPES[name] and a.ndim == 1 for name, a in parts.items()), "bad array")
    forest = Forest(**parts)
    _require(len(forest.cover) == len(forest.gain) == len(forest.value), "bad node statistics")
    _kernels.validate_forest(forest)
    return forest


def _validation(arrays: dict[str, Array]) -> Sweep | None:
    if not any(name.startswith("validation/") for name in arrays):
        return None
    thresholds, tp, fp = (arrays[f"validation/{name}"] for name in _COUNTS)
    _require(
        thresholds.ndim == 1
        and len(thresholds) > 1
        and thresholds.shape == tp.shape == fp.shape
        and bool((np.diff(thresholds) < 0).all())
        and all((np.diff(count, prepend=0) >= 0).all() for count in (tp, fp)),
        "bad validation counts",
    )
    roc_auc, average_precision = map(float, arrays["validation/areas"])
    return Sweep(thresholds, tp, fp, roc_auc, average_precision)


def _texts(values: Any) -> tuple[str, ...]:
    _require(all(isinstance(value, str) for value in values), "a name is not text")
    _require(len(set(values)) == len(values), "a name is repeated")
    return tuple(values)


def _finite(value: Any) -> float:
    _require(math.isfinite(value), "a number is not finite")
    return float(value)


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
