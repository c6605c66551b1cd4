"""Progress bars for long work."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Literal, TypeAlias, TypeVar

from tqdm import tqdm

Verbose: TypeAlias = bool | Literal["auto"]
Step = TypeVar("Step")

_QUIET_SECONDS = 2.0


def progress(
    steps: Iterable[Step], total: int | None, label: str, unit: str, verbose: Verbose
) -> Iterable[Step]:
    """With "auto", a bar appears in a terminal or notebook once the work has taken a while."""
    if verbose == "auto":
        if "ipykernel" not in sys.modules and not (sys.stderr and sys.stderr.isatty()):
            return steps
        return tqdm(steps, label, total, unit=unit, delay=_QUIET_SECONDS, leave=False)
    return tqdm(steps, label, total, unit=unit) if verbose else steps
