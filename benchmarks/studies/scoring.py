"""Score 25 rounds of 100 depth-6 trees, beside XGBoost; and with --tl2cgen, beside that too."""

import os
import pickle
import tempfile
from functools import partial

import joblib
import numpy as np

import rareclass as rc
from benchmarks.common import mean_of, synthetic, timed
from rareclass import _kernels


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


def run(rows=1_000_000, tl2cgen=False):
    X, y = synthetic(rows, prevalence=2000 / rows)
    model = rc.RareClassEnsemble(sampler="uniform", random_state=0, verbose=False).fit(X, y)
    boosters = [member.to_xgboost() for member in model.estimators_]
    peer, expected = timed(lambda: mean_of([each.inplace_predict for each in boosters], X), 2)

    def record(name, seconds, scores):
        error = np.abs(scores - expected).max()
        assert error <= 1e-6, f"{name} differs from XGBoost by {error}"
        speed = {"Seconds": seconds, "Speed-up": peer / seconds}
        return {"Scorer": name, **speed, "Largest difference": error}

    yield record("XGBoost's `inplace_predict` for each round", peer, expected)
    if tl2cgen:
        with tempfile.TemporaryDirectory() as folder:
            score = compile_with_tl2cgen(boosters, joblib.cpu_count(), folder)
            yield record("TL2cgen for each round", *timed(partial(score, X), 2))
    for isa in _kernels.instruction_sets():
        os.environ["RARECLASS_ISA"] = isa
        fresh = pickle.loads(pickle.dumps(model))  # a copy compiles its trees anew
        yield record(f"rareclass, {fresh.engine_}", *timed(partial(fresh.mean_score, X), 3))
