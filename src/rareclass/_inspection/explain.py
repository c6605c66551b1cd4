"""Why rows got their scores, and which columns matter."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from rareclass._backend import Backend, runs
from rareclass._converters.xgboost_format import feature_types, to_booster
from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._core.progress import Verbose, progress
from rareclass._core.text import number, table
from rareclass._data.block import Block
from rareclass._data.schema import Schema
from rareclass._data.table import Table
from rareclass._packed.forest import Forest
from rareclass._scoring.linear import Linear, sigmoid
from rareclass._scoring.predictor import Predictor

_BLOCK_ROWS = {True: 256, False: 1 << 16}  # on a CPU, where TreeSHAP is slow, and not
_SCALES = {
    "log-odds": "the mean of the rounds' log-odds, before calibration",
    "probability": "the mean score, before calibration",
}


@dataclass(frozen=True, eq=False, repr=False)
class Importance:
    """How much each column matters, highest first.

    Attributes
    ----------
    columns : list of str
        The names of the columns of `X`.
    mean, spread : array
        Each one's importance: its mean and its standard deviation over the rounds.
    """

    columns: list[str]
    mean: Array
    spread: Array

    @classmethod
    def _of(cls, columns: list[str], by_round: Array) -> Importance:
        order = np.argsort(-by_round.mean(axis=0), kind="stable")
        ranked = by_round[:, order]
        return cls([columns[j] for j in order], ranked.mean(axis=0), ranked.std(axis=0))

    def to_frame(self) -> Any:
        """The importances as a table.

        Returns
        -------
        pandas.DataFrame
            "mean" and "spread", indexed by column.
        """
        import pandas as pd

        return pd.DataFrame({"mean": self.mean, "spread": self.spread}, self.columns)

    def _rows(self, most: int) -> list[list[str]]:
        cells = zip(self.columns[:most], self.mean, self.spread, strict=False)
        return [[name, number(mean), number(spread)] for name, mean, spread in cells]

    def __repr__(self) -> str:
        return table(["Column", "Importance", "Spread"], self._rows(20))


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Made by `RareClassEnsemble.explain`. Its arrays are where `X` is.

    Attributes
    ----------
    columns : list of str
        Those of `X`. One that the model reads in several ways, as it does a date, has their sum.
    contributions : array of shape (rows, columns)
        SHAP values for trees, and centred terms for linear rounds, as means over the rounds.
    base : float
        What a row gets before any column contributes.
    scale : "log-odds" or "probability"
        `base` plus a row's contributions is the mean of the rounds' log-odds; or, if some rounds
        are forests, which have none, the mean score. Neither is the calibrated probability.
    top : array of shape (rows, top)
        The positions of the columns that push each row most towards the event.
    disagreement : array
        The standard deviation of the rounds' probabilities for each row.
    importance : Importance
        By mean absolute contribution on these rows.
    """

    columns: list[str]
    contributions: Array
    base: float
    scale: str
    top: Array
    disagreement: Array
    importance: Importance

    def reasons(self, row: int) -> list[tuple[str, float]]:
        """The columns that push one row most towards the event.

        Parameters
        ----------
        row : int
            Its position among the rows that were explained.

        Returns
        -------
        list of (str, float)
            Each column's name and contribution, highest first.
        """
        values = self.contributions[row].tolist()
        return [(self.columns[j], values[j]) for j in self.top[row].tolist()]

    def to_frame(self) -> Any:
        """Each row's top reasons, and the rounds' disagreement.

        Returns
        -------
        pandas.DataFrame
            "reason_1", "contribution_1", "reason_2" and so on, and then "disagreement".
        """
        import pandas as pd

        top = to_host(self.top)
        cells = {}
        values = np.take_along_axis(to_host(self.contributions), top, axis=1)
        for k in range(top.shape[1]):
            cells[f"reason_{k + 1}"] = np.array(self.columns, object)[top[:, k]]
            cells[f"contribution_{k + 1}"] = values[:, k]
        return pd.DataFrame(cells | {"disagreement": to_host(self.disagreement)})

    def __len__(self) -> int:
        return len(self.top)

    def __repr__(self) -> str:
        rows = [
            [
                i,
                *(f"{name} {value:+.3g}" for name, value in self.reasons(i)),
                number(float(self.disagreement[i])),
            ]
            for i in range(min(len(self), 10))
        ]
        header = ["Row", *(f"Reason {k + 1}" for k in range(self.top.shape[1])), "Disagreement"]
        note = f"{len(self):,} rows. With the base, {self.base:.3g}, all columns add up to"
        return f"{table(header, rows)}\n\n{note} {_SCALES[self.scale]}."


