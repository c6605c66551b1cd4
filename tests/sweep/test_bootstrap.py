"""Intervals for the best threshold, and for the metrics at it."""

import numpy as np
import pytest
from scipy.stats import binomtest, norm

import rareclass as rc
from rareclass._sweep.metrics import COST_METRICS, NAMES
from support import CPU_ONLY

pytestmark = pytest.mark.devices

COSTS = rc.Costs(fp=1, fn=40, tp=2)


def binormal(rng, n_rows, prevalence=0.02, separation=2.5):
    y = rng.random(n_rows) < prevalence
    return y, rng.normal(size=n_rows) + separation * y


def point_of(shares, n_rows):
    """The true counts and costs of so many rows, for the shares of (tp, fp, fn, tn)."""
    tp, fp, fn, tn = n_rows * np.asarray(shares)
    trivial = COSTS._of_counts(0, 0, tp + fn, fp + tn), COSTS._of_counts(tp + fn, fp + tn, 0, 0)
    cost = COSTS._of_counts(tp, fp, fn, tn)
    return rc.OperatingPoint(1, tp, fp, fn, tn, None, cost, min(trivial))


def sweep_of(tp, fp, fn, tn):
    cells = np.array([[0, tp, tp + fn], [0, fp, fp + tn]])
    return rc.Sweep(np.array([np.inf, 1, 0]), *cells).with_costs(COSTS)


def covers(interval, truth):
    return interval.low <= truth <= interval.high


@CPU_ONLY
@pytest.mark.parametrize(("tp", "fn"), [(8, 0), (0, 8), (5, 3), (700, 100)])
def test_a_share_gets_the_clopper_pearson_interval(tp, fn):
    found = sweep_of(tp, 30, fn, 5000).bootstrap(1.0, 40_000, random_state=0)
    assert found.metric("recall") == pytest.approx(
        binomtest(tp, tp + fn).proportion_ci(), abs=0.008
    )
    assert found.metric("precision") == pytest.approx(
        binomtest(tp, tp + 30).proportion_ci(), abs=0.008
    )


@CPU_ONLY
@pytest.mark.parametrize(("n_events", "recall"), [(8, 0.93), (8, 0.2), (800, 0.7)])
def test_every_metric_is_covered_with_few_events_as_with_many(rng, n_events, recall):
    shares = np.array([0.01 * recall, 0.003, 0.01 * (1 - recall), 0.987])
    truth = point_of(shares, 100 * n_events)
    n_covered = dict.fromkeys((*NAMES, "f2", *COST_METRICS), 0)
    for cells in rng.multinomial(100 * n_events, shares, size=150):
        found = sweep_of(*cells).bootstrap(1.0, 200, confidence=0.8, random_state=rng)
        for name in n_covered:
            n_covered[name] += covers(found.metric(name), truth.metric(name))
    assert min(n_covered.values()) >= 0.72 * 150
    assert max(n_covered.values()) <= (0.9 if n_events > 100 else 1) * 150  # not needlessly wide


@CPU_ONLY
def test_a_threshold_chosen_on_the_same_rows_does_not_flatter_the_intervals(rng):
    n_too_high = 0
    for _ in range(200):
        counts = rc.sweep(*binormal(rng, 1500, separation=3))
        found = counts.bootstrap("f1", 60, confidence=0.6, random_state=rng)
        recall, fpr = norm.sf(found.point.threshold - np.array([3, 0]))
        truth = point_of([0.02 * recall, 0.98 * fpr, 0.02 * (1 - recall), 0.98 * (1 - fpr)], 1500)
        n_too_high += found.metric("f1").low > truth.metric("f1")
    assert binomtest(n_too_high, 200, 0.2).pvalue > 0.01  # a fifth on each side


@pytest.mark.parametrize("goal", ["f1", rc.Costs(fn=10), rc.Objective(min_precision=0.5)])
def test_the_bootstrap_agrees_with_resampling_rows(rng, goal):
    y, scores = binormal(rng, 4000, 0.05)
    found = rc.sweep(y, scores).bootstrap(goal, 1500, confidence=0.8, random_state=0)
    assert found.point == rc.sweep(y, scores).best(goal)
    held = rc.sweep(y, scores).bootstrap(found.point.threshold, 1500, 0.8, random_state=0)
    thresholds, recalls, costs = [], [], []
    for rows in rng.integers(4000, size=(500, 4000)):
        thresholds.append(rc.sweep(y[rows], scores[rows], device="cpu").best(goal).threshold)
        flagged = scores[rows] >= found.point.threshold
        recalls.append(flagged[y[rows]].mean())
        costs.append((flagged != y[rows]).sum())
    assert found.threshold == pytest.approx(np.quantile(thresholds, [0.1, 0.9]), abs=0.08)
    assert held.metric("recall") == pytest.approx(np.quantile(recalls, [0.1, 0.9]), abs=0.012)
    assert held.metric(rc.Costs()) == pytest.approx(np.quantile(costs, [0.1, 0.9]), abs=4)
    table = found.to_frame()
    assert ((table["low"] <= table["estimate"]) & (table["estimate"] <= table["high"])).all()


@CPU_ONLY
def test_thinning_far_thresholds_leaves_the_intervals(rng, monkeypatch):
    counts = rc.sweep(*binormal(rng, 100_000, 0.05))
    thinned = counts.bootstrap("gmean", 500, 0.8, random_state=0).threshold
    monkeypatch.setattr("rareclass._sweep.bootstrap._NEAR", 10_000)
    whole = counts.bootstrap("gmean", 500, 0.8, random_state=0).threshold
    assert thinned == pytest.approx(whole, abs=0.03)


def test_bootstrap_at_a_fixed_threshold_and_what_it_refuses(rng):
    y, scores = binormal(rng, 3000)
    fixed = rc.sweep(y, scores, [2.0]).bootstrap(2.0, random_state=0)
    assert fixed.threshold == (2, 2)
    assert fixed.metric("recall").low < norm.sf(-0.5) < fixed.metric("recall").high
    with pytest.raises(ValueError, match="not in this sweep"):
        rc.sweep(y, scores).bootstrap(2.0)
    with pytest.raises(ValueError, match="weighted sweep"):
        rc.sweep(y, scores, sample_weight=y + 1).bootstrap()
    with pytest.raises(ValueError, match="needs fixed Costs"):
        rc.sweep(y, scores, costs=rc.Costs(fn=np.abs(scores))).bootstrap("cost")
    with pytest.warns(UserWarning, match="no threshold met the goal"):
        rc.sweep([1, 0, 0, 1], [4, 3, 2, 1]).bootstrap(rc.Objective(min_precision=1))
