"""A fit on Dask data, with the same rows, folds and result as on one machine."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from operator import getitem
from typing import TYPE_CHECKING, Any

import dask
import numpy as np

from rareclass._backend import Array, move
from rareclass._backend.cpu import CpuBackend
from rareclass._calibration.curves import Histogram
from rareclass._dask.gathering import Haul, Layout, Rows, Start, Want, gather, piece
from rareclass._dask.labels import Census
from rareclass._dask.partitions import Partitions, bundles, reduced, shared, task
from rareclass._dask.scoring import ScoredPartitions
from rareclass._data.containers import length, on_host
from rareclass._data.facts import ColumnFacts
from rareclass._data.schema import Schema
from rareclass._data.table import as_table
from rareclass._learners import Sample, Setting
from rareclass._model import Model
from rareclass._reports.summary import (
    Summary,
    expected_scores,
    rows_to_score,
    sample_rows,
    score_histogram,
)
from rareclass._scoring.predictor import Group, Predictor
from rareclass._sweep.counting import count_from, merge_surveys, survey_of
from rareclass._sweep.scored import Scored
from rareclass._training.draws import RoundRows, Stream, n_drawn, seed_of
from rareclass._training.fitting import (
    Data,
    check_trainable,
    finish,
    needs_cross_fit,
    other_and_event,
    read_method,
    warn_if_event_is_larger,
)
from rareclass._training.rounds import (
    CROSS_FIT,
    CUTS,
    DEPLOYED,
    FOLDS,
    Method,
    Trained,
    assemble,
    check_classes,
    prior_shift,
    reference_sample,
    reference_size,
    train_all,
)
from rareclass._training.splits import usable_folds
from rareclass._training.weighting import Weighting

if TYPE_CHECKING:
    from rareclass._ensemble import RareClassEnsemble


def fit_model(settings: RareClassEnsemble, data: Data, device: str) -> tuple[Model, RoundRows]:
    _check_supported(settings, data)
    method, partitions = read_method(settings, device), Partitions.of(data)
    census = Census.take(partitions, "y")
    check_trainable(
        int(census.sizes.sum()),
        len(data.X.columns) if hasattr(data.X, "columns") else data.X.shape[-1],
    )
    labels = other_and_event(
        census.labels.classes, census.labels.event(settings.pos_label), census.rarer
    )
    others, events = (census.of(label, "counted") for label in labels)
    check_classes(events.sum(), others.sum())
    event_is_larger = bool(events.sum() > others.sum())
    warn_if_event_is_larger(settings, labels[1], event_is_larger)
    weighting = Weighting.read(method.class_weight, labels, np.zeros(0, bool), None, data.costs)

    counts = np.column_stack(
        [census.sizes, *((others, events) if event_is_larger else (events, others))]
    )
    *starts, total = map(Start._make, np.cumsum([[0, 0, 0], *counts], axis=0).tolist())
    n_folds = usable_folds(settings.cv, total[1:], "row") if needs_cross_fit(settings) else 0
    layout = Layout(
        labels[1],
        event_is_larger,
        n_folds,
        method.stream.child(FOLDS),
        settings.device,
        settings.n_jobs or 1,
    )
    rounds, sizes = _plan(method, n_folds)

    # One pass over X takes every sample's rows. They stay on the workers.
    wants = task(partial(_wants, method.stream.child(CUTS), method.ratio, layout, total, rounds))
    positions = shared([rows_to_score(np, total.rows, total.smaller), sample_rows(np, total.rows)])
    found = partitions.map(
        partial(gather, layout), starts, [wants] * len(starts), [positions] * len(starts)
    )
    facts = reduced([task(getitem, each, 1) for each in found], ColumnFacts.merged)
    hauls = [
        task(Haul.join, group) for group in bundles([task(getitem, each, 0) for each in found])
    ]
    facts, *hauls = dask.persist(facts, *hauls)

    def sample(number: int) -> Any:
        return task(Rows.join, [task(piece, haul, number) for haul in hauls])

    facts, reference, to_score, sampled = dask.compute(
        facts, *(task(_to_host, sample(n)) for n in (-3, -2, -1))
    )
    schema = Schema.of(facts, as_table(reference.X, keep_types=True), slice(None))
    trainer = shared(
        _Trainer(settings._for_workers(), schema, reference, labels, weighting, layout)
    )
    jobs = (
        task(_Trainer.train, trainer, sample(n), seed_of(s), n < sizes[0])
        for n, (s, _) in enumerate(rounds)
    )
    groups, rows, log_odds, shifts = zip(*dask.compute(*jobs), strict=True)
    hauls.clear()  # so that the workers let go of the rows
    deployed, *cross_fit = assemble(schema, groups, sizes)

    other_weight, event_weight = (census.of(label, "weight").sum() for label in labels)
    prevalence = float(event_weight / (event_weight + other_weight))
    shift = prior_shift(prevalence, log_odds[: sizes[0]], shifts[0])
    seen = (
        1 if event_is_larger else n_drawn(total.smaller, total.larger, method.ratio) / total.larger
    )
    used = RoundRows(list(rows[: sizes[0]]), len(shifts[0]))
    trained, cpu = Trained(deployed, used, prevalence, shift, seen), CpuBackend(settings.n_jobs)

    def own_scores() -> Histogram:
        return score_histogram(cpu, deployed.score(cpu, as_table(to_score.X)), to_score.is_event)

    held_out, plain = None, None
    if cross_fit:
        parts = ScoredPartitions(partitions.map(partial(_held_out, layout, cross_fit), starts), cpu)
        survey, histogram, plain = parts.reduce(_first_pass, _merge_first_pass)
        held_out = histogram, count_from(parts, survey)
    summary = Summary.of(np, schema, as_table(sampled.X), np.arange(len(sampled.positions)))
    summary = summary.with_scores(expected_scores(own_scores, plain, seen))
    return finish(
        settings, data, trained, census.labels.classes, labels[1], held_out, summary
    ), trained.rows


def _check_supported(settings: RareClassEnsemble, data: Data) -> None:
    needs_all_rows = {
        f"sampler={settings.sampler!r}": settings.sampler != "uniform",
        "groups": data.groups is not None,
        "a splitter as cv": not isinstance(settings.cv, Integral),
        "class_weight='costs' per row": settings.class_weight == "costs"
        and data.costs is not None
        and data.costs.is_per_row,
    }
    if unsupported := [name for name, is_used in needs_all_rows.items() if is_used]:
        raise ValueError(
            f"A fit on Dask data does not take {unsupported[0]}. Leave it out, or fit on a sample "
            "in memory with sample_weight; that model still scores Dask data."
        )


def _plan(method: Method, n_folds: int) -> tuple[list[tuple[Stream, int | None]], list[int]]:
    """Each round's stream and fold, and how many rounds each predictor has."""
    streams = [
        method.stream.child(DEPLOYED),
        *map(method.stream.child(CROSS_FIT).child, range(n_folds)),
    ]
    sizes = [method.n_rounds, *(method.rounds_per_fold(n_folds) for _ in range(n_folds))]
    plans = zip(streams, sizes, [None, *range(n_folds)], strict=True)
    return [(stream.child(n), fold) for stream, size, fold in plans for n in range(size)], sizes


