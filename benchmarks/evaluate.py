"""A report by segment and period, beside the scoring of its rows; its page; and reliability."""

import numpy as np
import pandas as pd
from common import parse, print_header, print_row, synthetic, timed
from scipy.special import expit
from sklearn.calibration import calibration_curve

import rareclass as rc

N_SEGMENTS = 50
TRAINING_ROWS = 500_000


def reports(n_rows, prevalence, threads):
    X, y = synthetic(n_rows + TRAINING_ROWS, prevalence)
    model = rc.RareClassEnsemble(random_state=0, n_jobs=threads, verbose=False)
    model.fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS])
    X = X[TRAINING_ROWS:]
    y = y[TRAINING_ROWS:]

    rng = np.random.default_rng(1)
    numbers = rng.integers(N_SEGMENTS, size=n_rows)
    categories = pd.Series(pd.Categorical.from_codes(numbers, [f"#{k}" for k in range(N_SEGMENTS)]))
    time = np.datetime64("2025-01-01") + rng.integers(365 * 86_400, size=n_rows).astype("m8[s]")
    cases = {"No segments or periods": {}}
    for kind, by in (
        ("integers", numbers),
        ("categories", categories),
        ("text", categories.astype(str)),
    ):
        cases[f"50 segments as {kind}, and 12 months"] = {"by": by, "time": time, "freq": "1mo"}

    scoring, p = timed(lambda: model.predict_proba(X)[:, 1], 2)
    print_header(f"`evaluate` of {n_rows:,} rows", "Seconds", "Times the scoring")
    print_row("`predict_proba` alone", f"{scoring:.2f}", "1")
    for name, options in cases.items():
        seconds, report = timed(lambda options=options: rc.evaluate(model, X, y, **options), 2)
        assert report.point.tp == y[p >= model.threshold_].sum()
        print_row(name, f"{seconds:.2f}", f"{seconds / scoring:.2f}")
    seconds, page = timed(report.to_html)
    print(f"\nThe last one's page, with {page.count('<img')} charts, takes {seconds:.3f} s.\n")

    day = time.astype("M8[D]")
    seconds, flags = timed(lambda: rc.top_alerts(p, 20, by=day), 2)
    peer, ranks = timed(lambda: pd.Series(p).groupby(day).rank(method="first", ascending=False))
    assert np.array_equal(flags, ranks <= 20)
    print(f"`top_alerts`, 20 a day, takes {seconds:.2f} s, and pandas' ranks {peer:.2f} s.\n")


def reliability(n_rows):
    rng = np.random.default_rng(0)
    p = expit(1.5 * rng.standard_normal(n_rows) - 7)
    y = rng.random(n_rows) < p
    seconds, table = timed(lambda: rc.reliability(y, p), 2)
    peer, _ = timed(lambda: calibration_curve(y, p, n_bins=10))
    assert table.events.sum() == y.sum()
    print_header(f"A reliability table of {n_rows:,} rows", "Seconds")
    print_row("`reliability`", f"{seconds:.2f}")
    print_row("scikit-learn's `calibration_curve`", f"{peer:.2f}")


def main():
    args = parse(__doc__, rows=10_000_000, prevalence=0.005, reliability_rows=100_000_000)
    if args.rows:
        reports(args.rows, args.prevalence, args.threads)
    if args.reliability_rows:
        reliability(args.reliability_rows)


if __name__ == "__main__":
    main()
