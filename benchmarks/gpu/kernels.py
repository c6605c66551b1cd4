"""One timing of each CUDA kernel, beside the CPU backend and a peer on the same GPU.

Each case is a call whose result must be the CPU backend's. Its whole time is given, and then that
of each kernel that it is there for.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cupy as cp
import numpy as np

import rareclass as rc
from benchmarks.common import BARE, mean_of, timed
from benchmarks.gpu.common import (
    HAS_XGBOOST,
    TREES,
    Sizes,
    gpu_boosters,
    new_history,
    on_gpu,
    run_each,
)
from rareclass._backend import cuda_launch, select_backend
from rareclass._backend.shap import TreeShap
from rareclass._backend.survey import survey
from rareclass._backend.vector_kernels import hash_integers, row_products, sum_by_bin
from rareclass._core.arrays import to_host
from rareclass._packed.boosting import Features
from rareclass._packed.calibration import Calibration
from rareclass._packed.gaps import GapTable


class Peer(NamedTuple):
    name: str
    work: Callable | None
    share: float = 1  # of the kernel's work; the peer's time is scaled up to the whole


class Case(NamedTuple):
    size: str
    work: Callable  # takes a backend, then the arrays, which are on that backend's device
    arrays: tuple
    peer: Peer | None
    tolerance: float = 0  # relative, where the order of a sum is free


def scoring(model, X):
    peer = None
    if HAS_XGBOOST:
        predictors = [booster.inplace_predict for booster in gpu_boosters(model)]
        peer = Peer("XGBoost `inplace_predict`", lambda: mean_of(predictors, X))
    size = f"{len(X):,} rows, {len(model.estimators_)} rounds"
    return Case(size, lambda backend, X: model.mean_score(X), (X,), peer)


def score_fused(sizes):
    X, y = sizes.table(2e6)
    return scoring(sizes.ensemble("native").fit(X.get(), y.get()), X)


def score_walk(sizes):
    """Noise grows trees with more leaves than the fused kernel takes."""
    rng = np.random.default_rng(0)
    params = {"max_depth": 24, "min_child_weight": 0}
    model = sizes.ensemble("native", params, n_estimators=2)
    model.fit(rng.standard_normal((8000, 30)), rng.random(8000) < 0.45)
    X, _ = sizes.table(2e6)
    return scoring(model, X)


def boost(sizes):
    X, y = sizes.table(2e6, least_prevalence=0.02)
    n_rounds = sizes.n_rounds

    def fit(backend, X, y, estimator="native", n_rounds=n_rounds):
        model = sizes.ensemble(estimator, n_estimators=n_rounds)
        return model.fit(X, y).mean_score(X[:100])

    peer = Peer("XGBoost, from 2 rounds", lambda: fit(None, X, y, "xgboost", 2), 2 / n_rounds)
    size = f"{n_rounds} rounds of {2 * int(y.sum()):,} rows"
    return Case(size, fit, (X, y), peer if HAS_XGBOOST else None)


def score_linear(sizes):
    X, y = sizes.table(2e6)
    settings = {"n_estimators": sizes.n_rounds, "random_state": 0, **BARE}
    model = rc.RareClassEnsemble("logistic", **settings).fit(X.get(), y.get())
    slopes = cp.ones((X.shape[1], sizes.n_rounds))
    peer = Peer("CuPy `matmul`", lambda: (1 / (1 + cp.exp(-(X @ slopes)))).mean(axis=1))
    size = f"{len(X):,} rows, {sizes.n_rounds} rounds"
    return Case(size, lambda backend, X: model.mean_score(X), (X,), peer)


def one_round(sizes):
    """A trained round, its forest, and some rows."""
    X, y = sizes.table(2e5)
    model = sizes.ensemble("native", n_estimators=1).fit(X.get(), y.get())
    return model, model._fitted().predictor.groups[0], X


def survey_splits(sizes):
    _, forest, X = one_round(sizes)

    def work(backend, X):
        return backend.xp.asarray(survey(forest, X).most_cut)

    return Case(f"{len(X):,} rows, 1 round", work, (X,), Peer("There is none", None))


def shap_values(sizes):
    model, forest, X = one_round(sizes)
    peer = None
    if HAS_XGBOOST:
        from xgboost import DMatrix

        (booster,) = gpu_boosters(model)
        peer = Peer(
            "XGBoost `pred_contribs`", lambda: booster.predict(DMatrix(X), pred_contribs=True)
        )

    def work(backend, X):
        return TreeShap(backend.xp, forest)(X)

    return Case(f"{len(X):,} rows, 1 round", work, (X,), peer)


def bin_values(sizes):
    X, _ = sizes.table(2e6)
    quantiles = np.quantile(X[:10_000].get(), np.arange(1, 65) / 64, axis=0).T
    quantiles[:, -1] = 2e38  # beyond all values
    n_bins = np.full(X.shape[1], 65, np.int32)
    features = Features(np.zeros_like(n_bins), n_bins, np.ascontiguousarray(quantiles, np.float32))
    cuts = cp.asarray(features.cuts)

    def search():
        return [cp.searchsorted(cuts[j], X[:, j], side="right") for j in range(X.shape[1])]

    peer = Peer("CuPy `searchsorted`", search)
    return Case(f"{X.size:,} values", lambda backend, X: backend.bin_rows(features, X), (X,), peer)


def calibrate(sizes):
    _, scores = sizes.scores(1e8)
    curve = Calibration(slope=1.5, intercept=-3.0)

    def sigmoid():
        odds = scores.astype(np.float64) / (1 - scores)
        return 1 / (1 + cp.exp(-curve.slope * cp.log(odds) - curve.intercept))

    def work(backend, scores):
        return backend.calibrate(scores, curve)

    return Case(f"{len(scores):,} rows", work, (scores,), Peer("CuPy arithmetic", sigmoid))


def binning(sizes, is_weighted):
    y, scores = sizes.scores(1e8)
    edges = cp.unique(scores[y]).astype(np.float64)
    weights = cp.random.default_rng(1).random(len(y)) if is_weighted else None

    def search_and_count():
        return cp.bincount(cp.searchsorted(edges, scores), weights)

    return Case(
        f"{len(y):,} rows, {len(edges):,} cutoffs",
        lambda backend, edges, *rows: backend.bin_negatives(GapTable.of(backend.xp, edges), *rows),
        (edges, scores, y, weights),
        Peer("CuPy `searchsorted`, `bincount`", search_and_count),
        tolerance=1e-9 if is_weighted else 0,
    )


def list_true(sizes):
    y, _ = sizes.scores(1e8)
    peer = Peer("CuPy `flatnonzero`", lambda: cp.flatnonzero(y))
    return Case(f"{len(y):,} rows", lambda backend, y: backend.positions(y), (y,), peer)


def find_subnormal(sizes):
    _, scores = sizes.scores(1e8)

    def look():
        magnitudes = scores.view(np.uint32) & 0x7FFFFFFF
        return bool(((magnitudes > 0) & (magnitudes < 0x00800000)).any())

    peer = Peer("CuPy `any`", look)
    return Case(f"{len(scores):,} rows", lambda backend, x: backend.comparable(x), (scores,), peer)


def sums_by_period(sizes):
    _, scores = sizes.scores(1e8)
    periods = cp.arange(len(scores)) * 12 // len(scores)
    weights = scores.astype(np.float64)
    return Case(
        f"{len(scores):,} rows in time order, 12 periods",
        lambda backend, *arrays: sum_by_bin(*arrays, 12),
        (periods, weights),
        Peer("CuPy `bincount`", lambda: cp.bincount(periods, weights)),
        tolerance=1e-9,
    )


def sums_out_of_fold(sizes):
    n_rows = sizes.rows(3e7)
    rng = cp.random.default_rng(0)
    sums = rng.random((n_rows // 10, 15)).astype(np.float32)
    levels = (rng.random(n_rows) * len(sums)).astype(np.int32)
    subfolds = (cp.arange(n_rows) * 15 // n_rows).astype(np.int32)
    known = cp.asarray(np.tri(15))
    return Case(
        f"{n_rows:,} rows, 15 subfolds",
        lambda backend, *arrays: row_products(*arrays),
        (sums, levels, known, subfolds),
        Peer("CuPy indexing and `sum`", lambda: (sums[levels] * known[subfolds]).sum(axis=1)),
    )


def hash_cards(sizes):
    cards = 4 * 10**15 + 7919 * cp.arange(sizes.rows(1e8))
    size = f"{len(cards):,} numbers of 16 digits"
    return Case(size, lambda backend, x: hash_integers(x), (cards,), Peer("There is none", None))


def history(sizes):
    log, y = sizes.log(sizes.rows(2e7), first_row=0)

    def work(backend, log, y):
        return new_history().fit_transform(log, y)

    size = f"{len(log):,} rows, two entities"
    return Case(size, work, (log, y), Peer("There is none", None), tolerance=1e-5)


HISTORY = (
    *("read_entries", "mark_due", "gather_summaries", "scan_tiles", "carry_into_tiles"),
    *("describe_entities", "mark_settled"),
)
BOOSTING = (
    *("open_roots", "find_gradients", "sum_histograms", "find_splits"),
    *("move_rows", "open_children", "gather_trees"),
)
CASES = {
    ("score_fused",): score_fused,
    ("count_negatives",): partial(binning, is_weighted=False),
    BOOSTING: boost,
    ("score_walk",): score_walk,
    ("score_linear",): score_linear,
    ("shap_values",): shap_values,
    ("weigh_negatives",): partial(binning, is_weighted=True),
    HISTORY: history,
    ("bin_values",): bin_values,
    ("survey_splits",): survey_splits,
    ("sum_by_bin",): sums_by_period,
    ("row_products",): sums_out_of_fold,
    ("hash_integers",): hash_cards,
    ("calibrate",): calibrate,
    ("list_true",): list_true,
    ("find_subnormal",): find_subnormal,
}


def kernel_times(work):
    """The milliseconds that the device spends in each kernel."""
    with cuda_launch.recorded_launches() as launches:
        on_gpu(work)
    times = defaultdict(float)
    for kernel, start, end in launches:
        times[kernel] += cp.cuda.get_elapsed_time(start, end)
    return dict(times)


def measure(kernels, sizes):
    case = CASES[kernels](sizes)
    with select_backend("cuda") as backend:
        work = partial(case.work, backend, *case.arrays)
        seconds, found = on_gpu(work, 3)
        own_times = kernel_times(work)
    with select_backend("cpu") as backend:
        cpu_seconds, expected = timed(partial(case.work, backend, *map(to_host, case.arrays)))

    peer = case.peer or Peer("XGBoost is not installed", None)
    of_call = {
        "Call": case.size,
        "GPU, ms": 1e3 * seconds,
        "CPU, ms": 1e3 * cpu_seconds,
        "Peer on the GPU": peer.name,
        "Peer, ms": peer.work and 1e3 * on_gpu(peer.work, 2)[0] / peer.share,
    }
    for kernel in kernels:
        yield {"Kernel": kernel, "ms": own_times[kernel], **of_call}
    if case.tolerance:
        np.testing.assert_allclose(found.get(), expected, rtol=case.tolerance)
    else:
        np.testing.assert_array_equal(found.get(), expected)


def run(scale=1.0, positives=2000, rounds=25, trees=TREES):
    sizes = Sizes(scale, positives, rounds, trees)
    yield from run_each({" ".join(names): partial(measure, names, sizes) for names in CASES})
    if untimed := set(cuda_launch.kernel_names()).difference(*CASES):
        yield {"error": f"No case times {', '.join(sorted(untimed))}."}
