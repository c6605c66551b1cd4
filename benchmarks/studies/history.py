"""The default on History's columns, beside LightGBM on the same columns from exact windows.

Each model is tested on the last 30% of a log, and trained on the rows whose labels were known
before those. The logs are those of `promises`. Each figure is a mean over the seeds.
"""

import joblib
import numpy as np
import pandas as pd

import rareclass as rc
from benchmarks.logs import logs
from benchmarks.studies.peers import LightGBM

SPANS = {"1h": 3600, "1D": 86_400, "7D": 7 * 86_400, "30D": 30 * 86_400}
_LEAST_TEST_EVENTS = 100  # for a log to count in the mean


class Windows:
    """Exact sums over one entity's earlier rows. Times are whole seconds."""

    def __init__(self, times, entities):
        codes, _ = pd.factorize(entities)
        self.times = times
        self._is_missing = codes < 0
        self._starts = codes.astype(np.int64) << 40  # each entity has a stretch of one long axis
        self._order = np.argsort(self._starts + times, kind="stable")
        self._axis = (self._starts + times)[self._order]

    def total(self, values, span, delay=1):
        """Over the rows that are at least `delay` old, and less than `delay + span`."""
        running = np.append(0, np.cumsum(values[self._order]))
        sums = running[self._reached(delay)] - running[self._reached(delay + span)]
        return np.where(self._is_missing, np.nan, sums)

    def latest(self, values, delay=1, among=None):
        """Of the latest row that is at least `delay` old."""
        positions = np.arange(len(values))
        if among is not None:
            positions = np.maximum.accumulate(np.where(among[self._order], positions, -1))
        position = np.append(-1, positions)[self._reached(delay)]
        row = self._order[position]
        is_own = (position >= 0) & (self._starts[row] == self._starts) & ~self._is_missing
        return np.where(is_own, values[row], np.nan)

    def _reached(self, age):
        return np.searchsorted(self._axis, self._starts + self.times - age, side="right")


def with_windows(X, y, log):
    """What a careful user would build by hand."""
    times = X[log.clock].dt.as_unit("s").astype("int64").to_numpy()
    delay = int(pd.Timedelta(log.label_delay).total_seconds())
    labels = np.asarray(y, float)
    ones = np.ones(len(X))
    added = {}
    for entity in log.entities:
        windows = Windows(times, X[entity])
        for name, span in SPANS.items():
            added[f"{entity}_count_{name}"] = windows.total(ones, span)
            known = windows.total(ones, span, delay)
            added[f"{entity}_rate_{name}"] = windows.total(labels, span, delay) / (known + 1)
        added[f"{entity}_since_last"] = times - windows.latest(times)
        added[f"{entity}_last_label"] = windows.latest(labels, delay)
        added[f"{entity}_since_event"] = times - windows.latest(times, delay, among=labels > 0)
        for value in log.values:
            logs_of = np.log1p(X[value].to_numpy())
            with np.errstate(invalid="ignore"):
                recent, usual = (
                    windows.total(logs_of, SPANS[name]) / windows.total(ones, SPANS[name])
                    for name in ("1D", "30D")
                )
            added[f"{value}_vs_{entity}_usual"] = logs_of - usual
            added[f"{value}_vs_{entity}_last"] = logs_of - windows.latest(logs_of)
            added[f"{entity}_recent_{value}"] = recent
            added[f"{entity}_recent_{value}_vs_usual"] = recent - usual
    return X.assign(**added)


def measure(X, y, log, seed):
    timing = {"time": log.clock, "label_delay": log.label_delay}

    def precision_of(table, fit):
        X_train, X_test, y_train, y_test = rc.holdout(table, y, 0.3, **timing)
        p = fit(X_train, y_train).predict_proba(X_test)[:, 1]
        return rc.sweep(y_test, p).average_precision

    def ours(X_train, y_train):
        settings = {"categorical_features": log.codes, "random_state": seed, "verbose": False}
        return rc.RareClassEnsemble(**settings).fit(X_train, y_train, **timing)

    history = rc.History(log.clock, log.entities, log.values, label_delay=log.label_delay)
    texts = X.select_dtypes(["object", "str"]).columns
    by_hand = with_windows(X.astype(dict.fromkeys([*texts, *log.codes], "category")), y, log)
    peer = LightGBM(seed, joblib.cpu_count(), in_order=True)
    return {
        "Test events": rc.holdout(X, y, 0.3, **timing)[3].sum(),
        "With History": precision_of(history.fit_transform(X, y), ours),
        "Without": precision_of(X, ours),
        "LightGBM, windows": precision_of(by_hand, peer.fit),
        "LightGBM, windows, no entities": precision_of(
            by_hand.drop(columns=list(log.entities)), peer.fit
        ),
    }


def run(folder="", seeds=3):
    counted = []
    for name, log, tables in logs(folder, seeds):
        results = [measure(X, y, log, seed) for seed, (X, y) in enumerate(tables)]
        means = pd.DataFrame(results).mean()
        if means["Test events"] >= _LEAST_TEST_EVENTS:
            counted.append(means)
        yield {"Average precision": name, **means.to_dict()}
    overall = pd.DataFrame(counted).mean().to_dict() | {"Test events": None}
    yield {"Average precision": f"Mean of {len(counted)}", **overall}
