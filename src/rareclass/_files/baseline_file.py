"""The baseline for `drift` in a model file."""

from __future__ import annotations

import math

from rareclass._calibration.curves import GRID
from rareclass._core.arrays import Array
from rareclass._data.schema import Schema
from rareclass._files.archive import require
from rareclass._model.baseline import N_BINS, Baseline


def write_baseline(baseline: Baseline) -> dict[str, Array]:
    return {f"summary/{name}": array for name, array in vars(baseline).items()}


def read_baseline(arrays: dict[str, Array], schema: Schema) -> Baseline:
    summary = Baseline(*(arrays[f"summary/{name}"] for name in ("marks", "counts", "scores")))
    n_columns, is_coded = len(schema.fields), schema.n_categories > 0
    require(
        [(array.shape, array.dtype) for array in vars(summary).values()]
        == [((n_columns, N_BINS - 1), "f4"), ((n_columns, N_BINS + 2), "i8"), (GRID.shape, "f8")]
        and min(summary.counts.min(), summary.scores.min()) >= 0 < summary.scores.sum() < math.inf
        and not (summary.marks >= schema.n_categories[:, None])[is_coded].any(),
        "bad summary",
    )
    return summary
