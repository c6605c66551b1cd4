"""The default on large tables, beside one booster with nothing set on all their rows.

The peers are given ready codes in place of text and dates, and are not charged for making them.
--scale multiplies the rows of the long tables and the columns of the wide one.
"""

import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from lightgbm import LGBMClassifier
from xgboost import XGBClassifier

import rareclass as rc
from benchmarks.common import synthetic, timed
from benchmarks.logs import wide_payments
from benchmarks.studies.peers import with_codes


def default():
    return rc.RareClassEnsemble(random_state=0, verbose=False)


def precision(model, X, y):
    return rc.sweep(y, model.predict_proba(X)[:, 1]).average_precision


def row(work, seconds, peer, peer_seconds, precisions=(None, None)):
    return {
        "Work": work,
        "Seconds": seconds,
        "Peer": peer,
        "Its seconds": peer_seconds,
        "Faster by": peer_seconds / seconds,
        "Average precision": precisions[0],
        "The peer's": precisions[1],
    }


def payments(n_rows):
    """The models are tested on a fifth as many later rows."""
    X, y = wide_payments(n_rows + n_rows // 5)
    codes = with_codes(X)
    train = slice(n_rows)
    later = slice(n_rows, None)
    fit, model = timed(lambda: default().fit(X[train], y[train]), 2)
    lightgbm_fit, lightgbm = timed(lambda: LGBMClassifier(verbose=-1).fit(codes[train], y[train]))
    precisions = precision(model, X[later], y[later]), precision(lightgbm, codes[later], y[later])
    yield row(f"Fit {n_rows:,} payments", fit, "`LGBMClassifier()`", lightgbm_fit, precisions)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "payments.parquet")
        X[train].assign(label=y[train]).to_parquet(path)
        reading, _ = timed(lambda: len(pq.read_table(path)), 2)
        from_file, _ = timed(lambda: default().fit(path, "label"), 2)
    yield row("The same from Parquet", from_file, "That fit, and pyarrow's reading", fit + reading)

    xgboost = XGBClassifier().fit(codes[train], y[train])
    score, _ = timed(lambda: model.predict_proba(X[train]), 3)
    xgboost_score, _ = timed(lambda: xgboost.predict_proba(codes[train]), 3)
    precisions = precisions[0], precision(xgboost, codes[later], y[later])
    yield row("Score them", score, "`XGBClassifier()`", xgboost_score, precisions)


def numbers(n_rows, n_columns, prevalence, n_new):
    X, y = synthetic(n_rows, prevalence, n_columns)
    X_new, y_new = synthetic(n_new, prevalence, n_columns, seed=1)
    fit, model = timed(lambda: default().fit(X, y), 2)
    xgboost_fit, xgboost = timed(lambda: XGBClassifier().fit(X, y))
    precisions = precision(model, X_new, y_new), precision(xgboost, X_new, y_new)
    work = f"Fit {n_rows:,} x {n_columns:,} numbers"
    yield row(work, fit, "`XGBClassifier()`", xgboost_fit, precisions)
    score, _ = timed(lambda: model.predict_proba(X_new), 3)
    xgboost_score, _ = timed(lambda: xgboost.predict_proba(X_new), 3)
    yield row(f"Score {n_new:,} of them", score, "`XGBClassifier()`", xgboost_score)


def run(scale=1.0):
    yield from payments(int(5_000_000 * scale))
    yield from numbers(int(20_000_000 * scale), 30, 0.0005, int(5_000_000 * scale))
    yield from numbers(3000, max(12, int(5000 * scale)), 0.05, 10_000)
