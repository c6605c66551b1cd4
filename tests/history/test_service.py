"""In service, a history gives what one pass gives, or says why it cannot."""

import copy
import io
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_array_equal

import rareclass as rc
from brute_history import (
    HALF_LIVES,
    added,
    assert_same_columns,
    brute_force,
    delays,
    logs,
    new_history,
    random_log,
    seeds,
)
from rareclass._files.archive import read_archive, write_archive
from rareclass._history.file import FORMAT_VERSION
from support import as_json

FIXTURES = Path(__file__).parents[1] / "fixtures"


def saved(history):
    history.save(file := io.BytesIO())
    return file.getvalue()


def reloaded(history):
    return rc.load(io.BytesIO(saved(history)))


def feed_at_random(history, log, rng):
    """Records and batches, each tried with `transform` first, and now and then a save."""
    cuts = [0, *np.flatnonzero(rng.random(len(log)) < 0.6), len(log)]
    found = []
    for start, stop in pairwise(np.unique(cuts)):
        rows = log[start:stop]
        X = rows.to_dict("records")[0] if len(rows) == 1 else rows
        tried = history.transform(X, "y") if start else None
        result = history.update(X, "y")
        found.append(added(history, [result] if len(rows) == 1 else result))
        if start:
            assert_same_columns(added(history, [tried] if len(rows) == 1 else tried), found[-1])
        history = reloaded(history) if rng.random() < 0.15 else history
    return np.vstack(found)


@pytest.mark.devices
@settings(max_examples=20)
@given(logs, delays, seeds)
def test_batches_records_and_saves_agree_with_one_pass(log, delay, seed):
    history = new_history(delay)
    expected = added(history, history.fit_transform(log, "y"))
    found = feed_at_random(new_history(delay), log, np.random.default_rng(seed))
    assert_same_columns(found, expected)


@pytest.mark.devices
@settings(max_examples=10)
@given(logs, delays, seeds)
def test_a_late_row_sees_just_the_earlier_rows_that_have_come(log, delay, seed):
    rng = np.random.default_rng(seed)
    log = log.iloc[np.argsort(log["at"] + rng.uniform(0, 9, len(log)))].reset_index(drop=True)
    history = new_history(delay, max_lateness=9)
    batch_ends = np.append(np.flatnonzero(rng.random(len(log) - 1) < 0.7) + 1, len(log))
    found = []
    for start, stop in pairwise([0, *batch_ends]):
        rows = log[start:stop]
        X = rows.to_dict("records")[0] if len(rows) == 1 else rows
        result = history.update(X, "y")
        found.append(added(history, [result] if len(rows) == 1 else result))
        history = reloaded(history) if rng.random() < 0.1 else history

    def seen(position):
        return log[: batch_ends[batch_ends > position][0]]

    assert_same_columns(np.vstack(found), brute_force(log, HALF_LIVES, delay, seen))


def test_late_rows_stay_exact_while_a_large_table_is_rebuilt(rng):
    log = random_log(3, 30_000, 6000, n_cards=4000)
    history = new_history(max_lateness=400)
    expected = added(history, history.fit_transform(log, "y"))
    head = log[log["at"] < log["at"][25_000]]
    head = head.iloc[np.argsort(head["at"] + rng.uniform(0, 400, len(head)))]
    history.fit(head[:1], "y")
    for record in head[1:].to_dict("records"):
        history.update(record, "y")
    found = added(history, history.update(log[len(head) :], "y"))
    assert_same_columns(found, expected[len(head) :])


@pytest.mark.devices
@settings(max_examples=15)
@given(logs, seeds)
def test_labels_may_come_at_any_time_before_they_are_due(log, seed):
    rng = np.random.default_rng(seed)
    history = new_history(7)
    expected = added(history, history.fit_transform(log, "y"))
    arrival = log["at"] + rng.integers(1, 8, len(log))
    history = new_history(7)
    found = []
    previous = -np.inf
    for now, rows in log.groupby("at"):
        labelled = log[(arrival > previous) & (arrival <= now)].drop(columns="amount")
        if len(labelled) % 2:
            for record in labelled[::-1].to_dict("records"):
                history.add_labels(record, record.pop("y"))
        elif len(labelled):
            history.add_labels(labelled[::-1], "y")
        found.append(added(history, history.update(rows)))
        previous = now
    assert_same_columns(np.vstack(found), expected)


