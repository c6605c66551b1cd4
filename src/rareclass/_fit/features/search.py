"""The search for features, which ends with all that the rounds will read."""

from __future__ import annotations

from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._fit.config import ENTITIES, FitConfig
from rareclass._fit.features.constrained import constrained_columns
from rareclass._fit.features.crosses import with_crosses
from rareclass._fit.features.integers import with_integer_identifiers
from rareclass._fit.rows.count import TrainingRows
from rareclass._fit.survey import Survey


def search_features(config: FitConfig, rows: TrainingRows, survey: Survey) -> OutOfFoldEncoder:
    """The survey has found each column's own features. This adds those that need more passes."""
    encoder = OutOfFoldEncoder.from_stats(survey.stats, survey.schema, survey.folds.known)
    if encoder.n_subfolds < 2:
        return encoder
    left_out = constrained_columns(survey.schema, config.estimator, config.estimator_params)
    tallies = dict(survey.tallies)

    if candidates := [each for each in survey.integers if each.column not in left_out]:
        judged = survey.samples.for_integers.judged(encoder, rows.event_is_larger)
        encoder, of_integers = with_integer_identifiers(
            encoder, candidates, judged, survey.integer_tallies
        )
        tallies |= of_integers

    sample = survey.samples.for_crosses
    stream = config.stream.child(ENTITIES)
    return with_crosses(encoder, tallies, left_out, sample, rows, survey.parts_with, stream)
