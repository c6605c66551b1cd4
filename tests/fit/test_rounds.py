"""How rounds are sampled and weighted, and that each such change is undone exactly once."""

from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import rareclass as rc
from rareclass._core.arrays import to_host
from rareclass._learners.native import NativeLearner
from rareclass.sampling import SMOTE, CombinedSampler, RandomOverSampler, RandomUnderSampler
from support import BARE, CPU_ONLY, mixed, quick, rare

pytestmark = pytest.mark.devices

RATES = np.array([0.005, 0.02, 0.1])
_rng = np.random.default_rng(0)
X = _rng.integers(3, size=(60_000, 1))
Y = _rng.random(len(X)) < RATES[X[:, 0]]
TRUTH = np.array([Y[X[:, 0] == level].mean() for level in range(3)])
LEVELS = np.arange(3)[:, None]
PRIOR = {"calibration": "prior", "threshold": 0.5}


@pytest.fixture(autouse=True)
def small_pilots(monkeypatch, device):
    if device == "emulated":
        monkeypatch.setattr(
            "rareclass._fit.training.pilots._PARAMS",
            {"n_estimators": 2, "learning_rate": 1, "max_depth": 2},
        )


def ensemble(estimator, **options):
    if estimator == "object":
        estimator = import_module("xgboost").XGBClassifier(n_estimators=30)
    params = {"n_estimators": 30, "learning_rate": 0.4} if estimator == "xgboost" else None
    return quick(estimator=estimator, estimator_params=params, **options)


@pytest.mark.parametrize("estimator", ["xgboost", "object", "tree", ["tree", "forest"]])
@pytest.mark.parametrize("sampler", ["uniform", "hard", None])
@pytest.mark.parametrize("class_weight", [None, {True: 5}])
def test_sampling_and_class_weights_are_each_undone_once(estimator, sampler, class_weight):
    options = {"sampler": sampler, "class_weight": class_weight, "sampling_strategy": 0.2}
    model = ensemble(estimator, n_estimators=3 if sampler else 1, **options, **PRIOR).fit(X, Y)
    assert_allclose(model.predict_proba(LEVELS)[:, 1], TRUTH, rtol=0.08)


@pytest.mark.parametrize("event", [True, False])
def test_hard_rounds_are_on_the_true_scale_of_the_weighted_rows(event):
    options = {"sampler": "hard", "sampling_strategy": 0.5, "pos_label": event}
    model = ensemble("xgboost", **options, **BARE).fit(X, Y, np.where(Y, 1, 3))
    assert_allclose(model.predict_proba(LEVELS)[:, 1], TRUTH / (TRUTH + 3 * (1 - TRUTH)), rtol=0.08)


@CPU_ONLY
def test_hard_rounds_take_the_asked_number_of_mostly_hard_negatives():
    X, y = rare(20_000)
    model = quick(sampler="hard", sampling_strategy=0.2, **BARE).fit(X, y)
    assert len({tuple(rows) for rows in model.estimators_samples_}) == 3
    for rows in model.estimators_samples_:
        assert_array_equal(rows, np.unique(rows))
        assert (y[rows].sum(), (1 - y[rows]).sum()) == (y.sum(), pytest.approx(5 * y.sum(), abs=3))
        assert X[rows[y[rows] == 0], 0].mean() > 0.4
    everything = quick(sampler="hard", sampling_strategy=0.001, **BARE).fit(X, y)
    assert len(everything.estimators_samples_[0]) == len(y)


@CPU_ONLY
def test_a_folds_pilot_never_sees_the_folds_rows(monkeypatch, rng):
    X, y = rare()
    last_rows, train = [], NativeLearner.train

    def record(learner, samples):
        last_rows.extend(to_host(sample.rows).max() for sample in samples)
        return train(learner, samples)

    monkeypatch.setattr(NativeLearner, "train", record)
    splits = [(np.arange(2000), np.arange(2000, 3000))]
    quick(estimator="tree", estimator_params=None, sampler="hard", cv=splits).fit(X, y)
    assert [row < 2000 for row in last_rows] == [False, True]
    on_noise = quick(sampler="hard", sampling_strategy=0.2).fit(X, rng.permutation(y))
    assert on_noise.validation_.roc_auc == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("estimator", ["xgboost", "logistic", "tree"])
