"""Folders from the real writers give what the same rows give in a clean frame."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import rareclass as rc
from support import default

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
ds = pytest.importorskip("pyarrow.dataset")

N_ROWS = 1200
RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RNG.normal(size=N_ROWS), "pick": RNG.integers(3, size=N_ROWS)})
ROWS["y"] = RNG.random(N_ROWS) < np.where(ROWS["pick"] == 2, 0.4, 0.02) * (ROWS["x"] > -1)


def by_pandas(frame, folder):
    frame.to_parquet(folder, partition_cols=["key"])


def by_polars(frame, folder):
    pytest.importorskip("polars").from_pandas(frame).write_parquet(folder, partition_by="key")


def by_pyarrow(frame, folder):
    table = pa.table(frame).replace_schema_metadata()
    ds.write_dataset(
        table, folder, format="parquet", partitioning=["key"], partitioning_flavor="hive"
    )


def by_dask(frame, folder):
    dask_frame = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2)
    dask_frame.to_parquet(folder, partition_on=["key"])


def by_duckdb(frame, folder):
    rows = pytest.importorskip("duckdb").from_arrow(pa.table(frame))
    rows.write_parquet(str(folder), partition_by=["key"])


KEYS = {
    "text": ["New York", "b=c", None],
    "codes": ["003", "010", "7"],
    "integers": [-1, 2, 10],
    "floats": [0.5, 1.5, None],
    "booleans": [False, False, True],
    "dates": [dt.date(2024, 1, day) for day in (1, 2, 7)],
}


@pytest.mark.filterwarnings("ignore:The results follow")
@pytest.mark.parametrize("keys", KEYS)
@pytest.mark.parametrize("write", [by_pandas, by_polars, by_pyarrow, by_dask, by_duckdb])
def test_a_partition_keeps_its_type(write, keys, tmp_path):
    frame = ROWS.assign(key=[KEYS[keys][pick] for pick in ROWS["pick"]]).drop(columns="pick")
    write(frame, folder := tmp_path / "rows")
    model = default().fit(frame, "y")
    assert_array_equal(
        np.sort(model.event_probability(folder)), np.sort(model.event_probability(frame))
    )
    assert default().fit(folder, "y").plan_.columns == model.plan_.columns


@pytest.mark.parametrize("values", [["a", "b", "c"], pd.to_datetime(["2020", "2021", "2024"])])
def test_a_column_may_be_empty_categorical_or_absent_in_some_files(values, tmp_path):
    frame = ROWS.assign(pick=pd.Series(values).take(ROWS["pick"]).to_numpy())
    absent, empty, categorical, plain = (frame[k * 300 : (k + 1) * 300] for k in range(4))
    absent.drop(columns="pick").to_parquet(tmp_path / "1.parquet")
    empty.assign(pick=np.nan).to_parquet(tmp_path / "2.parquet")
    categorical.astype({"pick": "category"}).to_parquet(tmp_path / "3.parquet")
    plain.to_parquet(tmp_path / "4.parquet")
    clean = frame.assign(pick=frame["pick"].where(frame.index >= 600))
    model = default().fit(clean, "y")
    assert_array_equal(model.event_probability(tmp_path), model.event_probability(clean))


def test_a_clash_of_types_matters_only_if_the_column_is_read(tmp_path):
    ROWS.to_parquet(tmp_path / "1.parquet")
    ROWS.astype({"pick": str}).to_parquet(tmp_path / "2.parquet")
    default(ignore=["pick"]).fit(tmp_path, "y")
    with pytest.raises(ValueError, match=r"'pick' holds int64 in .*1.parquet.* in .*2.parquet"):
        default().fit(tmp_path, "y")


@pytest.mark.parametrize("names", [{"x": "X"}, {"x": "a", "pick": "b"}])
def test_files_of_another_table_are_refused(names, tmp_path):
    ROWS.to_parquet(tmp_path / "1.parquet")
    ROWS.rename(columns=names).to_parquet(tmp_path / "2.parquet")
    with pytest.raises(ValueError, match=r"2\.parquet has the columns"):
        default().fit(tmp_path, "y")


def test_numbered_files_pair_by_position_only_as_a_list(tmp_path):
    X = ROWS.drop(columns="y")
    paths = [tmp_path / f"part.{number}.parquet" for number in range(12)]
    for number, path in enumerate(paths):
        ROWS[number * 100 : (number + 1) * 100].to_parquet(path)
    model = default().fit(X, ROWS["y"])
    expected = model.event_probability(X)

    assert_array_equal(model.event_probability(list(map(str, paths))), expected)
    assert rc.evaluate(model, paths, ROWS["y"]).point == rc.evaluate(model, X, ROWS["y"]).point
    assert_array_equal(default().fit(tmp_path, "y").event_probability(X), expected)
    for folder in tmp_path, ds.dataset(tmp_path):
        with pytest.raises(ValueError, match=r"part\.10\.parquet comes before part\.2\.parquet"):
            rc.evaluate(model, folder, ROWS["y"])
    with pytest.warns(UserWarning, match="order of their paths"):
        model.predict(tmp_path)


def test_partitions_do_not_pair_by_position(tmp_path):
    ROWS.to_parquet(tmp_path, partition_cols=["pick"])
    with pytest.raises(ValueError, match=r"sample_weight pairs .* regrouped"):
        default().fit(tmp_path, "y", sample_weight=np.ones(N_ROWS))


@pytest.mark.parametrize("named", [".", "table", "table/pick=1"])
def test_a_delta_table_is_refused_with_a_line_that_opens_it(named, tmp_path):
    polars = pytest.importorskip("polars")
    write = pytest.importorskip("deltalake").write_deltalake
    write(tmp_path / "table", ROWS.assign(y=False), partition_by=["pick"])
    write(tmp_path / "table", ROWS, mode="overwrite")
    with pytest.raises(ValueError, match="Delta") as refusal:
        default().fit(tmp_path / named, "y")
    with pytest.raises(ValueError, match="Delta"):
        default().fit(ds.dataset(tmp_path / named), "y")
    line = str(refusal.value).partition("so pass ")[2].removesuffix(" as X.")
    report = rc.evaluate(default().fit(ROWS, "y"), eval(line, {"polars": polars}), "y")
    assert (report.data["n_rows"], report.point.tp + report.point.fn) == (N_ROWS, ROWS["y"].sum())


@pytest.mark.parametrize(
    ("mark", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/a", "Hudi")]
)
def test_other_table_formats_are_refused(mark, name, tmp_path):
    ROWS.to_parquet(tmp_path / "0.parquet")
    (tmp_path / mark).parent.mkdir()
    (tmp_path / mark).touch()
    with pytest.raises(ValueError, match=name):
        default().fit(tmp_path, "y")


@pytest.mark.parametrize("opened", [str, ds.dataset])
def test_sparks_timestamps_reach_the_year_9999(opened, tmp_path):
    ends = np.array(["2024-01-01", "2024-06-01", "9999-12-31"], "M8[us]")[ROWS["pick"]]
    table = pa.table({"ends": ends, "x": ROWS["x"]})
    path = tmp_path / "rows.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    model = default().fit(table, ROWS["y"])
    assert "ends (position)" in model.plan_.features
    assert_array_equal(model.event_probability(opened(path)), model.event_probability(table))


def test_a_categorical_partition_stays_one(tmp_path):
    ROWS.astype({"pick": "category"}).to_parquet(tmp_path, partition_cols=["pick"])
    assert default().fit(tmp_path, "y").plan_.columns["pick"] == "category"


def test_a_column_that_may_have_been_renamed_draws_a_warning(tmp_path):
    ROWS.to_parquet(tmp_path / "1.parquet")
    ROWS.rename(columns={"x": "x_eur"}).to_parquet(tmp_path / "2.parquet")
    with pytest.warns(UserWarning, match="renamed"):
        default().fit(tmp_path, "y")


def test_an_index_that_only_later_files_store_is_no_feature(tmp_path):
    (folder := tmp_path / "run=7").mkdir()
    ROWS.rename_axis("id").to_parquet(folder / "1.parquet")
    ROWS.rename_axis("id").sample(frac=1, random_state=0).to_parquet(folder / "2.parquet")
    for source in folder, sorted(folder.iterdir()):
        assert list(default().fit(source, "y").plan_.columns) == ["x", "pick"]


@pytest.mark.filterwarnings("ignore:The results follow")
def test_a_partition_of_text_is_scored_although_this_folders_are_all_digits(tmp_path):
    frame = ROWS.assign(key=np.array(["A1", "60", "75"])[ROWS["pick"]]).drop(columns="pick")
    model = default().fit(frame, "y")
    by_pyarrow(in_digits := frame[frame["key"] != "A1"], tmp_path)
    expected = np.sort(model.event_probability(in_digits))
    assert_array_equal(np.sort(model.event_probability(tmp_path)), expected)
