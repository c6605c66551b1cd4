"""Sends a round's rows down trees that another library grew, with kernels/survey.hpp."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from rareclass import _kernels
from rareclass._backend.cuda_launch import CuPy, launch
from rareclass._core.arrays import Array, is_on_gpu, module_of, move, to_host
from rareclass._packed.forest import DTYPES, Forest
from rareclass._packed.surveyed import SurveyedForest, SurveyNodes

_THREADS = 256
_MIN_SHARE_ROWS = 64
_MAX_FINDINGS = 1 << 23  # nodes x shares of the rows, on a GPU


def survey(forest: Forest, features: Array) -> SurveyedForest:
    """`features` are the training rows as a float32 matrix, on either device."""
    _kernels.validate_forest(forest)
    features = module_of(features).ascontiguousarray(features)
    run = _on_gpu if is_on_gpu(features) else _on_cpu
    nearest, saw_missing = run(SurveyNodes.of(forest), features)
    return SurveyedForest(
        **{name: getattr(forest, name) for name in DTYPES},
        is_averaged=forest.is_averaged,
        least_cut=np.nextafter(nearest[0::2], np.float32(np.inf)),
        most_cut=-nearest[1::2],
        saw_missing=saw_missing,
    )


def _on_cpu(nodes: SurveyNodes, features: Array) -> tuple[Array, Array]:
    nearest = np.full(2 * len(nodes.feature), -np.inf, np.float32)
    saw_missing = np.zeros(len(nodes.feature), bool)
    _kernels.survey_splits(nodes, features, nearest, saw_missing)
    return nearest, saw_missing


def _on_gpu(nodes: SurveyNodes, features: Array) -> tuple[Array, Array]:
    xp = cast(CuPy, module_of(features))
    n_rows, n_features = features.shape
    n_nodes = len(nodes.feature)
    n_shares = max(1, min(n_rows // _MIN_SHARE_ROWS, _MAX_FINDINGS // n_nodes))
    nearest = xp.full((n_shares, 2 * n_nodes), -np.inf, np.float32)
    saw_missing = xp.zeros((n_shares, n_nodes), bool)
    arrays: dict[str, Any] = {name: move(array, xp) for name, array in nodes._asdict().items()}
    launch(
        xp,
        "survey.cu:survey_splits",
        blocks=-(-len(nodes.roots) * n_shares // _THREADS),
        threads=_THREADS,
        x=features,
        n_rows=n_rows,
        n_features=n_features,
        n_trees=len(nodes.roots),
        n_nodes=n_nodes,
        n_shares=n_shares,
        nearest=nearest,
        saw_missing=saw_missing,
        **arrays,
    )
    return to_host(nearest.max(axis=0)), to_host(saw_missing.any(axis=0))
