"""How far a history's rows and labels have come, and whether some more can follow them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from rareclass._core.arrays import module_of
from rareclass._core.messages import warn_user
from rareclass._core.text import counted, roughly
from rareclass._history.rows import LogRows
from rareclass._history.settings import Settings
from rareclass._tables.time_lengths import DAY, HOUR, TimeLength

_PAUSE_MARGIN = 4  # times the log's longest pause so far, which is then no sign of missing rows
_WARNED_SHARE = 1 / 4  # of the longest half-life
_FADED_HALF_LIVES = 20  # a longer pause is a stray date, and no habit of the log


class Pace(NamedTuple):
    """Of some rows: a record, a batch, or all that a history has had."""

    oldest: float = math.inf
    newest: float = -math.inf
    longest_pause: float = 0
    n_rows: int = 0
    n_labels: int = 0
    # The newest row with the commoner label. A feed of events alone leaves the rest unknown.
    labelled_to: float = -math.inf

    @classmethod
    def of_rows(cls, rows: LogRows) -> Pace:
        times = rows.times
        if not len(times):
            return cls()
        pause = float((times[1:] - times[:-1]).max()) if len(times) > 1 else 0
        labels = cls.of_labels(rows, -math.inf, math.inf)
        return cls(float(times[0]), float(times[-1]), pause, len(times), *labels[-2:])

    @classmethod
    def of_labels(cls, rows: LogRows, start: float, end: float) -> Pace:
        """Only the labels of rows from `start` until before `end` are counted."""
        if rows.events is None or not len(rows):
            return cls()
        xp = module_of(rows.times)
        within = rows.events[rows.n_before(start) : rows.n_before(end)]
        is_other = rows.events == 0
        last_other = len(rows) - 1 - int(is_other[::-1].argmax())
        labelled_to = float(rows.times[last_other]) if is_other[last_other] else -math.inf
        return cls(n_labels=int(xp.count_nonzero(within == within)), labelled_to=labelled_to)

    def pause_before(self, later: Pace) -> float:
        """The longest stretch without rows that the later ones bring."""
        wait = later.oldest - self.newest if self.n_rows and later.n_rows else 0
        return max(wait, later.longest_pause)


class Limits:
    """How far rows may stray from a history's pace. `max_gap` is the user's own limit, if any."""

    def __init__(self, settings: Settings, max_gap: TimeLength | None) -> None:
        self._are_dates = settings.expects_dates
        self._half_life = settings.half_lives[-1].length
        self._delay = settings.label_delay.length if settings.label_delay else 0
        self._lateness = settings.max_lateness.length
        self._max_gap = max_gap

    def settled_by(self, pace: Pace) -> float:
        """No older row will be taken."""
        return pace.newest - self._lateness

    def joined(self, pace: Pace, later: Pace) -> Pace:
        pause = pace.pause_before(later)
        is_habit = pace.longest_pause < pause < _FADED_HALF_LIVES * self._half_life
        return Pace(
            min(pace.oldest, later.oldest),
            max(pace.newest, later.newest),
            pause if is_habit else pace.longest_pause,
            pace.n_rows + later.n_rows,
            pace.n_labels + later.n_labels,
            max(pace.labelled_to, later.labelled_to),
        )

    def followed(self, pace: Pace, later: Pace) -> Pace:
        """`joined`, if the later rows or labels can follow."""
        whole = self.joined(pace, later)
        if whole.n_labels > whole.n_rows:
            raise ValueError(
                f"With these, the history would have {counted(whole.n_labels, 'label')} for "
                f"{counted(whole.n_rows, 'row')}, so some labels have been fed twice. Give each "
                "row one label, once it is final, and after the row itself."
            )
        if not later.n_rows:
            return whole
        if later.oldest < self.settled_by(pace):
            raise ValueError(self._too_late(pace, later))
        usual = _PAUSE_MARGIN * pace.longest_pause
        if self._is_notable(pause := pace.pause_before(later), usual):
            self._report(pause, self._rows_behind(pace, later))
        labelled_to = max(whole.labelled_to, whole.oldest)
        lag = whole.newest - self._delay - labelled_to
        if whole.n_labels and self._is_notable(lag, usual):
            self._report(lag, self._labels_behind(labelled_to))
        return whole

    def _is_notable(self, gap: float, usual: float) -> bool:
        if self._max_gap is not None:
            self._max_gap.check_suits(self._are_dates)
            return gap > self._max_gap.length
        return gap > usual and gap > _WARNED_SHARE * self._half_life

    def _report(self, gap: float, finding: str) -> None:
        if self._max_gap is not None or gap > self._half_life:
            raise ValueError(f"{finding} The gap is {self._length(gap)}.")
        warn_user(finding)

    def _too_late(self, pace: Pace, later: Pace) -> str:
        return (
            f"X has a row of {self._time(later.oldest)}, but the history already has rows up to "
            f"{self._time(pace.newest)}, and takes none that is more than "
            f"{self._length(self._lateness)} late. If these rows are being fed twice, leave them "
            "out. For the columns of past rows, use fit_transform on the whole log. If rows do "
            "come this late, fit a history with a longer max_lateness."
        )

    def _rows_behind(self, pace: Pace, later: Pace) -> str:
        return (
            f"The history's rows have fallen behind. They end at {self._time(pace.newest)}, and X "
            f"reaches {self._time(later.newest)} with a long gap on the way. Pass the missed rows "
            "to update first. If there really were none, allow it with set_params(max_gap=...)."
        )

    def _labels_behind(self, labelled_to: float) -> str:
        return (
            f"The history's labels have fallen behind. Those of rows without the event end at "
            f"{self._time(labelled_to)}, so its rates are stale. Pass the labels of both classes "
            "to add_labels, or as y beside the rows. If there really are none, allow it with "
            "set_params(max_gap=...)."
        )

    def _time(self, time: float) -> str:
        if not self._are_dates:
            return f"{time:.15g}"
        return str(np.datetime64(math.floor(time), "s")).replace("T", " ")

    def _length(self, length: float) -> str:
        if not self._are_dates:
            return f"{length:.6g}"
        for unit, seconds in ("days", DAY), ("hours", HOUR), ("minutes", 60):
            if length >= 2 * seconds:
                return f"{roughly(length / seconds)} {unit}"
        return f"{roughly(length)} seconds"
