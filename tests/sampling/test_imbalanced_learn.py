"""The samplers under imbalanced-learn's own checks, and beside its own samplers."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification

from rareclass.sampling import SMOTE, CombinedSampler, RandomOverSampler, RandomUnderSampler

imblearn = pytest.importorskip("imblearn")
checks = pytest.importorskip("imblearn.utils.estimator_checks")

KINDS = RandomUnderSampler, RandomOverSampler, SMOTE, CombinedSampler


def two_classes():
    return make_classification(300, weights=[0.95], flip_y=0, random_state=0)


@pytest.mark.parametrize("kind", KINDS)
def test_its_checks_on_two_classes(kind, monkeypatch):
    monkeypatch.setattr(checks, "sample_dataset_generator", two_classes)
    pairs = list(checks.estimator_checks_generator(kind(random_state=0)))
    assert len(pairs) >= 16
    for sampler, check in pairs:
        if check.func is not checks.check_samplers_multiclass_ova:  # which needs three classes
            check(sampler)


@pytest.mark.parametrize("strategy", ["auto", 0.5])
@pytest.mark.parametrize("kind", KINDS[:3])
def test_sampling_strategy_means_what_it_does_there(kind, strategy):
    module = imblearn.under_sampling if kind is RandomUnderSampler else imblearn.over_sampling
    X, y = two_classes()
    X, y = X[y.argsort()][1:], np.sort(y)[1:]  # an even number of negatives, so nothing is rounded
    peer = getattr(module, kind.__name__)(sampling_strategy=strategy)
    assert kind(strategy).fit(X, y).sampling_strategy_ == peer.fit(X, y).sampling_strategy_


@pytest.mark.parametrize("kind", KINDS)
def test_names_do_not_outlive_a_refit(kind):
    X, y = two_classes()
    sampler = kind().fit(pd.DataFrame(X[:, :2], columns=["a", "b"]), y)
    assert sampler.get_feature_names_out().tolist() == ["a", "b"]
    assert sampler.fit(X[:, :3], y).get_feature_names_out().tolist() == ["x0", "x1", "x2"]
