"""What fit learns about each column, and how scoring turns the same columns into floats."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array, Rows, module_of, move, to_host
from rareclass._core.messages import listed, warn_user
from rareclass._data.columns import Column, Kind
from rareclass._data.facts import ColumnFacts, check_not_numbers, folded, level_name, why_text
from rareclass._data.table import MatrixTable, Table, describe, selected
from rareclass._kernels import LARGEST_VALUE, MAX_CATEGORIES


@dataclass(frozen=True)
class Field:
    """One column's encoding: a level's position in `levels`, or else the value less `offset`."""

    kind: Kind
    levels: tuple[str, ...] = ()
    offset: float = 0.0
    unseen: float = 0.0  # the share of new values that can be expected to be none of `levels`

    def encode(self, column: Column, name: str) -> Array | float:
        if self.kind is Kind.EMPTY:
            return np.nan
        if not self._accepts(column.kind):
            # Readers guess the type of a column with no values, so its type says nothing.
            if not (values := column.factorize()[1]):
                return np.nan
            if self.kind is Kind.NUMBER and column.kind.has_levels and not why_text(values):
                return _looked_up(column.factorize()[0], [float(v) - self.offset for v in values])
            raise TypeError(
                f"{name} held {self.kind} when the model was fitted, but now holds {column.kind}. "
                f"{why_text(values) if self.kind is Kind.NUMBER else ''}Convert it to {self.kind}."
            )
        if not self.kind.has_levels:
            numbers = column.numbers()
            return numbers.astype(np.float64) - self.offset if self.offset else numbers
        codes, values = column.factorize()
        return _looked_up(codes, [self._code(level_name(value)) for value in values])

    def _accepts(self, kind: Kind) -> bool:
        if self.kind is Kind.TEXT:
            return kind.has_levels
        return self.kind in (kind, Kind.CATEGORY)

    def _code(self, level: str) -> float:
        code = self._code_of.get(level)
        return self._code_of_folded.get(folded(level), np.nan) if code is None else code

    @cached_property
    def _code_of_folded(self) -> dict[str, int]:
        """Empty if some levels differ only in case or spaces, which may then mean something."""
        codes = {folded(level): code for code, level in enumerate(self.levels)}
        return codes if len(codes) == len(self.levels) else {}

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on. `names` is None if it was fitted on an array."""

    fields: tuple[Field, ...]
    names: tuple[str, ...] | None

    @classmethod
    def learn(cls, table: Table, sample: Array) -> Schema:
        """`sample` holds rows of both classes, on which the numbers' precision is judged."""
        return cls.of(None, table, sample)

    @classmethod
    def of(cls, facts: list[ColumnFacts] | None, table: Table, sample: Rows) -> Schema:
        """With `facts` about a larger table, `table` need hold only the sample."""
        names, fields = None if table.names is None else tuple(map(str, table.names)), []
        for j, sampled in enumerate(table.columns(sample)):
            own = facts[j] if facts else ColumnFacts.of(table, j, sampled)
            fields.append(_learn_field(own, sampled, describe(names[j] if names else j)))
        return cls(tuple(fields), names)

    @property
    def labels(self) -> list[str]:
        """The columns' names, or for an array, x0, x1..."""
        return list(self.names or (f"x{j}" for j in range(len(self.fields))))

    @property
    def column_of_feature(self) -> Array:
        """For each feature that `encode` gives, the position of the column that it comes from."""
        return np.arange(len(self.fields))

    @property
    def feature_names(self) -> list[str]:
        return self.labels

    @property
    def n_features(self) -> int:
        return len(self.column_of_feature)

    @property
    def n_categories(self) -> Array:
        """For each feature; 0 for a numeric one."""
        return np.array([len(field.levels) for field in self.fields], np.int32)

    def match(self, table: Table) -> Table:
        """The table's columns in the fitted order: by name if both have names, else by position."""
        if self.names is None or table.names is None:
            if table.n_columns != len(self.fields):
                raise ValueError(
                    f"X has {table.n_columns} features, but RareClassEnsemble is expecting "
                    f"{len(self.fields)} features as input. Pass the columns it was fitted on."
                )
            return table
        names = tuple(map(str, table.names))
        if names == self.names:
            return table
        position = {name: j for j, name in enumerate(names)}
        if absent := [name for name in self.names if name not in position]:
            raise ValueError(
                f"X lacks columns that the model was fitted on: {listed(absent)}. Add them, or "
                f"rename its columns ({listed(names)}) to match."
            )
        return selected(table, [position[name] for name in self.names])

    def encode(self, table: Table, rows: Rows) -> Array:
        """Some rows of a matched table, as a float32 or float64 matrix. May be a view."""
        if self._is_plain and isinstance(table, MatrixTable):
            matrix = table.matrix(rows)
            is_aligned = table.xp is not NUMPY or matrix.flags.aligned
            if matrix.dtype in (np.float32, np.float64) and is_aligned:
                return matrix
            return to_float32(matrix)
        columns = table.columns(rows)
        matrix = table.xp.empty((len(columns[0]), len(columns)), np.float32, order="F")
        with np.errstate(over="ignore"):  # what overflows is clamped along with infinity
            for j, (field, column) in enumerate(zip(self.fields, columns, strict=True)):
                matrix[:, j] = field.encode(column, describe(self.names[j] if self.names else j))
        return matrix

    def column_values(self, table: Table, rows: Rows) -> Array:
        """Like `encode`, with one value for each column: its number, or its level's position."""
        return self.encode(table, rows)

    @cached_property
    def _is_plain(self) -> bool:
        # No tree tests a column that was empty, so whatever it holds now may pass.
        return set(self.fields) <= {Field(Kind.NUMBER), Field(Kind.EMPTY)}


