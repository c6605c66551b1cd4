"""From a named input for each column to the outputs of the schema's features."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from rareclass._features.input_column import InputColumn, Reading
from rareclass._features.level_table import LevelTable
from rareclass._features.schema import Schema
from rareclass._files.onnx_export.graph import MICROSOFT, Graph, Tensor
from rareclass._kernels import LARGEST_VALUE
from rareclass._tables.columns import Kind
from rareclass._tables.key_index import MISSING, UNKNOWN, KeyIndex
from rareclass._tables.level_keys import LARGEST_LEVEL
from rareclass._tables.level_names import HASH_SEEDS, TRUTH_OF_TEXT, folded, keys_of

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


class GraphOps:
    """`Ops` that write a feature's formula into a graph."""

    def float64(self, values: Tensor) -> Tensor:
        return values.astype(np.float64)

    def as_trees_see(self, values: Tensor) -> Tensor:
        return _as_float32(values).astype(np.float64)

    def floor(self, values: Tensor) -> Tensor:
        return values.apply("Floor")

    def is_nan(self, values: Tensor) -> Tensor:
        return values.is_nan()

    def minimum(self, first: Tensor, second: Tensor) -> Tensor:
        return first.apply("Min", second)

    def where(self, condition: Tensor, if_true: Tensor | float, if_false: Tensor | float) -> Tensor:
        if not isinstance(if_false, Tensor):
            dtype = if_true.dtype if isinstance(if_true, Tensor) else np.float64
            if_false = condition.graph.constant(if_false, dtype)
        return if_false.replaced(condition, if_true)

    def n_below(self, rising: Sequence[float], values: Tensor) -> Tensor:
        return values.n_below(np.array(rising)).astype(np.float64)

    def stepwise(self, rising: Sequence[float], heights: Sequence[float], values: Tensor) -> Tensor:
        return values.n_below(np.array(rising)).rows_of(np.array(heights))

    def find(self, index: KeyIndex, keys: Tensor) -> Tensor:
        return keys.mapped(index.on_host.view(np.int64), np.arange(len(index)), UNKNOWN)

    def look_up(self, table: LevelTable, positions: Tensor) -> list[Tensor]:
        return [positions.rows_of(values).astype(np.float64) for values in table.padded.on_host]


def features_of(graph: Graph, schema: Schema) -> list[Tensor]:
    """Adds the inputs. Each output is float32, clamped as the kernels do it."""
    given = [
        graph.input(name, object if column.kind.has_levels else np.float64, _MEANINGS[column.kind])
        for name, column in zip(schema.labels, schema.columns, strict=True)
    ]

    @cache
    def read(j: int, reading: Reading) -> Tensor:
        return _read(schema.columns[j], reading, given[j])

    def for_each_row(values: Tensor | float) -> Tensor:
        if isinstance(values, Tensor):
            return values
        return read(0, Reading.IS_MISSING).astype(np.float64) * 0 + values

    return [
        _as_float32(for_each_row(values))
        for feature in schema.computed
        for values in feature.compute(GraphOps(), *(read(j, how) for j, how, _ in feature.inputs))
    ]


def _as_float32(values: Tensor) -> Tensor:
    return values.astype(np.float32).clipped(-LARGEST_VALUE, LARGEST_VALUE)


def _read(column: InputColumn, reading: Reading, given: Tensor) -> Tensor:
    """`InputColumn.read`, in a graph."""
    if column.kind.has_levels:
        positions = _positions(column, given)
        return positions if reading is Reading.LEVEL else positions.equals(MISSING)
    if reading is not Reading.LEVEL:
        return given if reading is Reading.NUMBER else given.is_nan()
    assert column.vocabulary is not None
    numbers = given.replaced(given.is_nan(), 0.0).clipped(-LARGEST_LEVEL, LARGEST_LEVEL)
    keys = _keys(numbers.astype(np.int64).astype(object))
    return GraphOps().find(column.vocabulary.keys, keys).replaced(given.is_nan(), MISSING)


def _positions(column: InputColumn, texts: Tensor) -> Tensor:
    """`Vocabulary.position`, in a graph, which can fold only the letters of ASCII."""
    found = _exact_positions(column, texts)
    is_blank = texts.graph.add("RegexFullMatch", bool, texts, pattern=" *")
    vocabulary = column.vocabulary
    if vocabulary is not None and vocabulary.loose_keys is not None:
        if column.is_category:
            spellings = list(dict.fromkeys([*map(folded, column.level_names), *TRUTH_OF_TEXT]))
            positions = np.array(list(map(vocabulary.position, spellings)))
            loosely = _folded(texts).mapped(np.array(spellings, object), positions, UNKNOWN)
        else:
            loosely = GraphOps().find(vocabulary.loose_keys, _keys(_folded(texts)))
        found = found.replaced(found.equals(UNKNOWN), loosely)
    return found.replaced(is_blank, found.replaced(found.equals(UNKNOWN), MISSING))


def _folded(texts: Tensor) -> Tensor:
    graph = texts.graph
    start, stop, last, axis = (graph.constant([value], np.int64) for value in (0, 1, -1, 1))
    # Neither operator takes an empty batch, nor gives a column for a batch of blanks.
    padded = texts.apply("Concat", graph.constant(["."], object), axis=0)
    pieces = graph.add("StringSplit", object, padded, n_outputs=2, maxsplit=0)
    stripped = pieces.apply("Slice", start, stop, axis).apply("Reshape", last)
    lowered = stripped.apply("StringNormalizer", case_change_action="LOWER", locale="C")
    return lowered.apply("Slice", start, last)


def _exact_positions(column: InputColumn, texts: Tensor) -> Tensor:
    """A level that happens to be spelt like a null is a level."""
    vocabulary = column.vocabulary
    if vocabulary is None or column.is_category:
        position_of = dict.fromkeys(_NO_TEXT, MISSING)
        if vocabulary and column.kind is Kind.CATEGORY:  # as Python prints numbers and booleans
            spellings = ["True", "False", *(f"{level}.0" for level in column.level_names)]
            position_of |= {spelling: vocabulary.position(spelling) for spelling in spellings}
        position_of |= {level: position for position, level in enumerate(column.level_names)}
        positions = np.array(list(position_of.values()))
        return texts.mapped(np.array(list(position_of), object), positions, UNKNOWN)

    null_keys = np.setdiff1d(keys_of(_NO_TEXT), vocabulary.keys.on_host)
    keys = np.concatenate([vocabulary.keys.on_host, null_keys]).view(np.int64)
    positions = np.r_[np.arange(column.n_levels), np.full(len(null_keys), MISSING)]
    found = _keys(texts).mapped(keys, positions, UNKNOWN)
    if column.kind is Kind.TEXT:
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
