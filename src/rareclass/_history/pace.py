"""How far a history's rows and labels have come."""

from __future__ import annotations

import math
from typing import NamedTuple

from rareclass._core.arrays import module_of, to_host
from rareclass._history.rows import LogRows

MAX_STRAYS = 7  # rows that may be dated ahead of all others, without the history following them
N_PAUSES = 3  # a pause that has come this often is a habit of the log


class Pace(NamedTuple):
    """Of all that a history has had."""

    oldest: float = math.inf
    newest: float = -math.inf  # but for strays
    strays: tuple[float, ...] = ()  # rising
    pauses: tuple[float, ...] = ()  # the longest between rows, falling
    n_rows: int = 0
    n_labels: int = 0
    # The newest row with the commoner label. A feed of events alone leaves the rest unknown.
    labelled_to: float = -math.inf

    @property
    def usual_pause(self) -> float:
        return self.pauses[-1] if self.pauses else 0

    def pauses_until(self, step: Step) -> tuple[float, ...]:
        """The longest that the step brings."""
        if not self.n_rows or not step.n_rows or step.oldest <= self.newest:
            return step.pauses
        previous = max([self.newest, *(time for time in self.strays if time <= step.oldest)])
        return (step.oldest - previous, *step.pauses) if step.oldest > previous else step.pauses


class Step(NamedTuple):
    """What one record or batch adds to a pace."""

    oldest: float = math.inf
    latest: tuple[float, ...] = ()  # rising, and one more than could all be strays
    pauses: tuple[float, ...] = ()
    n_rows: int = 0
    n_labels: int = 0
    labelled_to: float = -math.inf

    @classmethod
    def of_rows(cls, rows: LogRows) -> Step:
        times = rows.times
        waits = times[1:] - times[:-1]
        pauses = []
        for _ in range(min(N_PAUSES, len(waits))):
            longest = int(waits.argmax())
            pauses.append(float(waits[longest]))
            waits[longest] = 0
        latest = to_host(times[-MAX_STRAYS - 1 :]).tolist()
        return cls(float(times[0]), tuple(latest), tuple(filter(None, pauses)), len(times))

    def with_labels(self, labelled: LogRows, counted: tuple[float, float], horizon: float) -> Step:
        """Only those in the `counted` stretch add to their number."""
        assert labelled.events is not None
        start, end = map(labelled.n_before, counted)
        others = module_of(labelled.times).flatnonzero(labelled.events == 0)
        latest = to_host(labelled.times[others[-MAX_STRAYS - 1 :]]).tolist()
        beyond_doubt = latest[:1] if len(latest) > MAX_STRAYS else []
        trusted = [-math.inf, *beyond_doubt, *(time for time in latest if time <= horizon)]
        return self._replace(n_labels=max(end - start, 0), labelled_to=max(trusted))
