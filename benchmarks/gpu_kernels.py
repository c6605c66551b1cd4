"""One timing of each CUDA kernel, beside the CPU backend and a peer on the same GPU.

A time is that of the whole call that launches the kernel. Its result must be the CPU backend's.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from unittest import mock

import cupy as cp
import numpy as np
from common import BARE, print_header, print_row, timed
from gpu_common import HAS_XGBOOST, Sizes, gpu_boosters, mean_of, on_gpu, run_each

from rareclass._backend import cuda_launch, select_backend
from rareclass._core.arrays import to_host
from rareclass._learners.cuts import weighted_cuts
from rareclass._packed.calibration import Calibration


class Peer(NamedTuple):
    name: str
    work: Callable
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
    return scoring(sizes.ensemble("native", **BARE).fit(X.get(), y.get()), X)


def score_walk(sizes):
    """Noise grows trees with more leaves than the fused kernel takes."""
    rng = np.random.default_rng(0)
    params = {"max_depth": 24, "min_child_weight": 0}
    model = sizes.ensemble("native", params, n_estimators=2, **BARE)
    model.fit(rng.standard_normal((8000, 30)), rng.random(8000) < 0.45)
    X, _ = sizes.table(2e6)
    return scoring(model, X)


def grow_trees(sizes):
    X, y = sizes.table(2e5)
    n_rounds = 5 * sizes.n_rounds  # about one for each of an H100's multiprocessors

    def fit(backend, X, y, estimator="native", n_rounds=n_rounds):
        model = sizes.ensemble(estimator, n_estimators=n_rounds, **BARE)
        return model.fit(X, y).mean_score(X[:100])

    peer = Peer("XGBoost, from 2 rounds", lambda: fit(None, X, y, "xgboost", 2), 2 / n_rounds)
    size = f"{n_rounds} rounds of {2 * int(y.sum()):,} rows"
    return Case(size, fit, (X, y), peer if HAS_XGBOOST else None)


def bin_values(sizes):
    X, _ = sizes.table(2e6)
    sample = X[:10_000].get()
    n_categories = np.zeros(X.shape[1], np.int32)
    features = weighted_cuts(sample, np.ones(len(sample), np.int64), n_categories, 64)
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
        lambda backend, *arrays: backend.bin_negatives(*arrays),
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


CASES = {
    "score_fused": score_fused,
    "count_negatives": partial(binning, is_weighted=False),
    "grow_trees": grow_trees,
    "score_walk": score_walk,
    "weigh_negatives": partial(binning, is_weighted=True),
    "bin_values": bin_values,
    "calibrate": calibrate,
    "list_true": list_true,
    "find_subnormal": find_subnormal,
}


def measure(kernel, sizes):
    case = CASES[kernel](sizes)
    with select_backend("cuda") as backend:
        work = partial(case.work, backend, *case.arrays)
        with mock.patch.object(cuda_launch, "_function", wraps=cuda_launch._function) as spy:
            work()  # compiles
        assert kernel in {call.args[-1] for call in spy.call_args_list}, "it was not launched"
        seconds, found = on_gpu(work, 3)
    with select_backend("cpu") as backend:
        cpu_seconds, expected = timed(partial(case.work, backend, *map(to_host, case.arrays)))

    peer_cells = "XGBoost is not installed", ""
    if case.peer:
        peer_seconds, _ = on_gpu(case.peer.work, 2)
        peer_cells = case.peer.name, f"{peer_seconds / case.peer.share * 1e3:,.2f}"
    print_row(kernel, case.size, f"{seconds * 1e3:,.2f}", f"{cpu_seconds * 1e3:,.2f}", *peer_cells)
    np.testing.assert_allclose(found.get(), expected, rtol=case.tolerance)


def main():
    sizes = Sizes(__doc__)
    print_header("Kernel", "Size", "GPU, ms", "CPU, ms", "Peer on the GPU", "Peer, ms")
    kernels = dict.fromkeys([*CASES, *cuda_launch.kernel_names()])  # one without a case fails
    run_each({kernel: partial(measure, kernel, sizes) for kernel in kernels})


if __name__ == "__main__":
    main()
