"""A history's columns follow their definitions, and know nothing that came later."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import clone
from sklearn.pipeline import make_pipeline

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
from logs import breached_shops


def one_pass(log, delay=3, **settings):
    history = new_history(delay, **settings)
    return added(history, history.fit_transform(log, "y"))


@pytest.mark.devices
@settings(max_examples=12)
@given(logs, delays, seeds)
def test_rows_in_any_order_get_what_brute_force_gives(log, delay, seed):
    log = log.sample(frac=1, random_state=seed)
    assert_same_columns(one_pass(log, delay), brute_force(log, HALF_LIVES, delay))


@pytest.mark.sanitized
@pytest.mark.devices("emulated", "gpu")
@pytest.mark.parametrize("n_cards", [1, 300])
def test_a_gpu_agrees_with_the_cpu_across_tiles_and_chunks(n_cards, monkeypatch):
    log = random_log(0, 2500, 900, n_cards)
    monkeypatch.setattr("rareclass._backend.chunking._GPU_ROWS", 1400)
    found = one_pass(log)
    monkeypatch.setattr("rareclass._backend._DEVICE_FOR_HOST_DATA", "cpu")
    assert_same_columns(found, one_pass(log))


@given(logs, delays, seeds, st.floats(0, 1))
def test_nothing_later_or_not_yet_known_changes_a_row(log, delay, seed, share):
    position = int(share * (len(log) - 1))
    now = log["at"][position]
    other = random_log(seed, len(log))
    changed = log.copy()
    is_unknown = (log["at"] + delay > now) | (log["at"] == now)
    changed.loc[is_unknown, "y"] = other["y"]
    is_later = (log["at"] >= now) & (log.index != position)
    changed.loc[is_later] = other.assign(at=now + other["at"] - other["at"].min())
    assert_array_equal(one_pass(changed, delay)[position], one_pass(log, delay)[position])


def test_a_label_is_seen_once_it_is_exactly_as_old_as_its_delay():
    at = pd.Timestamp("2025-03-01") + pd.to_timedelta(["0s", "47:59:59", "2D"])
    X = pd.DataFrame({"at": at, "card": "a"})
    found = rc.History("at", "card", label_delay="2D").fit_transform(X, [1, None, None])
    assert_array_equal(found["card_event_rate_7D"], [0, 0, 0.5])
    assert_array_equal(found["card_hours_since_event"], [np.nan, np.nan, 48])


@pytest.mark.parametrize("half_lives", [[2, 6], [1, 2, 6, 40]])
def test_every_instruction_set_agrees_with_brute_force_over_many_blocks(isa, half_lives):
    assert_same_columns(
        one_pass(LONG_LOG, half_lives=half_lives), expected_of_long_log(*half_lives)
    )


LONG_LOG = random_log(4, 270, 150, n_cards=30)


@cache
def expected_of_long_log(*half_lives):
    return brute_force(LONG_LOG, half_lives, 3)


def test_threads_change_nothing():
    log = random_log(1, 20_000, n_cards=3000).sample(frac=1, random_state=0)
    assert_array_equal(one_pass(log, n_jobs=1), one_pass(log, n_jobs=3))


def test_names_suit_an_analyst_and_other_libraries():
    X = pd.DataFrame({"at": ["2025-01-01"], "card": 1, "shop": 2, "amount": 3.0})
    history = rc.History("at", [("card", "shop")], "amount", label_delay="1D", half_lives="7D")
    assert list(history.fit_transform(X, [0])) == list(history.get_feature_names_out())
    assert history.columns_ == [
        "card_and_shop_count_7D",
        "card_and_shop_hours_since_last",
        "card_and_shop_event_rate_7D",
        "card_and_shop_last_label",
        "card_and_shop_hours_since_event",
        "amount_vs_card_and_shop_usual",
        "amount_vs_card_and_shop_last",
        "card_and_shop_recent_amount",
        "card_and_shop_recent_amount_vs_usual",
    ]


def test_without_a_delay_there_are_no_labels():
    history = new_history(None)
    log = random_log(0, 20)
    assert not [name for name in history.fit_transform(log) if "event" in name or "label" in name]
    with pytest.raises(ValueError, match="label_delay is None"):
        history.fit(log, "y")
    with pytest.raises(TypeError, match="label_delay"):
        rc.History("at", "card")


@pytest.mark.parametrize(
    ("spelling", "pos_label"),
    [
        ({1: True, 0: False}, None),
        ({1: 1, 0: -1}, None),
        ({1: "x", 0: "a"}, None),
        ({1: 0, 0: 1}, 0),
    ],
)
def test_labels_may_be_spelt_as_a_fit_takes_them(spelling, pos_label):
    log = random_log(2, 60)
    respelt = log.assign(y=log["y"].map(spelling))
    assert_array_equal(one_pass(respelt, pos_label=pos_label), one_pass(log))


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({"by": "crad"}, {}, "lacks columns.*'crad'"),
        ({"by": []}, {}, "at least one column"),
        ({"by": ["card", "card"]}, {}, "twice"),
        ({"values": "shop"}, {}, "values must name columns of numbers, but 'shop'"),
        ({"half_lives": None}, {}, "half_lives must list numbers"),
        ({"half_lives": [0]}, {}, "above 0"),
        ({"label_delay": "7D"}, {}, "label_delay must be a number"),
        ({"values": "y"}, {}, "'y' holds the labels"),
        ({"max_gap": "1D"}, {}, "max_gap must be a number"),
        ({}, {"at": np.nan}, "missing values"),
        ({}, {"y": "ok"}, "pos_label"),
        ({}, {"y": [0, 1, 2, 0]}, "3 values"),
        ({}, {"card_count_2": 0}, "already has columns.*'card_count_2'"),
    ],
)
def test_what_cannot_be_meant_is_refused(settings, change, message):
    history = new_history().set_params(**settings)
    with pytest.raises((ValueError, TypeError), match=message):
        history.fit_transform(random_log(0, 4).assign(**change), "y")


def test_forgotten_labels_draw_a_warning():
    with pytest.warns(UserWarning, match="Without y"):
        new_history().fit_transform(random_log(0, 9))


def test_set_output_keeps_each_columns_own_name():
    log = random_log(0, 40)
    history = clone(new_history().set_output(transform="pandas")).fit(log[:30], "y")
    later = log[30:].iloc[:, -2::-1]
    pd.testing.assert_frame_equal(history.transform(later)[list(later)], later)
    by_position = history.set_params(time=0, by=1, values=None)
    frame = by_position.fit_transform(log[["at", "card"]].to_numpy(), log["y"])
    assert list(frame)[:3] == ["x0", "x1", "x1_count_2"]


def test_in_a_pipeline_it_finds_the_shops_that_were_breached(rng):
    X, y, day = breached_shops(rng, 40_000, 600)
    history = rc.History("paid_at", "shop", label_delay="1D")
    model = rc.RareClassEnsemble(ignore=["shop", "paid_at"], random_state=0)
    is_train = day < 50
    is_test = (day >= 50) & (day < 55)

    def precision(estimator):
        p = clone(estimator).fit(X[is_train], y[is_train]).predict_proba(X[is_test])[:, 1]
        return rc.sweep(y[is_test], p).average_precision

    assert precision(make_pipeline(history, model)) > precision(model) + 0.4
