"""The schemas of formats 1 and 2, as entries of the present format.

They have a field for each column, which holds its features too, and format 2 has crosses.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

from rareclass._files.archive import require
from rareclass._tables.columns import Kind

Entry: TypeAlias = dict[str, Any]

_KIND_OF_CROSS = {"pair": "pair_encoding", "usual": "against_usual"}


def upgraded(fields: list[Entry], crosses: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """The columns and the features. Keys that the present format lacks do no harm."""
    fields = [field if "encoding" in field else _from_format1(field) for field in fields]
    features: list[Entry] = [
        feature | {"column": position}
        for position, field in enumerate(fields)
        for feature in _features(field)
    ]
    for cross in crosses:
        kind = _KIND_OF_CROSS[cross["encoding"]]
        features.append(cross | {"kind": kind, "table": cross["values"], "observed": None})
    return list(map(_column, fields)), features


def _from_format1(field: Entry) -> Entry:
    """There, every column was one feature: a category, or else a number, with times in seconds."""
    if Kind(field["kind"]).has_levels:
        return field | {"encoding": "levels", "stand_in": None, "has_format1_names": True}
    return {"encoding": "number", "kind": field["kind"], "offset": field["offset"]}


def _column(field: Entry) -> Entry:
    has_loose_keys = len(field.get("loose_keys", ())) > 0
    return {"unseen": 0.0} | field | {"loose_keys": field["loose_keys"] if has_loose_keys else None}


def _features(field: Entry) -> list[Entry]:
    encoding = field["encoding"]
    if encoding == "number":
        return [field | {"kind": "always_missing" if field["kind"] == Kind.EMPTY else "number"}]
    if encoding == "levels":
        return [field | {"kind": "category", "n_levels": len(field["levels"])}]
    if encoding == "rates":
        return [{"kind": "target_encoding", "table": field["values"], "observed": None}]
    require(encoding in ("time", "identifier", "clock"), "unknown encoding")
    features = list(_time_features(field)) if encoding == "time" else []
    return [{"kind": "is_missing"}] if field.get("has_missing") and not features else features


def _time_features(field: Entry) -> Iterator[Entry]:
    if field["cuts"]:
        yield {"kind": "time_steps", "cuts": field["cuts"]}
    if field["reference"] is not None:
        yield {"kind": "time_gap", "reference": field["reference"]}
    if field["has_hour"]:
        yield {"kind": "hour", "zone": None}
    if field["has_weekday"]:
        yield {"kind": "weekday", "zone": None, "has_fraction": field["kind"] == Kind.ZONED}
