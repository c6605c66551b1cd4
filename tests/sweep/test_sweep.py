"""Counts, thresholds and areas, against brute force and scikit-learn."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import rareclass as rc
import reference
from rareclass._backend import select_backend
from rareclass._core.arrays import move, to_host
from rareclass._packed.gaps import GapTable
from support import CPU_ONLY, polars_series

pytestmark = pytest.mark.devices

Y = [0, 0, 1, 1, 1, 0, 1, 0, 1, 1, 1, 1, 1, 0]
SCORES = [0.11, 0.20, 0.85, 0.84, 0.80, 0.65, 0.44, 0.10, 0.32, 0.87, 0.61, 0.60, 0.78, 0.61]
MODES = pytest.mark.parametrize("mode", ["positives", "all"])


def counts(point):
    return point.tp, point.fp, point.fn, point.tn


@st.composite
def cases(draw):
    width = draw(st.sampled_from([32, 64]))
    score = st.floats(allow_nan=False, allow_infinity=False, width=width)
    score |= st.sampled_from([-0.0, 0.0, 0.25, 0.5, 1.0])
    row = st.tuples(st.integers(0, 1), score, st.sampled_from([0, 0.5, 1, 3]))
    y, scores, weights = zip(*draw(st.lists(row, min_size=1, max_size=40)), strict=True)
    weights = np.array(weights) if any(weights) and draw(st.booleans()) else None
    given = st.lists(st.sampled_from(scores) | st.floats(allow_nan=False), max_size=6)
    mode = draw(st.sampled_from(["positives", "all"]) | given)
    return np.array(y), np.array(scores, f"float{width}"), weights, mode


@given(cases())
def test_counts_match_brute_force(case):
    y, scores, weights, mode = case
    s = rc.sweep(y, scores, mode, sample_weight=weights)
    assert s.tp.dtype == s.tn.dtype == (np.int64 if weights is None else np.float64)
    weights = np.ones(len(y), int) if weights is None else weights
    for i, threshold in enumerate(s.thresholds.tolist()):
        expected = reference.counts_at(threshold, y, scores, weights)
        assert (s.tp[i], s.fp[i], s.fn[i], s.tn[i]) == expected
    assert (s.thresholds[1:] < s.thresholds[:-1]).all()
    assert s.tp[0] + s.fp[0] == s.fn[-1] + s.tn[-1] == 0

    if isinstance(mode, str):
        mode = scores[(weights > 0) & ((y == 1) | (mode == "all"))].tolist()
    assert set(mode) <= set(s.thresholds.tolist())
    assert len(s) <= len(set(mode)) + 2


@pytest.mark.parametrize("mode", ["positives", "all", [0.3, 0.9]])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("decimals", [1, 3, 15])
def test_areas_match_scikit_learn_in_every_mode(rng, mode, weighted, decimals):
    y = rng.random(5000) < 0.05
    scores = (rng.normal(size=5000) + y).round(decimals)
    weights = rng.exponential(size=5000) if weighted else None
    s = rc.sweep(y, scores, mode, sample_weight=weights)
    expected = [
        area(y, scores, sample_weight=weights)
        for area in (metrics.roc_auc_score, metrics.average_precision_score)
    ]
    assert_allclose([s.roc_auc, s.average_precision], expected, rtol=1e-12)


@pytest.mark.parametrize(
    "shape",
    [
        lambda u: u,
        lambda u: u**40,  # many decades
        lambda u: 1 - u * 1e-9,  # crowded into one cell of the kernel's table
        lambda u: np.tan(np.pi * (u - 0.5)).round(1),  # both signs, with ties
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.kernels
def test_the_gap_kernel_matches_binary_search(rng, shape, dtype):
    scores, is_event = shape(rng.random(1_100_003)).astype(dtype), rng.random(1_100_003) < 0.003
    edges = np.unique(scores[is_event]).astype(float)
    bins = sum(np.searchsorted(edges, scores[~is_event], side) for side in ("left", "right"))
    backend = select_backend()
    edges_there, scores, is_event = (move(a, backend.xp) for a in (edges, scores, is_event))
    gaps = GapTable.of(backend.xp, edges_there)
    found = backend.bin_negatives(gaps, backend.comparable(scores), is_event, None)
    assert_array_equal(to_host(found), np.bincount(bins, minlength=2 * len(edges) + 1))


@CPU_ONLY
def test_weight_sums_do_not_depend_on_the_thread_count(rng):
    y, scores, weights = rng.random((3, 2_000_000))
    one, many = (rc.sweep(y < 0.001, scores, sample_weight=weights, n_jobs=n) for n in (1, 3))
    assert_array_equal(one.fp, many.fp)


def test_worked_example():
    point = rc.confusion(Y, SCORES)
    assert counts(point) == (7, 2, 2, 3)
    names = ("accuracy", "recall", "precision", "specificity", "balanced_accuracy")
    assert_allclose([point.metric(name) for name in names], [10 / 14, 7 / 9, 7 / 9, 0.6, 31 / 45])
    assert counts(rc.confusion(Y, SCORES, 0.61))[:2] == (6, 2)

    s = rc.sweep(Y, SCORES)
    assert s.best("f1") == rc.OperatingPoint(0.32, 9, 2, 0, 3, value=0.9)
    assert s.roc_auc == pytest.approx(5 / 6)
    assert s.average_precision == pytest.approx(0.9051, abs=5e-5)
    costs = [p.fp + 5 * p.fn for p in (point, rc.confusion(Y, SCORES, 1 / 6))]
    assert costs == [12, 3]


@MODES
def test_the_best_cutoff_is_not_on_a_grid(mode):
    best = rc.sweep([0, 0, 1, 1, 1], [0.001, 0.002, 0.003, 0.004, 0.9], mode).best("f1")
    assert (best.threshold, best.value) == (0.003, 1)


@MODES
def test_flagging_nobody_and_everybody_are_candidates(mode):
    s = rc.sweep([1, 0, 0], [0.1, 0.2, 0.9], mode)
    assert s.best(lambda tp, fp, fn, tn: -(10 * fp + fn)) == rc.OperatingPoint(
        np.inf, 0, 0, 1, 2, -1
    )
    everybody = rc.sweep([0, 1, 0], [0.1, 0.2, 0.9], mode).best(lambda tp, fp, fn, tn: tp + fp)
    assert counts(everybody) == (1, 2, 0, 0)


def test_tied_rows_move_together_in_any_order(rng):
    y, scores = np.array([1, 0, 1, 0]), np.array([0.5, 0.5, 0.5, 0.1])
    for order in (rng.permutation(4) for _ in range(10)):
        assert counts(rc.sweep(y[order], scores[order]).best()) == (2, 1, 0, 1)


@MODES
def test_of_equally_good_thresholds_the_highest_wins(mode):
    best = rc.sweep([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4], mode).best("balanced_accuracy")
    assert (best.threshold, best.value) == (0.4, 0.75)


@MODES
def test_equal_scores_give_nobody_or_everybody(mode):
    s = rc.sweep([0, 1, 0], [0.3] * 3, mode)
    assert (s.thresholds.tolist(), s.tp.tolist(), s.fp.tolist()) == ([np.inf, 0.3], [0, 1], [0, 2])
    assert s.roc_auc == 0.5


def test_a_cutoff_is_compared_exactly_whatever_its_type():
    scores = np.float32([0.7, 0.1])  # 0.699999988...
    assert (
        rc.confusion([1, 0], scores, 0.7).tp
        == rc.confusion([1, 0], scores, np.float64(0.7)).tp
        == 0
    )
    assert rc.confusion([1, 0], scores, np.float32(0.7)).tp == 1


def test_swept_cutoffs_reproduce_their_counts_after_a_trip_through_text(rng):
    y, scores = rng.random(300) < 0.1, rng.random(300, np.float32)
    s = rc.sweep(y, scores)
    for i, threshold in enumerate(s.thresholds):
        assert rc.confusion(y, scores, float(str(threshold))) == s.point(i)


def test_counts_are_exact_past_float32():
    y = np.zeros(2**24 + 4, bool)
    y[0] = True
    assert rc.confusion(y, np.ones(len(y), np.float32)).fp == 2**24 + 3
    weights = np.float32([2**24, 1, 1])
    assert rc.confusion([0, 0, 0], [1, 1, 1], sample_weight=weights).fp == 16_777_218


@MODES
@pytest.mark.parametrize(("weights", "rows"), [([1, 1, 0], [0, 1]), ([2, 1, 2], [0, 0, 1, 2, 2])])
def test_a_weight_is_a_number_of_copies(mode, weights, rows):
    y, scores = np.array([0, 1, 1]), np.array([0.1, 0.5, 0.9])
    weighted = rc.sweep(y, scores, mode, sample_weight=weights).to_frame("f1")
    copied = rc.sweep(y[rows], scores[rows], mode).to_frame("f1")
    assert list(weighted) == ["threshold", "tp", "fp", "fn", "tn", "f1"]
    assert_array_equal(weighted, copied)


@pytest.mark.parametrize(
    "wrap", [list, np.array, pd.Series, polars_series, pa.array, lambda v: pa.chunked_array([v])]
)
def test_any_container(wrap):
    s = rc.sweep(wrap(["fraud", "ok", "ok"]), wrap([0.9, 0.1, 0.2]), pos_label="fraud")
    assert s.roc_auc == 1
    assert rc.sweep(wrap([True, False, False]), wrap([9, 1, 2])).roc_auc == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y_score": [0.1, np.nan, 0.3]}, "y_score has 1 missing"),
        ({"y_score": [0.1, None, 0.3]}, "y_score has 1 missing"),
        ({"y_score": [0.1, np.inf, -np.inf]}, "y_score has 2 .*infinite"),
        ({"y_score": [2**53, 2**53 + 1, 0]}, "y_score has integers too large"),
        ({"y_score": [0.1, 0.2]}, "y_score has 2 values for 3 rows"),
        ({"y_score": np.ones((3, 2))}, "y_score should be a 1d array"),
        ({"y_score": ["0.1", "0.2", "0.3"]}, "y_score holds text"),
        ({"y_true": [], "y_score": []}, "y_true is empty"),
        ({"y_true": ["fraud", "ok", "ok"]}, "name the event with pos_label"),
        ({"y_true": [1, 2, 2]}, "name the event with pos_label"),
        ({"pos_label": 7}, "pos_label=7 .* 0, 1"),
        ({"sample_weight": [1, -1, 1]}, "sample_weight has 1 negative"),
        ({"sample_weight": [1, np.nan, 1]}, "sample_weight has 1 missing"),
        ({"sample_weight": [0, 0, 0]}, "sample_weight is zero"),
        ({"thresholds": [0.5, np.nan]}, "thresholds has NaN"),
        ({"thresholds": "some"}, "thresholds must be"),
        ({"thresholds": 100}, "thresholds must be"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rc.sweep(**{"y_true": [0, 1, 1], "y_score": [0.1, 0.2, 0.3]} | arguments)


def test_a_nan_cutoff_is_refused():
    with pytest.raises(ValueError, match="threshold"):
        rc.confusion(Y, SCORES, np.nan)


def test_pandas_rows_are_never_mispaired():
    y, scores = pd.Series([0, 0, 1]), pd.Series([0.1, 0.2, 0.9])
    shuffled, shifted = [7, 3, 5], [3, 5, 8]
    for y_index, score_index in ([0, 1, 2], [2, 1, 0]), (shuffled, shifted):
        with pytest.raises(ValueError, match="y_true and y_score have different indexes"):
            rc.sweep(y.set_axis(y_index), scores.set_axis(score_index))
    assert rc.sweep(y.set_axis(shuffled), scores.set_axis(shuffled)).roc_auc == 1
    assert rc.sweep(y.set_axis(shuffled), scores).roc_auc == 1  # position is the only reading


def test_the_other_classs_probabilities_draw_a_warning_and_noise_does_not():
    rng = np.random.default_rng(0)
    is_fraud = rng.random(5000) < 0.02
    y = np.where(is_fraud, "fraud", "ok")
    noise = rng.random(5000)
    assert abs(rc.sweep(y, noise, pos_label="fraud").roc_auc - 0.5) < 0.1
    with pytest.warns(UserWarning, match="runs backwards: the rows labelled 'fraud'"):
        rc.sweep(y, noise - 0.5 * is_fraud, pos_label="fraud")
