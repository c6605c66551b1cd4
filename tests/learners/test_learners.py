"""Named learners, classifier objects and lists, against the same models fitted by hand."""

import subprocess
import sys
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import rareclass as rc
from rareclass._learners import classic
from support import BARE, CPU_ONLY, mixed, rare

pytestmark = pytest.mark.devices

(X, Y), (FRAME, LABELS) = rare(4000), mixed(4000)
ONE = {"sampler": None, "n_estimators": 1, "random_state": 0, **BARE}


def small(estimator, **options):
    return rc.RareClassEnsemble(
        estimator, **{"n_estimators": 3, "cv": 3, "random_state": 0} | options
    )


def xgboost(**params):
    return import_module("xgboost").XGBClassifier(**{"n_estimators": 10, "max_depth": 3} | params)


def lightgbm(**params):
    return import_module("lightgbm").LGBMClassifier(n_estimators=10, verbose=-1, **params)


def pipeline():
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    text = OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(
        make_column_transformer((numbers, ["amount"]), (text, ["shop", "city"])),
        LogisticRegression(),
    )


def logistic_loss(y, margin):
    return expit(margin) - y, expit(margin) * expit(-margin)


LEARNERS = {
    "logistic": (lambda: "logistic", "linear"),
    "forest": (lambda: "forest", "fused"),
    "tree": (lambda: "tree", "fused"),
    "list": (lambda: ["logistic", "tree"], "linear, fused"),
    "XGBoost": (xgboost, "fused"),
    "own loss": (lambda: xgboost(objective=logistic_loss), "fused"),
    "dropout": (lambda: xgboost(booster="dart"), "objects"),
    "LightGBM": (lightgbm, "objects"),
    "random forest": (lambda: RandomForestClassifier(10, max_depth=6), "fused"),
    "histogram boosting": (lambda: HistGradientBoostingClassifier(max_iter=10), "objects"),
    "no weights": (lambda: make_pipeline(*pipeline()[:-1], KNeighborsClassifier(25)), "objects"),
    "no missing values": (GaussianNB, "objects"),
    "pipeline": (pipeline, "objects"),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_takes_a_mixed_table_with_weights(name):
    make, engine = LEARNERS[name]
    X = FRAME.drop(columns=["opened", "seen", "wait"] if name == "no missing values" else [])
    model = small(make()).fit(X, LABELS, sample_weight=1 + np.arange(len(X)) % 3)
    assert model.engine_.startswith(engine)
    assert model.validation_.roc_auc > 0.7
    p = model.predict_proba(X)
    assert p[:, 0].mean() == pytest.approx((LABELS == "fraud").mean(), rel=0.25)
    each = [member.predict_proba(X)[:, 0] for member in model.estimators_]
    assert len(each) == len(model.estimators_samples_) == 3 * (1 + (name == "list"))
    assert_allclose(np.mean(each, axis=0), model.mean_score(X), atol=2e-7)

    rows = (X["shop"] == "g").to_numpy()
    batch = X[rows][X.columns[::-1]].assign(
        shop=lambda frame: frame["shop"].cat.remove_unused_categories()
    )
    assert_allclose(model.predict_proba(batch), p[rows], atol=1e-6)
    assert model.predict_proba(X[:0]).shape == (0, 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda: LogisticRegression(C=0.1),
        lambda: DecisionTreeClassifier(max_depth=7, random_state=1),
        lambda: RandomForestClassifier(20, random_state=1),
        lambda: xgboost(objective=logistic_loss, tree_method="approx", device="cpu"),
        lambda: xgboost(tree_method="exact", gamma=2, device="cpu"),
        lambda: make_pipeline(StandardScaler(), GaussianNB()),
        lightgbm,
    ],
)
def test_one_round_on_all_rows_is_the_classifier_itself(make):
    X_32, X_new = X.astype(np.float32), rare(500, seed=1)[0].astype(np.float32)
    expected = make().fit(X_32.astype(float), Y).predict_proba(X_new.astype(float))
    found = rc.RareClassEnsemble(make(), **ONE).fit(X_32, Y).predict_proba(X_new)
    assert_allclose(found, expected, atol=2e-6)