@pytest.mark.devices
def test_labels_long_overdue_count_from_their_rows_time():
    log = random_log(5, 200)
    head = log[log["at"] < log["at"][150]]
    tail = log[len(head) :]
    history = new_history(half_lives=[20, 200])
    expected = added(history, history.fit_transform(log, "y"))[len(head) :]
    history.fit(head)
    for share in 2, 0, 1:
        history = reloaded(history.add_labels(head[share::3], "y"))
    assert_same_columns(added(history, history.update(tail, "y")), expected)


def payments(n_rows=2000, start="2025-01-01", every="10min", seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "at": pd.date_range(start, periods=n_rows, freq=every),
        "card": [f"card-{number}" for number in rng.integers(50, size=n_rows)],
        "amount": rng.lognormal(3, 1, n_rows).round(2),
        "y": np.where(rng.random(n_rows) < 0.1, "fraud", "ok"),
    }
    return pd.DataFrame(columns)


def fitted(log=None, **settings):
    history = rc.History("at", "card", "amount", label_delay="1D", **settings)
    return history.fit(payments() if log is None else log, "y")


def test_json_records_get_the_columns_of_the_frame():
    log = payments()
    expected = fitted().fit_transform(log, "y")[1900:]
    history = fitted(log[:1900])
    found = [history.update(record, "y") for record in as_json(log[1900:])]
    assert_array_equal(added(history, found), added(history, expected))


@pytest.mark.parametrize("card", [7, 7.0, "7", np.int32(7), np.float64(7)])
def test_entities_match_by_value(card):
    history = fitted(payments().assign(card=np.arange(2000) % 10))
    record = {"at": "2025-01-15", "card": card, "amount": 1}
    assert history.transform(record)["card_count_30D"] > 100
    assert history.transform([record, record])[1]["card_count_30D"] > 100


def test_many_threads_lose_no_row():
    later = payments(4000, "2025-01-14T21:20", "500ms", seed=1)
    probe = payments(100, "2025-01-16", "1s", seed=2)
    serial = fitted()
    serial.update(later, "y")
    history = fitted()
    work = [*later[:3000].to_dict("records"), *(later[3000 + i :: 50] for i in range(50))]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda X: history.update(X, "y"), work))
    expected = added(serial, serial.transform(probe))
    assert_same_columns(added(history, history.transform(probe)), expected)


SOON = payments(40, "2025-01-14T21:20", "1s", seed=1)
TIED = SOON.assign(at=SOON["at"][0])


@pytest.mark.devices
@pytest.mark.parametrize(
    ("first", "again"),
    [
        (SOON, SOON),
        (TIED, TIED),
        (TIED, TIED[::-1][1:].assign(note="again").to_dict("records")),
        (SOON[:3], SOON[:3]),
        (SOON, SOON[::-1]),
        (SOON[:30], SOON[20:]),
        (payments(40, "2025-01-15"),) * 2,
    ],
    ids=["same", "tied", "tied and reworked", "three", "reversed", "overlapping", "long"],
)
def test_a_batch_that_is_fed_twice_is_refused_and_changes_nothing(first, again):
    history = fitted()
    history.update(first)
    before = saved(history)
    for each in history, reloaded(history):
        with pytest.raises(ValueError, match="fed twice"):
            each.update(again)
    assert saved(history) == before


def test_a_large_snapshot_that_ended_the_fit_is_refused():
    log = pd.DataFrame({"at": np.repeat([1, 2], 9000), "machine": np.tile(np.arange(9000), 2)})
    history = rc.History("at", "machine", label_delay=None, half_lives=5).fit(log)
    with pytest.raises(ValueError, match="fed twice"):
        history.update(log[9000:][::-1])


def test_a_batch_is_known_by_its_order_where_most_rows_have_twins(rng):
    history = rc.History("at", "country", label_delay=None, half_lives=5)
    batch = pd.DataFrame({"at": 1, "country": rng.integers(3, size=100)})
    history.update(batch)
    with pytest.raises(ValueError, match="fed twice"):
        history.update(batch)


