"""Linear rounds, with their preprocessing folded in, so that one kernel scores them all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rareclass._backend import Backend, Scorer, chunks
from rareclass._backend.linear import LinearScorer
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._features.float32 import to_float32
from rareclass._packed.linear import LinearTerms
from rareclass._scoring.design import Design, is_unusable
from rareclass._scoring.substitutes import Substitutes

PER_ROUND = ("intercepts", "slopes", "if_missing", "centres", "sizes", "levels")
_CHUNK_VALUES = 1 << 20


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
        cls,
        design: Design,
        weights: Array,
        intercept: float,
        substitutes: Substitutes,
        sample: Array,
    ) -> Linear:
        """One round, from the weights of a design's columns and its training features."""
        n_categories = substitutes.n_categories
        first_category = substitutes.first_category
        of_numbers, flags = np.split(weights, [len(design.numeric)])
        is_level = design.codes >= 0

        slopes = np.zeros(len(n_categories))
        slopes[design.numeric] = of_numbers
        levels = np.zeros(n_categories.sum())
        levels[(first_category[design.flagged] + design.codes)[is_level]] = flags[is_level]
        levels = levels[first_category.repeat(n_categories) + substitutes.codes]

        if_missing = np.zeros(len(n_categories))
        if_missing[design.numeric] = of_numbers * design.fills
        is_learnt = ~is_level & substitutes.learns_missing[design.flagged]
        if_missing[design.flagged[is_learnt]] += flags[is_learnt]
        as_typical = np.flatnonzero((n_categories > 0) & ~substitutes.learns_missing)
        typical = first_category[as_typical] + substitutes.typical[as_typical].astype(np.int64)
        if_missing[as_typical] = levels[typical]

        zeros = np.zeros((len(n_categories), 1))
        linear = cls(
            n_categories=n_categories,
            intercepts=np.array([[intercept]], np.float64),
            slopes=slopes[:, None],
            if_missing=if_missing[:, None],
            centres=zeros,
            sizes=zeros,
            levels=levels[:, None],
        )
        centred = replace(linear, centres=linear._mean_terms(sample, lambda terms: terms))
        return replace(centred, sizes=centred._mean_terms(sample, module_of(sample).abs))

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
        return len(self.intercepts[0])

    @property
    def is_constant(self) -> bool:
        return not (self.slopes.any() or self.if_missing.any() or self.levels.any())

    def compile(self, backend: Backend) -> Scorer:
        terms = LinearTerms(
            n_categories=self.n_categories.astype(np.int32),
            first_category=self.first_category.astype(np.int32),
            intercepts=self.intercepts,
            slopes=self.slopes,
            if_missing=self.if_missing,
            levels=self.levels,
        )
        return LinearScorer(backend.xp, terms)

    @property
    def first_category(self) -> Array:
        return np.cumsum(self.n_categories) - self.n_categories

    def _mean_terms(self, sample: Array, measure: Callable[[Array], Array]) -> Array:
        """By feature and round, the mean of `measure(terms)`, taken a chunk at a time."""
        terms = CentredTerms(module_of(sample), self)
        row_chunks = chunks(len(sample), max(1, _CHUNK_VALUES // sample.shape[1]))
        total = sum(measure(terms(sample[rows])).sum(axis=2) for rows in row_chunks)
        return to_host(total) / len(sample)


class CentredTerms:
    """Each term less its training mean. These are the SHAP values of independent features.

    Attributes
    ----------
    bases : host array
        Each round's margin where every term is at its mean.
    """

    def __init__(self, xp: ArrayModule, linear: Linear) -> None:
        self.bases = linear.intercepts[0] + linear.centres.sum(axis=0)
        self._xp = xp
        self._slopes = move(linear.slopes[:, :, None], xp)
        self._if_missing = move(linear.if_missing[:, :, None], xp)
        self._centres = move(linear.centres[:, :, None], xp)

        categorical = np.flatnonzero(linear.n_categories)
        first_category = linear.first_category[categorical]
        first_level = first_category[:, None] + len(linear.levels) * np.arange(linear.n_rounds)
        self._categorical = move(categorical, xp)
        self._first_level = move(first_level[:, :, None], xp)
        self._levels = move(linear.levels.T.ravel(), xp)

    def __call__(self, features: Array) -> Array:
        """Float64 values by feature, round and row, from a float32 or float64 matrix."""
        lines = to_float32(features.T)[:, None]
        is_missing = is_unusable(lines)
        values = self._xp.where(is_missing, 0, lines)
        terms = values * self._slopes
        codes = values[self._categorical].astype(np.int64)
        terms[self._categorical] = self._levels[self._first_level + codes]
        return self._xp.where(is_missing, self._if_missing, terms) - self._centres


def sigmoid(margins: Array) -> Array:
    xp = module_of(margins)
    return 1 / (1 + xp.exp(xp.minimum(-margins, 700)))
