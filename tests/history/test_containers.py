"""Every container gets the same columns, and comes back as what it was."""

import gc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rareclass as rc
from brute_history import added, assert_same_columns, new_history, random_log
from rareclass._core.arrays import is_on_gpu

LOG = random_log(0, 300, 120, n_cards=12)
SHUFFLED = LOG.sample(frac=1, random_state=0)
ORDERS = pytest.mark.parametrize("log", [LOG, SHUFFLED], ids=["sorted", "shuffled"])
_history = new_history()
EXPECTED = _history.fit_transform(LOG, "y")[_history.columns_]


@pytest.fixture(autouse=True)
def short_stretches(monkeypatch):
    monkeypatch.setattr("rareclass._history.parts._LEAST_STRETCH_ROWS", 1)


def assert_is_right(frame, log):
    assert list(frame) == [*log, *EXPECTED]
    np.testing.assert_array_equal(frame["amount"], log["amount"])
    assert_same_columns(frame[list(EXPECTED)].to_numpy(float), EXPECTED.loc[log.index])


def as_polars(frame):
    return pytest.importorskip("polars").from_pandas(frame)


def with_nullable_types(frame):
    nullable = frame.drop(columns="amount").convert_dtypes().astype({"shop": "category"})
    return frame.assign(**nullable)


def as_arrow(frame):
    return pytest.importorskip("pyarrow").Table.from_pandas(frame, preserve_index=False)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.set_axis([0] * len(frame)),
        with_nullable_types,
        as_polars,
        as_arrow,
        lambda frame: as_arrow(frame).to_batches()[0],
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_dict("list"),
        lambda frame: np.array(frame.to_records(index=False).view(np.ndarray)),
    ],
)
@pytest.mark.parametrize("n_rows", [300, 0])
def test_tables_in_memory(convert, n_rows):
    X = convert(SHUFFLED)
    if not n_rows:
        X = {name: [] for name in X} if isinstance(X, dict) else X[:0]
    result = new_history().fit_transform(X, "y")
    assert type(result) is type(X)
    if n_rows:
        frame = result.to_pandas() if hasattr(result, "to_pandas") else pd.DataFrame(result)
        assert_is_right(frame, SHUFFLED)
    if isinstance(X, pd.DataFrame):
        pd.testing.assert_frame_equal(result[list(X)], X)


MATRIX = SHUFFLED[["at", "card", "amount"]].to_numpy()


def of_matrix(X, y=SHUFFLED["y"].to_numpy()):  # noqa: B008
    return rc.History(0, 1, 2, label_delay=3, half_lives=[2, 6]).fit_transform(X, y)


def assert_matrix_is_right(matrix):
    np.testing.assert_array_equal(matrix[:, :3], MATRIX)
    assert_same_columns(matrix[:, 3:], EXPECTED.loc[SHUFFLED.index].iloc[:, :11])


def test_matrices_go_by_position():
    assert_matrix_is_right(of_matrix(MATRIX))
    assert_matrix_is_right(of_matrix(MATRIX.tolist()))
    assert_matrix_is_right(of_matrix(sparse.csr_array(MATRIX)).toarray())
    with pytest.raises(ValueError, match="would lose digits"):
        of_matrix(np.full((300, 3), 2**53 + 1))


def test_labels_with_another_index_are_refused():
    with pytest.raises(ValueError, match="different indexes"):
        new_history().fit(SHUFFLED, LOG["y"])


@pytest.mark.devices("emulated", "gpu")
def test_cupy_stays_on_the_device():
    import cupy

    result = of_matrix(cupy.asarray(MATRIX), cupy.asarray(SHUFFLED["y"].to_numpy()))
    assert_matrix_is_right(result.get())


@pytest.mark.devices("emulated", "gpu")
def test_cudf_stays_on_the_device_and_a_record_can_follow():
    cudf = pytest.importorskip("cudf")
    history = new_history()
    head = SHUFFLED[SHUFFLED.index < 299]
    result = history.fit_transform(cudf.from_pandas(head), "y")
    assert is_on_gpu(result)
    assert_is_right(result.to_pandas(), head)
    last = history.update(LOG.to_dict("records")[-1])
    assert_same_columns(added(history, [last]), EXPECTED[-1:])


