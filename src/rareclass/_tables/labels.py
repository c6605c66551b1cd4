"""Two-class labels, and which class is the event."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from narwhals.dependencies import get_cudf

from rareclass._backend.chunking import row_chunks
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, is_cudf, module_of, move, to_host
from rareclass._core.messages import listed
from rareclass._tables.columns import ArrayColumn, Column, exact_numbers
from rareclass._tables.cudf_column import gathered
from rareclass._tables.level_names import folded
from rareclass._tables.vectors import as_vector


@dataclass(frozen=True)
class Labels:
    """The one or two values that occur, sorted, and the rows that hold the last of them."""

    name: str
    classes: Array
    is_last: Array

    @classmethod
    def read(cls, xp: ArrayModule, values: Any, name: str, n_rows: int | None = None) -> Labels:
        return cls.of_column(xp, as_vector(values, name, n_rows), name)

    @classmethod
    def of_column(cls, xp: ArrayModule, column: Column, name: str) -> Labels:
        if not len(column):
            raise ValueError(f"{name} is empty; at least one row is needed.")
        numbers = exact_numbers(column)
        if numbers is not None and (found := _two_numbers(move(numbers, xp))):
            return cls(name, *found)

        codes, distinct = _factorized(xp, column)
        if missing := int(xp.count_nonzero(codes < 0)):
            raise ValueError(
                f"{name} has {missing:,} missing labels (NaN, None or null); drop or label those "
                "rows."
            )
        _check_spelling(distinct, name)
        if len(distinct) > 2:
            fractional = any(isinstance(v, float | np.floating) and v % 1 for v in distinct)
            raise ValueError(
                f"Only binary classification is supported, but {name} has {len(distinct):,} "
                f"{'continuous ' * fractional}values: {listed(distinct)}. Map them to two labels."
            )
        ordered = sorted(distinct, key=_sort_key)
        return cls(name, _classes(ordered, column), codes == distinct.index(ordered[-1]))

    def event(self, pos_label: Any) -> Any:
        """The named event, else 1 for 0/1, -1/1 and boolean labels, else None."""
        present = self.classes.tolist()
        if pos_label is None:
            return 1 if set(present) <= {0, 1} or set(present) <= {-1, 1} else None
        _check_spelling([*present, pos_label], f"{self.name}, with pos_label,")
        if len(present) == 2 and pos_label not in present:
            raise ValueError(
                f"pos_label={pos_label!r} is not in {self.name}; use one of {listed(present)}."
            )
        return pos_label

    def named_event(self, pos_label: Any) -> Any:
        """`event`, for callers that must not guess."""
        if (event := self.event(pos_label)) is None:
            raise ValueError(
                f"{self.name} holds {listed(self.classes.tolist())}; name the event with pos_label."
            )
        return event

    def rarer(self) -> Any:
        """The label on fewer rows; on a tie, the greater."""
        last_is_rarer = 2 * int(self.is_last.sum()) <= len(self.is_last)
        return self.classes.tolist()[-1 if last_is_rarer else 0]

    def rows_of(self, label: Any) -> Array:
        """A mask of the rows that hold `label`."""
        present = self.classes.tolist()
        return self.is_last if label == present[-1] else ~self.is_last


def read_events(
    xp: ArrayModule, y_true: Any, pos_label: Any, flagged: Any = False
) -> tuple[Array, Any]:
    """Masks of the events, and of the flagged rows, which are booleans or labels like y_true's."""
    labels = Labels.read(xp, y_true, "y_true")
    event = labels.named_event(pos_label)
    if not isinstance(flagged, bool):
        decisions = Labels.read(xp, flagged, "flagged", len(labels.is_last))
        given, known = decisions.classes.tolist(), {*labels.classes.tolist(), event}
        if decisions.classes.dtype == bool:
            flagged = decisions.rows_of(True)
        elif len(known | set(given)) <= 2:
            flagged = decisions.rows_of(event)
        else:
            raise ValueError(f"flagged holds {listed(given)}; give booleans or y_true's labels.")
    return labels.rows_of(event), flagged


def as_labels(classes: Array, codes: Array, X: Any) -> Any:
    """``classes[codes]`` for the rows of `X`, on its device if that can hold them."""
    codes = codes.view(np.uint8) if codes.dtype == bool else codes
    if classes.dtype.kind in "biuf":
        return move(classes, module_of(codes))[codes]
    if not is_cudf(X):
        return classes[to_host(codes)]
    labels = gathered(get_cudf().Series(classes.tolist()), codes.astype(np.int32))
    labels.index = X.index
    return labels


def _factorized(xp: ArrayModule, column: Column) -> tuple[Array, list[Any]]:
    """`factorize`, by chunks and into a byte for each row. Values beyond two share a code."""
    codes = xp.empty(len(column), np.int8)
    code_of: dict[Any, int] = {}
    is_factorized = isinstance(column, ArrayColumn)  # as one of objects is, to find its kind
    for chunk in [slice(None)] if is_factorized else row_chunks(xp, len(column)):
        of_chunk, values = (column if is_factorized else column.take(chunk)).factorize()
        renumbered = [min(code_of.setdefault(value, len(code_of)), 2) for value in values]
        codes[chunk] = move(np.array([*renumbered, -1], np.int8), xp)[move(of_chunk, xp)]
    return codes, list(code_of)


def _check_spelling(labels: list[Any], name: str) -> None:
    first: dict[str, str] = {}
    for label in labels[:100]:
        if isinstance(label, str) and first.setdefault(key := folded(label), label) != label:
            raise ValueError(
                f"{name} has the labels {listed(labels)}, and {first[key]!r} and {label!r} differ "
                "only in case or spaces. Spell each class one way."
            )


def _two_numbers(values: Array) -> tuple[Array, Array] | None:
    """The usual case, in a few passes and with no sort."""
    low, high = values.min().item(), values.max().item()
    is_high = values == high
    has_room = values.dtype.kind == "f" or high - low > 1  # for a third value, or NaN
    if has_room and not (is_high | (values == low)).all():
        return None
    return np.unique(np.array([low, high], values.dtype)), is_high


def _sort_key(label: Any) -> tuple[bool, Any]:
    is_number = isinstance(label, int | float | np.number | np.bool_)
    return (False, label) if is_number else (True, str(label))


def _classes(ordered: list[Any], column: Column) -> Array:
    """Text stays a NumPy string array only if it came as one."""
    if isinstance(column, ArrayColumn) and column.values.dtype != object:
        return np.array(ordered, column.values.dtype)
    all_numbers = not any(_sort_key(label)[0] for label in ordered)
    return np.array(ordered, None if all_numbers else object)
