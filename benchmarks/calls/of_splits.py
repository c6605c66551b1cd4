"""Calls that choose rows: splits, experiments and samplers."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from sklearn.model_selection import (
    cross_validate,
)
from sklearn.utils import _safe_indexing  # public in scikit-learn's docs, despite its name

import rareclass as rc
from benchmarks.calls.call import Call, of
from benchmarks.calls.containers import FRAMES, IN_MEMORY, SOURCES
from benchmarks.calls.inputs import new_model
from benchmarks.common import BARE

_choosing = partial(Call, least_rows=1000, keeps_container=True)
_SCORING = ("average_precision", "roc_auc", "f1", "precision", "recall")
_GROWN_TO = 0.1


def parts(given, *sides):
    return [_safe_indexing(each, rows) for each in (given.X, given.y) for rows in sides]


def split_in_time(given):
    time = given.container.read_vector(given.time)
    is_late = time >= np.quantile(time, 2 / 3)
    return parts(given, np.flatnonzero(~is_late), np.flatnonzero(is_late))


def light_model(n_rounds=1):
    """An experiment's time should be its own, and not mostly that of the models."""
    params = {"n_estimators": 10}
    return new_model(sampler="uniform", n_estimators=n_rounds, estimator_params=params, **BARE)


def validated(given, models, cv):
    y = given.table.y
    return [cross_validate(model, given.X, y, cv=cv, scoring=_SCORING) for model in models]


def peer_sampler(name):
    from imblearn import over_sampling, under_sampling

    return {
        "RandomUnderSampler": under_sampling.RandomUnderSampler(random_state=0),
        "RandomOverSampler": over_sampling.RandomOverSampler(sampling_strategy=_GROWN_TO),
        "SMOTE": over_sampling.SMOTE(sampling_strategy=_GROWN_TO, random_state=0),
    }[name]


def sampler_call(name, *settings):
    def ours(given):
        sampler = getattr(rc.sampling, name)(*settings, random_state=0)
        return partial(sampler.fit_resample, given.X, given.y)

    def theirs(given):
        without_gaps = np.nan_to_num(given.X)  # which its SMOTE refuses
        return partial(peer_sampler(name).fit_resample, without_gaps, given.y)

    peers = {"imbalanced-learn": theirs} if find_spec("imblearn") else {}
    takes = FRAMES | {"numpy": IN_MEMORY["numpy"]}
    return Call(f"{name}.fit_resample", ours, peers, takes, least_rows=1000)


def replayed(given):
    options = {"time": "time", "every": "1q", "entity": "identifier", "amount": "amount"}
    return rc.backtest(light_model(), given.X, given.y, **options, verbose=False)


CALLS = [
    _choosing(
        "holdout, time",
        of(lambda g: rc.holdout(g.X, g.y, time=g.time)),
        {"NumPy and scikit-learn": of(split_in_time)},
    ),
    _choosing(
        "cross_validate",
        of(lambda g: rc.cross_validate(light_model(), g.X, g.y, 3, random_state=0, verbose=False)),
        {"scikit-learn": of(lambda g: validated(g, [light_model()], 3))},
        most_rows=1_000_000,
    ),
    Call(
        "backtest",
        of(replayed),
        takes=FRAMES | {name: SOURCES[name] for name in ("parquet", "dataset", "lazyframe")},
        kinds=("mixed",),
        least_rows=1000,
        most_rows=1_000_000,
    ),
    sampler_call("RandomUnderSampler"),
    sampler_call("RandomOverSampler", _GROWN_TO),
    sampler_call("SMOTE", _GROWN_TO),
]
