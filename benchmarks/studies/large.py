"""The default on a large table in memory, beside one `XGBClassifier()` on all its rows."""

from common import parse, print_header, print_row, synthetic, timed
from xgboost import XGBClassifier

import rareclass as rc


def measure(model, X, y, X_new, y_new):
    fit, _ = timed(lambda: model.fit(X, y))
    score, p = timed(lambda: model.predict_proba(X_new), 3)
    return fit, score, rc.sweep(y_new, p[:, 1]).average_precision


def main():
    args = parse(__doc__, rows=20_000_000, prevalence=0.0005)
    data = (
        *synthetic(args.rows, args.prevalence),
        *synthetic(args.rows // 4, args.prevalence, seed=1),
    )
    ours = rc.RareClassEnsemble(random_state=0, n_jobs=args.threads, verbose=False)
    results = {
        "Default": measure(ours, *data),
        "`XGBClassifier()`": measure(XGBClassifier(n_jobs=args.threads), *data),
    }
    print(ours.plan_, end="\n\n")
    work = f"Fit {args.rows:,} rows, s", f"Score {args.rows // 4:,}, s"
    print_header("", *work, "Average precision")
    for name, (fit, score, precision) in results.items():
        print_row(name, f"{fit:.1f}", f"{score:.2f}", f"{precision:.3f}")
    (fit, score, _), (peer_fit, peer_score, _) = results.values()
    print_row("Faster by", f"{peer_fit / fit:.1f}x", f"{peer_score / score:.1f}x", "")


if __name__ == "__main__":
    main()
