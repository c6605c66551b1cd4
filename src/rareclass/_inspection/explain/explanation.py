"""What `explain` gives: each row's contributions, and its reasons."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from importlib import import_module
from numbers import Real
from operator import index
from typing import Any, NamedTuple

import numpy as np

from rareclass._core.arrays import Array, to_host
from rareclass._core.text import counted, number, printable, table
from rareclass._inspection.explain.evidence import RowEvidence
from rareclass._inspection.explain.importance import Importance
from rareclass._inspection.explain.values import RowValues

_SCALES = {
    "log-odds": "the mean of the rounds' log-odds, before calibration",
    "probability": "the mean score, before calibration",
}
_ROWS_SHOWN = 10


class _ColumnContribution(NamedTuple):
    column: str
    contribution: float


class Reason(_ColumnContribution):
    """One column's part in a row's score. As text it reads "shop = a17: 31% events in 212 rows".

    It is the pair (column, contribution), so ``dict(reasons)`` maps the one to the other.

    Attributes
    ----------
    column : str
    contribution : float
        On the explanation's scale. A positive one pushes the row towards the event.
    value : object
        What the row has in that column; None if it is missing.
    """

    value: Any = None
    _ending = ""

    @property
    def evidence(self) -> str | None:
        """What the model knows of the value, such as "8 times this card's usual"; or None."""
        return _on_its_own(self._ending)

    def __str__(self) -> str:
        return f"{self.column} = {_as_text(self.value)}{self._ending}"

    def __repr__(self) -> str:
        return f"{printable(self)} ({self.contribution:+.3g})"


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Each column's contribution to each row's score. Made by `RareClassEnsemble.explain`.

    Its arrays are on the device of `X`.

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
        The positions of the columns that push each row most towards the event, or least away.
    disagreement : array
        The standard deviation of the rounds' probabilities for each row.
    """

    columns: list[str]
    contributions: Array
    base: float
    scale: str
    top: Array
    disagreement: Array
    _sizes: Array  # the mean absolute contributions, by column and round
    _values: RowValues
    _evidence: RowEvidence
    _only_raising: bool

    @cached_property
    def importance(self) -> Importance:
        """The columns, ranked by their mean absolute contribution on these rows."""
        return Importance._of(self.columns, self._sizes)

    def reasons(self, row: int = 0) -> list[Reason]:
        """The columns that push one row most towards the event.

        Parameters
        ----------
        row : int
            Its position among the rows that were explained.

        Returns
        -------
        list of Reason
            Each column's name, contribution, value and evidence, highest first. A safe row may have
            fewer than `top`, or none.
        """
        if not -len(self) <= row < len(self):
            raise IndexError(f"There is no row {row} among the {len(self):,} that were explained.")
        row = index(row) % len(self)
        contributions = self.contributions[row].tolist()
        columns = [j for j in self.top[row].tolist() if self._is_reason(contributions[j])]
        reasons = []
        for column, value in zip(columns, self._values.in_row(row, columns), strict=True):
            reason = Reason(self.columns[column], contributions[column])
            reason.value = value
            (reason._ending,) = self._evidence.in_column(column, np.array([row]))
            reasons.append(reason)
        return reasons

    def to_frame(self) -> Any:
        """Each row's top reasons, and the rounds' disagreement.

        Returns
        -------
        pandas.DataFrame
            With the index of `X`, if it has one. "reason_1" names a column, "value_1" is the row's
            value there, "contribution_1" its effect, and "evidence_1" the words for it. "reason_2"
            and the rest follow, missing where a row has no more, and then "disagreement".
        """
        import pandas as pd

        top = to_host(self.top)
        contributions = np.take_along_axis(to_host(self.contributions), top, axis=1)
        is_reason = self._is_reason(contributions)
        named = np.where(is_reason, top, -1).ravel()
        values, evidence = np.full((2, *top.shape), None, object)
        for column, cells in pd.Series(named).groupby(named).indices.items():
            if column >= 0:
                rows = cells // top.shape[1]
                values.flat[cells] = self._values.in_column(int(column), rows)
                evidence.flat[cells] = list(
                    map(_on_its_own, self._evidence.in_column(column, rows))
                )

        names = pd.Index(self.columns)
        frame = {}
        for k in range(top.shape[1]):
            frame[f"reason_{k + 1}"] = names.take(top[:, k]).where(is_reason[:, k])
            frame[f"value_{k + 1}"] = pd.Index(values[:, k], dtype=object)
            frame[f"contribution_{k + 1}"] = np.where(is_reason[:, k], contributions[:, k], np.nan)
            frame[f"evidence_{k + 1}"] = pd.Index(evidence[:, k], dtype=object)
        frame["disagreement"] = to_host(self.disagreement)
        return pd.DataFrame(frame, self._values.index)

    def to_shap(self) -> Any:
        """The same explanation for the plots of the shap package, which must be installed.

        Returns
        -------
        shap.Explanation
            On the host. Its `display_data` has the rows' values. So has its `data`, as numbers:
            text and times are given by their rank among these rows.
        """
        try:
            shap = import_module("shap")
        except ImportError as error:
            raise ImportError("to_shap needs the shap package: pip install shap") from error

        every_row = np.arange(len(self))
        numbers = np.empty(self.contributions.shape)
        shown = np.empty(self.contributions.shape, object)
        for column in range(len(self.columns)):
            values = self._values.in_column(column, every_row)
            numbers[:, column], shown[:, column] = _for_plots(values)
        return shap.Explanation(
            values=to_host(self.contributions).astype(np.float64),
            base_values=np.full(len(self), self.base),
            data=numbers,
            display_data=shown,
            feature_names=list(self.columns),
        )

    def __len__(self) -> int:
        return len(self.top)

    def __repr__(self) -> str:
        n_reasons = self.top.shape[1]
        rows = []
        for row in range(min(len(self), _ROWS_SHOWN)):
            reasons = [*map(repr, self.reasons(row)), *[""] * n_reasons][:n_reasons]
            rows.append([row, *reasons, number(float(self.disagreement[row]))])
        header = ["Row", *(f"Reason {k + 1}" for k in range(n_reasons)), "Disagreement"]
        count = counted(len(self), "row")
        note = f"{count}. With the base, {self.base:.3g}, all columns add up to"
        return f"{table(header, rows)}\n\n{note} {_SCALES[self.scale]}."

    def _is_reason(self, contributions: Any) -> Any:
        return (contributions > 0) | (not self._only_raising)


def _on_its_own(ending: str) -> str | None:
    """Without the colon or comma that joins it to a value."""
    return ending[2:] or None


def _as_text(value: Any) -> str:
    if value is None:
        return "missing"
    if isinstance(value, float):  # seven digits hide float32's noise, and an identifier keeps all
        return f"{value:.16g}" if value.is_integer() and abs(value) < 1e16 else f"{value:.7g}"
    return str(value)


def _for_plots(values: list[Any]) -> tuple[Any, Any]:
    """A column as numbers, which colour and place the points, and as it is to be shown."""
    distinct = set(values) - {None}
    if all(isinstance(value, Real) for value in distinct):
        numbers = np.array(values, np.float64)
        return numbers, numbers
    are_times = all(isinstance(value, date | timedelta) for value in distinct)
    ordered = sorted(distinct) if are_times else sorted(distinct, key=str)
    ranks = {value: rank for rank, value in enumerate(ordered)}
    return [ranks.get(value, np.nan) for value in values], list(map(_as_text, values))
