"""The method: rounds, cross-fitting, thresholds and weights."""

import io
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, KFold, RepeatedStratifiedKFold, TimeSeriesSplit

import rareclass as rc
from rareclass._core import progress
from rareclass._core.arrays import to_host
from rareclass._learners.native import NativeLearner
from rareclass._learners.xgboost_rounds import XGBoostLearner
from support import BARE, CPU_ONLY, default, polars_series, quick, rare, separable

pytestmark = pytest.mark.devices

X, Y = rare()
ROWS = np.arange(len(Y))


@pytest.fixture
def rounds(monkeypatch):
    """The (features, is_event, weights) that each round was really given."""
    given = []

    def recording(train):
        def record(learner, samples):
            for sample in samples:
                features = learner._context.features(sample)
                given.append(tuple(map(to_host, (features, sample.is_event, sample.weights))))
            return train(learner, samples)

        return record

    for learner in NativeLearner, XGBoostLearner:
        monkeypatch.setattr(learner, "train", recording(learner.train))
    return given


@pytest.mark.parametrize(("n_positives", "n_rows"), [(2, 200), (20, 400)])
def test_each_round_gets_every_positive_and_reports_the_rows_it_used(rounds, n_positives, n_rows):
    X, y = separable(n_positives, n_rows)
    model = quick(n_estimators=30, n_jobs=1, **BARE).fit(X, y)
    assert len(model.estimators_) == len({tuple(rows) for rows in model.estimators_samples_}) == 30
    for rows, (features, is_event, _) in zip(model.estimators_samples_, rounds, strict=True):
        assert rows.dtype == np.int64
        assert y[rows].tolist() == is_event.tolist() == [1] * n_positives + [0] * n_positives
        assert_array_equal(features, np.float32(X[rows]))


@pytest.mark.parametrize(
    ("settings", "n_negatives"),
    [({"sampling_strategy": 0.2}, 50), ({"sampling_strategy": 2}, 5), ({"sampler": None}, 90)],
)
def test_the_ratio_of_a_round(settings, n_negatives):
    model = quick(**settings, **BARE).fit(*separable(10, 100))
    assert [len(rows) for rows in model.estimators_samples_] == [10 + n_negatives] * 3


@pytest.mark.parametrize(("settings", "n_rounds"), [({}, 50), (BARE, 25), ({"n_estimators": 1}, 6)])
def test_how_many_uniform_rounds_are_trained(rounds, settings, n_rounds):
    rc.RareClassEnsemble(sampler="uniform", estimator_params={"n_estimators": 1}, **settings).fit(
        X, Y
    )
    assert len(rounds) == n_rounds


@pytest.mark.parametrize("n_positives", [2, 3, 5, 15])
def test_the_defaults_learn_from_a_handful_of_positives(n_positives):
    model = rc.RareClassEnsemble(random_state=0).fit(*separable(n_positives, 300))
    X_new, y_new = separable(100, 2000, seed=1)
    assert model.validation_.tp[-1] == n_positives
    assert rc.sweep(y_new, model.mean_score(X_new)).roc_auc > 0.99
    assert model.predict(X_new)[:100].mean() > 0.5


def test_one_positive_cannot_be_cross_fitted_but_can_be_learnt():
    X, y = separable(1, 100)
    with pytest.raises(ValueError, match=r"single row.*calibration='prior'"):
        default().fit(X, y)
    assert (
        quick(n_estimators=9, calibration="prior", threshold=0.1).fit(X, y).mean_score(X)[0] > 0.5
    )


def test_rounds_that_learn_nothing_say_so():
    with pytest.warns(UserWarning, match=r"learned nothing.*min_child_weight"):
        quick({"min_child_weight": 1}).fit(*separable(3, 100))


def test_the_mean_score_is_the_mean_of_the_rounds():
    model = default().fit(X, Y)
    each = [member.predict_proba(X)[:, 1] for member in model.estimators_]
    assert_allclose(model.mean_score(X), np.mean(each, axis=0), rtol=1e-7)


