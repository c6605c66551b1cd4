"""A part may have a billion rows. Work that needs more than a mask of them goes a run at a time."""

from __future__ import annotations

from rareclass._backend import Backend, runs

_RUN_ROWS = 1 << 20
_GPU_RUN_ROWS = 1 << 25


def long_runs(backend: Backend, n_rows: int) -> list[slice]:
    return runs(n_rows, _RUN_ROWS if backend.device == "cpu" else _GPU_RUN_ROWS)
