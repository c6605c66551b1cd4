"""Pieces of error messages."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def listed(values: Sequence[Any], most: int = 8) -> str:
    """The first few values, as the user would type them."""
    shown = (repr(v.item() if isinstance(v, np.generic) else v) for v in values[:most])
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(shown) + rest
