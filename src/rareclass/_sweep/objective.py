"""A metric to optimise, under bounds."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from rareclass._core.arrays import Array, module_of, move, to_host
from rareclass._costs.costs import Costs
from rareclass._sweep.bounds import proves_precision, proves_share
from rareclass._sweep.metrics import COST_METRICS, Counts, Metric, resolve
from rareclass._sweep.periods import Period
from rareclass._sweep.span import Span

BOUNDS = ("min_precision", "min_recall", "max_fpr", "max_alerts", "max_alert_rate")

NEEDS_HELD_OUT_ROWS = (
    "threshold has a confidence, which only held-out rows can certify: cross-fit scores come from "
    "other rounds than the deployed ones. Fit with another threshold, then call "
    "set_threshold(objective, X_new, y_new)."
)
NEEDS_TIME = (
    "The objective counts alerts per period, so it needs the time of each row. Pass time= to fit; "
    "or pass it with held-out rows, which the model did not train on."
)


class UnreachableError(ValueError):
    """No threshold meets an `Objective`'s bounds, or the data cannot certify that one does.

    Parameters
    ----------
    message : str
        What was asked for, and what could be had.
    nearest : dict, optional
        For each bound that stands in the way, the nearest value that could be met in its place.
        It is kept as the attribute `nearest`.
    """

    def __init__(self, message: str, nearest: dict[str, float] | None = None) -> None:
        super().__init__(message)
        self.nearest = nearest or {}


@dataclass(frozen=True)
class Objective:
    """The best value of a metric, among the thresholds that meet some bounds.

    Parameters
    ----------
    metric : str, callable or Costs, optional
        As in `Sweep.best`. By default recall; or precision, if `min_recall` is the only bound.
    min_precision, min_recall, max_fpr, max_alert_rate : float, optional
        Bounds on rates, from 0 to 1.
    max_alerts : float, optional
        The most rows to flag: among all those that were swept, or on average `per` period.
    per : str, timedelta or float, optional
        The period of `max_alerts`, such as "1h", "1D", "1w" or "1mo"; or a number, if the times
        are numbers. The rows must then come with their `time`.
    confidence : float, optional
        With 0.95, the bounds on rates all hold on new rows from the same distribution, for 95% of
        the samples that one might have swept. Without it, they hold on the swept rows only.

    Examples
    --------
    >>> from rareclass import sweep
    >>> counts = sweep([1, 0, 1, 0, 0, 1], [0.9, 0.8, 0.7, 0.6, 0.5, 0.4])
    >>> counts.best(Objective("recall", min_precision=0.6)).threshold
    0.7
    """

    metric: Any = None
    _: KW_ONLY
    min_precision: float | None = None
    min_recall: float | None = None
    max_fpr: float | None = None
    max_alerts: float | None = None
    per: Any = None
    max_alert_rate: float | None = None
    confidence: float | None = None

    def __post_init__(self) -> None:
        if self.metric is None:  # recall alone would be best with everybody flagged
            default = "precision" if list(self.bounds) == ["min_recall"] else "recall"
            object.__setattr__(self, "metric", default)
        if isinstance(self.metric, Costs):
            self.metric._fixed("a sweep's counts")
        elif not self._is_cost:
            resolve(self.metric)
        for name, level in self.bounds.items():
            most = math.inf if name == "max_alerts" else 1
            if not isinstance(level, Real) or not 0 <= float(level) <= most:
                raise ValueError(f"{name} must be a number from 0 to {most}, not {level!r}.")
        if self._period is not None and self.max_alerts is None:
            raise ValueError("per is the period of max_alerts, so it needs max_alerts too.")
        if self.confidence is not None:
            check_confidence(self.confidence)
            if not self._rates:
                raise ValueError("confidence needs a bound on a rate, such as min_precision.")

    @classmethod
    def _of(cls, goal: Goal) -> Objective:
        if not isinstance(goal, Objective | Costs) and goal not in COST_METRICS:
            resolve(goal)  # which refuses None too, since here that asks for no default
        return goal if isinstance(goal, Objective) else cls(goal)

    @property
    def bounds(self) -> dict[str, float]:
        """The bounds that are set, by name."""
        return {name: level for name in BOUNDS if (level := getattr(self, name)) is not None}

    @property
    def _is_cost(self) -> bool:
        """Whether the metric is in money, so that the cheapest threshold is the best."""
        return isinstance(self.metric, Costs) or self.metric in COST_METRICS

    @property
    def _period(self) -> Period | None:
        return None if self.per is None else Period.read(self.per, "per")

    @property
    def _options(self) -> dict[str, Any]:
        """The keywords that are set, as text and numbers."""
        period = self._period
        others = {"per": period and period.spelling, "confidence": self.confidence}
        return self.bounds | {name: value for name, value in others.items() if value is not None}

    def _over(self, span: Span | None) -> Objective:
        """For rows that cover this span of time."""
        if (period := self._period) is None:
            return self
        if span is None:
            raise ValueError(NEEDS_TIME)
        settings: dict[str, Any] = vars(self) | {"n_periods": period.times_in(span)}
        return _OverSpan(**settings)

    def _value(self, name: str, counts: Counts) -> Array:
        part, rest = _parts(name, counts)
        with np.errstate(invalid="ignore"):
            return part.astype(np.float64) if name == "max_alerts" else part / (part + rest)

    def _allows(self, counts: Counts, without: str | None = None) -> Array:
        """Which of the confusion counts meet the bounds."""
        allowed = module_of(counts.tp).ones(len(counts.tp), bool)
        for name, level in self.bounds.items():
            is_void = name == "min_precision" and level == 0  # even with nobody flagged
            if name != without and not is_void:
                allowed &= self._meets(name, level, counts)
        return allowed

    def _why_unreachable(self, counts: Counts) -> UnreachableError:
        """Each bound is eased with the others held, or alone if that is not enough."""
        for alone in False, True:
            nearest = {}
            for name, level in self.bounds.items():
                positions = slice(None) if alone else self._allows(counts, without=name)
                eligible = Counts._make(to_host(count[positions]) for count in counts)
                if not self._meets(name, level, eligible).any():
                    nearest[name] = self._nearest(name, eligible)
            if nearest := {name: value for name, value in nearest.items() if value == value}:
                break
        asked = " and ".join(f"{name}={level:g}" for name, level in self.bounds.items())
        if period := self._period:
            asked += f", with alerts counted per {period.noun}"
        message = f"No threshold gives {asked}."
        if self.confidence:
            message = f"These rows cannot certify {asked} at confidence={self.confidence:g}."
        eased = ", or ".join(f"{name}={value:.6g}" for name, value in nearest.items())
        remedy = f"The nearest reachable is {eased}." if nearest else "Ease the bounds."
        return UnreachableError(f"{message} {remedy}", nearest)

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"Objective({self.metric!r}{options})"

    @property
    def _rates(self) -> list[str]:
        return [name for name in self.bounds if name != "max_alerts"]

    def _meets(self, name: str, level: float, counts: Counts) -> Array:
        if self.confidence is None or name not in self._rates:
            value = self._value(name, counts)
            return value >= level if name.startswith("min") else value <= level
        if counts.tp.dtype.kind == "f":
            raise ValueError(
                "confidence needs plain counts of independent rows, and these are weighted. Use "
                "held-out rows without sample_weight."
            )
        part, rest = (to_host(count).astype(np.float64) for count in _parts(name, counts))
        risk = (1 - self.confidence) / len(self._rates)
        if name == "min_precision":
            proved = proves_precision(level, part, rest, risk)
        elif name == "min_recall":
            proved = proves_share(level, part, rest, risk)
        else:
            proved = proves_share(1 - level, rest, part, risk)
        return move(proved, module_of(counts.tp))

    def _nearest(self, name: str, counts: Counts) -> float:
        is_floor = name.startswith("min")
        values = self._value(name, counts)
        if np.isnan(values).all():
            return math.nan
        if self.confidence is None or name not in self._rates:
            return float(np.nanmax(values) if is_floor else np.nanmin(values))
        met = 0.0 if is_floor else 1.0
        missed = self.bounds[name]
        for _ in range(24):
            middle = (met + missed) / 2
            if self._meets(name, middle, counts).any():
                met = middle
            else:
                missed = middle
        return met


@dataclass(frozen=True, repr=False)
class _OverSpan(Objective):
    """An objective with `per`, once it is known how many periods the rows last."""

    n_periods: float = 1.0

    def _value(self, name: str, counts: Counts) -> Array:
        values = super()._value(name, counts)
        return values / self.n_periods if name == "max_alerts" else values


Goal: TypeAlias = Metric | Costs | Objective
"""Whatever picks a threshold from a sweep."""

Rule: TypeAlias = float | Goal
"""A cutoff, or what to tune one for."""


def check_confidence(confidence: Any) -> None:
    if not isinstance(confidence, Real) or not 0 < float(confidence) < 1:
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95, not {confidence!r}.")


def _parts(name: str, counts: Counts) -> tuple[Array, Array]:
    """The rows that a bound counts, and the rest of those that it is a share of."""
    tp, fp, fn, tn = counts
    simple = {"min_precision": (tp, fp), "min_recall": (tp, fn), "max_fpr": (fp, tn)}
    return simple.get(name) or (tp + fp, fn + tn)
