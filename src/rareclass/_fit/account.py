"""Writing down what a fit chose, and which rows it used."""

from __future__ import annotations

from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from rareclass._core.text import counted
from rareclass._features.readings import feature_names, readings
from rareclass._fit.config import FitConfig
from rareclass._fit.rows.count import PartRows, TrainingRows
from rareclass._fit.rows.folds import Folds
from rareclass._fit.suitable_folds import Surveyed
from rareclass._fit.survey import Survey
from rareclass._fit.training.train import AllRounds, PlanRounds
from rareclass._model.plan import Plan
from rareclass._model.state import Origin, TrainedOn
from rareclass._selection.draws import Pool, Redraw, RoundRows
from rareclass._tables.time_lengths import TimeLength


def origin_of(
    config: FitConfig, surveyed: Surveyed, rounds: AllRounds, nested: list[Any]
) -> Origin:
    plan = _plan(config, surveyed, rounds, nested)
    return Origin(plan, datetime.now(UTC).date(), version("rareclass"), _trained_on(surveyed.rows))


def rows_of_rounds(rows: TrainingRows, survey: Survey, deployed: PlanRounds) -> RoundRows:
    """Uniform draws are not kept, since they can be made again."""
    n_learners = len(deployed.predictor.groups)
    if kept := [each.rows for each in deployed.rounds if each.rows is not None]:
        return RoundRows(kept, n_learners, rows.n_pieces)
    sampler = survey.uniform[0]
    pool = rows.parts.reduce(_pool_of, Pool.merged)
    return RoundRows(
        Redraw(pool, sampler.n_drawn, sampler.plan.streams()), n_learners, rows.n_pieces
    )


def _trained_on(rows: TrainingRows) -> TrainedOn:
    n_events = rows.n_larger if rows.event_is_larger else rows.n_smaller
    sizes = rows.n_smaller + rows.n_larger, n_events
    by_part = [each for each in rows.parts.map(_ends_of).collect() if each]
    if not by_part:
        return TrainedOn(*sizes, None, None, are_dates=False)
    firsts, lasts, are_dates = zip(*by_part, strict=True)
    return TrainedOn(*sizes, min(firsts), max(lasts), are_dates[0])


def _ends_of(rows: PartRows) -> tuple[float, float, bool] | None:
    return (*rows.clock.ends(), rows.clock.are_dates) if rows.clock else None


def _pool_of(rows: PartRows) -> Pool:
    return Pool.of(rows.backend.xp, *rows.classes)


def _plan(config: FitConfig, surveyed: Surveyed, rounds: AllRounds, nested: list[Any]) -> Plan:
    rows = surveyed.rows
    n_smaller = rows.n_smaller
    schema = rounds.deployed.predictor.schema
    remarks = {schema.labels[j]: remark for j, remark in sorted(surveyed.remarks.items())}
    remarks |= dict.fromkeys(map(str, nested), "nested")
    estimator = config.learner(rows.reader.device)
    ratio = config.ratio(n_smaller, rows.n_larger)
    n_rounds = config.n_rounds(n_smaller)
    reasons = {
        "estimator": estimator.reason,
        "sampler": config.sampling.reason,
        "sampling_strategy": ratio.reason,
        "n_estimators": n_rounds.reason,
    }
    if rounds.n_kept is not None:
        reasons["estimator"] += (
            f" Its rounds read the {rounds.n_kept:,} of {schema.n_outputs:,} features that a "
            "scout found useful."
        )
    return Plan(
        estimator=_name(estimator.value),
        sampler=_name(config.sampling.value),
        sampling_strategy=ratio.value or None,
        n_estimators=n_rounds.value,
        reasons=reasons,
        trials=rounds.trials,
        loss=rounds.loss,
        columns=readings(schema, remarks),
        features=feature_names(schema),
        folds=_described(surveyed.survey.folds, config.label_delay),
        remarks=remarks,
    )


def _described(folds: Folds, label_delay: TimeLength) -> str:
    delay = f" Labels come late by {label_delay.spelling}." if label_delay.length else ""
    if len(folds.splits):
        return f"{counted(len(folds.splits), 'fold')}, {folds.how}.{delay}"
    if folds.splits.n_subfolds < 2:
        return "None, since nothing is cross-fitted."
    return f"Nothing is cross-fitted. Any identifiers are counted out of fold, {folds.how}.{delay}"


def _name(choice: Any) -> str:
    if isinstance(choice, list | tuple):
        return " + ".join(map(_name, choice))
    return str(choice) if isinstance(choice, str | None) else type(choice).__name__
