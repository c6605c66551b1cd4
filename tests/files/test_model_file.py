import datetime as dt
import gzip
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold

import rareclass as rc
from rareclass._features.kinds import KINDS
from rareclass._files import archive
from rareclass._files.archive import read_archive, write_archive
from rareclass._files.model_file import FORMAT_VERSION
from support import BARE, default, mixed, quick, rare

pytestmark = pytest.mark.devices

X, Y = mixed()
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def model():
    return quick().fit(X, Y)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.rareclass")
    return tmp_path / "model.rareclass"


def test_a_model_comes_back_whole(model, path):
    loaded = rc.load(str(path))
    assert loaded.get_params() == model.get_params()
    assert (loaded.threshold_, loaded.pos_label_) == (model.threshold_, "fraud")
    assert repr(loaded.validation_) == repr(model.validation_)
    assert loaded.validation_.to_frame().equals(model.validation_.to_frame())
    for method in "predict", "predict_proba", "mean_score":
        assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X), strict=True)
    for ours, theirs in zip(loaded.estimators_, model.estimators_, strict=True):
        assert ours.to_xgboost().save_raw() == theirs.to_xgboost().save_raw()
    assert_array_equal(clone(loaded).fit(X, Y).predict_proba(X), model.predict_proba(X))

    loaded.save(path.with_name("again"))
    assert path.with_name("again").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    "labels", [[False, True], np.int8([-1, 1]), [0.5, 2.5], ["ok", "ünusual"], [2**62 + 1, 0]]
)
@pytest.mark.parametrize("threshold", [0.0, 0.1 + 0.2, np.inf])
def test_labels_and_thresholds_survive(tmp_path, labels, threshold):
    X, y = rare(500)
    model = default(calibration=None, threshold=threshold).fit(X, np.array(labels)[y])
    model.save(tmp_path / "m")
    loaded = rc.load(tmp_path / "m")
    assert loaded.threshold_ == loaded.threshold == threshold
    assert loaded.validation_ is None
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)


def test_settings_that_are_code_are_left_out(tmp_path):
    settings = {"cv": KFold(3), "random_state": np.random.default_rng(0)}
    model = quick(threshold=lambda tp, fp, fn, tn: tp - fp, **settings).fit(X, Y)
    model.save(tmp_path / "m")
    loaded = rc.load(tmp_path / "m")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert (loaded.threshold, loaded.cv, loaded.random_state) == (model.threshold_, None, None)
    with pytest.raises(ValueError, match="cv must be"):
        loaded.fit(X, Y)


def test_the_file_holds_no_rows_and_no_pickle(tmp_path):
    frame = X.assign(email=[f"person{i}@example.com" for i in range(len(X))])
    quick().fit(frame, Y).save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        assert b"person" not in archive.read("manifest.json")
        assert all(name.endswith(".npy") for name in archive.namelist()[1:])
    arrays = read_archive(tmp_path / "m")[1]
    assert arrays.pop("summary/scores").shape == (4096,)  # a fixed grid
    assert all(array.dtype.kind in "iuf" and array.size < len(X) / 2 for array in arrays.values())
    with pytest.raises(AttributeError, match="does not record which rows"):
        _ = rc.load(tmp_path / "m").estimators_samples_


def test_loading_and_scoring_never_reach_xgboost(tmp_path):
    quick(**BARE).fit(*rare(500)).save(tmp_path / "m")
    code = "import sys, rareclass; rareclass.load('m').predict([[0] * 4]); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert "rareclass" in output.split()
    assert "xgboost" not in output.split()


def test_any_truncation_or_flipped_bit_is_refused(path):
    data = path.read_bytes()
    for at in [*range(0, len(data), 97), *range(len(data) - 90, len(data))]:
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(rc.ModelFileError, match="truncated, altered"):
                rc.load(path)


