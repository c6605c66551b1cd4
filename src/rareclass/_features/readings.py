"""How a model reads each column and what it makes of them, in words for its plan."""

from __future__ import annotations

from collections.abc import Mapping

from rareclass._features.column_values import features_by_part
from rareclass._features.schema import Schema
from rareclass._tables.columns import Kind


def readings(schema: Schema, remarks: Mapping[str, str]) -> dict[str, str]:
    """By the columns' labels, like the plan's `remarks`."""
    kept = {label: _reading(schema, position) for position, label in enumerate(schema.labels)}
    kept |= {label: "unused" for label, remark in remarks.items() if remark == "counter"}
    return {
        label: kept.get(label, "ignored") for label in schema.layout.with_ignored(schema.labels)
    }


def feature_names(schema: Schema) -> tuple[str, ...]:
    """Without the outputs that only hold a place."""
    outputs = zip(schema.output_names, schema.feature_of_output, strict=True)
    return tuple(name for name, feature in outputs if feature.inputs)


def _reading(schema: Schema, position: int) -> str:
    column = schema.columns[position]
    if column.vocabulary is not None:
        return "category" if column.is_category else "identifier"
    if column.kind.has_levels or column.kind is Kind.EMPTY:
        return "unused"
    return "number" if "" in features_by_part(schema, position) else "time"
