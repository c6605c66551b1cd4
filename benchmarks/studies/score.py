"""Score 25 rounds of 100 depth-6 trees, beside XGBoost and TL2cgen."""

import os
import pickle
import tempfile

import numpy as np
from common import parse, print_header, print_row, synthetic, timed

import rareclass as rc
from rareclass import _kernels


def mean_of(predictors, X):
    return sum(predict(X).astype(np.float64).ravel() for predict in predictors) / len(predictors)


def compile_with_tl2cgen(boosters, threads, folder):
    """A function that scores rows with one natively compiled library per round."""
    import tl2cgen
    import treelite

    predictors = []
    for number, booster in enumerate(boosters):
        path = f"{folder}/round{number}.so"
        model = treelite.frontend.from_xgboost(booster)
        params = {"parallel_comp": threads}  # "quantize" was slower, and misroutes a few rows
        tl2cgen.export_lib(model, "gcc", path, params, options=["-march=native"])
        predictors.append(tl2cgen.Predictor(path, nthread=threads).predict)
    return lambda X: mean_of(predictors, tl2cgen.DMatrix(X))


def main():
    args = parse(__doc__, rows=1_000_000, tl2cgen=1)
    X, y = synthetic(args.rows, prevalence=2000 / args.rows)
    model = rc.RareClassEnsemble(sampler="uniform", random_state=0, n_jobs=args.threads).fit(X, y)
    boosters = [member.to_xgboost() for member in model.estimators_]
    leaves = np.mean([tree.count("leaf") for booster in boosters for tree in booster.get_dump()])
    print(f"{args.rows:,} x 30 rows; {leaves:.0f} leaves a tree on average\n")

    def xgboost(X):
        return mean_of([booster.inplace_predict for booster in boosters], X)

    def use_threads(threads):
        for booster in boosters:
            booster.set_param("nthread", threads)

    use_threads(args.threads)
    peer, expected = timed(lambda: xgboost(X), 2)
    print_header("Scorer", "Seconds", "Speed-up", "Largest difference")
    print_row("XGBoost `inplace_predict` per round", f"{peer:.2f}", "1x", "")

    def report(name, score, repeats):
        seconds, scores = timed(lambda: score(X), repeats)
        error = np.abs(scores - expected).max()
        assert error <= 1e-6, f"{name} differs from XGBoost by {error}"
        print_row(name, f"{seconds:.3f}", f"{peer / seconds:.1f}x", f"{error:.0e}")

    if args.tl2cgen:
        with tempfile.TemporaryDirectory() as folder:
            report("TL2cgen per round", compile_with_tl2cgen(boosters, args.threads, folder), 2)
    engine = model.engine_
    for isa in _kernels.instruction_sets():
        os.environ["RARECLASS_ISA"] = isa
        fresh = pickle.loads(pickle.dumps(model))  # a copy compiles its trees anew
        report(f"rareclass, {fresh.engine_}", fresh.mean_score, 3)

    print(f"\nSmall batches, {engine}:\n")
    print_header("Rows a call", "XGBoost, us", "`predict_proba`, us", "Speed-up")
    for size in (1, 10, 100, 1000):
        batches = np.split(X[: 200 * size], 200)  # other rows each call, as in a service

        def per_call(score, batches=batches):
            return timed(lambda: list(map(score, batches)), 3)[0] / len(batches) * 1e6

        peers = []
        for threads in {1, args.threads}:  # XGBoost gets whichever suits it
            use_threads(threads)
            peers.append(per_call(xgboost))
        ours = per_call(model.predict_proba)
        assert np.abs(model.mean_score(batches[0]) - expected[:size]).max() <= 1e-6
        print_row(size, f"{min(peers):,.0f}", f"{ours:,.0f}", f"{min(peers) / ours:.0f}x")


if __name__ == "__main__":
    main()