class _Terms(NamedTuple):
    """One round's account of some rows: its output is `base` plus a row's `values`."""

    values: Array  # float64, with a column for each feature
    base: float
    is_log_odds: bool  # or else a probability

    @property
    def probabilities(self) -> Array:
        outputs: Array = self.base + self.values.sum(axis=1)
        return sigmoid(outputs) if self.is_log_odds else outputs

    def as_probabilities(self) -> _Terms:
        """The change in probability, shared out in proportion to the terms."""
        if not self.is_log_odds:
            return self
        xp = module_of(self.values)
        base = float(expit(self.base))
        change = self.values.sum(axis=1)
        is_still = xp.abs(change) < 1e-9
        secant = (self.probabilities - base) / xp.where(is_still, 1, change)
        slope = xp.where(is_still, base * (1 - base), secant)
        return _Terms(self.values * slope[:, None], base, is_log_odds=False)


def importance(predictor: Predictor) -> Importance:
    """Each column's share of a round's split gain, or of the size of its linear terms."""
    schema = predictor.schema
    by_feature = np.array([_sizes(one, schema.n_features) for one in _rounds(predictor)])
    sizes = _by_column(schema, by_feature)
    totals = sizes.sum(axis=1, keepdims=True)
    return Importance._of(schema.labels, sizes / np.where(totals > 0, totals, 1))


def explain(
    predictor: Predictor, backend: Backend, X: Table, top: int, verbose: Verbose
) -> Explanation:
    if not isinstance(top, Integral) or top < 1:
        raise ValueError(f"top must be 1 or more, not {top!r}.")
    xp = backend.xp
    schema = predictor.schema
    X = schema.match(X)
    rounds = _rounds(predictor)
    explainers = [_explainer(one, backend) for one in rounds]
    has_forests = any(isinstance(one, Forest) and one.is_averaged for one in rounds)
    n_columns = len(schema.labels)

    contributions = X.xp.empty((X.n_rows, n_columns), np.float32)
    order = X.xp.empty((X.n_rows, min(top, n_columns)), np.int64)
    disagreement = X.xp.empty(X.n_rows, np.float32)
    sizes = xp.zeros((len(rounds), n_columns))
    bases = np.full(len(rounds), np.nan)
    blocks = runs(X.n_rows, _BLOCK_ROWS[backend.device == "cpu"]) if X.n_rows else []
    for run in progress(blocks, len(blocks), "Explaining", "block", verbose):
        features = Block(schema, X, run, xp).float32
        mean = xp.zeros((len(features), n_columns))
        probabilities = []
        for position, explainer in enumerate(explainers):
            terms = explainer(features).as_probabilities() if has_forests else explainer(features)
            values = _by_column(schema, terms.values)
            mean += values / len(rounds)
            sizes[position] += xp.abs(values).sum(axis=0) / X.n_rows
            bases[position] = terms.base
            probabilities.append(terms.probabilities)
        contributions[run] = move(mean, X.xp)
        order[run] = move(xp.argsort(-mean, axis=1)[:, :top], X.xp)
        disagreement[run] = move(xp.stack(probabilities).std(axis=0), X.xp)
    return Explanation(
        columns=schema.labels,
        contributions=contributions,
        base=float(bases.mean()),
        scale="probability" if has_forests else "log-odds",
        top=order,
        disagreement=disagreement,
        importance=Importance._of(schema.labels, to_host(sizes)),
    )


def can_explain(predictor: Predictor) -> bool:
    return all(isinstance(group, Forest | Linear) for group in predictor.groups)


def _rounds(predictor: Predictor) -> list[Any]:
    if not can_explain(predictor):
        raise TypeError(
            "Some of this model's rounds are classifier objects, which rareclass cannot look "
            "inside. Use their own tools, on estimators_[i].classifier_."
        )
    return [one for group in predictor.groups for one in group.rounds()]


def _by_column(schema: Schema, by_feature: Array) -> Array:
    """Each row's sums over the features that come from one of the user's columns."""
    columns = schema.column_of_feature
    if np.array_equal(columns, np.arange(len(schema.fields))):
        return by_feature
    sums = module_of(by_feature).zeros((len(by_feature), len(schema.fields)))
    for feature, column in enumerate(columns.tolist()):
        sums[:, column] += by_feature[:, feature]
    return sums


def _sizes(one: Forest | Linear, n_features: int) -> Array:
    if isinstance(one, Linear):
        return one.sizes[:, 0]
    is_split = one.feature >= 0
    return np.bincount(one.feature[is_split], one.gain[is_split].clip(0), n_features)


def _explainer(one: Forest | Linear, backend: Backend) -> Callable[[Array], _Terms]:
    if isinstance(one, Linear):
        base = (one.intercepts + one.centres.sum()).item()
        return lambda features: _Terms(one.terms(features), base, is_log_odds=True)
    import xgboost as xgb

    booster = to_booster(one)
    types = feature_types(one.n_categories) or None
    booster.set_param({"device": backend.device, "nthread": backend.n_threads})

    def tree_shap(features: Array) -> _Terms:
        matrix = xgb.DMatrix(features, feature_types=types, enable_categorical=True)
        values = booster.predict(matrix, pred_contribs=True).astype(np.float64)
        return _Terms(move(values[:, :-1], backend.xp), float(values[0, -1]), not one.is_averaged)

    return tree_shap
