"""Progress bars for long work, and a log of how long it took."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Literal, TypeAlias, TypeVar

Verbose: TypeAlias = bool | Literal["auto"]
Step = TypeVar("Step")

_QUIET_SECONDS = 2.0


def progress(
    steps: Iterable[Step], total: int | None, label: str, unit: str, verbose: Verbose
) -> Iterable[Step]:
    """With "auto", a bar appears in a terminal or notebook once the work has taken a while."""
    if not verbose or (verbose == "auto" and not _is_watched()):
        return steps
    from tqdm import tqdm

    if verbose == "auto":
        return tqdm(steps, label, total, unit=unit, delay=_QUIET_SECONDS, leave=False)
    return tqdm(steps, label, total, unit=unit)


@contextmanager
def logged_time(label: str) -> Iterator[None]:
    """At the DEBUG level, with `stage` and `seconds` as attributes of the record."""
    start = perf_counter()
    yield
    seconds = perf_counter() - start
    details = {"stage": label, "seconds": seconds}
    logging.getLogger("rareclass").debug("%s took %.3f s", label, seconds, extra=details)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
