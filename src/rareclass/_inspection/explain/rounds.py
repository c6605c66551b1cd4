"""Each round's account of some rows, by column and on one scale."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from rareclass._backend import Backend
from rareclass._backend.shap import TreeShap
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, move
from rareclass._inspection.explain.columns import ColumnSums
from rareclass._inspection.explain.evidence import Leaders
from rareclass._packed.forest import Forest
from rareclass._scoring.linear import CentredTerms, Linear, sigmoid
from rareclass._scoring.predictor import Predictor


def can_explain(predictor: Predictor) -> bool:
    return all(isinstance(group, Forest | Linear) for group in predictor.groups)


def open_groups(predictor: Predictor) -> Sequence[Forest | Linear]:
    """The model's groups of rounds, if all can be looked into."""
    if not can_explain(predictor):
        raise TypeError(
            "Some of this model's rounds are classifier objects, which rareclass cannot look "
            "inside. Use their own tools, on estimators_[i].classifier_."
        )
    return [group for group in predictor.groups if isinstance(group, Forest | Linear)]


class Accounts(NamedTuple):
    contributions: Array  # by column, round and row
    probabilities: Array  # by round and row
    leaders: Array  # see `Leaders`


class Explainer:
    """A model's rounds, ready to be explained on one device. Safe to call from many threads.

    Attributes
    ----------
    scale : "log-odds" or "probability"
        The latter if some rounds are averaged trees, which have no log-odds.
    base : float
        The mean over the rounds of what a row gets before any column contributes.
    """

    def __init__(self, xp: ArrayModule, predictor: Predictor) -> None:
        groups = open_groups(predictor)
        as_probabilities = any(map(_is_averaged, groups))
        self._xp = xp
        self._groups = [_Group(xp, group, as_probabilities) for group in groups]
        self._by_column = ColumnSums(xp, predictor.schema)
        self.leaders = Leaders(xp, predictor.schema)
        self.scale = "probability" if as_probabilities else "log-odds"
        self.base = float(np.mean([group.base for group in self._groups]))
        self.n_rounds = sum(group.n_rounds for group in groups)

    @staticmethod
    def of(predictor: Predictor, backend: Backend) -> Explainer:
        """It is built on first use, and lasts as long as the predictor."""
        by_device = _BUILT.setdefault(predictor, {})
        if backend.device not in by_device:
            by_device[backend.device] = Explainer(backend.xp, predictor)
        return by_device[backend.device]

    def __call__(self, features: Array) -> Accounts:
        each = [group(features) for group in self._groups]
        if len(each) == 1:
            by_feature, probabilities = each[0]
        else:
            by_feature = self._xp.concatenate([values for values, _ in each], axis=1)
            probabilities = self._xp.concatenate([own for _, own in each])
        by_column = self._by_column(by_feature)
        return Accounts(by_column, probabilities, self.leaders(by_feature, by_column))


_BUILT: WeakKeyDictionary[Predictor, dict[str, Explainer]] = WeakKeyDictionary()


class _Group:
    """One learner's rounds. A call gives contributions by feature, and probabilities."""

    def __init__(self, xp: ArrayModule, group: Forest | Linear, as_probabilities: bool) -> None:
        self._xp = xp
        self._values = TreeShap(xp, group) if isinstance(group, Forest) else CentredTerms(xp, group)
        self._has_log_odds = not _is_averaged(group)
        self._is_rescaled = as_probabilities and self._has_log_odds
        bases = self._values.bases
        self._bases = move(bases[:, None], xp)
        self.base = (sigmoid(bases) if self._is_rescaled else bases).mean()

    def __call__(self, features: Array) -> tuple[Array, Array]:
        values = self._values(features)
        change = values.sum(axis=0, dtype=np.float64)
        outputs = self._bases + change
        probabilities = sigmoid(outputs) if self._has_log_odds else outputs
        if self._is_rescaled:
            values = values * self._slopes(change, probabilities)
        return values, probabilities

    def _slopes(self, change: Array, probabilities: Array) -> Array:
        """How much each probability has moved for each unit that its log-odds have."""
        xp = self._xp
        start = sigmoid(self._bases)
        is_still = xp.abs(change) < 1e-9
        secant = (probabilities - start) / xp.where(is_still, 1, change)
        return xp.where(is_still, start * (1 - start), secant)


def _is_averaged(group: Forest | Linear) -> bool:
    return isinstance(group, Forest) and group.is_averaged
