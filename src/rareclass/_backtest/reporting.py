"""One report on all that a replayed model decided."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from rareclass._backtest.logs import Log
from rareclass._backtest.policy import Replay
from rareclass._backtest.result import PROMISED
from rareclass._core.arrays import Array, Rows
from rareclass._evaluation.assessor import Assessor, Subject
from rareclass._evaluation.contender import Contender
from rareclass._evaluation.judged import open_judged
from rareclass._evaluation.outputs import ensemble_in
from rareclass._evaluation.provenance import model_facts, policy_facts
from rareclass._evaluation.report import Report
from rareclass._sources.arguments import Data
from rareclass._sources.interface import Part, Runtime
from rareclass._sweep.objective import Objective
from rareclass._sweep.periods import Period
from rareclass._sweep.scored import Scored
from rareclass._tables.containers import take_rows


@dataclass(frozen=True)
class _Recorded(Contender):
    """Its X is the probabilities themselves, and its `records` are the flags."""

    def outputs(self, part: Part) -> tuple[Array, Array]:
        return part.data.X, self.records

    def own_row_matches(self, part: Part, rows: Scored) -> None:
        return None


def report_on(
    replay: Replay,
    log: Log,
    decided: Rows,
    labels: tuple[Any, Any],
    refits: dict[str, str],
    period: Period | None,
    anchor: float | None,
) -> Report:
    whole = log.data
    beside = {name: take_rows(values, decided) for name, values in whole.beside_X.items()}
    costs = None if whole.costs is None else whole.costs[decided]
    data = Data(replay.probabilities[decided], costs=costs, **beside)
    recorded = _Recorded(None, labels, None, None, replay.flags[decided])

    policy = policy_facts(replay.model, None, replay.contender.threshold, log.given.costs)
    ensemble = ensemble_in(replay.model)
    rule = ensemble and ensemble._fitted().rule
    if policy["decided_by"] == "the model's threshold":
        is_steady = isinstance(rule, Real) or "Last fit" not in refits
        steady = f"a threshold of {replay.threshold:.6g}"
        policy["decided_by"] = steady if is_steady else "each fit's own threshold"
    subject = Subject(
        title=f"Backtest of a model that flags {labels[1]!r}",
        labels=labels,
        model=model_facts(replay.model),
        policy=policy | {"bands": None, "refits": refits},
        threshold=None,
        goal=rule if isinstance(rule, Objective) else None,
    )
    with open_judged([recorded], data, Runtime()) as parts:
        named = log.given._replace(X=None)
        report = Assessor.of(parts, named, period, anchor).report(0, subject)
    X = log.given.X
    source = Path(X).name if isinstance(X, str | os.PathLike) else None
    return replace(report, data=report.data | {"source": source})


def with_promises(report: Report, starts: list[float], fits: list[dict[str, Any]]) -> Report:
    """Each period gets those of the fit that was in service when it began."""
    periods = report.periods
    assert periods is not None
    assert periods._starts is not None
    in_service = np.maximum(np.searchsorted(starts, periods._starts, side="right") - 1, 0)
    promised = {
        name: values[in_service]
        for name in (f"promised_{each}" for each in PROMISED)
        if np.isfinite(values := np.array([fit[name] for fit in fits])).any()
    }
    return replace(report, periods=replace(periods, columns=periods.columns | promised))
