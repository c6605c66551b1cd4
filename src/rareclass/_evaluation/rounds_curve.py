"""Quality against the number of rounds, from one fit."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareclass._backend import select_backend
from rareclass._core import plots
from rareclass._core.arrays import Array, move
from rareclass._core.messages import check_choice
from rareclass._ensemble import RareClassEnsemble
from rareclass._evaluation.training import checked
from rareclass._scoring.predictor import Predictor
from rareclass._sources.arguments import Data
from rareclass._sources.memory import in_memory
from rareclass._sweep.counting import count
from rareclass._sweep.scored import ScoredInput
from rareclass._tables.wrap_table import as_table


@dataclass(frozen=True, eq=False)
class RoundsCurve:
    """The quality of the first 1, 2, 3... rounds. Made by `rounds_curve`.

    Attributes
    ----------
    n_rounds, average_precision, roc_auc : array
        An entry for each number of rounds.
    """

    n_rounds: Array
    average_precision: Array
    roc_auc: Array

    def to_frame(self) -> Any:
        """The curve as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each number of rounds.
        """
        import pandas as pd

        return pd.DataFrame(vars(self))

    def plot(self, metric: str = "average_precision", ax: Any = None) -> Any:
        """Draw the curve. Needs matplotlib.

        Parameters
        ----------
        metric : "average_precision" or "roc_auc"
            What to draw against the number of rounds.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        check_choice("metric", metric, ("average_precision", "roc_auc"))
        return plots.rounds(self.n_rounds, getattr(self, metric), metric, ax)


def rounds_curve(
    model: RareClassEnsemble, X: Any, y: Any, sample_weight: Any = None
) -> RoundsCurve:
    """How well the first few of a fitted model's rounds rank held-out rows.

    Parameters
    ----------
    model : RareClassEnsemble
        Fitted.
    X : array or table
        Rows that the model did not train on.
    y : array, series or str
        Their labels, of both classes, or the column of `X` that holds them.
    sample_weight : array, series or str, optional
        A weight of 2 counts a row twice, and 0 leaves it out.

    Returns
    -------
    RoundsCurve
    """
    model = copy(model)  # another thread may refit the original
    predictor = model._fitted().predictor
    labels = tuple(model.classes_.tolist())
    data = checked(Data(X, y, sample_weight))
    table = as_table(data.X)
    areas = []
    with select_backend(model.device, model.n_jobs, *data.arrays) as backend:
        total = backend.xp.zeros(table.n_rows)
        given = ScoredInput(
            data.y, total, data.sample_weight, model.pos_label_, labels=labels, needs_both=True
        )
        for members in zip(*(group.rounds() for group in predictor.groups), strict=True):
            total += move(Predictor(predictor.schema, members).score(backend, table), backend.xp)
            rows = given.read(backend)
            areas.append(count(in_memory(backend, rows[rows.counted])).areas)
    roc_auc, average_precision = np.transpose(areas)
    return RoundsCurve(np.arange(1, len(areas) + 1), average_precision, roc_auc)
