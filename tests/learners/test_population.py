"""The shared cuts, the survey of trees, and the memory that wide sparse tables take."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import rareclass as rc
from rareclass._backend import select_backend
from rareclass._backend.survey import survey
from rareclass._core.arrays import move
from rareclass._learners.cuts import Gaps, halfway
from rareclass._learners.reference import ValueTally, feature_columns
from rareclass._tables.wrap_table import as_table
from support import BARE, mixed, plain_schema, quick


def cuts_of(values, max_bin, weights=None):
    weights = np.ones(len(values), int) if weights is None else weights
    tally = ValueTally.of(np.float32(values), weights, np.zeros(len(values), bool))
    return Gaps.of(tally, max_bin).cuts


def test_cuts_are_weighted_quantiles_and_a_common_value_takes_one_bin(rng):
    even = rng.permutation(6400)
    assert_array_equal(cuts_of(even, 64), np.arange(100, 6400, 100) - 0.5)
    mostly_zero = cuts_of(np.maximum(even - 5760, 0), 64)
    assert (mostly_zero[0], len(mostly_zero)) == (0.5, 63)
    assert cuts_of(even, 2, np.where(even < 640, 9, 1)).tolist() == [639.5]
    assert not len(cuts_of(np.full(9, np.nan), 64))


def test_each_wide_gap_gets_a_cut_within_the_allowed_bins(rng):
    sizes = rng.integers(30, 900, 20)
    cuts = cuts_of(10 * np.arange(20).repeat(sizes) + rng.random(sizes.sum()), 64)
    assert np.abs(cuts[:, None] - (10 * np.arange(19) + 5.5)).min(axis=0).max() < 0.1
    assert len(cuts) < 64


def test_neighbouring_and_extreme_floats_are_parted():
    below = np.float32([1, -1e38, -1e38, 0])
    above = np.float32([np.nextafter(below[0], 2), 1e38, 0, 1e-45])
    cuts = halfway(below, above)
    assert ((below < cuts) & (cuts <= above)).all()


@pytest.mark.sanitized
@pytest.mark.devices
def test_the_survey_finds_what_a_plain_walk_does():
    X, y = mixed(400)
    (member,) = quick(estimator="native", n_estimators=1, **BARE).fit(X, y).estimators_
    forest, features = member._group, member.encode(X)
    sets = np.split(forest.categories, np.cumsum(forest.set_size))
    with select_backend() as backend:
        found = survey(forest, move(features, backend.xp))

    def check(root, node, rows):
        if forest.feature[node] < 0:
            return 0
        values = rows[:, forest.feature[node]]
        is_right = np.isin(values, sets[node])
        if forest.is_numeric[node]:
            is_right = values >= forest.value[node]
            below = values[values < forest.value[node]].max(initial=-np.inf)
            assert found.least_cut[node] == np.nextafter(below, np.float32(np.inf))
            assert found.most_cut[node] == values[is_right].min(initial=np.inf)
        assert found.saw_missing[node] == np.isnan(values).any()
        is_right[np.isnan(values)] = forest.missing_right[node]
        left = root + forest.left[node]
        return 1 + check(root, left, rows[~is_right]) + check(root, left + 1, rows[is_right])

    roots = np.cumsum(forest.nodes_per_tree) - forest.nodes_per_tree
    assert sum(check(root, root, features) for root in roots) > 20


def test_a_sparse_reference_is_read_as_a_dense_one(monkeypatch, rng):
    monkeypatch.setattr("rareclass._learners.reference._CHUNK_VALUES", 1000)
    X = sparse.random(500, 30, density=0.05, format="csr", random_state=0, dtype="f4")
    X.data[::7] = np.nan
    table, rows = as_table(X), np.sort(rng.choice(500, 300, replace=False))
    columns = list(feature_columns(plain_schema(table), table, rows))
    assert_array_equal(np.column_stack(columns), X.toarray()[rows])


@pytest.mark.filterwarnings("ignore:.*learned nothing")
@pytest.mark.parametrize("estimator", ["native", "logistic", "tree"])
def test_a_wide_sparse_table_is_never_made_dense(estimator):
    X = sparse.random(8000, 1500, density=0.002, format="csr", random_state=0, dtype="f4")
    params = {"n_estimators": 1} if estimator == "native" else None
    model = rc.RareClassEnsemble(
        estimator, estimator_params=params, n_estimators=1, n_jobs=1, **BARE
    )
    tracemalloc.start()
    try:
        model.fit(X, np.arange(8000) % 100 == 0).mean_score(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * 8000 * 1500 * 0.75
