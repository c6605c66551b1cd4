"""`explain` beside XGBoost's pred_contribs on the same trees.

rareclass starts from the user's table or record. XGBoost has its boosters and matrix ready.
"""

import json

import numpy as np
import pandas as pd
import xgboost as xgb
from common import parse, print_header, print_row, read_dataset, synthetic, timed

import rareclass as rc

N_EXPLAINED = 1000


def payments(n_rows):
    """16 mixed columns with gaps: numbers, categories, an identifier and a time."""
    X, y = synthetic(n_rows, prevalence=0.01, n_features=16)
    frame = pd.DataFrame(X.astype(np.float64)).add_prefix("x")
    for name, n_levels in {"x3": 12, "x4": 5, "x5": 8, "x6": 300}.items():
        codes = pd.qcut(frame[name], n_levels, labels=False)
        frame[name] = "level " + codes.astype(str)
    frame["x7"] = (3 * frame["x7"]).round().astype(int)
    frame["x15"] = pd.to_datetime(1.7e9 + (1e6 * frame["x15"]).round(), unit="s")
    for name in "x1", "x4", "x9":
        frame[name] = frame[name].mask(np.random.default_rng(0).random(n_rows) < 0.05)
    return frame, y


class Peer:
    """The model's rounds in XGBoost, and some rows as they read them."""

    def __init__(self, model, rows, n_threads):
        self.boosters = [one.to_xgboost() for one in model.estimators_]
        for booster in self.boosters:
            booster.set_param({"nthread": n_threads})
        types = self.boosters[0].feature_types
        features = model.estimators_[0].encode(rows)
        self.matrix = xgb.DMatrix(features, feature_types=types, enable_categorical=True)
        self.columns_of_feature = model._fitted().predictor.schema.columns_of_feature

    def explain(self):
        return [booster.predict(self.matrix, pred_contribs=True) for booster in self.boosters]

    def by_column(self, values, n_columns):
        mean = np.mean(values, axis=0, dtype=np.float64)
        sums = np.zeros((len(mean), n_columns))
        for feature, columns in enumerate(self.columns_of_feature):
            sums[:, list(columns)] += mean[:, [feature]] / len(columns)
        return sums


def compare(name, model, given, peer, repeats):
    theirs, values = timed(peer.explain, repeats)
    ours, explanation = timed(lambda: model.explain(given), 10 * repeats)
    expected = peer.by_column(values, len(explanation.columns))
    error = np.abs(explanation.contributions - expected).max()
    assert error < 1e-4, f"{name}: the values differ by {error}"
    times = f"{1000 * ours:.3g}", f"{1000 * theirs:,.4g}"
    print_row(name, *times, f"{theirs / ours:.1f}x", f"{error:.0e}")


def main():
    args = parse(__doc__, rows=100_000, dataset="")
    tables = {"16 mixed columns": payments(args.rows)}
    X, y = synthetic(args.rows, prevalence=0.01)
    tables["30 numbers"] = pd.DataFrame(X).add_prefix("x"), y
    if args.dataset:
        tables = {"the dataset": read_dataset(args.dataset)}

    print_header("Work", "rareclass, ms", "XGBoost, ms", "Speed-up", "Largest difference")
    for name, (X, y) in tables.items():
        model = rc.RareClassEnsemble(random_state=0, verbose=False, n_jobs=args.threads).fit(X, y)
        rows = X.sample(N_EXPLAINED, random_state=0)
        compare(f"1,000 rows of {name}", model, rows, Peer(model, rows, args.threads), 2)
        text = rows[:1].to_json(orient="records", date_format="iso", double_precision=15)
        (record,) = json.loads(text)
        compare(f"One record of {name}", model, record, Peer(model, rows[:1], 1), 50)


if __name__ == "__main__":
    main()
