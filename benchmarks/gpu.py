"""Scoring, sweeping, training and the whole job, with the data already on a GPU."""

import tempfile
import threading
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cupy as cp
import numpy as np
from common import BARE, print_header, print_row
from gpu_common import HAS_XGBOOST, Sizes, gpu_boosters, mean_of, on_gpu, run_each

import rareclass as rc
from rareclass._learners.xgboost_params import DEFAULTS


def sorted_best_f1(y, scores):
    order = cp.argsort(scores)[::-1]
    ranked, tp = scores[order], cp.cumsum(y[order])
    f1 = 2 * tp / (cp.arange(1, len(y) + 1) + tp[-1])
    f1[:-1][ranked[:-1] == ranked[1:]] = 0  # a cutoff cannot split a tie
    return float(f1.max())


def score(sizes):
    X, y = sizes.table(2e7)
    n_rows = len(X)
    model = sizes.ensemble("xgboost", {"device": "cpu"}, **BARE).fit(X, y)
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
    print_header(f"Score {n_rows:,} rows", "M rows/s", "rareclass is faster by")
    print_row(f"rareclass, {model.engine_}", f"{n_rows / ours / 1e6:.1f}", "")
    for name, predictors in peers.items():
        seconds, expected = on_gpu(lambda p=predictors: mean_of(p, X), 2)
        assert float(cp.abs(scores - expected).max()) <= 1e-6, f"{name} disagrees"
        print_row(name, f"{n_rows / seconds / 1e6:.1f}", f"{seconds / ours:.1f}x")


def sweep(sizes):
    y, scores = sizes.scores(1e9)
    copy, _ = on_gpu(scores.copy, 3)
    ours, point = on_gpu(lambda: rc.sweep(y, scores).best("f1"), 3)
    sort, _ = on_gpu(lambda: int(cp.cumsum(y[cp.argsort(scores)])[-1]), 2)
    assert np.isclose(point.value, sorted_best_f1(y, scores), rtol=1e-12)
    share = (scores.nbytes + y.nbytes) / ours / (2 * scores.nbytes / copy)
    print_header("Sweep", "rareclass", "CuPy argsort and cumsum", "Speed-up", "Of copy bandwidth")
    times = (f"{seconds * 1e3:,.1f} ms" for seconds in (ours, sort))
    print_row(f"{len(y):,} rows", *times, f"{sort / ours:.1f}x", f"{share:.0%}")


def rounds(sizes):
    X, y = sizes.table(2e6)
    sixteen = partial(sizes.ensemble, "xgboost", n_estimators=16, **BARE)
    variants = {f"GPU, {n} at once": sixteen(n_jobs=n) for n in (1, 2, 4, 8)}
    variants["CPU threads"] = sixteen({"device": "cpu"})
    sixteen(n_estimators=1).fit(X, y)  # warms up
    print_header(f"16 rounds of {2 * int(y.sum()):,} rows", "Seconds")
    for name, model in variants.items():
        seconds, _ = on_gpu(partial(model.fit, X, y))
        print_row(name, f"{seconds:.2f}")


def native(sizes):
    """XGBoost's time is scaled up from fewer rounds, since 1,250 take many minutes on a GPU."""
    X, y = sizes.table(2e6)
    n_rounds = 50 * sizes.n_rounds
    model = sizes.ensemble("native", n_estimators=n_rounds, **BARE)
    ours, _ = on_gpu(lambda: model.fit(X, y), 2)
    our_auc = rc.sweep(y, model.mean_score(X)).roc_auc
    title = f"{n_rounds:,} rounds of {2 * int(y.sum()):,} rows"
    print_header(title, "Rounds run", "Seconds", "Native is faster by")
    print_row("Native, GPU", f"{n_rounds:,}", f"{ours:.2f}", "")
    if not HAS_XGBOOST:
        return
    peers = {
        "GPU XGBoost": (max(1, n_rounds // 125), {}),
        "XGBoost on every core": (n_rounds // 8, {"device": "cpu"}),
    }
    for name, (n_run, params) in peers.items():
        peer = sizes.ensemble("xgboost", params, n_estimators=n_run, **BARE)
        seconds = on_gpu(partial(peer.fit, X, y))[0] * n_rounds / n_run
        assert our_auc > rc.sweep(y, peer.mean_score(X)).roc_auc - 0.005
        print_row(name, n_run, f"{seconds:.1f}", f"{seconds / ours:.0f}x")


def plain_rounds(sizes, X, y):
    import xgboost as xgb

    params = DEFAULTS | {"objective": "binary:logistic", "device": f"cuda:{X.device.id}"}
    del params["n_estimators"]
    positives, negatives = cp.flatnonzero(y), cp.flatnonzero(~y)
    predictors = []
    for _ in range(sizes.n_rounds):
        drawn = negatives[cp.random.choice(len(negatives), len(positives), replace=False)]
        rows = cp.concatenate([positives, drawn])
        labels = y[rows].astype(np.float32)
        matrix = xgb.QuantileDMatrix(X[rows], label=labels, max_bin=params["max_bin"])
        predictors.append(xgb.train(params, matrix, sizes.n_trees).inplace_predict)
    return lambda X: mean_of(predictors, X)


def peak_memory(work):
    """The most that free device memory fell by, sampled every 5 ms, so XGBoost's counts too."""
    cp.get_default_memory_pool().free_all_blocks()
    device, done = cp.cuda.Device(), threading.Event()
    free = [device.mem_info[0]]

    def watch():
        while not done.wait(0.005):
            free.append(device.mem_info[0])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = work()
    finally:
        done.set()
        watcher.join()
    return free[0] - min(free), result


def whole_job(sizes):
    X, y = sizes.table(1e8, least_prevalence=0.001)

    def stages(fit, best_f1):
        fit_time, predict = on_gpu(lambda: fit(X, y))
        score_time, scores = on_gpu(lambda: predict(X))
        sweep_time, f1 = on_gpu(lambda: best_f1(y, scores))
        return *(f"{seconds:.2f}" for seconds in (fit_time, score_time, sweep_time)), f"{f1:.3f}"

    def ours(estimator):
        return (
            lambda X, y: sizes.ensemble(estimator).fit(X, y).mean_score,
            lambda y, scores: rc.sweep(y, scores).best().value,
        )

    contenders = {"rareclass, native rounds, cross-fitted": ours("native")}
    if HAS_XGBOOST:
        contenders["rareclass, XGBoost rounds, cross-fitted"] = ours("xgboost")
        contenders["CuPy and XGBoost loop"] = partial(plain_rounds, sizes), sorted_best_f1
    print_header(f"{len(X):,} x 30", "Fit, s", "Score, s", "Sweep, s", "Best F1", "Extra memory")
    for name, steps in contenders.items():
        extra, cells = peak_memory(lambda steps=steps: stages(*steps))
        print_row(name, *cells, f"{extra / 2**30:.1f} GiB")


def main():
    sizes = Sizes(__doc__)
    parts = [sweep, native, whole_job]
    if HAS_XGBOOST:
        parts = [score, *parts, rounds]
    else:
        print("XGBoost is not installed, so the comparisons with it are skipped.\n")

    def run(part):
        part(sizes)
        print()

    run_each({part.__name__: partial(run, part) for part in parts})


if __name__ == "__main__":
    main()
