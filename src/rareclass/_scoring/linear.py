"""Linear rounds, with their preprocessing folded in, so that one matrix product scores them all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rareclass._backend import Backend
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._scoring.design import Design, split_missing

PER_ROUND = ("intercepts", "slopes", "if_missing", "centres", "sizes", "levels")


@dataclass(frozen=True, eq=False)
class Linear:
    """Float64 host arrays, with a column for each round. A round's probability is the sigmoid of
    its intercept plus a term for each feature.

    Attributes
    ----------
    n_categories : per feature
    intercepts : one row
    slopes, if_missing : a row per feature
        The term is the slope times a number, or `if_missing` for a missing or infinite value.
    centres, sizes : a row per feature
        The term's mean over the round's training rows, and its mean distance from that. Only
        explanations use them.
    levels : a row per category, feature after feature
        A category's term.
    """

    n_categories: Array
    intercepts: Array
    slopes: Array
    if_missing: Array
    centres: Array
    sizes: Array
    levels: Array

    @classmethod
    def of(
        cls, design: Design, weights: Array, intercept: float, n_categories: Array, sample: Array
    ) -> Linear:
        """One round, from the weights of a design's columns and its training features."""
        slopes, if_missing, levels = (
            np.zeros((n, 1)) for n in (len(n_categories), len(n_categories), n_categories.sum())
        )
        own, flags = np.split(weights, [len(design.numeric)])
        slopes[design.numeric, 0], if_missing[design.numeric, 0] = own, own * design.means
        is_level, starts = design.codes >= 0, np.cumsum(n_categories) - n_categories
        if_missing[design.flagged[~is_level], 0] += flags[~is_level]
        levels[(starts[design.flagged] + design.codes)[is_level], 0] = flags[is_level]
        zeros = np.zeros_like(slopes)
        linear = cls(
            n_categories, np.array([[intercept]]), slopes, if_missing, zeros, zeros, levels
        )
        terms = linear.terms(sample)
        centres = terms.mean(axis=0)
        sizes = module_of(terms).abs(terms - centres).mean(axis=0)
        return replace(linear, centres=to_host(centres)[:, None], sizes=to_host(sizes)[:, None])

    @classmethod
    def join(cls, parts: Sequence[Linear]) -> Linear:
        joined = (np.hstack([getattr(part, name) for part in parts]) for name in PER_ROUND)
        return cls(parts[0].n_categories, *joined)

    def rounds(self) -> list[Linear]:
        return [
            Linear(self.n_categories, *(getattr(self, name)[:, [r]] for name in PER_ROUND))
            for r in range(self.n_rounds)
        ]

    @property
    def n_rounds(self) -> int:
        return self.intercepts.shape[1]

    @property
    def is_constant(self) -> bool:
        return not (self.slopes.any() or self.if_missing.any() or self.levels.any())

    def terms(self, features: Array) -> Array:
        """Each row's term for each feature, less its centre, as a mean over the rounds."""
        xp = module_of(features)
        mean = {name: move(getattr(self, name).mean(axis=1), xp) for name in PER_ROUND}
        values, is_missing = split_missing(features)
        terms = values * mean["slopes"]
        for j, rows in self._level_rows(values):
            terms[:, j] = mean["levels"][rows]
        return xp.where(is_missing, mean["if_missing"], terms) - mean["centres"]

    def compile(self, backend: Backend) -> Callable[[Array], Array]:
        xp = backend.xp
        intercepts, slopes, if_missing, *_, levels = (move(getattr(self, n), xp) for n in PER_ROUND)

        def score(features: Array) -> Array:
            values, is_missing = split_missing(features)
            margins = values @ slopes + intercepts
            if is_missing.any():
                margins += is_missing.astype(np.float64) @ if_missing
            for j, rows in self._level_rows(values):
                margins += levels[rows] * ~is_missing[:, j : j + 1]
            return sigmoid(margins).mean(axis=1).astype(np.float32)

        return score

    def _level_rows(self, values: Array) -> list[tuple[int, Array]]:
        starts = (np.cumsum(self.n_categories) - self.n_categories).tolist()
        categorical = np.flatnonzero(self.n_categories).tolist()
        return [(j, values[:, j].astype(np.int64) + starts[j]) for j in categorical]


def sigmoid(margins: Array) -> Array:
    xp = module_of(margins)
    return 1 / (1 + xp.exp(xp.minimum(-margins, 700)))
