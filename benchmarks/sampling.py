"""rareclass.sampling beside imbalanced-learn's samplers."""

import numpy as np
import pandas as pd
from common import parse, print_header, print_row, synthetic, timed
from imblearn import over_sampling, pipeline, under_sampling

from rareclass import sampling


class InTurn:
    """imbalanced-learn's own way to combine two samplers."""

    def __init__(self, *steps):
        self.fit_resample = pipeline.make_pipeline(*steps).fit_resample


def main():
    args = parse(__doc__, rows=1_000_000)
    X, y = synthetic(args.rows, prevalence=0.01)
    frame = pd.DataFrame(X).add_prefix("x")
    mixed = frame.assign(**{f"c{j}": pd.qcut(X[:, j], 8, list("abcdefgh")) for j in (27, 28, 29)})
    mixed = mixed[: args.rows // 10]  # SMOTENC takes a minute for a million
    under, over = under_sampling.RandomUnderSampler, over_sampling.RandomOverSampler
    smote = over_sampling.SMOTE
    pairs = {
        "Undersampling": (sampling.RandomUnderSampler(), under()),
        "Oversampling": (sampling.RandomOverSampler(), over()),
        "SMOTE": (sampling.SMOTE(), smote()),
        "SMOTE to 1:10, then undersampling": (
            sampling.CombinedSampler(),
            InTurn(smote(sampling_strategy=0.1), under()),
        ),
    }
    cases = [
        (f"{k}, {kind}", t, *pair)
        for k, pair in pairs.items()
        for kind, t in (("NumPy", X), ("pandas", frame))
    ]
    counts = frame.assign(**{f"x{j}": (100 * X[:, j]).astype(np.int64) for j in range(20, 30)})
    cases += [
        ("SMOTE, 10 columns, NumPy", X[:, :10].copy(), *pairs["SMOTE"]),
        ("SMOTE, floats and integers, pandas", counts, *pairs["SMOTE"]),
        (
            "SMOTE, mixed, a tenth of the rows",
            mixed,
            sampling.SMOTE(),
            over_sampling.SMOTENC("auto"),
        ),
    ]

    print_header("Sampler", "rareclass, s", "imbalanced-learn, s", "Speed-up")
    for name, table, *samplers in cases:
        (ours, found), (theirs, expected) = (
            timed(lambda s=s, t=table: s.fit_resample(t, y[: len(t)]), 1 if table is mixed else 5)
            for s in samplers
        )
        assert np.array_equal(np.bincount(found[1]), np.bincount(expected[1]))
        means = [pd.DataFrame(rows).iloc[:, :12].mean() for rows in (found[0], expected[0])]
        chance = 0.03 + 6 / np.sqrt(len(found[1]))
        assert np.allclose(*means, atol=chance), f"{name} gives other rows"
        print_row(name, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
