"""The native booster against XGBoost, and against itself on every device and instruction set."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from packaging.version import Version
from scipy.special import expit

import rareclass as rc
from rareclass import _kernels
from rareclass._backend import select_backend
from rareclass._core.arrays import move
from rareclass._learners import Offsets, RoundContext, Sample, choose_learners
from rareclass._packed.forest import DTYPES
from rareclass._tables.wrap_table import as_table
from support import BARE, CPU_ONLY, mixed, plain_schema, quick, rare

pytestmark = pytest.mark.devices


def native(trees=None, **options):
    return quick(trees, estimator="native", **options)


def train_one(estimator, params, X, y, weights, offsets, device="auto"):
    """One round on all rows, with the margin offsets that `fit` sets only for hard sampling."""
    with select_backend(device) as backend:
        table, xp = as_table(X), backend.xp
        rows, is_event = xp.arange(len(y)), move(y, xp)
        reference = Sample(table, rows, is_event, xp.ones(len(y), np.int64))
        setting = RoundContext(backend, plain_schema(table), reference)
        weights = move(weights, xp)
        undo = None if offsets is None else Offsets(-1.0, move(offsets, xp), weights)
        (recipe,) = choose_learners(estimator, params, backend.device, is_hard=False)
        (forest,) = recipe(setting).train([Sample(table, rows, is_event, weights, 0, undo)])
        return forest


def assert_same_tree(ours, theirs, roots):
    """Up to the numbering of nodes, and which side of a categorical split is listed."""

    def codes(forest, node):
        end = forest.set_size[: node + 1].sum()
        return set(forest.categories[end - forest.set_size[node] : end].tolist())

    def compare(a, b):
        assert ours.feature[a] == theirs.feature[b]
        assert ours.cover[a] == pytest.approx(theirs.cover[b], rel=1e-4)
        if ours.feature[a] < 0:
            assert ours.value[a] == pytest.approx(theirs.value[b], abs=1e-4)
            return
        assert ours.gain[a] == pytest.approx(theirs.gain[b], rel=1e-3, abs=1e-3)
        n_categories = ours.n_categories[ours.feature[a]]
        mirrored = codes(ours, a) != codes(theirs, b)
        if mirrored:
            assert codes(ours, a) == set(range(n_categories)) - codes(theirs, b)
        elif ours.value[a] < 1e38:  # past the last cut, XGBoost has its own large number
            assert ours.value[a] == theirs.value[b]
        assert ours.missing_right[a] == theirs.missing_right[b] ^ mirrored
        for side in 0, 1:
            compare(roots[0] + ours.left[a] + side, roots[1] + theirs.left[b] + (side ^ mirrored))

    compare(*roots)


@pytest.mark.parametrize("seed", range(6))
def test_the_trees_are_xgboosts(isa, seed):
    # Few distinct values give both the same cuts; random weights and large leaves avoid ties.
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(-15, 15, (700, 4)) / 4).add_prefix("x")
    X["few"], X["many"] = rng.choice(list("abc"), 700), rng.integers(20, size=700).astype(str)
    risk = X["x0"] * X["x1"] / 4 + (X["few"] == "b") + X["many"].astype(int) % 3 - 2
    X = X.mask(rng.random(X.shape) < [0, 0.1, 0.3, 0, 0.1, 0.1])
    y = rng.random(700) < expit(risk + X["x2"].isna()).to_numpy()
    if Version(pytest.importorskip("xgboost").__version__) >= Version("3.5"):
        X = X.drop(columns=["few", "many"])  # it orders and compares categories in a new way
    params = {"n_estimators": 5, "max_depth": 4, "colsample_bynode": 1, "learning_rate": 0.3}
    params |= {"min_child_weight": 4 + seed, "reg_lambda": seed % 3 * 2, "gamma": seed % 2 * 1.5}
    if seed % 2:  # on columns with no missing values, which the native booster leaves freer
        params["monotone_constraints"] = {"x0": 1, "x3": -1}
    data = X, y, rng.uniform(0.5, 1.5, 700), rng.normal(size=700) if seed > 2 else None

    ours, theirs = train_one("native", params, *data), train_one("xgboost", params, *data, "cpu")
    assert_array_equal(ours.nodes_per_tree, theirs.nodes_per_tree)
    assert ours.nodes_per_tree.min() > 5
    for root in np.cumsum(ours.nodes_per_tree) - ours.nodes_per_tree:
        assert_same_tree(ours, theirs, (root, root))


def assert_same_forest(model, other):
    for name in DTYPES:
        found, expected = (getattr(m._fitted().predictor.groups[0], name) for m in (model, other))
        assert_array_equal(found, expected, strict=True, err_msg=name)


@settings(max_examples=12)
@given(
    seed=st.integers(0, 99),
    n_rows=st.sampled_from([9, 65, 400]),
    n_numeric=st.sampled_from([0, 1, 17, 33, 140]),
    n_levels=st.sampled_from([1, 3, 4, 8, 90]),
    trees=st.fixed_dictionaries(
        {
            "max_depth": st.sampled_from([1, 3, 20]),
            "max_bin": st.sampled_from([2, 64, 100, 1024]),
            "subsample": st.sampled_from([0.5, 1]),
            "colsample_bynode": st.sampled_from([0, 0.5, 1]),
            "reg_lambda": st.sampled_from([0, 1]),
            "min_child_weight": st.sampled_from([0, 1]),
        }
    ),
)
@pytest.mark.filterwarnings("ignore:.*learned nothing", "ignore:.*too rare to learn")
def test_one_seed_gives_one_model_everywhere(isa, seed, n_rows, n_numeric, n_levels, trees):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, n_numeric))).add_prefix("x")
    X["c"] = rng.integers(n_levels, size=n_rows).astype(str)
    X, y = X.mask(rng.random(X.shape) < 0.1), np.arange(n_rows) % 4 == 0
    options = {"n_estimators": 3, "random_state": seed, **BARE}
    model = native(trees | {"n_estimators": 3}, n_jobs=2, **options).fit(X, y)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RARECLASS_ISA", "baseline")
        patch.setattr("rareclass._backend.cpu_booster._STAGE_WORK", 1)
        patch.setattr("rareclass._fit.training.train._BATCH_VALUES", 1)
        plain = native(trees | {"n_estimators": 3}, n_jobs=1, device="cpu", **options).fit(X, y)
    assert_same_forest(model, plain)


def wavy(rng, n_rows, n_numeric):
    X = pd.DataFrame(rng.normal(size=(n_rows, n_numeric))).add_prefix("x")
    X["c"] = rng.integers(12, size=n_rows).astype(str)
    risk = np.sin(3 * X["x0"]) + X["x0"] + X[f"x{n_numeric - 1}"] + X["c"].isin(["3", "7"]) - 2
    return X.mask(rng.random(X.shape) < 0.05), rng.random(n_rows) < expit(risk)


@pytest.mark.sanitized
@pytest.mark.devices("emulated", "gpu")
@pytest.mark.parametrize(
    ("n_rows", "n_numeric", "trees"),
    [
        (20_000, 3, {"max_depth": 5, "subsample": 0.8}),  # many tiles in a node
        (4000, 2, {"max_depth": 12, "max_bin": 4, "min_child_weight": 9}),  # deep large nodes
        (4000, 70, {"max_depth": 3, "colsample_bynode": 1}),  # more than a block holds at once
        (9000, 1, {"max_depth": 3, "max_bin": 256, "monotone_constraints": [1]}),  # wide bins
    ],
)
def test_large_nodes_grow_on_a_gpu_as_on_the_cpu(monkeypatch, rng, n_rows, n_numeric, trees):
    monkeypatch.setattr("rareclass._backend.cuda_booster._HELD_NODES", 300)
    # So that each block takes several tiles in turn, on a GPU of any size.
    monkeypatch.setattr("rareclass._backend.cuda_booster._most_blocks", lambda cupy: 3)
    X, y = wavy(rng, n_rows, n_numeric)
    options = {"n_estimators": 2, "sampling_strategy": 0.5, **BARE}
    trees = trees | {"n_estimators": 3}
    model, on_cpu = (native(trees, device=each, **options).fit(X, y) for each in ("cuda", "cpu"))
    assert len(on_cpu.estimators_samples_[0]) > n_rows / 2
    assert_same_forest(model, on_cpu)


@CPU_ONLY
@pytest.mark.parametrize(("n_rounds", "n_threads"), [(1, 2), (1, 5), (2, 7)])
@pytest.mark.parametrize(
    "trees", [{"subsample": 0.7}, {"max_bin": 300, "monotone_constraints": [1]}]
)
def test_threads_that_share_a_round_grow_the_same_trees(
    monkeypatch, rng, n_rounds, n_threads, trees
):
    monkeypatch.setattr("rareclass._backend.cpu_booster._MIN_SHARE_ROWS", 100)
    monkeypatch.setattr("rareclass._backend.cpu_booster._MIN_SHARE_VALUES", 100)
    X, y = wavy(rng, 12_001, 5)
    trees = trees | {"n_estimators": 3, "max_depth": 5}
    alone = native(trees, n_estimators=n_rounds, n_jobs=1, **BARE).fit(X, y)
    with mock.patch.object(_kernels, "Booster", wraps=_kernels.Booster) as started:
        shared = native(trees, n_estimators=n_rounds, n_jobs=n_threads, **BARE).fit(X, y)
    assert [call.args[-1] for call in started.call_args_list] == [n_threads // n_rounds] * n_rounds
    assert_same_forest(shared, alone)


def test_a_default_fit_is_the_cpus_and_converts_to_xgboost(monkeypatch):
    monkeypatch.setattr("rareclass._backend.cuda_booster._HELD_NODES", 1000)
    X, y = mixed()
    weights = 1 + np.arange(len(y)) % 4
    model, on_cpu = (native(device=device).fit(X, y, weights) for device in ("auto", "cpu"))
    assert_same_forest(model, on_cpu)
    assert model.threshold_ == pytest.approx(on_cpu.threshold_, rel=1e-6)
    assert model.validation_.roc_auc > 0.75

    xgb = pytest.importorskip("xgboost")
    for member in model.estimators_:
        booster, p = member.to_xgboost(), member.predict_proba(X)[:, 0]
        matrix = xgb.DMatrix(member.encode(X), feature_types=booster.feature_types)
        assert_allclose(booster.predict(matrix), p, rtol=0, atol=1e-6)
        assert_allclose(expit(booster.predict(matrix, pred_contribs=True).sum(1)), p, atol=1e-5)


def test_sampling_rows_and_features(rng):
    X, y = rng.normal(size=(1000, 8)), np.arange(1000) % 2
    X[:, 5] += 3 * y
    stumps = {"n_estimators": 200, "max_depth": 1, "learning_rate": 0}
    trees = stumps | {"subsample": 0.3, "colsample_bynode": 0.25}
    forest = native(trees, n_estimators=1, **BARE).fit(X, y)._fitted().predictor.groups[0]
    roots = np.cumsum(forest.nodes_per_tree) - forest.nodes_per_tree
    assert forest.cover[roots].mean() == pytest.approx(0.3 * 250, rel=0.02)
    assert forest.cover[roots].std() == pytest.approx(np.sqrt(1000 * 0.3 * 0.7) / 4, rel=0.2)
    assert 35 < (forest.feature[roots] == 5).sum() < 65  # it wins whenever it is sampled


@CPU_ONLY
@pytest.mark.parametrize(("n_rows", "n_features"), [(1_000_000, 4), (3000, 2000)])
def test_large_and_wide_rounds_fit_as_xgboosts_do(n_rows, n_features):
    X, y = rare(n_rows, n_features)
    trees = {"colsample_bynode": 1, "n_estimators": 8}
    options = {"sampler": None, "n_estimators": 1, **BARE}
    ours, theirs = (make(trees, **options).fit(X, y).mean_score(X) for make in (native, quick))
    losses = [-np.log(np.where(y, p, 1 - p)).mean() for p in (ours, theirs)]
    assert losses[0] == pytest.approx(losses[1], rel=0.04)  # their cuts differ


def test_the_most_categories_fit_beside_numbers(rng):
    X = pd.DataFrame({name: rng.permutation(8192) % 4096 for name in "ab"}).astype(str)
    X["x"], y = rng.normal(size=8192), X["b"].isin(["7", "4095", "999"])
    trees = {"n_estimators": 2, "colsample_bynode": 1, "learning_rate": 1}
    assert native(trees, n_estimators=1, **BARE).fit(X, y).predict(X)[y].all()


def test_extreme_values_and_missingness_alone_can_be_split():
    x = np.repeat([-np.inf, 0, np.inf, np.nan], 30)[:, None]
    for chosen in range(4):
        y = np.arange(120) // 30 == chosen
        assert_array_equal(native(n_estimators=1, sampler=None, **BARE).fit(x, y).predict(x), y)


@pytest.mark.parametrize(
    "trees",
    [
        *({"reg_alpha": 1}, {"device": "cpu"}, {"max_depth": 0}, {"max_bin": 5000}),
        *({"subsample": 0}, {"gamma": np.nan}, {"n_estimators": 1.5}, {"reg_lambda": "1"}),
    ],
)
def test_other_settings_are_refused_by_name(trees):
    with pytest.raises(ValueError, match=f"estimator_params.*{next(iter(trees))}"):
        native(trees).fit(*rare(500))


def test_a_round_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("rareclass._learners.native.MAX_ROWS", 400)
    with pytest.raises(ValueError, match="500 rows"):
        native(sampler=None).fit(*rare(500))


@CPU_ONLY
def test_the_defaults_learn_from_three_positives_and_save(tmp_path):
    X, y = np.arange(300.0)[:, None], np.arange(300) >= 297
    rc.RareClassEnsemble("native", random_state=0).fit(X, y).save(tmp_path / "model")
    model = rc.load(tmp_path / "model")
    assert (model.estimator, model.predict([[0], [299]]).tolist()) == ("native", [False, True])
