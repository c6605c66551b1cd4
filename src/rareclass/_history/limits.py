"""Whether some rows or labels can follow those that a history has had."""

from __future__ import annotations

import math

from rareclass._core.messages import warn_user
from rareclass._core.text import counted, length_of_time, moment
from rareclass._history.pace import MAX_STRAYS, N_PAUSES, Pace, Step
from rareclass._history.settings import Settings
from rareclass._tables.time_lengths import TimeLength

_PAUSE_MARGIN = 4  # times the log's usual pause, which is then no sign of missing rows
_WARNED_SHARE = 1 / 4  # of the longest half-life


class Limits:
    """`max_gap` is the user's own limit, if any."""

    def __init__(self, settings: Settings, max_gap: TimeLength | None) -> None:
        self._are_dates = settings.expects_dates
        self._half_life = settings.half_lives[-1].length
        self._delay = settings.label_delay.length if settings.label_delay else 0
        self._lateness = settings.max_lateness.length
        self._max_gap = max_gap

    def check_suits(self, are_dates: bool) -> None:
        if self._max_gap is not None:
            self._max_gap.check_suits(are_dates)

    def settled_by(self, newest: float) -> float:
        """No older row will be taken."""
        return newest - self._lateness

    def labels_horizon(self, newest: float) -> float:
        """A lone label of a later row is taken to have a wrong date."""
        return newest + self._half_life

    def joined(self, pace: Pace, step: Step) -> Pace:
        pauses = pace.pauses
        for pause in pace.pauses_until(step):
            if len(pauses) < N_PAUSES or pause > pauses[-1]:
                pauses = tuple(sorted([*pauses, pause], reverse=True)[:N_PAUSES])

        # One row with a wrong date must not make all the right ones late.
        newest = pace.newest
        strays = sorted(pace.strays + step.latest)
        longest_stride = max(self._lateness, _PAUSE_MARGIN * pauses[-1] if pauses else 0)
        while strays and (
            strays[0] - newest <= longest_stride or len(strays) > MAX_STRAYS or newest == -math.inf
        ):
            newest = max(newest, strays.pop(0))
        return Pace(
            min(pace.oldest, step.oldest),
            newest,
            tuple(strays),
            pauses,
            pace.n_rows + step.n_rows,
            pace.n_labels + step.n_labels,
            max(pace.labelled_to, step.labelled_to),
        )

    def followed(self, pace: Pace, step: Step) -> Pace:
        """`joined`, if the step can follow."""
        whole = self.joined(pace, step)
        if whole.n_labels > whole.n_rows:
            raise ValueError(
                f"With these, the history would have {counted(whole.n_labels, 'label')} for "
                f"{counted(whole.n_rows, 'row')}, so some labels have been fed twice. Give each "
                "row one label, once it is final, and after the row itself."
            )
        if not step.n_rows:
            return whole
        if step.oldest < self.settled_by(pace.newest):
            raise ValueError(self._too_late(pace, step))
        pause = max(pace.pauses_until(step), default=0)
        if self._is_notable(pause, pace):
            self._report(pause, self._rows_behind(pace, step))
        labelled_to = max(whole.labelled_to, whole.oldest)
        lag = step.latest[-1] - self._delay - labelled_to
        if whole.n_labels and self._is_notable(lag, pace):
            self._report(lag, self._labels_behind(labelled_to))
        return whole

    def _is_notable(self, gap: float, pace: Pace) -> bool:
        if self._max_gap is not None:
            return gap > self._max_gap.length
        return gap > _WARNED_SHARE * self._half_life and gap > _PAUSE_MARGIN * pace.usual_pause

    def _report(self, gap: float, finding: str) -> None:
        if self._max_gap is not None or gap > self._half_life:
            raise ValueError(f"{finding} The gap is {self._length(gap)}.")
        warn_user(finding)

    def _too_late(self, pace: Pace, step: Step) -> str:
        return (
            f"X has a row of {self._time(step.oldest)}, but the history already has rows up to "
            f"{self._time(pace.newest)}, and takes none that is more than "
            f"{self._length(self._lateness)} late. If these rows are being fed twice, leave them "
            "out. For the columns of past rows, use fit_transform on the whole log. If rows do "
            "come this late, fit a history with a longer max_lateness."
        )

    def _rows_behind(self, pace: Pace, step: Step) -> str:
        return (
            f"The history's rows have fallen behind. They end at {self._time(pace.newest)}, and X "
            f"reaches {self._time(step.latest[-1])} after a long gap. Pass the missed rows "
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
        return moment(time, self._are_dates)

    def _length(self, length: float) -> str:
        return length_of_time(length, self._are_dates)
