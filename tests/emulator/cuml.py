"""A stand-in for the cuML estimators that rareclass calls, written from cuML 26.10's source.

They take cuML's settings with its defaults, warn and refuse where it does, insist on finite device
arrays, and then train with scikit-learn. test_cuml.py checks the same constructor calls
against cuML itself.
"""

import operator
import warnings

import numpy as np
from sklearn import ensemble, linear_model
from sklearn.base import BaseEstimator

from emulator import cupy, machine


class _Estimator(BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        X, y, sample_weight = cupy.unwrap((X, y, sample_weight))
        assert np.isfinite(X).all()
        machine.log.trained_on.append("cuml")
        self._fitted = self._on_cpu(len(X)).fit(X, y, sample_weight)
        return self

    def predict_proba(self, X):
        return cupy.asarray(self._fitted.predict_proba(cupy.unwrap(X)))

    def as_sklearn(self):
        return self._fitted


class LogisticRegression(_Estimator):
    __module__ = "cuml.linear_model"

    def __init__(self, *, C=1.0, max_iter=1000, tol=1e-4, output_type=None):
        self.C, self.max_iter, self.tol, self.output_type = C, max_iter, tol, output_type

    def _on_cpu(self, n_rows):
        model = linear_model.LogisticRegression(max_iter=self.max_iter, tol=self.tol)
        penalty = {"alpha": 1 / self.C} if "alpha" in model.get_params() else {"C": self.C}
        return model.set_params(**penalty)

    coef_ = property(lambda self: cupy.asarray(self._fitted.coef_))
    intercept_ = property(lambda self: cupy.asarray(self._fitted.intercept_))


class RandomForestClassifier(_Estimator):
    __module__ = "cuml.ensemble"

    def __init__(
        self,
        *,
        n_estimators=100,
        split_criterion="gini",
        bootstrap=True,
        max_samples=1.0,
        max_depth=None,
        max_leaves=-1,
        max_features="sqrt",
        n_bins=128,
        min_samples_leaf=1,
        min_samples_split=2,
        min_impurity_decrease=0.0,
        random_state=None,
        n_streams=4,
    ):
        vars(self).update({name: value for name, value in locals().items() if name != "self"})

    def _on_cpu(self, n_rows):
        params = self.get_params()
        if params.pop("n_bins") > n_rows:
            warnings.warn("n_bins is greater than the number of samples.", stacklevel=3)
        criterion = params.pop("split_criterion")
        if criterion not in ("gini", "entropy"):
            warnings.warn("The split criterion is not among the options.", stacklevel=3)
            criterion = "gini"
        max_samples = float(params.pop("max_samples"))  # a share, whatever its type
        if not 0 < max_samples <= 1:
            raise RuntimeError("max_samples is outside its permitted range.")
        max_leaves = operator.index(params.pop("max_leaves"))
        del params["n_streams"]
        return ensemble.RandomForestClassifier(
            criterion=criterion,
            max_samples=max_samples if self.bootstrap and max_samples < 1 else None,
            max_leaf_nodes=None if max_leaves == -1 else max_leaves,
            **params,
        )

    def as_sklearn(self):
        for member in self._fitted.estimators_:  # Treelite's export leaves these out
            member.tree_.weighted_n_node_samples[:] = member.tree_.impurity[:] = np.nan
        return self._fitted
