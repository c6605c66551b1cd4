"""Bands, and keeping thresholds on a model's present scale."""

from copy import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import rareclass as rc
from support import BARE, default, quick, rare

pytestmark = pytest.mark.devices

(X, Y), (X_NEW, Y_NEW) = rare(6000), rare(30_000, seed=1)
KEPT = (Y_NEW == 0) | (np.arange(len(Y_NEW)) % 4 == 0)  # later rows, with fewer events
ACTIONS = {"pass": (0, 100), "review": (4, 4), "decline": (10, 0)}


def test_a_score_on_a_cutoff_is_in_the_higher_band():
    bands = rc.Bands([0.25, 0.7])
    scores = np.float32([0.1, 0.25, 0.7, 0.9])  # float32's 0.7 is just below 0.7
    assert bands.assign(scores).tolist() == ["pass", "review", "review", "decline"]
    assert bands.count([0, 1, 0, 1], scores) == {
        "pass": (1, 0),
        "review": (2, 1),
        "decline": (1, 1),
    }
    assert rc.Bands([0, np.inf]).count([0, 1], [3, 4])["review"] == (2, 1)


@given(st.lists(st.tuples(st.integers(-5, 9), st.integers(-5, 9)), min_size=1, max_size=6))
@pytest.mark.filterwarnings("ignore:At no probability")
def test_bands_from_costs_take_the_cheapest_action(table):
    actions = {str(number): costs for number, costs in enumerate(table)}
    p = np.linspace(0, 1, 101)
    losses = np.outer(1 - p, np.array(table)[:, 0]) + np.outer(p, np.array(table)[:, 1])
    chosen = rc.Bands.from_costs(actions).assign(p).astype(int)
    assert_allclose(losses[np.arange(101), chosen], losses.min(axis=1), atol=1e-12)


def test_an_action_that_never_wins_is_named():
    with pytest.warns(UserWarning, match="'review' cheaper"):
        assert rc.Bands.from_costs(ACTIONS | {"review": (50, 50)}).names == ("pass", "decline")


@given(st.lists(st.integers(0, 9), min_size=1, max_size=40), st.integers(0, 45), st.booleans())
def test_a_review_band_is_as_full_as_ties_allow(scores, room, declines):
    scores = np.array(scores)
    band = rc.Bands.from_capacity(scores, room, 7 if declines else None).assign(scores)
    assert_array_equal(band == "decline", (scores >= 7) & declines)
    n_reviewed, passed = (band == "review").sum(), scores[band == "pass"]
    assert n_reviewed <= room
    assert not len(passed) or n_reviewed + (passed == passed.max()).sum() > room


def test_capacity_as_a_share():
    assert rc.Bands.from_capacity(np.arange(100), 0.29).cutoffs == (71,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rc.Bands([0.5, 0.1]), "rising order"),
        (lambda: rc.Bands([np.nan]), "rising order"),
        (lambda: rc.Bands([1, 2, 3]), "4 distinct strings"),
        (lambda: rc.Bands.from_costs({"pass": 3}), "actions must map"),
        (lambda: rc.Bands.from_capacity([1, 2], 2.5), "review must be"),
        (lambda: rc.Bands.from_costs(ACTIONS).assign([7]), "probabilities"),
        (lambda: default().fit(X, Y).predict_band(X), "no bands"),
        (lambda: default().fit(X, Y).set_bands(rc.Bands([50])), "from 0 to 1"),
        (lambda: quick(**BARE).fit(X, Y).set_bands(rc.Bands.from_costs(ACTIONS)), "probabilities"),
        (lambda: quick(**BARE).fit(X, Y).adjust_prevalence(0.1), "calibration=None"),
        (lambda: default().fit(X, Y).adjust_prevalence(5), "between 0 and 1"),
        (lambda: default().fit(X, Y).recalibrate(X, Y, method="prior"), "method"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()


CHANGES = {
    "recalibrate": lambda model: model.recalibrate(X_NEW[KEPT], Y_NEW[KEPT]),
    "isotonic": lambda model: model.recalibrate(X_NEW[KEPT], Y_NEW[KEPT], method="isotonic"),
    "adjust": lambda model: model.adjust_prevalence(Y_NEW[KEPT].mean()),
}
each_change = pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)


