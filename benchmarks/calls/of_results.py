"""Calls that take no rows: importing, saving and loading."""

import io
import pickle
import subprocess
import sys
from functools import partial

import rareclass as rc
from benchmarks.calls.call import Call, of, with_each_booster
from benchmarks.calls.containers import ONE

_ROWS = 100_000
_without_rows = partial(
    Call, takes=ONE, kinds=("mixed",), reads=(), least_rows=_ROWS, most_rows=_ROWS
)


def saved(model):
    model.save(file := io.BytesIO())
    return file.getvalue()


def booster_saving(name, given):
    return partial(pickle.dumps, given.booster(name))


def booster_loading(name, given):
    return partial(pickle.loads, pickle.dumps(given.booster(name)))


def in_new_python(statement):
    return lambda given: partial(subprocess.run, [sys.executable, "-c", statement], check=True)


def loading(given):
    contents = saved(given.model)
    return lambda: rc.load(io.BytesIO(contents))


CALLS = [
    _without_rows("import", in_new_python("import rareclass"), floor=in_new_python("pass")),
    _without_rows(
        "import, and use the ensemble",
        in_new_python("from rareclass import RareClassEnsemble"),
        floor=in_new_python("import sklearn.base"),
    ),
    _without_rows(
        "RareClassEnsemble.save", of(lambda g: saved(g.model)), with_each_booster(booster_saving)
    ),
    _without_rows("load", loading, with_each_booster(booster_loading)),
]