@pytest.mark.devices("emulated")
def test_one_large_entity_takes_a_gpu_no_more_steps_and_no_row_goes_to_the_host():
    import cudf

    from emulator import machine
    from rareclass._backend.cuda_launch import recorded_launches

    def kernels(n_cards):
        X = cudf.from_pandas(random_log(0, 3000, n_cards=n_cards))
        with recorded_launches() as launches:
            new_history().fit_transform(X, "y")
        return [launch.kernel for launch in launches]

    assert kernels(1) == kernels(1000)
    assert max(machine.log.downloads) <= 8


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a folder, which is then read in parts of 47 rows."""
    pytest.importorskip("pyarrow")
    monkeypatch.setattr("rareclass._sources.files._MAX_PART_ROWS", 47)

    def write(log, name="log"):
        (folder := tmp_path / name).mkdir()
        for start in range(0, len(log), 100):
            log[start : start + 100].to_parquet(folder / f"{start:03}.parquet", index=False)
        return folder

    return write


@ORDERS
@pytest.mark.parametrize("name", ["result/", "result.parquet"])
def test_parquet_is_streamed_to_parquet(log, name, write, tmp_path):
    out = tmp_path / name
    assert new_history().fit_transform(write(log), "y", out=out) == out
    assert_is_right(pd.read_parquet(out), log)
    assert {path.name for path in tmp_path.iterdir()} == {"log", out.name}


@pytest.mark.parametrize("has_out", [False, True])
def test_datasets_and_lazy_frames_come_back_as_such(has_out, write, tmp_path):
    pl = pytest.importorskip("polars")
    import pyarrow.dataset as ds

    folder = write(SHUFFLED)
    outs = [tmp_path / "a", tmp_path / "b"] if has_out else [None, None]
    frame = pl.scan_parquet(folder).cast({"shop": pl.Categorical})
    lazy = new_history().fit_transform(frame, "y", out=outs[0])
    assert_is_right(lazy.collect().to_pandas(), SHUFFLED)
    dataset = new_history().fit_transform(ds.dataset(folder), SHUFFLED["y"], out=outs[1])
    assert_is_right(dataset.to_table().to_pandas(), SHUFFLED)


def test_a_failure_on_disk_leaves_no_trace(write, tmp_path):
    history = new_history().fit(LOG[:200], "y")
    folder = write(LOG[100:])
    with pytest.raises(ValueError, match="fed twice"):
        history.update(folder, out=tmp_path / "result")
    with pytest.raises(FileExistsError, match="already has data"):
        history.fit_transform(folder, "y", out=folder)
    with pytest.raises(TypeError, match="out="):
        history.fit_transform(folder, "y")
    assert [path.name for path in tmp_path.iterdir()] == ["log"]
    assert_is_right(history.update(LOG[200:], "y"), LOG[200:])


@pytest.fixture
def on_dask():
    dask = pytest.importorskip("dask")
    dd = pytest.importorskip("dask.dataframe")

    def on_dask(log):
        """Some partitions are empty."""
        cuts = [0, 0, 1, 60, 60, 61, 150, 299, 300, 300]
        pieces = [log[a:b] for a, b in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
        return dd.from_delayed(list(map(dask.delayed, pieces)), log[:0], verify_meta=False)

    with dask.config.set(scheduler="synchronous"):
        yield on_dask


@ORDERS
@pytest.mark.devices("cpu", "emulated")
def test_dask_frames(log, on_dask):
    X = on_dask(log)
    result = new_history().fit_transform(X, "y")
    assert result.npartitions == X.npartitions
    assert_is_right(result.compute(), log)


def test_a_partition_with_a_stray_date_makes_no_other_fade(on_dask):
    log = pd.concat([LOG[:299], LOG[299:].assign(at=1e9)])
    history = new_history().fit(on_dask(log), "y")
    assert_is_right(history.update(LOG[299:], "y"), LOG[299:])


def test_dask_arrays(on_dask):
    import dask.array as da

    result = of_matrix(da.from_array(MATRIX, (70, 2)), da.from_array(SHUFFLED["y"].to_numpy(), 70))
    assert_matrix_is_right(result.compute())


@ORDERS
def test_dask_workers_in_other_processes(log, on_dask):
    distributed = pytest.importorskip("distributed")
    import dask

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with dask.config.set(scheduler=None), distributed.Client(**options) as client:
        X = on_dask(log)
        result = new_history().fit_transform(X, X["y"])
        gc.collect()  # so that the cluster forgets whatever the result does not hold
        client.submit(int).result()
        assert_is_right(result.compute(), log)


@pytest.mark.parametrize("source", ["files", "dask"])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_log_may_pass_between_parts_and_memory(source, is_shuffled, write, on_dask, tmp_path):
    def in_parts(rows, name):
        rows = rows.sample(frac=1, random_state=1) if is_shuffled else rows
        return rows, write(rows, name) if source == "files" else on_dask(rows)

    def result_of(method, X, name):
        if source == "dask":
            return method(X, "y").compute()
        return pd.read_parquet(method(X, "y", out=tmp_path / name))

    _, first = in_parts(LOG[:100], "first")
    history = new_history().fit(first).add_labels(first, "y")
    rows, second = in_parts(LOG[100:250], "second")
    assert_is_right(result_of(history.transform, second, "tried"), rows)
    assert_is_right(result_of(history.update, second, "taken"), rows)
    assert_is_right(history.update(LOG[250:], "y"), LOG[250:])
