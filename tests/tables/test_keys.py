"""The compiled hashing of levels, in every layout that a column may have."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils import murmurhash3_32

from rareclass._tables.key_index import UNKNOWN, KeyIndex
from rareclass._tables.level_keys import hashed_in_place
from rareclass._tables.level_names import keys_of
from rareclass._tables.wrap import as_column
from support import keys_of_rows, polars_series

pytestmark = pytest.mark.kernels

TEXTS = [None, "", "ünï", "東京", "a\0b", None, *("abcdefghijklmnopq"[:size] for size in range(18))]

LAYOUTS = {
    "objects": lambda texts: np.array(texts, object),
    "pandas": pd.Series,
    "pandas, in Python": lambda texts: pd.Series(texts, dtype="string[python]"),
    "pandas, categorical": lambda texts: pa.array(texts).dictionary_encode().to_pandas(),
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
    found = keys_of_rows(as_column(LAYOUTS[layout](TEXTS), "x").take(rows))
    texts = np.array(TEXTS, object)[rows]
    assert found == [None if text is None else reference_key(text) for text in texts]


OF_EVERY_LENGTH = [10**n - less for n in range(19) for less in (0, 1)]
INTEGERS = {
    "int64": [-7, 2**53 + 1, 2**63 - 1, -(2**63), *OF_EVERY_LENGTH],
    "uint64": [0, 2**63, 2**64 - 1],
    "int8": [-128, 127],
}


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize(
    "container", [np.array, polars_series, lambda v: pd.Series(v, dtype="category")]
)
def test_an_integer_has_the_key_of_its_digits(container, dtype):
    found = keys_of_rows(as_column(container(np.array(INTEGERS[dtype], dtype)), "x"))
    assert found == [reference_key(str(number)) for number in INTEGERS[dtype]]


@pytest.mark.sanitized
@pytest.mark.devices("emulated", "gpu")
@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_gpu_hashes_integers_alike(dtype):
    numbers = INTEGERS[dtype] * 300
    on_gpu = pytest.importorskip("cupy").asarray(np.array(numbers, dtype))[::-1]
    expected = [reference_key(str(number)) for number in reversed(numbers)]
    assert keys_of_rows(as_column(on_gpu, "x")) == expected


@pytest.mark.parametrize(
    "values",
    [
        np.array([2**24 - 1, np.nan, -0.0], np.float32),
        pd.Series([2**24 - 1, None, 0], dtype="Int32"),
        pa.chunked_array([[2**24 - 1, None, 0]]),
    ],
    ids=["floats", "pandas", "Arrow"],
)
def test_integers_with_nulls_are_hashed_in_place(values):
    expected = [reference_key("16777215"), None, reference_key("0")]
    assert keys_of_rows(as_column(values, "x")) == expected


@pytest.mark.parametrize(
    "values",
    [
        *(np.array(["a", other], object) for other in (1.5, b"b", 1)),
        *(np.float32([1, other]) for other in (0.5, 2**24, np.inf)),
    ],
)
def test_other_values_are_left_to_be_named(values):
    assert hashed_in_place(as_column(values, "x")) is None


@pytest.mark.parametrize("n_keys", [0, 1, 2, 1000, 70_000])
def test_the_index_finds_what_a_dict_does(rng, n_keys):
    keys = rng.permutation(2 * n_keys + 5).astype(np.uint64) << np.uint64(31)
    position_of = {key: position for position, key in enumerate(keys[:n_keys].tolist())}
    expected = [position_of.get(key, UNKNOWN) for key in keys[::-1].tolist()]
    assert_array_equal(KeyIndex(keys[:n_keys]).find(keys[::-1]), expected)
