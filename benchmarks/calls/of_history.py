"""A history's calls. `python -m benchmarks history-speed` has them beside polars."""

import io
import tempfile
from functools import partial
from pathlib import Path

import rareclass as rc
from benchmarks.calls.call import Call, of
from benchmarks.calls.containers import ALL, ONE, Dask, Parquet

_on_logs = partial(Call, takes=ALL, kinds=("mixed",))
_LONG_BEFORE = {"time": "2024-12-31", "identifier": "i", "text": "t", "amount": 1.0}


def new_history():
    return rc.History("time", ["identifier", "text"], "amount", label_delay="7D")


def giving_columns(method):
    """The history has had one earlier row."""

    def work(given):
        call = getattr(new_history().fit(_LONG_BEFORE), method)
        if not isinstance(given.container, Parquet) or isinstance(given.container, Dask):
            return call(given.X, given.y)
        with tempfile.TemporaryDirectory() as folder:
            return call(given.X, given.y, out=Path(folder, "result")) is not None

    return of(work)


def fitted(given):
    return new_history().fit(given.X, given.y)


CALLS = [
    *(_on_logs(f"History.{each}", giving_columns(each)) for each in ("fit_transform", "update")),
    _on_logs("History.save", of(lambda given: given.kept(fitted).save(io.BytesIO())), takes=ONE),
]
