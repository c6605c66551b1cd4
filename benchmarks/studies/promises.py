"""What a default fit on a log promises, beside what it delivers on the last 30% of the rows.

The logs are simulated card payments, and any of the public ones that --folder holds as Parquet
files with a 0/1 column named "target". Each figure is a mean over the seeds.
"""

import pandas as pd

import rareclass as rc
from benchmarks.logs import logs

_ALERT_SHARE = 0.02  # of the rows, that the daily budget allows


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
    for name, log, tables in logs(folder, seeds):
        results = [measure(X, y, log, seed) for seed, (X, y) in enumerate(tables)]
        yield {"Average precision": name, **pd.DataFrame(results).mean().to_dict()}
