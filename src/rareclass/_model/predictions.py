"""What a fitted model gives for each row of one part."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rareclass._calibration.curves import probability
from rareclass._core.arrays import Array, module_of, move
from rareclass._model.round import two_columns
from rareclass._model.state import Model
from rareclass._sources.interface import Part
from rareclass._tables.labels import as_labels
from rareclass._tables.wrap_table import as_table


def mean_scores(model: Model, part: Part) -> Array:
    return model.predictor.score(part.backend, as_table(part.data.X), verbose=part.verbose)


def event_probabilities(model: Model, part: Part) -> Array:
    return _of_probabilities(model, part, lambda p: p)


def class_probabilities(model: Model, part: Part) -> Array:
    return _of_probabilities(model, part, lambda p: two_columns(p, model.event))


def labels(model: Model, part: Part) -> Any:
    """By the model's threshold; or if the part has costs, by the least expected loss."""
    X = part.data.X
    if (costs := part.data.costs) is None:
        flagged = _of_probabilities(model, part, lambda p: p >= model.threshold)
    else:
        chances = event_probabilities(model, part)
        costs._check_rows(len(chances), X=X)
        flagged = move(costs.decide(chances), module_of(chances))
    return as_labels(model.classes, flagged if model.event else ~flagged, X)


def band_names(model: Model, part: Part) -> Any:
    assert model.bands is not None
    codes = _of_probabilities(model, part, model.bands._codes_of)
    return as_labels(np.array(model.bands.names, object), codes, part.data.X)


def _of_probabilities(model: Model, part: Part, finish: Callable[[Array], Array]) -> Array:
    """`finish` of each chunk's event probabilities."""

    def from_scores(scores: Array) -> Array:
        return finish(probability(part.backend, model.calibration, scores))

    table = as_table(part.data.X)
    return model.predictor.score(part.backend, table, from_scores, verbose=part.verbose)
