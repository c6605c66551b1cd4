"""Datetimes: reading them from text, and which of their features a model gets."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.metrics import roc_auc_score

from emulator import machine
from learnt import CONTAINERS, learn, to_cudf
from rareclass._features.ops import ArrayOps
from rareclass._features.times import DayOfMonth, Month
from rareclass._tables.columns import ArrayColumn, Kind
from rareclass._tables.text_dates import read_dates
from support import default

START = pd.Timestamp("2023-01-01")
N_ROWS = 10_000


def read(*texts):
    return read_dates(ArrayColumn(np.array(texts, object), "x"), "x")


def times_of(days):
    return START + pd.to_timedelta(np.rint(days * 86_400), "s")


def events(rng, risk):
    return rng.random(len(risk)) < 0.02 * np.asarray(risk)


def features_of(frame, y, **options):
    return learn(frame.assign(x=0.0), y, **options).schema.output_names[:-1]


@given(
    st.datetimes(dt.datetime(2, 1, 1), dt.datetime(9998, 1, 1)),
    st.none() | st.integers(-1439, 1439),
    st.sampled_from("T "),
    st.sampled_from(["minutes", "seconds", "milliseconds", "microseconds"]),
)
def test_iso_text_is_read_as_python_reads_it(time, offset, separator, precision):
    zone = None if offset is None else dt.timezone(dt.timedelta(minutes=offset))
    text = time.replace(tzinfo=zone).isoformat(separator, precision)
    for spelt in text, text[:10]:
        parsed = dt.datetime.fromisoformat(spelt)
        elapsed = parsed.replace(tzinfo=parsed.tzinfo or dt.UTC) - dt.datetime.fromtimestamp(
            0, dt.UTC
        )
        dates = read(spelt)
        assert dates.seconds[0] == float(elapsed // dt.timedelta(microseconds=1)) / 1e6
        assert dates.kinds == {Kind.ZONED if parsed.tzinfo else Kind.DATETIME}


def test_every_spelling_of_a_zone_and_blanks():
    zones = "00:00Z", "00:00:00 UTC", "02:00+02", "05:30:00.000000001+0530", "01:00:00,0 +01:00"
    dates = read(*(f" 1970-01-02T{zone} " for zone in zones), "", " ", None)
    assert_array_equal(dates.seconds, [86_400] * 5 + [np.nan] * 3)
    assert (dates.kinds, dates.strays) == ({Kind.ZONED}, [])


@pytest.mark.parametrize(
    "text",
    [
        *("2023-02-29", "2023-13-01", "0000-00-00", "2023-01-011", "2023-01-01T"),
        *("2023-01-01T24:00", "2023-01-01 13:00 PM", "2023-01-01T10:00:00.", "2023-01-01-A7"),
        *("2023-01-01T10:00+2", "2023-01-01T10:00:00.1234567890", "2023-01-01T10:00Z" + "x" * 50),
    ],
)
def test_what_only_begins_like_a_date_is_none(text):
    dates = read("2024-02-29T10:00:00.5+01:00", text)
    assert dates.strays == [text]
    assert np.isnan(dates.seconds).tolist() == [False, True]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"])
def test_iso_text_is_the_datetimes_that_it_spells(rng, container, spelling):
    times = pd.Series(times_of(rng.uniform(0, 300, N_ROWS))).mask(rng.random(N_ROWS) < 0.05)
    times = times.dt.floor("s" if "%H" in spelling else "D")
    if "%z" in spelling:
        times = times.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    y = events(rng, 1 + 5 * (times.dt.day_of_week == 6))
    frame = pd.DataFrame({"t": times})
    text = CONTAINERS[container](pd.DataFrame({"t": times.dt.strftime(spelling)}))
    learnt = learn(frame, y)
    assert "t (weekday)" in learnt.schema.output_names
    assert_array_equal(learn(text, y, ends=[1, 50]).features(text), learnt.features(frame))
    assert_array_equal(learnt.features(text), learnt.features(frame))


@pytest.mark.devices("emulated", "gpu")
def test_cudf_reads_and_judges_dates_on_the_gpu(rng, device):
    times = pd.Series(times_of(rng.uniform(0, 300, N_ROWS))).mask(rng.random(N_ROWS) < 0.05)
    y = events(rng, 1 + 5 * (times.dt.hour < 4) + 5 * (times > "2023-10-01"))
    frame = pd.DataFrame({"t": times, "opened": times_of(rng.uniform(-900, 0, N_ROWS))})
    text = to_cudf(frame.assign(t=times.dt.strftime("%Y-%m-%dT%H:%M:%S")))
    learnt = learn(text, y)
    if device == "emulated":
        assert max(machine.log.downloads) < N_ROWS / 5
    assert learnt.schema.output_names == ["t (position)", "t (hour)", "opened (gap)"]
    assert learnt.schema == learn(frame, y).schema
    assert_array_equal(learnt.features(text), learnt.features(frame))
    with pytest.raises(TypeError, match=r"column 't' of X.*'été'"):
        learnt.features(to_cudf(frame.assign(t="été")))


@pytest.mark.parametrize(
    "spelling",
    ["%m/%d/%y", "%d-%b-%y", "%a %b %d %H:%M:%S %Y", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%SZ"],
)
def test_dates_in_another_spelling_are_refused_by_name(rng, spelling):
    times = times_of(rng.uniform(0, 300, 500))
    text = pd.DataFrame({"day": times.strftime(spelling)})
    y = np.arange(500) < 50
    refusal = "column 'day' of X.*are not .*ISO dates"
    with pytest.raises(TypeError, match=refusal):
        learn(text, y)
    with pytest.raises(TypeError, match=refusal):
        learn(pd.DataFrame({"day": times}), times > times.mean()).features(text)
    assert learn(text.astype("category"), y).schema.columns[0].kind is Kind.TEXT


@pytest.mark.parametrize("spelling", ["1.2.{}", "10.0.0.{}", "A-{}-7", "555-01{:02}", "Mark {}"])
def test_codes_are_not_taken_for_dates(spelling):
    codes = pd.DataFrame({"code": [spelling.format(number % 30) for number in range(90)]})
    assert learn(codes, np.arange(90) < 9).schema.n_categories.tolist() == [30]


@pytest.mark.parametrize("ends", [[], [100], [N_ROWS - 1]])
@pytest.mark.parametrize(("stray", "message"), [("?", r"'\?'"), ("2023-01-01T00:00Z", "time zone")])
def test_one_odd_value_among_iso_dates_is_named(rng, ends, stray, message):
    text = [*times_of(rng.uniform(0, 300, N_ROWS - 1)).astype(str), stray]
    with pytest.raises(TypeError, match=f"column 'day' of X.*{message}"):
        learn(pd.DataFrame({"day": text}), np.arange(N_ROWS) < 50, ends=ends)


def test_a_few_dates_among_other_text_are_levels():
    frame = pd.DataFrame({"note": ["2024-01-01"] * 4 + ["a", "b", "c"] * 4})
    for ends in [], [4]:
        assert learn(frame, [0, 1] * 8, ends=ends).schema.n_categories.tolist() == [4]


def test_the_features_are_the_hour_and_the_weekday(rng):
    times = times_of(rng.uniform(-30_000, 300, N_ROWS))
    frame = pd.DataFrame({"t": times})
    learnt = learn(frame, events(rng, 1 + 4 * (times.hour < 5) + 4 * (times.day_of_week == 6)))
    assert learnt.schema.output_names == ["t (hour)", "t (weekday)"]
    assert_array_equal(learnt.features(frame), np.c_[times.hour, times.day_of_week])


def test_the_day_of_the_month_and_the_month_are_those_of_the_calendar():
    days = np.arange("1599-12-01", "2401-04-01", dtype="M8[D]")
    seconds = np.r_[days.astype("M8[s]").astype(float) + 86_399, np.nan]
    months = days.astype("M8[M]")
    expected = {Month: months.astype(int) % 12 + 1, DayOfMonth: (days - months).astype(int) + 1}
    for kind, values in expected.items():
        (found,) = kind(0).compute(ArrayOps(np), seconds)
        assert_array_equal(found, np.r_[values, np.nan])


@pytest.mark.parametrize(
    ("n_days", "lift", "expected"),
    [
        (365, lambda t: 1 + 3 * (t.day >= 28), "t (day of month)"),
        (365, lambda t: t.day / 8, "t (day of month)"),
        (730, lambda t: 1 + 3 * (t.month == 12), "t (month)"),
        (800, lambda t: 1 + 3 * (t.month == 12), "t (month)"),
        (1000, lambda t: 1 + 3 * (t.month == 12), "t (month)"),
        (1100, lambda t: (1 + 2 * t.month.isin([6, 7, 8])) * 1.5 ** (t.year - 2023), "t (month)"),
    ],
)
def test_what_holds_from_month_to_month_or_year_to_year_is_a_feature(rng, n_days, lift, expected):
    times = times_of(np.sort(rng.uniform(0, n_days, 4 * N_ROWS)))
    assert features_of(pd.DataFrame({"t": times}), events(rng, lift(times))) == [expected]


@pytest.mark.parametrize(
    "lift",
    [
        lambda share: np.exp(3 * share) / 4,
        lambda share: 4 - 3.5 * share,
        lambda share: 1 + 3 * (share > 0.5),
        lambda share: 1 + 4 * (abs(share - 0.3) < 0.04),
    ],
)
def test_a_trend_or_one_bad_season_is_no_cycle(rng, lift):
    """Chance gives each cycle about once in a hundred tables."""
    shares = np.sort(rng.random(4 * N_ROWS))
    frames = [pd.DataFrame({"t": times_of(days * shares)}) for days in (90, 400, 730, 900, 1100)]
    assert sum(len(features_of(frame, events(rng, lift(shares)))) for frame in frames) <= 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_sorted", [True, False])
def test_bursts_give_no_feature(seed, is_sorted):
    rng = np.random.default_rng(seed)
    days = rng.uniform(0, 180, N_ROWS)
    days = np.sort(days) if is_sorted else days
    y = events(rng, 1 + 20 * np.isin(days.astype(int), [20, 61, 100, 150]))
    assert features_of(pd.DataFrame({"t": times_of(days)}), y) == []


def test_a_clock_gives_no_position_even_with_a_trend(rng):
    days = rng.uniform(0, 180, N_ROWS)
    y = events(rng, np.exp(days / 60) / 4)
    frame = pd.DataFrame({"t": times_of(days), "logged": times_of(days + 1), "fixed": START})
    assert "t (position)" in features_of(frame[["t"]], y)
    assert features_of(frame, y, clocks=[0]) == []
    by_branch = np.lexsort((days, rng.integers(20, size=N_ROWS)))
    roughly = np.argsort(days + rng.normal(0, 10, N_ROWS))
    for order in np.argsort(days), np.argsort(-days), np.lexsort((days, y)), by_branch, roughly:
        assert features_of(frame[["t"]].iloc[order], y[order]) == []


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame])
def test_a_numeric_clock_gives_nothing(rng, wrap):
    X = np.c_[np.arange(100), rng.random(100), 2**40 + rng.integers(50, size=100)]
    learnt = learn(wrap(X), np.arange(100) < 9, clocks=[0])
    assert learnt.schema.column_of_output.tolist() == [1, 2]
    offset = learnt.schema.features[1].offset
    assert_array_equal(learnt.features(wrap(X)), np.float32(X[:, 1:] - [0, offset]))
    assert np.isnan(learn(wrap(X[:, :1]), np.arange(100) < 9, clocks=[0]).features(X[:, :1])).all()


@pytest.mark.parametrize("is_sorted", [True, False])
def test_an_age_is_measured_from_the_clock(rng, is_sorted):
    days = rng.uniform(0, 180, N_ROWS)
    days = np.sort(days) if is_sorted else days
    ages = rng.exponential(300, N_ROWS)
    frame = pd.DataFrame({"opened": times_of(days - ages), "paid": times_of(days)})
    learnt = learn(frame, events(rng, 1 + 6 * (ages < 20)))
    assert learnt.schema.output_names == ["opened (gap)"]
    expected = (frame["opened"] - frame["paid"]).dt.total_seconds()
    assert_array_equal(learnt.features(frame)[:, 0], np.float32(expected))


@pytest.mark.parametrize("is_risky", [lambda d: d > 950, lambda d: abs(d - 500) > 400])
def test_a_date_in_random_order_keeps_a_coarse_position(rng, is_risky):
    days = rng.uniform(0, 1000, N_ROWS)
    frame = pd.DataFrame({"opened": times_of(days).floor("D")})
    y = events(rng, 0.5 + 8 * is_risky(days))
    learnt = learn(frame, y)
    positions = learnt.features(frame)[:, 0]
    assert learnt.schema.output_names == ["opened (position)"]
    assert len(set(positions)) <= 16
    rates = pd.Series(y).groupby(positions).transform("mean")
    assert roc_auc_score(is_risky(days), rates) > 0.98


def test_a_date_that_parts_the_classes_is_cut_between_them():
    y = np.arange(200) < 20
    frame = pd.DataFrame({"t": START + pd.to_timedelta(30 * y, "s")})
    assert_array_equal(learn(frame, y).features(frame)[:, 0], y)


def test_whether_a_date_is_missing_stays_a_feature(rng):
    closed = pd.Series(times_of(rng.uniform(0, 180, 500))).mask(rng.random(500) < 0.1)
    learnt = learn(pd.DataFrame({"closed": closed}), closed.isna())
    assert learnt.schema.output_names == ["closed (missing)"]
    assert_array_equal(learnt.features(pd.DataFrame({"closed": closed}))[:, 0], closed.isna())


@pytest.mark.devices
def test_a_model_learns_the_weekday_for_later_rows_and_not_the_burst(rng):
    days = np.sort(rng.uniform(0, 210, N_ROWS))
    frame = pd.DataFrame({"day": times_of(days).strftime("%Y-%m-%d")})
    is_sunday = times_of(days).day_of_week == 6
    y = events(rng, 0.5 + 8 * is_sunday + 5 * (days.astype(int) == 139))
    is_past = days < 140
    model = default(calibration=None, threshold=0.75).fit(frame[is_past], y[is_past])
    assert_array_equal(model.predict(frame[~is_past]), is_sunday[~is_past])
