"""The values of the rows that were explained, as the user gave them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas

from rareclass._core.arrays import Array, device_of
from rareclass._tables.containers import (
    column_labels,
    on_host,
    take_column,
    take_columns,
    take_rows,
)
from rareclass._tables.table import Table
from rareclass._tables.vectors import is_indexed


class RowValues:
    """A copy of the model's columns, left on their device until some are asked for.

    It is a copy because the caller may refill or change the table before reading the reasons.
    """

    def __init__(self, table: Table) -> None:
        source, positions = table.source
        if positions is not None:
            source = take_columns(source, positions)
        self._rows = take_rows(source, table.xp.arange(table.n_rows))

    @property
    def index(self) -> Any:
        """The rows' pandas index, if they have one."""
        return on_host(self._rows.index) if is_indexed(self._rows) else None

    def in_column(self, column: int, rows: Array) -> list[Any]:
        with device_of(self._rows):
            whole = take_column(self._rows, self._labels[column])
            return _as_objects(on_host(take_rows(whole, rows)))

    def in_row(self, row: int, columns: list[int]) -> list[Any]:
        with device_of(self._rows):
            one = on_host(take_rows(self._rows, slice(row, row + 1)))
        return [_as_objects(take_column(one, self._labels[column]))[0] for column in columns]

    @cached_property
    def _labels(self) -> Sequence[Any]:
        return column_labels(self._rows)


def _as_objects(values: Any) -> list[Any]:
    """A host vector's values in Python. A missing one is None."""
    if not isinstance(values, np.ndarray):
        objects = nw.from_native(values, series_only=True).to_list()
    elif values.dtype.kind in "Mm":  # nanoseconds would become integers
        objects = values.astype(f"{values.dtype.kind}8[us]").tolist()
    else:
        objects = values.tolist()
    absent = getattr(get_pandas(), "NA", None)
    return [None if value is absent or value != value else value for value in objects]
