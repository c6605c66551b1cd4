"""A backtest is the loop that a careful user would write, and knows no label before its time."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import rareclass as rc
from logs import START, steady
from support import default, quick

X, Y = steady(np.random.default_rng(0), 5000, n_days=70)
X = X.assign(card=np.arange(len(X)) % 300, amount=np.exp(X["b"] + 3).round(2))
TIMING = {"time": "at", "every": "14D", "train": "21D", "label_delay": "3D"}
FIRST = START + pd.Timedelta("24D")
ONE_LINE = LogisticRegression(class_weight="balanced", max_iter=1000)


def by_hand(model, starts, train="21D", **fit):
    probabilities = np.full(len(X), np.nan)
    flags = np.zeros(len(X), bool)
    features = X if fit else X.drop(columns="at")
    for start in starts:
        known_by = start - pd.Timedelta("3D")
        window = (X["at"] < known_by) & (X["at"] >= known_by - pd.Timedelta(train))
        later = (X["at"] >= start).to_numpy()
        model.fit(features[window], Y[window], **fit)
        probabilities[later] = model.predict_proba(features[later])[:, 1]
        flags[later] = model.predict(features[later])
    return probabilities, flags


def assert_same_decisions(result, expected):
    assert_allclose(result.probabilities, expected[0], rtol=1e-6)
    assert_array_equal(result.flags, expected[1])


def decisions(result):
    return result.probabilities, result.flags


FORTNIGHTS = pd.date_range(FIRST, periods=4, freq="14D")


@pytest.mark.devices
def test_an_ensemble_is_refitted_and_tuned_for_its_own_goal():
    model = default(threshold=rc.Objective("recall", max_alerts=3, per="1D"))
    result = rc.backtest(model, X, Y, **TIMING)
    assert_same_decisions(result, by_hand(model, FORTNIGHTS, time="at", label_delay="3D"))
    assert result.fits[-1]["threshold"] == model.threshold_
    assert result.fits[-1]["promised_average_precision"] == model.validation_.average_precision
    assert result.report.workload.budget == 3


@pytest.mark.parametrize(
    ("settings", "starts", "train"),
    [
        ({}, FORTNIGHTS, "21D"),
        ({"every": None}, [FIRST], "21D"),
        ({"train": None, "start": "2025-01-25"}, FORTNIGHTS, "1000D"),
        ({"every": "1mo"}, [FIRST, *pd.to_datetime(["2025-02-01", "2025-03-01"])], "21D"),
    ],
)
def test_another_classifier_decides_by_its_own_predict(settings, starts, train):
    result = rc.backtest(ONE_LINE, X, Y, **TIMING | settings)
    assert_same_decisions(result, by_hand(ONE_LINE, starts, train))
    assert len(result.fits) == len(starts)


@pytest.mark.parametrize("model", [default(), ONE_LINE], ids=["ensemble", "other"])
@pytest.mark.parametrize("start", FORTNIGHTS[[0, 2]])
def test_no_label_that_was_still_unknown_changes_a_decision(model, start):
    is_unknown = X["at"] >= start - pd.Timedelta("3D")
    other_labels = np.where(is_unknown, np.random.default_rng(1).permutation(Y), Y)
    ours, theirs = (rc.backtest(model, X, y, **TIMING) for y in (Y, other_labels))
    so_far = (X["at"] < start + pd.Timedelta("14D")).to_numpy()
    assert_array_equal(ours.probabilities[so_far], theirs.probabilities[so_far])
    assert_array_equal(ours.flags[so_far], theirs.flags[so_far])
    assert (ours.probabilities[~so_far] != theirs.probabilities[~so_far]).any()


def test_the_report_counts_just_the_decided_rows_by_step():
    costs = rc.Costs(fp=5, fn="amount")
    result = rc.backtest(default(threshold=costs), X, Y, **TIMING, entity="card", amount="amount")
    report = result.report
    decided = ~np.isnan(result.probabilities)
    p = result.probabilities[decided]
    by_row = rc.Costs(fp=5, fn=X["amount"].to_numpy()[decided])
    assert_array_equal(result.flags[decided], by_row.decide(p))
    assert report.point.cost == pytest.approx(by_row.total(Y[decided], result.flags[decided]))
    assert report.sweep.average_precision == rc.sweep(Y[decided], p).average_precision
    assert report.periods.names == [str(day.date()) for day in FORTNIGHTS]
    promised = [fit["promised_average_precision"] for fit in result.fits]
    assert_array_equal(report.periods.columns["promised_average_precision"], promised)
    assert report.money.caught == pytest.approx(X["amount"][result.flags & (Y == 1)].sum())
    assert report.entities.n_caught == X["card"][result.flags & (Y == 1)].nunique()
    assert "every 2 weeks, 4 in all" in str(result)
    assert "the row's amount" in json.dumps(report.to_dict())


def test_rows_may_come_in_any_order_with_a_clock_of_numbers():
    order = np.random.default_rng(0).permutation(len(X))
    days = ((X["at"] - START) / pd.Timedelta("1D")).to_numpy()
    matrix = X.drop(columns="at").to_numpy()
    timing = {"every": 14, "train": 21, "label_delay": 3, "start": 24}
    result = rc.backtest(ONE_LINE, matrix[order], Y[order], time=days[order], **timing)
    assert_allclose(result.probabilities, by_hand(ONE_LINE, FORTNIGHTS)[0][order], atol=0.01)


def test_a_dict_of_models_gives_a_result_for_each():
    pytest.importorskip("matplotlib").use("agg")
    result = rc.backtest({"ours": default(), "line": ONE_LINE}, X, Y, **TIMING)
    assert_same_decisions(result["line"], by_hand(ONE_LINE, FORTNIGHTS))
    assert result.report["ours"] is result["ours"].report
    assert str(result).split()[:3] == ["Backtest", "ours", "line"]
    lines = result.plot().lines
    assert [line.get_label() for line in lines] == ["ours", "ours, as promised", "line"]
    promised = [fit["promised_recall"] for fit in result.fits["ours"]]
    assert_array_equal(result["ours"].plot("recall").lines[1].get_ydata(), promised)


@pytest.mark.parametrize("form", ["path", "streamed", "shuffled", "lazy frame with polars"])
def test_parquet_gives_what_memory_gives(form, tmp_path, monkeypatch):
    pytest.importorskip("pyarrow")
    frame = X.assign(y=Y).sample(frac=1, random_state=0) if form == "shuffled" else X.assign(y=Y)
    frame[:2000].to_parquet(tmp_path / "a.parquet", row_group_size=300)
    frame[2000:].to_parquet(tmp_path / "b.parquet", row_group_size=700)
    if form == "streamed":
        monkeypatch.setattr("rareclass._backtest.logs._MAX_HELD_VALUES", 2000)
    source = pytest.importorskip("polars").scan_parquet(tmp_path) if "lazy" in form else tmp_path
    models = {"ours": default(ignore=["card"]), "line": ONE_LINE}
    options = TIMING | {"entity": "card", "costs": rc.Costs(fp=5, fn="amount")}
    found, expected = (rc.backtest(models, each, "y", **options) for each in (source, frame))
    for name in models:
        assert_same_decisions(found[name], decisions(expected[name]))
        assert found.report[name].to_dict()["summary"] == expected.report[name].to_dict()["summary"]


@pytest.mark.devices("emulated", "gpu")
def test_cudf_stays_on_the_device():
    cudf = pytest.importorskip("cudf")
    model = quick(estimator="native", estimator_params={"n_estimators": 5})
    options = TIMING | {"entity": "card", "amount": "amount"}
    found = rc.backtest(model, cudf.from_pandas(X.assign(y=Y)), "y", **options)
    expected = rc.backtest(model, X, Y, **options)
    assert_array_equal(found.flags.get(), expected.flags)
    assert str(found.report.entities) == str(expected.report.entities)


def test_a_window_without_events_leaves_the_last_model_in_service():
    quiet = np.where((X["at"] >= "2025-01-22") & (X["at"] < "2025-02-19"), 0, Y)
    with pytest.warns(UserWarning, match=r"earlier model stays in service: '2025-02-22'"):
        result = rc.backtest(ONE_LINE, X, quiet, **TIMING)
    assert len(result.fits) == 3
    assert not np.isnan(result.probabilities[X["at"] >= FIRST]).any()


def test_it_shows_progress(capsys):
    rc.backtest(ONE_LINE, X, Y, **TIMING, verbose=True)
    assert "4/4" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train": "1y"}, "first decisions would be at"),
        ({"every": 7}, "every must be a length of time"),
        ({"every": "1min"}, "more than 1,000 periods"),
        ({"start": 24}, "start must be one too"),
        ({"train": "1min"}, "Every window has fewer than 5"),
        ({"amount": "a"}, "negative values"),
        ({"entity": "cart"}, "not a column"),
        (
            {"model": make_pipeline(rc.History("at", "card", label_delay="3D"), ONE_LINE)},
            "whole log",
        ),
    ],
)
def test_what_cannot_be_replayed_is_refused(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rc.backtest(**{"model": ONE_LINE, "X": X, "y": Y} | TIMING | change)


def test_one_models_costs_price_the_others_decisions_and_change_none():
    models = {
        "f1": default(),
        "dear alarms": default(threshold=rc.Costs(fp=100, fn="amount")),
        "cheap alarms": default(threshold=rc.Costs(fp=2, fn="amount")),
    }
    together = rc.backtest(models, X, Y, **TIMING)
    assert list(together) == list(models)
    for name, model in models.items():
        assert_array_equal(together.flags[name], rc.backtest(model, X, Y, **TIMING).flags)
        assert together.report[name].point.cost > 0

    others = dict(reversed(models.items()))
    compared = rc.compare(others, X.drop(columns="at"), Y, cv=2, random_state=0)
    alarms = {record["model"]: record["fp"] for record in compared.records}
    assert alarms["cheap alarms"] > alarms["f1"] > alarms["dear alarms"]


def test_a_report_has_the_decisions_of_a_pipeline_that_changes_the_costs_column():
    shrink = FunctionTransformer(lambda table: table.assign(amount=table["amount"] / 20))
    table = X.drop(columns="at")
    pipeline = make_pipeline(shrink, default(threshold=rc.Costs(fp=1, fn="amount"))).fit(table, Y)
    point = rc.evaluate(pipeline, table, Y).point
    assert point.tp + point.fp == pipeline.predict(table).sum()


def test_a_model_with_costs_can_be_shown_in_a_notebook():
    assert "Costs" in default(threshold=rc.Costs(fp=5, fn=50))._repr_html_()


def test_a_search_over_numbers_is_replayed():
    search = GridSearchCV(ONE_LINE, {"C": [1, 2]}, cv=2)
    assert rc.backtest(search, X, Y, **TIMING).report.model["fingerprint"]


def test_a_window_of_weightless_rows_is_too_thin():
    weights = (X["at"] > START + pd.Timedelta("22D")) * 1.0
    with pytest.warns(UserWarning, match="At 1 step"):
        result = rc.backtest(ONE_LINE, X, Y, sample_weight=weights, **TIMING)
    assert result.fits[0]["n_train"] == weights[X["at"] < START + pd.Timedelta("35D")].sum()


def test_a_short_first_month_is_named_by_its_real_start():
    result = rc.backtest(ONE_LINE, X, Y, **TIMING | {"every": "1mo"})
    assert result.report.periods.names[0] == str(FIRST.date())