def test_one_seed_gives_one_model_at_any_thread_count():
    one, many, other = (
        quick({"subsample": 0.7}, n_jobs=n_jobs, random_state=seed).fit(X, Y)
        for n_jobs, seed in [(1, 5), (4, 5), (1, 6)]
    )
    assert one.threshold_ == many.threshold_
    assert_array_equal(one.predict_proba(X), many.predict_proba(X))
    assert_array_equal(one.estimators_samples_, many.estimators_samples_)
    assert not np.array_equal(one.estimators_samples_, other.estimators_samples_)


def test_a_row_scores_the_same_in_any_batch_and_from_any_thread():
    model = default().fit(X, Y)
    batches = np.split(X, [1, 2, 30, 600])
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(
            np.vstack(list(pool.map(model.predict_proba, batches))), model.predict_proba(X)
        )


def test_validation_is_honest_on_noise(rng):
    y = rng.permutation(Y)
    model = quick({"max_depth": 8, "n_estimators": 30}).fit(X, y)
    assert rc.sweep(y, model.mean_score(X)).roc_auc > 0.9
    assert model.validation_.roc_auc == pytest.approx(0.5, abs=0.08)
    assert (model.validation_.tp[-1], model.validation_.fp[-1]) == (y.sum(), (1 - y).sum())


def test_the_tuned_threshold_holds_up_on_new_rows():
    model, (X_new, y_new) = quick(n_estimators=10).fit(*rare(20_000)), rare(50_000, seed=1)
    p = model.predict_proba(X_new)[:, 1]
    achieved = rc.confusion(y_new, p, model.threshold_).metric("f1")
    assert achieved > 0.9 * rc.sweep(y_new, p).best("f1").value


@pytest.mark.parametrize("calibration", ["sigmoid", "prior", None])
@pytest.mark.parametrize("metric", ["f2", "mcc", lambda tp, fp, fn, tn: -fp - 9 * fn])
def test_the_threshold_is_the_best_on_the_cross_fit_probabilities(calibration, metric):
    model = default(calibration=calibration, threshold=metric).fit(X, Y)
    assert model.threshold_ == model.validation_.best(metric).threshold
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] >= model.threshold_)
    assert 0.5 < model.predict(X)[Y == 1].mean() <= 1


def test_a_row_exactly_on_the_threshold_is_flagged():
    model = default().fit(X, Y)
    p = model.predict_proba(X[:1])[0, 1]
    assert model.set_threshold(p).predict(X[:1]) == 1
    assert model.set_threshold(np.nextafter(p, 1)).predict(X[:1]) == 0


def test_set_threshold_needs_no_refit():
    model, (X_new, y_new) = default().fit(X, Y), rare(seed=1)
    p = model.predict_proba(X_new)[:, 1]
    assert model.set_threshold("f2").threshold_ == default(threshold="f2").fit(X, Y).threshold_
    weights = 1 + 9 * y_new
    best = rc.sweep(y_new, p, sample_weight=weights).best("f1")
    assert model.set_threshold("f1", X_new, y_new, weights).threshold_ == best.threshold
    assert_array_equal(model.predict_proba(X_new)[:, 1], p)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((50,), "probability from 0 to 1"),
        (("f1",), "no validation_"),
        (("f1", X), "both X and y"),
        ((0.3, X, Y), "pass a metric"),
        (("f1", X, Y + 1), "the model knows 0, 1"),
    ],
)
def test_set_threshold_refuses_and_keeps_the_old_one(arguments, message):
    model = quick(**BARE).fit(X, Y)
    with pytest.raises(ValueError, match=message):
        model.set_threshold(*arguments)
    assert model.threshold_ == 0.5


def test_a_splitter_and_its_list_of_splits_agree():
    splitter = KFold(3, shuffle=True, random_state=0)
    masks = [(np.isin(ROWS, train), np.isin(ROWS, test)) for train, test in splitter.split(X)]
    found = {default(cv=cv).fit(X, Y).threshold_ for cv in (splitter, [*splitter.split(X)], masks)}
    assert len(found) == 1


