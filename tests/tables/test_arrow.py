"""Gathering from Arrow's chunks, against Arrow's own `take`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rareclass._tables import arrow
from rareclass._tables.wrap import as_column
from support import keys_of_rows

VALUES = [None if row % 7 == 0 else f"v{row % 11}" for row in range(200)]
POOLS = [pa.proxy_memory_pool(pa.default_memory_pool()) for _ in range(2)]  # outlive their buffers


@given(
    st.lists(st.integers(0, 200), max_size=6),
    st.lists(st.integers(0, 199), max_size=30),
    st.booleans(),
    st.booleans(),
)
def test_any_rows_from_any_chunks(cuts, rows, is_sorted, is_encoded):
    chunks = [pa.array(part, pa.string()) for part in np.split(np.array(VALUES), sorted(cuts))]
    column = pa.chunked_array(
        [each.dictionary_encode() for each in chunks] if is_encoded else chunks
    )
    rows = sorted(rows) if is_sorted else rows
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrow, "_ROWS_WORTH_A_CALL", 1)
        taken = arrow.take_from_chunks(column, np.array(rows, np.int64))
    assert taken.type == column.type
    assert taken.to_pylist() == [VALUES[row] for row in rows]


@pytest.mark.parametrize("in_pandas", [False, True])
def test_a_few_rows_do_not_cost_a_copy_of_the_column(in_pandas):
    chunk = pa.array(map(str, range(20_000)), pa.large_string())
    column = pa.chunked_array([chunk] * 20)
    given = pd.Series(pd.StringDtype("pyarrow").__from_arrow__(column)) if in_pandas else column
    wrapped = as_column(given, "X")
    usual = pa.default_memory_pool()
    counting = POOLS[in_pandas]
    pa.set_memory_pool(counting)
    try:
        codes, values = wrapped.take(np.array([399_999, 5, 200_007])).factorize()
        found = [values[code] for code in codes]
    finally:
        pa.set_memory_pool(usual)
    assert found == ["19999", "5", "7"]
    assert 0 < counting.max_memory() < chunk.nbytes


@given(st.lists(st.integers(0, 200), max_size=6), st.sampled_from(["mask", "encode"]))
def test_a_dictionary_has_the_keys_of_its_text(cuts, nulls):
    chunks = [pa.array(part, pa.string()) for part in np.split(np.array(VALUES), sorted(cuts))]
    encoded = pa.chunked_array([each.dictionary_encode(nulls) for each in chunks])
    columns = encoded, pa.chunked_array(chunks)
    found, expected = (keys_of_rows(as_column(column, "X")) for column in columns)
    assert [key is None for key in found] == [value is None for value in VALUES]
    assert found == expected
