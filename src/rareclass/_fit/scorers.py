"""Each split's rounds, with the curves that put their scores on the deployed rounds' scale."""

from __future__ import annotations

from rareclass._core.arrays import Array, move
from rareclass._data.containers import joined
from rareclass._fit.alignment import PairedScores, align, align_by_training_rows
from rareclass._fit.cross_fit import SplitScorer
from rareclass._fit.first_pass import FirstPass
from rareclass._fit.rounds import PlanRounds
from rareclass._scoring.predictor import Predictor
from rareclass._selection.blocks import in_blocks


def split_scorers(
    first: FirstPass,
    by_plan: list[PlanRounds],
    by_split: list[Predictor],
    deployed_scores: Array,
    are_boosted: bool,
) -> list[SplitScorer]:
    """`deployed_scores` are those of the sample `to_score`."""
    backend = first.parts.backend
    gathered = first.shared.gathered
    rows = first.samples.to_score
    event_is_larger = first.uniform[0].event_is_larger
    is_larger = gathered.is_event[rows] == event_is_larger
    deployed, *splits = by_plan

    curves = []
    on_training_rows = []
    for plan, own, predictor in zip(first.plans[1:], splits, by_split, strict=True):
        is_used = in_blocks(gathered.blocks[rows], plan.is_used)
        is_unseen = None
        if first.shared.watched is not None:
            is_unseen = is_used & is_larger
            is_unseen[joined([each.watched for each in deployed.rounds + own.rounds])] = False
        table = first.shared.sample_table(plan.is_used)
        scores = move(predictor.score(backend, table, rows=rows), backend.xp)
        sample = PairedScores(scores, deployed_scores)
        curves.append(align(sample, is_unseen, is_used & ~is_larger, event_is_larger))
        if are_boosted and is_unseen is None and own.to_deployed_mix is None:
            on_training_rows.append(sample.where(is_used & is_larger))

    for_all_splits = align_by_training_rows(on_training_rows)
    scorers = []
    for number, (own, curve) in enumerate(zip(splits, curves, strict=True)):
        steps = [curve] if curve else [own.to_deployed_mix, for_all_splits]
        scorer = SplitScorer(
            is_used=first.folds.splits.trains[number],
            is_tested=first.folds.splits.tests[number],
            predictor=by_split[number],
            curves=[step for step in steps if step],
        )
        scorers.append(scorer)
    return scorers
