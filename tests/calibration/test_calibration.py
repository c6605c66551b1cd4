import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from scipy.stats import binomtest
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss

import rareclass as rc
from rareclass._backend import select_backend
from rareclass._calibration.curves import Histogram, fit_calibration, probability
from rareclass._core.arrays import move, to_host
from rareclass._packed.calibration import Calibration
from rareclass._sweep.scored import ScoredInput
from support import BARE, default, quick, rare

pytestmark = pytest.mark.devices


def fit(scores, y, weights=None, method="sigmoid"):
    with ScoredInput(y, np.float32(scores), weights).open() as rows:
        return fit_calibration(method, rows.reduce(Histogram.of, Histogram.merged))


def apply(calibration, scores):
    backend = select_backend()
    return to_host(probability(backend, calibration, move(np.float32(scores), backend.xp)))


@given(slope=st.floats(0.3, 1.5), intercept=st.floats(-12, 4), seed=st.integers(0, 99))
def test_the_kernel_matches_scipy(slope, intercept, seed):
    scores = np.float32(expit(np.random.default_rng(seed).uniform(-15, 15, 700)))
    expected = expit(slope * logit(scores.astype(float)) + intercept)
    # exp turns the last bit of log-odds near 30 into a relative error of 30 ulps.
    assert_allclose(apply(Calibration(slope, intercept), scores), expected, rtol=2e-14)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_sigmoid_is_logistic_regression_on_the_log_odds(rng, weighted):
    z = rng.normal(0, 2, 300_000)
    y = rng.random(len(z)) < expit(1.4 * z - 6)
    weights = rng.exponential(size=len(z)) * np.where(y, 1, 50) if weighted else None
    expected = LogisticRegression(tol=1e-10).fit(z[:, None], y, sample_weight=weights)
    found = fit(expit(z), y, weights)
    # Platt's smoothing and scikit-learn's penalty each weigh about one of 10,000 positives.
    assert_allclose(
        [found.slope, found.intercept], [*expected.coef_[0], *expected.intercept_], 3e-3
    )


def test_correct_scores_stay_nearly_unchanged():
    levels = np.float32([0.001, 0.01, 0.1, 0.5])
    y = np.arange(2000) < np.rint(levels[:, None] * 2000)
    assert_allclose(apply(fit(levels.repeat(2000), y.ravel()), levels), levels, rtol=0.05)


def test_scores_of_zero_and_one_stay_finite():
    p = apply(fit([0, 0, 0, 1, 1], [0, 0, 0, 1, 1]), np.float32([0, 1]))
    assert 0 < p[0] < 0.5 < p[1] < 1


def test_noise_does_not_invert_the_ranking(rng):
    scores = rng.random(2000)
    y = rng.random(2000) < 0.1 * (1 - scores)
    p = apply(fit(scores, y), np.sort(np.float32(scores)))
    assert p[0] < p[-1]
    assert p.mean() == pytest.approx(y.mean(), rel=0.01)


def test_equal_scores_give_the_prevalence():
    assert apply(fit([0.5] * 100, np.arange(100) < 7), np.float32([0.5])) == pytest.approx(0.07)


@given(slope=st.floats(0.01, 300), intercept=st.floats(-40, 40))
def test_neighbouring_scores_never_tie(slope, intercept):
    lower = np.float32([2e-38, 1e-20, 1e-6, 0.01, 0.3, 0.5, 0.9, 0.9999, 1 - 2**-24])
    sigmoid = Calibration(slope, intercept)
    assert (apply(sigmoid, lower) < apply(sigmoid, np.nextafter(lower, np.float32(1)))).all()


@pytest.mark.parametrize("calibration", ["prior", "sigmoid"])
@pytest.mark.parametrize("event", [0, 1])
def test_an_uninformed_model_gives_the_prevalence(calibration, event):
    X, y = np.zeros((1000, 1)), np.arange(1000) < 10
    model = quick(calibration=calibration, threshold=0.5, pos_label=event, cv=5)
    with pytest.warns(UserWarning, match="learned nothing"):
        model.fit(X, y)
    assert model.mean_score(X[:1]) == 0.5
    assert_allclose(model.predict_proba(X[:1]), [[0.99, 0.01]], rtol=1e-6)


@pytest.mark.parametrize("ratio", [1, 0.25, 1e-6])
def test_the_prior_correction_uses_the_share_really_kept(ratio):
    X, y = rare()
    model = quick(calibration="prior", threshold=0.5, sampling_strategy=ratio).fit(X, y)
    kept = (y[model.estimators_samples_[0]] == 0).sum() / (y == 0).sum()
    expected = logit(model.mean_score(X).astype(float)) + np.log(kept)
    assert_allclose(logit(model.predict_proba(X)[:, 1]), expected, atol=1e-9)


@pytest.mark.parametrize("calibration", ["prior", "sigmoid"])
@pytest.mark.parametrize(("class_weight", "row_weight"), [(1, 1), (4, 1), (1, 4)])
def test_each_weight_is_accounted_for_once(rng, calibration, class_weight, row_weight):
    X = rng.integers(2, size=(60_000, 1))
    y = rng.random(len(X)) < np.where(X[:, 0], 0.1, 0.02)
    model = quick({"scale_pos_weight": class_weight}, calibration=calibration, threshold=0.5)
    model.fit(X, y, sample_weight=np.where(y, row_weight, 1))
    # A class weight only steers training. Row weights describe the population.
    odds = row_weight * np.array(
        [y[X[:, 0] == v].mean() / (~y)[X[:, 0] == v].mean() for v in (0, 1)]
    )
    assert_allclose(model.predict_proba([[0], [1]])[:, 1], odds / (1 + odds), rtol=0.06)


