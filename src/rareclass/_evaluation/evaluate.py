"""`evaluate`: how a fitted model does on held-out rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rareclass._core.messages import listed
from rareclass._costs.costs import Costs, check_costs
from rareclass._evaluation.advantage import differences
from rareclass._evaluation.assessor import Assessor, Subject
from rareclass._evaluation.contender import Contender, other_and_event
from rareclass._evaluation.decisions import Decided, stated_cutoff
from rareclass._evaluation.judged import (
    Judged,
    decided_anew,
    decided_by,
    open_judged,
)
from rareclass._evaluation.measures import Disagreement
from rareclass._evaluation.outputs import ensemble_in, snapshot
from rareclass._evaluation.provenance import model_facts, policy_facts
from rareclass._evaluation.report import Report
from rareclass._evaluation.same_policy import Terms, baseline_terms, given_terms
from rareclass._inspection.explain import can_explain
from rareclass._model.policy import costs_of
from rareclass._sources.arguments import Data
from rareclass._sources.interface import Runtime
from rareclass._sweep.counting import count
from rareclass._sweep.functions import check_cutoff
from rareclass._sweep.objective import Objective
from rareclass._sweep.periods import read_freq


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    costs: Costs | None = None,
    threshold: float | None = None,
    pos_label: Any = None,
    by: Any = None,
    time: Any = None,
    freq: Any = None,
    entity: Any = None,
    amount: Any = None,
    baseline: Any = None,
    title: str | None = None,
) -> Report:
    """Measure a fitted model's decisions and probabilities on labelled rows that it has not seen.

    Parameters
    ----------
    model : RareClassEnsemble, or any classifier with predict_proba
        It may be in a pipeline or a search. Its decisions are those of its `predict`.
    X : array, table or path
        As the model takes it; or a Dask collection, a Parquet file or folder, a pyarrow dataset or
        a polars LazyFrame, which is read once and scored a part at a time.
    y : array, series or str
        The true labels, or the column of `X` that holds them.
    sample_weight : array, series or str, optional
        A weight of 2 counts a row twice, and 0 leaves it out. The report then has no intervals.
    costs : Costs, optional
        They price the decisions. With costs per row, an ensemble also decides by them, as in
        ``predict(X, costs=costs)``, unless it was trained on such costs or is not calibrated. By
        default, any costs that the ensemble has as its threshold.
    threshold : float, optional
        A probability from which to flag, to judge in place of the model's own decisions.
    pos_label : label, optional
        The event, for other classifiers. Needed unless the labels are 0/1, -1/1 or booleans.
    by : array, series or str, optional
        Each row's segment, or the column of `X` that names it, which need not be a feature. The 50
        largest segments get their own results, and any others are pooled.
    time : array, series or str, optional
        When each row happened, as datetimes or numbers, or the column of `X` that says so. It adds
        the results of each period, and the alerts of each day.
    freq : str, timedelta or float, optional
        The length of those periods, such as "1D", "1w", "1mo" or "1q"; or a number, if the times
        are numbers. There may be up to 1,000. By default, it suits the time that the rows cover.
    entity : array, series or str, optional
        Each row's card, machine or other entity, or the column of `X` that names it. It adds the
        entities caught and how early, and the precision among the top ones of each period. Every
        interval then allows for events that cluster by entity.
    amount : array, series or str, optional
        Each row's money, or the column of `X` that holds it. It adds the share of the events' money
        that is caught, and the good money that is stopped.
    baseline : fitted model, optional
        Another model, such as the one in use, to measure beside this one on the same rows, and
        under the same policy.
    title : str, optional
        The report's heading.

    Returns
    -------
    Report
    """
    if threshold is not None:
        check_cutoff(threshold)
    period = read_freq(freq, time)
    model = snapshot(model)
    labels = other_and_event(model, pos_label, "model")
    ensemble = ensemble_in(model)
    terms = theirs = given_terms(threshold)
    contenders = [Contender.of(model, labels, X, check_costs(costs), threshold)]
    if costs is None and ensemble is not None:  # its own only price what it decides
        costs = costs_of(ensemble._fitted().rule)
    if baseline is not None:
        baseline = snapshot(baseline)
        _check_labels(baseline, labels)
        theirs = baseline_terms(model, baseline, costs) if threshold is None else terms
        contenders.append(Contender.of(baseline, labels, X, costs, theirs.threshold))

    runtime = Runtime(verbose="auto") if ensemble is None else ensemble._runtime
    data = Data(X, y, sample_weight, costs=costs, time=time, by=by, entity=entity, amount=amount)
    with open_judged(contenders, data, runtime) as parts:
        assessor = Assessor.of(parts, data, period)
        report = assessor.report(0, _subject(model, contenders[0], terms, costs))
        if baseline is not None:
            report = _beside_baseline(report, assessor, baseline, contenders[1], theirs)
    return report if title is None else replace(report, title=str(title))


def _subject(model: Any, contender: Contender, terms: Terms, costs: Costs | None) -> Subject:
    subject = Subject(
        title=f"Evaluation of a model that flags {contender.labels[1]!r}",
        labels=contender.labels,
        model=model_facts(model),
        policy=policy_facts(model, terms.decided_by, contender.threshold, costs),
        threshold=contender.threshold,
    )
    if (ensemble := ensemble_in(model)) is None:
        return subject._replace(stated_cutoff=stated_cutoff(model))
    fitted = ensemble._fitted()
    return subject._replace(
        goal=fitted.rule if isinstance(fitted.rule, Objective) else None,
        bands=fitted.bands,
        importance=ensemble.importance() if can_explain(fitted.predictor) else None,
        own_rows=fitted.own_rows,
    )


def _beside_baseline(
    report: Report, assessor: Assessor, baseline: Any, contender: Contender, terms: Terms
) -> Report:
    if terms.goal is not None:
        scored = assessor.parts.map(partial(decided_by, 1)).map(Decided.scored)
        terms = Terms(*terms.tuned(count(scored).to_host(), report.point))
        contender = replace(contender, threshold=terms.threshold)
        assessor = replace(assessor, parts=assessor.parts.map(partial(decided_anew, 1, contender)))
    other = assessor.report(1, _subject(baseline, contender, terms, assessor.data.costs))
    sums = assessor.parts.reduce(_disagreement, partial(np.sum, axis=0))
    return replace(
        report,
        baseline=other,
        differences=differences(assessor.parts, report, other),
        _disagreement=Disagreement(*sums.tolist()),
    )


def _disagreement(part: Judged) -> Any:
    model, baseline = part.by_contender
    rows = model.rows
    differs = rows.is_event & (model.flags != baseline.flags)
    sides = differs & model.flags, differs & baseline.flags
    if rows.weights is None:
        return np.array([int(rows.backend.xp.count_nonzero(side)) for side in sides])
    return np.array([float(rows.weights[side].sum()) for side in sides])


def _check_labels(baseline: Any, labels: tuple[Any, Any]) -> None:
    is_ensemble = ensemble_in(baseline) is not None
    theirs = other_and_event(baseline, None if is_ensemble else labels[1], "baseline")
    if theirs != labels:
        raise ValueError(
            f"The model's other class and event are {listed(labels)}, but the baseline's are "
            f"{listed(theirs)}. They must be the same."
        )
