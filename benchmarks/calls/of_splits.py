"""Calls that choose rows: splits, experiments and samplers."""

from collections import deque
from functools import partial
from importlib.util import find_spec

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    StratifiedShuffleSplit,
    TimeSeriesSplit,
    cross_validate,
    train_test_split,
)
from sklearn.utils import _safe_indexing  # public in scikit-learn's docs, despite its name

import rareclass as rc
from benchmarks.calls.call import Call, of
from benchmarks.calls.containers import FRAMES, IN_MEMORY, SOURCES
from benchmarks.calls.inputs import new_model
from benchmarks.common import BARE

_choosing = partial(Call, least_rows=1000, keeps_container=True)
_splitting = partial(Call, kinds=("vector",), least_rows=1000)
_SCORING = ("average_precision", "roc_auc", "f1", "precision", "recall")
_TWO_SPLITS = StratifiedShuffleSplit(2, test_size=1 / 3, random_state=0)
_GROWN_TO = 0.1


def parts(given, *sides):
    return [_safe_indexing(each, rows) for each in (given.X, given.y) for rows in sides]


def split_in_time(given):
    time = given.container.read_vector(given.time)
    is_late = time >= np.quantile(time, 2 / 3)
    return parts(given, np.flatnonzero(~is_late), np.flatnonzero(is_late))


def split_groups(given):
    splitter = GroupShuffleSplit(1, test_size=1 / 3, random_state=0)
    group = given.container.read_vector(given.group)
    return parts(given, *next(splitter.split(group, groups=group)))


def use_up(folds):
    deque(folds, maxlen=0)


def folds_in_time(given):
    order = np.argsort(given.time, kind="stable")
    folds = TimeSeriesSplit(5).split(order)
    use_up((order[train], order[test]) for train, test in folds)


def light_model(n_rounds=1):
    """An experiment's time should be its own, and not mostly that of the models."""
    params = {"n_estimators": 10}
    return new_model(sampler="uniform", n_estimators=n_rounds, estimator_params=params, **BARE)


def validated(given, models, cv):
    y = given.table.y
    return [cross_validate(model, given.X, y, cv=cv, scoring=_SCORING) for model in models]


def peer_sampler(name):
    from imblearn import over_sampling, pipeline, under_sampling

    under = under_sampling.RandomUnderSampler(random_state=0)
    smote = over_sampling.SMOTE(sampling_strategy=_GROWN_TO, random_state=0)
    return {
        "RandomUnderSampler": under,
        "RandomOverSampler": over_sampling.RandomOverSampler(sampling_strategy=_GROWN_TO),
        "SMOTE": smote,
        "CombinedSampler": pipeline.make_pipeline(smote, under),
    }[name]


def sampler_calls(name, *settings):
    def ours(method, given):
        sampler = getattr(rc.sampling, name)(*settings, random_state=0)
        return partial(getattr(sampler, method), given.X, given.y)

    def theirs(method, given):
        without_gaps = np.nan_to_num(given.X)  # which its SMOTE refuses
        return partial(getattr(peer_sampler(name), method), without_gaps, given.y)

    is_random = name.startswith("Random")
    takes = {key: each for key, each in IN_MEMORY.items() if is_random or key != "sparse"}
    for method in "fit_resample", "fit":
        peers = {"imbalanced-learn": partial(theirs, method)} if find_spec("imblearn") else {}
        yield Call(f"{name}.{method}", partial(ours, method), peers, takes, least_rows=1000)


def replayed(given):
    options = {"time": "time", "every": "1q", "entity": "identifier", "amount": "amount"}
    return rc.backtest(light_model(), given.X, given.y, **options, verbose=False)


def two_models():
    return {"one round": light_model(1), "two rounds": light_model(2)}


CALLS = [
    _choosing(
        "holdout",
        of(lambda g: rc.holdout(g.X, g.y, random_state=0)),
        {"scikit-learn": of(lambda g: train_test_split(g.X, g.y, test_size=1 / 3, stratify=g.y))},
    ),
    _choosing(
        "holdout, time",
        of(lambda g: rc.holdout(g.X, g.y, time=g.time)),
        {"NumPy and scikit-learn": of(split_in_time)},
    ),
    _choosing(
        "holdout, groups",
        of(lambda g: rc.holdout(g.X, g.y, groups=g.group, random_state=0)),
        {"scikit-learn": of(split_groups)},
    ),
    _splitting(
        "TimeSplit.split",
        of(lambda g: use_up(rc.TimeSplit(g.time).split(g.y, g.y))),
        {"NumPy and scikit-learn": of(folds_in_time)},
        reads=("time",),
    ),
    _splitting(
        "GroupSplit.split",
        of(lambda g: use_up(rc.GroupSplit(g.group, random_state=0).split(g.y, g.y))),
        {"scikit-learn": of(lambda g: use_up(GroupKFold().split(g.y, groups=g.group)))},
        reads=("group",),
    ),
    _choosing(
        "cross_validate",
        of(lambda g: rc.cross_validate(light_model(), g.X, g.y, 3, random_state=0, verbose=False)),
        {"scikit-learn": of(lambda g: validated(g, [light_model()], 3))},
        most_rows=1_000_000,
    ),
    _choosing(
        "compare",
        of(lambda g: rc.compare(two_models(), g.X, g.y, 2, random_state=0, verbose=False)),
        {"scikit-learn": of(lambda g: validated(g, two_models().values(), _TWO_SPLITS))},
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
    *sampler_calls("RandomUnderSampler"),
    *sampler_calls("RandomOverSampler", _GROWN_TO),
    *sampler_calls("SMOTE", _GROWN_TO),
    *sampler_calls("CombinedSampler"),
]
