import pickle
from copy import deepcopy

import joblib
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import rareclass as rc
from support import BARE, default, mixed, quick, rare

# The checks that the method contradicts, and why.
CONTRADICTED = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{layout}_data" for layout in ("dense", "sparse")],
    "each copy of a repeated row is drawn and put in a fold by itself; a weighted row, only once",
)
TUNED = {
    "check_class_weight_classifiers": "calibration and tuning undo the class weights' tilt",
}


@pytest.mark.filterwarnings(
    "ignore:The event is:UserWarning", "ignore:.*learned nothing:UserWarning"
)
@parametrize_with_checks(
    [
        rc.RareClassEnsemble(random_state=0),
        quick(),
        quick(**BARE),
        quick(estimator="native", **BARE),
    ],
    expected_failed_checks=lambda model: CONTRADICTED | (TUNED if model.calibration else {}),
)
def test_estimator_checks(estimator, check):
    if check.func.__name__ == "check_classifiers_train":  # it wants the likelier label predicted
        estimator = clone(estimator).set_params(threshold=0.5)
    check(estimator)


def test_in_a_pipeline_that_gives_sparse_output():
    X, y = mixed()
    encoder = make_column_transformer(
        (OneHotEncoder(), ["shop", "city"]), (StandardScaler(), ["amount"])
    )
    pipeline = make_pipeline(encoder, default()).fit(X, y)
    assert set(pipeline.predict(X)) == {"fraud", "ok"}
    assert pipeline.score(X, y) > 0.8


def test_grid_search_in_worker_processes():
    X, y = rare()
    params = {"n_estimators": 1, "max_depth": 1}
    grid = {"estimator_params__n_estimators": [1, 20]}
    model = quick(estimator_params=params)
    search = GridSearchCV(model, grid, scoring="average_precision", cv=2, n_jobs=2).fit(X, y)
    assert search.best_estimator_.estimator_params == {"n_estimators": 20, "max_depth": 1}
    assert repr(search.best_estimator_.estimators_[0]) == "Round(20 trees)"
    assert model.estimator_params is params
    assert params == {"n_estimators": 1, "max_depth": 1}


@pytest.mark.parametrize(
    ("estimator", "before", "changes", "after"),
    [
        ("native", None, {"max_depth": 3}, {"max_depth": 3}),
        ("native", {"subsample": 0.5}, {"max_depth": 3}, {"subsample": 0.5, "max_depth": 3}),
        (
            make_pipeline(StandardScaler(), LogisticRegression()),
            None,
            {"logisticregression__C": 0.1},
            {"logisticregression__C": 0.1},
        ),
        (["tree", "logistic"], None, {"tree": {"max_depth": 2}}, {"tree": {"max_depth": 2}}),
        (
            ["native", "logistic"],
            {"native": {"n_estimators": 2}},
            {"native__max_depth": 3, "1__C": 0.1},
            {"native": {"n_estimators": 2, "max_depth": 3}, 1: {"C": 0.1}},
        ),
    ],
)
def test_one_of_the_learners_settings_is_set_by_name(estimator, before, changes, after):
    changes = {f"estimator_params__{name}": value for name, value in changes.items()}
    given = deepcopy(before)
    model = quick(**BARE).set_params(**changes, estimator=estimator, estimator_params=given)
    assert given == before
    for each in model, clone(model), clone(model).set_params(**model.get_params()):
        assert each.estimator_params == after
        assert each.get_params().items() >= changes.items()
    assert not changes.keys() & model.get_params(deep=False).keys()
    assert model.fit(*rare(600)).score(*rare(600)) > 0.6


def test_a_misspelt_setting_is_refused_by_name():
    with pytest.raises(ValueError, match="max_dept'"):
        default(estimator="native").set_params(estimator_params__max_dept=3).fit(*rare())
    model = quick(estimator=["native"], estimator_params=None)
    with pytest.raises(ValueError, match=r"keyed by learner.*not by 'max_depth'"):
        model.set_params(estimator_params__max_depth=3).fit(*rare())
    with pytest.raises(ValueError, match="Invalid parameter 'estimator_param'"):
        default().set_params(estimator_param__max_depth=3)


@pytest.mark.parametrize("estimator", ["native", "logistic"])
def test_selectors_find_the_columns_that_matter(estimator):
    X, y = rare(n_features=6)
    X = X[:, ::-1].copy()
    X[::9, 0] = float("nan")
    model = quick(estimator=estimator, estimator_params=None, **BARE)
    for selector in (
        SelectFromModel(model, threshold=0, max_features=2),
        RFE(model, step=2, n_features_to_select=2),
    ):
        assert selector.fit(X, y).get_support(indices=True).tolist() == [4, 5]
        assert_array_equal(selector.transform(X), X[:, 4:])


def test_groups_reach_fit_through_metadata_routing():
    X, y = rare()
    with config_context(enable_metadata_routing=True):
        model = default(cv=GroupKFold(2)).set_fit_request(groups=True)
        params = {"groups": X[:, 3].round(1)}
        result = cross_validate(model, X, y, cv=GroupKFold(2), params=params, scoring="roc_auc")
    assert result["test_score"].min() > 0.85


def test_clone_pickle_and_joblib(tmp_path):
    X, y = mixed()
    model = default().fit(X, y)
    expected = model.predict_proba(X)
    model.estimators_[0].predict_proba(X)  # compiled scorers must not get in the way
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for copy in clone(model).fit(X, y), pickle.loads(pickle.dumps(model)), mapped:
        assert_array_equal(copy.predict_proba(X), expected)
        assert_array_equal(copy.estimators_samples_, model.estimators_samples_)
