"""A value means the same by every route, and text is read as what it spells."""

import datetime as dt
import io
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rareclass as rc
from rareclass._tables.level_names import decoded
from support import default

N_ROWS = 3000
RNG = np.random.default_rng(0)
PICK = RNG.integers(100, size=N_ROWS)
Y = RNG.random(N_ROWS) < np.where(PICK >= 90, 0.5, 0.01)
UUIDS = [uuid.UUID(bytes=RNG.bytes(16)) for _ in range(100)]


def table_of(values):
    return pd.DataFrame({"v": [values[pick] for pick in PICK]})


def reloaded(model):
    model.save(file := io.BytesIO())
    return rc.load(io.BytesIO(file.getvalue()))


def in_onnx(model, texts):
    runtime = pytest.importorskip("onnxruntime")
    model.to_onnx(file := io.BytesIO())
    return runtime.InferenceSession(file.getvalue()).run(
        ["probability"], {"v": np.array(texts, object)}
    )[0]


@pytest.mark.parametrize(
    ("sql", "plain"),
    [
        ("v::uuid", list(map(str, UUIDS))),
        ("v::decimal(9, 2)", [k / 4 for k in range(100)]),
        ("time '00:00' + v", [dt.timedelta(minutes=7 * k) for k in range(100)]),
        ("v", [dt.timedelta(days=k, seconds=1) for k in range(100)]),
        ("to_hours(epoch(v)::int // 3600)", [dt.timedelta(hours=8 * k) for k in range(100)]),
        ("v::json", [f'"{k}"' for k in range(100)]),
    ],
    ids=["uuid", "decimal", "time of day", "interval", "hours", "json"],
)
def test_duckdbs_types_mean_the_same_by_every_route(sql, plain, tmp_path):
    duckdb = pytest.importorskip("duckdb")
    dd = pytest.importorskip("dask.dataframe")
    clean = table_of(plain)
    rows = duckdb.from_df(clean).select(f"{sql} as v")
    rows.write_parquet(path := str(tmp_path / "rows.parquet"))
    expected = default().fit(clean, Y).event_probability(clean)
    assert expected.max() > 0.3

    model = reloaded(default().fit(path, Y))
    in_pandas = pd.read_parquet(path)
    routes = [path, clean, in_pandas, rows.to_arrow_table(), rows.to_arrow_table().to_pandas()]
    routes += [dd.read_parquet(path), in_pandas.to_dict("records")]
    if sql != "v" and "to_hours" not in sql:  # polars cannot open an interval
        routes += [pytest.importorskip("polars").read_parquet(path), dd.from_pandas(in_pandas)]
    for route in routes:
        assert_array_equal(np.asarray(model.event_probability(route)), expected)
    assert_array_equal(default().fit(in_pandas, Y).event_probability(path), expected)
    assert model.event_probability(in_pandas.iloc[0].to_dict()) == expected[0]


