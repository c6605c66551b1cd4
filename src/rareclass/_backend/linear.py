"""Scores linear rounds with kernels/linear.hpp, on either device."""

from __future__ import annotations

from typing import cast

import numpy as np

from rareclass._backend.cpu import instruction_set
from rareclass._backend.cuda_launch import CuPy, launch
from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array, move
from rareclass._kernels import score_linear
from rareclass._packed.linear import LinearTerms

_THREADS = 256


class LinearScorer:
    """See `Scorer`."""

    engine = "linear"

    def __init__(self, xp: ArrayModule, terms: LinearTerms) -> None:
        self._xp = xp
        self._terms = LinearTerms(*(move(np.ascontiguousarray(array), xp) for array in terms))
        self._isa = instruction_set()

    def __call__(self, features: Array) -> Array:
        scores = self._xp.empty(len(features), np.float32)
        if self._xp is NUMPY:
            score_linear(self._terms, features, scores, self._isa)
            return scores
        if features.shape[1] != len(self._terms.slopes):
            raise ValueError("x has the wrong number of columns")
        launch(
            cast(CuPy, self._xp),
            "linear.cu:score_linear",
            blocks=-(-len(features) // _THREADS),
            threads=_THREADS,
            columns=features.T.astype(np.float32, order="C", copy=False),
            n_rows=len(features),
            n_features=len(self._terms.slopes),
            n_rounds=self._terms.intercepts.size,
            out=scores,
            **self._terms._asdict(),
        )
        return scores