@each_change
@pytest.mark.parametrize("calibration", ["sigmoid", "isotonic", "prior"])
def test_given_cutoffs_move_with_the_scale(change, calibration):
    model = quick(calibration=calibration, threshold=0.5).fit(X, Y)
    on_a_row = np.sort(model.predict_proba(X_NEW)[:, 1])[-900]
    model.set_threshold(on_a_row).set_bands(rc.Bands([0, 0.05, np.inf], list("abcd")))
    flags, bands = model.predict(X_NEW), model.predict_band(X_NEW)
    p = change(model).predict_proba(X_NEW[KEPT])[:, 1]
    assert p.mean() == pytest.approx(Y_NEW[KEPT].mean(), rel=0.2)
    assert model.prevalence_ == pytest.approx(Y_NEW[KEPT].mean())
    assert model.threshold_ < 0.6 * on_a_row
    assert_array_equal(model.predict(X_NEW), flags)
    assert_array_equal(model.predict_band(X_NEW), bands)


@each_change
def test_rules_are_applied_again_also_after_saving(change, tmp_path):
    def changed(rule):
        model = default().fit(X, Y).set_threshold(rule).set_bands(rc.Bands.from_costs(ACTIONS))
        model.save(tmp_path / "model")
        loaded = rc.load(tmp_path / "model")
        assert (loaded.threshold_, loaded.bands_) == (model.threshold_, model.bands_)
        change(loaded).save(tmp_path / "model")
        assert_array_equal(loaded.predict_proba(X), rc.load(tmp_path / "model").predict_proba(X))
        assert loaded.bands_ == model.bands_
        return loaded

    assert changed(rc.Costs(fn=19)).threshold_ == 0.05
    floor = rc.Objective(min_precision=0.1)
    model = changed(floor)
    assert model.threshold_ == model.validation_.best(floor).threshold
    assert Y_NEW[KEPT][model.predict(X_NEW[KEPT]) == 1].mean() == pytest.approx(0.1, abs=0.05)


def test_adjusting_the_prevalence_reweights_the_validation():
    model = default().fit(X_NEW, Y_NEW)
    weights = np.where(Y, 0.01 / Y.mean(), 0.99 / (1 - Y.mean()))
    p = model.recalibrate(X, Y).predict_proba(X)[:, 1]
    adjusted = model.adjust_prevalence(0.01).predict_proba(X)[:, 1]
    assert_allclose(adjusted, rc.adjust_prevalence(p, Y.mean(), 0.01), rtol=1e-12)
    expected = rc.sweep(Y, adjusted, sample_weight=weights)
    assert_allclose(model.validation_.to_frame(), expected.to_frame(), atol=1e-7)
    assert model.validation_.average_precision == pytest.approx(expected.average_precision)


def test_recalibrating_gives_a_bare_model_probabilities_and_a_failure_changes_nothing():
    model = quick(**BARE).fit(X, Y)
    flags = model.predict(X)
    assert model.recalibrate(X_NEW, Y_NEW).predict_proba(X)[:, 1].mean() < 0.06
    assert_array_equal(model.predict(X), flags)

    before = model.set_threshold(rc.Objective(min_precision=0.5)).predict_proba(X)
    with pytest.raises(rc.UnreachableError):
        model.recalibrate(X, model.mean_score(X) <= np.quantile(model.mean_score(X), 0.05))
    assert_array_equal(model.predict_proba(X), before)


def test_a_policy_survives_a_refit_a_clone_and_a_file(tmp_path):
    X, y = rare()
    costs, bands = rc.Costs(fp=1, fn=99), rc.Bands([0.1, 0.5])
    model = default().fit(X, y).set_threshold(costs).set_bands(bands)
    model.save(tmp_path / "model")
    for again in model, clone(model), rc.load(tmp_path / "model"):
        again.fit(X[::2], y[::2])
        assert (again.threshold_, again.bands_) == (0.01, bands)
    assert set(rc.cross_validate(model, X, y, 2).values("threshold")) == {0.01}


def test_a_policy_that_needs_held_out_rows_stops_a_refit():
    X, y = rare()
    certified = rc.Objective("recall", max_fpr=0.1, confidence=0.9)
    model = default().fit(X, y).set_threshold(certified, *rare(seed=1))
    with pytest.raises(ValueError, match="only held-out rows can certify"):
        model.fit(X, y)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_band"])
def test_a_call_reads_the_fitted_state_once(monkeypatch, method):
    """Another thread changes the model's scale right after every reading."""
    X, y = rare()
    model = default().fit(X, y).set_bands(rc.Bands([0.1]))
    expected = getattr(model, method)(X)
    adjusted = copy(model).adjust_prevalence(0.4)
    fitted = rc.RareClassEnsemble._fitted

    def read_then_change(ensemble):
        state = fitted(ensemble)
        vars(ensemble).update(vars(adjusted))
        return state

    monkeypatch.setattr(rc.RareClassEnsemble, "_fitted", read_then_change)
    assert_array_equal(getattr(model, method)(X), expected)
    assert model.prevalence_ == 0.4
