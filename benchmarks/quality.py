"""How good the default threshold and probabilities are, on a folder of Parquet datasets."""

from pathlib import Path

import numpy as np
from common import datasets, parse, print_header, print_row, split

import rareclass as rc


def measure(X, y, seed, threads):
    X_train, X_test, y_train, y_test = split(X, y, seed)
    model = rc.RareClassEnsemble(random_state=seed, n_jobs=threads, verbose=False)
    p = model.fit(X_train, y_train).predict_proba(X_test)[:, 1]
    counts = rc.sweep(y_test, p)
    f1 = rc.confusion(y_test, p, model.threshold_).metric("f1")
    return f1, counts.best("f1").value, p.mean() / y_test.mean(), counts.average_precision


def report(name, f1, ceiling, rate, precision):
    print_row(
        name,
        f"{f1:.3f}",
        f"{ceiling:.3f}",
        f"{f1 / ceiling:.1%}",
        f"{rate:.2f}",
        f"{precision:.3f}",
    )


def main():
    args = parse(__doc__, folder=Path, repeats=5)
    print_header(
        "Dataset", "Test F1", "Ceiling", "Share", "Predicted / observed rate", "Average precision"
    )
    rows = []
    for name, X, y in datasets(args.folder):
        rows.append(np.mean([measure(X, y, s, args.threads) for s in range(args.repeats)], axis=0))
        report(name, *rows[-1])
    report("Mean", *np.mean(rows, axis=0))


if __name__ == "__main__":
    main()
