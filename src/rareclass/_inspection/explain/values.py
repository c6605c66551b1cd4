"""The values of the rows that were explained, as the user gave them."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas

from rareclass._core.arrays import Array, device_of
from rareclass._data.containers import (
    column_labels,
    on_host,
    take_column,
    take_columns,
    take_rows,
)
from rareclass._data.table import Table
from rareclass._data.vectors import is_indexed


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

    def of(self, column: int, rows: Array) -> list[Any]:
        """Some rows' values in one column, as Python objects. A missing one is None."""
        with device_of(self._rows):
            whole = take_column(self._rows, column_labels(self._rows)[column])
            values = on_host(take_rows(whole, rows))
        if not isinstance(values, np.ndarray):
            values = nw.from_native(values, series_only=True).to_list()
        elif values.dtype.kind in "Mm":  # nanoseconds would become integers
            values = values.astype(f"{values.dtype.kind}8[us]").tolist()
        else:
            values = values.tolist()
        absent = getattr(get_pandas(), "NA", None)
        return [None if value is absent or value != value else value for value in values]
