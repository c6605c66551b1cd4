"""The arithmetic of costs, on checked values that lie on one device."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, module_of


class Cells(NamedTuple):
    """Each is a float, or an array with a value for each row."""

    fp: Any
    fn: Any
    tp: Any
    tn: Any

    def of_rows(self, rows: slice) -> Cells:
        return Cells(*(cell if isinstance(cell, float) else cell[rows] for cell in self))

    def stakes(self, xp: ArrayModule) -> tuple[Array, Array]:
        """What the wrong action adds to the cost of a negative, and of a positive."""
        return xp.asarray(self.fp - self.tn), xp.asarray(self.fn - self.tp)


class Outcomes(NamedTuple):
    """Checked rows on one device. `flags` may be one boolean for them all."""

    cells: Cells
    is_event: Array
    flags: Any
    weights: Array | None

    def cost(self) -> float:
        is_event = self.is_event
        is_flagged = self.flags
        if isinstance(is_flagged, bool):
            is_flagged = module_of(is_event).full(len(is_event), is_flagged, bool)
        outcomes = (  # in the order of the cells; of booleans, "greater" is "and not"
            lambda: is_flagged > is_event,
            lambda: is_event > is_flagged,
            lambda: is_event & is_flagged,
            lambda: ~(is_event | is_flagged),
        )
        return sum(map(self._cost_of, self.cells, outcomes))

    def baseline_cost(self) -> float:
        """Of flagging nobody or everybody, whichever is cheaper."""
        return min(self._replace(flags=flags).cost() for flags in (False, True))

    def weight(self, rows: Array) -> float:
        if self.weights is None:
            return float(module_of(rows).count_nonzero(rows))
        return float(self.weights[rows].sum())

    def _cost_of(self, cell: Any, outcome: Callable[[], Array]) -> float:
        if isinstance(cell, float):
            return cell * self.weight(outcome()) if cell else 0.0
        rows = outcome()
        amounts = cell[rows] if self.weights is None else cell[rows] * self.weights[rows]
        return float(amounts.sum())


def loss_if_passed(cells: Cells, p: Array) -> Any:
    return _mixed(p, cells.fn, cells.tn)


def loss_if_flagged(cells: Cells, p: Array) -> Any:
    return _mixed(p, cells.tp, cells.fp)


def _mixed(p: Array, if_event: Any, if_other: Any) -> Any:
    if _is_zero(if_other):
        return p * if_event
    if _is_zero(if_event):
        return (1 - p) * if_other
    return p * if_event + (1 - p) * if_other


def _is_zero(cell: Any) -> bool:
    return isinstance(cell, float) and cell == 0


def is_worth_flagging(cells: Cells, p: Array) -> Array:
    xp = module_of(p)
    alarm, miss = cells.stakes(xp)
    flags = p >= cutoffs(xp, alarm, miss)
    if (alarm < 0).any():
        is_reversed = (alarm < 0) & (miss < 0)
        flags = xp.where(is_reversed, p < cutoffs(xp, -alarm, -miss), flags)
    return flags


def cutoffs(xp: ArrayModule, alarm: Array, miss: Array) -> Array:
    if (alarm > 0).all() and (miss > 0).all():
        return xp.asarray(alarm / (alarm + miss))
    is_contest = (alarm > 0) & (miss > 0)
    always = (alarm <= 0) & (miss >= 0) & (miss > alarm)
    share = alarm / xp.where(is_contest, alarm + miss, 1.0)
    return xp.where(is_contest, share, xp.where(always, 0.0, math.inf))
