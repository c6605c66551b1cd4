"""Logs of events: simulated card payments, and public ones from a folder of Parquet files."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.common import read_labelled


class Log(NamedTuple):
    clock: str
    label_delay: str
    entities: tuple[str, ...]
    codes: tuple[str, ...] = ()  # the entities that are held as numbers
    values: tuple[str, ...] = ()


CARDS = Log("paid_at", "7D", ("card", "shop"), codes=("card", "shop"), values=("amount",))
PUBLIC = {
    "ci_tests": Log("LastRun", "1h", ("Name",), codes=("Name",)),
    "disk_failure": Log("date", "1s", ("device",)),
    "flights_cancelled": Log("sched_dep", "3h", ("carrier", "origin", "dest")),
    "online_retail": Log("InvoiceDate", "30D", ("CustomerID", "StockCode"), codes=("CustomerID",)),
}


def logs(folder, seeds):
    """Each as its name, its `Log`, and (X, y) for each seed. Only the cards differ by seed."""
    yield "cards", CARDS, map(card_payments, range(seeds))
    for name, log in PUBLIC.items():
        if folder and (path := Path(folder, f"{name}.parquet")).is_file():
            yield name, log, [read_labelled(path)] * seeds


def card_payments(seed, n_rows=500_000, n_days=100, n_cards=4000, n_shops=5000):
    """A breached shop is all fraud for 30 days. For 12, a thief makes 40% of a card's payments."""
    rng = np.random.default_rng(seed)
    days = np.sort(rng.uniform(0, n_days, n_rows))

    def entities_and_trouble(n_entities, length, mean_wait):
        entities = rng.integers(n_entities, size=n_rows)
        since = days - (rng.exponential(mean_wait, n_entities) - length)[entities]
        return entities, (since > 0) & (since < length)

    shops, is_breached = entities_and_trouble(n_shops, length=30, mean_wait=5000)
    cards, is_stolen = entities_and_trouble(n_cards, length=12, mean_wait=1800)
    is_theft = is_stolen & (rng.random(n_rows) < 0.4)
    log_amounts = rng.normal(3.5, 0.8, n_cards)[cards] + rng.normal(1.6 * is_theft, 0.4)
    columns = {
        "paid_at": np.datetime64("2025-01-01") + (days * 86400).astype("m8[s]"),
        "card": cards,
        "shop": shops,
        "amount": np.exp(log_amounts).round(2),
    }
    return pd.DataFrame(columns), is_breached | is_theft


def wide_payments(n_rows, prevalence=0.0008, seed=0):
    """A year of payments with 17 numbers, a country, a clock, and a card and a shop as text.

    There is a card for every ten rows and a shop for every hundred, and a few shops are busy.
    The risk depends on some of the numbers, on the shop, on the country and on the night.
    """
    rng = np.random.default_rng(seed)
    n_cards = n_rows // 10
    n_shops = n_rows // 100
    cards = rng.integers(n_cards, size=n_rows)
    shops = (n_shops * rng.random(n_rows) ** 3).astype(np.int64)
    countries = (40 * rng.random(n_rows) ** 2).astype(np.int64)
    seconds = np.sort(rng.integers(365 * 86_400, size=n_rows))
    numbers = rng.standard_normal((16, n_rows), dtype=np.float32)
    surprise = rng.standard_normal(n_rows)  # of the amount, for its card

    risk = numbers[0] + numbers[1] * numbers[2] + 0.3 * numbers[3:8].sum(axis=0) + 0.7 * surprise
    risk += rng.normal(0, 1, n_shops)[shops] + rng.normal(0, 0.5, 40)[countries]
    risk += (seconds % 86_400 < 5 * 3600) + rng.logistic(size=n_rows)

    def named(prefix, codes, n_levels):
        return pd.array([f"{prefix}{level:07}" for level in range(n_levels)], "str").take(codes)

    columns = {
        "paid_at": np.datetime64("2025-01-01") + seconds.astype("m8[s]"),
        "card": named("C", cards, n_cards),
        "shop": named("S", shops, n_shops),
        "country": named("K", countries, 40),
        "amount": np.exp(rng.normal(3.5, 0.8, n_cards)[cards] + 0.5 * surprise).round(2),
        **{f"x{j}": values for j, values in enumerate(numbers)},
    }
    return pd.DataFrame(columns), (risk > np.quantile(risk, 1 - prevalence)).astype(np.int8)
