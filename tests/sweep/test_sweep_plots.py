"""A sweep's curves."""

import numpy as np
import pytest

import rareclass as rc

pytestmark = pytest.mark.devices


@pytest.fixture
def ax():
    return pytest.importorskip("matplotlib.figure").Figure().subplots()


@pytest.mark.parametrize("kind", ["metrics", "cost", "precision_recall", "roc", "gains"])
def test_a_curve_is_thinned_and_passes_through_the_chosen_point(rng, ax, kind):
    y = rng.random(50_000) < 0.05
    counts = rc.sweep(y, rng.normal(size=len(y)) + 2 * y, "all", costs=rc.Costs(fn=9))
    point = counts.best("cost")
    line = counts.plot(kind, "cost", ax=ax).lines[0]
    expected = {
        "metrics": (point.threshold, point.metric("precision")),
        "cost": (point.threshold, point.cost),
        "precision_recall": (point.metric("recall"), point.metric("precision")),
        "roc": (1 - point.metric("specificity"), point.metric("recall")),
        "gains": ((point.tp + point.fp) / len(y), point.metric("recall")),
    }[kind]
    assert 500 < len(line.get_xydata()) <= 1501
    assert np.isclose(line.get_xydata(), expected).all(axis=1).any()
