"""A stand-in for the cuML estimators that rareclass calls, written from cuML 26.10's source.

They insist on finite device arrays, and then train with scikit-learn. test_cuml.py checks the same
constructor calls against cuML itself.
"""

import numpy as np
from sklearn import ensemble, linear_model
from sklearn.base import BaseEstimator

from emulator import cupy, machine


class _Estimator(BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        X, y, sample_weight = cupy.unwrap((X, y, sample_weight))
        assert np.isfinite(X).all()
        machine.log.trained_on.append("cuml")
        self._fitted = self._on_cpu().fit(X, y, sample_weight)
        return self

    def predict_proba(self, X):
        return cupy.asarray(self._fitted.predict_proba(cupy.unwrap(X)))

    def as_sklearn(self):
        return self._fitted


class LogisticRegression(_Estimator):
    __module__ = "cuml.linear_model"

    def __init__(self, *, C=1.0, max_iter=1000, tol=1e-4, output_type=None):
        self.C, self.max_iter, self.tol, self.output_type = C, max_iter, tol, output_type

    def _on_cpu(self):
        return linear_model.LogisticRegression(C=self.C, max_iter=self.max_iter, tol=self.tol)

    coef_ = property(lambda self: cupy.asarray(self._fitted.coef_))
    intercept_ = property(lambda self: cupy.asarray(self._fitted.intercept_))


class RandomForestClassifier(_Estimator):
    __module__ = "cuml.ensemble"

    def __init__(self, **params):
        self._params = params

    def get_params(self, deep=True):
        return dict(self._params)

    def _on_cpu(self):
        names = {"split_criterion": "criterion", "max_leaves": "max_leaf_nodes"}
        params = {names.get(k, k): v for k, v in self._params.items() if k != "n_streams"}
        return ensemble.RandomForestClassifier(**params)

    def as_sklearn(self):
        for member in self._fitted.estimators_:  # Treelite's export leaves these out
            member.tree_.weighted_n_node_samples[:] = member.tree_.impurity[:] = np.nan
        return self._fitted
