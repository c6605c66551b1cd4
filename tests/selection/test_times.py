"""Quantiles of times and runs of rows, against brute force."""

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from rareclass._backend import select_backend
from rareclass._selection.draws import Pool
from rareclass._selection.runs import fold_by_runs, n_runs
from rareclass._selection.subfolds import SubfoldSplits
from rareclass._selection.times import TimeLine
from rareclass._sources.memory import in_memory

TIMES = st.lists(
    st.floats(allow_nan=False) | st.integers(-3, 3).map(float), min_size=2, max_size=40
)


@given(TIMES, st.floats(0.01, 0.99))
def test_a_cut_has_most_nearly_its_share_before_it(times, share):
    times = np.array(times)
    starts = np.unique(times)[1:]
    assume(len(starts))
    misses = [abs((times < start).sum() - share * len(times)) for start in starts]
    of_two_kinds = TimeLine(in_memory(select_backend(), [times[::2], times[1::2]]))
    for line in TimeLine.of_array(times), of_two_kinds:
        assert line.cuts(np.array([share])) == [starts[np.argmin(misses)]]


@given(st.lists(st.sampled_from("sllx"), max_size=200), st.integers(2, 6), st.integers(1, 200))
def test_runs_are_equally_long_in_any_two_parts(roles, n_folds, cut):
    roles = np.array(["s", *roles, "l"])
    classes = np.array([roles == "s", roles == "l"])
    sizes = classes.sum(axis=1)
    place = ((classes.cumsum(axis=1) - classes) / sizes[:, None]).mean(axis=0)
    starts = np.arange(1, n_runs(n_folds)) / n_runs(n_folds)
    found = [
        fold_by_runs(
            Pool.of(np, *classes[:, rows]), classes[:, : rows.start].sum(axis=1), sizes, n_folds
        )
        for rows in (slice(0, cut), slice(cut, None))
    ]
    assert_array_equal(np.concatenate(found), np.searchsorted(starts, place, "right") % n_folds)


@given(st.integers(0, 99), st.integers(1, 12))
def test_subfolds_give_back_the_splits_that_made_them(seed, n_splits):
    sides = np.random.default_rng(seed).integers(3, size=(n_splits, 500))
    masks = [(side == 1, side == 2) for side in sides]
    splits, subfolds = SubfoldSplits.of_masks(np, 500, masks)
    assert_array_equal(list(splits.splits(subfolds)), masks)
