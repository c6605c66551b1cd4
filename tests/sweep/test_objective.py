"""Bounded objectives, and their guarantees."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm

import rareclass as rc
from reference import counts_at
from support import CPU_ONLY, default, rare

pytestmark = pytest.mark.devices

RATES = {
    "min_precision": lambda tp, fp, fn, tn: tp / (tp + fp) if tp + fp else np.nan,
    "min_recall": lambda tp, fp, fn, tn: tp / (tp + fn),
    "max_fpr": lambda tp, fp, fn, tn: fp / (fp + tn),
    "max_alerts": lambda tp, fp, fn, tn: tp + fp,
    "max_alert_rate": lambda tp, fp, fn, tn: (tp + fp) / (tp + fp + fn + tn),
}
MERITS = {
    "recall": RATES["min_recall"],
    "f1": lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn),
    rc.Costs(fp=2, fn=3): lambda tp, fp, fn, tn: -(2 * fp + 3 * fn),
}


def binormal(rng, n_rows, prevalence=0.02):
    y = rng.random(n_rows) < prevalence
    return y, rng.normal(size=n_rows) + 2.5 * y


def true_counts(threshold, prevalence=0.02):
    recall, fpr = norm.sf(threshold - 2.5), norm.sf(threshold)
    return np.array([recall, fpr, 1 - recall, 1 - fpr]) * ([prevalence, 1 - prevalence] * 2)


@given(
    seed=st.integers(0, 9999),
    metric=st.sampled_from(list(MERITS)),
    bounds=st.dictionaries(st.sampled_from(list(RATES)), st.integers(0, 10), min_size=1),
)
def test_the_best_point_within_the_bounds_by_brute_force(seed, metric, bounds):
    rng = np.random.default_rng(seed)
    y, scores = np.arange(30) < 9, rng.integers(15, size=30) / 2
    bounds = {k: 2 * v if k == "max_alerts" else v / 10 for k, v in bounds.items()}
    table = {t: counts_at(t, y, scores, np.ones(30)) for t in [np.inf, *np.sort(scores)[::-1]]}

    def allowed(bounds):
        def meets(name, value):
            return (
                (value >= bounds[name] or not bounds[name])
                if "min" in name
                else value <= bounds[name]
            )

        return [t for t, c in table.items() if all(meets(k, RATES[k](*c)) for k in bounds)]

    counts, objective = rc.sweep(y, scores), rc.Objective(metric, **bounds)
    if allowed(bounds):
        expected = max(allowed(bounds), key=lambda t: MERITS[metric](*table[t]))
        assert counts.best(objective).threshold == expected
        return
    with pytest.raises(rc.UnreachableError, match="No threshold gives") as caught:
        counts.best(objective)
    assert all(allowed({name: value}) for name, value in caught.value.nearest.items())


def test_an_unreachable_bound_gives_the_nearest_value():
    counts = rc.sweep([0, 1, 1, 0, 0, 1], [6, 5, 4, 3, 2, 1])
    with pytest.raises(rc.UnreachableError, match=r"nearest reachable is min_precision=0\.666667"):
        counts.best(rc.Objective("recall", min_precision=0.9))
    with pytest.raises(rc.UnreachableError) as caught:
        counts.best(rc.Objective("f1", min_recall=1, max_alerts=2))
    assert caught.value.nearest == {"min_recall": 1 / 3, "max_alerts": 6}
    with pytest.raises(ValueError, match="no row is flagged"):
        counts.best(rc.Objective("precision", max_alerts=0))


@CPU_ONLY
@pytest.mark.parametrize(
    ("metric", "name", "level"),
    [
        ("recall", "min_precision", 0.4),
        ("specificity", "min_recall", 0.8),
        ("recall", "max_fpr", 0.02),
        ("recall", "max_alert_rate", 0.02),
    ],
)
def test_coverage_by_simulation(rng, metric, name, level):
    failures = {None: 0, 0.9: 0}
    for _ in range(400):
        counts = rc.sweep(*binormal(rng, 10_000))
        for confidence in failures:
            point = counts.best(rc.Objective(metric, confidence=confidence, **{name: level}))
            truth = RATES[name](*true_counts(point.threshold))
            failures[confidence] += truth < level if "min" in name else truth > level
    assert binomtest(failures[0.9], 400, 0.1, "greater").pvalue > 0.01
    assert failures[None] > 100


@CPU_ONLY
def test_searching_cannot_certify_a_precision_that_no_threshold_has(rng):
    """Every threshold falls just short, so each is a fresh chance to be fooled."""
    objective, fooled, tempted = rc.Objective(min_precision=0.3, confidence=0.9), 0, 0
    for _ in range(400):
        counts = rc.sweep(rng.random(3000) < 0.2999, rng.random(3000))
        fooled += counts._search(objective) is not None
        z = (counts.tp - 0.3 * (n := counts.tp + counts.fp))[1:] / np.sqrt(0.21 * n[1:])
        tempted += z.max() > 1.28  # a test at each threshold by itself
    assert 0 < fooled < 40 < 200 < tempted


def test_what_the_rows_cannot_certify_is_refused_with_what_they_can():
    y, scores = np.arange(1000) < 20, -np.arange(1000)
    counts = rc.sweep(y, scores)
    with pytest.raises(rc.UnreachableError, match="cannot certify") as caught:
        counts.best(rc.Objective("precision", min_recall=0.95, confidence=0.95))
    assert caught.value.nearest["min_recall"] == pytest.approx(0.05 ** (1 / 20), abs=1e-6)
    with pytest.raises(rc.UnreachableError) as caught:
        counts.best(rc.Objective(min_precision=0.99, confidence=0.95))
    assert counts.best(rc.Objective(confidence=0.95, **caught.value.nearest)).tp == 20
    with pytest.raises(ValueError, match="these are weighted"):
        rc.sweep(y, scores, sample_weight=y + 1).best(rc.Objective(max_fpr=0.1, confidence=0.9))


def test_a_model_is_certified_only_on_held_out_rows(tmp_path):
    (X, y), (X_new, y_new) = rare(), rare(20_000, seed=1)
    sure = rc.Objective(min_precision=0.3, confidence=0.95)
    default().fit(X, y).save(tmp_path / "model")
    model = rc.load(tmp_path / "model")
    for call in default(threshold=sure).fit, lambda *_: model.set_threshold(sure):
        with pytest.raises(ValueError, match="only held-out rows can certify"):
            call(X, y)
    with pytest.raises(ValueError, match="only held-out rows can certify"):
        model.validation_.best(sure)
    p = model.set_threshold(sure, X_new, y_new).predict_proba(X_new)[:, 1]
    assert model.threshold_ == rc.sweep(y_new, p).best(sure).threshold
    assert 0.3 < y_new[model.predict(X_new) == 1].mean() < 0.4
    with pytest.raises(ValueError, match="certified at the old prevalence"):
        model.adjust_prevalence(0.01)


@pytest.mark.parametrize(
    "options",
    [
        {"min_precision": 30},
        {"max_alerts": -1},
        {"max_fpr": "0.1"},
        {"confidence": 0.9},
        {"metric": "x"},
    ],
)
def test_bad_objectives_are_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        rc.Objective(**options)


def test_a_floor_on_recall_alone_does_not_flag_everybody():
    counts = rc.sweep([1, 0, 1, 0, 0, 0, 1], [7, 6, 5, 4, 3, 2, 1])
    assert counts.best(rc.Objective(min_recall=0.6)).threshold == 5
    assert counts.best(rc.Objective("recall", min_recall=0.6)).threshold == 1
    assert rc.Objective(min_recall=0.6, max_alerts=3).metric == "recall"
