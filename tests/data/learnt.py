"""A schema, learnt as a fit learns it but without the rounds."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from rareclass._core.arrays import to_host
from rareclass._data.containers import take_rows
from rareclass._data.facts import ColumnFacts, Strata
from rareclass._data.rates import LevelRates, block_history
from rareclass._data.schema import Schema
from rareclass._data.wrap_table import as_table

N_BLOCKS = 5

CONTAINERS = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "arrow": pa.table,
    "polars": lambda frame: pytest.importorskip("polars").from_pandas(frame),
}


def to_cudf(frame):
    return pytest.importorskip("cudf").from_pandas(frame)


@dataclass
class Learnt:
    schema: Schema
    rates: LevelRates
    blocks: np.ndarray

    def features(self, X):
        return encoded(self.schema, as_table(X))

    def training_features(self, X, used=(True,) * N_BLOCKS):
        return encoded(self.schema, self.rates.training_table(as_table(X), self.blocks, used))


def encoded(schema, table):
    return to_host(schema.encode(schema.match(table), slice(None)))


def learn(X, y, blocks=None, weights=None, clocks=(), ends=(), in_time_order=False):
    """`ends` cuts the rows into parts. By default they are dealt into the blocks in turn."""
    y = np.asarray(y, bool)
    strata = Strata(
        np.arange(len(y)) % N_BLOCKS if blocks is None else blocks, N_BLOCKS, y, weights
    )
    parts = [slice(*bounds) for bounds in pairwise([0, *ends, len(y)])]
    facts = ColumnFacts.merged(
        [ColumnFacts.of_table(as_table(take_rows(X, run), True), strata.take(run)) for run in parts]
    )
    schema = Schema.of(facts, as_table(X, True), slice(None), clocks, y)
    history = block_history(N_BLOCKS, in_time_order)
    return Learnt(schema, LevelRates.of(facts, schema, history), strata.blocks)
