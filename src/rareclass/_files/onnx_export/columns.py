"""From a named input for each column to the features, as the schema makes them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rareclass._core.arrays import Array
from rareclass._data.columns import Kind
from rareclass._data.crosses import AgainstUsual, Cross, PairRates
from rareclass._data.fields import Field, LevelField, NumberField
from rareclass._data.key_index import MISSING, UNKNOWN
from rareclass._data.known_levels import LevelTable
from rareclass._data.level_names import HASH_SEEDS, keys_of
from rareclass._data.schema import Schema
from rareclass._data.time_fields import HOUR, HOURS_FROM_MONDAY, TimeField
from rareclass._data.wide_fields import IdentifierField, RateField
from rareclass._files.onnx_export.graph import MICROSOFT, Graph, Tensor
from rareclass._kernels import LARGEST_VALUE

# ONNX has no null text. The last three are what ONNX Runtime makes of Python's and pandas' nulls.
_NO_TEXT = ("", "None", "nan", "<NA>")

_MEANINGS = {
    Kind.NUMBER: "A number, or NaN.",
    Kind.TEXT: "Text, or an empty string for a missing value.",
    Kind.CATEGORY: "The category as text, or an empty string for a missing value.",
    Kind.DATETIME: "Seconds from 1970-01-01 to the local time, or NaN.",
    Kind.ZONED: "Seconds from 1970-01-01 in UTC, or NaN.",
    Kind.DURATION: "Seconds, or NaN.",
    Kind.EMPTY: "Ignored: the column had no values at fit.",
}


def features_of(graph: Graph, schema: Schema) -> list[Tensor]:
    """Adds the inputs. Each feature is float32, clamped as the kernels do it."""
    readings = []  # for each column: numbers, or positions among its levels
    for name, field in zip(schema.labels, schema.fields, strict=True):
        has_levels = field.kind.has_levels
        given = graph.input(name, object if has_levels else np.float64, _MEANINGS[field.kind])
        readings.append(_positions(field, given) if has_levels else given)
    features = [
        feature
        for j, own in enumerate(schema.encodings)
        if own.parts
        for feature in _features(own, j, readings)
    ]
    return list(map(_as_float32, features or [readings[0].astype(np.float64) * np.nan]))


def _as_float32(values: Tensor) -> Tensor:
    return values.astype(np.float32).clipped(-LARGEST_VALUE, LARGEST_VALUE)


def _positions(field: Field, texts: Tensor) -> Tensor:
    """A level that happens to be spelt like a null is a level."""
    position_of = dict.fromkeys(_NO_TEXT, MISSING)
    if isinstance(field, LevelField):
        if field.kind is Kind.CATEGORY:  # as Python prints numbers and booleans
            spellings = ["True", "False", *(f"{level}.0" for level in field.levels)]
            position_of |= {spelling: field.position(spelling) for spelling in spellings}
        position_of |= {level: position for position, level in enumerate(field.levels)}
    positions = np.array(list(position_of.values()))
    if not isinstance(field, IdentifierField | RateField) or field.known is None:
        return texts.mapped(np.array(list(position_of), object), positions, UNKNOWN)

    null_keys = np.setdiff1d(keys_of(_NO_TEXT), field.known.keys.on_host)
    keys = np.concatenate([field.known.keys.on_host, null_keys]).view(np.int64)
    positions = np.r_[np.arange(len(field.known)), np.full(len(null_keys), MISSING)]
    found = _keys(texts).mapped(keys, positions, UNKNOWN)
    if field.kind is Kind.TEXT:
        return found
    as_integers = _keys(_without_point_zero(texts)).mapped(keys, positions, UNKNOWN)
    return found.replaced(found.equals(UNKNOWN), as_integers)


def _without_point_zero(texts: Tensor) -> Tensor:
    """One null makes floats of a column of integers, and then 7 is printed as 7.0."""
    graph = texts.graph
    with_point = texts.apply("StringConcat", graph.constant(".", object))  # so each has a piece
    pieces = graph.add("StringSplit", object, with_point, n_outputs=2, delimiter=".", maxsplit=1)
    is_whole = graph.add("RegexFullMatch", bool, texts, pattern=r"-?\d+\.0")
    # With no rows there is no first column either, which Slice allows and Gather does not.
    start, stop, axis, flat = (graph.constant([value], np.int64) for value in (0, 1, 1, -1))
    return texts.replaced(is_whole, pieces.apply("Slice", start, stop, axis).apply("Reshape", flat))


def _keys(texts: Tensor) -> Tensor:
    """With the bits of `keys_of`, as int64. So the high half is the one that has a sign."""
    high_seed, low_seed = HASH_SEEDS
    add = texts.graph.add
    high = add("MurmurHash3", np.int32, texts, domain=MICROSOFT, seed=high_seed, positive=0)
    low = add("MurmurHash3", np.uint32, texts, domain=MICROSOFT, seed=low_seed, positive=1)
    return high.astype(np.int64) * 2**32 + low.astype(np.int64)


def _features(own: Field | Cross, j: int, readings: list[Tensor]) -> list[Tensor]:
    if isinstance(own, NumberField):
        return [readings[j] * np.nan if own.kind is Kind.EMPTY else readings[j] - own.offset]
    if isinstance(own, LevelField):
        return [readings[j].rows_of(own.code_of_position)]
    if isinstance(own, IdentifierField):
        return [readings[j].equals(MISSING)]
    if isinstance(own, RateField):
        return _looked_up(own.table, readings[j])
    if isinstance(own, TimeField):
        return list(_time_features(own, readings[j], readings))
    if isinstance(own, PairRates):
        return _pair_features(own, readings)
    assert isinstance(own, AgainstUsual)
    return [_against_usual(own, readings)]


def _looked_up(table: LevelTable, positions: Tensor) -> list[Tensor]:
    quantities: Array = table.padded.on_host
    return [positions.rows_of(values) for values in quantities]


def _time_features(field: TimeField, seconds: Tensor, readings: list[Tensor]) -> Iterator[Tensor]:
    def remainder(counts: Tensor, period: int) -> Tensor:
        return counts - (counts / period).apply("Floor") * period

    if field.has_hour or field.has_weekday:
        hour_of_week = remainder((seconds / HOUR).apply("Floor") + HOURS_FROM_MONDAY, 7 * 24)
    if field.cuts:
        position = seconds.n_below(np.array(field.cuts)).astype(np.float64)
        yield position.replaced(seconds.is_nan(), np.nan)
    if field.reference is not None:
        yield seconds - readings[field.reference]
    if field.has_hour:
        yield remainder(hour_of_week, 24)
    if field.has_weekday:
        days = hour_of_week / 24
        yield days if field.kind is Kind.ZONED else days.apply("Floor")
    if field.parts == ("missing",):
        yield seconds.is_nan()


def _pair_features(cross: PairRates, readings: list[Tensor]) -> list[Tensor]:
    first = readings[cross.pair.first]
    second = readings[cross.pair.second]
    keys = cross.keys.on_host.view(np.int64)
    positions = (first * 2**32 + second).mapped(keys, np.arange(len(keys)), UNKNOWN)
    lowest = first.apply("Min", second)
    return _looked_up(cross.table, positions.replaced(lowest < 0, lowest))


def _against_usual(cross: AgainstUsual, readings: list[Tensor]) -> Tensor:
    values = _as_float32(readings[cross.quantity.number]).astype(np.float64)
    if cross.quantity.per is not None:
        divisors = _as_float32(readings[cross.quantity.per]).astype(np.float64)
        values = values / divisors.like(np.nan).replaced(divisors > 0, divisors)
    usual, has_usual = _looked_up(cross.table, readings[cross.identifier])
    usual = usual.astype(np.float64)
    compared = values / usual if cross.is_ratio else values - usual
    with_neutral = compared.replaced(has_usual.equals(0), float(cross.is_ratio))
    return with_neutral.replaced(values.is_nan(), np.nan)
