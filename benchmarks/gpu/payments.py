"""The job that users have: a cuDF frame with two identifiers and a clock, and then a report.

The payments are simulated. A card has about 100 of them, and a shop about 2,000.
"""

from functools import partial

import cudf
import cupy as cp
import numpy as np

import rareclass as rc
from benchmarks.gpu.common import (
    HAS_XGBOOST,
    TREES,
    Sizes,
    on_gpu,
    peak_memory,
    run_each,
    timed_fit,
)

_YEAR = 365 * 86_400  # seconds


def payments(sizes, rows_at_full_scale):
    """Fraud is large for its card, and half of it is at one shop in fifty."""
    numbers, is_fraud = sizes.table(rows_at_full_scale, least_prevalence=0.001, n_features=12)
    n_rows = len(is_fraud)
    rng = cp.random.default_rng(1)

    def draw(n_levels):
        return (rng.random(n_rows) * max(n_levels, 100)).astype(np.int32)

    card = draw(n_rows // 100)
    shop = draw(n_rows // 2000)
    shop = cp.where(is_fraud & (rng.random(n_rows) < 0.5), shop - shop % 50, shop)
    log_amount = 3 + 2 * cp.sin(card) + is_fraud + 0.3 * rng.standard_normal(n_rows)
    columns = {
        "card": cudf.Series(card).astype(str),
        "shop": cudf.Series(shop).astype("category"),
        "paid_at": cudf.Series(cp.arange(n_rows) * _YEAR // n_rows).astype("datetime64[s]"),
        "amount": cp.exp(log_amount).astype(np.float32),
        "fraud": is_fraud,
    }
    others = {f"x{j}": cp.ascontiguousarray(numbers[:, j]) for j in range(numbers.shape[1])}
    return cudf.DataFrame(columns | others)


def stages(model, X):
    _, times = timed_fit(lambda: model.fit(X, "fraud", time="paid_at"))
    times["Score, s"], _ = on_gpu(lambda: model.event_probability(X))
    report = partial(rc.evaluate, model, X, "fraud", by="shop", time="paid_at", freq="1mo")
    times["Evaluate, s"], _ = on_gpu(report)
    return times


def measure(sizes, estimator, X):
    model = sizes.default(estimator)
    stages(model, payments(sizes, 1e6))  # compiles
    extra_bytes, times = peak_memory(partial(stages, model, X))
    yield {
        f"{len(X):,} payments, with rounds by": estimator,
        **times,
        "Cross-fit average precision": model.validation_.average_precision,
        "Extra bytes a row": extra_bytes / len(X),
    }


def run(scale=1.0, positives=2000, rounds=25, trees=TREES):
    sizes = Sizes(scale, positives, rounds, trees)
    X = payments(sizes, 1e8)
    estimators = ["native", "xgboost"] if HAS_XGBOOST else ["native"]
    return run_each({name: partial(measure, sizes, name, X) for name in estimators})
