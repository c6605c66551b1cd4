"""A report's tables, each with the charts that go beside it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from rareclass._core.chart import Chart, Line
from rareclass._core.text import number, percent
from rareclass._evaluation.breakdown import Breakdown
from rareclass._evaluation.entities import Entities
from rareclass._evaluation.measures import Figure, Measures
from rareclass._evaluation.money import Money
from rareclass._evaluation.page import Estimate, PageTable, Section
from rareclass._evaluation.results import written
from rareclass._sweep.plots import curve
from rareclass._sweep.workload import Workload

_MAX_COLUMNS = 10
_COMPARED = ("precision", "recall", "f1", "cost", "average precision", "ROC AUC")
_RANKING_NAMES = {
    "average_precision": "average precision",
    "roc_auc": "ROC AUC",
    "gini": "Gini",
    "ks": "KS",
}


def sections(report: Measures) -> Iterator[Section]:
    yield _decisions(report)
    if report.entities is not None:
        yield _entities(report, report.entities)
    if report.money is not None:
        yield _money(report.money)
    baseline = report.baseline
    if baseline is not None:
        yield _beside_baseline(report, baseline)
    if report.workload is not None:
        yield _workload(report.workload)
    if report.periods is not None:
        yield _breakdown(report.periods, baseline.periods if baseline else None)
    if report.segments is not None:
        yield _breakdown(report.segments, baseline.segments if baseline else None)
    if report.bands:
        yield _bands(report.bands, report.policy["bands"]["cutoffs"])
    yield _ranking(report)
    if 0 < report.sweep.prevalence < 1:
        yield _gains(report)
    yield _reliability(report)
    if report.importance:
        yield _importance(report)


def _curves(report: Measures, *kinds: str) -> list[Chart]:
    if not 0 < report.sweep.prevalence < 1:
        return []
    return [
        curve(report.sweep, kind, report.point, ("precision", "recall", "f1")) for kind in kinds
    ]


def _interval(figure: Figure) -> str:
    return "" if math.isnan(figure.low) else f"{number(figure.low)} to {number(figure.high)}"


def _decisions(report: Measures) -> Section:
    point = report.point
    other, event = report.labels
    confusion = PageTable(
        ["True class", "Flagged", "Passed"],
        [[event, number(point.tp), number(point.fn)], [other, number(point.fp), number(point.tn)]],
    )
    rows = []
    for name, figure in report._metrics.items():
        best = "" if math.isnan(figure.ceiling) else number(figure.ceiling)
        rows.append([name, number(figure.value), _interval(figure), best])
    note = "A ceiling is the best that any threshold gives on these labels, in hindsight."
    if not report._has_threshold:
        note += " Where the decisions beat every threshold, it is their own value."
    if report._clustering is not None:
        note += " All intervals allow for events that cluster by entity."
    elif report.intervals is not None:
        note += " Intervals treat the rows as independent; if events cluster, pass entity=."
    metrics = PageTable(["Metric", "Value", "95% interval", "Ceiling"], rows, note)
    kinds = ["metrics"] if point.cost is None else ["metrics", "cost"]
    return Section("The decisions", [confusion, metrics], _curves(report, *kinds))


def _entities(report: Measures, entities: Entities) -> Section:
    tables = [PageTable(["Entities", "Value"], entities._rows())]
    if not entities.top_precision:
        return Section("By entity", tables, [])
    where = "" if report.data["period"] is None else f" per {report.data['period']}"
    rows = [[size, percent(share)] for size, share in entities.top_precision.items()]
    tables.append(PageTable([f"Top entities{where}", "Share with an event"], rows))
    shares = np.array(list(entities.top_precision.values()))
    chart = Chart(
        f"Precision among the top entities{where}",
        lines=[Line(np.arange(len(shares)), shares, "share with an event", "line and dots")],
        x_names=list(map(str, entities.top_precision)),
        y_limits=(0, None),
    )
    return Section("By entity", tables, [chart])


def _money(money: Money) -> Section:
    caught = Estimate(money.share_caught, *money.share_caught_interval, is_percent=True)
    stopped = Estimate(money.share_stopped, math.nan, math.nan, is_percent=True)
    rows = [
        ["events", number(money.caught), number(money.missed), caught],
        ["other rows", number(money.good_stopped), number(money.good_passed), stopped],
    ]
    table = PageTable(["Money of", "Flagged", "Passed", "Share flagged"], rows)
    return Section("By the money", [table], [])


def _beside_baseline(report: Measures, baseline: Measures) -> Section:
    def column(own: Measures) -> dict[str, Any]:
        figures = own._metrics | {_RANKING_NAMES[k]: each for k, each in own._ranking.items()}
        compared = [name for name in _COMPARED if name in figures]
        return {
            "alerts": number(own.point.tp + own.point.fp),
            "events caught": number(own.point.tp),
            **{name: Estimate(*figures[name][:3]) for name in compared},
            "log loss": number(own.reliability.log_loss),
        }

    ours = column(report)
    theirs = column(baseline)
    gaps = {_RANKING_NAMES.get(k, k): written(gap) for k, gap in (report.differences or {}).items()}
    rows = [[name, ours[name], theirs[name], gaps.get(name, "")] for name in ours]
    table = PageTable(["", "Model", "Baseline", "Difference (95% interval)"], rows)
    charts = []
    pairs = zip(
        _curves(report, "precision_recall"), _curves(baseline, "precision_recall"), strict=True
    )
    for own, other in pairs:
        lines = [own.lines[0]._replace(label="model"), other.lines[0]._replace(label="baseline")]
        marks = [*own.lines[1:], *other.lines[1:]]
        if marks:
            x, y = np.hstack([(mark.x, mark.y) for mark in marks])
            lines.append(Line(x, y, "their decisions", "chosen"))
        charts.append(replace(own, lines=lines))
    return Section("Beside the baseline", [table], charts)


def _workload(workload: Workload) -> Section:
    rows = [
        ["mean", number(workload.mean)],
        ["fewest", number(workload._quantile(0))],
        ["median", number(workload._quantile(0.5))],
        ["95th percentile", number(workload._quantile(0.95))],
        [f"most ({workload._busiest_name})", number(workload.busiest)],
    ]
    if (share := workload.share_over_budget) is not None:
        rows += [["budget", f"{workload.budget:g}"], ["periods over the budget", percent(share)]]
    chart = workload._chart()
    return Section("Workload", [PageTable([chart.title, "Value"], rows)], [chart])


def _breakdown(breakdown: Breakdown, baseline: Breakdown | None) -> Section:
    charts = [breakdown._chart("recall", baseline), breakdown._chart("observed")]
    if "promised_average_precision" in breakdown.columns:
        charts.insert(0, breakdown._chart("average_precision"))
    return Section(f"By {breakdown.kind}", [breakdown._table(baseline)], charts, is_wide=True)


def _bands(bands: dict[str, tuple[float, float]], cutoffs: list[float]) -> Section:
    rows = []
    for name, (lower, upper) in zip(bands, pairwise([0, *cutoffs, 1]), strict=True):
        n_rows, n_events = bands[name]
        rate = percent(n_events / n_rows) if n_rows else ""
        scores = f"{lower:.3g} to {min(upper, 1):.3g}" if lower <= 1 else "none"
        rows.append([name, scores, number(n_rows), number(n_events), rate])
    table = PageTable(["Band", "Probability", "Rows", "Events", "Rate"], rows)
    totals = np.array(list(bands.values()), np.float64)
    shares = totals / np.where(totals.sum(axis=0) > 0, totals.sum(axis=0), np.nan)
    places = np.arange(len(bands))
    chart = Chart(
        "Shares in each band",
        lines=[
            Line(places, shares[:, 0], "rows", "dots"),
            Line(places, shares[:, 1], "events", "dots"),
        ],
        x_names=list(bands),
        y_limits=(0, 1),
        is_sideways=True,
    )
    return Section("The bands", [table], [chart])


def _ranking(report: Measures) -> Section:
    rows = [
        [_RANKING_NAMES[name], number(figure.value), _interval(figure)]
        for name, figure in report._ranking.items()
    ]
    note = (
        "These hold for every threshold. By chance alone, average precision would be the rate of "
        "events, ROC AUC 0.5, and Gini and KS 0."
    )
    table = PageTable(["Ranking", "Value", "95% interval"], rows, note)
    return Section("How well it ranks", [table], _curves(report, "precision_recall", "roc"))


def _gains(report: Measures) -> Section:
    columns = (values.tolist() for values in report._gains.values())
    rows = [
        [f"{100 * share:g}% of rows", number(hits), percent(recall), number(lift)]
        for share, hits, recall, lift in zip(*columns, strict=True)
    ]
    table = PageTable(["Highest scores", "Events caught", "Of all events", "Lift"], rows)
    return Section("What more or fewer alerts would catch", [table], _curves(report, "gains"))


def _reliability(report: Measures) -> Section:
    bins = report.reliability
    rows = [
        [
            f"{bins.lower[k]:.3g} to {bins.upper[k]:.3g}",
            f"{bins.rows[k]:,.0f}",
            f"{bins.events[k]:,.0f}",
            percent(bins.predicted[k]),
            percent(bins.observed[k]),
        ]
        for k in range(len(bins.rows))
    ]
    overall = report._probabilities
    totals = (f"{column.sum():,.0f}" for column in (bins.rows, bins.events))
    rows.append(
        ["all", *totals, percent(overall["predicted_rate"]), percent(overall["observed_rate"])]
    )
    note = f"Log loss is {number(bins.log_loss)}, and the Brier score {number(bins.brier_score)}."
    table = PageTable(["Probability", "Rows", "Events", "Predicted", "Observed"], rows, note)
    return Section("Whether the probabilities hold", [table], [bins._chart()])


def _importance(report: Measures) -> Section:
    importance = report.importance
    assert importance is not None
    note = "Shares of each round's training gain; the spread is over rounds."
    table = PageTable(["Column", "Importance", "Spread"], importance._rows(_MAX_COLUMNS), note)
    shares = np.asarray(importance.mean[:_MAX_COLUMNS])
    chart = Chart(
        "Importance",
        lines=[Line(np.arange(len(shares)), shares, "share of the gain", "dots")],
        x_names=list(map(str, importance.columns[:_MAX_COLUMNS])),
        y_limits=(0, None),
        is_sideways=True,
    )
    return Section("What it relies on", [table], [chart])
