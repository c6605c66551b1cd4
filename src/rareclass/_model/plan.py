"""What a fit chose, and why."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

from rareclass._core.messages import listed
from rareclass._core.text import printable, table

CHOICES = ("estimator", "sampler", "sampling_strategy", "n_estimators")
_LINE_WIDTH = 96
_HEADING_WIDTH = 26
_HEADINGS = {
    "number": "Read as numbers",
    "category": "Read as categories",
    "identifier": "Read as identifiers",
    "time": "Read as times",
    "unused": "Unused",
    "ignored": "Ignored",
}

Remark: TypeAlias = Literal["clock", "counter", "entity", "leak", "nested"]
REMARKS: dict[Remark, tuple[str, str]] = {
    "clock": ("Taken for the clock", "since the rows are sorted by it"),
    "counter": ("Taken for counters", "since they only number the rows"),
    "entity": ("Taken for groups", "since the rows of each share one label"),
    "leak": ("Suspected leaks", "since they give the label away"),
    "nested": ("Left out", "since they hold lists or structs"),
}


@dataclass(frozen=True)
class Trial:
    """One setting of the trees, as cross-fitting judged it.

    Attributes
    ----------
    params : str
        The setting, as it would be written in `estimator_params`, with its best number of trees.
    n_rounds : int
        How many of the deployed rounds have it.
    loss : float
        The calibrated log loss of one such round, as a share of the base rate's. Lower is better,
        and 1 means that it learnt nothing.
    """

    params: str
    n_rounds: int
    loss: float


@dataclass(frozen=True, repr=False)
class Plan:
    """The settings that a fit really used, with the reason for each. Print it to read them.

    Attributes
    ----------
    estimator, sampler : str
        By name, or by the name of their class.
    sampling_strategy : float or None
        Rows of the smaller class for each of the larger. None if the sampler has no use for it.
    n_estimators : int
        The number of rounds.
    reasons : dict
        A sentence for each of those four.
    trials : tuple
        The settings of the trees that were tried, if any were. Each has its ``params`` as text,
        the ``n_rounds`` that were deployed with it, and the ``loss`` of one such round.
    loss : float or None
        The calibrated cross-fit log loss of the deployed mix of those settings, as a share of the
        base rate's. Lower is better, and 1 means that the rounds learnt nothing.
    columns : dict
        How each column is read: "number", "category", "identifier", "time", "unused" or "ignored".
        An unused column is empty, is a counter, or has identifiers that say nothing about the
        event; only whether one of those is missing can count.
    features : tuple of str
        All that the rounds read, in order, such as "amount", "shop (rate)" and "amount for card
        (against usual)".
    folds : str or None
        How the folds were formed. A file in format 2 does not record it.
    remarks : dict
        What the fit noticed about some columns: the "clock" that it found, a "counter" such as a
        row number, an "entity" that it took for `groups`, a suspected "leak", or a "nested" column
        that it left out.
    """

    estimator: str
    sampler: str
    sampling_strategy: float | None
    n_estimators: int
    reasons: Mapping[str, str]
    trials: tuple[Trial, ...] = ()
    loss: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    features: tuple[str, ...] = ()
    folds: str | None = None
    remarks: Mapping[str, Remark] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Give the plan as plain values.

        Returns
        -------
        dict
            The attributes, ready for JSON.
        """
        return asdict(self) | {
            "trials": list(map(asdict, self.trials)),
            "features": list(self.features),
        }

    def __repr__(self) -> str:
        lines = [self._choice(name) for name in CHOICES if getattr(self, name) is not None]
        if self.folds:
            lines.append(_entry("Folds", self.folds))
        if self.columns:
            lines += ["", *map(self._read_as, dict.fromkeys(self.columns.values()))]
        lines += map(self._remark, dict.fromkeys(self.remarks.values()))
        if made := [name for name in self.features if name not in self.columns]:
            lines.append(_entry("Features made", listed(made, most=len(made))))
        if self.trials:
            lines += ["", *self._trials()]
        return "\n".join(lines)

    def _trials(self) -> list[str]:
        """What all the settings share is written once, below them."""
        settings = [re.split(r", (?=\w+=)", trial.params) for trial in self.trials]
        shared = [each for each in settings[0][1:] if all(each in other for other in settings)]
        rows = [
            (
                ", ".join(each for each in own if each not in shared),
                trial.n_rounds,
                f"{trial.loss:.4f}",
            )
            for own, trial in zip(settings, self.trials, strict=True)
        ]
        rows.append(("This mix", self.n_estimators, f"{self.loss:.4f}"))
        lines = [table(["Trees", "Rounds", "Log loss / base rate's"], rows)]
        return [*lines, _entry("All of them have", ", ".join(shared))] if shared else lines

    def _choice(self, name: str) -> str:
        value = getattr(self, name)
        written = f"{value:.3g}" if isinstance(value, float) else repr(value)
        return _entry(f"{name}={written}", self.reasons[name])

    def _remark(self, remark: Remark) -> str:
        heading, reason = REMARKS[remark]
        names = [name for name, own in self.remarks.items() if own == remark]
        return _entry(heading, f"{listed(names)}, {reason}")

    def _read_as(self, reading: str) -> str:
        names = [name for name, own in self.columns.items() if own == reading]
        return _entry(_HEADINGS[reading], listed(names))


def _entry(heading: str, text: str) -> str:
    start = f"{heading} ".ljust(_HEADING_WIDTH)
    indent = " " * _HEADING_WIDTH
    return textwrap.fill(
        printable(text), _LINE_WIDTH, initial_indent=start, subsequent_indent=indent
    )
