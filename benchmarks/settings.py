"""The rounds' default settings against their neighbours, on a folder of Parquet datasets."""

import warnings
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import datasets, parse, print_header, print_row, split, timed

import rareclass as rc
from rareclass._learners.xgboost_rounds import XGBoostLearner

CHANGES = [
    {"max_depth": 4},
    {"max_depth": 8},
    {"max_bin": 256},
    {"colsample_bynode": 1},
    {"subsample": 0.8},
    {"max_cat_threshold": 64},
    {"max_cat_to_onehot": 4096},
    {"min_child_weight": 0.1},
    {"min_child_weight": 1},
    {"n_estimators": 50, "learning_rate": 0.2},
]


def own_cuts():
    """Make each round find its own quantile cuts."""
    build = XGBoostLearner._matrix
    return patch.object(
        XGBoostLearner, "_matrix", lambda self, _, **data: build(self, None, **data)
    )


def measure(X, y, seed, params, threads):
    """Average precision, fit time, and ROC AUC when only three positives are left to train on."""
    X_train, X_test, y_train, y_test = split(X, y, seed)
    model = rc.RareClassEnsemble(
        n_estimators=10,
        estimator_params=params,
        calibration=None,
        threshold=0.5,
        random_state=seed,
        n_jobs=threads,
        verbose=False,
    )
    seconds, _ = timed(lambda: model.fit(X_train, y_train))
    precision = rc.sweep(y_test, model.mean_score(X_test)).average_precision
    model.fit(X_train, y_train, sample_weight=(y_train == 0) | (y_train.cumsum() <= 3))
    return precision, seconds, rc.sweep(y_test, model.mean_score(X_test)).roc_auc


def main():
    args = parse(__doc__, folder=Path, repeats=3)
    warnings.filterwarnings("ignore", "The rounds learned nothing")  # the table shows it as 0.5
    runs = [(X, y, seed) for _, X, y in datasets(args.folder) for seed in range(args.repeats)]
    variants = [("defaults", {}, nullcontext()), ("each round's own cuts", {}, own_cuts())]
    for change in CHANGES:
        variants.append((", ".join(f"`{k}={v}`" for k, v in change.items()), change, nullcontext()))

    print_header("Settings", "Average precision", "Fit, s", "ROC AUC from 3 positives")
    for name, params, context in variants:
        with context:
            results = [measure(*run, params, args.threads) for run in runs]
        precision, seconds, few = np.mean(results, axis=0)
        print_row(name, f"{precision:.3f}", f"{seconds:.2f}", f"{few:.3f}")


if __name__ == "__main__":
    main()
