"""A model's results by the card, machine or other entity, which is how reviewers work."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from rareclass._backend.chunking import filled
from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.arrays import Array, find_sorted, module_of, to_host
from rareclass._core.text import counted, length_of_time, number, percent
from rareclass._evaluation.grouping import ByPeriod
from rareclass._evaluation.judged import Judged
from rareclass._sources.interface import Source
from rareclass._sweep.bootstrap import Interval
from rareclass._sweep.intervals import share_interval
from rareclass._sweep.ranking import pair_keys, ranked, top_rows
from rareclass._tables.key_index import differs_from_previous, distinct

TOP_SIZES = (10, 20, 50, 100)


@dataclass(frozen=True, repr=False)
class Entities:
    """Results by entity. Made by `evaluate`, given `entity`. Sample weights play no part in them.

    Attributes
    ----------
    n_with_events : int
    n_caught : int
        Those of them with an event that was flagged.
    share_caught : float
        NaN if no entity has an event.
    share_caught_interval : Interval
        At 95% confidence.
    n_caught_at_once : int
        Those whose first event was flagged. Without `time`, that goes by the order of the rows.
    events_before_caught : float
        How many of a caught entity's events were missed before that, on average.
    median_wait, longest_wait : float
        From a caught entity's first event to its first flagged one, in seconds or in the clock's
        own unit. NaN without `time`.
    n_alerted : int
        The entities that have any alert.
    top_precision : dict
        For 10, 20, 50 and 100: of that many entities with the highest scores in each period, the
        share that had an event in it. Without `time`, all the rows are one period. A size that no
        period has enough entities for is left out.
    """

    n_with_events: int
    n_caught: int
    share_caught: float
    share_caught_interval: Interval
    n_caught_at_once: int
    events_before_caught: float
    median_wait: float
    longest_wait: float
    n_alerted: int
    top_precision: dict[int, float]
    _are_dates: bool = False

    @classmethod
    def _of(cls, parts: Source[Judged], contender: int, periods: ByPeriod | None) -> Entities:
        found = parts.reduce(partial(_Notable.of, contender, periods), _Notable.merged)
        n_with_events, missed_before, waits = _catches(found.events, periods is not None)
        n_caught = len(waits)
        median_wait = longest_wait = math.nan
        if n_caught and periods is not None:
            median_wait, longest_wait = np.quantile(to_host(waits), [0.5, 1]).tolist()
        low, high = share_interval(np.array(n_caught), np.array(n_with_events))
        return cls(
            n_with_events=n_with_events,
            n_caught=n_caught,
            share_caught=n_caught / (n_with_events or math.nan),
            share_caught_interval=Interval(float(low), float(high)),
            n_caught_at_once=int((missed_before == 0).sum()),
            events_before_caught=float(missed_before.sum()) / (n_caught or math.nan),
            median_wait=median_wait,
            longest_wait=longest_wait,
            n_alerted=len(found.alerted),
            top_precision=_top_precision(found),
            _are_dates=periods is not None and periods.periods.span.are_dates,
        )

    def __repr__(self) -> str:
        alerts = f"Its alerts fall on {_entities(self.n_alerted)}."
        if not self.n_with_events:
            return alerts
        low, high = map(percent, self.share_caught_interval)
        text = (
            f"{alerts} Of the {_entities(self.n_with_events)} with events, it catches "
            f"{self.n_caught:,} ({percent(self.share_caught)}; 95% interval {low} to {high})"
        )
        if not (n_later := self.n_caught - self.n_caught_at_once):
            return f"{text}, each at its first event." if self.n_caught else f"{text}."
        return (
            f"{text}: {self.n_caught_at_once:,} at their first event, and {n_later:,} later, "
            f"with {number(self._missed_if_caught_later)} events missed on average."
        )

    @property
    def _missed_if_caught_later(self) -> float:
        return self.events_before_caught * self.n_caught / (self.n_caught - self.n_caught_at_once)

    def _rows(self) -> list[list[str]]:
        rows = [
            ["with an alert", f"{self.n_alerted:,}"],
            ["with events", f"{self.n_with_events:,}"],
            ["caught", f"{self.n_caught:,}"],
            ["caught at their first event", f"{self.n_caught_at_once:,}"],
        ]
        if self.n_caught > self.n_caught_at_once:
            rows.append(["caught later", f"{self.n_caught - self.n_caught_at_once:,}"])
            rows.append(["mean events missed until then", number(self._missed_if_caught_later)])
        for name, wait in ("median", self.median_wait), ("longest", self.longest_wait):
            if wait > 0:
                rows.append([f"{name} wait until caught", length_of_time(wait, self._are_dates)])
        return rows


def _entities(count: int) -> str:
    return counted(count, "entity") if count == 1 else f"{count:,} entities"


class _Events(NamedTuple):
    """In the order of the table."""

    entities: Array
    times: Array
    periods: Array
    are_flagged: Array


class _Leaders(NamedTuple):
    """Each period's entities with the highest scores, in the order of the table."""

    entities: Array
    periods: Array
    scores: Array

    def best(self) -> _Leaders:
        n_periods = int(self.periods.max()) + 1
        rows = top_rows(self.scores, self.periods, n_periods, TOP_SIZES[-1], self.entities)
        return _Leaders._make(values[rows] for values in self)