def test_other_files_are_refused(model, path):
    for data in pickle.dumps(model), path.read_bytes() + b"\n":
        path.write_bytes(data)
        with pytest.raises(rc.ModelFileError, match="not a rareclass model"):
            rc.load(path)
    with pytest.raises(FileNotFoundError):
        rc.load(path.with_name("absent"))


def test_a_newer_format_is_refused(path):
    write_archive(path, {"format": "rareclass", "format_version": 99}, {})
    with pytest.raises(rc.ModelFileError, match=r"format 99.*Upgrade rareclass"):
        rc.load(path)


def test_a_file_past_the_size_limit_is_refused(path, monkeypatch):
    for limit, message in (path.stat().st_size, "unpacks to over"), (10, "is over the limit"):
        monkeypatch.setattr(archive, "MAX_BYTES", limit)
        with pytest.raises(rc.ModelFileError, match=message):
            rc.load(path)


def test_a_pickled_array_is_never_unpickled(path, monkeypatch):
    manifest, arrays = read_archive(path)
    save = np.save
    monkeypatch.setattr(np, "save", lambda file, array, **_: save(file, array))
    write_archive(path, manifest, arrays | {"threshold": np.array(0.5, object)})
    with pytest.raises(rc.ModelFileError, match="allow_pickle"):
        rc.load(path)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("rounds/0/left", lambda a: a * 0),
        ("rounds/0/left", lambda a: a + 10**6),
        ("rounds/0/left", lambda a: a.astype(np.int64)),
        ("rounds/0/feature", lambda a: np.where(a > 0, 99, a)),
        ("rounds/0/value", lambda a: a * np.nan),
        ("rounds/0/value", lambda a: a[:-1]),
        ("rounds/0/cover", lambda a: a[:-1]),
        ("rounds/0/categories", lambda a: a + 4000),
        ("rounds/0/set_size", lambda a: a + 1),
        ("rounds/0/n_categories", lambda a: a * 2),
        ("rounds/0/nodes_per_tree", lambda a: a[None]),
        ("rounds/0/trees_per_round", lambda a: a[:0]),
        ("threshold", lambda a: a * np.nan),
        ("validation/tp", lambda a: a[::-1]),
    ],
)
def test_bad_arrays_under_a_good_checksum_are_refused(path, name, change):
    manifest, arrays = read_archive(path)
    write_archive(path, manifest, arrays | {name: change(arrays[name])})
    with pytest.raises(rc.ModelFileError, match="not a valid rareclass model"):
        rc.load(path)


@given(st.data())
def test_a_bad_manifest_under_a_good_checksum_is_refused_or_harmless(path, data):
    manifest, arrays = read_archive(path)
    key = data.draw(st.sampled_from(sorted(manifest)))
    manifest[key] = data.draw(st.sampled_from([None, -1, 2, "x", "V9", [], [0], [[]], {}]))
    write_archive(path.with_name("bad"), manifest, arrays)
    try:
        loaded = rc.load(path.with_name("bad"))
    except rc.ModelFileError:
        return
    assert_array_equal(loaded.mean_score(X[:50]), rc.load(path).mean_score(X[:50]))


def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    before, (X, y) = path.read_bytes(), rare(500)
    with pytest.raises(TypeError, match="y's labels cannot be saved"):
        quick(**BARE).fit(X, y.astype("datetime64[D]")).save(path)
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        quick(**BARE).fit(X, y).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_keeps_permissions_and_links(model, path):
    path.write_bytes(b"old")
    path.chmod(0o600)
    link = path.with_name("current")
    link.symlink_to(path)
    model.save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert rc.load(path).threshold_ == model.threshold_
    with pytest.raises(FileNotFoundError, match="create the folder"):
        model.save(path.with_name("absent") / "m")


