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