def to_float32(values: Array) -> Array:
    """The values as the trees see them. The kernels apply the same rule as they read."""
    with np.errstate(over="ignore"):
        values = values.astype(np.float32, order="C")
    xp = module_of(values)
    return xp.minimum(xp.maximum(values, -LARGEST_VALUE), LARGEST_VALUE)


def _looked_up(codes: Array, values: Any) -> Array:
    """NaN for the code -1."""
    return move(np.append(np.nan, values).astype(np.float32), module_of(codes))[codes + 1]


def _learn_field(facts: ColumnFacts, sample: Column, name: str) -> Field:
    if facts.kind.has_levels:
        check_not_numbers(facts, name)
        return _learn_levels(facts.kind, facts.counts, name)
    if facts.kind is Kind.EMPTY or sample.kind is Kind.EMPTY:
        return Field(facts.kind)
    return Field(facts.kind, offset=_learn_offset(sample.numbers(), name))


def _learn_levels(kind: Kind, counts: Counter[str], name: str) -> Field:
    """Keep the commonest levels that occur at least twice.

    They are counted on every row. Were they taken from the rounds' rows, which include every
    positive but few negatives, merely having a known level would give the label away.
    """
    repeated = sorted((-count, level) for level, count in counts.items() if count > 1)
    levels = sorted(level for _, level in repeated[:MAX_CATEGORIES])
    lost = 1 - sum(counts[level] for level in levels) / counts.total()
    if lost > 0.5:
        warn_user(
            f"{name} has {len(counts):,} distinct values, and {lost:.0%} of its rows hold one too "
            "rare to learn from; those count as missing. If it holds numbers or dates as text, "
            "convert it. If it is an identifier, drop it."
        )
    # Leaving any one row out, a level that occurs twice would be too rare as well.
    n_marginal = sum(2 for level in levels if counts[level] == 2)
    return Field(kind, tuple(levels), unseen=lost + n_marginal / counts.total())


def _learn_offset(numbers: Array, name: str) -> float:
    """Zero, unless float32 would merge values that a split might need to tell apart."""
    if np.can_cast(numbers.dtype, np.float32):
        return 0.0
    xp, values = module_of(numbers), numbers.astype(np.float64)
    values = xp.unique(values[xp.abs(values) < LARGEST_VALUE])
    # 0.1 + 0.2 and 0.3 are meant to be equal. Whole numbers have no such noise.
    noise = xp.where(values == xp.rint(values), 0.0, 1e-12 * xp.abs(values))
    values = xp.concatenate([values[:1], values[1:][(values[1:] - values[:-1]) > noise[1:]]])
    values = to_host(values[:: len(values) // 256 + 1])  # as fine as quantile cuts get

    def merged(offset: float) -> Array:
        return values[1:][np.diff(to_float32(values - offset)) == 0]

    lost = merged(0.0)
    if not len(lost):
        return 0.0
    middle = float(lost[len(lost) // 2])
    offset = min(0.0, middle, key=lambda offset: len(merged(offset)))
    if len(lost := merged(offset)) > 0.05 * len(values):
        warn_user(
            f"{name} has values near {lost[0]:.17g} that are too close for float32 to tell apart, "
            "and others far from them. If those differences matter, split it into two columns."
        )
    return offset
