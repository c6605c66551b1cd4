"""Hard sampling beside uniform sampling and one XGBoost on all rows, on Parquet datasets."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import BARE, datasets, parse, print_header, print_row, split, timed
from xgboost import XGBClassifier

import rareclass as rc
from rareclass._fit import hard
from rareclass._learners.xgboost_params import DEFAULTS, HARD_DEFAULTS

HARD = {"sampler": "hard", "sampling_strategy": 0.2}
VARIANTS = {  # the ensemble's settings, and the sampler's constants
    "The defaults for `hard`, at 1:5": ({}, {}),
    "Uniform, 1:5, depth 8": ({"sampler": "uniform", "estimator_params": HARD_DEFAULTS}, {}),
    "1:2": ({"sampling_strategy": 0.5}, {}),
    "1:10": ({"sampling_strategy": 0.1}, {}),
    "Depth 6": ({"estimator_params": {"max_depth": 6}}, {}),
    "Depth 10": ({"estimator_params": {"max_depth": 10}}, {}),
    "One pilot round": ({}, {"PILOT_ROUNDS": 1}),
    "Pilots of depth 3": ({}, {"PILOT_PARAMS": {"max_depth": 3}}),
    "Half of the draw uniform": ({}, {"UNIFORM_SHARE": 0.5}),
}


def measure(make, splits):
    """Average precision, log loss over the base rate's, predicted over observed, and seconds."""
    for seed, (X_train, X_test, y_train, y_test) in enumerate(splits):
        seconds, model = timed(lambda s=seed, X=X_train, y=y_train: make(random_state=s).fit(X, y))
        p, rate = model.predict_proba(X_test)[:, 1], y_test.mean()
        loss = rc.log_loss(y_test, p) / rc.log_loss(y_test, np.full(len(p), rate))
        yield rc.sweep(y_test, p).average_precision, loss, p.mean() / rate, seconds


def compare(data, threads):
    single = {"enable_categorical": True, "n_jobs": threads}
    ours = {"n_jobs": threads, "verbose": False}
    models = {
        "`XGBClassifier()`": lambda **seed: XGBClassifier(**single, **seed),
        "XGBoost, the hard rounds' settings": lambda **seed: XGBClassifier(
            **DEFAULTS | HARD_DEFAULTS, **single, **seed
        ),
        "Default ensemble": lambda **seed: rc.RareClassEnsemble(**ours, **seed),
        "Hard, 1:5": lambda **seed: rc.RareClassEnsemble(**HARD, **ours, **seed),
    }
    print_header("Average precision", *models)
    results = []
    for name, splits in data.items():
        results.append([np.mean(list(measure(make, splits)), axis=0) for make in models.values()])
        print_row(name, *(f"{precision:.3f}" for precision, *_ in results[-1]))
    precision, loss, rate, seconds = np.transpose(results)
    print_row("Mean", *(f"{value:.4f}" for value in precision.mean(axis=1)))
    print_row("Log loss / the base rate's", *(f"{value:.3f}" for value in loss.mean(axis=1)))
    print_row(
        "Predicted / observed rate", *(f"{min(each):.2f} to {max(each):.2f}" for each in rate)
    )
    print_row("Fit, s", *(f"{value:.1f}" for value in seconds.mean(axis=1)))


def vary(data, threads):
    print_header("Native rounds, no cross-fitting", "Average precision", "Fit, s")
    for name, (settings, constants) in VARIANTS.items():
        options = HARD | BARE | settings | {"n_jobs": threads}

        def make(options=options, **seed):
            return rc.RareClassEnsemble("native", **options, **seed)

        with patch.dict(vars(hard), constants):
            runs = [run for splits in data.values() for run in measure(make, splits)]
        precision, _, _, seconds = np.mean(runs, axis=0)
        print_row(name, f"{precision:.4f}", f"{seconds:.2f}")


def main():
    args = parse(__doc__, folder=Path, repeats=5)
    seeds = range(args.repeats)
    data = {name: [split(X, y, seed) for seed in seeds] for name, X, y in datasets(args.folder)}
    compare(data, args.threads)
    print()
    vary(data, args.threads)


if __name__ == "__main__":
    main()
