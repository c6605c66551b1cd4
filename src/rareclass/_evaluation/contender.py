"""A fitted model of any library, as `evaluate` applies it to one part of a table."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from narwhals.dependencies import get_polars

from rareclass._core.arrays import Array, device_of, module_of, move, to_host
from rareclass._core.libraries import is_polars_lazy_frame
from rareclass._core.on_disk import is_streamed
from rareclass._costs.costs import Costs
from rareclass._ensemble import RareClassEnsemble
from rareclass._evaluation.decisions import own_threshold
from rareclass._evaluation.outputs import as_decider_gets, ensemble_in, event_flags, event_scores
from rareclass._model.own_rows import Matches
from rareclass._model.predictions import event_probabilities, own_row_matches
from rareclass._model.state import Model
from rareclass._sources.interface import Part
from rareclass._sweep.scored import Scored
from rareclass._tables.containers import column_labels, take_columns
from rareclass._tables.labels import Labels
from rareclass._tables.records import is_records


@dataclass(frozen=True)
class Contender:
    """A model, with its way of deciding. It is sent to Dask's workers."""

    model: Any  # for an ensemble on its own, its fitted state
    labels: tuple[Any, Any]  # the other class, and the event
    threshold: float | None  # NaN if each row's costs decide, and None if `predict` does
    container: str | None  # what it is given in place of the Arrow tables that files are read in
    records: Any = None  # X itself, if that is dicts, which another library takes as they are

    @classmethod
    def of(
        cls,
        model: Any,
        labels: tuple[Any, Any],
        X: Any,
        costs: Costs | None,
        threshold: float | None = None,
    ) -> Contender:
        if (ensemble := ensemble_in(model)) is not None and threshold is None:
            threshold = own_threshold(ensemble._fitted(), costs)
        if isinstance(model, RareClassEnsemble):
            return cls(model._fitted(), labels, threshold, None)
        return cls(model, labels, threshold, container_for(model, X), X if is_records(X) else None)

    @property
    def columns(self) -> Sequence[str] | None:
        """The only ones that it reads, if that is certain."""
        names = self.model.predictor.schema.names if isinstance(self.model, Model) else None
        if names is None or self.threshold is not None:
            return names
        return list(dict.fromkeys([*names, *self.model.rule._columns.values()]))

    def outputs(self, part: Part) -> tuple[Array, Array | None]:
        """The event's probabilities; and the flags, if only the model can tell them."""
        if isinstance(self.model, Model):
            chances = event_probabilities(self.model, part)
            if self.threshold is not None:
                return chances, None
            return chances, self.model.rule._read_from(part.data.X).decide(chances)  # type: ignore[union-attr]
        _, event = self.labels
        X = self._features(part.data.X) if self.records is None else self.records
        scores = event_scores(self.model, X, event)
        if self.threshold is not None:
            return scores, None
        with device_of(scores):
            return scores, event_flags(self.model, X, event, scores)

    def own_row_matches(self, part: Part, rows: Scored) -> Matches | None:
        """None unless it is an ensemble that can tell its own rows."""
        if isinstance(self.model, Model):
            return own_row_matches(self.model, part.data.X, rows)
        ensemble = ensemble_in(self.model)
        if ensemble is None or ensemble._fitted().own_rows is None:
            return None
        X = self._features(part.data.X) if self.records is None else self.records
        return own_row_matches(ensemble._fitted(), as_decider_gets(self.model, X), rows)

    def flags(self, chances: Array, costs: Costs | None, predicted: Array | None) -> Array:
        if self.threshold is None:
            return move(predicted, module_of(chances))
        if math.isnan(self.threshold):
            assert costs is not None
            return move(costs.decide(chances), module_of(chances))
        return chances >= np.float64(self.threshold)

    def _features(self, X: Any) -> Any:
        """Without columns that it was not fitted on, such as one that only names segments."""
        positions = _positions(list(getattr(self.model, "feature_names_in_", ())), X)
        if positions and len(positions) < len(column_labels(X)):
            X = take_columns(X, positions)
        return in_container(X, self.container)


def other_and_event(model: Any, pos_label: Any, argument: str) -> tuple[Any, Any]:
    """`argument` is how messages refer to the model."""
    if (ensemble := ensemble_in(model)) is not None:
        if pos_label is not None and pos_label != ensemble.pos_label_:
            raise ValueError(
                f"pos_label={pos_label!r}, but the {argument}'s event is {ensemble.pos_label_!r}."
            )
        pos_label = ensemble.pos_label_
    elif not hasattr(model, "predict_proba"):
        raise TypeError(f"evaluate needs a {argument} with predict_proba. For margins, use sweep.")
    classes = to_host(model.classes_)
    if len(classes) != 2:
        raise ValueError(f"The {argument} has {len(classes)} classes, and evaluate takes two.")
    event = Labels(f"The {argument}'s classes_", classes, classes[:0]).named_event(pos_label)
    (other,) = (label for label in classes.tolist() if label != event)
    return other, event


def _positions(names: list[str], X: Any) -> list[int] | None:
    """None unless X has them all. LightGBM writes a space in a name as an underscore."""
    present = list(map(str, column_labels(X))) if names else []
    found = {name.replace(" ", "_"): j for j, name in enumerate(present)}
    found |= {name: j for j, name in enumerate(present)}
    return [found[name] for name in names] if found.keys() >= set(names) else None


def in_container(X: Any, container: str | None) -> Any:
    """An Arrow table as what `container_for` gave."""
    if container == "polars":
        return get_polars().from_arrow(X)
    if container == "pandas":
        return X.to_pandas()
    return np.column_stack(X.columns) if container == "array" else X


def container_for(model: Any, X: Any) -> str | None:
    if not is_streamed(X):
        return None
    if hasattr(model, "n_features_in_") and not hasattr(model, "feature_names_in_"):
        return "array"
    return "polars" if is_polars_lazy_frame(X) else "pandas"
