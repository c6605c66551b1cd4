"""Scoring, sweeping, training and the whole job, with the data already on a GPU."""

import tempfile
import threading
from importlib.util import find_spec
from pathlib import Path

import cupy as cp
import numpy as np
from common import parse, print_header, print_row, timed

import rareclass as rc
from rareclass._learners.xgboost_params import DEFAULTS

BARE = {"calibration": None, "threshold": 0.5}


def on_gpu(work, repeats=1):
    """Like `timed`, but waits for the device. With repeats, the best run excludes compiling."""

    def run():
        result = work()
        cp.cuda.Device().synchronize()
        return result

    cp.cuda.Device().synchronize()
    return timed(run, repeats)


def synthetic(n_rows, prevalence):
    """The same distribution as the CPU benchmarks', made on the device."""
    rng = cp.random.default_rng(0)
    X = rng.standard_normal((n_rows, 30), dtype=np.float32)
    risk = X[:, 0] + X[:, 1] * X[:, 2] + cp.sin(2 * X[:, 3]) + 0.3 * X[:, 4:12].sum(axis=1)
    u = rng.random(n_rows)
    risk += cp.log(u / (1 - u))
    return X, risk > cp.quantile(risk[:1_000_000], 1 - prevalence)


def ensemble(**settings):
    return rc.RareClassEnsemble(random_state=0, verbose=False, **settings)


def mean_of(predictors, X):
    return sum(predict(X).astype(np.float64).ravel() for predict in predictors) / len(predictors)


def sorted_best_f1(y, scores):
    order = cp.argsort(scores)[::-1]
    ranked, tp = scores[order], cp.cumsum(y[order])
    f1 = 2 * tp / (cp.arange(1, len(y) + 1) + tp[-1])
    f1[:-1][ranked[:-1] == ranked[1:]] = 0  # a cutoff cannot split a tie
    return float(f1.max())


def score(n_rows):
    X, y = synthetic(n_rows, 2000 / n_rows)
    model = ensemble(estimator_params={"device": "cpu"}, **BARE).fit(X, y)
    boosters = [member.to_xgboost() for member in model.estimators_]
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
    for booster in boosters:
        booster.set_param("device", "cuda")

    ours, scores = on_gpu(lambda: model.mean_score(X), 5)
    print_header(f"Score {n_rows:,} rows", "M rows/s", "rareclass is faster by")
    print_row(f"rareclass, {model.engine_}", f"{n_rows / ours / 1e6:.1f}", "")
    for name, predictors in peers.items():
        seconds, expected = on_gpu(lambda p=predictors: mean_of(p, X), 2)
        assert float(cp.abs(scores - expected).max()) <= 1e-6, f"{name} disagrees"
        print_row(name, f"{n_rows / seconds / 1e6:.1f}", f"{seconds / ours:.1f}x")


def sweep(n_rows):
    rng = cp.random.default_rng(0)
    y = rng.random(n_rows, dtype=np.float32) < 0.001
    scores = rng.standard_normal(n_rows, dtype=np.float32) + np.float32(2.5) * y
    scores = 1 / (1 + cp.exp(7 - 1.5 * scores))

    copy, _ = on_gpu(scores.copy, 3)
    ours, point = on_gpu(lambda: rc.sweep(y, scores).best("f1"), 3)
    sort, _ = on_gpu(lambda: int(cp.cumsum(y[cp.argsort(scores)])[-1]), 2)
    assert np.isclose(point.value, sorted_best_f1(y, scores), rtol=1e-12)
    share = (scores.nbytes + y.nbytes) / ours / (2 * scores.nbytes / copy)
    print_header("Sweep", "rareclass", "CuPy argsort and cumsum", "Speed-up", "Of copy bandwidth")
    times = (f"{seconds * 1e3:,.1f} ms" for seconds in (ours, sort))
    print_row(f"{n_rows:,} rows", *times, f"{sort / ours:.1f}x", f"{share:.0%}")


