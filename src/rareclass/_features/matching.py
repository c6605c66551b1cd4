"""Finding a model's columns in a table that it is to score."""

from __future__ import annotations

from collections.abc import Sequence

from rareclass._core.libraries import is_pandas_frame
from rareclass._core.messages import listed
from rareclass._features.conversion import check_is_text
from rareclass._features.input_column import InputColumn
from rareclass._tables.columns import Kind
from rareclass._tables.layout import Layout
from rareclass._tables.records import Records, is_records
from rareclass._tables.table import MatrixTable, Table, TableView, describe, selected
from rareclass._tables.wrap_table import as_table


class Matcher:
    """Columns are matched by name if both sides have names, and otherwise by position.

    Records are always matched by name, with the `keys`. Ignored columns may be there or not.
    """

    def __init__(
        self, columns: Sequence[InputColumn], keys: tuple[str, ...], has_names: bool, layout: Layout
    ) -> None:
        self._keys = keys
        self._layout = layout
        self._has_names = has_names
        self._texts = [j for j, column in enumerate(columns) if column.kind is Kind.TEXT]
        self._needs_types = any(
            column.kind.has_levels
            and not (column.vocabulary and column.vocabulary.has_format1_names)
            for column in columns
        )

    def match(self, table: Table) -> Table:
        if isinstance(table, TableView):
            return table
        source, positions = table.source
        if positions is None:  # or it is matched already
            if isinstance(source, Records) or is_records(source):
                return self._of_records(table)
            # A small frame is read as one float64 matrix, which does not hold every level exactly.
            if self._needs_types and isinstance(table, MatrixTable) and is_pandas_frame(source):
                table = as_table(source, keep_types=True)
        if self._has_names and table.names is not None:
            return self._by_name(table, tuple(map(str, table.names)))
        if table.n_columns == len(self._keys):
            return table
        if table.n_columns != self._layout.n_given:
            raise ValueError(
                f"X has {table.n_columns} features, but RareClassEnsemble is expecting "
                f"{self._layout.n_given} features as input. Pass the columns it was fitted on."
            )
        return selected(table, self._layout.kept)

    def _by_name(self, table: Table, names: tuple[str, ...]) -> Table:
        if names == self._keys:
            return table
        position = {name: j for j, name in enumerate(names)}
        if absent := [name for name in self._keys if name not in position]:
            raise ValueError(
                f"X lacks columns that the model was fitted on: {listed(absent)}. Add them, or "
                f"rename its columns ({listed(names)}) to match."
            )
        return selected(table, [position[name] for name in self._keys])

    def _of_records(self, table: Table) -> Table:
        records, _ = table.source
        if isinstance(records, Records) and records.column_names != self._keys:
            records = {key: records.values(j) for j, key in enumerate(records.column_names)}
        if not isinstance(records, Records):
            records = Records.read(records, self._keys)
            table = as_table(records)
        if table.n_rows > 1:  # a lone number is refused as a column of numbers
            for j in self._texts:
                check_is_text(records.values(j), describe(self._keys[j]))
        return table
