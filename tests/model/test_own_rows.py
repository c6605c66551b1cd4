"""A model knows the rows that it trained on."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rareclass as rc
from logs import breached_shops, draw
from support import CPU_ONLY, default, mixed, rare

pytestmark = pytest.mark.devices

X, Y = rare(6000)
X_NEW, Y_NEW = rare(6000, seed=1)


@pytest.mark.parametrize(
    "call",
    [
        lambda model, X, y: model.set_threshold("mcc", X, y),
        lambda model, X, y: model.set_threshold(rc.Objective(min_recall=0.8, confidence=0.9), X, y),
        lambda model, X, y: model.recalibrate(X, y),
    ],
)
def test_tuning_on_them_is_refused(call):
    model = default().fit(X, Y)
    threshold = model.threshold_
    for rows in slice(None), slice(None, None, -1), slice(1000, 1500):
        with pytest.raises(ValueError, match="These are rows that the model trained on"):
            call(model, X[rows].astype(np.float32), Y[rows])
    with pytest.raises(ValueError, match=r"About \d\d% of these are rows"):
        call(model, np.r_[X[:2000], X_NEW], np.r_[Y[:2000], Y_NEW])
    assert model.threshold_ == threshold
    assert call(model, X_NEW, Y_NEW).threshold_ != threshold


def test_rows_of_weight_zero_are_neither_its_own_nor_judged():
    is_early = np.arange(len(Y)) < 3000
    model = default().fit(X, Y, sample_weight=is_early)
    assert model.recalibrate(X, Y, sample_weight=~is_early).validation_.tp[-1] == Y[3000:].sum()


@CPU_ONLY
def test_a_report_on_them_says_so_first(tmp_path):
    frame, labels = mixed()
    default().fit(frame, labels).save(tmp_path / "model")
    model = rc.load(tmp_path / "model")
    frame.to_parquet(tmp_path / "rows.parquet")
    report = rc.evaluate(model, tmp_path / "rows.parquet", labels)
    assert str(report).split("\n\n")[1].startswith("These are rows that the model trained on")
    assert report.to_html().index("trained on") < report.to_html().index("Fingerprint")
    assert report.data["share_trained_on"] == pytest.approx(1, abs=0.05)
    assert "trained on" not in str(rc.evaluate(model, *mixed(seed=1)))


@CPU_ONLY
def test_in_a_pipeline_and_as_a_baseline():
    old = make_pipeline(StandardScaler(), default()).fit(X, Y)
    report = rc.evaluate(default().fit(X_NEW, Y_NEW), X, Y, baseline=old)
    assert report.to_dict()["summary"][0].startswith("These are rows that the baseline trained on")


@CPU_ONLY
@pytest.mark.parametrize("n_values", [2, 4, 8, 16])
@pytest.mark.parametrize("n_new", [1000, 40_000])
def test_rows_that_repeat_by_nature_are_not_its_own(n_values, n_new):
    def table(rng, n_rows):
        X = pd.DataFrame(rng.geometric(1 / n_values, (n_rows, 3)).clip(0, 2 * n_values))
        return X, draw(rng, np.where(X[0] > n_values, 0.15, 0.02))

    for rng in map(np.random.default_rng, range(5)):
        model = default().fit(*table(rng, 5000))
        assert rc.evaluate(model, *table(rng, n_new)).data["share_trained_on"] in (0, None)


@CPU_ONLY
def test_a_sample_of_many_events_is_enough():
    many, labels = rare(400_000)
    model = default().fit(many, labels)
    assert len(model._fitted().own_rows.hashes) <= 4096 < labels.sum() / 3
    assert rc.evaluate(model, many[:20_000], labels[:20_000]).data["share_trained_on"] > 0.8


def test_levels_and_times_tell_rows_apart_where_features_do_not(rng):
    X, y, day = breached_shops(rng, 20_000, 2000)
    X = X.drop(columns="amount")
    model = default().fit(X[day < 50], y[day < 50])
    as_text = X.assign(paid_at=X["paid_at"].astype(str))
    assert rc.evaluate(model, as_text[day < 50], y[day < 50]).data["share_trained_on"] > 0.9
    assert rc.evaluate(model, X[day >= 50], y[day >= 50]).data["share_trained_on"] == 0