def rounds(n_rows):
    X, y = synthetic(n_rows, 2000 / n_rows)
    variants = {f"GPU, {n} at once": {"n_jobs": n} for n in (1, 2, 4, 8)}
    variants["CPU threads"] = {"estimator_params": {"device": "cpu"}}
    ensemble(n_estimators=1, **BARE).fit(X, y)  # warms up
    print_header("16 rounds of 4,000 rows", "Seconds")
    for name, settings in variants.items():
        seconds, _ = on_gpu(lambda s=settings: ensemble(n_estimators=16, **BARE, **s).fit(X, y))
        print_row(name, f"{seconds:.2f}")


def native(n_rows):
    """XGBoost's time is scaled up from fewer rounds, since 1,250 take many minutes on a GPU."""
    X, y = synthetic(n_rows, 2000 / n_rows)
    model = ensemble(estimator="native", n_estimators=1250, **BARE)
    ours, _ = on_gpu(lambda: model.fit(X, y), 2)
    our_auc = rc.sweep(y, model.mean_score(X)).roc_auc
    print_header("1,250 rounds of 4,000 rows", "Rounds run", "Seconds", "Native is faster by")
    print_row("Native, GPU", "1,250", f"{ours:.2f}", "")
    if not find_spec("xgboost"):
        return print("Skipped the peers: xgboost is not installed.")
    peers = {"GPU XGBoost": (10, {}), "XGBoost on every core": (160, {"device": "cpu"})}
    for name, (n_rounds, params) in peers.items():
        peer = ensemble(n_estimators=n_rounds, estimator_params=params, **BARE)
        seconds = on_gpu(lambda peer=peer: peer.fit(X, y))[0] * 1250 / n_rounds
        assert our_auc > rc.sweep(y, peer.mean_score(X)).roc_auc - 0.005
        print_row(name, n_rounds, f"{seconds:.1f}", f"{seconds / ours:.0f}x")
    return None


def plain_rounds(X, y):
    import xgboost as xgb

    params = DEFAULTS | {"objective": "binary:logistic", "device": "cuda"}
    n_trees = params.pop("n_estimators")
    positives, negatives = cp.flatnonzero(y), cp.flatnonzero(~y)
    predictors = []
    for _ in range(25):
        drawn = negatives[cp.random.choice(len(negatives), len(positives), replace=False)]
        rows = cp.concatenate([positives, drawn])
        matrix = xgb.QuantileDMatrix(X[rows], y[rows].astype(np.float32), max_bin=params["max_bin"])
        predictors.append(xgb.train(params, matrix, n_trees).inplace_predict)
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


def whole_job(n_rows):
    X, y = synthetic(n_rows, 0.001)

    def stages(fit, best_f1):
        fit_time, predict = on_gpu(lambda: fit(X, y))
        score_time, scores = on_gpu(lambda: predict(X))
        sweep_time, f1 = on_gpu(lambda: best_f1(y, scores))
        return *(f"{seconds:.2f}" for seconds in (fit_time, score_time, sweep_time)), f"{f1:.3f}"

    contenders = {
        "rareclass, default fit (50 rounds)": (
            lambda X, y: ensemble().fit(X, y).mean_score,
            lambda y, scores: rc.sweep(y, scores).best().value,
        ),
        "CuPy and XGBoost loop (25 rounds)": (plain_rounds, sorted_best_f1),
    }
    print_header(f"{n_rows:,} x 30", "Fit, s", "Score, s", "Sweep, s", "Best F1", "Extra memory")
    for name, steps in contenders.items():
        extra, cells = peak_memory(lambda steps=steps: stages(*steps))
        print_row(name, *cells, f"{extra / 2**30:.1f} GiB")


def main():
    args = parse(__doc__, scale=1.0)  # the full sizes need a GPU with 80 GB
    for part, n_rows in (score, 2e7), (sweep, 1e9), (native, 2e6), (rounds, 2e6), (whole_job, 1e8):
        if part in (sweep, native) or find_spec("xgboost"):
            part(int(n_rows * args.scale))
        else:
            print(f"Skipped {part.__name__}: xgboost is not installed.")
        print(flush=True)
        cp.get_default_memory_pool().free_all_blocks()


if __name__ == "__main__":
    main()
