"""Scoring, sweeping, training and the whole job, with the data already on a GPU."""

import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cupy as cp
import numpy as np

import rareclass as rc
from benchmarks.common import mean_of
from benchmarks.gpu.common import (
    HAS_XGBOOST,
    TREES,
    Sizes,
    gpu_boosters,
    new_history,
    on_gpu,
    peak_memory,
    run_each,
    timed_fit,
)
from rareclass._learners.xgboost_params import DEFAULTS


def at_least(figure, target):
    return f"{target:g}: {'met' if figure >= target else 'missed'}"


def scoring_record(X, name, seconds, ours=None, target=None):
    return {
        f"Score {len(X):,} rows": name,
        "M rows/s": len(X) / seconds / 1e6,
        "rareclass is faster by": ours and seconds / ours,
        "Target": target,
    }


def sorted_best_f1(y, scores):
    order = cp.argsort(scores)[::-1]
    ranked, tp = scores[order], cp.cumsum(y[order])
    f1 = 2 * tp / (cp.arange(1, len(y) + 1) + tp[-1])
    f1[:-1][ranked[:-1] == ranked[1:]] = 0  # a cutoff cannot split a tie
    return float(f1.max())


def score(sizes):
    X, y = sizes.table(2e7)
    model = sizes.ensemble("xgboost", {"device": "cpu"}).fit(X, y)
    boosters = gpu_boosters(model)
    peers = {"XGBoost `inplace_predict` per round": [b.inplace_predict for b in boosters]}
    if find_spec("nvforest"):
        import nvforest

        forests = []
        with tempfile.TemporaryDirectory() as folder:
            for booster in boosters:
                booster.save_model(path := str(Path(folder, "round.ubj")))
                forests.append(nvforest.load_model(path, device="gpu").predict_proba)
        peers["nvForest per round"] = forests
    else:
        print("Skipped: nvForest is not installed.\n")

    ours, scores = on_gpu(lambda: model.mean_score(X), 5)
    yield scoring_record(X, f"rareclass, {model.engine_}", ours)
    for name, predictors in peers.items():
        seconds, expected = on_gpu(lambda p=predictors: mean_of(p, X), 2)
        assert float(cp.abs(scores - expected).max()) <= 1e-6, f"{name} disagrees"
        yield scoring_record(X, name, seconds, ours)


def sweep(sizes):
    y, scores = sizes.scores(1e9)
    copy, _ = on_gpu(scores.copy, 3)
    ours, point = on_gpu(lambda: rc.sweep(y, scores).best("f1"), 3)
    sort, _ = on_gpu(lambda: int(cp.cumsum(y[cp.argsort(scores)])[-1]), 2)
    assert np.isclose(point.value, sorted_best_f1(y, scores), rtol=1e-12)
    share = (scores.nbytes + y.nbytes) / ours / (2 * scores.nbytes / copy)
    yield {
        "Rows swept": len(y),
        "rareclass, ms": 1e3 * ours,
        "CuPy argsort and cumsum, ms": 1e3 * sort,
        "Speed-up": sort / ours,
        "Share of the copy bandwidth": share,
    }


def rounds_at_once(sizes):
    X, y = sizes.table(2e6)
    sixteen = partial(sizes.ensemble, "xgboost", n_estimators=16)
    variants = {f"GPU, {n} at once": sixteen(n_jobs=n) for n in (1, 2, 4, 8)}
    variants["CPU threads"] = sixteen({"device": "cpu"})
    sixteen(n_estimators=1).fit(X, y)  # warms up
    for name, model in variants.items():
        seconds, _ = on_gpu(partial(model.fit, X, y))
        yield {f"16 rounds of {2 * int(y.sum()):,} rows": name, "Seconds": seconds}


def beside_xgboost(sizes, X, y, n_rounds, n_peer_rounds, target):
    """A plain loop of GPU XGBoost is timed on fewer rounds, since all could take many minutes."""
    model = sizes.ensemble("native", n_estimators=n_rounds)
    ours, _ = on_gpu(lambda: model.fit(X, y), 2)
    title = f"{n_rounds:,} rounds of {2 * int(y.sum()):,} rows"
    yield {title: "Native", "Seconds": ours}
    if not HAS_XGBOOST:
        return

    plain_rounds(sizes, 1, X, y)  # warms up
    seconds, predict = on_gpu(partial(plain_rounds, sizes, n_peer_rounds, X, y))
    seconds *= n_rounds / n_peer_rounds
    our_auc, peer_auc = (rc.sweep(y, score(X)).roc_auc for score in (model.mean_score, predict))
    assert our_auc > peer_auc - max(0.005, 0.5 / int(y.sum()) ** 0.5), "native rounds rank worse"
    yield {
        title: f"XGBoost, from {n_peer_rounds} rounds",
        "Seconds": seconds,
        "Native is faster by": seconds / ours,
        "Target": at_least(seconds / ours, target),
    }


def small_rounds(sizes):
    X, y = sizes.table(2e6)
    return beside_xgboost(sizes, X, y, 50 * sizes.n_rounds, n_peer_rounds=10, target=50)


