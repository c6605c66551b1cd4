"""The columns that a fit leaves out, beside those that `ignore` lists."""

from __future__ import annotations

from typing import Any, NamedTuple

from rareclass._core.messages import listed, warn_user
from rareclass._core.on_disk import is_streamed
from rareclass._sources.arguments import Data
from rareclass._tables.containers import column_labels
from rareclass._tables.layout import as_list
from rareclass._tables.left_out import nested_columns, saved_index


class LeftOut(NamedTuple):
    ignore: Any  # all of them, as the setting would list them
    nested: list[Any]


def columns_left_out(data: Data, ignore: Any) -> LeftOut:
    table = data.X
    index = []
    if is_streamed(table):  # whose reader knows an index
        from rareclass._sources.tables_on_disk import open_table

        table = open_table(table).schema.empty_table()
    elif hasattr(table, "columns"):
        index = saved_index(column_labels(table), getattr(table, "schema", None))
    settled = [*as_list(ignore, "ignore"), *data.not_features]
    nested = [label for label in nested_columns(table) if label not in settled]
    if nested:
        warn_user(
            f"The fit leaves out columns that hold lists or structs: {listed(nested)}. To use "
            "them, make plain columns of their parts. To silence this, list them in ignore."
        )
    if not nested and not index:
        return LeftOut(ignore, [])
    return LeftOut([*as_list(ignore, "ignore"), *index, *nested], nested)
