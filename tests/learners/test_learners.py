"""Named learners, classifier objects and lists, against the same models fitted by hand."""

import pickle
import subprocess
import sys
from dataclasses import replace
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from packaging.version import Version
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import rareclass as rc
from rareclass._learners import classic, objects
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


def dropout():
    """From XGBoost 3.3, plain trees take a rate, and naming the booster is deprecated."""
    is_named = Version(import_module("xgboost").__version__) < Version("3.3")
    return xgboost(rate_drop=0.1, booster="dart" if is_named else None)


def lightgbm(**params):
    return import_module("lightgbm").LGBMClassifier(n_estimators=10, verbose=-1, **params)


def pipeline():
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    text = OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(
        make_column_transformer((numbers, ["amount"]), (text, ["shop", "city"])),
        LogisticRegression(),
    )


def reloaded(model, folder):
    """Trusting whatever types the file names."""
    model.save(folder / "model")
    with pytest.raises(rc.ModelFileError, match="trusted=") as caught:
        rc.load(folder / "model")
    return rc.load(
        folder / "model", trusted=str(caught.value).split("trusted=")[1].split("'")[1::2]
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
    "dropout": (dropout, "objects"),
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
        lambda: LogisticRegression(fit_intercept=False),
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
    params = {"device": "cpu"} if isinstance(estimator, str) else None  # cuML has its own fit
    seen = []
    for kind in RandomForestClassifier, DecisionTreeClassifier:

        def fit(model, X, y, *rest, fit=kind.fit, **options):
            fit(model, X, y, *rest, **options)
            seen.append(model.predict_proba(X)[:, 1])  # a forest ends after its trees
            return model

        monkeypatch.setattr(kind, "fit", fit)
    X = FRAME.iloc[:, columns]
    model = rc.RareClassEnsemble(estimator, estimator_params=params, n_jobs=1, **ONE)
    model.fit(X, LABELS)
    assert_allclose(model.mean_score(X), seen[-1], atol=1e-6)
    (member,) = model.estimators_
    assert_allclose(member.to_xgboost().inplace_predict(member.encode(X)), seen[-1], atol=1e-6)


@CPU_ONLY
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, RandomForestClassifier])
def test_trees_that_split_on_sets_of_categories_predict_as_themselves(rng, kind):
    if "categorical_features" not in kind().get_params():
        pytest.skip("needs scikit-learn 1.10")
    codes = rng.integers(12, size=(2000, 1)).astype(np.float32)
    y = rng.random(2000) < np.where(codes[:, 0] % 3, 0.02, 0.4)
    classifier = kind(categorical_features=[0], max_depth=2, random_state=0)
    found = rc.RareClassEnsemble(classifier, **ONE).fit(codes, y).predict_proba(codes)
    assert_allclose(found, classifier.fit(codes, y).predict_proba(codes), atol=1e-6)


@pytest.mark.parametrize("wrong_round", [0, 2])
def test_one_round_that_packs_wrongly_keeps_all_as_objects(monkeypatch, wrong_round):
    def fit():
        return small(DecisionTreeClassifier(max_depth=3), **BARE).fit(X, Y)

    packed = fit()
    converted, convert = [], objects.from_trees

    def misread(*arguments):
        converted.append(forest := convert(*arguments))
        is_wrong = len(converted) == wrong_round + 1
        return replace(forest, value=forest.value / 2) if is_wrong else forest

    monkeypatch.setattr(objects, "from_trees", misread)
    kept = fit()
    assert (packed.engine_.split()[0], kept.engine_) == ("fused", "objects")
    assert_allclose(kept.mean_score(X), packed.mean_score(X), atol=1e-6)


