"""How a model reads each column, in words for its plan."""

from __future__ import annotations

from rareclass._data.columns import Kind
from rareclass._data.fields import ClockField, Field, LevelField
from rareclass._data.schema import Schema
from rareclass._data.time_fields import TimeField
from rareclass._data.wide_fields import RateField


def readings(schema: Schema) -> dict[str, str]:
    """By the columns' labels."""
    crossed = {column for cross in schema.crosses for column in cross.columns}
    return {
        label: _reading(field, is_crossed=position in crossed)
        for position, (label, field) in enumerate(zip(schema.labels, schema.fields, strict=True))
    }


def _reading(field: Field, is_crossed: bool) -> str:
    if isinstance(field, TimeField | ClockField):
        return "time"
    if isinstance(field, LevelField):
        return "category"
    if field.kind.has_levels:
        return "identifier" if isinstance(field, RateField) or is_crossed else "unused"
    return "unused" if field.kind is Kind.EMPTY else "number"
