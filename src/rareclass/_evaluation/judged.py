"""The one reading of X that `evaluate` makes. What it keeps is a few bytes a row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from rareclass._core.arrays import Array
from rareclass._core.random import Stream
from rareclass._evaluation.contender import Contender
from rareclass._evaluation.decisions import Decided
from rareclass._model.own_rows import Matches
from rareclass._packed.tracks import NO_ENTITY
from rareclass._sources import open_rows
from rareclass._sources.arguments import Data
from rareclass._sources.interface import Part, Runtime, Source
from rareclass._sweep.scored import Scored, ScoredInput
from rareclass._sweep.segments import Segments
from rareclass._tables.containers import length
from rareclass._tables.entities import entity_keys
from rareclass._tables.records import Records, is_records
from rareclass._tables.vectors import as_vector, check_probabilities, read_finite


@dataclass(frozen=True)
class Judged:
    """One part's rows of positive weight."""

    by_contender: list[Decided]
    segments: Segments | None
    matches: list[Matches | None]  # with the rows that each contender trained on
    entities: Array | None = None  # their keys; a row without one has a key of its own
    amounts: Array | None = None


@contextmanager
def open_judged(
    contenders: Sequence[Contender], data: Data, runtime: Runtime
) -> Iterator[Source[Judged]]:
    columns = _columns(contenders)
    if columns is None and is_records(data.X):  # another library's may each have other keys
        data = data._replace(X=Records.from_shared_keys(data.X))
    with open_rows(data, runtime, columns) as reader:
        parts = reader.parts().shown("Scoring").map(partial(_judge, contenders)).keep()
        if not count_rows(parts):
            raise ValueError("There are no rows, or sample_weight is zero for every row.")
        yield parts


def count_rows(parts: Source[Judged]) -> int:
    return sum(parts.map(_n_rows).collect())


def decided_by(contender: int, part: Judged) -> Decided:
    return part.by_contender[contender]


def matches_of(contender: int, part: Judged) -> Matches | None:
    return part.matches[contender]


def decided_anew(position: int, contender: Contender, part: Judged) -> Judged:
    """With the decisions of the contender at this position, whose threshold has changed."""
    by_contender = list(part.by_contender)
    rows = by_contender[position].rows
    by_contender[position] = Decided(rows, contender.flags(rows.scores, rows.costs, None))
    return replace(part, by_contender=by_contender)


def _columns(contenders: Sequence[Contender]) -> list[str] | None:
    names: dict[str, None] = {}
    for contender in contenders:
        if contender.columns is None:
            return None
        names |= dict.fromkeys(contender.columns)
    return list(names)


def _n_rows(part: Judged) -> int:
    return len(part.by_contender[0].rows)


def _judge(contenders: Sequence[Contender], part: Part) -> Judged | None:
    data = part.data
    n_rows = length(data.X)
    data.check_rows(n_rows)
    segments = None if data.by is None else Segments.read(part.backend, data.by, n_rows)

    first, *others = contenders
    scores, predicted = first.outputs(part)
    given = ScoredInput(None, None, pos_label=first.labels[1], labels=first.labels)
    rows = given.of_part(data, scores).read(part.backend, part.is_whole)
    by_contender = [_decided(first, rows, predicted)]
    for other in others:
        scores, predicted = other.outputs(part)
        by_contender.append(_decided(other, rows.with_scores(scores), predicted))

    counted = rows.counted
    matches = [contender.own_row_matches(part, rows) for contender in contenders]
    entities = None if data.entity is None else _read_entities(part, n_rows)[counted]
    amounts = None if data.amount is None else read_amounts(part, n_rows)[counted]
    by_contender = [each[counted] for each in by_contender]
    judged = Judged(by_contender, segments and segments[counted], matches, entities, amounts)
    return judged if _n_rows(judged) else None


def _read_entities(part: Part, n_rows: int) -> Array:
    keys = entity_keys(part.backend, as_vector(part.data.entity, "entity", n_rows), "entity")
    missing = part.backend.positions(keys == NO_ENTITY)
    keys[missing] = Stream(0).child(part.number).hash(missing)
    return keys


def read_amounts(part: Part, n_rows: int) -> Array:
    amounts = read_finite(part.backend.xp, part.data.amount, "amount", n_rows)
    if n_negative := int(part.backend.xp.count_nonzero(amounts < 0)):
        raise ValueError(
            f"amount has {n_negative:,} negative values, which would cancel others. Pass their "
            "sizes, or 0 for refunds that are no loss."
        )
    return amounts


def _decided(contender: Contender, rows: Scored, predicted: Array | None) -> Decided:
    check_probabilities(rows.scores, "The result of predict_proba")
    return Decided(rows, contender.flags(rows.scores, rows.costs, predicted))