@pytest.mark.parametrize("estimator", ["forest", "tree", RandomForestClassifier(5, random_state=0)])
@pytest.mark.parametrize("columns", [slice(None), slice(0, 3)])
def test_packed_trees_agree_with_scikit_learn_on_their_own_input(
    isa, monkeypatch, estimator, columns
):
    seen = []
    for kind in RandomForestClassifier, DecisionTreeClassifier:

        def fit(model, X, y, *rest, fit=kind.fit, **options):
            fit(model, X, y, *rest, **options)
            seen.append(model.predict_proba(X)[:, 1])  # a forest ends after its trees
            return model

        monkeypatch.setattr(kind, "fit", fit)
    X = FRAME.iloc[:, columns]
    model = rc.RareClassEnsemble(estimator, n_jobs=1, **ONE).fit(X, LABELS)
    assert_allclose(model.mean_score(X), seen[-1], atol=1e-6)
    (member,) = model.estimators_
    assert_allclose(member.to_xgboost().inplace_predict(member.encode(X)), seen[-1], atol=1e-6)


def test_logistic_imputes_encodes_and_scales_inside_each_round():
    X = FRAME[["amount", "items", "shop"]].astype({"amount": "float32", "items": "float32"})
    model = small("logistic", estimator_params={"tol": 1e-9}, **BARE).fit(X, LABELS)
    for member, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        numbers = X[["amount", "items"]].astype(float)
        filled = numbers.fillna(numbers.iloc[rows].mean())
        scaled = (filled - filled.iloc[rows].mean()) / filled.iloc[rows].std(ddof=0)
        matrix = np.c_[scaled, numbers.isna(), pd.get_dummies(X["shop"], dummy_na=True)].astype(
            float
        )
        by_hand = LogisticRegression(tol=1e-9).fit(matrix[rows], LABELS[rows] == "fraud")
        assert_allclose(
            member.predict_proba(X)[:, 0], by_hand.predict_proba(matrix)[:, 1], atol=1e-5
        )
    extremes = X[:3].assign(amount=[np.inf, -np.inf, np.nan], items=1, shop="unseen")
    assert np.ptp(model.mean_score(extremes)) == 0


@pytest.mark.parametrize(("classifier", "engine"), [(SVC(), "objects"), (LinearSVC(), "linear")])
def test_margins_alone_are_enough_but_have_no_closed_form(classifier, engine):
    model = small(classifier).fit(X, Y)
    assert model.engine_ == engine
    assert model.validation_.roc_auc > 0.88
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(Y.mean(), rel=0.15)
    with pytest.raises(ValueError, match="calibration='prior' cannot undo"):
        small(classifier, calibration="prior").fit(X, Y)


class Recorder(BaseEstimator):
    """Takes no weights, and keeps what it was given."""

    def fit(self, X, y):
        self.X_, self.y_ = X, y
        return self

    def predict(self, X):
        return np.zeros(len(X))


@CPU_ONLY
def test_categories_reach_an_object_as_categories_from_any_library():
    polars = pytest.importorskip("polars")
    for X in FRAME, polars.from_pandas(FRAME):
        given = small(Recorder(), **BARE).fit(X, LABELS).estimators_[0].classifier_.X_
        assert given.columns.tolist() == FRAME.columns.tolist()
        assert given["shop"].cat.categories.tolist() == list("abcdefgh")
        assert given["city"].dtype == "category"


def test_a_learner_without_weights_gets_rows_in_proportion_to_them():
    weights = np.where(np.arange(len(Y)) % 2, 3, 1)
    model = small(Recorder(), sampler=None, class_weight={1: 4}, **BARE)
    recorder = model.fit(np.arange(len(Y))[:, None], Y, weights).estimators_[0].classifier_
    is_odd, y = recorder.X_[:, 0] % 2, recorder.y_
    assert is_odd[y == 0].mean() == pytest.approx(0.75, abs=0.01)
    assert y.sum() / (1 - y).sum() == pytest.approx(4 * Y.sum() / (1 - Y).sum(), rel=0.01)


