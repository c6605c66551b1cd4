"""Why rows got their scores, and which columns matter."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from rareclass._backend import Backend, runs
from rareclass._converters.xgboost_format import feature_types, to_booster
from rareclass._core.arrays import Array, move, to_host
from rareclass._core.progress import Verbose, progress
from rareclass._core.text import number, table
from rareclass._data.block import Block
from rareclass._data.table import Table
from rareclass._packed.forest import Forest
from rareclass._scoring.linear import Linear, sigmoid
from rareclass._scoring.predictor import Predictor, RoundSet

_BLOCK_ROWS = {True: 256, False: 1 << 16}  # on a CPU, where TreeSHAP is slow, and not
_SCALES = {
    "log-odds": "the mean of the rounds' log-odds, before calibration",
    "probability": "the mean score, before calibration",
}


@dataclass(frozen=True, eq=False, repr=False)
class Importance:
    """Each column's importance, highest first: its mean and standard deviation over the rounds."""

    columns: list[str]
    mean: Array
    spread: Array

    @classmethod
    def of(cls, columns: list[str], by_round: Array) -> Importance:
        order = np.argsort(-by_round.mean(axis=0), kind="stable")
        ranked = by_round[:, order]
        return cls([columns[j] for j in order], ranked.mean(axis=0), ranked.std(axis=0))

    def to_frame(self) -> Any:
        import pandas as pd

        return pd.DataFrame({"mean": self.mean, "spread": self.spread}, self.columns)

    def rows(self, most: int) -> list[list[str]]:
        cells = zip(self.columns[:most], self.mean, self.spread, strict=False)
        return [[name, number(mean), number(spread)] for name, mean, spread in cells]

    def __repr__(self) -> str:
        return table(["Column", "Importance", "Spread"], self.rows(20))


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Made by `RareClassEnsemble.explain`. Its arrays are where `X` is.

    Attributes
    ----------
    columns : list of str
    contributions : array of shape (rows, columns)
        SHAP values for trees, and centred terms for linear rounds, as means over the rounds.
    base : float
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
        """The (column, contribution) of the top reasons for the row at this position."""
        values = self.contributions[row].tolist()
        return [(self.columns[j], values[j]) for j in self.top[row].tolist()]

    def to_frame(self) -> Any:
        """A pandas frame of each row's top reasons, and the rounds' disagreement."""
        import pandas as pd

        top, cells = to_host(self.top), {}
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


def importance(predictor: Predictor) -> Importance:
    """Each column's share of a round's split gain, or of the size of its linear terms."""
    sizes, columns = [], predictor.schema.labels
    for one in _rounds(predictor):
        if isinstance(one, Linear):
            sizes.append(one.sizes[:, 0])
        else:
            sizes.append(np.bincount(one.feature + 1, one.gain.clip(0), len(columns) + 1)[1:])
    return Importance.of(columns, np.array([size / (size.sum() or 1) for size in sizes]))


def explain(
    predictor: Predictor, backend: Backend, X: Table, top: int, verbose: Verbose
) -> Explanation:
    if not isinstance(top, Integral) or top < 1:
        raise ValueError(f"top must be 1 or more, not {top!r}.")
    xp, schema, rounds = backend.xp, predictor.schema, _rounds(predictor)
    X, is_averaged = schema.match(X), [getattr(one, "is_averaged", False) for one in rounds]
    explainers = [_explainer(one, backend) for one in rounds]
    scale = "probability" if any(is_averaged) else "log-odds"

    out = X.xp.empty((X.n_rows, X.n_columns), np.float32)
    order = X.xp.empty((X.n_rows, min(top, X.n_columns)), np.int64)
    disagreement, sizes = X.xp.empty(X.n_rows, np.float32), xp.zeros((len(rounds), X.n_columns))
    bases = np.full(len(rounds), np.nan)
    blocks = runs(X.n_rows, _BLOCK_ROWS[backend.device == "cpu"]) if X.n_rows else []
    for run in progress(blocks, len(blocks), "Explaining", "block", verbose):
        features = Block(schema, X, run, xp).float32
        total, chances = xp.zeros(features.shape), []
        for r, explainer in enumerate(explainers):
            terms, bases[r] = explainer(features)
            moved = terms.sum(axis=1)
            chances.append(bases[r] + moved if is_averaged[r] else sigmoid(bases[r] + moved))
            if scale == "probability" and not is_averaged[r]:  # shared out in proportion
                bases[r] = p = float(sigmoid(bases[r]))
                is_still = xp.abs(moved) < 1e-9
                slope = xp.where(
                    is_still, p * (1 - p), (chances[-1] - p) / xp.where(is_still, 1, moved)
                )
                terms = terms * slope[:, None]
            total += terms / len(rounds)
            sizes[r] += xp.abs(terms).sum(axis=0) / X.n_rows
        out[run] = move(total, X.xp)
        order[run] = move(xp.argsort(-total, axis=1)[:, :top], X.xp)
        disagreement[run] = move(xp.stack(chances).std(axis=0), X.xp)
    overall = Importance.of(schema.labels, to_host(sizes))
    return Explanation(schema.labels, out, float(bases.mean()), scale, order, disagreement, overall)


def can_explain(predictor: Predictor) -> bool:
    return all(isinstance(group, Forest | Linear) for group in predictor.groups)


def _rounds(predictor: Predictor) -> list[Any]:
    if not can_explain(predictor):
        raise TypeError(
            "Some of this model's rounds are classifier objects, which rareclass cannot look "
            "inside. Use their own tools, on estimators_[i].classifier_."
        )
    return [one for group in predictor.groups for one in group.rounds()]


def _explainer(one: RoundSet, backend: Backend) -> Callable[[Array], tuple[Array, float]]:
    """From features to each one's float64 contribution, and the base."""
    if isinstance(one, Linear):
        return lambda features: (one.terms(features), (one.intercepts + one.centres.sum()).item())
    import xgboost as xgb

    assert isinstance(one, Forest)
    booster, types = to_booster(one), feature_types(one.n_categories) or None
    booster.set_param({"device": backend.device, "nthread": backend.n_threads})

    def tree_shap(features: Array) -> tuple[Array, float]:
        matrix = xgb.DMatrix(features, feature_types=types, enable_categorical=True)
        values = booster.predict(matrix, pred_contribs=True).astype(np.float64)
        return move(values[:, :-1], backend.xp), float(values[0, -1])

    return tree_shap
