"""What each outcome costs, and the decisions that follow from it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self, TypeVar

import numpy as np

from rareclass._backend import select_backend
from rareclass._backend.chunking import filled
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, beside, device_of, is_dask, module_of, move
from rareclass._core.messages import warn_user
from rareclass._costs.formulas import (
    Cells,
    Outcomes,
    cutoffs,
    is_worth_flagging,
    loss_if_flagged,
    loss_if_passed,
)
from rareclass._tables.containers import column_labels, take_column
from rareclass._tables.labels import read_events
from rareclass._tables.vectors import (
    check_aligned,
    is_indexed,
    read_finite,
    read_probabilities,
    read_weights,
)

CELLS = Cells._fields

Amount = TypeVar("Amount", float, Array)


@dataclass(frozen=True, eq=False)
class Costs:
    """The cost of each outcome, in any one unit. A gain is a negative cost.

    Parameters
    ----------
    fp, fn, tp, tn : float, array, series or str
        A false alarm, a miss, a hit, and a row that is rightly passed. Each is one number, a value
        for each row, or the name of the column of X that holds those. Costs that are numbers and
        names can be a model's `threshold`, and are then saved with it.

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
            elif not is_dask(value) and not isinstance(value, str):  # checked where their rows lie
                with device_of(value):
                    value = read_finite(module_of(value), value, f"costs.{name}", n_rows)
                n_rows = len(value)
            object.__setattr__(self, name, value)
        check_aligned(**self._indexed)

    @classmethod
    def from_threshold(cls, threshold: float) -> Self:
        """The costs, with a false alarm at 1, under which `threshold` is the best one.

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
    def _cells(self) -> Cells:
        return Cells(self.fp, self.fn, self.tp, self.tn)

    @property
    def _columns(self) -> dict[str, str]:
        """The column of X that each cell names, if it names one."""
        cells = self._cells._asdict()
        return {name: cell for name, cell in cells.items() if isinstance(cell, str)}

    @property
    def _is_general(self) -> bool:
        """Whether they hold for any rows, and not only for those that they came with."""
        return all(isinstance(cell, float | str) for cell in self._cells)

    @property
    def threshold(self) -> Any:
        """The probability from which flagging loses least: (fp - tn) / (fp - tn + fn - tp).

        Where one action always wins it is 0 or infinity, and for fixed costs a warning says why.
        """
        self._check_has_values()
        with select_backend("auto", None, *self._cells) as backend:
            alarm, miss = self._on(backend.xp)._cells.stakes(backend.xp)
            if ((alarm < 0) & (miss < 0)).any():
                raise ValueError(
                    "These costs have no threshold: with fp < tn and fn < tp, the wrong action is "
                    "the cheaper one. Write gains as negative costs, or use decide."
                )
            found = beside(cutoffs(backend.xp, alarm, miss), *self._cells)
        if self.is_per_row:
            return found
        if reason := self._why_one_action_wins():
            warn_user(reason)
        return found.item()

    @property
    def weights(self) -> tuple[Any, Any]:
        """Weights for (negatives, positives) that move the best threshold to 0.5."""
        if not self.is_per_row and (reason := self._why_one_action_wins()):
            raise ValueError(f"{reason} No weights or class counts stand for such costs.")
        self._check_has_values()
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

        losses = loss_if_passed, loss_if_flagged
        if_passed, if_flagged = self._of_probability(probability, float, *losses)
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
        return self._of_probability(probability, bool, is_worth_flagging)[0]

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
        if self._columns:
            raise ValueError(
                f"Costs that name a column cannot be applied to {purpose}. They may be a model's "
                "threshold on their own, or price its decisions as evaluate(costs=)."
            )
        if self.is_per_row:
            raise ValueError(
                f"Costs per row cannot be applied to {purpose}. Pass them with the rows, as "
                "costs=, and ask for the metric 'cost'. To decide row by row, call "
                "predict(X, costs)."
            )
        return self

    def _check_rows(self, n_rows: int, **others: Any) -> None:
        """Refuse costs per row that do not pair up with other arguments."""
        if not self._is_general and len(self) != n_rows:
            raise ValueError(f"costs has {len(self):,} values for {n_rows:,} rows; give one a row.")
        check_aligned(**others, **self._indexed)

    def _on(self, xp: ArrayModule) -> Costs:
        """The same costs, in arrays of `xp`."""
        self._check_has_values()
        return self._changed(lambda cell: move(cell, xp))

    def _read_from(self, X: Any) -> Costs:
        """With the values of the columns that they name."""
        if not self._columns:
            return self
        self._check_columns(column_labels(X))
        cells = self._cells._asdict()
        for cell, name in self._columns.items():
            if not is_dask(column := take_column(X, name)):
                with device_of(column):
                    column = read_finite(module_of(column), column, f"costs.{cell}, {name!r},")
            cells[cell] = column
        return Costs(**cells)

    def _check_columns(self, present: Sequence[Any]) -> None:
        for cell, name in self._columns.items():
            if name not in present:
                raise ValueError(
                    f"costs.{cell} names the column {name!r}, which X lacks. Add it; or where "
                    "there is no table, give the cost as a value for each row."
                )

    def _check_has_values(self) -> None:
        self._check_columns(())

    # These three let scikit-learn slice costs as it slices weights.
    @property
    def shape(self) -> tuple[int]:
        """The number of rows, as a tuple; 1 for fixed costs."""
        return (len(self),)

    def __len__(self) -> int:
        return next((len(cell) for cell in self._cells if not isinstance(cell, float | str)), 1)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """One object. NumPy would otherwise take it for a sequence, and ask for rows for ever."""
        holder = np.empty((), object)
        holder[()] = self
        return holder

    def __getitem__(self, rows: Any) -> Costs:
        rows = rows[0] if isinstance(rows, tuple) else rows
        if isinstance(rows, slice):
            return self._changed(lambda cell: cell[rows])
        rows = rows if hasattr(rows, "get") and not is_indexed(rows) else _positions(rows)
        return self._changed(lambda cell: cell[move(rows, module_of(cell))])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Costs) or not (self._is_general and other._is_general):
            return self is other
        return self._cells == other._cells

    def __hash__(self) -> int:
        return hash(self._cells) if self._is_general else id(self)

    def __repr__(self) -> str:
        def shown(cell: Any) -> str:
            if isinstance(cell, str):
                return repr(cell)
            return f"{cell:g}" if isinstance(cell, float) else "<per row>"

        return f"Costs({', '.join(map('{}={}'.format, CELLS, map(shown, self._cells)))})"

    def _changed(self, change: Any) -> Costs:
        changed = object.__new__(Costs)  # the cells were checked when they came in
        object.__setattr__(changed, "_indexed", {})
        for name, cell in zip(CELLS, self._cells, strict=True):
            is_for_all_rows = isinstance(cell, float | str)
            object.__setattr__(changed, name, cell if is_for_all_rows else change(cell))
        return changed

    def _why_one_action_wins(self) -> str | None:
        if self.fn <= self.tp:
            return "Under these costs nobody is worth flagging: a miss costs no more than a hit."
        if self.fp <= self.tn:
            return "Under these costs everybody is flagged: a false alarm costs no more than tn."
        return None

    def _of_probability(
        self, probability: Any, dtype: type, *formulas: Callable[[Cells, Array], Array]
    ) -> list[Any]:
        is_number = isinstance(probability, Real)
        inputs = probability, *self._cells
        with select_backend("auto", None, *inputs) as backend:
            values = [probability] if is_number else probability
            p = read_probabilities(backend.xp, values, "probability")
            cells = self._on(backend.xp)._cells
            if not is_number:
                self._check_rows(len(p), probability=probability)

            def result_of(formula: Callable[[Cells, Array], Array]) -> Any:
                if is_number:
                    result = formula(cells, p)
                    return beside(result, *inputs) if self.is_per_row else result.item()
                result = filled(
                    backend, len(p), dtype, lambda run: formula(cells.of_rows(run), p[run])
                )
                return beside(result, *inputs)

            return list(map(result_of, formulas))

    @contextmanager
    def _outcomes(self, y: Any, flagged: Any, weights: Any, pos_label: Any) -> Iterator[Outcomes]:
        # As pandas objects, their indexes can be compared.
        y, flagged, weights = (v.compute() if is_dask(v) else v for v in (y, flagged, weights))
        with select_backend("auto", None, y, flagged, weights, *self._cells) as backend:
            xp = backend.xp
            is_event, flags = read_events(xp, y, pos_label, flagged)
            self._check_rows(len(is_event), y_true=y, flagged=flagged, sample_weight=weights)
            weights = read_weights(xp, weights, len(is_event))
            yield Outcomes(self._on(xp)._cells, is_event, flags, weights)


def check_costs(costs: Any) -> Costs | None:
    if not isinstance(costs, Costs | None):
        raise TypeError("costs must be rareclass.Costs, such as Costs(fp=1, fn=amounts).")
    return costs


def savings(cost: Amount, baseline: float) -> Amount:
    """NaN if the baseline costs nothing."""
    return (baseline - cost) / (abs(baseline) or math.nan)


def _positions(rows: Any) -> Array:
    return rows.values if is_indexed(rows) else np.asarray(rows)
