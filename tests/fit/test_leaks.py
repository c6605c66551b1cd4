"""Leaks are named, and counts as weights give the model of the rows that they stand for."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold

import rareclass as rc
from logs import named, sales_and_their_counts, steady, visits
from support import CPU_ONLY, quick

pytestmark = pytest.mark.devices

LEAKS = {
    "a date": lambda X, y: X["at"].where(y == 1),
    "a code": lambda X, y: y * (1 + X.index % 3),
    "a refund": lambda X, y: X["b"].abs() * y * (X.index % 3 == 0),
    "a reason": lambda X, y: pd.Series(named("r", X.index % 3)).where(y == 1),
    "a note": lambda X, y: pd.Series(named("case ", X.index)).where(y == 1),
    "for some events": lambda X, y: X["b"].where((y == 1) & (X.index % 3 == 0)),
    "and a few others": lambda X, y: X["b"].where((y == 1) | (X.index % 1500 == 0)),
    "a status": lambda X, y: np.where(y, "charged off", named("paid ", X.index % 3)),
    "two of the statuses": lambda X, y: named("s", np.where(y, X.index % 2, 2 + X.index % 5)),
    "a status as a number": lambda X, y: np.where(y, 2, 1 + X.index % 3 * 2),
    "never for events": lambda X, y: X["b"].where(y == 0),
}
FAIR = {
    "a rare flag": lambda X, y: (X["a"] > 2.5).astype(int),
    "seldom filled in": lambda X, y: X["b"].where(X["a"] > 2),
    "a risky level": lambda X, y: named("s", np.where(y | (X["a"] > 2), 0, 1 + X.index % 3)),
    "a sure level for some": lambda X, y: named("s", np.where(y, X.index % 3, 1 + X.index % 2)),
    "a risky code": lambda X, y: np.where(y | (X["a"] > 2), 0, 1 + X.index % 3),
    "a sure but rare sign": lambda X, y: y * (X.index % 5 == 0),
}


def native(**settings):
    return quick(estimator="native", **settings)


@pytest.mark.parametrize("name", LEAKS)
def test_a_column_that_is_set_once_the_label_is_known_is_named(rng, name):
    X, y = steady(rng)
    with pytest.warns(UserWarning, match=r"'outcome' of X .* leak.*ignore=\['outcome'\]"):
        model = native().fit(X.assign(outcome=LEAKS[name](X, y)), y)
    assert model.plan_.remarks == {"at": "clock", "outcome": "leak"}


@CPU_ONLY
@pytest.mark.parametrize("seed", range(5))
def test_a_few_other_rows_with_the_events_status_do_not_hide_it(seed):
    rng = np.random.default_rng(seed)
    y = rng.random(5000) < 0.3
    is_stray = rng.random(5000) < 0.015
    status = np.where(y | is_stray, "charged off", named("paid ", rng.integers(3, size=5000)))
    with pytest.warns(UserWarning, match="is 'charged off' for 100% of the events, and for hardly"):
        native().fit(pd.DataFrame({"a": rng.random(5000), "status": status}), y)


@pytest.mark.parametrize("name", FAIR)
def test_a_strong_sign_is_no_leak(rng, name):
    X, y = steady(rng)
    assert "sign" not in native().fit(X.assign(sign=FAIR[name](X, y)), y).plan_.remarks


@pytest.mark.parametrize("spell", [np.asarray, lambda patient: named("p", patient)])
def test_an_entity_with_one_label_is_kept_in_one_fold(rng, spell):
    (X, y), (X_new, y_new) = visits(rng, 1500, 6), visits(rng, 8000, 1, first=2000)
    X, X_new = (each.assign(patient=spell(each["patient"])) for each in (X, X_new))
    with pytest.warns(UserWarning, match="'patient' of X names entities"):
        model = native().fit(X, y)
    assert model.plan_.remarks == {"patient": "entity"}
    p = model.event_probability(X_new)
    assert p.mean() == pytest.approx(y_new.mean(), rel=0.35)
    assert model.validation_.average_precision < 1.5 * average_precision_score(y_new, p)


@CPU_ONLY
def test_the_user_may_say_what_such_an_entity_is(rng):
    X, y = visits(rng, 1500, 6)
    X["patient"] = named("p", X["patient"])
    with pytest.warns(UserWarning, match="earlier rows leak it"):
        native().fit(X, y, time=X.index)
    assert "patient (rate)" in native(cv=KFold(3)).fit(X, y).plan_.features
    assert native().fit(X, y, groups="patient").plan_.remarks == {}
    assert "patient (rate)" in native().fit(X, y, time=X.index, label_delay=1).plan_.features


@CPU_ONLY
@pytest.mark.parametrize("by", [("shop", "kind"), ("shop",)])
def test_counts_as_weights_give_the_model_of_their_rows(rng, by):
    rows, counts = sales_and_their_counts(rng, by=by)
    expected = rc.RareClassEnsemble(random_state=0).fit(rows, "y")
    model = rc.RareClassEnsemble(random_state=0).fit(counts, "y", sample_weight="count")
    assert "count shared out" in model.plan_.folds
    assert model.estimators_samples_[0].max() < len(counts)
    p, p_of_rows = (each.event_probability(rows) for each in (model, expected))
    assert p.mean() == pytest.approx(rows["y"].mean(), rel=0.15)
    assert average_precision_score(rows["y"], p) > 0.93 * average_precision_score(
        rows["y"], p_of_rows
    )
    assert model.validation_.roc_auc == pytest.approx(expected.validation_.roc_auc, abs=0.03)


def test_counts_are_known_beside_an_index_and_a_stray_repeat(rng):
    _, counts = sales_and_their_counts(rng)
    counts = pd.concat([counts, counts[-30:]]).sample(frac=1, random_state=0, ignore_index=True)
    assert "count" in native().fit(counts.reset_index(), "y", sample_weight="count").plan_.folds
    with pytest.warns(UserWarning, match="Give cv a number of folds"):
        native(cv=KFold(3)).fit(counts, "y", sample_weight="count")


def test_weights_that_make_up_for_sampling_stay_whole(rng):
    rows, _ = sales_and_their_counts(rng)
    rows["weight"] = np.where(rows["y"], 1, np.where(rows["kind"] > 1, 10, 40))
    sample = rows[rng.random(len(rows)) * rows["weight"] < 1]
    assert "count" not in native().fit(sample, "y", sample_weight="weight").plan_.folds
