"""The schema in a model file: an entry for each column, and one for each feature."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from typing import Any, TypeAlias, get_type_hints

import numpy as np

from rareclass._core.arrays import Array
from rareclass._features.feature import Feature
from rareclass._features.input_column import InputColumn
from rareclass._features.kinds import KINDS
from rareclass._features.level_table import LevelTable
from rareclass._features.schema import Schema
from rareclass._features.vocabulary import Vocabulary
from rareclass._files.archive import finite, require
from rareclass._files.earlier_schemas import upgraded
from rareclass._tables.columns import Kind
from rareclass._tables.date_spellings import DayOrder
from rareclass._tables.key_index import KeyIndex
from rareclass._tables.layout import Layout
from rareclass._tables.zones import Zone

Entry: TypeAlias = dict[str, Any]

_KIND_OF_TAG = {kind.tag: kind for kind in KINDS}


def write_schema(schema: Schema) -> tuple[dict[str, Any], dict[str, Array]]:
    """The manifest's keys for it, and the arrays, which may be on a GPU."""
    arrays: dict[str, Array] = {}

    def without_arrays(folder: str, entries: Iterator[Entry]) -> Iterator[Entry]:
        for position, entry in enumerate(entries):
            for name in [name for name, value in entry.items() if hasattr(value, "dtype")]:
                arrays[f"{folder}/{position}/{name}"] = entry.pop(name)
            yield entry

    columns = list(without_arrays("columns", map(_column_entry, schema.columns)))
    features = list(without_arrays("features", map(_feature_entry, schema.features)))
    ignored = schema.layout.ignored
    return {
        "names": schema.names,
        "ignored": ignored,
        "columns": columns,
        "features": features,
    }, arrays


def read_schema(manifest: Any, arrays: dict[str, Array]) -> Schema:
    def with_arrays(key: str, folder: str) -> list[Entry]:
        entries = [dict(entry) for entry in manifest[key]]
        for path, array in arrays.items():
            if path.startswith(f"{folder}/"):
                _, position, name = path.split("/")
                entries[int(position)][name] = array
        return entries

    if manifest["format_version"] < 3:
        crosses = with_arrays("crosses", "crosses") if "crosses" in manifest else []
        column_entries, feature_entries = upgraded(with_arrays("fields", "columns"), crosses)
    else:
        column_entries = with_arrays("columns", "columns")
        feature_entries = with_arrays("features", "features")
    columns = tuple(map(_column, column_entries))
    names = None if manifest["names"] is None else _texts(manifest["names"])
    require(columns and (names is None or len(names) == len(columns)), "bad column names")
    features = tuple(_feature(entry, columns) for entry in feature_entries)
    return Schema(columns, names, features, _layout(manifest.get("ignored", []), len(columns)))


def _layout(entries: list[Any], n_kept: int) -> Layout:
    ignored = tuple((_position(position), str(label)) for position, label in entries)
    layout = Layout(n_kept + len(ignored), ignored)
    require(len(layout.kept) == n_kept, "bad ignored columns")
    return layout


def _column_entry(column: InputColumn) -> Entry:
    entry: Entry = {"kind": column.kind}
    if column.day_order is not None:
        entry["day_order"] = column.day_order
    if (vocabulary := column.vocabulary) is None:
        return entry
    entry["unseen"] = column.unseen
    if vocabulary.only_folds:
        entry["only_folds"] = True
    if vocabulary.names is not None:
        if vocabulary.loose_keys is not None and vocabulary.has_stray_spellings:
            entry["loose_keys"] = vocabulary.loose_keys.original
        return entry | {
            "levels": vocabulary.names,
            "has_format1_names": vocabulary.has_format1_names,
        }
    entry["keys"] = vocabulary.keys.original
    if vocabulary.loose_keys is not None and vocabulary.loose_keys is not vocabulary.keys:
        entry["loose_keys"] = vocabulary.loose_keys.original
    return entry


def _column(entry: Entry) -> InputColumn:
    kind = Kind(entry["kind"])
    loose = entry.get("loose_keys")
    if "levels" in entry:
        names = _texts(entry["levels"])
        vocabulary = Vocabulary.from_names(names, bool(entry["has_format1_names"]), loose)
    elif "keys" in entry:
        only_folds = bool(entry.get("only_folds"))
        vocabulary = Vocabulary.from_keys(_keys(entry["keys"]), loose, kind, only_folds)
    else:
        day_order = DayOrder(entry["day_order"]) if "day_order" in entry else None
        return InputColumn(kind, day_order=day_order)
    is_aligned = loose is None or (loose.dtype, loose.shape) == (np.uint64, (len(vocabulary.keys),))
    require(is_aligned, "bad keys")
    is_hashed_number = kind is Kind.NUMBER and vocabulary.names is None
    require(kind.has_levels or is_hashed_number, "bad column kind")
    return InputColumn(kind, vocabulary, finite(entry["unseen"]))


def _feature_entry(feature: Any) -> Entry:
    entry = {"kind": feature.tag}
    for field in fields(feature):
        value = getattr(feature, field.name)
        if isinstance(value, LevelTable):
            value = value.values
        entry[field.name] = value.original if isinstance(value, KeyIndex) else value
    return entry


def _feature(entry: Entry, columns: Sequence[InputColumn]) -> Feature:
    kind: Any = _KIND_OF_TAG[entry["kind"]]
    types = get_type_hints(kind)
    feature: Feature = kind(
        *(_READERS[types[each.name]](entry[each.name]) for each in fields(kind))
    )
    require(max(feature.columns) < len(columns), "bad column of a feature")
    is_readable = all(columns[j].can_be_read_as(reading) for j, reading, _ in feature.inputs)
    require(is_readable and feature.is_valid(columns), f"bad {feature.tag} feature")
    return feature


def _keys(keys: Array) -> Array:
    is_vector = keys.dtype == np.uint64 and keys.ndim == 1 and len(keys) > 0
    require(is_vector and (keys[1:] > keys[:-1]).all(), "bad keys")
    return keys


def _table(values: Array) -> LevelTable:
    is_laid_out = values.dtype == np.float32 and values.ndim == 2 and values.size > 0
    require(is_laid_out and np.isfinite(values).all(), "bad table of levels")
    return LevelTable.from_values(values)


def _zone(ends: Any, offsets: Any) -> Zone:
    zone = Zone(tuple(map(finite, ends)), tuple(map(finite, offsets)))
    require(len(offsets) == len(ends) + 1 and sorted(ends) == ends, "bad time zone")
    return zone


def _position(value: Any) -> int:
    require(type(value) is int and value >= 0, "bad position")
    return int(value)


def _texts(values: Any) -> tuple[str, ...]:
    require(all(isinstance(value, str) for value in values), "a name is not text")
    require(len(set(values)) == len(values), "a name is repeated")
    return tuple(values)


# By the type of a feature's field.
_READERS: dict[Any, Callable[[Any], Any]] = {
    bool: bool,
    int: _position,
    int | None: lambda value: None if value is None else _position(value),
    float: finite,
    tuple[float, ...]: lambda values: tuple(map(finite, values)),
    Zone | None: lambda value: None if value is None else _zone(*value),
    KeyIndex: lambda keys: KeyIndex(_keys(keys)),
    LevelTable: _table,
    LevelTable | None: lambda values: None if values is None else _table(values),
}
