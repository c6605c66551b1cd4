"""Train a batch of rounds with the native booster, beside XGBoost and LightGBM."""

from concurrent.futures import ThreadPoolExecutor

import joblib
import lightgbm as lgb
import numpy as np
import xgboost as xgb
from sklearn.metrics import log_loss

import rareclass as rc
from benchmarks.common import BARE, synthetic, timed
from rareclass._learners.xgboost_params import DEFAULTS

TREES = DEFAULTS["n_estimators"]
XGBOOST = {name: value for name, value in DEFAULTS.items() if name != "n_estimators"}
XGBOOST |= {"objective": "binary:logistic", "nthread": 1}
LIGHTGBM = {name: DEFAULTS[name] for name in ("learning_rate", "max_depth", "max_bin")} | {
    "objective": "binary",
    "num_leaves": 2 ** DEFAULTS["max_depth"],
    "feature_fraction_bynode": DEFAULTS["colsample_bynode"],
    "min_data_in_leaf": 1,
    "min_sum_hessian_in_leaf": 1,
    "lambda_l2": 1,
    "force_row_wise": True,
    "num_threads": 1,
    "verbose": -1,
}


def xgboost_round(X, y):
    matrix = xgb.QuantileDMatrix(X, y, max_bin=XGBOOST["max_bin"], nthread=1)
    return xgb.train(XGBOOST, matrix, TREES).inplace_predict


def lightgbm_round(X, y):
    return lgb.train(LIGHTGBM, lgb.Dataset(X, y, params=LIGHTGBM), TREES).predict


def native_rounds(n_rounds, threads):
    return rc.RareClassEnsemble(
        "native",
        n_estimators=n_rounds,
        sampler="uniform",
        n_jobs=threads,
        random_state=0,
        verbose=False,
        **BARE,
    )


def compare(n_rounds, n_rows, n_features, threads):
    """Ours is the whole fit. The peers are handed its rows, and bin them and grow the trees."""
    prevalence = 0.02 if n_rows * n_features < 1e6 else 0.25
    X, y = synthetic(int(n_rows / 2 / prevalence), prevalence, n_features)
    X_new, y_new = synthetic(int(100 / prevalence) * 10, prevalence, n_features, seed=1)
    balanced = np.where(y_new, 1 - prevalence, prevalence)
    repeats = 5 if n_rows * n_features < 1e6 else 1
    ours, model = timed(lambda: native_rounds(n_rounds, threads).fit(X, y), repeats)
    our_loss = log_loss(y_new, model.mean_score(X_new), sample_weight=balanced)

    samples = model.estimators_samples_
    record = {"Rounds": n_rounds, "Rows in each": n_rows, "Columns": n_features, "Native, s": ours}
    loss_ratios = []
    for name, train in ("XGBoost", xgboost_round), ("LightGBM", lightgbm_round):
        with ThreadPoolExecutor(threads) as pool:
            seconds, rounds = timed(
                lambda f=train: list(pool.map(lambda rows: f(X[rows], y[rows]), samples)), repeats
            )
        scores = np.mean([predict(X_new) for predict in rounds], axis=0)
        loss = log_loss(y_new, scores, sample_weight=balanced)
        assert our_loss < 1.02 * loss, f"the native rounds fit worse: {our_loss} against {loss}"
        record[f"Faster than {name} by"] = seconds / ours
        loss_ratios.append(our_loss / loss)
    return record | {"Log loss over the better peer's": max(loss_ratios)}


def share_a_round(threads):
    X, y = synthetic(2_000_000, 0.25)
    alone, shared = (timed(lambda n=n: native_rounds(1, n).fit(X, y), 2)[0] for n in (1, threads))
    return {"One round of 1,000,000 rows, s": alone, f"On {threads} threads, s": shared}


SHAPES = {
    "usual": (25, 4000, 30),
    "small": (25, 400, 30),
    "wide": (2, 4000, 2000),
    "large": (2, 1_000_000, 30),
}


def run(cases="usual,small,wide,large,shared"):
    threads = joblib.cpu_count()
    for name in cases.split(","):
        yield share_a_round(threads) if name == "shared" else compare(*SHAPES[name], threads)
