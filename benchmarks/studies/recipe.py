"""The textbook recipe beside imbalanced-learn's: fit on two thirds, score the rest and sweep."""

import joblib
import numpy as np
from common import parse, print_header, print_row, synthetic, timed
from imblearn.ensemble import BalancedBaggingClassifier
from sklearn.metrics import average_precision_score, confusion_matrix_at_thresholds
from xgboost import XGBClassifier

import rareclass as rc
from rareclass._learners.xgboost_params import DEFAULTS


def scikit_learn_f1(y, scores):
    _, fp, fn, tp, _ = confusion_matrix_at_thresholds(y, scores)
    return np.max(2 * tp / (2 * tp + fp + fn))


def main():
    args = parse(__doc__, rows=3_000_000)
    X, y = synthetic(args.rows, prevalence=0.001)
    train, test = slice(2 * args.rows // 3), slice(2 * args.rows // 3, None)

    def run(model, best_f1):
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
            return run(model, scikit_learn_f1)

    def ours(learner, **settings):
        model = rc.RareClassEnsemble(
            learner,
            sampler="uniform",
            random_state=0,
            n_jobs=args.threads,
            verbose=False,
            **settings,
        )
        return run(model, lambda y, scores: rc.sweep(y, scores, n_jobs=args.threads).best().value)

    results = {
        "imbalanced-learn, members in parallel": bagging(args.threads, 1),
        "imbalanced-learn, threads in XGBoost": bagging(1, args.threads),
    }
    peer, peer_precision = min((times.sum(), precision) for times, precision in results.values())
    for learner in "xgboost", "native":
        results[f'`"{learner}"`, bare'] = ours(learner, calibration=None, threshold=0.5)
        results[f'`"{learner}"`, calibrated and tuned'] = ours(learner)

    print_header("Seconds", "Fit", "Score", "Sweep", "Total", "Speed-up", "Average precision")
    for name, (times, precision) in results.items():
        total = times.sum()
        cells = (f"{seconds:.2f}" for seconds in (*times, total))
        print_row(name, *cells, f"{peer / total:.1f}x", f"{precision:.4f}")
        # The two draw different negatives, so their models agree only up to sampling noise.
        assert precision > 0.9 * peer_precision, f"{name} ranks worse than the peer"


if __name__ == "__main__":
    main()
