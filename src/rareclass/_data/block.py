"""Some rows of a table, in whichever forms their readers ask for."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, Rows, move, to_host
from rareclass._data.containers import take_columns, take_rows
from rareclass._data.offsets import to_float32
from rareclass._data.schema import Schema
from rareclass._data.table import Table


class Block:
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
        """In the user's own container, with the columns in their fitted order."""
        source, positions = self._table.source
        rows = take_rows(source, self._rows)
        return rows if positions is None else take_columns(rows, positions)

    @cached_property
    def frame(self) -> Any:
        """The features in pandas, with every fitted level in each categorical one."""
        import pandas as pd

        schema = self._schema
        columns = dict(zip(schema.feature_names, to_host(self.float32).T, strict=True))
        names = list(columns)
        for feature in np.flatnonzero(schema.n_categories):
            levels = schema.fields[schema.column_of_feature[feature]].levels
            codes = np.nan_to_num(columns[names[feature]], nan=-1).astype(np.int32)
            columns[names[feature]] = pd.Categorical.from_codes(codes, levels)
        return pd.DataFrame(columns)