@pytest.mark.parametrize(
    ("cv", "scored"),
    [
        (TimeSeriesSplit(2), ROWS[1000:]),
        (RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0), ROWS),
        ([(ROWS[:2000], ROWS[2500:])], ROWS[2500:]),
    ],
)
def test_each_held_out_row_counts_once(cv, scored):
    validation = default(cv=cv, calibration=None).fit(X, Y).validation_
    assert (validation.tp[-1], validation.fp[-1]) == (Y[scored].sum(), (1 - Y[scored]).sum())
    assert validation.thresholds[1] <= 1
    assert validation.roc_auc > 0.85


def test_cross_fit_rounds_train_only_on_their_side(rounds):
    quick(cv=[(ROWS[:1000], ROWS[1000:])], n_jobs=1).fit(np.c_[ROWS + 0.5, X], Y)
    assert [features[:, 0].max() < 1000 for features, _, _ in rounds] == [False] * 3 + [True] * 3


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups_stop_near_copies_from_flattering_the_validation(rng, cv):
    groups = rng.permutation(np.arange(600).repeat(5))
    X = rng.normal(size=(600, 4))[groups] + rng.normal(0, 0.001, (3000, 4))
    y = (rng.random(600) < 0.15)[groups]
    trees = {"max_depth": 8, "n_estimators": 30}
    assert quick(trees).fit(X, y).validation_.roc_auc > 0.9
    assert quick(trees, cv=cv).fit(X, y, groups=groups).validation_.roc_auc < 0.62


def test_groups_give_the_same_folds_in_any_container(rng):
    names = rng.integers(90, size=len(Y)).astype(str)
    containers = names, pd.Series(names), polars_series(names), names.astype(int)
    assert len({default().fit(X, Y, groups=groups).threshold_ for groups in containers}) == 1


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        ([(ROWS[:2000], ROWS[1000:])], None, "rows on both sides"),
        ([(ROWS[:2000], ROWS[2000:] + 1)], None, "row positions from 0 to 2,999"),
        ([(ROWS[Y == 0], ROWS[Y == 1])], None, "training rows in split 0 of cv lack"),
        ([(ROWS[:2000], ROWS[2000:][Y[2000:] == 0])], None, "held-out rows of cv lack"),
        ([ROWS], None, "not a .train, test. pair"),
        ([], None, "no splits"),
        ([(ROWS[:2000], ROWS[2000:])], ROWS % 7, "groups on both sides"),
        (3, Y, "single group"),
        (3, [None, *ROWS[1:]], "groups has 1 missing"),
    ],
)
def test_unsound_splits_are_refused(cv, groups, message):
    with pytest.raises(ValueError, match=message):
        default(cv=cv).fit(X, Y, groups=groups)


def test_weights_follow_their_rows(rounds, rng):
    weights = rng.exponential(size=len(Y)) * (ROWS % 4 > 0)
    model = quick(n_jobs=1).fit(np.c_[ROWS + 0.5, X], Y, sample_weight=weights)
    assert rounds
    for features, is_event, given in rounds:
        own = weights[features[:, 0].astype(int)]
        assert own.all()
        for side in is_event, ~is_event:
            assert_allclose(given[side], own[side] / own[side].mean())
    totals = model.validation_.tp[-1], model.validation_.fp[-1]
    assert_allclose(totals, [weights[Y == 1].sum(), weights[Y == 0].sum()])


def test_rows_of_zero_weight_might_as_well_be_absent():
    kept = ROWS % 3 > 0
    weighted, without = default().fit(X, Y, sample_weight=kept), default().fit(X[kept], Y[kept])
    assert_allclose(weighted.predict_proba(X), without.predict_proba(X), rtol=1e-6)
    with pytest.raises(ValueError, match="zero for all of one class"):
        default().fit(X, Y, sample_weight=1 - Y)


