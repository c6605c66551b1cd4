"""What a backtest takes beyond its fits and its scoring, and how often a report's intervals hold.

The rows are simulated card payments with History's columns, refitted weekly on 28 days.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import rareclass as rc
from benchmarks.common import timed
from benchmarks.logs import CARDS, card_payments

_TIMING = {"time": CARDS.clock, "every": "7D", "train": "28D", "label_delay": CARDS.label_delay}


def overheads(n_rows):
    X, y = card_payments(0, n_rows, n_cards=n_rows // 125, n_shops=n_rows // 100)
    history = rc.History(CARDS.clock, CARDS.entities, CARDS.values, label_delay=CARDS.label_delay)
    frame = history.fit_transform(X.assign(fraud=y), "fraud")
    model = rc.RareClassEnsemble(random_state=0)
    model.fit(frame[:50_000], "fraud")  # loads the libraries
    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(path := Path(folder, "payments.parquet"), row_group_size=100_000)
        for name, rows in ("pandas", frame), ("Parquet", path):
            options = _TIMING | {"entity": "card", "amount": "amount", "verbose": False}
            seconds, result = timed(lambda X=rows, o=options: rc.backtest(model, X, "fraud", **o))
            needed = sum(fit["fit_seconds"] + fit["score_seconds"] for fit in result.fits)
            yield {
                "Rows": n_rows,
                "Table": name,
                "Fits": len(result.fits),
                "Backtest, s": seconds,
                "Fits and scoring, s": needed,
                "Ratio": seconds / needed,
            }


class _Scores:
    """A classifier whose probabilities are a column."""

    classes_ = np.array([False, True])

    def __init__(self, column):
        self.column = column

    def predict_proba(self, X):
        return np.column_stack([1 - X[self.column], X[self.column]])

    def predict(self, X):
        return X[self.column].to_numpy() >= 0.3


def stolen_cards(rng, n_cards):
    """One card in 50 is stolen. Cards vary in size, and in how easy their frauds are to see."""
    card = np.repeat(np.arange(n_cards), rng.geometric(0.1, n_cards))
    y = (rng.random(n_cards) < 0.02)[card] & (rng.random(len(card)) < 0.6)
    margins = rng.normal(0, 1.3, n_cards)[card] + rng.normal(0, 0.5, len(card)) + 4 * y - 4.5
    worse = margins + rng.normal(0, 0.8, n_cards)[card]
    amount = rng.lognormal(3, 0.8, n_cards)[card]
    return pd.DataFrame(
        {"card": card, "y": y, "p": expit(margins), "q": expit(worse), "sum": amount}
    )


def intervals(frame, entity):
    report = rc.evaluate(
        _Scores("p"), frame, "y", entity=entity, amount="sum", baseline=_Scores("q")
    )
    figures = report.to_dict()
    by_name = figures["metrics"] | figures["ranking"]
    found = {
        name: tuple(by_name[name][end] for end in ("value", "low", "high"))
        for name in ("precision", "recall", "average_precision", "roc_auc")
    }
    found["money caught"] = report.money.share_caught, *report.money.share_caught_interval
    return found | {"gap in average_precision": report.differences["average_precision"]}


def coverage(n_cards, n_samples):
    rng = np.random.default_rng(0)
    truth = intervals(stolen_cards(rng, 1_000_000), None)
    samples = [stolen_cards(rng, n_cards) for _ in range(n_samples)]
    for entity in None, "card":
        found = [intervals(frame, entity) for frame in samples]
        record = {"Stolen cards": n_cards // 50, "entity": str(entity)}
        for name, (value, _, _) in truth.items():
            ends = np.array([own[name][1:] for own in found], float)
            record[name] = float(np.mean((ends[:, 0] <= value) & (value <= ends[:, 1])))
        yield record


def run(rows=2_000_000, samples=400):
    for n_rows in rows // 10, rows:
        yield from overheads(n_rows)
    for n_cards in 750, 7500:
        yield from coverage(n_cards, samples)