@pytest.mark.sanitized
@pytest.mark.parametrize("n_rounds", [1, 9])
def test_a_linear_score_has_the_same_bits_in_any_batch_and_on_any_device(
    isa, monkeypatch, rng, n_rounds
):
    far = 1e6 + rng.normal(size=(700, 40))  # whose terms cancel, which lays rounding bare
    y = far[:, :9].sum(axis=1) > 9e6 + 4
    far[rng.integers(700, size=60), rng.integers(30, 40, size=60)] = np.nan
    model = small("logistic", n_estimators=n_rounds, estimator_params={"device": "cpu"}, **BARE)
    scores = model.fit(far, y).mean_score(far)
    assert len(np.unique(scores)) > 500
    assert_array_equal([model.mean_score(row[None])[0] for row in far[:200]], scores[:200])
    assert_array_equal(model.mean_score(np.asfortranarray(far)), scores)
    monkeypatch.setenv("RARECLASS_ISA", "baseline")
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).set_params(device="cpu").mean_score(far), scores
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("logistic", {"C": 0.01}),
        ("forest", {"criterion": "log_loss", "max_samples": 30, "max_leaf_nodes": None}),
        ("tree", {"max_features": None}),
    ],
)
def test_settings_mean_the_same_on_every_device_and_raise_no_warning(name, params):
    X, y = rare(900, n_features=9)  # for rounds of under 128 rows
    here, on_cpu = (
        small(name, estimator_params=params | device, **BARE).fit(X, y)
        for device in ({}, {"device": "cpu"})
    )
    assert np.abs(here.mean_score(X) - on_cpu.mean_score(X)).mean() < 0.1
    if name == "logistic":
        assert here.mean_score(X).std() < 0.1  # which only so strong a penalty gives


@pytest.mark.devices("emulated", "gpu")
def test_cuml_is_told_to_try_every_feature():
    params = classic.read_params("forest", {"max_features": None}, "cuda:0")
    assert classic.build("forest", params, seed=0, n_threads=1, n_rows=500).max_features is None


@CPU_ONLY
@pytest.mark.parametrize(
    "names", [['a"b', "c:d,e", "[f]{g}", "h\n"], ["a b", "a_b", "a<b", ""], ["é", "東京", "x", "y"]]
)
@pytest.mark.parametrize(
    "make", [lightgbm, lambda: VotingClassifier([("a", lightgbm())], voting="soft")]
)
def test_lightgbm_takes_any_column_name(tmp_path, names, make):
    frame = pd.DataFrame(X, columns=names)
    model = small(make(), **BARE).fit(frame, Y)
    assert_array_equal(model.mean_score(frame), small(make(), **BARE).fit(X, Y).mean_score(X))
    assert_array_equal(reloaded(model, tmp_path).mean_score(frame), model.mean_score(frame))


@CPU_ONLY
@pytest.mark.parametrize(
    "make",
    [
        lambda: ("xgboost", {"monotone_constraints": (0, 1, 0), "n_estimators": 20}),
        lambda: ("xgboost", {"monotone_constraints": "(0,1,0)", "n_estimators": 20}),
        lambda: (xgboost(), {"monotone_constraints": {"x": 1}}),
        lambda: (lightgbm(), {"monotone_constraints": [0, 1, 0]}),
        lambda: (HistGradientBoostingClassifier(max_iter=10), {"monotonic_cst": {"x": 1}}),
    ],
)
def test_constraints_follow_their_columns_past_one_that_gives_other_features(rng, make):
    when = pd.to_datetime(rng.integers(10**7, size=3000), unit="s")
    frame = pd.DataFrame({"when": when, "x": rng.normal(size=3000), "z": rng.normal(size=3000)})
    risk = 2 * (when.hour < 6) + 2 * (when.day_of_week == 6) + np.sin(3 * frame["x"]) + frame["x"]
    estimator, params = make()
    model = small(estimator, estimator_params=params, **BARE)
    model.fit(frame, rng.random(3000) < expit(risk - 4))
    assert model.estimators_[0].encode(frame).shape[1] > 3
    steps = np.diff(model.mean_score(frame.iloc[[0] * 60].assign(x=np.linspace(-3, 3, 60))))
    assert steps.min() >= 0 < steps.max()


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
        model = small(Recorder(), **BARE).fit(X, LABELS)
        given = model.estimators_[0].classifier_.X_
        assert given.columns.tolist() == model._fitted().predictor.schema.output_names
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
        with pytest.raises(rc.ModelFileError, match=f"trusted=.*{type(make()).__name__}"):
            rc.load(tmp_path / "model", trusted=trusted)
    loaded = reloaded(model, tmp_path)
    assert_array_equal(loaded.predict_proba(FRAME), model.predict_proba(FRAME))
    with pytest.raises(ValueError, match="<unsaved"):
        clone(loaded).fit(FRAME, LABELS)


@CPU_ONLY
def test_an_object_that_needs_pickle_is_refused(tmp_path):
    model = small(make_pipeline(FunctionTransformer(lambda X: X), GaussianNB()), **BARE).fit(X, Y)
    with pytest.raises(TypeError, match="Pipeline cannot be saved without pickle"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
