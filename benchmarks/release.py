"""The same calls in memory with this build, and with the one that another Python has installed.

The two take turns, and each call's best time is kept. Both fit the textbook recipe.
"""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
from common import BARE, parse, print_header, print_row, synthetic, timed

import rareclass as rc

TEXTBOOK = {"sampler": "uniform", "random_state": 0, "verbose": False}


def calls():
    X, y = synthetic(2_000_000, prevalence=0.001)
    X_small, y_small = synthetic(5000, prevalence=0.03)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(X[:300_000, :12]).add_prefix("x")
    frame["shop"] = pd.Categorical(rng.choice(list("abcdefghijkl"), len(frame)))
    frame["city"] = rng.choice(["Lyon", "Oslo", "Riga"], len(frame))
    labels = y[: len(frame)]

    def model(estimator="native", **settings):
        return rc.RareClassEnsemble(estimator, **TEXTBOOK | settings)

    numeric = model().fit(X, y)
    mixed = model().fit(frame, labels)
    scores = numeric.mean_score(X)
    rows = [frame[row : row + 1] for row in range(100)]
    hard = {"sampler": "hard", "sampling_strategy": 0.2, "n_estimators": 4}
    return {
        "Fit 2M rows": lambda: model().fit(X, y),
        "Fit 2M rows, bare recipe": lambda: model(**BARE).fit(X, y),
        "Fit 2M rows, hard": lambda: model(**hard).fit(X, y),
        "Fit 300,000 mixed rows": lambda: model().fit(frame, labels),
        "Fit 5,000 rows": lambda: model().fit(X_small, y_small),
        "Fit 5,000 rows, XGBoost": lambda: model("xgboost").fit(X_small, y_small),
        "Score 2M rows": lambda: numeric.predict_proba(X),
        "Score 300,000 mixed rows": lambda: mixed.predict_proba(frame),
        "Score 1,000 rows singly": lambda: list(map(numeric.predict_proba, X[:1000, None])),
        "Score 100 mixed rows singly": lambda: list(map(mixed.predict_proba, rows)),
        "Sweep 2M scores": lambda: rc.sweep(y, scores).best("f1"),
    }


def times_with(python):
    done = subprocess.run([python, __file__, "--"], check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout)


def main():
    if sys.argv[1:] == ["--"]:
        print(json.dumps({name: timed(call, 2)[0] for name, call in calls().items()}))
        return
    args = parse(__doc__, python=sys.executable, turns=2)
    turns = [(times_with(args.python), times_with(sys.executable)) for _ in range(args.turns)]
    other, own = (pd.DataFrame(list(side)).min() for side in zip(*turns, strict=True))
    print_header("Call", "The other, ms", "This, ms", "Faster by")
    for name in own.index:
        milliseconds = (f"{1000 * side[name]:,.0f}" for side in (other, own))
        print_row(name, *milliseconds, f"{other[name] / own[name]:.2f}x")


if __name__ == "__main__":
    main()
