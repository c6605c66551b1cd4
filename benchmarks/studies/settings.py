"""The defaults against their neighbours, one change at a time, on a folder of Parquet datasets."""

import warnings
from time import process_time

import numpy as np

import rareclass as rc
from benchmarks.common import BARE, datasets, split

OF_THE_DEFAULT = [
    {},
    {"n_estimators": 2},
    {"n_estimators": 8},
    {"sampling_strategy": 0.2},
    {"sampler": "hard"},
    {"sampler": "hard", "estimator_params": {"max_depth": 4}},
    {"estimator": "xgboost"},
]
OF_THE_TREES = [
    {},
    {"max_depth": 4},
    {"max_depth": 8},
    {"max_bin": 256},
    {"colsample_bynode": 1},
    {"subsample": 0.8},
    {"min_child_weight": 1},
    {"n_estimators": 50, "learning_rate": 0.2},
]


def measure(X, y, seed, n_positives=None, **settings):
    """Average precision, ROC AUC, and the fit's processor time."""
    X_train, X_test, y_train, y_test = split(X, y, seed)
    model = rc.RareClassEnsemble(random_state=seed, verbose=False, **BARE | settings)
    is_kept = n_positives and (y_train == 0) | (y_train.cumsum() <= n_positives)
    start = process_time()
    model.fit(X_train, y_train, sample_weight=is_kept)
    seconds = process_time() - start
    counts = rc.sweep(y_test, model.mean_score(X_test))
    return counts.average_precision, counts.roc_auc, seconds


def written(change):
    return ", ".join(f"`{name}={value!r}`" for name, value in change.items()) or "None"


def run(folder, splits=2):
    warnings.filterwarnings("ignore", "The rounds learned nothing")  # the table shows it as 0.5
    runs = [(X, y, seed) for _, X, y in datasets(folder) for seed in range(splits)]

    def means(**settings):
        return np.mean([measure(*each, **settings) for each in runs], axis=0)

    for change in OF_THE_DEFAULT:
        precision, _, seconds = means(calibration="sigmoid", threshold="f1", **change)
        found = {"Average precision": precision, "Fit, core-seconds": seconds}
        yield {"Change to the default": written(change), **found}

    for change in OF_THE_TREES:
        settings = {"n_estimators": 10, "estimator_params": change}
        precision, _, seconds = means(**settings)
        _, from_few, _ = means(n_positives=3, **settings)
        found = {"Average precision": precision, "Fit, core-seconds": seconds}
        yield {
            "Change to the trees": written(change),
            **found,
            "ROC AUC from 3 positives": from_few,
        }
