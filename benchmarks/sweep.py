"""Sweep scores and pick the best F1, beside scikit-learn."""

import numpy as np
from common import parse, print_header, print_row, timed
from scipy.special import expit
from sklearn.metrics import confusion_matrix_at_thresholds

import rareclass as rc


def scikit_learn(y, scores):
    _, fp, fn, tp, thresholds = confusion_matrix_at_thresholds(y, scores)
    best = np.argmax(2 * tp / (2 * tp + fp + fn))
    return thresholds[best], tp[best], fp[best]


def rareclass(y, scores, mode, threads):
    point = rc.sweep(y, scores, mode, n_jobs=threads).best("f1")
    return point.threshold, point.tp, point.fp


def compare(name, y, scores, threads):
    peer, expected = timed(lambda: scikit_learn(y, scores), 2)
    cells = []
    # scikit-learn's sort uses one thread, so one thread is the like-for-like figure.
    for mode, jobs in ("positives", 1), ("positives", threads), ("all", 1):
        seconds, found = timed(lambda m=mode, j=jobs: rareclass(y, scores, m, j), 5)
        assert found == expected, f"{found} != {expected}"
        cells.append(f"{seconds * 1e3:.0f} ms, {peer / seconds:.0f}x")
    print_row(name, f"{peer * 1e3:,.0f} ms", *cells)


def main():
    args = parse(__doc__, rows=10_000_000)
    rng = np.random.default_rng(0)
    y = (rng.random(args.rows) < 0.002).astype(np.int64)
    noise = rng.standard_normal(args.rows)
    probabilities = expit(1.5 * (noise + 2.5 * y) - 7)

    print_header("Scores", "scikit-learn", "1 thread", f"{args.threads} threads", '"all", 1 thread')
    compare("float32 probabilities", y, probabilities.astype(np.float32), args.threads)
    compare("float64 probabilities", y, probabilities, args.threads)
    compare("float64 margins of a weak model", y, noise + 0.3 * y, args.threads)


if __name__ == "__main__":
    main()
