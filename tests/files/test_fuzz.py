"""Mutated forests and model files are refused or harmless. scripts/sanitize runs this too."""

import contextlib
import io
import os
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import rareclass as rc
from rareclass import _kernels
from rareclass._backend.cpu import CpuScorer
from rareclass._files import archive
from rareclass._files.archive import read_archive, write_archive
from rareclass._packed.forest import DTYPES, Forest
from support import mixed, quick

N_CASES = int(os.environ.get("RARECLASS_FUZZ_CASES", "400"))
X, Y = mixed(600)
ODD_NUMBERS = [0, 1, -1, 2, 255, 4096, 4097, 2**29, 2**31 - 1, -(2**31), 1e38, 3e38, np.inf, np.nan]
ODD_JSON = [None, True, -1, 0, 2, 1e308, 10**40, "", "x", [], [0], [[]], ["a", "a"], {}, {"a": 1}]


@pytest.fixture(scope="module")
def model():
    params = {"native": {"n_estimators": 3}, "forest": {"n_estimators": 2, "max_depth": 4}}
    options = {"calibration": "isotonic", "threshold": rc.Objective(rc.Costs(fn=9), max_fpr=0.5)}
    model = quick(estimator=["native", "logistic", "forest"], estimator_params=params, **options)
    return model.fit(X, Y).set_bands(rc.Bands([0.1, 0.5]))


def mutated(rng, array):
    array, kind = np.array(array), rng.integers(10)
    if kind == 0:
        return rng.choice([np.ravel, np.atleast_2d, np.transpose, lambda a: a.ravel()[1:]])(
            array
        ).copy()
    if kind == 1:
        return array.astype(rng.choice(["i1", "i8", "f4", ">i4", ">f8", "U3", "?", "c8"]))
    for at in rng.integers(array.size, size=rng.integers(1, 4)) if array.size else ():
        near = array.flat[at] + rng.choice([-2, -1, 1, 2])
        value = rng.choice([near, array.flat[rng.integers(array.size)], rng.choice(ODD_NUMBERS)])
        array.flat[at] = np.array(value).astype(array.dtype)
    return array


def mutated_json(rng, value):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return ODD_JSON[rng.integers(len(ODD_JSON))]
    keys = list(value) if isinstance(value, dict) else range(len(value))
    value, key = value.copy(), keys[rng.integers(len(keys))]
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = mutated_json(rng, value[key])
    return value


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_mutated_forests(model, rng):
    rows = model.estimators_[0].encode(X)
    rows.flat[rng.integers(rows.size, size=500)] = rng.choice(ODD_NUMBERS, 500)
    accepted = 0
    for case in range(4 * N_CASES):
        forest = model._fitted().predictor.groups[case % 2 * 2]
        for name in rng.choice(list(DTYPES), rng.integers(1, 3), replace=False):
            forest = replace(forest, **{name: mutated(rng, getattr(forest, name))})
        try:
            walked = CpuScorer(forest, None)(rows)
        except (ValueError, TypeError, RuntimeError):
            continue
        accepted += 1
        for isa in _kernels.instruction_sets():
            np.testing.assert_array_equal(CpuScorer(forest, isa)(rows), walked)
    assert N_CASES / 2 < accepted < 3 * N_CASES


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
def test_mutated_files_under_a_good_checksum(model, rng, tmp_path):
    model.save(path := tmp_path / "model")
    (manifest, arrays), body, opened = read_archive(path), path.read_bytes()[:-64], 0
    for case in range(N_CASES):
        name = rng.choice(list(arrays))
        if case % 4 == 0:
            write_archive(path, mutated_json(rng, manifest), arrays)
        elif case % 4 == 1:  # the zip's own structure, which is at its end
            damaged = bytearray(body)
            damaged[-rng.integers(1, 4000)] = rng.integers(256)
            path.write_bytes(damaged + archive._digest(damaged))
        else:
            write_archive(path, manifest, arrays | {name: mutated(rng, arrays[name])})
        try:
            loaded = rc.load(path)
        except rc.ModelFileError:
            continue
        opened += 1
        with contextlib.suppress(ValueError, TypeError):  # its columns may no longer be X's
            p = loaded.predict_proba(X)
            assert ((p >= 0) & (p <= 1)).all(), name
            loaded.predict(X), loaded.drift(X), loaded.importance(), loaded.validation_.best()
    assert N_CASES / 10 < opened < N_CASES * 0.8


def chain(depth):
    n = 2 * depth + 1
    is_split = (np.arange(n) % 2 == 0) & (np.arange(n) < n - 1)
    arrays = dict.fromkeys(DTYPES, np.zeros(n)) | {"n_categories": [0], "categories": []}
    arrays |= {"trees_per_round": [1], "nodes_per_tree": [n], "feature": is_split - 1}
    return Forest.of(arrays | {"left": np.arange(n) + 1})


def test_forests_past_the_limits_are_refused():
    assert CpuScorer(chain(10_000), None)(np.ones((1, 1))) == 0.5
    many = np.ones(10_000_001, np.int32)
    for forest, message in [
        (chain(10_001), "deeper than 10,000"),
        (replace(chain(1), n_categories=np.int32([4097])), "more than 4,096 categories"),
        (replace(chain(0), trees_per_round=many, nodes_per_tree=many), "10,000,000 trees"),
    ]:
        with pytest.raises(ValueError, match=message):
            _kernels.validate_forest(forest)


def test_a_manifest_past_the_limit_is_not_unpacked(tmp_path, monkeypatch):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as packed:
        packed.writestr("manifest.json", "[" * 10**6, zipfile.ZIP_DEFLATED)
        packed.comment = bytes(64)
    (tmp_path / "model").write_bytes((body := stream.getvalue()[:-64]) + archive._digest(body))
    with pytest.raises(rc.ModelFileError, match="not a valid"):
        rc.load(tmp_path / "model")
    monkeypatch.setattr(archive, "MAX_MANIFEST_BYTES", 1000)
    with pytest.raises(rc.ModelFileError, match="limit of 256 MiB"):
        rc.load(tmp_path / "model")
