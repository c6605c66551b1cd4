"""Recognises a table that is read from disk, a part at a time."""

from typing import Any

from rareclass._core.libraries import by_type, is_arrow_dataset, is_polars_lazy_frame


@by_type
def is_streamed(table: Any) -> bool:
    """Whether it is a path, a pyarrow dataset or a polars lazy frame."""
    is_path = isinstance(table, str) or hasattr(type(table), "__fspath__")
    return is_path or is_arrow_dataset(table) or is_polars_lazy_frame(table)
