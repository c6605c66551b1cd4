import pickle

import joblib
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from support import BARE, mixed, quick, rare

# The checks that the method contradicts, and why.
CONTRADICTED = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{layout}_data" for layout in ("dense", "sparse")],
    "each copy of a repeated row is drawn and put in a fold by itself; a weighted row, only once",
)
TUNED = {
    "check_classifiers_train": "predict follows the tuned threshold, not the larger probability",
    "check_class_weight_classifiers": "calibration and tuning undo the class weights' tilt",
}


@pytest.mark.filterwarnings(
    "ignore:The event is:UserWarning", "ignore:.*learned nothing:UserWarning"
)
@parametrize_with_checks(
    [quick(), quick(**BARE), quick(estimator="native", **BARE)],
    expected_failed_checks=lambda model: CONTRADICTED | (TUNED if model.calibration else {}),
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_that_gives_sparse_output():
    X, y = mixed()
    encoder = make_column_transformer(
        (OneHotEncoder(), ["shop", "city"]), (StandardScaler(), ["amount"])
    )
    pipeline = make_pipeline(encoder, quick()).fit(X, y)
    assert set(pipeline.predict(X)) == {"fraud", "ok"}
    assert pipeline.score(X, y) > 0.8


def test_grid_search_in_worker_processes():
    X, y = rare()
    grid = {"estimator_params": [{"n_estimators": 1, "max_depth": 1}, {"n_estimators": 20}]}
    search = GridSearchCV(quick(), grid, scoring="average_precision", cv=2, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"estimator_params": {"n_estimators": 20}}


def test_groups_reach_fit_through_metadata_routing():
    X, y = rare()
    with config_context(enable_metadata_routing=True):
        model = quick(cv=GroupKFold(2)).set_fit_request(groups=True)
        params = {"groups": X[:, 3].round(1)}
        result = cross_validate(model, X, y, cv=GroupKFold(2), params=params, scoring="roc_auc")
    assert result["test_score"].min() > 0.85


def test_clone_pickle_and_joblib(tmp_path):
    X, y = mixed()
    model = quick().fit(X, y)
    expected = model.predict_proba(X)
    model.estimators_[0].predict_proba(X)  # compiled scorers must not get in the way
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for copy in clone(model).fit(X, y), pickle.loads(pickle.dumps(model)), mapped:
        assert_array_equal(copy.predict_proba(X), expected)
        assert_array_equal(copy.estimators_samples_, model.estimators_samples_)
