"""The cost of a bootstrap, and how often a promised bound fails on new rows."""

import numpy as np
from common import parse, print_header, print_row, timed
from scipy.stats import norm
from sklearn.metrics import precision_recall_curve

import rareclass as rc

SEPARATION, PREVALENCE = 2.5, 0.01


def binormal(rng, n_rows, prevalence):
    y = rng.random(n_rows) < prevalence
    return y, rng.normal(size=n_rows) + SEPARATION * y


def bootstrap(rng, n_rows):
    print_header("Positives", "Sweep and 1,000 resamples, s", "One scikit-learn curve, s", "Curves")
    for prevalence in 0.002, 0.05:
        y, scores = binormal(rng, n_rows, prevalence)
        ours, found = timed(lambda y=y, s=scores: rc.sweep(y, s, n_jobs=1).bootstrap("f1", 1000))
        theirs, (precision, recall, _) = timed(lambda y=y, s=scores: precision_recall_curve(y, s))
        f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-300)
        assert np.isclose(found.point.value, f1.max())
        print_row(f"{prevalence:.1%}", f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}")


def truth(threshold):
    recall, fpr = norm.sf(threshold - SEPARATION), norm.sf(threshold)
    precision = PREVALENCE * recall / (PREVALENCE * recall + (1 - PREVALENCE) * fpr)
    return {"min_precision": precision, "min_recall": recall, "max_fpr": fpr}


def coverage(rng, trials):
    print_header(
        "Bound", "Events", "Fails without", "Fails at 0.95", "Cannot certify", "True value"
    )
    bounds = ("recall", "min_precision", 0.3), ("specificity", "min_recall", 0.8)
    for metric, name, level in *bounds, ("recall", "max_fpr", 0.01):
        for n_events in 50, 1000:
            found = {None: [], 0.95: []}
            for _ in range(trials):
                counts = rc.sweep(*binormal(rng, int(n_events / PREVALENCE), PREVALENCE))
                for confidence, values in found.items():
                    goal = rc.Objective(metric, confidence=confidence, **{name: level})
                    try:
                        values.append(truth(counts.best(goal).threshold)[name])
                    except ValueError:
                        values.append(np.nan)
            plain, sure = map(np.array, found.values())
            sign = 1 if "min" in name else -1
            shares = *(sign * v < sign * level for v in (plain, sure)), np.isnan(sure)
            cells = (f"{share.mean():.1%}" for share in shares)
            print_row(f"`{name}={level}`", f"{n_events:,}", *cells, f"{np.nanmean(sure):.3g}")


def main():
    args = parse(__doc__, rows=10_000_000, trials=2000)
    bootstrap(np.random.default_rng(0), args.rows)
    print()
    coverage(np.random.default_rng(0), args.trials)


if __name__ == "__main__":
    main()
