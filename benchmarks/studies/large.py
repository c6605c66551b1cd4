"""The default on a large table in memory, beside one `XGBClassifier()` on all its rows."""

from xgboost import XGBClassifier

import rareclass as rc
from benchmarks.common import synthetic, timed


def measure(model, X, y, X_new, y_new):
    fit, _ = timed(lambda: model.fit(X, y))
    score, p = timed(lambda: model.predict_proba(X_new), 3)
    return fit, score, rc.sweep(y_new, p[:, 1]).average_precision


def run(rows=20_000_000, prevalence=0.0005):
    data = *synthetic(rows, prevalence), *synthetic(rows // 4, prevalence, seed=1)
    ours = measure(rc.RareClassEnsemble(random_state=0, verbose=False), *data)
    theirs = measure(XGBClassifier(), *data)
    speed_ups = theirs[0] / ours[0], theirs[1] / ours[1], None
    names = "Model", f"Fit {rows:,} rows, s", f"Score {rows // 4:,}, s", "Average precision"
    for cells in ("Default", *ours), ("`XGBClassifier()`", *theirs), ("Faster by", *speed_ups):
        yield dict(zip(names, cells, strict=True))
