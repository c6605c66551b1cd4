"""A report's findings, in plain sentences."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from rareclass._core.arrays import Array
from rareclass._core.text import counted, number, percent
from rareclass._evaluation.breakdown import MIN_EVENTS, Breakdown
from rareclass._evaluation.concerns import RISK, at_most, concerns, surprise
from rareclass._evaluation.measures import Measures
from rareclass._model.own_rows import in_words

_MIN_MISJUDGEMENT = 1.5  # the ratio of predicted to observed events that is worth a sentence


def cautions(report: Measures) -> list[str]:
    """What a reader must know before any figure."""
    found = []
    for who, own in ("model", report), ("baseline", report.baseline):
        if own is not None and (share := own.data["share_trained_on"]):
            found.append(
                f"{in_words(share)} that the {who} trained on, so its figures flatter it. Judge it "
                "on rows that were held out of its fit."
            )
    return found


def verdict(report: Measures) -> list[str]:
    """What the decisions achieve, and what should worry those who approve them."""
    found = [
        f"{_rows(report)} {_catches(report)}",
        *(repr(each) for each in (report.entities, report.money) if each is not None),
        _costs(report),
        _beside_baseline(report),
        _promise(report),
        *concerns(report),
    ]
    return list(filter(None, found))


def details(report: Measures) -> list[str]:
    found = [] if report.workload is None else [str(report.workload)]
    if n_strays := report.data["n_stray_times"]:
        found.append(
            f"The times of {counted(n_strays, 'row')} lie far from all others. They are counted in "
            "the first or the last period."
        )
    found.append(_probabilities(report))
    for breakdown in report.segments, report.periods:
        if breakdown is not None and len(breakdown) > 1:
            found.append(" ".join(_weaknesses(report, breakdown)))
    return list(filter(None, found))


def _rows(report: Measures) -> str:
    point = report.point
    n_events = point.tp + point.fn
    n_flagged = point.tp + point.fp
    n_rows = n_events + point.fp + point.tn
    how = f"At threshold {point.threshold:.4g}" if report._has_threshold else "Row by row,"
    if "refits" in report.policy:
        how = "Replayed,"
    rows = "weighted rows" if report.data["is_weighted"] else "rows"
    return (
        f"Of {number(n_rows)} {rows}, {number(n_events)} ({percent(n_events / n_rows)}) have the "
        f"label {report.labels[1]!r}. {how} the model flags {number(n_flagged)} "
        f"({percent(n_flagged / n_rows)})."
    )


def _catches(report: Measures) -> str:
    point = report.point
    if not point.tp + point.fn:
        return "With no events, these rows cannot show what it catches."
    if not point.tp:
        return "It catches none of the events."
    recall = report._metrics["recall"]
    interval = ""
    if not math.isnan(recall.low):
        interval = f"; 95% interval {percent(recall.low)} to {percent(recall.high)}"
    return (
        f"It catches {number(point.tp)} of the events ({percent(recall.value)}{interval}), and "
        f"{percent(report._metrics['precision'].value)} of its alerts are right."
    )


def _costs(report: Measures) -> str:
    cost = report.point.cost
    if cost is None or report.sweep.cost is None:
        return ""
    if_passed, if_flagged = report.sweep.cost[[0, -1]]
    who = "nobody" if if_passed <= if_flagged else "everybody"
    text = (
        f"Its decisions cost {number(cost)}, where flagging {who} would cost "
        f"{number(min(if_passed, if_flagged))}"
    )
    savings = report._metrics["savings"].value
    if math.isnan(savings) or not savings:
        return f"{text}."
    return f"{text}: {percent(abs(savings))} {'less' if savings > 0 else 'more'}."


def _beside_baseline(report: Measures) -> str:
    if report.baseline is None or report._disagreement is None:
        return ""
    point = report.baseline.point
    only_model, only_baseline = report._disagreement
    cost = "" if point.cost is None else f", at a cost of {number(point.cost)}"
    return (
        f"The baseline flags {number(point.tp + point.fp)} and catches {number(point.tp)}{cost}. "
        f"Only the model catches {number(only_model)} of the events, and only the baseline "
        f"{number(only_baseline)}.{_ranking_beside_baseline(report)}"
    )


def _ranking_beside_baseline(report: Measures) -> str:
    gap = (report.differences or {}).get("average_precision")
    if gap is None or math.isnan(gap.low):
        return ""
    finding = "Chance could explain the gap in how well they rank"
    if gap.low > 0 or gap.high < 0:
        finding = f"The model ranks {'better' if gap.low > 0 else 'worse'}, beyond chance"
    return (
        f" {finding}: its average precision differs by {gap.mean:+.3f} (95% interval "
        f"{gap.low:+.3f} to {gap.high:+.3f})."
    )


def _promise(report: Measures) -> str:
    columns = {} if report.periods is None else report.periods.columns
    if "promised_average_precision" not in columns or not report.sweep.tp[-1]:
        return ""
    events = columns["events"]
    promised, delivered = (
        float(np.average(columns[name][events > 0], weights=events[events > 0]))
        for name in ("promised_average_precision", "average_precision")
    )
    text = (
        f"Period by period, an average precision of {number(promised)} was promised, and "
        f"{number(delivered)} was reached."
    )
    alerts = np.where(np.isfinite(columns.get("promised_precision", np.nan)), columns["alerts"], 0)
    if not alerts.any():
        return text
    promised, delivered = (
        float(np.average(columns[name][alerts > 0], weights=alerts[alerts > 0]))
        for name in ("promised_precision", "precision")
    )
    return (
        f"{text} Of the alerts, {percent(promised)} were to be right, "
        f"and {percent(delivered)} were."
    )


def _probabilities(report: Measures) -> str:
    point = report.point
    n_rows = point.tp + point.fp + point.fn + point.tn
    expected = report._probabilities["predicted_rate"] * n_rows
    return (
        f"The model's probabilities add up to {number(expected)} events, where there were "
        f"{number(point.tp + point.fn)}."
    )


def _weaknesses(report: Measures, breakdown: Breakdown) -> Iterator[str]:
    kind = breakdown.kind
    is_judged = ~breakdown.columns["too_small"]
    n_small = int((~is_judged).sum())
    if is_judged.sum() > 1 and report.point.tp:
        yield _lowest_recall(report, breakdown, np.flatnonzero(is_judged))
    if not report.data["is_weighted"]:
        yield from _misjudged(breakdown, report._event_cluster)
    if n_small:
        verb = "has" if n_small == 1 else "have"
        yield (
            f"Of the {len(breakdown):,} {kind}s shown, {n_small:,} {verb} too few events to judge "
            f"(fewer than {MIN_EVENTS})."
        )


def _lowest_recall(report: Measures, breakdown: Breakdown, judged: Array) -> str:
    """Of those that are low beyond chance, if any are."""
    columns = breakdown.columns
    overall = report._metrics["recall"].value
    verdict = "."
    if not report.data["is_weighted"]:
        hits, events = (
            columns[name][judged] / report._event_cluster for name in ("hits", "events")
        )
        chances = at_most(hits, events, overall)
        is_real = chances < RISK / len(judged)
        if is_real.any():
            judged = judged[is_real]
        else:
            verdict = ", but chance could explain that."
    worst = judged[columns["recall"][judged].argmin()]
    return (
        f"By {breakdown.kind}, it is weakest in {_named(breakdown, worst)}, where it catches "
        f"{number(columns['hits'][worst].item())} of {number(columns['events'][worst].item())} "
        f"events ({percent(columns['recall'][worst])}, against {percent(overall)} in all){verdict}"
    )


def _misjudged(breakdown: Breakdown, cluster_size: float) -> Iterator[str]:
    """The group whose probabilities are furthest off, of those that are so beyond chance."""
    columns = breakdown.columns
    rows = columns["rows"]
    events = columns["events"]
    predicted = columns["predicted"].clip(0, 1)
    chances = surprise(events, rows, predicted, cluster_size)
    log_ratios = np.abs(np.log((events + 1) / (rows * predicted + 1)))
    log_ratios[(chances >= RISK / len(rows)) | columns["too_small"]] = 0
    worst = int(log_ratios.argmax())
    if log_ratios[worst] >= math.log(_MIN_MISJUDGEMENT):
        yield (
            f"Its probabilities are furthest off in {_named(breakdown, worst)}, where they predict "
            f"a rate of {percent(predicted[worst])}, and {percent(columns['observed'][worst])} "
            "was observed."
        )


def _named(breakdown: Breakdown, position: int) -> str:
    if breakdown.n_pooled and position == len(breakdown) - 1:
        return "the pooled segments"
    label = breakdown._labels[position]
    return f"“{label}”" if breakdown.kind == "segment" else label
