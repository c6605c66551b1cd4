"""Runs the CUDA backend on the host: its real Python code and .cu sources, on stand-ins.

This proves logic, bounds, barriers and launch arguments. It is not a GPU run: it says nothing of
speed, of the device's own arithmetic, or of the real CuPy, cuDF and GPU XGBoost.
"""

import json
import sys

from emulator import cudf, cupy, machine


def install(monkeypatch):
    """Give this process two emulated GPUs until the test ends."""
    machine.reset()
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "cudf", cudf)
    _pretend_xgboost_has_a_gpu(monkeypatch)


def _pretend_xgboost_has_a_gpu(monkeypatch):
    """It insists on being called as GPU XGBoost must be, and then trains on the CPU."""
    import xgboost as xgb

    build, train = xgb.QuantileDMatrix, xgb.train

    def quantile_matrix(*, data, ref, **options):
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
        config = json.loads(booster.save_config())
        if machine.log.xgboost_sees_gpu:
            config["learner"]["generic_param"]["device"] = matrix.device
        booster.save_config = lambda: json.dumps(config)
        return booster

    monkeypatch.setattr(xgb, "QuantileDMatrix", quantile_matrix)
    monkeypatch.setattr(xgb, "train", train_on_cpu)
    monkeypatch.setattr(xgb, "build_info", lambda: {"USE_CUDA": True, "CUDA_VERSION": [13, 0]})
