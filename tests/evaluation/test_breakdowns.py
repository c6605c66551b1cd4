"""Results by segment and by period, and what a report says of them."""

import base64
import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import binomtest, ks_2samp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier

import rareclass as rc
from support import CPU_ONLY, default, rare

pytestmark = pytest.mark.devices

X, Y = rare()
X_NEW, Y_NEW = rare(8000, seed=1)
_rng = np.random.default_rng(2)
COUNTRY = _rng.choice(["fr", "de", "is", None], len(Y_NEW), p=[0.6, 0.3, 0.005, 0.095])
PAID_AT = pd.Series(
    pd.Timestamp("2023-11-20") + pd.to_timedelta(_rng.integers(150 * 24, size=len(Y_NEW)), "h")
)
STAKES = _rng.lognormal(2, 1, len(Y_NEW))


class Given:
    """Its probability is the first feature."""

    classes_ = np.array([0, 1])

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, 0], X[:, 0]])

    def predict(self, X):
        return (X[:, 0] >= 0.2).astype(int)


def of_scores(p, y, **options):
    return rc.evaluate(Given(), np.asarray(p)[:, None], y, **options)


P = expit(2 * X_NEW[:, 0] + X_NEW[:, 1] - 5)


@pytest.mark.parametrize("weights", [None, np.arange(len(Y_NEW)) % 3])
@pytest.mark.parametrize("costs", [rc.Costs(fn=9, tp=1), rc.Costs(fn=STAKES)])
def test_each_group_has_the_figures_of_its_own_rows(weights, costs, monkeypatch):
    monkeypatch.setattr("rareclass._backend.chunking._SHORT_ROWS", 1500)
    monkeypatch.setattr("rareclass._backend.chunking._LONG_ROWS", 3100)
    monkeypatch.setattr("rareclass._backend.chunking._GPU_ROWS", 3100)
    model = default().fit(X, Y)
    options = {"sample_weight": weights, "costs": costs, "by": COUNTRY, "time": PAID_AT}
    report = rc.evaluate(model, X_NEW, Y_NEW, **options, freq="1mo")
    p = model.predict_proba(X_NEW)[:, 1]
    flags = model.predict(X_NEW, costs=costs if costs.is_per_row else None)
    weights = np.ones(len(p)) if weights is None else weights
    months = PAID_AT.dt.strftime("%Y-%m").to_numpy()
    assert report.segments.names == ["fr", "de", None, "is"]
    assert report.periods.names == sorted(set(months))
    for breakdown, groups in (report.segments, COUNTRY), (report.periods, months):
        for name, found in zip(breakdown.names, breakdown.to_frame().itertuples(), strict=True):
            w = weights * (groups == name)
            hits = w @ (flags * Y_NEW)
            assert (found.rows, found.events, found.alerts) == (w.sum(), w @ Y_NEW, w @ flags)
            assert found.cost == pytest.approx(costs.total(Y_NEW, flags, w))
            assert found.predicted == pytest.approx(np.average(p, weights=w))
            assert found.too_small == (np.count_nonzero(w * Y_NEW) < 10)
            if found.too_small:
                continue
            assert (found.precision, found.recall) == (hits / found.alerts, hits / found.events)
            area = average_precision_score(Y_NEW, p, sample_weight=w)
            assert found.average_precision == pytest.approx(area, rel=1e-12)
            if options["sample_weight"] is None:
                exact = binomtest(int(hits), found.events).proportion_ci()
                assert (found.recall_low, found.recall_high) == pytest.approx(exact)
            else:
                assert np.isnan(found.recall_low)


def test_extreme_and_tied_probabilities_stay_in_their_segments(rng):
    p = rng.choice([0, 1e-20, 1e-12, 0.3, 0.3 + 1e-13, 1], 600)
    y = rng.random(600) < 0.1 + p / 2
    by = rng.integers(3, size=600)
    segments = of_scores(p, y, by=by).segments
    expected = [average_precision_score(y[by == name], p[by == name]) for name in segments.names]
    assert_allclose(segments.columns["average_precision"], expected)


def test_segments_beyond_the_fifty_largest_are_pooled(rng):
    shops = rng.zipf(1.3, len(P)) * 10**12
    report = of_scores(P, Y_NEW, by=shops)
    sizes = pd.Series(shops).value_counts()
    assert_array_equal(report.segments.columns["rows"], [*sizes[:50], sizes[50:].sum()])
    assert report.segments.n_pooled == len(sizes) - 50
    assert report.segments.columns["hits"].sum() == report.point.tp
    assert all(words in str(report) for words in ("Too small to judge", "pooled"))


@CPU_ONLY
@pytest.mark.parametrize(
    ("freq", "in_pandas", "first"),
    [
        ("1D", "D", "2023-11-20"),
        (pd.Timedelta(days=1), "D", "2023-11-20"),
        ("1w", "W", "2023-11-20"),
        ("MS", "M", "2023-11"),
        (None, "M", "2023-11"),
        ("1q", "Q", "2023 Q4"),
        ("1y", "Y", "2023"),
    ],
)
def test_periods_are_those_of_the_local_calendar(freq, in_pandas, first):
    expected = PAID_AT.dt.to_period(in_pandas).value_counts().sort_index()
    for time in PAID_AT, PAID_AT.dt.tz_localize("Asia/Tokyo"), PAID_AT.astype(str):
        report = of_scores(P, Y_NEW, time=time, freq=freq)
        assert_array_equal(report.periods.columns["rows"], expected)
        assert report.periods.names[0] == first
    by_day = pd.Series(P >= 0.2).groupby(PAID_AT.dt.date).sum()
    assert_array_equal(report.workload.alerts, by_day)
    assert report.workload.mean == pytest.approx(by_day.mean())


