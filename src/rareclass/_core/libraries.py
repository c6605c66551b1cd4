"""Whose object the user has passed. A library that is not imported cannot have made it.

Every call asks several of these, and narwhals' own take as long as scoring a row.
"""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

_MAX_TYPES = 256  # some programs make new ones without end, as `DataFrame.itertuples` does


def by_type(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    """Remembers the answers of a test that depends only on its argument's type."""
    answers: dict[type, bool] = {}

    @wraps(test)
    def remembered(value: Any) -> bool:
        if (answer := answers.get(type(value))) is None:
            if len(answers) > _MAX_TYPES:
                answers.clear()
            answer = answers[type(value)] = test(value)
        return answer

    return remembered


def _recogniser(library: str, type_name: str) -> Callable[[Any], bool]:
    def is_one(value: Any) -> bool:
        return isinstance(value, getattr(sys.modules.get(library), type_name, ()))

    return is_one


is_pandas_frame = _recogniser("pandas", "DataFrame")
is_pandas_series = _recogniser("pandas", "Series")
is_polars_frame = _recogniser("polars", "DataFrame")
is_polars_series = _recogniser("polars", "Series")
is_polars_lazy_frame = _recogniser("polars", "LazyFrame")
is_arrow_table = _recogniser("pyarrow", "Table")
is_arrow_batch = _recogniser("pyarrow", "RecordBatch")
is_arrow_column = _recogniser("pyarrow", "ChunkedArray")
is_arrow_dataset = _recogniser("pyarrow.dataset", "Dataset")
