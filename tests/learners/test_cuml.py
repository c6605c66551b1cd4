"""Against cuML itself, which constructs its estimators without a GPU. .ci/run installs it."""

import inspect
import os

import pytest

from rareclass._learners import classic
from rareclass._scoring.objects import works_on_gpu

if not os.environ.get("RARECLASS_TEST_CUML"):  # where its absence must fail, not skip
    pytest.importorskip("cuml")

CHOICES = {"max_depth": 3, "max_samples": 0.5}  # for the settings that are None by default


@pytest.mark.parametrize("name", classic.DEFAULTS)
def test_cuml_takes_every_setting_and_has_what_is_called(name):
    chosen = {key: CHOICES[key] for key, value in classic.DEFAULTS[name].items() if value is None}
    params = classic.read_params(name, chosen, "cuda:0")
    model = classic.build(name, params, seed=7, n_threads=2, n_rows=100)
    assert works_on_gpu(model)
    assert list(inspect.signature(model.fit).parameters) == ["X", "y", "sample_weight"]
    as_scikit_learn = model._params_to_cpu()  # as_sklearn itself needs a GPU
    assert (classic.DEFAULTS[name] | chosen).items() <= as_scikit_learn.items()