@CPU_ONLY
def test_numbers_as_a_clock_and_periods_without_rows():
    periods = of_scores([0.1, 0.5, 0.3], [0, 1, 0], time=[-3, 4, 29], freq=10).periods
    assert periods.names == ["-10", "0", "20"]
    assert of_scores([0.1, 0.5], [0, 1], time=[7, 7]).periods.names == ["7"]


@CPU_ONLY
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"freq": "1D"}, "needs time="),
        ({"time": PAID_AT, "freq": "1m"}, "freq must be a length of time"),
        ({"time": PAID_AT, "freq": "0D"}, "freq must be a length of time"),
        ({"time": PAID_AT, "freq": "1h"}, "more than 1,000 periods"),
        ({"time": PAID_AT, "freq": 7}, "time holds dates"),
        ({"time": STAKES, "freq": "1D"}, "time holds numbers"),
        ({"time": PAID_AT.shift()}, "time has 1 missing"),
        ({"by": COUNTRY[1:]}, "by has 7,999 values"),
        ({"by": "country"}, "'country' is not a column"),
        ({"baseline": LogisticRegression().fit(X, Y + 1)}, "the baseline's are 2, 1"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        of_scores(P, Y_NEW, **options)


@CPU_ONLY
def test_the_summary_names_a_real_weakness_and_doubts_a_chance_one():
    assert "chance could explain" in " ".join(of_scores(P, Y_NEW, by=COUNTRY).to_dict()["summary"])
    blind = np.where(COUNTRY == "de", P / 10, P)
    text = " ".join(of_scores(blind, Y_NEW, by=COUNTRY).to_dict()["summary"])
    assert "weakest in “de”" in text
    assert "furthest off in “de”" in text
    assert "chance could explain" not in text


def test_a_baseline_is_measured_on_the_same_rows():
    model = default().fit(X, Y)
    other = FixedThresholdClassifier(LogisticRegression(), threshold=0.3).fit(X, Y)
    report = rc.evaluate(model, X_NEW, Y_NEW, by=COUNTRY, baseline=other)
    alone = rc.evaluate(other, X_NEW, Y_NEW, by=COUNTRY).to_dict()
    figures = report.to_dict()["baseline"]
    only = Y_NEW * (model.predict(X_NEW) - other.predict(X_NEW))
    expected = {"only_model": (only > 0).sum(), "only_baseline": (only < 0).sum()}
    assert figures.pop("events_caught") == expected
    assert figures == alone
    assert "Baseline recall" in report.to_html()


@CPU_ONLY
def test_the_dict_is_strict_json_with_the_figures_of_other_libraries():
    days = PAID_AT.dt.floor("D")
    figures = of_scores(P, Y_NEW, by=days, time=PAID_AT, threshold=np.inf).to_dict()
    assert json.loads(json.dumps(figures, allow_nan=False)) == figures
    ranking = {name: each["value"] for name, each in figures["ranking"].items()}
    assert ranking == pytest.approx(
        {
            "average_precision": average_precision_score(Y_NEW, P),
            "roc_auc": roc_auc_score(Y_NEW, P),
            "gini": 2 * roc_auc_score(Y_NEW, P) - 1,
            "ks": ks_2samp(P[Y_NEW == 1], P[Y_NEW == 0]).statistic,
        }
    )
    top = next(row for row in figures["gains"] if row["share"] == 0.05)
    assert top["hits"] == Y_NEW[np.argsort(-P)[:400]].sum()
    assert figures["metrics"]["precision"]["value"] is None
    assert figures["data"]["first_time"] == "2023-11-20"


@CPU_ONLY
def test_the_fingerprint_follows_the_probabilities(tmp_path):
    def fingerprint(model):
        return rc.evaluate(model, X_NEW, Y_NEW).model["fingerprint"]

    model = default().fit(X, Y)
    first = fingerprint(model)
    model.set_threshold(0.3).save(tmp_path / "model")
    assert fingerprint(rc.load(tmp_path / "model")) == fingerprint(default().fit(X, Y)) == first
    assert fingerprint(default(random_state=1).fit(X, Y)) != first
    assert fingerprint(model.adjust_prevalence(0.1)) != first


@CPU_ONLY
@pytest.mark.parametrize("weights", [None, 1e-9])
@pytest.mark.parametrize(
    ("p", "y"),
    [
        ([0.5], [1]),
        ([0.0, 0.0], [0, 0]),
        ([0.0, 0.0], [0, 1]),
        ([1.0, 1.0], [0, 1]),
        ([1.0, 0.0] * 30, [0, 1] * 30),
        ([1e-300, 1e-320] * 30, [1, 0] * 30),
    ],
)
def test_degenerate_rows_still_make_a_report(p, y, weights):
    report = of_scores(
        p,
        y,
        sample_weight=weights and np.full(len(y), weights),
        costs=rc.Costs(fn=1e12, tp=-5),
        by=np.arange(len(y)) // 30,
        time=PAID_AT[: len(y)].to_numpy(),
        baseline=Given(),
    )
    assert report.segments.columns["rows"].sum() == pytest.approx(len(y) * (weights or 1))
    assert not re.search(r"\bnan\b", str(report) + json.dumps(report.to_dict(), allow_nan=False))
    for chart in re.findall(r'base64,([^"]+)"', report.to_html()):
        assert not re.search(rb"nan|inf", base64.b64decode(chart))
