"""Reports, as text and as pages."""

import base64
import html
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, log_loss

import rareclass as rc
from logs import steady
from rareclass._core import svg
from rareclass._core.chart import Chart, Line
from support import CPU_ONLY, default, mixed, rare

pytestmark = pytest.mark.devices

(X, Y), (X_NEW, Y_NEW) = mixed(6000), mixed(6000, seed=1)
NASTY = "<img src=x onerror=document.title='run'></td>$\\frac$ \x1b[2J 東京"
N_CHARTS = 14


@pytest.fixture
def model():
    return default().fit(X, Y)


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
    model = default().fit(frame, y).set_bands(rc.Bands([0.1], ["a", NASTY]))
    by = pd.Series(np.where(frame["age<30"], NASTY, "\x00<b>"), name=NASTY)
    time = frame["opened"].ffill().bfill()
    options = {"by": by, "time": time, "baseline": model, "title": NASTY}
    report = rc.evaluate(model, frame, y, costs=rc.Costs(fn=9), **options)
    assert "\x1b" not in str(report)
    report.save_html(tmp_path / "report.html")
    return tmp_path / "report.html"


@CPU_ONLY
def test_a_failed_save_leaves_the_earlier_page(model, tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("No space left on device")

    page = tmp_path / "report.html"
    page.write_text("earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        rc.evaluate(model, X_NEW, Y_NEW).save_html(page)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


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
    assert len(sources) == N_CHARTS
    assert "<img src=x" not in page
    assert page.count(html.escape(NASTY)) >= 6  # the title, a class, a band, a column, a segment
    for source in sources:
        drawing = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"))
        tags = {element.tag.split("}")[1] for element in ElementTree.fromstring(drawing).iter()}
        assert tags <= {"svg", "text", "path", "circle", "g", "clipPath", "rect"}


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
    assert "<title>&lt;img src=x" in dom
    assert dict(tags_of(dom))["body"]["id"] == str(N_CHARTS)
    assert dom.count("&lt;img src=x") >= 3


@CPU_ONLY
def test_without_matplotlib_the_page_is_whole(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    report = rc.evaluate(model, X_NEW, Y_NEW)
    assert {"table", "img"} <= {tag for tag, _ in tags_of(report.to_html())}
    with pytest.raises(ImportError, match="plot extra"):
        report.sweep.plot()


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
    report = rc.evaluate(model, X_NEW, Y_NEW, by="age<30", time=X_NEW["opened"].ffill().bfill())
    recalls = report.segments.plot(ax=ax).lines[-1].get_xdata()
    assert_array_equal(recalls, report.segments.columns["recall"])
    predicted = report.periods.plot("observed", ax).lines[-1].get_ydata()
    assert_array_equal(predicted, report.periods.columns["predicted"])
    ax.clear()
    assert_array_equal(report.workload.plot(ax).lines[0].get_ydata(), report.workload.alerts)


@CPU_ONLY
@pytest.mark.parametrize("is_log", [False, True])
def test_a_pages_chart_puts_a_value_at_its_tick(is_log):
    values = np.array([2.0, 10.0])
    chart = Chart("", lines=[Line(values, values, "", "dots")], is_log_x=is_log)
    drawing = ElementTree.fromstring(svg.render(chart))
    dots = [each.attrib for each in drawing.iter() if each.tag.endswith("circle")][1:]
    for dot, name in zip(dots, ["2", "10"], strict=True):
        across, up = (each.attrib for each in drawing.iter() if each.text == name)
        assert dot["cx"] == across["x"]
        assert float(dot["cy"]) == pytest.approx(float(up["y"]) - 4)  # the text's baseline


def test_a_report_opens_in_a_committees_words(tmp_path):
    X, y = steady(np.random.default_rng(0))
    budget = rc.Objective("recall", max_alerts=3, per="1D")
    default(threshold=budget).fit(X[:4000], y[:4000], time="at").save(tmp_path / "model")
    report = rc.evaluate(rc.load(tmp_path / "model"), X[4000:], y[4000:], time="at")
    in_order = [
        f"2025-01-01 to {X['at'][3999].date()}",
        f"4,000, with {y[:4000].sum()} events",
        "the most events caught, with at most 3 alerts per day",
        "Verdict",
        "Average precision",
        "sampling",
    ]
    for page in str(report), report.to_html():
        places = list(map(page.index, in_order))
        assert places == sorted(places)
