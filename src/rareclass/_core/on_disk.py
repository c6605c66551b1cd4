"""Recognises a table that is read from disk, a part at a time."""

import os
import sys
from typing import Any

import numpy as np
from narwhals.dependencies import is_polars_lazyframe


def is_streamed(table: Any) -> bool:
    """Whether it is a path, a pyarrow dataset or a polars lazy frame."""
    if isinstance(table, np.ndarray):
        return False
    datasets = sys.modules.get("pyarrow.dataset")
    is_dataset = datasets is not None and isinstance(table, datasets.Dataset)
    return is_dataset or is_polars_lazyframe(table) or isinstance(table, str | os.PathLike)
