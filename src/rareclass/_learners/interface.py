"""What a learner is given, and what it must provide."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from rareclass._backend import Backend
from rareclass._core.arrays import Array, module_of, move
from rareclass._features.encoded_rows import EncodedRows
from rareclass._features.schema import Schema
from rareclass._learners.population import Population
from rareclass._learners.reference import ValueTally, feature_columns
from rareclass._tables.table import Table

if TYPE_CHECKING:
    from rareclass._scoring.predictor import RoundSet


@dataclass(frozen=True)
class Offsets:
    """For a sample whose negatives were not drawn uniformly: two ways to undo that."""

    base_margin: float  # where boosting starts
    margins: Array  # added to the rows' margins in training, but not in scoring
    weights: Array  # in place of the sample's own, for learners that take no margins


@dataclass(frozen=True)
class Sample:
    """One round's training data. Its arrays are on the backend's device."""

    table: Table
    rows: Array
    is_event: Array
    weights: Array | None = None
    seed: int = 0
    offsets: Offsets | None = None
    kept: Array | None = None  # on the host: the positions of the features for a `NarrowLearner`

    def without_offsets(self) -> Sample:
        return replace(self, weights=self.offsets.weights, offsets=None) if self.offsets else self

    def without_weights(self) -> Sample:
        """Rows repeated in proportion to their weights, by systematic resampling in each class."""
        sample = self.without_offsets()
        if sample.weights is None:
            return sample
        xp, start, picks = module_of(self.rows), np.random.default_rng(self.seed).random(), []
        for side in xp.flatnonzero(self.is_event), xp.flatnonzero(~self.is_event):
            ends = xp.cumsum(sample.weights[side])
            size = max(1, round(float(ends[-1])))
            marks = (xp.arange(size) + start) * (ends[-1] / size)
            picks.append(side[xp.searchsorted(ends[:-1], marks, side="right")])
        chosen = xp.sort(xp.concatenate(picks))
        return Sample(self.table, self.rows[chosen], self.is_event[chosen], None, self.seed)


@dataclass(frozen=True)
class RoundContext:
    """What the rounds of one fit share."""

    backend: Backend
    schema: Schema
    reference: Sample  # see `Population`; its integer weights make the classes count equally
    labels: tuple[Any, Any] = (0, 1)  # the user's: the other class, and the event
    prevalence: float | None = None  # of the event in all rows; by default, as in the reference
    _populations: dict[int, Population] = field(default_factory=dict, init=False, repr=False)
    _narrow: dict[bytes, RoundContext] = field(default_factory=dict, init=False, repr=False)

    @property
    def n_categories(self) -> Array:
        """For each feature that the learners see."""
        return self.schema.n_categories

    def only(self, kept: Array) -> RoundContext:
        """For boosters that see only the features at these positions, and have no constraints."""
        key = kept.tobytes()
        if key not in self._narrow:
            shared = self.backend, self.schema, self.reference, self.labels, self.prevalence
            self._narrow[key] = _NarrowContext(*shared, whole=self, kept=kept)
        return self._narrow[key]

    def population(self, max_bin: int = 64) -> Population:
        """What the reference shows, learnt once for all the learners that share this context."""
        if max_bin not in self._populations:
            self._populations[max_bin] = self._learn_population(max_bin)
        return self._populations[max_bin]

    def encode(self, sample: Sample, hidden: Sequence[int] = ()) -> EncodedRows:
        """The sample's rows, with zeros for the `hidden` features, so that no tree reads those."""
        encoded = self.encode_rows(sample.table, sample.rows)
        if hidden:
            encoded.hide(hidden)
        return encoded

    def encode_rows(self, table: Table, rows: Array) -> _TrainingRows:
        return _TrainingRows(self.schema, table, rows, self.backend.xp)

    def features(self, sample: Sample) -> Array:
        """The sample's rows as a float32 matrix on the backend's device."""
        return self.encode(sample).float32

    def _learn_population(self, max_bin: int) -> Population:
        table = self.reference.table
        is_event = move(self.reference.is_event, table.xp)
        weights = move(self.reference.weights, table.xp)
        prevalence = float(is_event.mean()) if self.prevalence is None else self.prevalence
        event_is_larger = prevalence > 0.5
        is_smaller = ~is_event if event_is_larger else is_event
        columns = feature_columns(self.schema, table, self.reference.rows)
        tallies = (ValueTally.of(column, weights, is_smaller) for column in columns)
        return Population.of(tallies, self.schema.n_categories, max_bin, event_is_larger)


@dataclass(frozen=True, kw_only=True)
class _NarrowContext(RoundContext):
    whole: RoundContext
    kept: Array  # on the host

    @property
    def n_categories(self) -> Array:
        return self.whole.n_categories[self.kept]

    def encode_rows(self, table: Table, rows: Array) -> _TrainingRows:
        encoded = self.whole.encode_rows(table, rows)
        encoded.keep_only(self.kept)
        return encoded

    def _learn_population(self, max_bin: int) -> Population:
        return self.whole.population(max_bin).only(self.kept)


class _TrainingRows(EncodedRows):
    def keep_only(self, features: Array) -> None:
        self._encoded = self._encoded[:, move(features, module_of(self._encoded))]

    def hide(self, features: Sequence[int]) -> None:
        self._encoded = self._encoded.copy()
        for feature in features:
            self._encoded[:, feature] = 0


class Learner(Protocol):
    @property
    def margin_shift(self) -> float:
        """What the settings add to a round's log-odds, beyond the sampling; NaN if unknown."""

    @property
    def takes_offsets(self) -> bool: ...

    def train(self, samples: Sequence[Sample]) -> Iterable[RoundSet]:
        """A round for each sample, in order."""
