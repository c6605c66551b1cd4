"""The time and the memory of a default fit, and of scoring, with millions of identifiers."""

import io
import tracemalloc

import numpy as np
import pandas as pd
from common import parse, print_header, print_row, timed

import rareclass as rc


def payments(n_rows, n_cards):
    """Cards differ in risk, and an amount is risky if it is large for its card."""
    rng = np.random.default_rng(0)
    card = rng.integers(n_cards, size=n_rows)
    surprise = rng.normal(size=n_rows)
    X = pd.DataFrame({"card": card, "amount": np.exp(card % 7 + surprise / 2)})
    X["x"] = rng.normal(size=n_rows)
    return X, rng.logistic(size=n_rows) < 4 * (card % 101 == 0) + surprise + X["x"] - 8


args = parse(__doc__, rows=5_000_000, cards=2_300_000, only="", memory=0)
X, y = payments(args.rows, args.cards)
print(f"{len(X):,} rows, {X['card'].nunique():,} cards, {y.sum():,} events\n")
columns = {
    "none": lambda: X["card"] * 0,
    "text": lambda: "card-" + X["card"].astype(str),
    "integers": lambda: X["card"].astype("category"),
}
print_header("Cards", "Fit, s", "Score, s", "Fit's peak, MB", "File, MB", "Average precision")
for name in [args.only] if args.only else columns:
    table = X.assign(card=columns[name]())
    model = rc.RareClassEnsemble(n_jobs=args.threads, random_state=0)
    if args.memory:  # tracing slows the fit
        tracemalloc.start()
    fit_time, _ = timed(lambda model=model, table=table: model.fit(table, y))
    peak = f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}" if args.memory else ""
    tracemalloc.stop()
    score_time, _ = timed(lambda model=model, table=table: model.predict_proba(table))
    model.save(file := io.BytesIO())
    quality = f"{model.validation_.average_precision:.3f}"
    print_row(
        name, f"{fit_time:.1f}", f"{score_time:.2f}", peak, f"{file.tell() / 1e6:.0f}", quality
    )
