"""Costs, fixed and per row, and the sweeps that minimise them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_validate

import rareclass as rc
from support import BARE, CPU_ONLY, default, quick, rare

pytestmark = pytest.mark.devices

LABELS = np.array([0, 0, 1, 1, 1, 0, 1, 0, 1, 1, 1, 1, 1, 0])
SCORES = np.array([11, 20, 85, 84, 80, 65, 44, 10, 32, 87, 61, 60, 78, 61]) / 100
X, Y = rare(6000)
AMOUNTS = np.random.default_rng(1).lognormal(2, 1, len(Y))


def test_the_worked_example():
    costs = rc.Costs(fp=1, fn=5)
    assert costs.threshold == 1 / 6
    assert costs.expected_loss(0.22) == pytest.approx((1.10, 0.78))
    assert [costs.decide(p) for p in (0.22, 1 / 6, 0.16)] == [True, True, False]
    assert costs.total(LABELS, SCORES >= 0.5) == rc.confusion(LABELS, SCORES).metric(costs) == 12
    flagged = costs.decide(SCORES)
    assert (costs.total(LABELS, flagged), costs.average(LABELS, flagged)) == (3, 3 / 14)
    assert costs.savings(LABELS, flagged) == pytest.approx(1 - 3 / 5)  # flagging everybody costs 5
    point = rc.confusion(LABELS, SCORES, costs.threshold, costs=costs)
    assert [point.metric(m) for m in ("cost", "average_cost", "savings")] == [3, 3 / 14, 0.4]


def test_costs_thresholds_counts_and_weights_convert():
    costs = rc.Costs.inverse_prevalence([0] * 99 + [1])
    assert (costs, costs.threshold, costs.weights) == (rc.Costs(1, 99), 0.01, (1, 99))
    assert (costs.counts(99, 1), costs.counts(99, 1, keep="negatives")) == ((1, 1), (99, 99))
    assert rc.Costs.from_threshold(0.01).fn == pytest.approx(99)
    assert rc.Costs.from_weights(2, 198) == rc.Costs.from_counts((99, 1), (99, 99)) == costs
    assert rc.Costs.inverse_prevalence(["a", "b"], [6, 2], pos_label="b").fn == 3
    assert rc.Costs(fp=3, fn=10, tp=2, tn=1).threshold == 0.2


@pytest.mark.parametrize(
    ("costs", "threshold", "why"),
    [
        (rc.Costs(fp=0, fn=5), 0, "everybody"),
        (rc.Costs(fp=-5, fn=5), 0, "everybody"),
        (rc.Costs(fp=1, fn=2, tp=2), np.inf, "nobody"),
        (rc.Costs(fp=1, fn=1, tp=2), np.inf, "nobody"),
        (rc.Costs(0, 0), np.inf, "nobody"),
    ],
)
def test_costs_under_which_one_action_wins_are_explained(costs, threshold, why):
    with pytest.warns(UserWarning, match=why):
        assert costs.threshold == threshold
    assert costs.decide([0, 0.5, 1]).tolist() == [threshold == 0] * 3
    with pytest.raises(ValueError, match=why):
        costs.counts(10, 1)


def test_gains_written_as_costs_are_explained():
    costs = rc.Costs(fp=0, fn=0, tp=3, tn=1)
    with pytest.raises(ValueError, match="gains as negative costs"):
        _ = costs.threshold
    with pytest.raises(ValueError, match="false alarm is a gain"):
        rc.sweep(LABELS, SCORES).best(costs)
    exact = rc.sweep(LABELS, SCORES, "all").best(costs)
    assert rc.sweep(LABELS, SCORES, costs=costs).best("cost") == exact


@given(st.integers(0, 999))
def test_decide_takes_the_lower_expected_loss(seed):
    rng = np.random.default_rng(seed)
    costs, p = rc.Costs(*rng.integers(-2, 3, (4, 80))), rng.random(80)
    passed, flagged = costs.expected_loss(p)
    assert_allclose(passed, p * costs.fn + (1 - p) * costs.tn)
    differ = np.abs(passed - flagged) > 1e-12
    assert_array_equal(costs.decide(p)[differ], (flagged < passed)[differ])


def test_flagging_nobody_can_be_best():
    best = rc.sweep([1, 0, 0], [0.1, 0.2, 0.9]).best(rc.Costs(fp=10, fn=1))
    assert (best.threshold, best.value, best.metric("savings")) == (np.inf, 1, 0)


@given(
    seed=st.integers(0, 9999),
    n_rows=st.integers(1, 60),
    mode=st.sampled_from(["positives", "all"]),
    per_row=st.booleans(),
    weighted=st.booleans(),
)
def test_the_sweep_finds_the_true_optimum_of_any_costs(seed, n_rows, mode, per_row, weighted):
    rng = np.random.default_rng(seed)
    y, scores = rng.random(n_rows) < 0.3, rng.integers(20, size=n_rows) / 4
    weights = rng.integers(4, size=n_rows) + (np.arange(n_rows) == 0) if weighted else None
    fp, fn, tp, tn = rng.integers(-3, 6, (4, n_rows) if per_row else 4)

    def total(threshold):
        each = np.where(scores >= threshold, np.where(y, tp, fp), np.where(y, fn, tn))
        return (each * (1 if weights is None else weights)).sum()

    counts = rc.sweep(y, scores, mode, sample_weight=weights, costs=rc.Costs(fp, fn, tp, tn))
    assert counts.cost.tolist() == list(map(total, counts.thresholds))
    highest_best = min([np.inf, *np.sort(scores)[::-1]], key=total)
    best = counts.best("cost")
    assert (best.threshold, best.value) == (highest_best, total(highest_best))
    plain = rc.confusion(y, scores, best.threshold, sample_weight=weights)
    assert (best.tp, best.fp) == (plain.tp, plain.fp)


def test_total_takes_labels_as_decisions():
    y, costs = ["ok", "fraud", "fraud"], rc.Costs(fp=1, fn=[0, 10, 200])
    assert costs.total(y, ["fraud", "ok", "fraud"], pos_label="fraud") == 11
    assert costs.total(y, ["ok"] * 3, [1, 2, 1], pos_label="fraud") == 220
    with pytest.raises(ValueError, match="flagged holds"):
        costs.total(y, [0, 1, 1], pos_label="fraud")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rc.Costs(fn=np.nan), "costs.fn must be finite"),
        (lambda: rc.Costs(fn=[1, np.inf]), "costs.fn has 1 missing"),
        (lambda: rc.Costs(fp=[1, 2], fn=[1, 2, 3]), "costs.fn has 3 values for 2 rows"),
        (lambda: rc.Costs(fn=["1", "2"]), "costs.fn holds text"),
        (lambda: rc.Costs().decide([0.5, 50]), "probabilities from 0 to 1"),
        (lambda: rc.Costs().decide(np.ones((3, 2))), "1d array"),
        (lambda: rc.sweep([0, 1], [0, 1], costs=rc.Costs(fn=[1, 2, 3])), "3 values for 2 rows"),
        (lambda: rc.sweep([0, 1], [0, 1], costs=[1, 2]), "costs must be rareclass.Costs"),
        (lambda: rc.sweep([0, 1], [0, 1]).best("cost"), "needs costs"),
        (lambda: rc.sweep([0, 1], [0, 1]).best(rc.Costs(fn=[1, 2])), "with the rows, as costs="),
        (
            lambda: rc.Costs(fn=pd.Series([1, 2], [1, 0])).total(pd.Series([0, 1]), True),
            "different indexes",
        ),
        (lambda: default(threshold="cost").fit(X, Y), "fit needs costs"),
        (lambda: default(threshold=rc.Costs(fn=AMOUNTS)).fit(X, Y), "with the rows, as costs="),
        (lambda: quick(**BARE).fit(X, Y).predict(X, rc.Costs(fn=99)), "need probabilities"),
        (lambda: quick(**BARE).fit(X, Y).set_threshold(rc.Costs(fn=99)), "no validation_"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_cost_cutoff_is_never_applied_to_balanced_scores():
    costs, (X_new, y_new) = rc.Costs(fp=1, fn=19), rare(20_000, seed=1)
    totals = []
    for calibration in "sigmoid", "isotonic", "prior", None:
        model = default(calibration=calibration, threshold=costs).fit(X, Y)
        assert (model.threshold_ == 0.05) == (calibration is not None)
        assert (model.validation_ is None) == (calibration == "prior")
        assert_array_equal(model.predict(X_new, costs), model.predict(X_new))
        totals.append(costs.total(y_new, model.predict(X_new)))
    naive = costs.total(y_new, model.mean_score(X_new) >= 0.05)
    assert max(totals) < 1.1 * min(totals) < 0.8 * naive


def test_costs_per_row_in_fit_predict_and_set_threshold(tmp_path):
    costs = rc.Costs(fp=2, fn=AMOUNTS)
    model = default(threshold="cost").fit(X, Y, costs=costs)
    assert model.threshold_ == model.validation_.best("cost").threshold
    assert model.validation_.cost[0] == pytest.approx(AMOUNTS[Y == 1].sum())
    p = model.predict_proba(X)[:, 1]
    assert_array_equal(model.predict(X, costs=costs), p * AMOUNTS >= (1 - p) * 2)

    model.save(tmp_path / "model")
    loaded = rc.load(tmp_path / "model").set_threshold(0.5).set_threshold("cost")
    assert loaded.threshold_ == model.threshold_
    X_new, y_new = rare(6000, seed=1)
    expected = rc.sweep(y_new, model.event_probability(X_new), costs=costs).best("cost").threshold
    assert model.set_threshold(costs, X_new, y_new).threshold_ == expected
    with pytest.warns(UserWarning, match="takes no account of the costs"):
        default().fit(X, Y, costs=costs)


@CPU_ONLY
@pytest.mark.parametrize("fn", [pd.Series(AMOUNTS), 20])
def test_scikit_learn_slices_costs_like_weights(fn):
    costs, options = rc.Costs(fn=fn), {"return_estimator": True, "return_indices": True}
    assert repr(pickle.loads(pickle.dumps(costs))) == repr(costs)
    result = cross_validate(
        default(threshold="cost"), X, Y, cv=2, params={"costs": costs}, **options
    )
    for model, rows in zip(result["estimator"], result["indices"]["train"], strict=True):
        assert model.validation_.cost[0] == pytest.approx((np.asarray(fn) * Y)[rows].sum())
