"""A call with one record, in Python's own numbers, since an array operation would cost more.

It takes the plain values that records hold, and leaves any other to `in_memory`, which reads it
or says what is wrong with it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, cast

from rareclass._backend.cpu_track import CpuTrack
from rareclass._features.record_encoder import read_number, read_time
from rareclass._history.labels import Classes, label_name
from rareclass._history.ledger import Call, Ledger
from rareclass._history.limits import Limits
from rareclass._history.pace import Step
from rareclass._history.rows import joint_key
from rareclass._history.settings import ColumnLabel
from rareclass._history.state import State
from rareclass._kernels import key_of
from rareclass._packed.tracks import NO_ENTITY, TrackKind
from rareclass._tables.columns import EPOCHS
from rareclass._tables.level_keys import is_blank
from rareclass._tables.level_names import level_names

_KEY_BITS = (1 << 64) - 1


def feed_record(
    state: State, call: Call, limits: Limits, record: dict[Any, Any], y: Any
) -> dict[Any, Any] | None:
    """The record with its new columns; or None, with nothing changed, if it is not a plain one."""
    settings = state.settings
    ledger = state.ledger
    if not ledger.pace.n_rows or state.memory.device != "cpu":
        return None
    try:
        time = _read_time(ledger, record[settings.time])
        keys = [_entity_key(record, entity) for entity in settings.entities]
        values = [read_number(record[each]) for each in settings.values if call.brings_rows]
        event = _read_event(ledger.classes, record.get(y, y) if type(y) is str else y)
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    if call.gives_columns and not record.keys().isdisjoint(settings.column_names):
        return None

    pace = limits.followed(ledger.pace, _step_of(ledger, call, limits, time, event))
    settled_by = limits.settled_by(pace.newest)
    state.is_torn = is_remembered = call is not Call.TRANSFORM
    columns = []
    for plan, track in zip(settings.tracks, cast(Sequence[CpuTrack], state.memory.tracks)):  # noqa: B905
        if plan.rule.kind is TrackKind.LABELS:
            number = event
        elif call is Call.ADD_LABELS:
            continue
        else:
            number = 0.0 if plan.value is None else values[plan.value]
        if is_remembered:
            columns += track.kernel.feed_one(keys[plan.entity], time, number, settled_by)
        else:
            columns += track.kernel.peek(keys[plan.entity], time, number)
    if is_remembered:
        state.ledger = ledger._replace(pace=pace)
        state.is_torn = False
    return record | dict(zip(settings.column_names, columns, strict=False))


def _read_time(ledger: Ledger, value: Any) -> float:
    epoch = EPOCHS.get(ledger.clock_kind)  # type: ignore[arg-type]
    if epoch is None and ledger.clock_kind != "numbers":
        raise TypeError
    time = read_number(value) if epoch is None else read_time(epoch, value)
    if not math.isfinite(time):
        raise ValueError
    return time


def _entity_key(record: dict[Any, Any], columns: tuple[ColumnLabel, ...]) -> int:
    key = 0
    for column in columns:
        value = record[column]
        if type(value) is not str:
            if value is None or (type(value) is float and value != value):
                return NO_ENTITY
            if type(value) not in (int, float, bool):
                raise TypeError
            value = str(value) if type(value) is int else level_names([value], "")[0]
        if is_blank(value):
            return NO_ENTITY
        key = joint_key(key, key_of(value)) & _KEY_BITS
    return key


def _read_event(classes: Classes, label: Any) -> float:
    if label is None or (type(label) is float and label != label):
        return math.nan
    if type(label) not in (str, int, float, bool):
        raise TypeError
    return {classes.event: 1.0, classes.other: 0.0}[label_name(label)]


def _step_of(ledger: Ledger, call: Call, limits: Limits, time: float, event: float) -> Step:
    is_known = event == event
    if call is not Call.ADD_LABELS:
        return Step(time, (time,), (), 1, is_known, time if event == 0 else -math.inf)
    start, end = ledger.counted_stretch(call, limits)
    is_trusted = event == 0 and time <= limits.labels_horizon(ledger.pace.newest)
    return Step(
        n_labels=is_known and start <= time < end, labelled_to=time if is_trusted else -math.inf
    )
