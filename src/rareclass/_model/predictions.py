"""What a fitted model gives for each row of one part."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rareclass._calibration.curves import probability
from rareclass._core.arrays import Array, module_of, move
from rareclass._model.own_rows import Matches
from rareclass._model.round import two_columns
from rareclass._model.state import Model
from rareclass._sources.interface import Part
from rareclass._sweep.scored import Scored
from rareclass._tables.labels import as_labels
from rareclass._tables.wrap_table import as_table

_LEAST_MARGIN = 1e-12  # since a row on the threshold is flagged
_LEAST_CHANCE = 1e-30


def mean_scores(model: Model, part: Part) -> Array:
    return model.predictor.score(part.backend, as_table(part.data.X), verbose=part.verbose)


def event_probabilities(model: Model, part: Part) -> Array:
    return _of_probabilities(model, part, lambda p: p)


def class_probabilities(model: Model, part: Part) -> Array:
    return _of_probabilities(model, part, lambda p: two_columns(p, model.event))


def margins(model: Model, part: Part) -> Array:
    """Above 0 just where `labels` gives the second class."""

    def signed(p: Array, cutoffs: Array, flags: Array) -> Array:
        xp = module_of(p)
        distances = xp.abs(_log_odds(p) - _log_odds(xp.minimum(cutoffs, 1.0))) + _LEAST_MARGIN
        return xp.where(flags == bool(model.event), distances, -distances)

    def by_threshold(p: Array) -> Array:
        return signed(p, module_of(p).full(1, model.threshold), p >= model.threshold)

    if (costs := part.data.costs) is None:
        return _of_probabilities(model, part, by_threshold)
    chances = event_probabilities(model, part)
    return signed(chances, costs.threshold, costs.decide(chances))


def _log_odds(p: Array) -> Array:
    xp = module_of(p)
    return xp.log(xp.maximum(p, _LEAST_CHANCE)) - xp.log(xp.maximum(1 - p, _LEAST_CHANCE))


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


def own_row_matches(model: Model, X: Any, rows: Scored) -> Matches | None:
    if model.own_rows is None:
        return None
    schema = model.predictor.schema
    return model.own_rows.match(rows.backend, schema, as_table(X), rows.is_event, rows.weights)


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
