"""Lets scikit-learn's searches reach each of the learner's settings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from sklearn.base import BaseEstimator

_PREFIX = "estimator_params__"


class Parameters(BaseEstimator):
    """`get_params` and `set_params`, which look into the dict `estimator_params`."""

    estimator: Any
    estimator_params: Mapping[Any, Any] | None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the settings.

        Parameters
        ----------
        deep : bool
            Whether to add those of objects among them, and the entries of `estimator_params`.

        Returns
        -------
        dict
            By the names that `set_params` takes.
        """
        params: dict[str, Any] = super().get_params(deep)
        return params | self._learner_params() if deep else params

    def set_params(self, **params: Any) -> Self:
        """Change settings. The dict that was passed as `estimator_params` is never changed.

        Parameters
        ----------
        **params
            The constructor's arguments; or one of the learner's settings, as in
            ``estimator_params__max_depth``. With a list of learners, one's name or position comes
            between, as in ``estimator_params__logistic__C``. `fit` checks them.

        Returns
        -------
        RareClassEnsemble
            This model.
        """
        nested = {name: value for name, value in params.items() if name.startswith(_PREFIX)}
        super().set_params(**{name: params[name] for name in params if name not in nested})
        for name, value in nested.items():
            present = self._learner_params()
            if name not in present or present[name] is not value:
                self.estimator_params = _with_entry(self.estimator_params, self._keys(name), value)
        return self

    def _learner_params(self) -> dict[str, Any]:
        params = {}
        for key, value in _entries(self.estimator_params).items():
            params[f"{_PREFIX}{key}"] = value
            if isinstance(self.estimator, list | tuple):
                params |= {f"{_PREFIX}{key}__{name}": own for name, own in _entries(value).items()}
        return params

    def _keys(self, name: str) -> list[Any]:
        """The way to a setting. A pipeline's own, such as "svc__C", are single keys."""
        name = name.removeprefix(_PREFIX)
        if not isinstance(self.estimator, list | tuple):
            return [name]
        learner, *setting = name.split("__", 1)
        return [int(learner) if learner.isdecimal() else learner, *setting]


def _entries(params: Any) -> Mapping[Any, Any]:
    return params if isinstance(params, Mapping) else {}


def _with_entry(params: Any, keys: list[Any], value: Any) -> dict[Any, Any]:
    """A copy of nested dicts, with the value at the end of these keys."""
    if not isinstance(params, Mapping | None):
        raise TypeError(f"estimator_params must be a dict of settings, not {params!r}.")
    copy = dict(params or {})
    key, *rest = keys
    copy[key] = _with_entry(copy.get(key), rest, value) if rest else value
    return copy
