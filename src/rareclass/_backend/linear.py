"""Scores linear rounds with kernels/linear.hpp, on either device."""

from __future__ import annotations

from typing import cast

import numpy as np

from rareclass._backend.cuda_launch import CuPy, launch
from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array, move
from rareclass._kernels import ROUNDS_TOGETHER, score_linear
from rareclass._packed.linear import LinearTerms

_THREADS = 256


class LinearScorer:
    """See `Scorer`. `lines` has a column for each round, and the rows that linear.hpp describes."""

    engine = "linear"

    def __init__(
        self, xp: ArrayModule, n_categories: Array, first_line: Array, lines: Array
    ) -> None:
        n_lines, n_rounds = lines.shape
        padded = np.pad(lines, [(0, 0), (0, -n_rounds % ROUNDS_TOGETHER)])
        terms = padded.reshape(n_lines, -1, ROUNDS_TOGETHER).swapaxes(0, 1)
        self._xp = xp
        self._terms = LinearTerms(
            n_categories=move(n_categories.astype(np.int32), xp),
            first_line=move(first_line.astype(np.int32), xp),
            terms=move(np.ascontiguousarray(terms, np.float64), xp),
            n_features=len(n_categories),
            n_lines=n_lines,
            n_rounds=n_rounds,
        )

    def __call__(self, features: Array) -> Array:
        scores = self._xp.empty(len(features), np.float32)
        if self._xp is NUMPY:
            score_linear(self._terms, features, scores)
            return scores
        launch(
            cast(CuPy, self._xp),
            "linear.cu:score_linear",
            blocks=-(-len(features) // _THREADS),
            threads=_THREADS,
            x=features.astype(np.float32, order="C", copy=False),
            n_rows=len(features),
            out=scores,
            **self._terms._asdict(),
        )
        return scores
