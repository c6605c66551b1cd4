"""The fit, from the user's settings and rows to a `Model`. It is the same for every source.

X is read twice: once for every sample's rows, and once for the cross-fit scores. Hard sampling
reads it twice more, since its rounds' rows depend on the pilots' scores.
"""

from __future__ import annotations

import math
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from rareclass._calibration.curves import FITTED, fit_calibration
from rareclass._core.arrays import is_on_gpu, move
from rareclass._core.messages import warn_user
from rareclass._data.arguments import Data, check_trainable
from rareclass._data.wrap_table import as_table
from rareclass._fit.account import plan_of
from rareclass._fit.config import NO_CLOSED_FORM, FitConfig
from rareclass._fit.cross_fit import HeldOut, cross_fit
from rareclass._fit.first_pass import FirstReading
from rareclass._fit.fold_maker import with_splitter_column
from rareclass._fit.population import PartRows, Population
from rareclass._fit.rounds import predictor_of, train_rounds
from rareclass._fit.samplers import Uniform
from rareclass._fit.scorers import split_scorers
from rareclass._fit.train import TrainedRound
from rareclass._fit.weighting import Weighting
from rareclass._model.baseline import Baseline, score_histogram
from rareclass._model.policy import on_scale, with_rule
from rareclass._model.state import Model, Origin
from rareclass._packed.calibration import Calibration
from rareclass._scoring.predictor import Predictor
from rareclass._selection.draws import Pool, Redraw, RoundRows
from rareclass._sources import open_rows
from rareclass._sources.interface import Reader, Runtime


class Fitted(NamedTuple):
    model: Model
    rows: RoundRows | None  # a model file does not record them
    device: str


def fit_model(config: FitConfig, data: Data, runtime: Runtime) -> Fitted:
    data = with_splitter_column(config, data)
    with open_rows(data, runtime, in_order=True) as reader:
        if not reader.is_whole:
            config.check_takes_parts()
        model, rows = _Fit(config, data, reader).run()
        is_on_device = reader.is_whole and is_on_gpu(data.X)
        return Fitted(model, rows if is_on_device else rows.to_host(), reader.device)


class _Fit:
    """Making one reads all but the features. `run` does the rest."""

    def __init__(self, config: FitConfig, data: Data, reader: Reader) -> None:
        self._config = config
        self._reader = reader
        config.check_learners(reader.device)
        check_trainable(*reader.shape)
        self._population = Population.read(reader, config)
        self._settings = config.recipes(reader.device, self._population.n_smaller)
        self._weighting = Weighting.read(config, data.costs, self._population)
        self._data = data

    def run(self) -> tuple[Model, RoundRows]:
        reading = FirstReading(self._config, self._reader, self._population, self._weighting)
        first = reading.read(self._data)
        by_plan, verdict = train_rounds(first, self._settings, self._reader)
        rounds = by_plan[0].rounds
        deployed, *by_split = (predictor_of(first.shared.schema, own.rounds) for own in by_plan)
        _warn_if_constant(deployed, by_split)

        backend = first.parts.backend
        as_trained = first.shared.sample_table(first.plans[0].is_used)
        sample_scores = deployed.score(backend, as_trained, rows=first.samples.to_score)
        sample_scores = move(sample_scores, backend.xp)
        held_out = None
        if by_split:
            are_boosted = self._config.has_boosted_rounds
            scorers = split_scorers(first, by_plan, by_split, sample_scores, are_boosted)
            held_out = cross_fit(first.parts, first.shared.rates, scorers, self._reader.verbose)
        # The rounds' own scores flatter the rows that they trained on.
        expected = held_out.unweighted if held_out else score_histogram(backend, sample_scores)
        table = deployed.schema.match(as_table(first.shared.gathered.X))
        baseline = Baseline.of(backend.xp, deployed.schema, table, first.samples.to_describe)
        model = self._finish(deployed, rounds, held_out, baseline.with_scores(expected.total))
        n_smaller = self._population.n_smaller
        plan = plan_of(self._config, self._reader.device, n_smaller, verdict, deployed.schema)
        origin = Origin(plan, datetime.now(UTC).date(), version("rareclass"))
        return replace(model, origin=origin), self._used(first.uniform[0], rounds)

    def _used(self, sampler: Uniform, rounds: list[TrainedRound]) -> RoundRows:
        n_learners = len(self._settings[0])
        kept = [each.rows for each in rounds if each.rows is not None]
        if kept:
            return RoundRows(kept, n_learners)
        pool = self._population.parts.reduce(_pool_of, Pool.merged)
        return RoundRows(Redraw(pool, sampler.n_drawn, sampler.plan.streams()), n_learners)

    def _finish(
        self,
        deployed: Predictor,
        rounds: list[TrainedRound],
        held_out: HeldOut | None,
        baseline: Baseline,
    ) -> Model:
        """Calibrate, and choose the threshold."""
        config = self._config
        population = self._population
        prevalence = population.prevalence
        calibration = validation = None
        if config.calibration == "prior":
            shift = float(logit(prevalence) - np.mean([each.log_odds for each in rounds]))
            if math.isnan(shift):
                raise ValueError(NO_CLOSED_FORM)
            calibration = Calibration(1.0, shift)
        if held_out is not None:
            if config.calibration in FITTED:
                calibration = fit_calibration(config.calibration, held_out.histogram)
                prevalence = held_out.counts.prevalence
            validation = replace(on_scale(held_out.counts, calibration), is_cross_fit=True)
        model = Model(
            predictor=deployed,
            classes=population.classes,
            event=population.classes.tolist().index(population.labels[1]),
            baseline=baseline,
            prevalence=prevalence,
            calibration=calibration,
            validation=validation,
            bands=config.bands,
            knows_row_costs=self._weighting.uses_row_costs,
        )
        return with_rule(model, config.threshold)


def _pool_of(rows: PartRows) -> Pool:
    return Pool.of(rows.backend.xp, *rows.classes)


def _warn_if_constant(deployed: Predictor, by_split: list[Predictor]) -> None:
    def is_constant(predictor: Predictor) -> bool:
        return all(rounds.is_constant for rounds in predictor.groups)

    if is_constant(deployed):
        which = "rounds"
    elif by_split and all(map(is_constant, by_split)):
        which = "cross-fit rounds"
    else:
        return
    warn_user(
        f"The {which} learned nothing: every row gets the same score. Check that X varies, add "
        "rows of the rare class, or allow smaller leaves in estimator_params (min_child_weight and "
        "gamma, for boosted trees)."
    )
