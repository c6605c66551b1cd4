"""Pieces of error messages."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def listed(values: Sequence[Any], most: int = 8) -> str:
    """The first few values, as the user would type them."""
    shown = (repr(v.item() if isinstance(v, np.generic) else v) for v in values[:most])
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(shown) + rest


def check_choice(name: str, value: Any, choices: Sequence[Any], or_else: str = "") -> None:
    if value not in choices:
        other = f", or an object that {or_else}" if or_else else ""
        raise ValueError(f"{name} must be one of {listed(choices)}{other}, not {value!r}.")
