"""Which effects of a datetime would hold on later rows, judged on a sample of both classes.

The sample stays on its device. Only small tables of counts come to the host.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import betaincc, xlogy

from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.arrays import Array, module_of, move, to_host

_N_BINS = 32
_IN_STEP = 0.8  # the rank correlation at which two orders are taken for one
_MIN_GAIN = 24.0  # in deviance, which chance gives a valley about once in 300 samples
_MAX_BUMPS = 0.2  # the deviance that a valley may leave beyond chance, as a share of its gain
_RISK = 0.01  # of taking chance for a cycle


@dataclass(frozen=True)
class Trend:
    """The steps of an event rate that falls, rises, or falls and then rises."""

    cuts: tuple[float, ...] = ()
    gain: float = 0.0  # in deviance
    bumps: float = 0.0  # the deviance that a rate of any shape would gain besides
    holds: bool = False  # the rate is not flat, and has no bursts, which would not come again

    @classmethod
    def from_sample(cls, values: Array, is_event: Array) -> Self:
        values, is_event = _present(values, is_event)
        cuts = balanced_cuts(values, is_event)
        if not len(cuts):
            return cls()
        xp = module_of(values)
        events, rows = count_events(
            xp.searchsorted(move(cuts, xp), values), is_event, len(cuts) + 1
        )

        def deviance(rates: Array | float) -> float:
            return -2 * float((xlogy(events, rates) + xlogy(rows - events, 1 - rates)).sum())

        valley = min((_valley(events / rows, rows, low) for low in range(len(rows))), key=deviance)
        gain = deviance(events.sum() / rows.sum()) - deviance(valley)
        bumps = deviance(valley) - deviance(events / rows)
        by_chance = len(cuts) + 3 * math.sqrt(2 * len(cuts))
        holds = gain >= _MIN_GAIN and bumps <= by_chance + _MAX_BUMPS * gain
        return cls(tuple(cuts[np.diff(valley) != 0].tolist()), gain, bumps, holds)


def are_in_step(a: Array, b: Array) -> bool:
    """Whether either roughly tells the other's rank."""
    return abs(rank_correlation(a, b)) > _IN_STEP


def rank_correlation(a: Array, b: Array) -> float:
    """Spearman's, on the rows that have both. It is 0 if they are few, or if either is constant."""
    has_both = (a == a) & (b == b)
    if int(has_both.sum()) < 10:
        return 0.0
    a, b = _centred_ranks(a[has_both]), _centred_ranks(b[has_both])
    return int((a * b).sum()) / (math.sqrt(int((a * a).sum()) * int((b * b).sum())) or 1)


def recurs(cycles: Array, phases: Array, n_phases: int, is_event: Array) -> bool:
    """Whether events favour the same phases, such as hours, in one cycle after another.

    Cycles are pooled into stretches, and each stretch has one vote, however large a burst it holds.
    """
    phases, _ = _present(phases, is_event)
    cycles, is_event = _present(cycles, is_event)
    cuts = balanced_cuts(cycles, is_event)
    if not len(cuts):
        return False
    xp = module_of(cycles)
    stretches = xp.searchsorted(move(cuts, xp), cycles)
    cells = stretches * n_phases + phases.astype(np.int64)
    counts = count_events(cells, is_event, (len(cuts) + 1) * n_phases)
    events, rows = (count.reshape(-1, n_phases) for count in counts)

    times = to_host(sum_by_bin(stretches, cycles + phases / n_phases, len(rows))) / rows.sum(axis=1)
    # The last cycle has only begun, and may not have come to the phases that matter.
    return any(
        _recurs_in(events[:n], rows[:n], times[:n]) for n in {len(rows), max(len(rows) - 1, 2)}
    )


def _recurs_in(events: Array, rows: Array, times: Array) -> bool:
    """A rate that rises from cycle to cycle also rises within each, which is no recurrence."""
    slopes = np.gradient(np.log((events.sum(axis=1) + 0.5) / (rows.sum(axis=1) + 1)), times)
    within_cycle = np.arange(rows.shape[1]) / rows.shape[1]
    with_trend = rows * np.exp(np.clip(slopes, -5, 5)[:, None] * within_cycle)
    return _stretches_agree(events, rows) and _stretches_agree(events, with_trend)


def _stretches_agree(events: Array, rows: Array) -> bool:
    """On the phases that have more than their share of events. Both are by stretch and phase."""
    is_seen = rows.sum(axis=0) > 0
    excess = events - rows * events.sum(axis=1, keepdims=True) / rows.sum(axis=1, keepdims=True)
    patterns = excess[:, is_seen] / np.sqrt(rows.sum(axis=0)[is_seen])
    sizes = np.linalg.norm(patterns, axis=1)
    votes = patterns[sizes > 1e-9] / sizes[sizes > 1e-9, None]
    n_votes = len(votes)
    freedom = int(is_seen.sum()) - 1
    if n_votes < 2:
        return False
    # Of votes that point anywhere, the mean's squared length has about this beta distribution.
    concentration = max(n_votes * freedom / 2 - 1, 0.01)
    agreement = min(float((votes.mean(axis=0) ** 2).sum()), 1 - 1e-9)
    return bool(
        betaincc(concentration / n_votes, concentration * (1 - 1 / n_votes), agreement) < _RISK
    )


def _present(values: Array, is_event: Array) -> tuple[Array, Array]:
    is_present = values == values
    return values[is_present], is_event[is_present]


def _centred_ranks(values: Array) -> Array:
    xp = module_of(values)
    ranked = xp.sort(values)
    doubled = xp.searchsorted(ranked, values) + xp.searchsorted(ranked, values, "right")
    return doubled - len(values)


def balanced_cuts(values: Array, is_event: Array) -> Array:
    """Host cuts at the quantiles of each class, so that they are fine wherever events are."""
    xp = module_of(values)
    classes = values[is_event], values[~is_event]
    if not all(map(len, classes)):
        return np.zeros(0)
    marks = xp.concatenate([_quantiles(xp.sort(each), _N_BINS // 2) for each in classes])
    ends = xp.stack([each.max() for each in classes])  # where one class stops, a cut may part them
    return _cuts_after(xp.sort(values), xp.concatenate([marks, ends]))


def _quantiles(ranked: Array, n_bins: int) -> Array:
    places: Array = module_of(ranked).arange(1, n_bins) * len(ranked) // n_bins
    return ranked[places]


def _cuts_after(ranked: Array, marks: Array) -> Array:
    """Distinct host cuts, each halfway from a mark to the next value."""
    xp = module_of(ranked)
    following = xp.unique(xp.searchsorted(ranked, marks, "right"))
    following = following[following < len(ranked)]
    lower = to_host(ranked[following - 1])
    upper = to_host(ranked[following])
    return np.minimum((lower + upper) / 2, np.nextafter(upper, lower))


def count_events(cells: Array, is_event: Array, n_cells: int) -> tuple[Array, Array]:
    """The events and the rows in each cell."""
    counts = to_host(module_of(cells).bincount(2 * cells + is_event, None, 2 * n_cells))
    return counts[1::2], counts[::2] + counts[1::2]


def _valley(rates: Array, rows: Array, low: int) -> Array:
    """The nearest rates that fall before the bin `low`, and rise from it on."""
    falling = (
        isotonic_regression(rates[:low], weights=rows[:low], increasing=False).x if low else []
    )
    return np.concatenate([falling, isotonic_regression(rates[low:], weights=rows[low:]).x])
