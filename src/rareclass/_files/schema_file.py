"""The columns' encodings in a model file."""

from __future__ import annotations

from dataclasses import fields as attributes_of
from typing import Any

import numpy as np

from rareclass._core.arrays import Array
from rareclass._data.columns import Kind
from rareclass._data.fields import ClockField, Field, LevelField, NumberField
from rareclass._data.schema import Schema
from rareclass._data.time_fields import TimeField
from rareclass._data.wide_fields import IdentifierField, RateField
from rareclass._files.archive import finite, require

_ENCODINGS: dict[type, str] = {
    NumberField: "number",
    ClockField: "clock",
    LevelField: "levels",
    RateField: "rates",
    IdentifierField: "identifier",
    TimeField: "time",
}


def write_schema(schema: Schema) -> tuple[dict[str, Any], dict[str, Array]]:
    """The manifest's `names` and `fields`, and the arrays."""
    entries = []
    arrays = {}
    for position, field in enumerate(schema.fields):
        entry = {"encoding": _ENCODINGS[type(field)]}
        for name in _attributes(field):
            if isinstance(value := getattr(field, name), np.ndarray):
                arrays[f"columns/{position}/{name}"] = value
            else:
                entry[name] = value
        entries.append(entry)
    return {"names": schema.names, "fields": entries}, arrays


def read_schema(manifest: Any, arrays: dict[str, Array]) -> Schema:
    entries = manifest["fields"]
    if manifest["format_version"] == 1:
        entries = list(map(_from_format1, entries))
    fields = tuple(_field(entry, arrays, position) for position, entry in enumerate(entries))
    names = None if manifest["names"] is None else _texts(manifest["names"])
    require(fields and (names is None or len(names) == len(fields)), "bad column names")
    timed = {position: own for position, own in enumerate(fields) if isinstance(own, TimeField)}
    require(all(own.reference in (None, *timed) for own in timed.values()), "bad gap")
    return Schema(fields, names)


def _attributes(field: Any) -> list[str]:
    return [attribute.name for attribute in attributes_of(field) if attribute.init]


def _from_format1(entry: Any) -> dict[str, Any]:
    """There, every column was one feature: a category, or else a number, with times in seconds."""
    if Kind(entry["kind"]).has_levels:
        return {**entry, "encoding": "levels", "stand_in": None, "has_format1_names": True}
    return {**entry, "encoding": "number"}


def _field(entry: Any, arrays: dict[str, Array], position: int) -> Field:
    kind = Kind(entry["kind"])
    encoding = entry["encoding"]
    require(kind.has_levels == (encoding in ("levels", "rates", "identifier")), "bad column kind")
    if encoding == "number":
        return NumberField(kind, finite(entry["offset"]))
    if encoding == "clock":
        return ClockField(kind)
    if encoding == "levels":
        levels = _texts(entry["levels"])
        stand_in = _position(entry["stand_in"])
        require(stand_in is None or stand_in < len(levels), "bad stand-in level")
        unseen = finite(entry["unseen"])
        return LevelField(kind, levels, unseen, stand_in, bool(entry["has_format1_names"]))
    if encoding == "identifier":
        return IdentifierField(kind, bool(entry["has_missing"]), bool(entry["is_loose"]))
    if encoding == "rates":
        return _rate_field(kind, entry, arrays, position)
    require(encoding == "time" and kind.is_time, "unknown encoding")
    cuts = tuple(map(finite, entry["cuts"]))
    require((np.diff(cuts) > 0).all(), "bad cuts")
    switches = {name: bool(entry[name]) for name in ("has_hour", "has_weekday", "has_missing")}
    return TimeField(kind, cuts, _position(entry["reference"]), **switches)


def _rate_field(kind: Kind, entry: Any, arrays: dict[str, Array], position: int) -> RateField:
    keys, rates, counts = (arrays[f"columns/{position}/{k}"] for k in ("keys", "rates", "counts"))
    require(
        keys.shape == rates.shape == counts.shape == (len(keys),)
        and keys.dtype == np.uint64
        and rates.dtype == counts.dtype == np.float32
        and len(keys) > 0
        and (keys[1:] > keys[:-1]).all()
        and np.isfinite([rates, counts]).all(),
        "bad rates",
    )
    return RateField(
        kind,
        unseen=finite(entry["unseen"]),
        is_loose=bool(entry["is_loose"]),
        prior=finite(entry["prior"]),
        typical_count=finite(entry["typical_count"]),
        keys=keys,
        rates=rates,
        counts=counts,
    )


def _position(value: Any) -> int | None:
    require(value is None or (type(value) is int and value >= 0), "bad position")
    return None if value is None else int(value)


def _texts(values: Any) -> tuple[str, ...]:
    require(all(isinstance(value, str) for value in values), "a name is not text")
    require(len(set(values)) == len(values), "a name is repeated")
    return tuple(values)