def test_default_probabilities_are_right_on_new_rows():
    (X, y), (X_new, y_new) = rare(20_000), rare(50_000, seed=1)
    model = default().fit(X, y)
    p, scores = model.predict_proba(X_new)[:, 1], model.mean_score(X_new)
    assert p.mean() == pytest.approx(y_new.mean(), rel=0.1)
    assert_array_equal(*(np.unique(values, return_inverse=True)[1] for values in (p, scores)))


def test_no_calibration_gives_the_mean_score():
    X, y = rare()
    model = quick(**BARE).fit(X, y)
    assert_array_equal(model.predict_proba(X)[:, 1], model.mean_score(X))


def bent(rng, n_rows):
    """Scores whose true probability no sigmoid follows."""
    z = rng.uniform(-4, 4, n_rows)
    p = np.interp(z, [-4, 0, 1, 4], [0.002, 0.002, 0.2, 0.2])
    return rng.random(n_rows) < p, z, p


def test_isotonic_follows_scikit_learn_and_keeps_the_ranking(rng):
    y, z, truth = bent(rng, 100_000)
    curve = fit(expit(z), y, method="isotonic")
    p = apply(curve, expit(z))
    assert np.abs(p - IsotonicRegression().fit_transform(z, y)).mean() < 0.005
    assert (
        np.abs(p - truth).mean() < 0.15 * np.abs(apply(fit(expit(z), y), expit(z)) - truth).mean()
    )
    assert p.mean() == pytest.approx(y.mean(), rel=1e-3)

    scores = np.unique(np.float32(expit(z)))
    z = logit(scores.astype(float))
    expected = expit(curve.slope * z + curve.intercept + np.interp(z, curve.knots, curve.heights))
    assert_allclose(apply(curve, scores), expected, rtol=1e-13)
    assert (np.diff(apply(curve, [0, *scores, 1])) > 0).all()


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("scale", [expit, lambda z: z, lambda z: 600 - 0.001 + 50 * z])
def test_a_calibrator_takes_probabilities_or_any_margin(rng, method, scale):
    z = rng.normal(0, 2, 100_000)
    truth = expit(1.4 * z - 5)
    y = np.where(rng.random(len(z)) < truth, "fraud", "ok")
    p = rc.Calibrator(method).fit(y, scale(z), pos_label="fraud").predict(scale(z))
    assert np.abs(p - truth).mean() < 0.003
    assert (np.diff(p[np.argsort(z)]) >= 0).all()


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("scale", [lambda z: z, expit, np.sign], ids=["margin", "chance", "sign"])
@pytest.mark.parametrize(("n_events", "gap"), [(5, 6), (400, 0.4)])
def test_a_calibrator_refuses_scores_that_run_backwards(rng, method, scale, n_events, gap):
    y = np.arange(4000) < n_events
    scores = scale(rng.normal(size=len(y)) + np.where(y, -gap, gap) / 2)
    with pytest.raises(ValueError, match="runs backwards"):
        rc.Calibrator(method).fit(y, scores)
    p = rc.Calibrator(method).fit(y, scores, pos_label=False).predict(scores)
    assert p[~y].mean() > p[y].mean()


def test_a_calibrator_takes_scores_that_say_nothing(rng):
    y = np.arange(1000) < 40
    for scores in [np.full(1000, 0.3), *rng.normal(size=(15, 1000))]:
        p = (
            rc.Calibrator()
            .fit(y, scores, sample_weight=rng.lognormal(0, 1.5, 1000))
            .predict(scores)
        )
        assert 0.005 < p.mean() < 0.2


def test_a_calibrator_refuses_one_class_and_another_scale():
    with pytest.raises(ValueError, match="both classes"):
        rc.Calibrator().fit([0, 0], [0.1, 0.2])
    with pytest.raises(ValueError, match="as at fit, must hold probabilities"):
        rc.Calibrator().fit([0, 1], [0.0, 1.0]).predict([3])


@pytest.mark.parametrize("weighted", [False, True])
def test_brier_score_and_log_loss_are_scikit_learns(rng, weighted):
    y, p = rng.random(500) < 0.1, rng.random(500).round(1)
    weights = rng.integers(3, size=500) if weighted else None
    for ours, theirs in (rc.brier_score, brier_score_loss), (rc.log_loss, log_loss):
        assert ours(y, p, sample_weight=weights) == pytest.approx(
            theirs(y, p, sample_weight=weights)
        )
    with pytest.raises(ValueError, match="y_score must hold probabilities"):
        rc.log_loss(y, p + 1)


def test_reliability_bins_share_out_the_rare_events(rng):
    p = expit(rng.normal(-8, 2, 300_000))
    y = rng.random(len(p)) < p
    table = rc.reliability(y, p).to_frame()
    assert len(table) == 10
    assert_allclose(table["predicted"] * table["rows"], p.sum() / 10, rtol=0.1)
    for row in table.itertuples():
        inside = (row.lower <= p) & (p < row.upper)
        assert (row.rows, row.events) == (inside.sum(), y[inside].sum())
        assert row.predicted == pytest.approx(p[inside].mean())
        interval = binomtest(int(row.events), int(row.rows)).proportion_ci()
        assert (row.low, row.high) == pytest.approx(interval, rel=1e-5)
    assert rc.reliability([0, 1, 1], [0.1, 0.5, 1], [0.5, 0.05]).rows.tolist() == [1, 2]