@pytest.mark.parametrize(
    "values",
    [[Decimal(k).scaleb(-2) for k in range(100)], [dt.time(k // 5, k % 5) for k in range(100)]],
)
def test_objects_that_dask_makes_text_of_are_fitted_as_they_were(values):
    frame = table_of(values).assign(y=Y)
    dask_frame = pytest.importorskip("dask.dataframe").from_pandas(frame)
    expected = default().fit(frame, "y").event_probability(frame)
    assert_array_equal(default().fit(dask_frame, "y").event_probability(frame), expected)


def test_a_model_that_named_uuids_by_their_bytes_still_knows_them():
    model = default().fit(names := table_of([decoded(each.bytes) for each in UUIDS]), Y)
    as_bytes = table_of([each.bytes for each in UUIDS])
    assert_array_equal(model.event_probability(as_bytes), model.event_probability(names))


def test_a_history_knows_a_uuid_as_text_and_as_bytes():
    def described(entities):
        log = table_of(entities).assign(at=np.arange(N_ROWS))
        history = rc.History("at", "v", label_delay=0, half_lives=[500])
        history.fit(table_of(UUIDS).assign(at=np.arange(N_ROWS))[:2000], Y[:2000])
        return history.transform(log[2000:2010]).drop(columns="v")

    assert described([each.bytes for each in UUIDS]).equals(described(list(map(str, UUIDS))))


@pytest.mark.parametrize("n_levels", [5, 100])
def test_blank_text_is_missing(n_levels):
    def with_gaps(gap):
        return table_of([gap if k >= 90 else f"c{k % n_levels}" for k in range(100)])

    model = default().fit(with_gaps(None), Y)
    expected = model.event_probability(with_gaps(None))
    for blank in "", "   ":
        assert_array_equal(model.event_probability(with_gaps(blank)), expected)
        assert_array_equal(
            default().fit(with_gaps(blank), Y).event_probability(with_gaps(None)), expected
        )
        assert model.event_probability({"v": blank}) == expected[PICK >= 90][0]
        assert_allclose(in_onnx(model, [blank]), expected[PICK >= 90][0], atol=1e-6)


def shops(n_levels):
    picks = np.arange(24_000) % n_levels
    is_event = np.random.default_rng(0).random(len(picks)) < np.where(picks % 5 == 0, 0.8, 0.01)
    return pd.DataFrame(
        {"v": [f"McShop é{k}" if k % 2 else f"McShop {k}" for k in picks]}
    ), is_event


@pytest.mark.parametrize("dtype", ["str", object, "category"])
@pytest.mark.parametrize("n_levels", [10, 200, 5000])
def test_case_and_spaces_are_forgiven_at_any_size_despite_strays(n_levels, dtype):
    X, y = shops(n_levels)
    X.loc[:1, "v"] = ["MCSHOP 0", "McShop é1 "]
    model = reloaded(default().fit(X.astype(dtype), y))
    loose = [" mcshop 0  ", "MCSHOP é5", "mcshop 2"]
    expected = model.event_probability({"v": ["McShop 0", "McShop é5", "McShop 2"]})
    assert expected[0] > model.event_probability({"v": "new"})[0] + 0.1
    assert_array_equal(model.event_probability({"v": loose}), expected)
    assert_array_equal(
        model.event_probability(pd.DataFrame({"v": loose * 30}).astype(dtype))[:3], expected
    )
    assert_allclose(in_onnx(model, loose), expected, atol=1e-6)
    assert not len(in_onnx(model, []))


@pytest.mark.parametrize("n_levels", [10, 5000])
def test_case_counts_where_many_levels_differ_only_in_it(n_levels):
    X, y = shops(n_levels)
    X.loc[X.index >= 12_000, "v"] = X["v"].str.upper()
    model = default().fit(X, y)
    assert model.event_probability({"v": "mcshop 0"}) == model.event_probability({"v": "new"})


@pytest.mark.parametrize("container", ["pandas", "polars", "pyarrow", "path"])
def test_nested_columns_and_a_saved_index_are_left_out(container, tmp_path):
    pq = pytest.importorskip("pyarrow.parquet")
    frame = table_of(range(100)).assign(tags=[["a"]] * N_ROWS, place=[{"x": 1}] * N_ROWS)
    frame.set_axis(PICK * 1.5).to_parquet(path := tmp_path / "rows.parquet")
    readers = {"pandas": pd.read_parquet, "pyarrow": pq.read_table, "path": str}
    X = (readers.get(container) or pytest.importorskip("polars").read_parquet)(path)
    with pytest.warns(UserWarning, match="lists or structs: 'tags'.*'place'"):
        model = reloaded(default().fit(X, Y))
    assert model.plan_.remarks == {"tags": "nested", "place": "nested"}
    assert_array_equal(
        model.event_probability(X), default().fit(frame[["v"]], Y).event_probability(frame)
    )


AMOUNTS = np.geomspace(3, 2e6, 100)


@pytest.mark.parametrize(
    "spelling",
    [
        "{:.2f}  EUR",
        "$ {:10.2f}",
        "USD ${:.2f}",
        "N{:,.0f}",
        "Rs. {:,.0f}/-",
        "{:.0f}TL",
        "{:09.2f}",
        "CHF {:,.2f}",
        "₹{:.2f}",
        "R$ {:.2f}",
        "R{:.2f}",
        "JPY{:.0f}",
        "{:.0f}円",
        "{:.0f} Kč",
        "Nu. {:.2f}",
    ],
)
def test_amounts_with_any_currency_are_refused(spelling):
    with pytest.raises(TypeError, match="holds numbers as text"):
        default().fit(table_of(list(map(spelling.format, AMOUNTS))), Y)


@pytest.mark.parametrize(
    "code",
    [
        lambda k: f"192.168.100.{100 + k}",
        lambda k: f"{k // 20 + 1}.{k % 20}",
        lambda k: f"{k // 20 + 1}.{k % 20}" + ".1" * (k % 9 == 0),
        lambda k: f"{'V' if k < 5 else 4}{10 + k // 2}.{k % 2}1",
        lambda k: f"{'EI'[k % 2]}{10 + k // 2}.65",
        lambda k: f"{7 * k:03}.9",
        lambda k: f"Shop {k}",
        lambda k: f"{k}A",
        lambda k: f"{84900 + k}" + "S" * (k % 9 == 0) if k else "POST",
        lambda k: f"FR{1000 + k}",
        lambda k: f"{1000 + k} AB",
    ],
)
def test_codes_are_not_taken_for_numbers(code):
    assert (
        default().fit(table_of(list(map(code, range(100)))), Y).plan_.columns["v"] == "identifier"
    )


TIMES = pd.date_range("2023-01-01 00:05", periods=100, freq="79h")


@pytest.mark.parametrize(
    "spelling",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%Y %H:%M",
        "%Y/%m/%d %H:%M",
        "%a, %d %b %Y %H:%M",
        "%B %d, %Y %H:%M",
    ],
)
def test_dates_with_one_reading_are_read_and_their_spelling_is_remembered(spelling):
    clean, spelt = table_of(TIMES), table_of(TIMES.strftime(spelling))
    expected = default().fit(clean, Y).event_probability(clean)
    assert expected.max() > 0.3
    model = reloaded(default().fit(spelt, Y))
    assert_array_equal(model.event_probability(clean), expected)
    is_early = (clean["v"].dt.day <= 12).to_numpy()
    assert_array_equal(model.event_probability(spelt[is_early]), expected[is_early])
    by_clock = [rc.holdout(table, Y, time="v")[1].index for table in (clean, spelt)]
    assert by_clock[0].equals(by_clock[1])


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        (TIMES.strftime("%m/01/%Y"), "no day is above 12"),
        (["13/01/2024", "01/13/2024"] * 50, "not dates with one reading"),
        (TIMES.strftime("%d/%m/%y"), "not dates with one reading"),
    ],
)
def test_ambiguous_dates_are_refused(dates, cause):
    with pytest.raises(TypeError, match=cause):
        default().fit(table_of(dates), Y)


def test_a_model_refuses_the_other_order_of_day_and_month():
    model = default().fit(table_of(TIMES.strftime("%d/%m/%Y")), Y)
    with pytest.raises(TypeError, match="nor dates with the day first"):
        model.predict({"v": "01/13/2024"})


def test_a_found_clock_keeps_its_order_in_parts_that_cannot_tell_it():
    days = pd.date_range("2023-01-01", periods=N_ROWS, freq="3h").strftime("%d/%m/%Y %H:%M")
    frame = pd.DataFrame({"day": days, "v": PICK, "y": Y})
    in_parts = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=40)
    assert default().fit(in_parts, "y").plan_.remarks == {"day": "clock"}
