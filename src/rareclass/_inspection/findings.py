"""The result of `drift`, as users see it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rareclass._core import plots
from rareclass._core.messages import listed
from rareclass._core.text import counted, number, percent, table
from rareclass._inspection.rates_age import RatesAge

_FEW_ROWS = 100
_MAX_PLOTTED = 20
_MAX_LISTED = 3


class Finding(NamedTuple):
    """One of the checks that `drift` makes.

    Attributes
    ----------
    check : "missing", "unseen", "shift", "out of range", "alert rate" or "top scores"
    column : str or None
        None for the last two, which are about the scores.
    before, after : float
        Shares of the rows at fit and in the batch. For "shift", 0 and the population stability
        index.
    drifted : bool
        Whether the change is both beyond chance and large enough to matter.
    """

    check: str
    column: str | None
    before: float
    after: float
    drifted: bool


@dataclass(frozen=True, repr=False)
class Drift:
    """How a batch differs from the rows at fit. Made by `RareClassEnsemble.drift`.

    Attributes
    ----------
    checks : list of Finding
        Every check of the whole batch, whatever it found: those of the scores, and then each
        column's, from the most important to the model down.
    n_rows : int
        In the batch.
    periods : dict
        With `time`, the `Drift` of each period that has rows, by the period's start.
    rates_age : tuple or None
        If the model has identifiers' rates: their ``age``, whether that is ``in_days`` or in the
        clock's own unit, and ``since`` when, in words.
    """

    checks: list[Finding]
    n_rows: int
    periods: dict[str, Drift] = field(default_factory=dict)
    rates_age: RatesAge | None = None

    @property
    def findings(self) -> list[Finding]:
        """The checks of the whole batch that found drift."""
        return [check for check in self.checks if check.drifted]

    @property
    def drifted(self) -> bool:
        """Whether any check found drift, in the whole batch or in one of its periods."""
        return bool(self.findings) or any(period.drifted for period in self.periods.values())

    def to_frame(self) -> Any:
        """The checks as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each check, with the fields of `Finding`. With periods, there is one for each
            check of each period instead, and a first column "period".
        """
        import pandas as pd

        if not self.periods:
            return pd.DataFrame(self.checks)
        rows = [(name, *check) for name, each in self.periods.items() for check in each.checks]
        return pd.DataFrame(rows, columns=["period", *Finding._fields])

    def plot(self, ax: Any = None) -> Any:
        """Draw the checks over time: each period's value, shaded if it is drift. Needs matplotlib.

        It shows the checks of the scores, and up to 18 others that most often found drift.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        periods = self.periods or {"the batch": self}
        by_name: dict[str, dict[int, Finding]] = {}
        for place, period in enumerate(periods.values(), 1):
            for check in period.checks:
                by_name.setdefault(_name(check), {})[place] = check

        def merit(name: str) -> float:
            checks = by_name[name].values()
            return sum(np.inf if check.column is None else check.drifted for check in checks)

        names = sorted(filter(merit, by_name), key=merit, reverse=True)[:_MAX_PLOTTED]
        found = np.full((len(names), 1 + len(periods)), np.nan)
        texts = np.full(found.shape, "", object)
        for row, name in enumerate(names):
            for place, check in by_name[name].items():
                found[row, place] = check.drifted
                if check.check == "shift":
                    texts[row, place] = f"{check.after:.2f}"
                else:
                    texts[row, [0, place]] = f"{check.before:.1%}", f"{check.after:.1%}"
        return plots.findings(names, ["before", *periods], found, texts, ax)

    def __repr__(self) -> str:
        return self._verdict() if self.rates_age is None else f"{self._verdict()}\n{self.rates_age}"

    def _verdict(self) -> str:
        if not self.drifted:
            periods = f", nor in any of {len(self.periods):,} periods" if self.periods else ""
            rows = counted(self.n_rows, "row")
            doubt = " So few rows can show only a large change." if self.n_rows < _FEW_ROWS else ""
            return f"No drift in {rows}, by {len(self.checks)} checks{periods}.{doubt}"
        whole = f"No drift in the {self.n_rows:,} rows as a whole."
        if self.findings:
            header = [f"Drift in {self.n_rows:,} rows", "Before", "Now"]
            whole = table(header, list(map(_cells, self.findings)))
        by_period = [
            f"Drift in {name}: {listed(list(map(_name, period.findings)), _MAX_LISTED)}"
            for name, period in self.periods.items()
            if period.findings
        ]
        return "\n".join([whole, "", *by_period]) if by_period else whole


def _name(finding: Finding) -> str:
    return finding.check if finding.column is None else f"{finding.column}: {finding.check}"


def _cells(finding: Finding) -> list[str]:
    if finding.check == "shift":
        return [_name(finding), "", f"PSI {number(finding.after)}"]
    return [_name(finding), percent(finding.before), percent(finding.after)]
