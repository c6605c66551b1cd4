"""The rows of a backtest, in memory or on disk, from which it takes one stretch after another."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareclass._core.arrays import Rows, is_dask, to_host
from rareclass._core.on_disk import is_streamed
from rareclass._evaluation.contender import container_for, in_container
from rareclass._evaluation.training import checked
from rareclass._sources.arguments import Data, check_is_column
from rareclass._tables.containers import take_rows

_MAX_HELD_VALUES = 1 << 26


@dataclass(frozen=True)
class Log:
    """X may be a `TableOnDisk`. The other arguments are in memory, with a value for each row."""

    data: Data
    given: Data  # as the user passed it
    columns: list[str] | None = None  # the features of a table on disk

    @property
    def is_on_disk(self) -> bool:
        return self.columns is not None

    def features(self, rows: Rows, model: Any, can_stream: bool) -> Any:
        """A small window is read once, and not at each pass of a fit."""
        if self.columns is None:
            return take_rows(self.data.X, rows)

        from rareclass._sources.tables_on_disk import read_whole, some_of

        positions = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else to_host(rows)
        window = some_of(self.data.X, positions, self.columns)
        if can_stream and len(positions) * len(self.columns) > _MAX_HELD_VALUES:
            return window
        table = read_whole(window, self.columns)
        return table if can_stream else in_container(table, container_for(model, self.given.X))


@contextmanager
def open_log(given: Data) -> Iterator[Log]:
    if any(map(is_dask, given.arrays)):
        raise TypeError(
            "backtest does not take Dask collections. Write the rows to Parquet, and pass its path."
        )
    if not is_streamed(given.X):
        data = checked(given.with_list_as_array())
        yield Log(data._replace(time=given.only("X", "time").resolved().time), given)
        return

    from rareclass._sources.files import check_pairs_by_name, in_one_order, table_columns
    from rareclass._sources.tables_on_disk import open_table, read_whole

    with in_one_order(given.X) as X:
        table = open_table(X)
        check_pairs_by_name(table, given)
        for argument, name in given.column_names.items():
            check_is_column(argument, name, table.schema.names)
        if given.costs is not None:
            given.costs._check_columns(table.schema.names)
        beside = read_whole(table, given.named_columns or table.schema.names[:1])
        data = checked(given._replace(X=beside))
        time = beside[given.time] if "time" in given.column_names else given.time
        columns = [name for name in table_columns(table.schema) if name not in given.not_features]
        yield Log(data._replace(X=table, time=time), given, columns)
