"""Intervals for the areas under a sweep's curves."""

import numpy as np
import pytest
from scipy.stats import binomtest

import rareclass as rc
from rareclass._sweep.intervals import average_precision_interval, roc_auc_interval


@pytest.mark.parametrize("n_events", [8, 200])
@pytest.mark.parametrize(("separation", "step"), [(0.5, 1e-9), (3.5, 1e-9), (2, 1)])
def test_they_cover_with_few_events_and_are_tight_with_many(rng, n_events, separation, step):
    def sweep(n_rows):
        y = rng.random(n_rows) < 0.05
        return rc.sweep(y, np.round((rng.normal(size=n_rows) + separation * y) / step))

    truth = np.array(sweep(1_000_000).areas)
    samples = [each for each in (sweep(20 * n_events) for _ in range(200)) if each.tp[-1]]
    low, high = np.transpose(
        [
            [roc_auc_interval(s.tp, s.fp, s.roc_auc), average_precision_interval(s.tp, s.fp)]
            for s in samples
        ],
        (2, 0, 1),
    )
    assert ((low <= truth) & (truth <= high)).mean(axis=0).min() >= 0.92
    if n_events > 100 and separation < 3:
        ideal = 2 * 1.96 * np.std([each.areas for each in samples], axis=0)
        assert ((high - low).mean(axis=0) < 1.6 * ideal).all()


def test_perfect_ranking_of_few_events_is_not_certain():
    counts = rc.sweep([1] * 8 + [0] * 500, -np.arange(508))
    expected = binomtest(8, 8).proportion_ci()
    assert roc_auc_interval(counts.tp, counts.fp, 1.0) == pytest.approx(expected)
    assert average_precision_interval(counts.tp, counts.fp) == pytest.approx(expected)
