"""A history's columns by their definitions in docs/history.md, a row at a time; and random logs."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import rareclass as rc

FADED = 2.0**-20
BY = ["card", ("shop", "till")]


def columns_of_row(log, row, entity, half_lives, delay):
    now = row["at"]
    own = log[(log[entity] == row[entity]).all(axis=1) & (log["at"] < now)]

    def weights(rows, half_life, as_of=now):
        return 2.0 ** (-(as_of - rows["at"].to_numpy()) / half_life)

    def unless_faded(rows, value, as_of=now):
        return value() if weights(rows, half_lives[-1], as_of).sum() >= FADED else np.nan

    def last(rows, values):
        return values[rows["at"] == rows["at"].max()].mean()

    counts = [weights(own, each).sum() for each in half_lives]
    since_last = unless_faded(own, lambda: now - own["at"].max())

    known = own[own["y"].notna() & (own["at"] + delay <= now)]
    events = known[known["y"] == 1]
    rates = [
        weights(events, each, now - delay).sum() / (weights(known, each, now - delay).sum() + 1)
        for each in half_lives
    ]
    last_label = unless_faded(known, lambda: last(known, known["y"]), now - delay)
    since_event = unless_faded(events, lambda: now - events["at"].max(), now - delay)

    valued = own[np.isfinite(own["amount"])]
    logs = np.sign(valued["amount"]) * np.log1p(valued["amount"].abs())
    own_log = np.sign(row["amount"]) * np.log1p(abs(row["amount"]))
    own_log = own_log if np.isfinite(own_log) else np.nan

    def mean(half_life):
        return np.average(logs, weights=weights(valued, half_life, valued["at"].max()))

    usual = unless_faded(valued, lambda: mean(half_lives[-1]))
    recent = unless_faded(valued, lambda: mean(half_lives[-1] / 10))
    previous = unless_faded(valued, lambda: last(valued, logs))
    of_values = [
        *np.exp([own_log - usual, own_log - previous]),
        np.sign(recent) * np.expm1(abs(recent)),
        np.exp(recent - usual),
    ]
    columns = [*counts, since_last, *rates, last_label, since_event, *of_values]
    return [np.nan] * len(columns) if row[entity].isna().any() else columns


def brute_force(log, half_lives, delay, seen=None):
    """`seen` gives the rows that the row at some position may know, if that is not all."""
    matrix = []
    for position, (_, row) in enumerate(log.iterrows()):
        known = log if seen is None else seen(position)
        entities = ["card"], ["shop", "till"]
        by_entity = [columns_of_row(known, row, each, half_lives, delay) for each in entities]
        matrix.append(np.concatenate(by_entity))
    return np.array(matrix, float)


def random_log(seed, n_rows, n_times=None, n_cards=5):
    """In order of time, with ties, long pauses, and missing entities, amounts and labels."""
    rng = np.random.default_rng(seed)
    n_times = n_times or n_rows
    times = np.cumsum(rng.choice([1, 2, 5, 150], n_times, p=[0.6, 0.25, 0.12, 0.03]))

    def with_gaps(values, gaps=(np.nan,)):
        return np.where(rng.random(n_rows) < 0.1, rng.choice(gaps, n_rows), values)

    columns = {
        "at": np.sort(rng.choice(times, n_rows)).astype(float),
        "card": with_gaps((n_cards * rng.random(n_rows) ** 2).astype(int)),
        "shop": rng.choice(["a", "b", None], n_rows, p=[0.6, 0.3, 0.1]),
        "till": rng.integers(2, size=n_rows),
        "amount": with_gaps(rng.normal(20, 30, n_rows), (np.nan, np.inf)),
        "y": with_gaps(rng.random(n_rows) < 0.3),
    }
    return pd.DataFrame(columns)


seeds = st.integers(0, 10**6)
logs = st.builds(random_log, seeds, st.integers(1, 45), st.sampled_from([None, 1, 8]))
delays = st.sampled_from([0, 1, 7])
HALF_LIVES = [2, 6]


def new_history(delay=3, **settings):
    defaults = {"half_lives": HALF_LIVES, "label_delay": delay, "max_gap": 10**6}
    return rc.History("at", BY, "amount", **defaults | settings)


def added(history, table):
    return pd.DataFrame(table)[history.columns_].to_numpy(float)


def assert_same_columns(found, expected):
    """Columns are float32, and a sum counts as nothing below `FADED`."""
    assert_allclose(found, expected, rtol=2e-6, atol=3 * FADED)
