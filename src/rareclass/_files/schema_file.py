"""The columns' encodings in a model file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import fields as attributes_of
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from rareclass._core.arrays import Array
from rareclass._data.columns import Kind
from rareclass._data.crosses import AgainstUsual, Cross, Pair, PairRates, Quantity
from rareclass._data.fields import ClockField, Field, LevelField, NumberField
from rareclass._data.key_index import KeyIndex
from rareclass._data.known_levels import KnownLevels, LevelTable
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
    PairRates: "pair",
    AgainstUsual: "usual",
}
_ARRAYS = ("keys", "loose_keys", "values")
_IDENTIFIERS = (IdentifierField, RateField)


def write_schema(schema: Schema) -> tuple[dict[str, Any], dict[str, Array]]:
    """The manifest's `names`, `fields` and `crosses`, and the arrays, which may be on a GPU."""
    arrays: dict[str, Array] = {}

    def entries(encodings: Sequence[Field | Cross], folder: str) -> list[dict[str, Any]]:
        written = []
        for position, own in enumerate(encodings):
            entry = {"encoding": _ENCODINGS[type(own)]}
            for name, value in _flattened(own):
                if name in _ARRAYS:
                    arrays[f"{folder}/{position}/{name}"] = value
                else:
                    entry[name] = value
            written.append(entry)
        return written

    fields = entries(schema.fields, "columns")
    crosses = entries(schema.crosses, "crosses")
    return {"names": schema.names, "fields": fields, "crosses": crosses}, arrays


def read_schema(manifest: Any, arrays: dict[str, Array]) -> Schema:
    def with_arrays(entries: list[Any], folder: str) -> Iterator[dict[str, Any]]:
        for position, entry in enumerate(entries):
            names = {name: f"{folder}/{position}/{name}" for name in _ARRAYS}
            yield entry | {name: arrays[path] for name, path in names.items() if path in arrays}

    is_format1 = manifest["format_version"] == 1
    entries = list(map(_from_format1, manifest["fields"])) if is_format1 else manifest["fields"]
    fields = tuple(map(_field, with_arrays(entries, "columns")))
    names = None if manifest["names"] is None else _texts(manifest["names"])
    require(fields and (names is None or len(names) == len(fields)), "bad column names")
    timed = {position: own for position, own in enumerate(fields) if isinstance(own, TimeField)}
    require(all(own.reference in (None, *timed) for own in timed.values()), "bad gap")
    crosses = with_arrays([] if is_format1 else manifest["crosses"], "crosses")
    return Schema(fields, names, tuple(_cross(entry, fields) for entry in crosses))


def _flattened(holder: Any) -> Iterator[tuple[str, Any]]:
    """The names and values of a dataclass's attributes, and those of dataclasses within it."""
    for attribute in attributes_of(holder):
        value = getattr(holder, attribute.name)
        if isinstance(value, LevelTable):
            yield "values", value.values
        elif isinstance(value, KeyIndex):
            yield attribute.name, value.original
        elif is_dataclass(value):
            yield from _flattened(value)
        elif value is not None or attribute.name != "known":
            yield attribute.name, value


def _from_format1(entry: Any) -> dict[str, Any]:
    """There, every column was one feature: a category, or else a number, with times in seconds."""
    if Kind(entry["kind"]).has_levels:
        return {**entry, "encoding": "levels", "stand_in": None, "has_format1_names": True}
    return {**entry, "encoding": "number"}


def _field(entry: Any) -> Field:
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
        known = _known_levels(entry) if "keys" in entry else None
        return IdentifierField(kind, bool(entry["has_missing"]), known)
    if encoding == "rates":
        known = _known_levels(entry)
        return RateField(kind, known, _table(entry, len(known)), finite(entry["unseen"]))
    require(encoding == "time" and kind.is_time, "unknown encoding")
    cuts = tuple(map(finite, entry["cuts"]))
    require((np.diff(cuts) > 0).all(), "bad cuts")
    switches = {name: bool(entry[name]) for name in ("has_hour", "has_weekday", "has_missing")}
    return TimeField(kind, cuts, _position(entry["reference"]), **switches)


def _cross(entry: Any, fields: tuple[Field, ...]) -> Cross:
    def column(name: str, *classes: type) -> int:
        position = _position(entry[name])
        require(position is not None and isinstance(fields[position], classes), "bad cross")
        require(getattr(fields[entry[name]], "known", True), "bad cross")
        return int(entry[name])

    if entry["encoding"] == "pair":
        columns = (column(name, LevelField, *_IDENTIFIERS) for name in ("first", "second"))
        keys = _keys(entry["keys"])
        return PairRates(Pair(*columns), KeyIndex(keys), _table(entry, len(keys)))
    require(entry["encoding"] == "usual", "unknown encoding")
    identifier = column("identifier", *_IDENTIFIERS)
    per = None if entry["per"] is None else column("per", NumberField)
    quantity = Quantity(column("number", NumberField), per)
    table = _table(entry, fields[identifier].n_positions)
    is_ratio = bool(entry["is_ratio"])
    require(not is_ratio or (table.values[0] > 0).all(), "bad usual values")
    return AgainstUsual(identifier, quantity, is_ratio, table)


def _known_levels(entry: Any) -> KnownLevels:
    keys = _keys(entry["keys"])
    loose_keys = entry["loose_keys"]
    require(loose_keys.dtype == np.uint64 and loose_keys.shape in ((0,), keys.shape), "bad keys")
    return KnownLevels(KeyIndex(keys), KeyIndex(loose_keys))


def _keys(keys: Array) -> Array:
    is_vector = keys.dtype == np.uint64 and keys.ndim == 1 and len(keys) > 0
    require(is_vector and (keys[1:] > keys[:-1]).all(), "bad keys")
    return keys


def _table(entry: Any, n_levels: int) -> LevelTable:
    values = entry["values"]
    is_laid_out = values.dtype == np.float32 and values.shape == (2, n_levels + 1)
    require(is_laid_out and np.isfinite(values).all(), "bad table of levels")
    return LevelTable.of(values)


def _position(value: Any) -> int | None:
    require(value is None or (type(value) is int and value >= 0), "bad position")
    return None if value is None else int(value)


def _texts(values: Any) -> tuple[str, ...]:
    require(all(isinstance(value, str) for value in values), "a name is not text")
    require(len(set(values)) == len(values), "a name is repeated")
    return tuple(values)
