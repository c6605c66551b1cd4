"""Pieces of error messages, and warnings."""

import inspect
import warnings
from collections.abc import Sequence
from types import FrameType
from typing import Any

import numpy as np

# Ours, and the packages whose frames may lie between two of ours, or between ours and the user's.
_PASSED_THROUGH = frozenset({"rareclass", "contextlib", "functools", "joblib", "sklearn", "tqdm"})


def listed(values: Sequence[Any], most: int = 8) -> str:
    """The first few values, as the user would type them."""
    shown = (repr(v.item() if isinstance(v, np.generic) else v) for v in values[:most])
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(shown) + rest


def check_choice(name: str, value: Any, choices: Sequence[Any], or_else: str = "") -> None:
    if value not in choices:
        other = f", or an object that {or_else}" if or_else else ""
        raise ValueError(f"{name} must be one of {listed(choices)}{other}, not {value!r}.")


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into rareclass, however deep this is."""
    frame = inspect.currentframe()
    level = 1
    while frame is not None and _package_of(frame) in _PASSED_THROUGH:
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