def _wants(
    cuts: Stream, ratio: float, layout: Layout, total: Start, rounds: Sequence[Any]
) -> list[Want]:
    """Those of the rounds, and last, that of the reference sample."""
    wants = []
    for stream, fold in rounds:
        n_smaller, n_larger = (layout.n_outside(fold, n, total[1 + n]) for n in (0, 1))
        wants.append(
            Want(None, stream.choose(np, n_drawn(n_smaller, n_larger, ratio), n_larger), fold)
        )
    size = reference_size(total.smaller)
    return [
        *wants,
        Want(cuts.child(0).choose(np, size, total.smaller), cuts.choose(np, size, total.larger)),
    ]


def _to_host(rows: Rows) -> Rows:
    return rows._replace(X=on_host(rows.X))


@dataclass(frozen=True)
class _Trainer:
    settings: RareClassEnsemble
    schema: Schema
    reference: Rows
    labels: tuple[Any, Any]
    weighting: Weighting
    layout: Layout

    def train(
        self, rows: Rows, seed: int, is_deployed: bool
    ) -> tuple[Sequence[Group], Any, float, list[float]]:
        """A sample's rounds, its rows and log-odds, and each learner's `margin_shift`."""
        with self.layout.backend(rows.X) as backend:
            xp = backend.xp

            def whole(some: Rows) -> tuple[Any, Array, Array]:
                return as_table(some.X), xp.arange(len(some.positions)), move(some.is_event, xp)

            setting = Setting(
                backend, self.schema, reference_sample(*whole(self.reference)), self.labels
            )
            learners = [
                recipe(setting) for recipe in read_method(self.settings, backend.device).learners
            ]
            table, every, is_event = whole(rows)
            own = None if rows.weights is None else move(rows.weights, xp)
            weights, _ = self.weighting.of_round(is_event, own)
            (groups,) = train_all(learners, [Sample(table, every, is_event, weights, seed)])
        log_odds = math.log(self.weighting.tilt * rows.is_event.sum() / (~rows.is_event).sum())
        return (
            groups,
            rows.positions if is_deployed else None,
            log_odds,
            [each.margin_shift for each in learners],
        )


def _held_out(
    layout: Layout, predictors: list[Predictor], data: Data, start: Start
) -> Scored | None:
    if not (n_rows := length(data.X)):
        return None
    with layout.backend(*data.arrays) as backend:
        xp, table = backend.xp, as_table(data.X)
        is_event, weights, classes = layout.classes(xp, data)
        folds, scores = xp.full(n_rows, -1, np.int32), xp.zeros(n_rows, np.float32)
        for number, (rows, first) in enumerate(zip(classes, start[1:], strict=True)):
            folds[rows] = layout.folds(xp, number, first, len(rows))
        for fold, predictor in enumerate(predictors):
            rows = xp.flatnonzero(folds == fold)
            scores[rows] = move(predictor.score(backend, table, rows=rows), xp)
        return Scored.of(backend, is_event, scores, weights, data.costs)


def _first_pass(rows: Scored) -> tuple[Any, Histogram, Histogram]:
    histogram = Histogram.of(rows)
    plain = (
        histogram
        if rows.weights is None
        else score_histogram(rows.backend, rows.scores, rows.is_event)
    )
    return survey_of(rows), histogram, plain


def _merge_first_pass(parts: list[Any]) -> tuple[Any, Histogram, Histogram]:
    surveys, histograms, plain = map(list, zip(*parts, strict=True))
    return merge_surveys(surveys), Histogram.merged(histograms), Histogram.merged(plain)
