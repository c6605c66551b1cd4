"""The textbook recipe beside imbalanced-learn's: fit on two thirds, score the rest and sweep."""

import joblib
import numpy as np
from imblearn.ensemble import BalancedBaggingClassifier
from sklearn.metrics import average_precision_score, confusion_matrix_at_thresholds
from xgboost import XGBClassifier

import rareclass as rc
from benchmarks.common import BARE, synthetic, timed
from rareclass._learners.xgboost_params import DEFAULTS


def scikit_learn_f1(y, scores):
    _, fp, fn, tp, _ = confusion_matrix_at_thresholds(y, scores)
    return np.max(2 * tp / (2 * tp + fp + fn))


def run(rows=3_000_000):
    threads = joblib.cpu_count()
    X, y = synthetic(rows, prevalence=0.001)
    train, test = slice(2 * rows // 3), slice(2 * rows // 3, None)

    def job(model, best_f1):
        fit, _ = timed(lambda: model.fit(X[train], y[train]))
        score, scores = timed(lambda: model.predict_proba(X[test])[:, 1])
        sweep, f1 = timed(lambda: best_f1(y[test], scores))
        assert np.isclose(f1, scikit_learn_f1(y[test], scores), rtol=1e-12)
        return np.array([fit, score, sweep]), average_precision_score(y[test], scores)

    def bagging(outer, inner):
        member = XGBClassifier(**DEFAULTS, n_jobs=inner)
        # Without the bootstrap, each member gets every positive, as ours do.
        model = BalancedBaggingClassifier(member, 25, bootstrap=False, n_jobs=outer, random_state=0)
        with joblib.parallel_config(backend="threading"):  # no copies of X for worker processes
            return job(model, scikit_learn_f1)

    def ours(learner, **settings):
        model = rc.RareClassEnsemble(
            learner, sampler="uniform", random_state=0, verbose=False, **settings
        )
        return job(model, lambda y, scores: rc.sweep(y, scores).best().value)

    results = {
        "imbalanced-learn, members in parallel": bagging(threads, 1),
        "imbalanced-learn, threads in XGBoost": bagging(1, threads),
    }
    peer, peer_precision = min((times.sum(), precision) for times, precision in results.values())
    for learner in "xgboost", "native":
        results[f'`"{learner}"`, neither calibrated nor tuned'] = ours(learner, **BARE)
        results[f'`"{learner}"`, calibrated and tuned'] = ours(learner)

    for name, (times, precision) in results.items():
        stages = dict(zip(("Fit, s", "Score, s", "Sweep, s"), times, strict=True))
        yield {
            "Recipe": name,
            **stages,
            "Speed-up": peer / times.sum(),
            "Average precision": precision,
        }
        # The two draw different negatives, so their models agree only up to sampling noise.
        assert precision > 0.9 * peer_precision, f"{name} ranks worse than the peer"
