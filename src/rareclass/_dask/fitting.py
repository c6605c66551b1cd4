"""A fit on Dask data, with the same rows, folds and result as on one machine."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from operator import getitem
from typing import TYPE_CHECKING, Any

import dask
import numpy as np

from rareclass._backend.cpu import CpuBackend
from rareclass._calibration.curves import Histogram
from rareclass._core.array_module import NUMPY
from rareclass._core.random import Stream, seed_of
from rareclass._dask.gathering import Haul, Layout, Rows, Start, Want, gather, piece
from rareclass._dask.labels import Census
from rareclass._dask.partitions import Partitions, bundles, reduced, shared, task
from rareclass._dask.scoring import ScoredPartitions
from rareclass._dask.tasks import Trainer, cross_fit_scores, first_pass, merge_first_pass
from rareclass._data.arguments import Data, check_trainable, other_and_event
from rareclass._data.containers import on_host
from rareclass._data.facts import ColumnFacts
from rareclass._data.schema import Schema
from rareclass._data.table import as_table
from rareclass._fit.fitting import finish, needs_cross_fit, read_method, warn_if_event_is_larger
from rareclass._fit.rounds import (
    CROSS_FIT,
    CUTS,
    DEPLOYED,
    FOLDS,
    Method,
    Trained,
    assemble,
    check_classes,
    prior_shift,
    reference_size,
)
from rareclass._fit.weighting import Weighting
from rareclass._model.baseline import (
    Baseline,
    expected_scores,
    rows_to_score,
    sample_rows,
    score_histogram,
)
from rareclass._model.state import Model
from rareclass._scoring.predictor import Predictor
from rareclass._selection.draws import RoundRows, n_drawn
from rareclass._selection.splits import usable_folds
from rareclass._sweep.counting import count_from

if TYPE_CHECKING:
    from rareclass._ensemble import RareClassEnsemble


class PartitionedFit:
    """Counts the partitions' classes when it is made. `run` does the rest."""

    def __init__(self, settings: RareClassEnsemble, data: Data, device: str) -> None:
        _check_supported(settings, data)
        self._settings, self._data, self._method = settings, data, read_method(settings, device)
        self._partitions = Partitions.of(data)
        self._census = census = Census.take(self._partitions, "y")
        check_trainable(
            int(census.sizes.sum()), as_table(data.X._meta).n_columns or data.X.shape[1]
        )
        named = census.labels.event(settings.pos_label)
        self._labels = other_and_event(census.labels.classes, named, census.rarer)

        others, events = (census.of(label, "counted") for label in self._labels)
        check_classes(events.sum(), others.sum())
        event, is_larger = self._labels[1], bool(events.sum() > others.sum())
        warn_if_event_is_larger(settings, event, is_larger)
        classes = (others, events) if is_larger else (events, others)
        sums = np.cumsum([[0, 0, 0], *np.column_stack([census.sizes, *classes])], axis=0)
        *self._starts, self._total = map(Start._make, sums.tolist())

        n_folds = (
            usable_folds(settings.cv, self._total[1:], "row") if needs_cross_fit(settings) else 0
        )
        stream, n_jobs = self._method.stream.child(FOLDS), settings.n_jobs or 1
        self._layout = Layout(event, is_larger, n_folds, stream, settings.device, n_jobs)
        self._rounds, self._sizes = _plan(self._method, n_folds)
        class_weight, no_rows = self._method.class_weight, np.zeros(0, bool)
        self._weighting = Weighting.read(class_weight, self._labels, no_rows, None, data.costs)

    def run(self) -> tuple[Model, RoundRows]:
        facts, hauls = self._gather()
        small = (task(_to_host, _sample(hauls, number)) for number in (-3, -2, -1))
        facts, reference, to_score, sampled = dask.compute(facts, *small)
        schema = Schema.of(facts, as_table(reference.X, keep_types=True), slice(None))
        trained, cross_fit = self._train(schema, reference, hauls)
        del hauls  # so that the workers let go of the rows

        cpu, held_out, plain = CpuBackend(self._settings.n_jobs), None, None
        if cross_fit:
            score = partial(cross_fit_scores, self._layout, cross_fit)
            parts = ScoredPartitions(self._partitions.map(score, self._starts), cpu)
            survey, histogram, plain = parts.reduce(first_pass, merge_first_pass)
            held_out = histogram, count_from(parts, survey)

        def own_scores() -> Histogram:
            scores = trained.predictor.score(cpu, as_table(to_score.X))
            return score_histogram(cpu, scores, to_score.is_event)

        summary = Baseline.of(NUMPY, schema, as_table(sampled.X), np.arange(len(sampled.positions)))
        summary = summary.with_scores(expected_scores(own_scores, plain, trained.seen))
        classes, event = self._census.labels.classes, self._labels[1]
        model = finish(self._settings, self._data, trained, classes, event, held_out, summary)
        return model, trained.rows

    def _gather(self) -> tuple[Any, list[Any]]:
        """One pass over X, for its facts and every sample's rows, which stay on the workers.

        The samples are the rounds', the reference, and the two for the summary.
        """
        method, total, n = self._method, self._total, len(self._starts)
        cuts = method.stream.child(CUTS)
        wants = task(partial(_wants, cuts, method.ratio, self._layout, total, self._rounds))
        rows = shared(
            [rows_to_score(NUMPY, total.rows, total.smaller), sample_rows(NUMPY, total.rows)]
        )
        work = partial(gather, self._layout)
        found = self._partitions.map(work, self._starts, [wants] * n, [rows] * n)
        hauls, facts = ([task(getitem, each, part) for each in found] for part in (0, 1))
        joined = (task(Haul.join, bundle) for bundle in bundles(hauls))
        merged, *hauls = dask.persist(reduced(facts, ColumnFacts.merged), *joined)
        return merged, hauls

    def _train(
        self, schema: Schema, reference: Rows, hauls: list[Any]
    ) -> tuple[Trained, list[Predictor]]:
        """The deployed rounds, and each fold's."""
        settings, n_deployed = self._settings._for_workers(), self._sizes[0]
        trainer = shared(
            Trainer(settings, schema, reference, self._labels, self._weighting, self._layout)
        )
        jobs = (
            task(Trainer.train, trainer, _sample(hauls, number), seed_of(stream), fold is None)
            for number, (stream, fold) in enumerate(self._rounds)
        )
        groups, rows, log_odds, shifts = zip(*dask.compute(*jobs), strict=True)
        deployed, *cross_fit = assemble(schema, groups, self._sizes)

        others, events = (self._census.of(label, "weight").sum() for label in self._labels)
        prevalence, (_, n_smaller, n_larger) = float(events / (events + others)), self._total
        shift = prior_shift(prevalence, log_odds[:n_deployed], shifts[0])
        seen = n_drawn(n_smaller, n_larger, self._method.ratio) / n_larger
        seen = 1 if self._layout.event_is_larger else seen
        used = RoundRows(list(rows[:n_deployed]), len(shifts[0]))
        return Trained(deployed, used, prevalence, shift, seen), cross_fit


def _sample(hauls: list[Any], number: int) -> Any:
    return task(Rows.join, [task(piece, haul, number) for haul in hauls])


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
            Want(None, stream.choose(NUMPY, n_drawn(n_smaller, n_larger, ratio), n_larger), fold)
        )
    size = reference_size(total.smaller)
    return [
        *wants,
        Want(
            cuts.child(0).choose(NUMPY, size, total.smaller), cuts.choose(NUMPY, size, total.larger)
        ),
    ]


def _to_host(rows: Rows) -> Rows:
    return rows._replace(X=on_host(rows.X))
