"""A history's settings, checked; and the tracks and the columns that follow from them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, Self, TypeAlias

from rareclass._core.messages import listed
from rareclass._packed.tracks import TrackKind, TrackRule
from rareclass._tables.time_lengths import DAY, HOUR, TimeLength

ColumnLabel: TypeAlias = str | int  # a name, or a position in an array

_USUAL_HALF_LIVES = ("1h", "1D", "7D", "30D")
_RECENT_SHARE = 0.1  # of the longest half-life; with much less, "recent" is only "last" again


class TrackPlan(NamedTuple):
    rule: TrackRule
    entity: int  # its position in `Settings.entities`
    value: int | None  # its position in `Settings.values`, for a track of values
    column_names: tuple[str, ...]


@dataclass(frozen=True)
class Settings:
    time: ColumnLabel
    entities: tuple[tuple[ColumnLabel, ...], ...]
    values: tuple[ColumnLabel, ...]
    half_lives: tuple[TimeLength, ...]  # rising
    label_delay: TimeLength | None  # None for a history without labels
    max_lateness: TimeLength

    @classmethod
    def read(cls, params: Mapping[str, Any]) -> Self:
        """From the parameters of a `History`."""
        half_lives = _read_half_lives(params["half_lives"])
        delay = params["label_delay"]
        lateness = params["max_lateness"]
        by = [_one_or_more(entity, "by") for entity in _as_tuple(params["by"])]
        settings = cls(
            time=_column_label(params["time"], "time"),
            entities=tuple(by),
            values=_one_or_more(params["values"], "values"),
            half_lives=half_lives,
            label_delay=None if delay is None else TimeLength.read(delay, "label_delay"),
            max_lateness=(
                half_lives[0] if lateness is None else TimeLength.read(lateness, "max_lateness")
            ),
        )
        if not by or not all(by):
            raise ValueError("by must name at least one column, such as a card or a machine.")
        if repeated := [name for name, n in Counter(settings.column_names).items() if n > 1]:
            raise ValueError(
                f"These settings would make the column {repeated[0]!r} twice. List each entry of "
                "by, values and half_lives once."
            )
        return settings

    @property
    def expects_dates(self) -> bool:
        return isinstance(self.half_lives[0].spelling, str)

    @cached_property
    def entity_columns(self) -> tuple[ColumnLabel, ...]:
        return tuple(dict.fromkeys(column for entity in self.entities for column in entity))

    @cached_property
    def tracks(self) -> tuple[TrackPlan, ...]:
        """In the order of their columns."""
        plans = []
        for entity in range(len(self.entities)):
            plans.append(self._rows_track(entity))
            if self.label_delay is not None:
                plans.append(self._labels_track(entity, self.label_delay))
            plans += [self._values_track(entity, value) for value in range(len(self.values))]
        return tuple(plans)

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        return tuple(name for plan in self.tracks for name in plan.column_names)

    def inputs(self, with_values: bool) -> list[ColumnLabel]:
        values = self.values if with_values else ()
        return list(dict.fromkeys([self.time, *self.entity_columns, *values]))

    def check_suits(self, are_dates: bool) -> None:
        if not are_dates and self.expects_dates:
            raise TypeError(
                f"The column {self.time!r} holds numbers, so half_lives must list numbers in their "
                "unit, such as [3600, 86400] for seconds. Or convert it to datetimes."
            )
        for length in (*self.half_lives, self.label_delay, self.max_lateness):
            if length is not None:
                length.check_suits(are_dates)

    def check_takes(self, y: Any) -> None:
        if self.label_delay is None:
            raise ValueError(
                "label_delay is None, so this history takes no labels. Say how long after a row "
                "its label is known, such as '7D', or 0 if it is known at once."
            )
        if isinstance(y, str) and (y in self.values or y in self.entity_columns):
            raise ValueError(
                f"{y!r} holds the labels, so it cannot be in values or in by: each row's columns "
                "would give its own label away."
            )

    def check_columns(self, present: Sequence[Any], with_values: bool, adds_columns: bool) -> None:
        if absent := [each for each in self.inputs(with_values) if each not in present]:
            raise ValueError(
                f"X lacks columns that the history needs: {listed(absent)}. It has "
                f"{listed(present)}. Every record must have them all, and an index is no column."
            )
        if adds_columns and (taken := [name for name in self.column_names if name in present]):
            raise ValueError(
                f"X already has columns that the history would add: {listed(taken)}. Pass the rows "
                "as they were before, or rename those columns."
            )

    def _rows_track(self, entity: int) -> TrackPlan:
        who = self._name_of(entity)
        counts = [f"{who}_count_{_spelt(half_life)}" for half_life in self.half_lives]
        names = (*counts, f"{who}_{self._unit_name}_since_last")
        return TrackPlan(
            TrackRule(TrackKind.ROWS, self._lengths, 0, self._unit), entity, None, names
        )

    def _labels_track(self, entity: int, delay: TimeLength) -> TrackPlan:
        who = self._name_of(entity)
        rates = [f"{who}_event_rate_{_spelt(half_life)}" for half_life in self.half_lives]
        names = (*rates, f"{who}_last_label", f"{who}_{self._unit_name}_since_event")
        rule = TrackRule(TrackKind.LABELS, self._lengths, delay.length, self._unit)
        return TrackPlan(rule, entity, None, names)

    def _values_track(self, entity: int, value: int) -> TrackPlan:
        who = self._name_of(entity)
        what = _name(self.values[value])
        names = (
            f"{what}_vs_{who}_usual",
            f"{what}_vs_{who}_last",
            f"{who}_recent_{what}",
            f"{who}_recent_{what}_vs_usual",
        )
        usual = self._lengths[-1]
        rule = TrackRule(TrackKind.VALUES, (usual * _RECENT_SHARE, usual), 0, self._unit)
        return TrackPlan(rule, entity, value, names)

    def _name_of(self, entity: int) -> str:
        return "_and_".join(map(_name, self.entities[entity]))

    @property
    def _lengths(self) -> tuple[float, ...]:
        return tuple(float(half_life.length) for half_life in self.half_lives)

    @property
    def _unit(self) -> float:
        return HOUR if self.expects_dates else 1

    @property
    def _unit_name(self) -> str:
        return "hours" if self.expects_dates else "time"


def _read_half_lives(given: Any) -> tuple[TimeLength, ...]:
    given = _USUAL_HALF_LIVES if given is None else _as_tuple(given)
    half_lives = [TimeLength.read(each, "half_lives") for each in given]
    if not half_lives or not all(each.length for each in half_lives):
        raise ValueError(f"half_lives must list lengths of time above 0, not {list(given)!r}.")
    return tuple(sorted(half_lives, key=lambda each: each.length))


def _as_tuple(given: Any) -> tuple[Any, ...]:
    """One value stands for a list of it."""
    if given is None:
        return ()
    is_list = isinstance(given, list | tuple | range) or getattr(given, "ndim", 0) == 1
    return tuple(given) if is_list else (given,)


def _one_or_more(given: Any, argument: str) -> tuple[ColumnLabel, ...]:
    return tuple(_column_label(each, argument) for each in _as_tuple(given))


def _column_label(given: Any, argument: str) -> ColumnLabel:
    if isinstance(given, bool) or not isinstance(given, str | Integral):
        raise TypeError(
            f"{argument} must name columns of X, or give their positions in an array, but it has "
            f"a {type(given).__name__}."
        )
    return str(given) if isinstance(given, str) else int(given)


def _name(column: ColumnLabel) -> str:
    return column if isinstance(column, str) else f"x{column}"


def _spelt(length: TimeLength) -> str:
    spelling = length.spelling
    if isinstance(spelling, str) and spelling.endswith("s"):  # as a timedelta's does
        for unit, seconds in ("D", DAY), ("h", HOUR), ("min", 60):
            if length.length % seconds == 0:
                return f"{length.length // seconds:.0f}{unit}"
    return spelling.replace(" ", "") if isinstance(spelling, str) else f"{spelling:.12g}"
