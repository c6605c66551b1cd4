"""The main job on real data, beside one XGBoost: ``python -m rareclass.demo``."""

from importlib.resources import files
from importlib.util import find_spec
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.model_selection import TunedThresholdClassifierCV, train_test_split

import rareclass as rc
from rareclass._core.arrays import Array


def load_wine_quality() -> tuple[Any, Array]:
    """Measurements of white wines, and 1 for those rated poor. CREDIT.md gives the source.

    Repeated rows are dropped, since a random split would put their copies on both sides.

    Returns
    -------
    X : DataFrame or ndarray of shape (n_wines, 11)
        The measurements. Where pandas is installed, they come with their names.
    y : ndarray of shape (n_wines,)
        1 for a poor wine, and 0 otherwise.
    """
    with (files("rareclass.demo") / "wine_quality.csv").open(encoding="utf-8") as file:
        *names, _ = file.readline().strip().split(",")
        rows = np.unique(np.loadtxt(file, delimiter=","), axis=0)
    X = rows[:, :-1]
    y = rows[:, -1].astype(int)
    if not find_spec("pandas"):
        return X, y
    import pandas as pd

    return pd.DataFrame(X, columns=names), y


def main() -> None:
    """Fit on two thirds of the wines, and print the results on the rest."""
    from xgboost import XGBClassifier  # the wines are also used where XGBoost is not installed

    X, y = load_wine_quality()
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=1 / 3, stratify=y, random_state=0
    )
    print(f"Which white wines did tasters rate poor? {y.sum()} of {len(y):,} ({y.mean():.1%}).")
    print("Data: Cortez, Cerdeira, Almeida, Matos and Reis (2009), UCI Wine Quality, CC BY 4.0.")

    start = perf_counter()
    model = rc.RareClassEnsemble(random_state=0).fit(X_train, y_train)
    print(f"Fitted on {len(y_train):,} wines in {perf_counter() - start:.1f} s.")
    print(f"\n{model.plan_}")
    # Its threshold is tuned as ours is: for F1, on five folds of the training rows.
    peer = TunedThresholdClassifierCV(XGBClassifier(random_state=0), scoring="f1", thresholds=1000)
    peer.fit(X_train, y_train)

    ours = _results(y_test, model.event_probability(X_test), model.threshold_)
    theirs = _results(y_test, peer.predict_proba(X_test)[:, 1], peer.best_threshold_)
    print(f"\n{f'On {len(y_test):,} held-out wines':<28}{'rareclass':>10}{'XGBoost':>16}")
    for name in ours:
        print(f"  {name:<26}{ours[name]:>10}{theirs[name]:>16}")
    print("\nBoth thresholds were tuned for F1, on five folds of the training wines.")
    print(f"This is one split with {y_test.sum()} poor wines, so small differences are noise.")


def _results(y: Array, probability: Array, threshold: float) -> dict[str, str]:
    point = rc.confusion(y, probability, threshold)
    counts = rc.sweep(y, probability)
    metrics = ("precision", "recall", "f1", "balanced_accuracy", "mcc")
    return {
        "threshold": f"{threshold:.3f}",
        "poor, flagged (TP)": f"{point.tp:,}",
        "poor, missed (FN)": f"{point.fn:,}",
        "good, flagged (FP)": f"{point.fp:,}",
        "good, passed (TN)": f"{point.tn:,}",
        **{name: f"{point.metric(name):.3f}" for name in metrics},
        "average_precision": f"{counts.average_precision:.3f}",
        "roc_auc": f"{counts.roc_auc:.3f}",
    }