@pytest.mark.parametrize("scale", [1 / 200, 1e6])
def test_the_unit_of_the_weights_does_not_matter(scale):
    X, y = separable(20, 200)
    scaled = default().fit(X, y, sample_weight=np.full(200, scale))
    assert_allclose(scaled.predict_proba(X), default().fit(X, y).predict_proba(X), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("estimator", "catboost"),
        ("n_estimators", 0),
        ("n_estimators", 2.5),
        ("estimator_params", [1]),
        ("sampler", "smote"),
        ("sampling_strategy", 0),
        ("sampling_strategy", "minority"),
        ("calibration", "platt"),
        ("threshold", 50),
        ("threshold", np.nan),
        ("threshold", "auc"),
        ("threshold", None),
        ("cv", 1),
        ("cv", "five"),
        ("device", "tpu"),
        ("random_state", -1),
        ("verbose", "loud"),
        ("n_jobs", 0),
    ],
)
def test_a_bad_setting_is_refused_by_name_before_any_training(rounds, name, value):
    with pytest.raises((ValueError, TypeError), match=f"^{name}"):
        quick(**{name: value}).fit(X, Y)
    assert not rounds


@CPU_ONLY
@pytest.mark.parametrize("lacking", ["CuPy", "CUDA"])
def test_without_a_gpu_cuda_is_an_error_that_says_why(monkeypatch, capsys, lacking):
    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver")

    cupy = SimpleNamespace(cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=no_driver)))
    monkeypatch.setitem(sys.modules, "cupy", None if lacking == "CuPy" else cupy)
    with pytest.raises(RuntimeError, match=f"device='cuda' needs a working GPU. {lacking}"):
        quick(device="cuda").fit(X, Y)
    rc.show_versions()
    assert f"not in use. {lacking}" in capsys.readouterr().out


def test_the_model_tells_where_auto_ran(device):
    assert quick(**BARE).fit(X, Y).device_ == ("cpu" if device == "cpu" else "cuda:0")


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_failed_fit_leaves_the_earlier_model(error):
    def fail(*counts):
        raise error  # in the very last stage

    model = default().fit(X, Y)
    before = model.predict_proba(X), model.threshold_, model.estimators_samples_
    with pytest.raises(error):
        model.set_params(threshold=fail).fit(X[:, :2], np.where(Y, "a", "b"))
    after = model.predict_proba(X), model.threshold_, model.estimators_samples_
    for old, new in zip(before, after, strict=True):
        assert_array_equal(old, new)
    assert model.classes_.tolist() == [0, 1]


def test_an_unfitted_model_says_so(tmp_path):
    with pytest.raises(NotFittedError):
        default().save(tmp_path / "model")


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("verbose", "stream", "is_long", "shown"),
    [
        (True, io.StringIO, False, True),
        (False, Terminal, True, False),
        ("auto", Terminal, True, True),
        ("auto", Terminal, False, False),
        ("auto", io.StringIO, True, False),
    ],
)
def test_progress_bars(monkeypatch, verbose, stream, is_long, shown):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr("rareclass._backend.cuda._CHUNK_VALUES", 4000)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0 if is_long else 3600)
    default(verbose=verbose).fit(X, Y).predict(X)
    output = sys.stderr.getvalue()
    assert ("Training" in output and "Scoring" in output) if shown else not output.strip()


def test_score_is_the_accuracy_of_predict(rng):
    frame = pd.DataFrame(X).add_prefix("x").assign(y=Y)
    model = default().fit(frame, "y")
    weights = rng.random(len(Y))
    is_right = model.predict(frame) == Y
    assert model.score(frame, "y") == pytest.approx(is_right.mean())
    assert model.score(frame, Y, weights) == pytest.approx(np.average(is_right, weights=weights))
    with pytest.raises(ValueError, match="different indexes"):
        model.score(frame, frame["y"][::-1])


def test_a_period_that_does_not_suit_the_clock_is_refused_before_any_training(rounds):
    daily = rc.Objective("recall", max_alerts=1, per="1D")
    with pytest.raises(TypeError, match="time holds numbers"):
        default(threshold=daily).fit(X, Y, time=ROWS)
    assert not rounds