@pytest.mark.parametrize("name", [f"format{n}" for n in range(1, FORMAT_VERSION + 1)])
def test_a_model_of_every_format_opens(isa, name):
    """The fixtures are never rewritten: they stand for users' files."""
    loaded = rc.load(FIXTURES / f"{name}.rareclass")
    rows = pd.read_parquet(FIXTURES / f"{name}.rows.parquet")
    expected = json.loads((FIXTURES / f"{name}.json").read_text())
    assert (loaded.threshold_, repr(loaded.threshold)) == (expected["threshold"], expected["rule"])
    assert loaded.validation_.best("f2").threshold == expected["f2_threshold"]
    assert loaded.validation_.roc_auc == expected["roc_auc"]
    assert list(map(repr, loaded.estimators_)) == expected["rounds"]
    assert loaded.importance().columns == expected["importance"]
    assert loaded.drift(rows).checks[0].before == pytest.approx(expected["alert_rate"])
    assert_allclose(
        loaded.mean_score(rows), rows["mean_score"], rtol=2e-7
    )  # a matrix product's last bit
    assert_allclose(loaded.predict_proba(rows)[:, 0], rows["probability"], rtol=1e-5)
    assert loaded.predict(rows).tolist() == rows["prediction"].tolist()
    assert loaded.predict_band(rows).tolist() == rows["band"].tolist()


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
def test_a_model_of_an_earlier_format_can_be_saved_again(tmp_path, version):
    old = rc.load(FIXTURES / f"format{version}.rareclass")
    rows = pd.read_parquet(FIXTURES / f"format{version}.rows.parquet")
    old.save(tmp_path / "m")
    assert read_archive(tmp_path / "m")[0]["format_version"] == FORMAT_VERSION
    again = rc.load(tmp_path / "m")
    assert again._fitted().predictor.schema == old._fitted().predictor.schema
    assert_array_equal(again.predict_proba(rows), old.predict_proba(rows))


def test_format_1_takes_its_threshold_setting_from_the_rule_in_force(tmp_path):
    manifest, arrays = read_archive(FIXTURES / "format1.rareclass")
    manifest["settings"]["threshold"] = "f1"
    write_archive(tmp_path / "old", manifest | {"rule": "f2"}, arrays)
    assert rc.load(tmp_path / "old").threshold == "f2"


def test_file_objects_get_and_give_the_bytes_of_a_path(tmp_path):
    model = rc.load(FIXTURES / "format2.rareclass")
    model.save(tmp_path / "m")
    buffer = io.BytesIO()
    buffer.write(b"header")
    model.save(buffer)
    assert buffer.getvalue() == b"header" + (tmp_path / "m").read_bytes()
    buffer.seek(len(b"header"))
    assert rc.load(buffer).threshold_ == model.threshold_
    with gzip.open(tmp_path / "m.gz", "wb") as packed:
        model.save(packed)
    with gzip.open(tmp_path / "m.gz") as packed:
        assert rc.load(packed).threshold_ == model.threshold_

    with pytest.raises(rc.ModelFileError, match="checksum"):
        rc.load(io.BytesIO((tmp_path / "m").read_bytes()[:-1]))
    with pytest.raises(TypeError, match="'wb'"):
        model.save(io.StringIO())
    with pytest.raises(TypeError, match=r"io\.BytesIO"):
        rc.load(buffer.getvalue())


def test_format_1_keeps_its_names_for_levels_and_its_seconds(tmp_path):
    manifest, arrays = read_archive(FIXTURES / "format1.rareclass")
    levels = [
        "True",
        "False",
        "2024-01-02 00:00:00",
        "0.10000000149011612",
        "7",
        "b'x'",
        "1 day, 0:00:00",
        "Oslo",
    ]
    manifest["fields"][3] |= {"kind": "categories", "levels": levels}
    write_archive(tmp_path / "old", manifest, arrays)
    rc.load(tmp_path / "old").save(tmp_path / "new")

    values = [
        True,
        False,
        pd.Timestamp("2024-01-02"),
        float(np.float32(0.1)),
        7.0,
        b"x",
        dt.timedelta(1),
        " OSLO",
    ]
    rows = X[:10].assign(
        shop=pd.Categorical([*values, "07", "new"]), opened=pd.Timestamp("1970-01-02")
    )
    for name in "old", "new":
        features = rc.load(tmp_path / name).estimators_[0].encode(rows)
        assert_array_equal(features[:, 3], [*range(8), np.nan, np.nan])
        assert_array_equal(features[:, 6], 86_400)


