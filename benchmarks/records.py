"""The time to score one row of 16 mixed columns, beside one XGBClassifier() on a one-row frame."""

import json
import timeit

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from common import parse, print_header, print_row
from xgboost import XGBClassifier

import rareclass as rc

NUMBERS = ("amount", "balance", "distance", "velocity", "limit", "score", "share")
LEVELS = {"country": 40, "channel": 4, "currency": 12, "merchant": 3000, "card": 20_000}


def payments(n_rows):
    """Floats, integers, a boolean, categories, identifiers and a time, with some values missing."""
    rng = np.random.default_rng(0)
    codes = {name: rng.integers(n_levels, size=n_rows) for name, n_levels in LEVELS.items()}
    X = pd.DataFrame({name: rng.lognormal(size=n_rows) for name in NUMBERS})
    surprise = np.log(X["amount"])
    X["amount"] *= 1 + codes["card"] % 50
    X["items"] = rng.integers(1, 9, n_rows)
    X["age"] = rng.integers(18, 90, n_rows)
    X["verified"] = rng.random(n_rows) < 0.7
    for name, own in codes.items():
        X[name] = pd.Categorical(np.char.add(f"{name}-", own.astype(str)))
    X["paid_at"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        rng.integers(10**7, size=n_rows), "s"
    )
    risk = surprise + np.log(X["distance"] * X["velocity"]) / 2 + (X["paid_at"].dt.hour < 5) - 6.5
    risk += 2 * (codes["merchant"] % 20 == 0) + 2 * (codes["card"] % 30 == 0)
    risk += (codes["country"] < 5) + X["items"] / 8 - X["verified"]
    X["balance"] = X["balance"].mask(rng.random(n_rows) < 0.1)
    return X, rng.logistic(size=n_rows) < risk


def microseconds(score, inputs):
    """For one input, in the best of five passes over them all."""
    seconds = timeit.repeat(lambda: list(map(score, inputs)), number=1, repeat=5)
    return 1e6 * min(seconds) / len(inputs)


args = parse(__doc__, rows=100_000)
X, y = payments(args.rows)
model = rc.RareClassEnsemble(n_jobs=args.threads, random_state=0).fit(X, y)

# XGBoost takes no datetime, and is much slower with a category for every card. So it gets the time
# and the identifiers as numbers, and the time to make them is not counted.
prepared = X.assign(
    paid_at=X["paid_at"].dt.hour, merchant=X["merchant"].cat.codes, card=X["card"].cat.codes
)
peer = XGBClassifier(enable_categorical=True, n_jobs=args.threads).fit(prepared, y)
rows = range(100)
peer_time = microseconds(peer.predict_proba, [prepared.iloc[[row]] for row in rows])

as_text = X[: len(rows)].astype(dict.fromkeys(LEVELS, str))
inputs = {
    "Record": json.loads(as_text.to_json(orient="records", date_format="iso")),
    "pandas, with categoricals": [X.iloc[[row]] for row in rows],
    "pandas, with text": [as_text.iloc[[row]] for row in rows],
    "polars": [pl.from_pandas(as_text)[row] for row in rows],
    "Arrow": [pa.table(as_text).slice(row, 1) for row in rows],
}
print(f"{model.estimators_}\n")
print_header("One row", "predict_proba, us", "XGBClassifier(), us", "Times faster")
for name, each in inputs.items():
    own_time = microseconds(model.predict_proba, each)
    print_row(name, f"{own_time:.0f}", f"{peer_time:.0f}", f"{peer_time / own_time:.1f}")