def large_rounds(sizes):
    X, y = sizes.table(1e7, least_prevalence=0.1)
    return beside_xgboost(sizes, X, y, sizes.n_rounds * 6 // 5, n_peer_rounds=2, target=4)


def default_scoring(sizes):
    X, y = sizes.table(1e8, least_prevalence=0.001)
    seen = slice(sizes.rows(5e6))
    model = sizes.default("auto" if HAS_XGBOOST else "native").fit(X[seen], y[seen])
    ours, _ = on_gpu(lambda: model.predict_proba(X), 5)
    yield scoring_record(X, "The default model", ours, target=at_least(len(X) / ours / 1e6, 300))
    if HAS_XGBOOST:
        from xgboost import XGBClassifier

        peer = XGBClassifier(n_estimators=sizes.n_trees, device="cuda").fit(X[seen], y[seen])
        # Its own predict_proba would add a copy to the host.
        seconds, _ = on_gpu(lambda: peer.get_booster().inplace_predict(X), 3)
        yield scoring_record(X, "One `XGBClassifier()`", seconds, ours, at_least(seconds / ours, 2))


def plain_rounds(sizes, n_rounds, X, y):
    import xgboost as xgb

    params = DEFAULTS | {"objective": "binary:logistic", "device": f"cuda:{X.device.id}"}
    del params["n_estimators"]
    positives, negatives = cp.flatnonzero(y), cp.flatnonzero(~y)
    predictors = []
    for _ in range(n_rounds):
        drawn = negatives[cp.random.choice(len(negatives), len(positives), replace=False)]
        rows = cp.concatenate([positives, drawn])
        labels = y[rows].astype(np.float32)
        matrix = xgb.QuantileDMatrix(X[rows], label=labels, max_bin=params["max_bin"])
        predictors.append(xgb.train(params, matrix, sizes.n_trees).inplace_predict)
    return lambda X: mean_of(predictors, X)


def time_jobs(X, y, contenders, target_seconds=None):
    """Each contender is a function that fits and gives a scorer, and one that gives the best F1."""

    def stages(fit, best_f1, X, y):
        predict, times = timed_fit(lambda: fit(X, y))
        times["Score, s"], scores = on_gpu(lambda: predict(X))
        times["Sweep, s"], f1 = on_gpu(lambda: best_f1(y, scores))
        return times, f1

    title = f"{len(X):,} x {X.shape[1]}"
    few = max(len(X) // 100, min(len(X), 100_000))
    for name, steps in contenders.items():
        stages(*steps, X[:few], y[:few])  # compiles
        extra, (times, f1) = peak_memory(partial(stages, *steps, X, y))
        in_all = times["Fit, s"] + times["Score, s"] + times["Sweep, s"]
        record = {title: name, **times, "In all, s": in_all}
        record |= {"Best F1": f1, "Extra memory, GiB": extra / 2**30}
        if target_seconds:
            is_met = in_all <= target_seconds
            record["Target, s"] = f"{target_seconds}: {'met' if is_met else 'missed'}"
        yield record


def default_jobs(sizes):
    def job(estimator):
        return (
            lambda X, y: sizes.default(estimator).fit(X, y).mean_score,
            lambda y, scores: rc.sweep(y, scores).best().value,
        )

    jobs = {"The defaults, with native rounds": job("native")}
    return jobs | {"The defaults": job("auto")} if HAS_XGBOOST else jobs


def billion_rows(sizes):
    X, y = sizes.table(1e9, least_prevalence=0.0001, n_features=16)
    return time_jobs(X, y, default_jobs(sizes), target_seconds=10)


def history(sizes):
    """In batches, since the new columns of a billion rows take 88 GB."""
    n_batches = 16
    batch_rows = sizes.rows(1e9) // n_batches
    new_history().fit_transform(*sizes.log(batch_rows // 10, first_row=0))  # compiles
    remembering = new_history()
    seconds = 0
    for number in range(n_batches):
        batch = sizes.log(batch_rows, first_row=number * batch_rows)
        seconds += on_gpu(partial(remembering.update, *batch))[0]
    yield {
        f"History of {n_batches * batch_rows:,} rows, s": seconds,
        "Target, s": f"5: {'met' if seconds <= 5 else 'missed'}",
    }


def whole_job(sizes):
    X, y = sizes.table(1e8, least_prevalence=0.001)
    loop = partial(plain_rounds, sizes, sizes.n_rounds), sorted_best_f1
    jobs = default_jobs(sizes) | {"The textbook recipe as a CuPy and XGBoost loop": loop}
    return time_jobs(X, y, jobs)


def run(scale=1.0, positives=2000, rounds=25, trees=TREES):
    sizes = Sizes(scale, positives, rounds, trees)
    parts = [large_rounds, small_rounds, default_scoring, billion_rows, history, sweep]
    if HAS_XGBOOST:
        parts += [score, whole_job, rounds_at_once]
    else:
        print("XGBoost is not installed, so the comparisons with it are skipped.\n")
    return run_each({part.__name__: partial(part, sizes) for part in parts})
