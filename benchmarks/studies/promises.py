"""What a default fit on a log promises, beside what it delivers on the last 30% of the rows.

The logs are simulated card payments, and any of the public ones that --folder holds as Parquet
files with a 0/1 column named "target". Each figure is a mean over the seeds.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import rareclass as rc
from benchmarks.common import read_labelled

_ALERT_SHARE = 0.02  # of the rows, that the daily budget allows


class Log(NamedTuple):
    clock: str
    label_delay: str
    codes: tuple[str, ...] = ()


CARDS = Log("paid_at", "7D", ("card", "shop"))
PUBLIC = {
    "ci_tests": Log("LastRun", "1h", ("Name",)),
    "disk_failure": Log("date", "1s"),
    "flights_cancelled": Log("sched_dep", "3h"),
    "online_retail": Log("InvoiceDate", "30D", ("CustomerID",)),
}


def card_payments(seed, n_rows=500_000, n_days=100):
    """A breached shop is all fraud for 30 days. For 12, a thief makes 40% of a card's payments."""
    rng = np.random.default_rng(seed)
    days = np.sort(rng.uniform(0, n_days, n_rows))

    def entities_and_trouble(n_entities, length, mean_wait):
        entities = rng.integers(n_entities, size=n_rows)
        since = days - (rng.exponential(mean_wait, n_entities) - length)[entities]
        return entities, (since > 0) & (since < length)

    shops, is_breached = entities_and_trouble(5000, length=30, mean_wait=5000)
    cards, is_stolen = entities_and_trouble(4000, length=12, mean_wait=1800)
    is_theft = is_stolen & (rng.random(n_rows) < 0.4)
    log_amounts = rng.normal(3.5, 0.8, 4000)[cards] + rng.normal(1.6 * is_theft, 0.4)
    columns = {
        "paid_at": np.datetime64("2025-01-01") + (days * 86400).astype("m8[s]"),
        "card": cards,
        "shop": shops,
        "amount": np.exp(log_amounts).round(2),
    }
    return pd.DataFrame(columns), is_breached | is_theft


def measure(X, y, log, seed):
    timing = {"time": log.clock, "label_delay": log.label_delay}
    X_train, X_test, y_train, y_test = rc.holdout(X, y, 0.3, **timing)

    def days_in(rows):
        return (rows[log.clock].max() - rows[log.clock].min()) / pd.Timedelta(days=1)

    budget = _ALERT_SHARE * len(X_train) / days_in(X_train)
    model = rc.RareClassEnsemble(
        threshold=rc.Objective("recall", max_alerts=budget, per="1D"),
        categorical_features=log.codes,
        random_state=seed,
        verbose=False,
    )
    p = model.fit(X_train, y_train, **timing).event_probability(X_test)
    promised = model.validation_.average_precision
    delivered = rc.sweep(y_test, p).average_precision
    return {
        "Promised": promised,
        "Delivered": delivered,
        "Ratio": promised / delivered,
        "Alerts / budget": (p >= model.threshold_).sum() / days_in(X_test) / budget,
        "Later / earlier events a day": y_test.sum()
        / days_in(X_test)
        * days_in(X_train)
        / y_train.sum(),
    }


def run(folder="", seeds=3):
    def means(name, results):
        return {"Average precision": name, **pd.DataFrame(results).mean().to_dict()}

    yield means("cards", [measure(*card_payments(seed), CARDS, seed) for seed in range(seeds)])
    for name, log in PUBLIC.items():
        if folder and (path := Path(folder, f"{name}.parquet")).is_file():
            X, y = read_labelled(path)
            yield means(name, [measure(X, y, log, seed) for seed in range(seeds)])
