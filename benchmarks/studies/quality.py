"""The default beside what users would otherwise train, on a folder of Parquet datasets.

Each file has a 0/1 column named "target". Splits are stratified, and hold out a third. Datasets
with a clock are also split by it. Times are those of the first split, which is always run; with
--store, the peers' results on the other splits are kept in that file and used again.
"""

import json
from functools import partial
from pathlib import Path

import joblib
import pandas as pd

import rareclass as rc
from benchmarks.common import datasets, split, timed
from benchmarks.studies.peers import CatBoost, LightGBM, XGBoost


def ensemble(seed, threads, **settings):
    return rc.RareClassEnsemble(random_state=seed, n_jobs=threads, verbose=False, **settings)


OURS = {"Default": ensemble, "Textbook": partial(ensemble, sampler="uniform")}
PEERS = {"LightGBM": LightGBM, "CatBoost": CatBoost, "XGBoost": XGBoost}


_TIE = 0.01  # of average precision


def measure(model, X_train, X_test, y_train, y_test, **fit_arguments):
    seconds, _ = timed(lambda: model.fit(X_train, y_train, **fit_arguments))
    p = model.predict_proba(X_test)[:, 1]
    counts = rc.sweep(y_test, p)
    result = {"precision": counts.average_precision, "seconds": seconds}
    if isinstance(model, rc.RareClassEnsemble):
        result["f1"] = rc.confusion(y_test, p, model.threshold_).metric("f1")
        result["ceiling"] = counts.best("f1").value
        result["rate"] = p.mean() / y_test.mean()
        result["promised"] = model.validation_.average_precision
    return result


def on_random_splits(folder, splits, threads, store):
    path = Path(store)
    stored = json.loads(path.read_text()) if path.is_file() else {}
    rows = []
    for dataset, X, y in datasets(folder):
        for seed in range(splits):
            for name, make in (OURS | PEERS).items():
                key = f"{dataset} {seed} {name}"
                if name in OURS or seed == 0 or key not in stored:
                    stored[key] = measure(make(seed, threads), *split(X, y, seed))
                rows.append({"dataset": dataset, "seed": seed, "model": name, **stored[key]})
    if store:
        path.write_text(json.dumps(stored, indent=1))
    return pd.DataFrame(rows)


def clock_of(frame):
    """The first datetime column, or else one named "Time"."""
    names = [*frame.select_dtypes(["datetime", "datetimetz"]), *frame.filter(["Time"])]
    return names[0] if names else None


def out_of_time(folder, splits, threads):
    """The peers do without the clock, whose position could only mislead them."""
    rows = []
    for path in sorted(Path(folder).glob("*.parquet")):
        X = pd.read_parquet(path)
        y = X.pop("target")
        if not (clock := clock_of(X)):
            continue
        for seed in range(splits):
            share = 0.25 + 0.25 * seed / max(1, splits - 1)
            X_train, X_test, *labels = rc.holdout(X, y, time=clock, test_size=share)
            unclocked = X_train.drop(columns=clock), X_test.drop(columns=clock)
            results = {
                name: measure(make(seed, threads), X_train, X_test, *labels, time=clock)
                for name, make in OURS.items()
            }
            results["LightGBM"] = measure(LightGBM(seed, threads), *unclocked, *labels)
            rows += [{"dataset": path.stem, "model": k, **own} for k, own in results.items()]
    return pd.DataFrame(rows)


def by_model(title, results, value, summary):
    table = results.pivot_table(value, "dataset", "model", sort=False)
    table.loc[summary.title()] = table.agg(summary)
    return table.reset_index(names=title).to_dict("records")


def standings(results):
    """Against each peer, on how many datasets the default is ahead or behind by over `_TIE`."""
    table = results.pivot_table("precision", "dataset", "model", sort=False)
    for peer in table.columns.drop("Default"):
        leads = table["Default"] - table[peer]
        wins, losses = (leads > _TIE).sum(), (leads < -_TIE).sum()
        counts = {"Wins": wins, "Ties": len(leads) - wins - losses, "Losses": losses}
        yield {"Default against": peer, **counts, "Median lead": leads.median()}


def decisions(results):
    table = results.groupby("dataset")[["f1", "ceiling", "rate", "promised", "precision"]].mean()
    table.loc["Mean"] = table.mean()
    for name, (f1, ceiling, rate, promised, precision) in table.iterrows():
        found = {"Test F1": f1, "Ceiling": ceiling, "Share, %": 100 * f1 / ceiling}
        ratios = {"Predicted / observed rate": rate, "Promised / delivered": promised / precision}
        yield {"Default": name, **found, **ratios}


def run(folder, splits=2, store=""):
    threads = joblib.cpu_count()
    results = on_random_splits(folder, splits, threads, store)
    yield from by_model("Average precision", results, "precision", "mean")
    yield from standings(results)
    yield from by_model("Fit, s", results[results["seed"] == 0], "seconds", "sum")
    yield from decisions(results[results["model"] == "Default"])
    later = out_of_time(folder, splits, threads)
    if len(later):
        yield from by_model("Out of time", later, "precision", "mean")
