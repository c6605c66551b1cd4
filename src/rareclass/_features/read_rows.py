"""Training rows that are read once, and then encoded for several sets of rounds.

Those differ only in what they know of levels. So the rows' text is hashed and found once, and
their numbers are gathered once.
"""

from __future__ import annotations

from typing import NamedTuple, Self, TypeAlias

from rareclass._core.arrays import Array, Rows, module_of, move
from rareclass._features.input_column import Reading
from rareclass._tables.containers import take_rows
from rareclass._tables.table import Table, TableView

ByInput: TypeAlias = dict[tuple[int, Reading], Array]  # by a column, and the way that it is read


class Reads(NamedTuple):
    encoded: Array  # but for the outputs that are still to be looked up
    inputs: ByInput  # of those

    def with_room_for(self, n_rows: int) -> Self:
        """Like these, but empty. The matrix is row-major, since its rows will be gathered."""
        xp = module_of(self.encoded)
        encoded = xp.empty((n_rows, self.encoded.shape[1]), self.encoded.dtype)
        inputs = {key: xp.empty(n_rows, values.dtype) for key, values in self.inputs.items()}
        return type(self)(encoded, inputs)

    def put(self, rows: slice, reads: Reads) -> None:
        self.encoded[rows] = reads.encoded
        for key, values in reads.inputs.items():
            self.inputs[key][rows] = values


class ReadRows(TableView):
    """A view of a table, in which only the rows that were read may be encoded."""

    def __init__(self, plain: Table, rows: Rows, reads: Reads) -> None:
        """`rows` are rising positions, or a slice that is only ever asked for whole."""
        super().__init__(plain)
        self._rows = rows if isinstance(rows, slice) else move(rows, plain.xp)
        self._reads = reads

    def reads_of(self, rows: Rows) -> Reads:
        """Those of a slice share one matrix, which each encoding writes over."""
        if isinstance(self._rows, slice):
            assert rows == self._rows
            return self._reads
        places = self.xp.searchsorted(self._rows, move(rows, self.xp))
        inputs = {key: values[places] for key, values in self._reads.inputs.items()}
        return Reads(take_rows(self._reads.encoded, places), inputs)
