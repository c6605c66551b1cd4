"""What a learner is given, and what it must provide."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from rareclass._backend import Array, Backend, move
from rareclass._data.schema import Schema, to_float32
from rareclass._data.table import Table

if TYPE_CHECKING:
    from rareclass._forest import Forest


@dataclass(frozen=True)
class Sample:
    """One round's training data. Its arrays are on the backend's device."""

    table: Table
    rows: Array
    is_event: Array
    weights: Array | None = None
    seed: int = 0
    base_margin: float | None = None  # where boosting starts; by default, at the sample's log-odds
    offsets: Array | None = None  # added to the rows' margins in training, but not in scoring


@dataclass(frozen=True)
class Setting:
    """What the rounds of one fit share."""

    backend: Backend
    schema: Schema
    reference: Sample  # for quantile cuts: its integer weights make the classes count equally

    def features(self, sample: Sample) -> Array:
        """The sample's rows as a float32 matrix on the backend's device."""
        return move(to_float32(self.schema.encode(sample.table, sample.rows)), self.backend.xp)


class Learner(Protocol):
    @property
    def margin_shift(self) -> float:
        """What the settings add to a round's log-odds, beyond the sampling."""

    def train(self, samples: Sequence[Sample]) -> Iterable[Forest]:
        """A round for each sample, in order."""