class _Notable(NamedTuple):
    """The few rows that results by entity depend on."""

    events: _Events
    leaders: _Leaders
    alerted: Array  # distinct entities

    @classmethod
    def of(cls, contender: int, periods: ByPeriod | None, part: Judged) -> _Notable:
        decided = part.by_contender[contender]
        rows = decided.rows
        backend = rows.backend
        entities = part.entities
        assert entities is not None
        events = backend.positions(rows.is_event)
        if periods is None or rows.clock is None:
            numbers = backend.xp.zeros(len(rows), np.int16)
            times = backend.xp.zeros(len(events))
        else:
            numbers = filled(backend, len(rows), np.int16, periods.reader(part))
            times = rows.clock[events].times
        return cls(
            _Events(entities[events], times, numbers[events], decided.flags[events]),
            _Leaders(entities, numbers, rows.scores).best(),
            distinct(entities[backend.positions(decided.flags)]),
        )

    @classmethod
    def merged(cls, pieces: list[_Notable]) -> _Notable:
        events, leaders, alerted = zip(*pieces, strict=True)
        return cls(
            _Events._make(map(np.concatenate, zip(*events, strict=True))),
            _Leaders._make(map(np.concatenate, zip(*leaders, strict=True))).best(),
            distinct(np.concatenate(alerted)),
        )


def _catches(events: _Events, has_times: bool) -> tuple[int, Array, Array]:
    """The entities with events; and for each caught one, its events and the time until then."""
    xp = module_of(events.times)
    order = xp.arange(len(events.times))
    if has_times:  # of one time, the flagged event comes first
        order = xp.lexsort(xp.stack([(~events.are_flagged).astype(np.float64), events.times]))
    order = order[xp.argsort(events.entities[order], kind="stable")]
    entities = events.entities[order]
    hits = xp.flatnonzero(events.are_flagged[order])
    first_hits = hits[differs_from_previous(entities[hits])]
    firsts = xp.searchsorted(entities, entities[first_hits])
    waits = events.times[order[first_hits]] - events.times[order[firsts]]
    return int(differs_from_previous(entities).sum()), first_hits - firsts, waits


def _top_precision(found: _Notable) -> dict[int, float]:
    leaders = found.leaders
    xp = module_of(leaders.scores)
    order, places = ranked(leaders.scores, leaders.periods)
    has_event = xp.zeros(len(order), bool)
    if len(with_events := distinct(pair_keys(found.events.periods, found.events.entities))):
        _, has_event = find_sorted(with_events, pair_keys(leaders.periods, leaders.entities)[order])
    n_filled, n_right = (
        to_host(sum_by_bin(each, None, TOP_SIZES[-1])) for each in (places, places[has_event])
    )
    return {
        size: float(n_right[:size].sum() / n_filled[:size].sum())
        for size in TOP_SIZES
        if n_filled[size - 1]
    }
