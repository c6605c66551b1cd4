"""The compiled hashing of levels, in every layout that a column may have."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils import murmurhash3_32

from rareclass._data.columns import Kind
from rareclass._data.level_keys import UNKNOWN, KeyIndex, row_keys
from rareclass._data.level_names import keys_of
from rareclass._data.wrap import as_column
from support import polars_series

TEXTS = [None, "", "ünï", "東京", "a\0b", None, *("abcdefghijklmnopq"[:size] for size in range(18))]

LAYOUTS = {
    "objects": lambda texts: np.array(texts, object),
    "pandas": pd.Series,
    "pandas, in Python": lambda texts: pd.Series(texts, dtype="string[python]"),
    "pandas, categorical": lambda texts: pd.Series(texts, dtype="category"),
    "pandas, in Arrow": lambda texts: pd.Series(texts, dtype=pd.ArrowDtype(pa.string())),
    "Arrow, in chunks": lambda texts: pa.chunked_array([texts[:5], [], texts[5:]], pa.string()),
    "Arrow, large": lambda texts: pa.chunked_array([texts], pa.large_string()),
    "Arrow, dictionary": lambda texts: pa.chunked_array([texts]).dictionary_encode(),
    "polars": polars_series,
    "polars, categorical": lambda texts: polars_series(pa.array(texts).dictionary_encode()),
}


def reference_key(text):
    encoded = text.encode("utf-8", "surrogatepass")
    return murmurhash3_32(encoded, 0, True) << 32 | murmurhash3_32(encoded, 1, True)


def test_keys_are_murmurhash3():
    """With the algorithm's published test values, for the seeds 0 and 1."""
    assert keys_of([""])[0] == 0x00000000_514E28B7
    assert keys_of(["The quick brown fox jumps over the lazy dog"])[0] >> 32 == 0x2E4FF723
    assert keys_of(["\ud800"])[0] == reference_key("\ud800")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rows", [slice(None), slice(3, 21), slice(0, 0), np.array([22, 5, 2, 2])])
def test_text_is_hashed_where_it_lies(layout, rows):
    found = row_keys(as_column(LAYOUTS[layout](TEXTS), "x").take(rows), Kind.TEXT)
    texts = np.array(TEXTS, object)[rows]
    assert found.is_missing.tolist() == [text is None for text in texts]
    expected = [reference_key(text) for text in texts if text is not None]
    assert found.keys[~found.is_missing].tolist() == expected


@pytest.mark.parametrize(
    "container", [np.array, polars_series, lambda v: pd.Series(v, dtype="category")]
)
def test_an_integer_has_the_key_of_its_digits(container):
    numbers = [0, -7, 2**53 + 1, 2**63 - 1, -(2**63)]
    found = row_keys(as_column(container(numbers), "x"), Kind.CATEGORY)
    assert found.keys.tolist() == [reference_key(str(number)) for number in numbers]


@pytest.mark.parametrize("values", [["a", 1.5], ["a", b"b"], ["a", 1]])
def test_other_objects_are_left_to_be_named(values):
    assert row_keys(as_column(np.array(values, object), "x"), Kind.CATEGORY) is None


@pytest.mark.parametrize("n_keys", [0, 1, 2, 1000, 70_000])
def test_the_index_finds_what_a_dict_does(rng, n_keys):
    keys = rng.permutation(2 * n_keys + 5).astype(np.uint64) << np.uint64(31)
    position_of = {key: position for position, key in enumerate(keys[:n_keys].tolist())}
    expected = [position_of.get(key, UNKNOWN) for key in keys[::-1].tolist()]
    assert_array_equal(KeyIndex(keys[:n_keys]).find(keys[::-1]), expected)
