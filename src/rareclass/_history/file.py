"""What a history's file holds. docs/model-file.md describes the format."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from rareclass._core.arrays import Array
from rareclass._files.archive import File, require, write_archive
from rareclass._history.labels import Classes
from rareclass._history.ledger import Ledger
from rareclass._history.pace import Pace
from rareclass._history.repeats import Fed, Marks
from rareclass._history.settings import Settings
from rareclass._history.state import State
from rareclass._packed.tracks import NO_ENTITY, StoredTrack, Tallies, TrackRule
from rareclass._tables.columns import Kind
from rareclass._tables.time_lengths import TimeLength

FORMAT = "rareclass history"
FORMAT_VERSION = 1


def write_history(file: File, state: State, pos_label: Any, max_gap: TimeLength | None) -> None:
    settings = state.settings
    ledger, tracks = state.on_host()
    arrays = {f"pace/{name}": np.array(v, np.float64) for name, v in ledger.pace._asdict().items()}
    for folder, fed in ("fed/rows", ledger.rows), ("fed/labels", ledger.labels):
        arrays[f"{folder}/digests"] = np.array(fed.digests, np.uint64)
        arrays |= {f"{folder}/{name}": array for name, array in fed.marks._asdict().items()}
    for number, track in enumerate(tracks):
        rising = np.argsort(track.keys)
        arrays[f"tracks/{number}/keys"] = track.keys[rising]
        arrays[f"tracks/{number}/summaries"] = track.summaries[rising]
        waiting = track.waiting.take(np.lexsort([track.waiting.keys, track.waiting.times]))
        arrays |= {f"tracks/{number}/waiting/{k}": v for k, v in waiting._asdict().items()}
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": version("rareclass"),
        "settings": {
            "time": settings.time,
            "by": [each[0] if len(each) == 1 else each for each in settings.entities],
            "values": settings.values,
            "half_lives": [each.spelling for each in settings.half_lives],
            "label_delay": settings.label_delay and settings.label_delay.spelling,
            "max_lateness": settings.max_lateness.spelling,
            "max_gap": max_gap and max_gap.spelling,
            "pos_label": None if pos_label is None else ledger.classes.event,
        },
        "clock": ledger.clock_kind,
        "classes": ledger.classes,
        "columns": [each if type(each) is int else str(each) for each in state.input_labels],
    }
    write_archive(file, manifest, arrays)


def read_history(manifest: Any, arrays: Mapping[str, Array]) -> tuple[dict[str, Any], State]:
    """The parameters of the `History`, and its state."""
    params = dict(manifest["settings"])
    params["by"] = [tuple(each) if isinstance(each, list) else each for each in params["by"]]
    settings = Settings.read(params)
    ledger = Ledger(
        clock_kind=manifest["clock"] and Kind(manifest["clock"]),
        classes=Classes(*manifest["classes"]),
        pace=_read_pace(arrays),
        rows=_read_fed(arrays, "fed/rows"),
        labels=_read_fed(arrays, "fed/labels"),
    )
    tracks = [
        _read_track(arrays, f"tracks/{number}", plan.rule)
        for number, plan in enumerate(settings.tracks)
    ]
    return params, State.restored(settings, ledger, tracks, list(manifest["columns"]))


def _read_pace(arrays: Mapping[str, Array]) -> Pace:
    def number(name: str) -> float:
        value = float(arrays[f"pace/{name}"].item())
        require(value == value, f"pace/{name} is no number")
        return value

    return Pace(
        oldest=number("oldest"),
        newest=number("newest"),
        strays=tuple(_vector(arrays, "pace/strays", np.float64).tolist()),
        pauses=tuple(_vector(arrays, "pace/pauses", np.float64).tolist()),
        n_rows=int(number("n_rows")),
        n_labels=int(number("n_labels")),
        labelled_to=number("labelled_to"),
    )


def _read_fed(arrays: Mapping[str, Array], folder: str) -> Fed:
    times = _vector(arrays, f"{folder}/times", np.float64)
    hashes = _vector(arrays, f"{folder}/hashes", np.uint64)
    require(len(times) == len(hashes), f"the arrays of {folder} differ in length")
    return Fed(
        tuple(_vector(arrays, f"{folder}/digests", np.uint64).tolist()), Marks(times, hashes)
    )


def _read_track(arrays: Mapping[str, Array], folder: str, rule: TrackRule) -> StoredTrack:
    keys = _vector(arrays, f"{folder}/keys", np.uint64)
    summaries = np.ascontiguousarray(arrays[f"{folder}/summaries"], np.float64)
    waiting = Tallies(
        _vector(arrays, f"{folder}/waiting/keys", np.uint64),
        *(_vector(arrays, f"{folder}/waiting/{name}", np.float64) for name in Tallies._fields[1:]),
    )
    require(summaries.shape == (len(keys), rule.width), "its summaries have the wrong shape")
    require(np.isfinite(summaries[:, :-1]).all(), "a summary is not finite")
    require(len(set(map(len, waiting))) == 1, "its waiting entries differ in length")
    require((waiting.counts > 0).all() and (summaries[:, 1] > 0).all(), "a count is not positive")
    require(NO_ENTITY not in keys and NO_ENTITY not in waiting.keys, "a key is that of no entity")
    return StoredTrack(keys, summaries, waiting)


def _vector(arrays: Mapping[str, Array], name: str, dtype: type) -> Array:
    vector = arrays[name]
    require(vector.ndim == 1 and vector.dtype == dtype, f"{name} has the wrong type or shape")
    require(np.isfinite(vector).all(), f"{name} is not finite")
    return vector
