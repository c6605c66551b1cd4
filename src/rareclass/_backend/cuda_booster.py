"""Launches the native booster's kernels in kernels/boost.cu."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rareclass._backend.cuda_launch import CuPy, launch
from rareclass._backend.scheduling import runs
from rareclass._core.arrays import Array, move
from rareclass._packed.boosting import Batch, Features, Trees, one_round

if TYPE_CHECKING:
    from rareclass._packed.forest import Forest

_THREADS = 256
_FIXED_SHARED_BYTES = 4096
_MOST_CELLS = 4160  # 64 features of 64 bins and missing, or one with the most categories
_LAUNCH_NODES = 1 << 24  # of output
_LAUNCH_VALUES = 1 << 32  # rows x features x trees in one block, which keeps a launch to seconds


def bin_rows(cupy: CuPy, features: Features, x: Array) -> Array:
    x = cupy.ascontiguousarray(x.astype(np.float32, copy=False))
    bins = cupy.empty(x.shape, np.uint16)
    arguments = _arguments(cupy, features)
    arguments.update(x=x, n_values=x.size, bins=bins)
    del arguments["n_bins"]
    blocks = -(-x.size // _THREADS)
    launch(cupy, "boost.cu:bin_values", blocks=blocks, threads=_THREADS, **arguments)
    return bins


def boost(cupy: CuPy, batch: Batch) -> list[Forest]:
    features, settings, n_rounds = batch.features, batch.settings, len(batch.seeds)
    n_cells = min(int(np.sort(features.n_bins)[-settings.n_sampled :].sum()), _MOST_CELLS)
    arrays = {k: move(v, cupy) for k, v in batch._asdict().items() if hasattr(v, "dtype")}
    arguments = _arguments(cupy, features) | settings._asdict() | arrays
    arguments |= {
        "pairs": cupy.empty(len(batch.rows), np.uint64),
        "orders": cupy.empty(2 * len(batch.rows), np.int32),
        "sampled": cupy.empty((n_rounds, settings.n_sampled + 1, 2), np.int32),
        "n_cells": n_cells,
    }
    at_once = min(
        _LAUNCH_NODES // (n_rounds * batch.most_nodes),
        _LAUNCH_VALUES // (batch.most_rows * settings.n_sampled),
    )

    def grow(trees: slice) -> Sequence[Forest]:
        out = Trees.empty(cupy, batch, n_rounds, trees.stop - trees.start)
        launch(
            cupy,
            "boost.cu:grow_trees",
            blocks=n_rounds,
            threads=_THREADS,
            shared_bytes=_FIXED_SHARED_BYTES + 8 * n_cells,
            first_tree=trees.start,
            n_trees=trees.stop - trees.start,
            capacity=out.feature.shape[1],
            **out._asdict(),
            **arguments,
        )
        return out.forest(features.n_categories).rounds()

    stages = map(grow, runs(batch.n_trees, max(1, at_once)))
    return [one_round(each) for each in zip(*stages, strict=True)]


def _arguments(cupy: CuPy, features: Features) -> dict[str, Any]:
    arrays = {name: move(array, cupy) for name, array in features._asdict().items()}
    return arrays | dict(zip(("n_features", "width"), features.cuts.shape, strict=True))
