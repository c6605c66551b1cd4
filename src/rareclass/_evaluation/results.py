"""What repeated experiments measured."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from rareclass._core import plots
from rareclass._core.arrays import Array
from rareclass._core.messages import check_choice
from rareclass._core.text import counted, number, table
from rareclass._sweep.objective import check_confidence

RANKING_METRICS = ("average_precision", "roc_auc")


class Difference(NamedTuple):
    """How far one model is ahead of another. Made by `Experiment.differences`, and by `evaluate`.

    Attributes
    ----------
    mean : float
        Over the splits; or in a report, on its rows.
    low, high : float
        Its confidence interval; NaN if there is only one split, or in a report with weights.
    """

    mean: float
    low: float
    high: float


@dataclass(frozen=True, repr=False)
class Experiment:
    """The results of each model on each split. Made by `cross_validate` and `compare`.

    Attributes
    ----------
    records : list of dict
        One for each model and split.
    metric : str
        The headline. Its column has a ceiling beside it, such as "f1_ceiling", unless it is one of
        the ranking, which no threshold changes.
    how_split : str
        "at random", "in time", "by group" or "by cv".
    """

    records: list[dict[str, Any]]
    metric: str
    how_split: str

    @property
    def models(self) -> list[str]:
        """The models' names, in the order given."""
        return list(dict.fromkeys(record["model"] for record in self.records))

    def values(self, column: str | None = None, model: str | None = None) -> Array:
        """One model's value on each split.

        Parameters
        ----------
        column : str, optional
            A key of the records, such as "average_precision". By default the headline.
        model : str, optional
            One of `models`. By default the first.

        Returns
        -------
        array
        """
        column = column or self.metric
        model = self.models[0] if model is None else model
        check_choice("model", model, self.models)
        if column not in self.records[0]:
            raise ValueError(f"{column!r} is not one of {', '.join(self.records[0])}.")
        return np.array([r[column] for r in self.records if r["model"] == model], np.float64)

    def differences(
        self, column: str | None = None, model: str | None = None, confidence: float = 0.95
    ) -> dict[str, Difference]:
        """One model's value less each other's, paired by split.

        Splits share rows, so more of them do not make a difference certain. The interval uses
        Nadeau and Bengio's variance, which has test rows / training rows added to 1 / splits.

        Parameters
        ----------
        column : str, optional
            A key of the records, such as "average_precision". By default the headline.
        model : str, optional
            The one of `models` to subtract the others from. By default the first.
        confidence : float
            That of the intervals.

        Returns
        -------
        dict
            A `Difference` for each other model, by name.
        """
        check_confidence(confidence)
        model = self.models[0] if model is None else model
        overlap = self.values("n_test").mean() / self.values("n_train").mean()
        found = {}
        for other in (name for name in self.models if name != model):
            gaps = self.values(column, model) - self.values(column, other)
            mean = float(gaps.mean())
            reach = math.nan
            if len(gaps) > 1:
                error = gaps.std(ddof=1) * math.sqrt(1 / len(gaps) + overlap)
                reach = float(error * stdtrit(len(gaps) - 1, (1 + confidence) / 2))
            found[other] = Difference(mean, mean - reach, mean + reach)
        return found

    def to_frame(self) -> Any:
        """The records as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each model and split.
        """
        import pandas as pd

        return pd.DataFrame(self.records)

    def plot(self, column: str | None = None, ax: Any = None) -> Any:
        """Draw each model's values, with lines that join those of one split. Needs matplotlib.

        Parameters
        ----------
        column : str, optional
            A key of the records. By default the headline.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        values = {name: self.values(column, name) for name in self.models}
        return plots.distributions(values, column or self.metric, ax)

    def __repr__(self) -> str:
        columns = list(dict.fromkeys([self.metric, *RANKING_METRICS]))
        note = "Means, and standard deviations in brackets."
        if self.metric not in RANKING_METRICS:
            columns.insert(1, f"{self.metric}_ceiling")
            note += " The ceiling is the best that any\n"
            note += "threshold gives on the test labels, in hindsight."
        rows = [
            [column, *(self._spread(column, name) for name in self.models)] for column in columns
        ]
        for column in "fit_seconds", "score_seconds":
            rows.append([column, *(f"{self.values(column, m).mean():.3f}" for m in self.models)])
        header = [f"{counted(len(self.values()), 'split')} {self.how_split}", *self.models]
        parts = [f"{table(header, rows)}\n{note}"]
        if len(self.models) > 1:
            compared = list(dict.fromkeys([self.metric, "average_precision"]))
            by_column = list(map(self.differences, compared))
            rows = [
                [name, *(written(each[name]) for each in by_column)] for name in self.models[1:]
            ]
            parts.append(table([f"{self.models[0]} less (95% interval)", *compared], rows))
        return "\n\n".join(parts)

    def _spread(self, column: str, model: str) -> str:
        values = self.values(column, model)
        mean = number(values.mean())
        return f"{mean} ({number(values.std(ddof=1))})" if len(values) > 1 else mean


def written(difference: Difference) -> str:
    mean, low, high = map(number, difference)
    return mean if math.isnan(difference.low) else f"{mean} ({low} to {high})"