def test_a_model_centric_ensemble_is_the_mean_of_its_members():
    members, params = (
        ["logistic", "tree", GaussianNB()],
        {"logistic": {"C": 0.01}, 1: {"max_depth": 2}},
    )
    together = rc.RareClassEnsemble(members, estimator_params=params, **ONE).fit(X, Y)
    apart = [
        rc.RareClassEnsemble(member, estimator_params=own, **ONE).fit(X, Y).mean_score(X)
        for member, own in zip(members, [*params.values(), None], strict=True)
    ]
    assert_allclose(together.mean_score(X), np.mean(apart, axis=0), atol=1e-7)
    assert len(np.unique(apart[1])) <= 4


@pytest.mark.parametrize(
    ("estimator", "params", "message"),
    [
        (LogisticRegression, None, "estimator must be"),
        (StandardScaler(), None, "estimator must be"),
        ([], None, "empty list"),
        (["tree"], {"max_depth": 2}, "keyed by learner"),
        ("forest", {"class_weight": "balanced"}, "the ensemble's class_weight"),
        ("logistic", {"device": "cuda:7"}, "device"),
    ],
)
def test_bad_learners_are_refused(estimator, params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        small(estimator, estimator_params=params).fit(X, Y)


@pytest.mark.devices("emulated")
def test_on_a_gpu_cuml_trains_and_no_rows_reach_the_host(monkeypatch):
    from emulator import cuml, cupy, machine

    X, y = rare(30_000)
    data, labels = cupy.asarray(X), cupy.asarray(y)
    learners = [
        *classic.DEFAULTS,
        cuml.LogisticRegression(),
        cuml.RandomForestClassifier(n_estimators=3, max_depth=3),
    ]
    params = {"forest": {"n_estimators": 3, "max_depth": 3}}
    machine.reset()
    model = small(learners, estimator_params=params, n_estimators=1, **BARE).fit(data, labels)
    assert rc.sweep(labels, model.mean_score(data)).roc_auc > 0.9
    assert machine.log.trained_on == ["cuml"] * 5
    assert max(machine.log.downloads) <= 8192

    monkeypatch.setitem(sys.modules, "cuml", None)
    with pytest.raises(ImportError, match="needs cuML"):
        small("tree").fit(data, labels)
    assert small("tree", estimator_params={"device": "cpu"}).fit(data, labels).device_ == "cuda:0"


def test_every_named_learner_opens_without_skops_xgboost_or_a_gpu(tmp_path):
    params = {"xgboost": {"n_estimators": 3}, "native": {"n_estimators": 2}, 3: {"n_estimators": 2}}
    names = ["xgboost", "native", "logistic", "forest", "tree"]
    model = small(names, estimator_params=params, class_weight={"fraud": 2}, n_estimators=2, **BARE)
    model.fit(FRAME[:800], LABELS[:800]).save(tmp_path / "model")
    assert rc.load(tmp_path / "model").get_params() == model.get_params()
    FRAME.to_parquet(tmp_path / "rows")
    code = """if True:
        import sys
        sys.modules.update(cupy=None, cuml=None, skops=None, xgboost=None)
        import numpy, pandas, rareclass
        numpy.save("p.npy", rareclass.load("model").predict_proba(pandas.read_parquet("rows")))
    """
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert_allclose(np.load(tmp_path / "p.npy"), model.predict_proba(FRAME), atol=1e-7)


@CPU_ONLY
@pytest.mark.parametrize("make", [GaussianNB, pipeline, lightgbm, SVC])
def test_objects_load_only_once_their_types_are_trusted(tmp_path, make):
    model = small(make()).fit(FRAME, LABELS)
    model.save(tmp_path / "model")
    for trusted in (), ["builtins.print"], True:
        with pytest.raises(rc.ModelFileError, match=f"trusted=.*{type(make()).__name__}") as caught:
            rc.load(tmp_path / "model", trusted=trusted)
    names = str(caught.value).split("trusted=")[1].split("'")[1::2]
    loaded = rc.load(tmp_path / "model", trusted=names)
    assert_array_equal(loaded.predict_proba(FRAME), model.predict_proba(FRAME))
    with pytest.raises(ValueError, match="<unsaved"):
        clone(loaded).fit(FRAME, LABELS)


@CPU_ONLY
def test_an_object_that_needs_pickle_is_refused(tmp_path):
    model = small(make_pipeline(FunctionTransformer(lambda X: X), GaussianNB()), **BARE).fit(X, Y)
    with pytest.raises(TypeError, match="Pipeline cannot be saved without pickle"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
