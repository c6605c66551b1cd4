"""The search for features, which ends with all that the rounds will read."""

from __future__ import annotations

from rareclass._feature_search.out_of_fold import OutOfFoldEncoder
from rareclass._fit.config import FitConfig
from rareclass._fit.features.constrained import constrained_columns
from rareclass._fit.features.crosses import with_crosses
from rareclass._fit.survey import Survey


def search_features(config: FitConfig, survey: Survey) -> OutOfFoldEncoder:
    """The survey has found each column's own features. This adds the crosses that help."""
    encoder = OutOfFoldEncoder.from_stats(survey.stats, survey.schema, survey.folds.history)
    left_out = constrained_columns(survey.schema, config.estimator, config.estimator_params)
    return with_crosses(encoder, survey.stats, survey.samples, survey.parts, left_out)
