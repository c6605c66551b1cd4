"""Recognises a table that is read from disk, a part at a time."""

import os
from typing import Any, TypeAlias

from rareclass._core.libraries import by_type, is_arrow_dataset, is_polars_lazy_frame

Out: TypeAlias = str | os.PathLike[str] | None
"""Where a result is to be written, if anywhere."""


@by_type
def is_streamed(table: Any) -> bool:
    """Whether it is a path, a pyarrow dataset or a polars lazy frame."""
    is_path = isinstance(table, str) or hasattr(type(table), "__fspath__")
    return is_path or is_arrow_dataset(table) or is_polars_lazy_frame(table)
