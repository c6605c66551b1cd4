"""The baseline for `drift` in a model file. Its arrays' shapes say how many bins a column has."""

from __future__ import annotations

import math

from rareclass._calibration.curves import GRID
from rareclass._core.arrays import Array
from rareclass._features.schema import Schema
from rareclass._files.archive import require
from rareclass._model.baseline import Baseline


def write_baseline(baseline: Baseline) -> dict[str, Array]:
    return {f"summary/{name}": array for name, array in vars(baseline).items() if array is not None}


def read_baseline(arrays: dict[str, Array], schema: Schema) -> Baseline:
    marks = arrays["summary/marks"]
    counts = arrays["summary/counts"]
    scores = arrays["summary/scores"]
    n_columns = len(schema.columns)
    n_marks = marks.shape[-1] if marks.ndim else 0
    layout = [(array.shape, str(array.dtype)) for array in (marks, counts, scores)]
    expected = [
        ((n_columns, n_marks), "float32"),
        ((n_columns, n_marks + 3), "int64"),  # a bin more than marks, then unknown and missing
        (GRID.shape, "float64"),
    ]
    require(layout == expected, "bad summary")
    require(counts.min() >= 0 and scores.min() >= 0 and 0 < scores.sum() < math.inf, "bad summary")
    fences = arrays.get("summary/fences")
    if fences is not None:
        require(fences.shape == (n_columns, 2) and fences.dtype == "float32", "bad summary")
    return Baseline(marks, counts, scores, fences)
