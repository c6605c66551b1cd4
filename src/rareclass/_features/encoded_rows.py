"""Some rows of a table, in whichever forms their readers ask for."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, Rows, move, to_host
from rareclass._features.float32 import to_float32
from rareclass._features.schema import Schema
from rareclass._tables.columns import Kind
from rareclass._tables.containers import as_pandas_or_array, take_columns, take_rows
from rareclass._tables.records import Records
from rareclass._tables.table import Table


class EncodedRows:
    """`table` is matched to the schema. Arrays are on the device of `xp`."""

    def __init__(self, schema: Schema, table: Table, rows: Rows, xp: ArrayModule) -> None:
        self._schema = schema
        self._table = table
        self._rows = rows
        self.xp = xp
        self._encoded = schema.encode(table, rows)

    def __len__(self) -> int:
        return len(self._encoded)

    @property
    def features(self) -> Array:
        """Float32 or float64, and perhaps a view."""
        self._encoded = move(self._encoded, self.xp)
        return self._encoded

    @property
    def float32(self) -> Array:
        return move(to_float32(self._encoded), self.xp)

    @cached_property
    def original(self) -> Any:
        """In the user's own container, with the columns in their fitted order.

        Records become a pandas frame.
        """
        source, positions = self._table.source
        rows = take_rows(source, self._rows)
        rows = rows if positions is None else take_columns(rows, positions)
        return _as_fitted(rows, self._schema) if isinstance(rows, Records) else rows

    @cached_property
    def frame(self) -> Any:
        """The features in pandas, with every fitted level in each categorical one."""
        import pandas as pd

        schema = self._schema
        columns = dict(zip(schema.output_names, to_host(self.float32).T, strict=True))
        names = list(columns)
        for output in np.flatnonzero(schema.n_categories):
            levels = schema.columns[schema.column_of_output[output]].level_names
            codes = np.nan_to_num(columns[names[output]], nan=-1).astype(np.int32)
            columns[names[output]] = pd.Categorical.from_codes(codes, levels)
        return pd.DataFrame(columns)


def _as_fitted(records: Records, schema: Schema) -> Any:
    """With the types that JSON has lost."""
    import pandas as pd

    frame = as_pandas_or_array(records)
    for name, column in zip(records.column_names, schema.columns, strict=True):
        if column.kind is Kind.NUMBER:
            frame[name] = pd.to_numeric(frame[name])
        elif column.kind is Kind.DURATION:
            frame[name] = pd.to_timedelta(frame[name])
        elif column.kind.is_time:
            frame[name] = pd.to_datetime(
                frame[name], format="ISO8601", utc=column.kind is Kind.ZONED
            )
    return frame.fillna(np.nan)
