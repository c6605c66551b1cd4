"""Gives a forest's SHAP values with kernels/shap.hpp, on either device."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from rareclass import _kernels
from rareclass._backend.cpu import instruction_set
from rareclass._backend.cuda_launch import CuPy, launch, shared_limit
from rareclass._core.array_module import NUMPY, ArrayModule
from rareclass._core.arrays import Array, move
from rareclass._packed.forest import Forest
from rareclass._packed.shap import ShapTrees, lay_out

_THREADS = 64
_MAX_STACK_BYTES = 1 << 28  # in a GPU's global memory


class TreeShap:
    """A forest that is ready to be explained on one device. Safe to call from many threads.

    Attributes
    ----------
    bases : host array
        Each round's expected margin, or if its trees are averaged, its expected probability.
    """

    def __init__(self, xp: ArrayModule, forest: Forest) -> None:
        _kernels.validate_forest(forest)
        trees, self.bases = lay_out(forest)
        self._xp = xp
        self._isa = instruction_set()
        moved: list[Any] = [
            move(item, xp) if isinstance(item, np.ndarray) else item for item in trees
        ]
        self._trees = ShapTrees(*moved)

    def __call__(self, features: Array) -> Array:
        """Float32 values by feature, round and row, from a float32 or float64 matrix."""
        shape = self._trees.n_features, self._trees.n_rounds, len(features)
        if self._xp is NUMPY:
            values = np.empty(shape, np.float32)
            _kernels.shap_values(self._trees, features, values.ravel(), self._isa)
        else:
            values = self._xp.zeros(shape, np.float32)
            self._launch(cast(CuPy, self._xp), features, values)
        return values

    def _launch(self, cupy: CuPy, features: Array, values: Array) -> None:
        if features.shape[1] != self._trees.n_features:
            raise ValueError("x has the wrong number of columns")
        blocks = -(-self._trees.n_rounds * len(features) // _THREADS)
        block_bytes = _THREADS * self._trees.n_levels * _kernels.SHAP_LEVEL_BYTES
        has_stacks = block_bytes > shared_limit(cupy)
        if has_stacks:
            blocks = min(blocks, _MAX_STACK_BYTES // block_bytes)
        launch(
            cupy,
            "shap.cu:shap_values",
            blocks=blocks,
            threads=_THREADS,
            shared_bytes=0 if has_stacks else block_bytes,
            x=features.T.astype(np.float32, order="C", copy=False),
            n_rows=len(features),
            has_stacks=has_stacks,
            stacks=cupy.empty(blocks * block_bytes // 4 if has_stacks else 0, np.float32),
            out=values,
            **self._trees._asdict(),
        )
