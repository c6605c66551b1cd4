"""Reports, plots, explanations and drift."""

import html
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, log_loss
from sklearn.naive_bayes import GaussianNB

import rareclass as rc
from support import BARE, CPU_ONLY, mixed, quick, rare

pytestmark = pytest.mark.devices

(X, Y), (X_NEW, Y_NEW) = mixed(6000), mixed(6000, seed=1)
NASTY = "<img src=x onerror=document.title='run'></td>$\\frac$ \x1b[2J 東京"


@pytest.fixture
def model():
    return quick().fit(X, Y)


@pytest.fixture
def ax():
    return pytest.importorskip("matplotlib.figure").Figure().subplots()


def test_a_report_has_the_models_own_decisions(model):
    costs = rc.Costs(fn=12)
    model.set_threshold(costs).set_bands(rc.Bands([0.05, 0.3]))
    report, p = rc.evaluate(model, X_NEW, Y_NEW), model.predict_proba(X_NEW)[:, 0]
    point = report.point
    assert_array_equal(
        [[point.tp, point.fn], [point.fp, point.tn]], confusion_matrix(Y_NEW, model.predict(X_NEW))
    )
    assert point.cost == costs.total(Y_NEW, model.predict(X_NEW), pos_label="fraud")
    assert report.reliability.log_loss == pytest.approx(log_loss(Y_NEW == "fraud", p))
    assert report.bands["review"][0] == (model.predict_band(X_NEW) == "review").sum()
    text = str(report)
    assert all(word in text for word in ("'fraud'", "savings", "95% interval", "decline", "amount"))
    assert max(map(len, text.splitlines()[1:])) <= 80


@CPU_ONLY
def test_reports_on_other_models_odd_rows_and_wrong_labels(model):
    X, y = rare()
    plain = LogisticRegression().fit(X, y)
    assert rc.evaluate(plain, X, y).point.tp == (plain.predict(X) & y).sum()
    assert rc.evaluate(plain, X, y, sample_weight=1 + y, threshold=0).point.tp == 2 * y.sum()
    no_events = rc.evaluate(model, X_NEW[Y_NEW == "ok"], Y_NEW[Y_NEW == "ok"])
    assert "undefined" in no_events.to_html()
    assert "undefined" in rc.evaluate(model.set_threshold(np.inf), X_NEW, Y_NEW).to_html()
    with pytest.raises(ValueError, match="the model knows 'ok', 'fraud'"):
        rc.evaluate(model, X_NEW, Y_NEW == "fraud")


@pytest.fixture
def nasty_page(tmp_path):
    frame, y = X.rename(columns={"amount": NASTY}), np.where(Y == "fraud", NASTY, "ok")
    model = quick().fit(frame, y).set_bands(rc.Bands([0.1], ["a", NASTY]))
    report = rc.evaluate(model, frame, y, costs=rc.Costs(fn=9))
    assert "\x1b" not in str(report)
    report.save_html(tmp_path / "report.html")
    return tmp_path / "report.html"


def tags_of(page):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    return tags


@CPU_ONLY
def test_the_page_is_self_contained_and_users_text_stays_text(nasty_page):
    page = nasty_page.read_text(encoding="utf-8")
    sources = [
        value
        for _, given in tags_of(page)
        for key, value in given.items()
        if key in ("src", "href")
    ]
    assert len(sources) == 7
    assert all(source.startswith("data:image/svg+xml") for source in sources)
    assert page.count(html.escape(NASTY)) == 3  # a class, a band and a column


@CPU_ONLY
def test_the_page_in_a_real_browser(nasty_page, tmp_path):
    if not (browser := shutil.which("chromium")):
        assert not os.environ.get("RARECLASS_TEST_BROWSER"), "chromium is not installed"
        pytest.skip("needs chromium")
    # Without the page's own policy, so that only escaping stands in the way.
    page = nasty_page.read_text(encoding="utf-8").replace("Content-Security-Policy", "off")
    probe = 'onload="document.body.id = [...document.images].filter(i => i.naturalWidth).length"'
    nasty_page.write_text(page.replace("<body>", f"<body {probe}>"), encoding="utf-8")
    flags = "headless disable-gpu disable-background-networking disable-component-update dump-dom"
    flags += f" no-first-run disable-sync user-data-dir={tmp_path / 'profile'}"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags.split()), nasty_page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=90).stdout
    assert "<title>Evaluation</title>" in dom
    assert dict(tags_of(dom))["body"]["id"] == "7"
    assert dom.count("&lt;img src=x") >= 3


