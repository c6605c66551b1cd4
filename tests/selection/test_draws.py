"""Draws and folds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

from rareclass._core.random import Stream, choose_each
from rareclass._selection.draws import Pool, n_drawn
from rareclass._selection.splits import stratified_splits


@given(n=st.integers(1, 3000), share=st.floats(0, 1), seed=st.integers(0, 2**70))
def test_a_draw_is_a_sorted_subset(n, share, seed):
    k = round(share * n)
    chosen = Stream(seed).choose(np, k, n)
    assert chosen.dtype == np.int64
    assert chosen.tolist() == sorted(set(chosen.tolist()) & set(range(n)))
    assert len(chosen) == k


@pytest.mark.parametrize("n", [3, 7, 17])
def test_every_pair_is_equally_likely(n):
    pairs = [tuple(Stream(seed).choose(np, 2, n)) for seed in range(2500)]
    seen = np.unique(pairs, axis=0, return_counts=True)[1]
    assert len(seen) == n * (n - 1) // 2
    assert chisquare(seen).pvalue > 1e-3


def test_a_draw_from_a_trillion_rows_is_cheap_and_even():
    chosen = Stream(0).choose(np, 20_000, 10**12)
    for digits in chosen // 10**10, chosen % 100:
        assert chisquare(np.bincount(digits, minlength=100)).pvalue > 1e-3


def test_streams_drawn_together_give_what_each_gives_alone():
    streams = [Stream(7).child(number) for number in range(9)]
    alone = [stream.choose(np, 90, 101) for stream in streams]
    assert_array_equal(choose_each(np, streams, 90, 101), alone)


def test_the_generator_is_pinned():
    # Every backend must draw these rows. The reference is the same network on Python integers.
    stream, n, side = Stream(42).child(1), 1000, 32

    def mix(counter, key):
        x = (counter * 0x9E3779B97F4A7C15 + key) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    def permute(i):
        left, right = divmod(i, side)
        for key in stream.keys(8).tolist():
            left, right = right, (left + mix(right, key)) % side
        return left * side + right if left * side + right < n else permute(left * side + right)

    assert stream.choose(np, 200, n).tolist() == sorted(map(permute, range(200)))


@given(st.lists(st.sampled_from("slx"), max_size=60), st.floats(0.05, 5), st.integers(0, 99))
def test_a_round_has_all_of_the_smaller_class_and_no_excluded_row(roles, ratio, seed):
    roles = np.array([*roles, "s", "l"])
    pool = Pool.of(np, roles == "s", roles == "l")
    rows = pool.draw(np, [Stream(seed)], n_drawn(len(pool.smaller), pool.n_larger, ratio))[0]
    n_smaller, n_larger = (roles == "s").sum(), (roles == "l").sum()
    drawn = np.clip(round(n_smaller / ratio), 1, n_larger)
    assert len(set(rows)) == len(rows)
    assert sorted(roles[rows]) == ["l"] * drawn + ["s"] * n_smaller


@given(st.integers(2, 40), st.integers(40, 400), st.integers(2, 9), st.integers(0, 99))
def test_folds_share_out_each_class_evenly(n_rare, n_common, n_folds, seed):
    y = np.random.default_rng(seed).permutation(n_rare + n_common) < n_rare
    splits = list(stratified_splits(np, n_folds, (y, ~y), None, Stream(seed)))
    assert len(splits) == min(n_folds, n_rare)
    assert_array_equal(sum(test for _, test in splits), 1)
    assert all((train != test).all() for train, test in splits)
    for mask in y, ~y:
        assert np.ptp([(test & mask).sum() for _, test in splits]) <= 1


def test_folds_keep_groups_whole_and_spread_the_rare_class(rng):
    groups = rng.integers(200, size=5000)
    y = (groups < 7) & (rng.random(5000) < 0.5)
    splits = list(stratified_splits(np, 5, (y, ~y), groups, Stream(0)))
    assert len(splits) == 5
    for train, test in splits:
        assert not set(groups[train]) & set(groups[test])
        assert y[test].any()
        assert 900 < test.sum() < 1100


def test_long_draws_do_not_depend_on_how_they_are_cut_up(monkeypatch):
    streams = [Stream(3), Stream(4)]
    whole = choose_each(np, streams, 1000, 5000)
    monkeypatch.setattr("rareclass._core.random._CACHED_DRAWS", 77)
    assert (choose_each(np, streams, 1000, 5000) == whole).all()
