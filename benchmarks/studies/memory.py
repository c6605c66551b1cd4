"""The peak memory of a default fit, of scoring and of a sweep, on tables in memory. Linux only."""

import ctypes
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

import rareclass as rc
from benchmarks.common import in_own_process, synthetic, timed


def numbers(n_rows):
    return synthetic(n_rows, prevalence=0.001)


def numbers_in_pandas(n_rows):
    X, y = numbers(n_rows)
    return pd.DataFrame(X).add_prefix("x"), y


def cards(n_rows):
    """Nearly one for every two rows. They differ in risk, and in their usual amounts."""
    rng = np.random.default_rng(0)
    card = rng.integers(n_rows // 2, size=n_rows)
    surprise = rng.normal(size=n_rows)
    X = pd.DataFrame({"card": "card-" + pd.Series(card).astype(str)})
    X["amount"] = np.exp(card % 7 + surprise / 2)
    X["x"] = rng.normal(size=n_rows)
    return X, rng.logistic(size=n_rows) < 4 * (card % 101 == 0) + surprise + X["x"] - 8


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(make, n_rows):
    model = rc.RareClassEnsemble(random_state=0, verbose=False)
    model.fit(*synthetic(1000, prevalence=0.05))  # loads the libraries
    X, y = make(n_rows)
    size = X.nbytes if isinstance(X, np.ndarray) else X.memory_usage(deep=True).sum()

    ctypes.CDLL(None).malloc_trim(0)  # so that freed memory cannot hide what the fit takes
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    fit, _ = timed(lambda: model.fit(X, y))
    peak_in_fit = megabytes("VmHWM")
    score, output = timed(lambda: model.event_probability(X))
    rc.sweep(y, output).best()
    extra = max(peak_in_fit, megabytes("VmHWM") - output.nbytes / 2**20) - before
    model.save(file := io.BytesIO())
    return {
        "Fit, s": fit,
        "Score, s": score,
        "Table, MiB": size / 2**20,
        "Extra memory, MiB": extra,
        "Model file, MiB": file.tell() / 2**20,
    }


def run(rows=3_000_000):
    tables = [
        ("30 numbers, NumPy", numbers, rows),
        ("30 numbers, pandas", numbers_in_pandas, rows),
        ("30 numbers, NumPy", numbers, 10 * rows),
        ("A card and 2 numbers, pandas", cards, rows),
    ]
    for name, make, n_rows in tables:
        yield {"Table": name, "Rows": n_rows, **in_own_process(measure, make, n_rows)}
