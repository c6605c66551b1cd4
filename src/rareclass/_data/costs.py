"""What each outcome costs, and the decisions that follow from it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from rareclass._backend import select_backend
from rareclass._backend.row_runs import filled
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, beside, device_of, is_dask, module_of, move
from rareclass._core.messages import warn_user
from rareclass._data.labels import read_events
from rareclass._data.vectors import (
    check_aligned,
    is_indexed,
    read_finite,
    read_probabilities,
    read_weights,
)

CELLS = ("fp", "fn", "tp", "tn")

Amount = TypeVar("Amount", float, Array)


class _Outcomes(NamedTuple):
    """Checked rows on one device. `flags` may be one boolean for them all."""

    cells: tuple[Any, ...]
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


@dataclass(frozen=True, eq=False)
class Costs:
    """The cost of each outcome, in any one unit. A gain is a negative cost.

    Parameters
    ----------
    fp, fn, tp, tn : float, or an array or series with a value for each row
        A false alarm, a miss, a hit, and a row that is rightly passed.

    Examples
    --------
    >>> costs = Costs(fp=1, fn=3)
    >>> costs.threshold, costs.expected_loss(0.5), costs.decide([0.1, 0.25]).tolist()
    (0.25, (1.5, 0.5), [False, True])
    """

    fp: Any = 1.0
    fn: Any = 1.0
    tp: Any = 0.0
    tn: Any = 0.0
    _indexed: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        n_rows = None
        for name in CELLS:
            value = getattr(self, name)
            if is_indexed(value):
                self._indexed[f"costs.{name}"] = value
            if isinstance(value, Real) or getattr(value, "ndim", None) == 0:
                if not math.isfinite(value := float(value)):
                    raise ValueError(f"costs.{name} must be finite, not {value}.")
            elif not is_dask(value):  # whose partitions are checked where they lie
                with device_of(value):
                    value = read_finite(module_of(value), value, f"costs.{name}", n_rows)
                n_rows = len(value)
            object.__setattr__(self, name, value)
        check_aligned(**self._indexed)

    @classmethod
    def from_threshold(cls, threshold: float) -> Self:
        """The costs, with a false alarm at 1, under which `threshold` is the best cutoff.

        Parameters
        ----------
        threshold : float
            A probability between 0 and 1.

        Returns
        -------
        Costs
        """
        if not 0 < threshold < 1:
            raise ValueError(f"threshold must be between 0 and 1, not {threshold!r}.")
        return cls(1, (1 - threshold) / threshold)

    @classmethod
    def from_weights(cls, negative: float, positive: float) -> Self:
        """The costs that training with these class weights stands for.

        Parameters
        ----------
        negative, positive : float
            The weight of each class, above 0.

        Returns
        -------
        Costs
        """
        if not (negative > 0 and positive > 0):
            raise ValueError("Class weights and counts must be above 0.")
        return cls(1, positive / negative)

    @classmethod
    def from_counts(cls, before: tuple[float, float], after: tuple[float, float]) -> Self:
        """The costs that resampling stands for.

        Parameters
        ----------
        before, after : (float, float)
            The (negatives, positives) in the data, and in the resample.

        Returns
        -------
        Costs
        """
        return cls.from_weights(after[0] * before[1], after[1] * before[0])

    @classmethod
    def inverse_prevalence(cls, y: Any, sample_weight: Any = None, pos_label: Any = None) -> Self:
        """Costs under which the two classes matter equally. Their threshold is the prevalence.

        Parameters
        ----------
        y : array or series
            Labels of both classes.
        sample_weight : array or series, optional
            A weight of 2 counts a row twice, and 0 leaves it out.
        pos_label : label, optional
            The event. Needed unless the labels are 0/1, -1/1 or booleans.

        Returns
        -------
        Costs
        """
        with cls()._outcomes(y, False, sample_weight, pos_label) as rows:
            missed = rows.weight(rows.is_event)
            alarms = rows.weight(~rows.is_event)
        if not missed or not alarms:
            raise ValueError("y has only one class; inverse-prevalence costs need both.")
        return cls(1, alarms / missed)

    @property
    def is_per_row(self) -> bool:
        """Whether any cell has a value for each row."""
        return not all(isinstance(cell, float) for cell in self._cells)

    @property
    def _cells(self) -> tuple[Any, ...]:
        """(fp, fn, tp, tn)."""
        return self.fp, self.fn, self.tp, self.tn

    @property
    def threshold(self) -> Any:
        """The probability from which flagging loses least: (fp - tn) / (fp - tn + fn - tp).

        Where one action always wins it is 0 or infinity, and for fixed costs a warning says why.
        """
        with select_backend("auto", None, *self._cells) as backend:
            alarm, miss = self._stakes(backend.xp)
            if ((alarm < 0) & (miss < 0)).any():
                raise ValueError(
                    "These costs have no threshold: with fp < tn and fn < tp, the wrong action is "
                    "the cheaper one. Write gains as negative costs, or use decide."
                )
            cutoffs = beside(_cutoffs(backend.xp, alarm, miss), *self._cells)
        if self.is_per_row:
            return cutoffs
        if reason := self._why_one_action_wins():
            warn_user(reason)
        return cutoffs.item()

    @property
    def weights(self) -> tuple[Any, Any]:
        """Weights for (negatives, positives) that move the best cutoff to 0.5."""
        if not self.is_per_row and (reason := self._why_one_action_wins()):
            raise ValueError(f"{reason} No weights or class counts stand for such costs.")
        return self.fp - self.tn, self.fn - self.tp

    def counts(self, negatives: float, positives: float, keep: str = "positives") -> Any:
        """The class sizes to resample to, in place of `weights`.

        Parameters
        ----------
        negatives, positives : float
            The rows of each class in the data.
        keep : "positives" or "negatives"
            The class that stays as it is.

        Returns
        -------
        negatives, positives : float
        """
        alarm, miss = self._fixed("counts").weights
        if keep not in ("positives", "negatives"):
            raise ValueError(f"keep must be 'positives' or 'negatives', not {keep!r}.")
        if keep == "positives":
            return negatives * alarm / miss, positives
        return negatives, positives * miss / alarm

    def expected_loss(self, probability: Any) -> tuple[Any, Any]:
        """What each action can be expected to cost.

        Parameters
        ----------
        probability : float, array or series
            The event's true probability; with costs per row, one for each row or one for all.

        Returns
        -------
        if_passed, if_flagged : float or array
        """

        if_passed = self._of_probability(probability, float, _loss_if_passed)
        if_flagged = self._of_probability(probability, float, _loss_if_flagged)
        return if_passed, if_flagged

    def decide(self, probability: Any) -> Any:
        """Whether flagging has the lower expected loss; that is, from `threshold` up.

        Parameters
        ----------
        probability : float, array or series
            The event's true probability; with costs per row, one for each row or one for all.

        Returns
        -------
        bool or array
        """
        return self._of_probability(probability, bool, _is_worth_flagging)

    def total(
        self, y_true: Any, flagged: Any, sample_weight: Any = None, pos_label: Any = None
    ) -> float:
        """The cost of some decisions.

        Parameters
        ----------
        y_true : array or series
            The true labels.
        flagged : array or series
            The decisions: booleans, or labels like those of `y_true`.
        sample_weight : array or series, optional
            A weight of 2 counts a row twice, and 0 leaves it out.
        pos_label : label, optional
            The event. Needed unless the labels are 0/1, -1/1 or booleans.

        Returns
        -------
        float
        """
        with self._outcomes(y_true, flagged, sample_weight, pos_label) as rows:
            return rows.cost()

    def average(
        self, y_true: Any, flagged: Any, sample_weight: Any = None, pos_label: Any = None
    ) -> float:
        """The cost of some decisions, per row.

        Parameters
        ----------
        y_true : array or series
            The true labels.
        flagged : array or series
            The decisions: booleans, or labels like those of `y_true`.
        sample_weight : array or series, optional
            A weight of 2 counts a row twice, and 0 leaves it out.
        pos_label : label, optional
            The event. Needed unless the labels are 0/1, -1/1 or booleans.

        Returns
        -------
        float
        """
        with self._outcomes(y_true, flagged, sample_weight, pos_label) as rows:
            n_rows = len(rows.is_event) if rows.weights is None else float(rows.weights.sum())
            return rows.cost() / n_rows

    def savings(
        self, y_true: Any, flagged: Any, sample_weight: Any = None, pos_label: Any = None
    ) -> float:
        """The share saved, against the cheaper of flagging nobody and flagging everybody.

        Parameters
        ----------
        y_true : array or series
            The true labels.
        flagged : array or series
            The decisions: booleans, or labels like those of `y_true`.
        sample_weight : array or series, optional
            A weight of 2 counts a row twice, and 0 leaves it out.
        pos_label : label, optional
            The event. Needed unless the labels are 0/1, -1/1 or booleans.

        Returns
        -------
        float
            NaN if that costs nothing.
        """
        with self._outcomes(y_true, flagged, sample_weight, pos_label) as rows:
            return savings(rows.cost(), rows.baseline_cost())

    def _of_counts(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Any:
        """The total cost of a confusion matrix."""
        self._fixed("confusion counts")
        return fp * self.fp + fn * self.fn + tp * self.tp + tn * self.tn

    def _of_rows(self, is_event: Array, weights: Array | None) -> tuple[Array, Array]:
        """Each row's weighted cost if passed, and if flagged."""
        xp = module_of(is_event)
        fp, fn, tp, tn = self._on(xp)._cells
        scale = 1.0 if weights is None else weights
        return xp.where(is_event, fn, tn) * scale, xp.where(is_event, tp, fp) * scale

    def _fixed(self, purpose: str) -> Self:
        if self.is_per_row:
            raise ValueError(
                f"Costs per row cannot be applied to {purpose}. Pass them with the rows, as "
                "costs=, and ask for the metric 'cost'. To decide row by row, call "
                "predict(X, costs)."
            )
        return self

    def _check_rows(self, n_rows: int, **others: Any) -> None:
        """Refuse costs per row that do not pair up with other arguments."""
        if self.is_per_row and len(self) != n_rows:
            raise ValueError(f"costs has {len(self):,} values for {n_rows:,} rows; give one a row.")
        check_aligned(**others, **self._indexed)

    def _on(self, xp: ArrayModule) -> Costs:
        """The same costs, in arrays of `xp`."""
        return self._changed(lambda cell: move(cell, xp))

    # These three let scikit-learn slice costs as it slices weights.
    @property
    def shape(self) -> tuple[int]:
        """The number of rows, as a tuple; 1 for fixed costs."""
        return (len(self),)

    def __len__(self) -> int:
        return next((len(cell) for cell in self._cells if not isinstance(cell, float)), 1)

    def __getitem__(self, rows: Any) -> Costs:
        rows = rows[0] if isinstance(rows, tuple) else rows
        if isinstance(rows, slice):
            return self._changed(lambda cell: cell[rows])
        rows = rows if hasattr(rows, "get") and not is_indexed(rows) else _positions(rows)
        return self._changed(lambda cell: cell[move(rows, module_of(cell))])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Costs) or self.is_per_row or other.is_per_row:
            return self is other
        return self._cells == other._cells

    def __hash__(self) -> int:
        return id(self) if self.is_per_row else hash(self._cells)

    def __repr__(self) -> str:
        shown = (f"{c:g}" if isinstance(c, float) else "<per row>" for c in self._cells)
        return f"Costs({', '.join(map('{}={}'.format, CELLS, shown))})"

    def _changed(self, change: Any) -> Costs:
        changed = object.__new__(Costs)  # the cells were checked when they came in
        object.__setattr__(changed, "_indexed", {})
        for name, cell in zip(CELLS, self._cells, strict=True):
            object.__setattr__(changed, name, cell if isinstance(cell, float) else change(cell))
        return changed

    def _stakes(self, xp: ArrayModule) -> tuple[Array, Array]:
        """What the wrong action adds to the cost of a negative, and of a positive."""
        fp, fn, tp, tn = self._on(xp)._cells
        return xp.asarray(fp - tn), xp.asarray(fn - tp)

    def _why_one_action_wins(self) -> str | None:
        if self.fn <= self.tp:
            return "Under these costs nobody is worth flagging: a miss costs no more than a hit."
        if self.fp <= self.tn:
            return "Under these costs everybody is flagged: a false alarm costs no more than tn."
        return None

    def _of_probability(
        self, probability: Any, dtype: type, compute: Callable[[Costs, Array], Array]
    ) -> Any:
        is_number = isinstance(probability, Real)
        inputs = probability, *self._cells
        with select_backend("auto", None, *inputs) as backend:
            values = [probability] if is_number else probability
            p = read_probabilities(backend.xp, values, "probability")
            costs = self._on(backend.xp)
            if is_number:
                result = compute(costs, p)
            else:
                self._check_rows(len(p), probability=probability)
                result = filled(backend, len(p), dtype, lambda run: compute(costs[run], p[run]))
            return result.item() if is_number and not self.is_per_row else beside(result, *inputs)

    @contextmanager
    def _outcomes(self, y: Any, flagged: Any, weights: Any, pos_label: Any) -> Iterator[_Outcomes]:
        # As pandas objects, their indexes can be compared.
        y, flagged, weights = (v.compute() if is_dask(v) else v for v in (y, flagged, weights))
        with select_backend("auto", None, y, flagged, weights, *self._cells) as backend:
            xp = backend.xp
            is_event, flags = read_events(xp, y, pos_label, flagged)
            self._check_rows(len(is_event), y_true=y, flagged=flagged, sample_weight=weights)
            weights = read_weights(xp, weights, len(is_event))
            yield _Outcomes(self._on(xp)._cells, is_event, flags, weights)