@pytest.mark.parametrize("size", [1, 2, 5, 40])
@pytest.mark.parametrize("kind", ["three airports", "two jobs"])
def test_rows_that_only_look_alike_are_taken(kind, size, rng):
    who = rng.integers(3, size=800) if kind == "three airports" else np.tile(np.arange(40), 20)
    log = pd.DataFrame({"at": np.arange(800) // 80, "who": who, "y": rng.random(800) < 0.05})
    history = rc.History("at", "who", label_delay=1, half_lives=5).fit(log[:400], "y")
    for start in range(400, 800, size):
        history.update(log[start : start + size])
        history.add_labels(log[start : start + size], "y")
    expected = rc.History("at", "who", label_delay=1, half_lives=5).fit(log, "y")
    probe = {"at": 12, "who": 1}
    assert_same_columns(*(added(each, [each.transform(probe)]) for each in (history, expected)))


@pytest.mark.parametrize("where", ["fit", "record", "batch"])
def test_a_row_that_is_dated_ahead_does_not_make_the_others_late(where):
    stray = payments(1, "2052-01-01" if where == "fit" else "2025-01-19")
    history = fitted(pd.concat([payments(), stray])) if where == "fit" else fitted()
    if where != "fit":
        history.update(stray if where == "batch" else stray.to_dict("records")[0])
    found = added(history, reloaded(history).update(SOON))
    assert_same_columns(found, added(history, fitted().update(SOON)))


@pytest.mark.filterwarnings("ignore:The history's labels")
def test_a_label_that_is_dated_ahead_does_not_hide_that_the_others_have_stopped():
    history = fitted().add_labels({"at": "2052-01-01", "card": "a"}, "ok")
    history.add_labels(payments(2, "2052-01-01").assign(y="ok"), "y")
    with pytest.raises(ValueError, match="labels have fallen behind"):
        history.update(payments(1000, "2025-01-15", "1h"))


def test_a_record_without_the_labels_key_has_none_yet():
    record = {"at": "2025-01-15", "card": "new", "amount": 1}
    history = fitted()
    history.update(record, "y")
    history.update([record | {"y": "fraud"}, record | {"card": "other"}], "y")
    assert history.transform(record | {"at": "2025-01-16"})["card_event_rate_1D"] == 0.5


def test_labels_that_are_fed_twice_are_refused():
    log = payments()
    history = rc.History("at", "card", label_delay="1D").fit(log).add_labels(log[:500], "y")
    with pytest.raises(ValueError, match="fed twice"):
        history.add_labels(log[:500], "y")
    with pytest.raises(ValueError, match="fed twice"):
        history.add_labels(log[400:900], "y")
    with pytest.raises(ValueError, match="fed twice"):
        fitted().add_labels(log[100:200], "y")


@pytest.mark.parametrize("form", [dict, lambda record: pd.DataFrame([record])])
def test_rows_may_be_a_little_late_and_no_more(form):
    history = fitted()
    history.update(form({"at": "2025-01-14T20:30", "card": "a", "amount": 1}))
    with pytest.raises(ValueError, match=r"more than 60 minutes late.*max_lateness"):
        history.update(form({"at": "2025-01-14T20:00", "card": "a", "amount": 1}))


@pytest.mark.parametrize("method", ["update", "transform"])
def test_rows_that_have_fallen_behind_are_named(method):
    history = rc.History("at", "card", label_delay="1D").fit(payments())
    call = getattr(history, method)
    with pytest.raises(ValueError, match=r"rows have fallen behind.*2025-01-14.*max_gap"):
        call({"at": "2052-01-15", "card": "a"})
    with pytest.warns(UserWarning, match="rows have fallen behind"):
        call({"at": "2025-01-25", "card": "a"})
    history.set_params(max_gap="1y")
    assert call({"at": "2025-06-01", "card": "card-1"})["card_count_30D"] > 0


def test_pauses_that_the_log_has_always_had_are_no_gap():
    monthly = payments(13, every="MS")
    assert len(fitted(monthly[:12]).update(monthly[12:], "y")) == 1
    by_day = payments().query("9 <= at.dt.hour < 18")
    history = fitted(by_day, half_lives=["1min", "30min"])
    history.update({"at": "2025-01-15T09:00", "card": "a", "amount": 1})


def test_one_early_date_is_no_habit():
    history = fitted(pd.concat([payments(1, "1970-01-01"), payments()]))
    with pytest.raises(ValueError, match="rows have fallen behind"):
        history.update(payments(5, "2025-06-01"))


@pytest.mark.filterwarnings("ignore:The history's labels")
@pytest.mark.parametrize("labels_given", ["none", "events"])
def test_labels_that_have_fallen_behind_are_named(labels_given):
    history = fitted()
    later = payments(1000, "2025-01-15", "1h", seed=1)
    history.update(later[:700])
    if labels_given == "events":
        history.add_labels(later[:700].query("y == 'fraud'"), "y")
    with pytest.raises(ValueError, match=r"labels have fallen behind.*add_labels"):
        history.update(later[700:])
    history.add_labels(later[:700].query("y == 'ok'"), "y").update(later[700:])


@pytest.mark.parametrize(
    ("change", "y", "message"),
    [
        ({"at": "2025-01-15T00:00Z"}, None, "has held datetimes, but now holds"),
        ({"at": None}, None, "missing values"),
        ({"amount": "a lot"}, None, "'a lot'"),
        ({}, "Fraud", "more than two"),
        ({"card": ["a"]}, None, "lists"),
    ],
)
def test_a_bad_record_is_refused_and_changes_nothing(change, y, message):
    history = fitted()
    before = saved(history)
    with pytest.raises((ValueError, TypeError), match=message):
        history.update({"at": "2025-01-15", "card": "a", "amount": 1} | change, y)
    assert saved(history) == before


def test_an_interrupted_history_serves_no_more(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    history = fitted()
    with monkeypatch.context() as patch:
        patch.setattr("rareclass._backend.cpu_track.stop_if_cancelled", interrupt)
        with pytest.raises(KeyboardInterrupt):
            history.update(SOON)
    with pytest.raises(RuntimeError, match="interrupted"):
        history.update(SOON)


@pytest.mark.devices
def test_the_state_stops_growing_as_entities_come_and_fade():
    def n_entities_after(n_rows):
        at = np.arange(n_rows)
        log = pd.DataFrame({"at": at, "card": at // 3, "y": at % 2})
        history = rc.History("at", "card", label_delay=5, half_lives=10).fit(log, "y")
        return len(read_archive(io.BytesIO(saved(history)))[1]["tracks/0/keys"])

    assert n_entities_after(6000) == n_entities_after(600) < 100


def test_the_file_has_no_identifier_and_no_pickle(tmp_path):
    fitted().save(path := tmp_path / "cards.history")
    with zipfile.ZipFile(path) as archive:
        assert not any(b"card-1" in archive.read(name) for name in archive.namelist())
    assert all(array.dtype != object for array in read_archive(path)[1].values())
    assert saved(rc.load(path)) == path.read_bytes()


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda h: pickle.loads(pickle.dumps(h))]
)
def test_a_copy_goes_its_own_way(duplicate):
    history = fitted()
    twin = duplicate(history)
    pd.testing.assert_frame_equal(history.update(SOON), twin.update(SOON))


@pytest.mark.parametrize(
    "name", ["fed/rows/times", "tracks/0/keys", "tracks/1/summaries", "tracks/1/waiting/sums"]
)
def test_a_malformed_file_is_refused(name):
    manifest, arrays = read_archive(io.BytesIO(saved(fitted())))
    for spoilt in arrays[name][1:], arrays[name] * np.nan:
        write_archive(file := io.BytesIO(), manifest, arrays | {name: spoilt})
        with pytest.raises(rc.ModelFileError):
            rc.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_file_of_each_format_goes_on_as_one_pass_would(version):
    """The fixture had the first 150 rows of the log beside it."""
    log = pd.read_csv(FIXTURES / "history_log.csv")
    history = rc.load(FIXTURES / f"history{version}.history")
    found = added(history, history.update(log[150:], "y"))
    assert_same_columns(found, added(history, history.fit_transform(log, "y"))[150:])