@CPU_ONLY
def test_without_matplotlib_the_page_has_its_tables(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    report = rc.evaluate(model, X_NEW, Y_NEW)
    assert {"table"} == {tag for tag, _ in tags_of(report.to_html())} & {"table", "img"}
    with pytest.raises(ImportError, match="plot extra"):
        report.sweep.plot()


@pytest.mark.parametrize("kind", ["metrics", "cost", "precision_recall", "roc", "gains"])
def test_a_curve_is_thinned_and_passes_through_the_chosen_point(rng, ax, kind):
    y = rng.random(50_000) < 0.05
    counts = rc.sweep(y, rng.normal(size=len(y)) + 2 * y, "all", costs=rc.Costs(fn=9))
    point = counts.best("cost")
    line = counts.plot(kind, "cost", ax=ax).lines[0]
    expected = {
        "metrics": (point.threshold, point.metric("precision")),
        "cost": (point.threshold, point.cost),
        "precision_recall": (point.metric("recall"), point.metric("precision")),
        "roc": (1 - point.metric("specificity"), point.metric("recall")),
        "gains": ((point.tp + point.fp) / len(y), point.metric("recall")),
    }[kind]
    assert 500 < len(line.get_xydata()) <= 1501
    assert np.isclose(line.get_xydata(), expected).all(axis=1).any()


@CPU_ONLY
def test_the_other_plots_draw_their_numbers(model, ax):
    table = rc.reliability(Y_NEW, model.predict_proba(X_NEW)[:, 0], pos_label="fraud")
    assert_array_equal(table.plot(ax).lines[-1].get_ydata(), table.observed)
    ax.clear()
    curve = rc.rounds_curve(model, X_NEW, Y_NEW)
    assert_array_equal(curve.plot(ax=ax).lines[-1].get_ydata(), curve.average_precision)
    result = rc.cross_validate(model, X, Y, 2)
    assert_array_equal(result.plot(ax=ax).lines[-2].get_xdata(), result.values())
    texts = rc.confusion([0, 0, 0, 1], [0, 0, 1, 1]).plot(ax=ax).texts
    assert [text.get_text().split()[0] for text in texts] == ["1", "0", "1", "2"]


@pytest.mark.parametrize(
    ("estimator", "scale"),
    [
        ("xgboost", "log-odds"),
        ("logistic", "log-odds"),
        ("tree", "probability"),
        (["tree", "logistic"], "probability"),
    ],
)
def test_reasons_add_up_on_the_stated_scale(estimator, scale):
    params = {"n_estimators": 12} if estimator == "xgboost" else None
    model, rows = quick(estimator=estimator, estimator_params=params, **BARE).fit(X, Y), X_NEW[:300]
    found = model.explain(rows[rows.columns[::-1]], top=2)
    each = np.array([member.predict_proba(rows)[:, 0] for member in model.estimators_])
    expected = logit(each).mean(axis=0) if scale == "log-odds" else model.mean_score(rows)
    assert (found.scale, found.columns) == (scale, X.columns.tolist())
    assert_allclose(found.base + found.contributions.sum(axis=1), expected, atol=2e-4)
    assert_allclose(found.disagreement, each.std(axis=0), atol=1e-5)

    frame, riskiest = found.to_frame(), int(expected.argmax())
    assert found.reasons(riskiest)[0][0] == frame["reason_1"][riskiest] in ("amount", "shop")
    assert_array_equal(frame["contribution_1"], found.contributions.max(axis=1))
    for importance in found.importance, model.importance():
        assert "amount" in importance.columns[:2]
        assert 0 < importance.spread[0] < importance.mean[0]
    assert "add up to the mean" in repr(found)
    assert len(model.explain(rows[:0]).to_frame()) == 0


def test_objects_cannot_be_explained_but_can_be_evaluated():
    model = quick(estimator=GaussianNB(), estimator_params=None).fit(*rare())
    with pytest.raises(TypeError, match="classifier_"):
        model.explain(rare()[0])
    assert rc.evaluate(model, *rare()).importance is None


def found(model, batch):
    return {(finding.check, finding.column) for finding in model.drift(batch).findings}


@pytest.mark.parametrize("options", [{}, BARE, {"threshold": rc.Costs(fn=20)}])
def test_drift_is_quiet_on_fresh_samples_of_any_size(options):
    def with_ids(frame, seed):
        return frame.assign(
            ids=np.random.default_rng(seed).integers(2000, size=len(frame)).astype(str)
        )

    model = quick(**options).fit(with_ids(X, 0), Y)
    for seed, n_rows in enumerate([1, 30, 500, 6000, 40_000], 1):
        assert not found(model, with_ids(mixed(n_rows, seed)[0], seed))
    assert repr(model.drift(with_ids(X_NEW, 9))).startswith("No drift")


def test_drift_names_the_column_and_survives_saving(model, tmp_path):
    model.save(tmp_path / "model")
    model = rc.load(tmp_path / "model")
    assert found(model, X_NEW.assign(items=None)) == {("missing", "items")}
    assert found(model, X_NEW.assign(wait=X_NEW["wait"] * 2)) == {("shift", "wait")}
    assert ("unseen", "city") in found(model, X_NEW.assign(city=X_NEW["city"] + " 2"))
    assert ("shift", "shop") in found(model, X_NEW[X_NEW["shop"].isin(list("defgh"))])
    assert "items: missing" in repr(model.drift(X_NEW.assign(items=None)))


def test_drift_catches_a_doubled_alert_rate_at_any_threshold(model):
    batch = mixed(20_000, seed=3)[0]
    for threshold in "f1", 0.1:
        flagged = model.set_threshold(threshold).predict(batch) == "fraud"
        doubled = pd.concat([batch[flagged], batch[flagged], batch[~flagged][flagged.sum() :]])
        assert ("alert rate", None) in found(model, doubled)
        assert not found(model, batch)
    scores = model.mean_score(batch)
    assert ("top scores", None) in found(model, batch[scores < np.quantile(scores, 0.96)])
    assert not found(model.set_reference(doubled), doubled.sample(5000, random_state=0))
