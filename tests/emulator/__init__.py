"""Runs the CUDA backend on the host: its real Python code and .cu sources, on stand-ins.

This proves logic, bounds, barriers and launch arguments. It is not a GPU run: it says nothing of
speed, of the device's own arithmetic, or of the real CuPy, cuDF, cuML and GPU XGBoost.
"""

import functools
import json
import sys
from importlib.util import find_spec

from emulator import cudf, cuml, cupy, machine, rmm


def install(monkeypatch, rapids=True):
    """Give this process two emulated GPUs until the test ends, with or without cuDF and cuML."""
    machine.reset()
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    if rapids:
        monkeypatch.setitem(sys.modules, "cudf", cudf)
        monkeypatch.setitem(sys.modules, "cuml", cuml)
        monkeypatch.setitem(sys.modules, "rmm.mr", rmm)
        monkeypatch.setitem(sys.modules, "rmm.allocators.cupy", rmm)
        # As importing either of them does.
        monkeypatch.setattr(machine, "default_allocator", rmm.rmm_cupy_allocator)
    if find_spec("xgboost"):
        _pretend_xgboost_has_a_gpu(monkeypatch)


def _pretend_xgboost_has_a_gpu(monkeypatch):
    """It insists on being called as GPU XGBoost must be, and then trains on the CPU."""
    import xgboost as xgb

    build, train = xgb.QuantileDMatrix, xgb.train
    plain, set_param = xgb.DMatrix, xgb.Booster.set_param
    fit, predict = xgb.XGBClassifier.fit, xgb.XGBClassifier.predict_proba
    inplace_predict = xgb.Booster.inplace_predict

    def quantile_matrix(data, *, ref=None, **options):
        device = f"cuda:{data.device.id}" if isinstance(data, cupy.ndarray) else "cpu"
        assert ref is None or ref.device == device
        if device != "cpu":
            data, options = cupy.unwrap(data), {k: cupy.unwrap(v) for k, v in options.items()}
        matrix = build(data, ref=ref, **options)
        matrix.device = device
        return matrix

    def train_on_cpu(params, matrix, n_trees, **options):
        assert params["device"] == matrix.device
        machine.log.trained_on.append(matrix.device)
        booster = train(params | {"device": "cpu"}, matrix, n_trees, **options)
        report(booster, matrix.device)
        return booster

    def report(booster, device):
        config = json.loads(booster.save_config())
        if machine.log.xgboost_sees_gpu:
            config["learner"]["generic_param"]["device"] = device
        booster.save_config = lambda: json.dumps(config)

    def fit_on_cpu(model, X, y, **arrays):
        device = model.device
        assert isinstance(X, cupy.ndarray) == device.startswith("cuda") or device == "cpu"
        if device != "cpu":
            X, y, arrays = *cupy.unwrap((X, y)), {k: cupy.unwrap(v) for k, v in arrays.items()}
        booster = fit(model.set_params(device="cpu"), X, y, **arrays).get_booster()
        model.device = device
        machine.log.trained_on.append(device)
        report(booster, device)
        return model

    def set_param_on_cpu(booster, params, value=None):
        is_placed = isinstance(params, dict) and "device" in params
        set_param(booster, params | {"device": "cpu"} if is_placed else params, value)

    def predict_on_cpu(model, X):
        return (
            cupy.asarray(predict(model, cupy.unwrap(X)))
            if model.device != "cpu"
            else predict(model, X)
        )

    def inplace_predict_on_cpu(booster, data, *rest, **options):
        if not isinstance(data, cupy.ndarray):
            return inplace_predict(booster, data, *rest, **options)
        return cupy.asarray(inplace_predict(booster, cupy.unwrap(data), *rest, **options))

    monkeypatch.setattr(xgb.Booster, "inplace_predict", inplace_predict_on_cpu)
    monkeypatch.setattr(xgb.XGBClassifier, "fit", functools.wraps(fit)(fit_on_cpu))
    monkeypatch.setattr(xgb.XGBClassifier, "predict_proba", predict_on_cpu)
    monkeypatch.setattr(
        xgb,
        "DMatrix",
        lambda data, *rest, **options: plain(
            cupy.unwrap(data) if isinstance(data, cupy.ndarray) else data, *rest, **options
        ),
    )
    monkeypatch.setattr(xgb.Booster, "set_param", set_param_on_cpu)
    monkeypatch.setattr(xgb, "QuantileDMatrix", quantile_matrix)
    monkeypatch.setattr(xgb, "train", train_on_cpu)
    monkeypatch.setattr(xgb, "build_info", lambda: {"USE_CUDA": True, "CUDA_VERSION": [13, 0]})
