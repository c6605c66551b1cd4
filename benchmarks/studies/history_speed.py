"""History on simulated card payments, with two entities, one value and labels. Linux only.

It is timed beside polars' rolling windows, a record at a time beside scoring that record, and
with ten times the rows or the entities.
"""

import ctypes
import io
import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import rareclass as rc
from benchmarks.common import in_own_process, timed
from benchmarks.logs import CARDS, card_payments
from benchmarks.studies.memory import megabytes

_N_RECORDS = 20_000
_N_RUNS = 3


def new_history():
    return rc.History(CARDS.clock, CARDS.entities, CARDS.values, label_delay=CARDS.label_delay)


def payments(n_rows, n_cards):
    X, y = card_payments(0, n_rows, n_days=365, n_cards=n_cards, n_shops=n_cards // 10)
    return X.assign(fraud=y.astype(np.int8)).astype({CARDS.clock: "M8[us]"})


def rolling_windows(frame, label_delay):
    """For each entity and span: the count of earlier rows, and the sums of amounts and labels.

    With a `label_delay`, the labels that were not yet known are taken out of the sums and counts.
    """

    def total(column, entity, span):
        return pl.col(column).rolling_sum_by(CARDS.clock, span, closed="left").over(entity)

    windows = {}
    differences = {}
    for entity in CARDS.entities:
        for span in "1h", "1d", "7d", "30d":
            for column in "one", "amount":
                windows[f"{entity}_{column}_{span}"] = total(column, entity, span)
            if label_delay is None:
                windows[f"{entity}_fraud_{span}"] = total("fraud", entity, span)
                continue
            for column in "one", "fraud":
                name = f"{entity}_known_{column}_{span}"
                unknown = f"{entity}_{column}_{label_delay}"
                windows[name] = total(column, entity, label_delay + span)
                windows[unknown] = total(column, entity, label_delay)
                differences[name] = pl.col(name) - pl.col(unknown)
    prepared = frame.lazy().with_columns(pl.col("fraud").cast(pl.Int32), one=1)
    return (
        prepared.set_sorted(CARDS.clock)
        .with_columns(**windows)
        .with_columns(**differences)
        .collect()
    )


def beside_polars(n_rows, n_cards):
    table = payments(n_rows, n_cards)
    frame = pl.from_pandas(table)
    peer, _ = timed(lambda: rolling_windows(frame, "7d").height, _N_RUNS)
    leaking_peer, _ = timed(lambda: rolling_windows(frame, None).height, _N_RUNS)
    forms = {
        "polars": frame,
        "pandas": table,
        "polars, text": frame.with_columns(pl.col(CARDS.entities).cast(pl.String)),
        "polars, shuffled": frame.sample(fraction=1, shuffle=True, seed=0),
    }
    records = []
    for name, X in forms.items():
        seconds, _ = timed(lambda X=X: len(new_history().fit_transform(X, "fraud")), _N_RUNS)
        record = {"Rows": n_rows, "Cards": n_cards, "Table": name, "History, s": seconds}
        record |= {"polars, s": peer, "Faster by": peer / seconds}
        record |= {"polars, no delay, s": leaking_peer, "Then faster by": leaking_peer / seconds}
        records.append(record)
    return records


def one_record(n_rows, n_cards):
    table = payments(n_rows, n_cards)
    history = new_history()
    X = history.fit_transform(table[:-_N_RECORDS], "fraud")
    model = rc.RareClassEnsemble(random_state=0, verbose=False)
    model.fit(X, "fraud", time=CARDS.clock, label_delay=CARDS.label_delay)
    records = json.loads(table[-_N_RECORDS:].to_json(orient="records", date_format="iso"))
    labels = [record.pop("fraud") for record in records]
    transform, _ = timed(lambda: [history.transform(record) for record in records])
    update, rows = timed(lambda: [history.update(record) for record in records])
    add_labels, _ = timed(lambda: list(map(history.add_labels, records, labels)))
    score, _ = timed(lambda: [model.event_probability(row) for row in rows], 2)
    times = {"update": update, "transform": transform, "add_labels": add_labels, "scoring": score}
    return {f"{name}, us": 1e6 * seconds / _N_RECORDS for name, seconds in times.items()}


def with_peak(work):
    """The seconds, and the most memory that it took beyond what was held before, in MiB."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    seconds, _ = timed(work)
    return seconds, megabytes("VmHWM") - before


def growth(n_rows, n_cards):
    table = payments(n_rows, n_cards)
    history = new_history()
    history.fit_transform(table[:5000], "fraud")  # loads the libraries
    with tempfile.TemporaryDirectory() as folder:
        seconds, memory = with_peak(lambda: len(history.fit_transform(table, "fraud")))
        history.save(file := io.BytesIO())
        table.to_parquet(path := Path(folder, "payments.parquet"))
        on_disk = with_peak(lambda: history.fit_transform(path, "fraud", out=Path(folder, "out")))
    return {
        "Rows": n_rows,
        "Cards": n_cards,
        "Seconds": seconds,
        "Memory, MiB": memory,
        "Its file, MiB": file.tell() / 2**20,
        "From and to Parquet, s": on_disk[0],
        "Its memory, MiB": on_disk[1],
    }


def run(rows=10_000_000):
    for n_cards in rows // 1000, rows // 20:
        yield from in_own_process(beside_polars, rows, n_cards)
    yield in_own_process(one_record, rows // 10, rows // 200)
    for n_rows, n_cards in (
        (rows // 5, rows // 100),
        (2 * rows, rows // 100),
        (2 * rows, rows // 10),
    ):
        yield in_own_process(growth, n_rows, n_cards)
