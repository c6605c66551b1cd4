from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.exceptions import UndefinedMetricWarning

import rareclass as rc

pytestmark = pytest.mark.devices

specificity = partial(metrics.recall_score, pos_label=0)
REFERENCES = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "specificity": specificity,
    "npv": partial(metrics.precision_score, pos_label=0),
    "f1": metrics.f1_score,
    "f2": partial(metrics.fbeta_score, beta=2),
    "f0.5": partial(metrics.fbeta_score, beta=0.5),
    "gmean": lambda y, flags: np.sqrt(metrics.recall_score(y, flags) * specificity(y, flags)),
    "youden": partial(metrics.balanced_accuracy_score, adjusted=True),
    "mcc": metrics.matthews_corrcoef,
    "kappa": metrics.cohen_kappa_score,
    "lift": lambda y, flags: metrics.precision_score(y, flags) / y.mean(),
}
ROWS = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 12)), max_size=40).map(
    lambda rows: np.array([(0, 5), (1, 6), *rows]).T
)


@pytest.mark.parametrize("name", REFERENCES)
def test_metrics_match_scikit_learn(rng, name):
    y = (rng.random(200_000) < 0.3).astype(int)  # enough for products of counts to overflow int64
    scores = rng.normal(size=len(y)) + y
    expected = pytest.approx(REFERENCES[name](y, (scores >= 0.8).astype(int)))
    assert rc.confusion(y, scores, 0.8).metric(name) == expected
    assert rc.sweep(y, scores, [0.8]).metric(name)[1] == expected


@pytest.mark.parametrize("name", REFERENCES)
@given(ROWS)
def test_the_optimum_over_all_scores_is_at_a_positive(name, rows):
    everywhere = rc.sweep(*rows, "all")
    values = everywhere.metric(name)
    first_best = np.flatnonzero(values >= np.nanmax(values) - 1e-12)[0]
    expected = replace(everywhere.point(first_best), value=values[first_best])
    assert everywhere.best(name) == rc.sweep(*rows).best(name) == expected


@given(ROWS)
def test_rounding_does_not_break_ties(rows):
    s = rc.sweep(*rows, "all")
    positives, negatives = int(s.tp[-1]), int(s.fp[-1])
    exact = [
        Fraction(tp, positives) + Fraction(tn, negatives)
        for tp, tn in zip(s.tp.tolist(), s.tn.tolist(), strict=True)
    ]
    for name in "balanced_accuracy", "youden":
        assert s.best(name).threshold == s.thresholds[exact.index(max(exact))]


@pytest.mark.parametrize(("y", "weights"), [([0, 0, 0], None), ([0, 1, 1], [1, 0, 0])])
def test_without_positives_recall_and_the_areas_are_undefined(y, weights):
    s = rc.sweep(y, [0.1, 0.2, 0.3], sample_weight=weights)
    for read in lambda: s.roc_auc, lambda: s.average_precision, lambda: s.metric("recall"):
        with pytest.warns(UndefinedMetricWarning, match="no positives"):
            assert np.isnan(read()).all()
    with pytest.raises(ValueError, match=r"f1 is undefined.*no positives"):
        s.best("f1")


def test_without_negatives_roc_auc_is_undefined():
    with pytest.warns(UndefinedMetricWarning, match="no negatives"):
        assert np.isnan(rc.sweep([1, 1], [0.1, 0.2]).roc_auc)


def test_with_nothing_flagged_precision_is_undefined():
    with pytest.warns(UndefinedMetricWarning, match="no row is flagged"):
        assert np.isnan(rc.confusion([0, 1], [0.1, 0.2], 0.9).metric("precision"))
    assert rc.sweep([0, 1], [0.1, 0.2]).best("precision").threshold == 0.2


@pytest.mark.parametrize("name", ["auc", "f0", "f-1", "F1", None])
def test_an_unknown_metric_lists_the_known_ones(name):
    with pytest.raises(ValueError, match=r"not a metric.*balanced_accuracy"):
        rc.sweep([0, 1], [0.1, 0.2]).best(name)


def test_a_function_must_return_a_value_per_threshold():
    with pytest.raises(ValueError, match="one value per threshold"):
        rc.sweep([0, 1], [0.1, 0.2]).best(lambda tp, fp, fn, tn: tp.sum())
