"""Small simulated logs, with the trouble that real ones have."""

import numpy as np
import pandas as pd
from scipy.special import expit

START = pd.Timestamp("2025-01-01")


def named(prefix, numbers):
    return np.char.add(prefix, np.asarray(numbers).astype(str))


def draw(rng, chances):
    return (rng.random(len(chances)) < np.asarray(chances)).astype(int)


def breached_shops(rng, n_rows=140_000, n_shops=2000):
    """70 days. A shop is breached for 28 of them at a time, and a large amount is always fraud."""
    day = np.sort(rng.uniform(0, 70, n_rows))
    shop = rng.integers(n_shops, size=n_rows)
    since_breach = day - rng.uniform(-28, 1400, n_shops)[shop]
    amount = rng.lognormal(3, 1, n_rows).round(2)
    paid_at = (START + pd.to_timedelta(day, "D")).floor("s")
    y = ((since_breach >= 0) & (since_breach < 28)) | (amount > 350)
    return pd.DataFrame({"paid_at": paid_at, "shop": named("s", shop), "amount": amount}), y, day


def steady(rng, n_rows=6000, n_days=100):
    """A clock, and two numbers of which the first matters. About 4% are events."""
    seconds = np.sort(rng.integers(n_days * 86400, size=n_rows))
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["a", "b"])
    return X.assign(at=START + pd.to_timedelta(seconds, "s")), draw(rng, expit(1.5 * X["a"] - 4))


def visits(rng, n_patients, n_each, first=0):
    """A patient's visits share one label, which follows a trait."""
    trait = rng.normal(size=n_patients)
    who = rng.permutation(np.repeat(np.arange(n_patients), n_each))
    X = pd.DataFrame({"trait": trait[who], "pulse": rng.normal(size=len(who))})
    return X.assign(patient=first + who), draw(rng, expit(trait - 3))[who]


def sales_and_their_counts(rng, n_rows=100_000, by=("shop", "kind")):
    """Rows with the label "y", and the same after GROUP BY, with a column "count"."""
    shop = rng.integers(300, size=n_rows)
    kind = rng.integers(4, size=n_rows)
    rows = pd.DataFrame({"shop": named("s", shop), "kind": kind})[list(by)]
    rows["y"] = draw(rng, expit(rng.normal(0, 1.2, 300)[shop] + 0.5 * kind - 5.5))
    return rows, rows.value_counts().reset_index()