def test_costs_as_weights_move_the_cutoff_to_a_half_and_count_once(estimator):
    costs, options = rc.Costs(fp=1, fn=19), {"sampler": None, "n_estimators": 1}
    weighted = ensemble(estimator, class_weight=costs, **options, **BARE).fit(X, Y)
    assert weighted.predict(LEVELS).tolist() == costs.decide(TRUTH).tolist() == [False, False, True]
    both = ensemble(estimator, class_weight=costs, threshold=costs).fit(X, Y)
    assert both.threshold_ == 0.05
    assert_allclose(both.predict_proba(LEVELS)[:, 1], TRUTH, rtol=0.25)  # TRUTH is not quite linear


@pytest.mark.parametrize("estimator", ["xgboost", "tree"])
def test_costs_per_row_as_weights_count_once(estimator):
    costs = rc.Costs(fp=1, fn=np.array([1000, 10, 1])[X[:, 0]])  # the rarest events matter most
    model = ensemble(estimator, class_weight="costs", threshold="cost").fit(X, Y, costs=costs)
    assert model.predict(LEVELS).tolist() == [True, False, False]
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(Y.mean(), rel=0.02)
    with pytest.raises(ValueError, match="count them twice"):
        model.predict(X, costs=costs)
    with pytest.raises(ValueError, match="calibration='prior' cannot undo"):
        model.set_params(calibration="prior").fit(X, Y, costs=costs)


def test_an_objects_own_class_weight_goes_by_the_users_labels():
    y = np.where(Y, "fraud", "ok")
    model = ensemble(LogisticRegression(class_weight={"fraud": 7}), **PRIOR).fit(X, y)
    assert_allclose(model.predict_proba(LEVELS)[:, 0], TRUTH, rtol=0.25)
    assert model.mean_score(LEVELS)[1] > 0.7


@pytest.mark.parametrize(
    ("options", "costs", "message"),
    [
        ({"class_weight": "balanced"}, None, "class_weight must be"),
        ({"class_weight": {"fraud": 2}}, None, "class_weight must be"),
        ({"class_weight": {True: -1}}, None, "class_weight must be"),
        ({"class_weight": "costs"}, None, "costs passed to fit"),
        ({"class_weight": "costs"}, rc.Costs(fp=X[:, 0] - 1), "wrong action costs less"),
        ({"sampler": SMOTE(), "sampling_strategy": 0.5}, None, "set it on the sampler"),
    ],
)
def test_bad_weights_and_samplers_are_refused(options, costs, message):
    with pytest.raises(ValueError, match=message):
        quick(**options).fit(X, Y, costs=costs)


@pytest.mark.parametrize(
    "make",
    [
        lambda: RandomUnderSampler(0.3, random_state=0),
        lambda: RandomOverSampler(0.1),
        lambda: CombinedSampler(SMOTE(0.06), RandomUnderSampler(2.0)),
        lambda: import_module("imblearn.under_sampling").RandomUnderSampler(sampling_strategy=0.5),
    ],
)
def test_a_samplers_rows_are_reported_and_its_ratio_undone(make):
    model = ensemble("xgboost", sampler=make(), **PRIOR).fit(X, Y, sample_weight=np.ones(len(Y)))
    assert_allclose(model.predict_proba(LEVELS)[:, 1], TRUTH, rtol=0.2)
    first, second, _ = model.estimators_samples_
    assert first.tolist() != second.tolist()
    assert Y[first].mean() == pytest.approx(make().fit_resample(X, Y)[1].mean())


@CPU_ONLY
def test_samplers_take_mixed_tables_and_touch_only_training_rows(rng):
    polars, imblearn = pytest.importorskip("polars"), import_module("imblearn.over_sampling")
    frame, labels = mixed()
    for sampler in SMOTE(0.5), imblearn.RandomOverSampler():
        model = quick(sampler=sampler).fit(polars.from_pandas(frame), rng.permutation(labels))
        assert model.validation_.roc_auc == pytest.approx(0.5, abs=0.1)
        assert model.validation_.tp[-1] == (labels == "fraud").sum()
    X, y = rare()
    assert quick(sampler=imblearn.SMOTE()).fit(X, y).validation_.roc_auc > 0.85
    with pytest.raises(ValueError, match="weights cannot follow"):
        quick(sampler=imblearn.SMOTE()).fit(X, y, sample_weight=1 + y)
