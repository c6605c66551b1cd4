"""How much each column matters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array
from rareclass._core.text import number, table
from rareclass._inspection.explain.columns import ColumnSums
from rareclass._inspection.explain.rounds import open_groups
from rareclass._packed.forest import Forest
from rareclass._scoring.linear import Linear
from rareclass._scoring.predictor import Predictor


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
    def _of(cls, columns: Sequence[str], by_round: Array) -> Importance:
        """`by_round` has a line for each column."""
        order = np.argsort(-by_round.mean(axis=1), kind="stable")
        ranked = by_round[order]
        return cls([columns[j] for j in order], ranked.mean(axis=1), ranked.std(axis=1))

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


def importance_by_round(predictor: Predictor) -> Array:
    """Each column's share of each round's split gain, or of the size of its linear terms."""
    by_feature = np.hstack([_sizes(group) for group in open_groups(predictor)])
    sizes = ColumnSums(NUMPY, predictor.schema)(by_feature)
    totals = sizes.sum(axis=0)
    return sizes / np.where(totals > 0, totals, 1)


def _sizes(group: Forest | Linear) -> Array:
    """By feature and round."""
    if isinstance(group, Linear):
        return group.sizes
    shape = len(group.n_categories), group.n_rounds
    round_of_node = np.arange(group.n_rounds).repeat(group.trees_per_round)
    round_of_node = round_of_node.repeat(group.nodes_per_tree)
    is_split = group.feature >= 0
    cells = np.ravel_multi_index((group.feature[is_split], round_of_node[is_split]), shape)
    return np.bincount(cells, group.gain[is_split].clip(0), np.prod(shape)).reshape(shape)