def check_costs(costs: Any) -> Costs | None:
    if not isinstance(costs, Costs | None):
        raise TypeError("costs must be rareclass.Costs, such as Costs(fp=1, fn=amounts).")
    return costs


def savings(cost: Amount, baseline: float) -> Amount:
    """NaN if the baseline costs nothing."""
    return (baseline - cost) / (abs(baseline) or math.nan)


def _loss_if_passed(costs: Costs, p: Array) -> Array:
    return _mixed(p, costs.fn, costs.tn)


def _loss_if_flagged(costs: Costs, p: Array) -> Array:
    return _mixed(p, costs.tp, costs.fp)


def _mixed(p: Array, if_event: Any, if_other: Any) -> Array:
    loss: Array = p * if_event
    if not isinstance(if_other, float) or if_other:
        loss = loss + (1 - p) * if_other
    return loss


def _is_worth_flagging(costs: Costs, p: Array) -> Array:
    xp = module_of(p)
    alarm, miss = costs._stakes(xp)
    flags = p >= _cutoffs(xp, alarm, miss)
    if (alarm < 0).any():
        is_reversed = (alarm < 0) & (miss < 0)
        flags = xp.where(is_reversed, p < _cutoffs(xp, -alarm, -miss), flags)
    return flags


def _cutoffs(xp: ArrayModule, alarm: Array, miss: Array) -> Array:
    if (alarm > 0).all() and (miss > 0).all():
        return xp.asarray(alarm / (alarm + miss))
    is_contest = (alarm > 0) & (miss > 0)
    always = (alarm <= 0) & (miss >= 0) & (miss > alarm)
    share = alarm / xp.where(is_contest, alarm + miss, 1.0)
    return xp.where(is_contest, share, xp.where(always, 0.0, math.inf))


def _positions(rows: Any) -> Array:
    return rows.values if is_indexed(rows) else np.asarray(rows)
