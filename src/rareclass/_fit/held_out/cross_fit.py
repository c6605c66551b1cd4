"""Cross-fitting: each split's rounds score its held-out rows, on the deployed rounds' scale."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rareclass._calibration.alignment import PairedScores, align, align_by_training_rows
from rareclass._calibration.curves import Histogram
from rareclass._core.arrays import Array, move
from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._fit.config import FitConfig
from rareclass._fit.held_out.in_service import curve_to_service
from rareclass._fit.held_out.score import HeldOut, SplitScorer, score_held_out
from rareclass._fit.rows.count import TrainingRows
from rareclass._fit.survey import Survey
from rareclass._fit.training.train import AllRounds
from rareclass._packed.calibration import Calibration
from rareclass._scoring.predictor import Predictor
from rareclass._selection.subfolds import in_subfolds
from rareclass._sweep.scored import Scored
from rareclass._tables.containers import joined


class CrossFit(NamedTuple):
    held_out: HeldOut | None  # None if there are no splits
    expected: Histogram  # the scores to expect of new rows


def cross_fit(
    config: FitConfig,
    rows: TrainingRows,
    survey: Survey,
    encoder: OutOfFoldEncoder,
    rounds: AllRounds,
) -> CrossFit:
    deployed = rounds.deployed.predictor
    backend = survey.parts.backend
    sample = survey.samples.for_alignment
    table = encoder.read_once(backend, encoder.plain_table(sample.gathered.X), sample.rows)

    def scores_of(predictor: Predictor, used: Array | None = None) -> Array:
        """Of the sample, as rounds that use these subfolds see it."""
        view = encoder.training_table(table, sample.gathered.subfolds, used)
        return move(predictor.score(backend, view, rows=sample.rows), backend.xp)

    deployed_scores = scores_of(deployed)
    if not rounds.by_split:
        scored = Scored(backend, sample.is_event, deployed_scores, sample.sample_weights)
        return CrossFit(None, Histogram.of(scored))
    splits = survey.folds.splits
    paired = [
        PairedScores(scores_of(split.predictor, is_used), deployed_scores)
        for split, is_used in zip(rounds.by_split, splits.trains, strict=True)
    ]
    curves = _curves(survey, rounds, paired, rows.event_is_larger, config.has_boosted_rounds)
    scorers = [
        SplitScorer(splits.trains[number], splits.tests[number], split.predictor, curves[number])
        for number, split in enumerate(rounds.by_split)
    ]
    to_service = curve_to_service(sample, table, encoder, scorers, deployed, rows.event_is_larger)
    if to_service:
        scorers = [scorer._replace(curves=[*scorer.curves, to_service]) for scorer in scorers]
    held_out = score_held_out(
        survey.parts, encoder, scorers, rows.reader.verbose, to_service is not None
    )
    return CrossFit(held_out, held_out.histogram)  # the rounds flatter rows that they trained on


def _curves(
    survey: Survey,
    rounds: AllRounds,
    paired: list[PairedScores],
    event_is_larger: bool,
    are_boosted: bool,
) -> list[list[Calibration]]:
    """For each split, those that lead in turn to the deployed rounds' scale."""
    sample = survey.samples.for_alignment
    is_larger = sample.is_event == event_is_larger
    direct = []
    on_training_rows = []
    for split, scores, used in zip(
        rounds.by_split, paired, survey.folds.splits.trains, strict=True
    ):
        is_used = in_subfolds(sample.subfolds, used)
        is_unseen = None
        if survey.has_unseen_rows:
            is_unseen = is_used & is_larger
            is_unseen[joined([each.watched for each in rounds.deployed.rounds + split.rounds])] = (
                False
            )
        direct.append(align(scores, is_unseen, is_used & ~is_larger, event_is_larger))
        if are_boosted and is_unseen is None:
            own, deployed = scores.where(is_used & is_larger)
            if split.to_deployed_mix:
                own = survey.parts.backend.calibrate(own, split.to_deployed_mix).astype(np.float32)
            on_training_rows.append(PairedScores(own, deployed))

    for_all_splits = align_by_training_rows(on_training_rows)
    return [
        [curve] if curve else [step for step in (split.to_deployed_mix, for_all_splits) if step]
        for split, curve in zip(rounds.by_split, direct, strict=True)
    ]
