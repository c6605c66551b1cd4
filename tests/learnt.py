"""A schema, learnt as a fit learns it but without the rounds."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from rareclass._core.arrays import to_host
from rareclass._feature_search.clocks import find_clocks
from rareclass._feature_search.column_stats import ColumnStats
from rareclass._feature_search.columns import learn_schema
from rareclass._feature_search.known_subfolds import KnownSubfolds
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._feature_search.tally import Strata
from rareclass._features.schema import Schema
from rareclass._tables.containers import take_rows
from rareclass._tables.wrap_table import as_table

N_SUBFOLDS = 5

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
    encoder: OutOfFoldEncoder
    subfolds: np.ndarray

    def features(self, X):
        return encoded(self.schema, as_table(X))

    def training_features(self, X, used=None):
        return encoded(self.schema, self.encoder.training_table(as_table(X), self.subfolds, used))


def encoded(schema, table):
    return to_host(schema.encode(schema.match(table), slice(None)))


def learn(X, y, subfolds=None, weights=None, clocks=(), ends=(), in_time_order=False):
    """`ends` cuts the rows into parts. By default they are dealt into the subfolds in turn."""
    y = np.asarray(y, bool)
    strata = Strata(
        np.arange(len(y)) % N_SUBFOLDS if subfolds is None else subfolds, N_SUBFOLDS, y, weights
    )
    parts = [slice(*bounds) for bounds in pairwise([0, *ends, len(y)])]
    stats = ColumnStats.merged(
        [
            ColumnStats.from_table(as_table(take_rows(X, part), True), strata.take(part))
            for part in parts
        ]
    )
    table = as_table(X, True)
    named = table.whole_column(clocks[0]).numbers() if clocks else None
    schema = learn_schema(stats, table, slice(None), find_clocks(stats, table, y, named), y)
    known = KnownSubfolds.all_others(N_SUBFOLDS)
    if in_time_order:
        known = KnownSubfolds.in_the_past(np.arange(1, N_SUBFOLDS), label_delay=0)
        known = known._replace(aged=known.fresh)
    return Learnt(schema, OutOfFoldEncoder.from_stats(stats, schema, known), strata.subfolds)
