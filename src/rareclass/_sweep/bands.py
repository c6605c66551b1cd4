"""Several thresholds, which sort rows into bands such as pass, review and decline."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from rareclass._backend import select_backend
from rareclass._core.arrays import Array, beside, n_reached
from rareclass._core.messages import listed, warn_user
from rareclass._sweep.curve import Sweep
from rareclass._sweep.functions import sweep
from rareclass._tables.labels import as_labels
from rareclass._tables.vectors import check_probabilities, read_scores

_USUAL_NAMES = {1: ("pass", "review"), 2: ("pass", "review", "decline")}
_NEEDS_PAIRS = "actions must map each name to (cost on a negative, on an event)."


@dataclass(frozen=True, init=False)
class Bands:
    """Cutoffs, and a name for each band that they make. A score on a cutoff is in the higher band.

    Parameters
    ----------
    cutoffs : list of float
        Rising.
    names : list of str, optional
        One more than the cutoffs, from the lowest band up. By default "pass", "review" and, with
        two cutoffs, "decline".
    needs_probabilities : bool
        Whether the cutoffs follow from costs. They then hold for any calibrated scores, and stay
        where they are when a model is calibrated again.

    Examples
    --------
    >>> Bands([0.1, 0.6]).assign([0.05, 0.1, 0.9]).tolist()
    ['pass', 'review', 'decline']
    """

    cutoffs: tuple[float, ...]
    names: tuple[str, ...]
    needs_probabilities: bool

    def __init__(
        self,
        cutoffs: Sequence[float],
        names: Sequence[str] | None = None,
        *,
        needs_probabilities: bool = False,
    ) -> None:
        cuts = tuple(map(float, cutoffs))
        if any(map(math.isnan, cuts)) or sorted(cuts) != list(cuts):
            raise ValueError(f"cutoffs must be numbers in rising order, not {listed(cuts)}.")
        names = tuple(_USUAL_NAMES.get(len(cuts), ()) if names is None else names)
        are_strings = all(isinstance(name, str) for name in names)
        if not are_strings or not len(set(names)) == len(names) == len(cuts) + 1:
            raise ValueError(f"names must be {len(cuts) + 1} distinct strings, one for each band.")
        vars(self).update(cutoffs=cuts, names=names, needs_probabilities=needs_probabilities)

    @classmethod
    def from_costs(cls, actions: Mapping[str, tuple[float, float]]) -> Self:
        """The action with the least expected cost at each probability.

        Parameters
        ----------
        actions : dict
            Each action's (cost on a negative, cost on an event), as two numbers. One that is never
            the cheapest is left out, with a warning.

        Returns
        -------
        Bands
            Named after the actions.

        Examples
        --------
        >>> Bands.from_costs({"pass": (0, 100), "review": (2, 2), "decline": (20, 0)}).cutoffs
        (0.02, 0.9)
        """
        table = np.array([_fixed_costs(name, pair) for name, pair in actions.items()], np.float64)
        if not actions or not np.isfinite(table).all():
            raise ValueError(_NEEDS_PAIRS)
        # Each expected cost is a line in the probability. Follow the lowest from 0 to 1.
        lines = {name: (a, b - a) for name, (a, b) in zip(actions, table.tolist(), strict=True)}
        names = [min(lines, key=lines.__getitem__)]
        cutoffs: list[float] = []
        while True:
            height, slope = lines[names[-1]]
            crossings = [
                ((h - height) / (slope - s), s, n) for n, (h, s) in lines.items() if s < slope
            ]
            probability, _, next_name = min(crossings, default=(1, 0, ""))
            if probability >= 1:
                break
            cutoffs.append(max([probability, *cutoffs]))
            names.append(next_name)
        if unused := [name for name in actions if name not in names]:
            warn_user(
                f"At no probability is {listed(unused)} cheaper than every other action, so it has "
                "no band."
            )
        return cls(cutoffs, names, needs_probabilities=True)

    @classmethod
    def from_capacity(
        cls,
        y_score: Any,
        review: float,
        decline: float | None = None,
        names: Sequence[str] | None = None,
    ) -> Self:
        """Review as many of the highest scores as there is room for.

        Parameters
        ----------
        y_score : array or series
            The scores of a typical batch. No labels are needed.
        review : int or float
            The most rows of that batch to review, or as a float below 1, their share. Tied scores
            stay together, so the band may hold fewer.
        decline : float, optional
            A cutoff from which rows skip review, and so use none of its capacity.
        names : list of str, optional
            From the lowest band up. By default "pass", "review" and "decline".

        Returns
        -------
        Bands
        """
        if not isinstance(review, Real) or not (0 <= review < 1 or review == int(review) > 0):
            raise ValueError(f"review must be a number of rows or a share below 1, not {review!r}.")
        if review == 1 and not isinstance(review, Integral):
            raise ValueError("review=1.0 could be one row or all of them; write 1 for one row.")
        top = math.inf if decline is None else float(decline)
        with select_backend("auto", None, y_score) as backend:
            scores = backend.comparable(read_scores(backend.xp, y_score, "y_score"))
            if not len(scores):
                raise ValueError("y_score is empty; at least one row is needed.")
            room = int(review * len(scores) * (1 + 1e-15) if review < 1 else review)
            scores = scores[scores.astype(np.float64) < top]
            if (excess := len(scores) - room) > 0:
                scores = scores[scores > backend.xp.partition(scores, excess - 1)[excess - 1]]
            cutoff = float(scores.min()) if len(scores) else top
        return cls([cutoff] if decline is None else [cutoff, top], names)

    def codes(self, y_score: Any) -> Array:
        """Each score's band, by number.

        Parameters
        ----------
        y_score : array or series
            Finite scores, on the scale of the cutoffs.

        Returns
        -------
        array
            Positions in `names`, on the device of `y_score`.
        """
        with select_backend("auto", None, y_score) as backend:
            scores = backend.comparable(read_scores(backend.xp, y_score, "y_score"))
            if self.needs_probabilities:
                check_probabilities(scores, "y_score")
            codes: Array = beside(self._codes_of(scores.astype(np.float64, copy=False)), y_score)
        return codes

    def assign(self, y_score: Any) -> Any:
        """Each score's band, by name.

        Parameters
        ----------
        y_score : array or series
            Finite scores, on the scale of the cutoffs.

        Returns
        -------
        array or series
            A cuDF series for cuDF, and otherwise a NumPy array.
        """
        return as_labels(np.array(self.names, object), self.codes(y_score), y_score)

    def count(self, y_true: Any, y_score: Any, **options: Any) -> dict[str, tuple[float, float]]:
        """How many rows and events fall in each band.

        Parameters
        ----------
        y_true : array or series
            One or two distinct labels.
        y_score : array or series
            Finite scores, on the scale of the cutoffs.
        **options
            The keywords of `sweep`, such as `sample_weight` and `pos_label`.

        Returns
        -------
        dict
            Each band's (rows, events), by name.
        """
        return self._tally(sweep(y_true, y_score, np.array(self.cutoffs), **options).to_host())

    def _tally(self, counts: Sweep) -> dict[str, tuple[float, float]]:
        """`count`, from a host sweep that has the cutoffs among its thresholds."""
        positions = [-1, *map(counts.thresholds.tolist().index, self.cutoffs), 0]
        events = -np.diff(counts.tp[positions])
        rows = events - np.diff(counts.fp[positions])
        return {name: (rows[k].item(), events[k].item()) for k, name in enumerate(self.names)}

    def _codes_of(self, scores: Array) -> Array:
        """`codes`, for checked float64 scores."""
        return n_reached(np.array(self.cutoffs), scores)

    def __repr__(self) -> str:
        return f"Bands({list(self.cutoffs)}, names={list(self.names)})"


def _fixed_costs(action: str, pair: Any) -> tuple[Any, ...]:
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError(_NEEDS_PAIRS)
    if any(getattr(cost, "ndim", hasattr(cost, "__len__")) for cost in pair):
        raise ValueError(
            f"The action {action!r} has costs per row, and bands cannot follow those: their "
            "cutoffs are the same for every row. Give each action's mean costs, or to choose "
            "between two actions row by row, use Costs.decide."
        )
    return tuple(pair)
