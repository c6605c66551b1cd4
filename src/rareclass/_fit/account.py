"""Writing down what a fit chose, as the model's `Plan`."""

from __future__ import annotations

from typing import Any

from rareclass._data.readings import readings
from rareclass._data.schema import Schema
from rareclass._fit.config import FitConfig
from rareclass._fit.mixes import Verdict
from rareclass._model.plan import Plan, Trial


def plan_of(
    config: FitConfig, device: str, n_smaller: int, verdict: Verdict | None, schema: Schema
) -> Plan:
    estimator = config.learner(device)
    ratio = config.ratio(n_smaller)
    n_rounds = config.n_rounds(n_smaller)
    reasons = {
        "estimator": estimator.reason,
        "sampler": config.sampling.reason,
        "sampling_strategy": ratio.reason,
        "n_estimators": n_rounds.reason,
    }
    trials: tuple[Trial, ...] = ()
    loss = None
    if verdict is not None:
        mix = verdict.mixes[verdict.best()]
        trials = tuple(
            Trial(_written(params), int(mix[number]), round(verdict.loss_alone(number), 4))
            for number, params in enumerate(config.settings(n_smaller))
        )
        loss = round(float(verdict.losses[verdict.best()].sum()), 4)
    return Plan(
        estimator=_name(estimator.value),
        sampler=_name(config.sampling.value),
        sampling_strategy=ratio.value or None,
        n_estimators=n_rounds.value,
        reasons=reasons,
        trials=trials,
        loss=loss,
        columns=readings(schema),
    )


def _name(choice: Any) -> str:
    if isinstance(choice, list | tuple):
        return " + ".join(map(_name, choice))
    return str(choice) if isinstance(choice, str | None) else type(choice).__name__


def _written(params: Any) -> str:
    return ", ".join(f"{name}={value}" for name, value in params.items())
