"""The first pass: which labels there are, and how many of each every partition has."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import numpy as np

from rareclass._backend import select_backend
from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array
from rareclass._dask.partitions import Partitions
from rareclass._data.arguments import Data
from rareclass._data.containers import length
from rareclass._data.labels import Labels
from rareclass._data.vectors import NO_WEIGHT, read_weights


class Tally(NamedTuple):
    rows: int
    counted: int  # those of positive weight
    weight: float


@dataclass(frozen=True)
class Census:
    labels: Labels  # for its classes; it has no rows
    tallies: list[dict[Any, Tally]]  # of each partition, by label

    @classmethod
    def take(cls, partitions: Partitions, name: str) -> Census:
        found = dask.compute(
            *partitions.only("y", "sample_weight").map(_count, [name] * len(partitions))
        )
        present = [classes for classes, _ in found if len(classes)]
        is_text = any(classes.dtype == object for classes in present)
        distinct = np.concatenate([c.astype(object) if is_text else c for c in present] or [[]])
        census = cls(Labels.read(NUMPY, distinct, name), [tallies for _, tallies in found])
        if not any(census.of(label, "counted").any() for label in census.labels.classes.tolist()):
            raise ValueError(NO_WEIGHT)
        return census

    def of(self, label: Any, field: str) -> Array:
        """One of a label's `Tally`, for each partition."""
        return np.array([getattr(t[label], field) if label in t else 0 for t in self.tallies])

    @property
    def sizes(self) -> Array:
        return np.array([sum(tally.rows for tally in t.values()) for t in self.tallies], np.int64)

    def rarer(self) -> Any:
        return min(
            self.labels.classes.tolist()[::-1], key=lambda label: self.of(label, "rows").sum()
        )


def _count(data: Data, name: str) -> tuple[Array, dict[Any, Tally]]:
    if not length(data.y):
        return np.zeros(0), {}
    with select_backend("auto", 1, *data.arrays) as backend:
        labels, tallies = Labels.read(backend.xp, data.y, name), {}
        weights = read_weights(
            backend.xp, data.sample_weight, len(labels.is_last), may_be_zero=True
        )
        for label in labels.classes.tolist():
            n_rows = int((rows := labels.rows_of(label)).sum())
            tallies[label] = Tally(n_rows, n_rows, n_rows)
            if weights is not None:
                own = weights[rows]
                tallies[label] = Tally(n_rows, int((own > 0).sum()), float(own.sum()))
    return labels.classes, tallies