def test_the_fixture_of_format_2_has_every_encoding_and_no_identifier():
    manifest, arrays = read_archive(FIXTURES / "format2.rareclass")
    encodings = {field["encoding"] for field in manifest["fields"]}
    assert encodings >= {"number", "levels", "rates", "identifier", "time"}
    assert {cross["encoding"] for cross in manifest["crosses"]} == {"pair", "usual"}
    assert manifest["origin"]
    assert any(name.endswith("/keys") for name in arrays)
    assert "merchant-" not in json.dumps(manifest)


@pytest.mark.parametrize(
    ("suffix", "change"),
    [
        ("keys", lambda a: a[::-1]),
        ("keys", lambda a: a.astype(np.float64)),
        ("values", lambda a: a[:, :-1]),
        ("values", lambda a: a * np.nan),
    ],
)
def test_bad_rates_under_a_good_checksum_are_refused(tmp_path, suffix, change):
    manifest, arrays = read_archive(FIXTURES / "format2.rareclass")
    name = next(name for name in arrays if name.startswith("columns/") and name.endswith(suffix))
    write_archive(tmp_path / "m", manifest, arrays | {name: change(arrays[name])})
    with pytest.raises(rc.ModelFileError, match=r"bad (keys|table|target_encoding)"):
        rc.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("encoding", "change"),
    [
        ("time", {"reference": 0}),
        ("time", {"cuts": [2, 1]}),
        ("time", {"kind": "numbers"}),
        ("levels", {"stand_in": 99}),
        ("levels", {"stand_in": -1}),
        ("number", {"encoding": "other"}),
        ("pair", {"first": 0}),
        ("pair", {"second": 99}),
        ("usual", {"identifier": 0}),
        ("usual", {"per": 3}),
    ],
)
def test_bad_fields_under_a_good_checksum_are_refused(tmp_path, encoding, change):
    manifest, arrays = read_archive(FIXTURES / "format2.rareclass")
    entries = manifest["fields"] + manifest["crosses"]
    next(entry for entry in entries if entry["encoding"] == encoding).update(change)
    write_archive(tmp_path / "m", manifest, arrays)
    with pytest.raises(rc.ModelFileError, match="not a valid rareclass model"):
        rc.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("number", {"column": 99}),
        ("number", {"column": -1}),
        ("number", {"column": 3}),
        ("number", {"offset": "none"}),
        ("number", {"kind": "other"}),
        ("category", {"n_levels": 1}),
        ("category", {"column": 0}),
        ("time_gap", {"reference": 0}),
        ("time_steps", {"cuts": []}),
        ("target_encoding", {"column": 3}),
        ("pair_encoding", {"second": 0}),
        ("against_usual", {"identifier": 3}),
    ],
)
def test_bad_features_under_a_good_checksum_are_refused(tmp_path, kind, change):
    manifest, arrays = read_archive(FIXTURES / "format3.rareclass")
    next(entry for entry in manifest["features"] if entry["kind"] == kind).update(change)
    write_archive(tmp_path / "m", manifest, arrays)
    with pytest.raises(rc.ModelFileError, match="not a valid rareclass model"):
        rc.load(tmp_path / "m")


def test_the_newest_fixture_has_every_kind_of_feature():
    """So records, ONNX and later releases are all tested on each."""
    manifest, _ = read_archive(FIXTURES / f"format{FORMAT_VERSION}.rareclass")
    assert {entry["kind"] for entry in manifest["features"]} == {kind.tag for kind in KINDS}
