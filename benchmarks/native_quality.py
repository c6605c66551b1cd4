"""Native rounds beside XGBoost rounds on the same splits and rows, on Parquet datasets."""

from pathlib import Path

import numpy as np
from common import BARE, datasets, parse, print_header, print_row, split, timed

import rareclass as rc


def measure(X, y, seed, threads):
    """Each learner's average precision and fit time."""
    X_train, X_test, y_train, y_test = split(X, y, seed)
    for name in "xgboost", "native":
        model = rc.RareClassEnsemble(name, random_state=seed, n_jobs=threads, **BARE)
        seconds, _ = timed(lambda model=model: model.fit(X_train, y_train))
        yield rc.sweep(y_test, model.mean_score(X_test)).average_precision, seconds


def report(name, runs):
    (theirs, ours), (their_time, our_time) = runs.T
    error = np.std(ours - theirs, ddof=1) / np.sqrt(len(runs))
    difference = f"{np.mean(ours - theirs):+.4f} ± {error:.4f}"
    faster = f"{their_time.sum() / our_time.sum():.1f}x"
    print_row(name, f"{theirs.mean():.3f}", f"{ours.mean():.3f}", difference, faster)


def main():
    args = parse(__doc__, folder=Path, repeats=10)
    print_header("Average precision", "XGBoost", "Native", "Difference", "Fit is faster by")
    results = []
    for name, X, y in datasets(args.folder):
        runs = [list(measure(X, y, seed, args.threads)) for seed in range(args.repeats)]
        results.append(np.array(runs))
        report(name, results[-1])
    report("Mean", np.mean(results, axis=0))


if __name__ == "__main__":
    main()
