"""One set of columns for files whose own differ, or lie partly in their folders' names."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from rareclass._core.messages import listed, warn_user
from rareclass._tables.durations import INTERVAL_BYTES, microseconds_of_intervals
from rareclass._tables.left_out import saved_index

_NEEDLESS_MARK = re.compile(r"^-?0\d|^\+|^\d+\.\d+0$")  # such as 007 and 1.10 have, and no number
_LONGEST_FLOAT = 17  # digits; more are a code's
_PARTITION_TYPES = (
    pa.int64(),
    pa.float64(),
    pa.bool_(),
    pa.date32(),
    pa.timestamp("us"),
    pa.timestamp("us", "UTC"),
)


@dataclass
class File:
    fragment: Any
    types: dict[str, Any]  # of the columns that are read from it
    partition: Mapping[str, Any] = field(default_factory=dict)  # a value for all its rows

    @classmethod
    def open(cls, fragment: Any, partition: Mapping[str, Any]) -> File:
        with naming(fragment.path):
            types = {column.name: column.type for column in fragment.physical_schema}
            intervals = _columns_stored_as(fragment, "converted_type", "INTERVAL")
        return cls(fragment, types | dict.fromkeys(intervals, pa.duration("us")), partition)

    def has_no_values(self, name: str) -> bool:
        with naming(self.fragment.path):
            batches = self.fragment.to_batches(columns=[name])
            return all(
                pc.all(each[0].is_null(nan_is_null=True), min_count=0).as_py() for each in batches
            )

    def conformed(self, batch: Any, schema: Any) -> Any:
        """With the table's columns and types, from a batch of the file's own."""
        if batch.schema.equals(schema):
            return batch
        columns = [self._column(batch, column.name, column.type) for column in schema]
        return pa.RecordBatch.from_arrays(columns, schema=schema)

    def _column(self, batch: Any, name: str, wanted: Any) -> Any:
        if name in self.types:
            values = batch[name]
            is_interval = values.type == pa.binary(INTERVAL_BYTES) and pa.types.is_duration(wanted)
            return _durations(values) if is_interval else values.cast(wanted)
        if (value := self.partition.get(name)) is None:
            return pa.nulls(len(batch), wanted)
        values = pa.repeat(pa.scalar(value).cast(_plain(wanted)), len(batch))
        return values.dictionary_encode().cast(wanted) if wanted != values.type else values


def shared_schema(files: Sequence[File], as_text: Collection[str]) -> tuple[Any, dict[str, str]]:
    """The table's schema; and why some of its columns cannot be read, by their names."""
    faults = _check_are_one_table(files)
    types = {}
    for name in dict.fromkeys(name for file in files for name in file.types):
        holders = [file for file in files if name in file.types]
        if len({file.types[name] for file in holders}) > 1:
            holders = _without_empty(holders, name)
        types[name] = _type_for_all(holders, name)
        if types[name] is None:
            types[name] = holders[0].types[name]
            faults[name] = _conflict(holders, name)
    # pandas stores an index only in the files where it is no plain range.
    schemas = [file.fragment.physical_schema for file in files]
    described = next((each for each in schemas if saved_index(each.names, each)), schemas[0])
    for name in dict.fromkeys(name for file in files for name in file.partition):
        if name not in types:
            texts = [text for file in files if (text := file.partition.get(name)) is not None]
            own = _partition_type(texts, _pandas_types(described, name))
            types[name] = pa.string() if name in as_text else own
    return pa.schema(types.items(), described.metadata), faults


def with_intervals(schema: Any, file: File) -> Any:
    """The schema, with durations where it has the bytes of this file's intervals."""
    for place, column in enumerate(schema):
        if column.type == pa.binary(INTERVAL_BYTES) and column.name in file.types:
            schema = schema.set(place, column.with_type(file.types[column.name]))
    return schema


def with_whole_range(schema: Any, fragment: Any) -> Any:
    """The schema, with microseconds for the int96 times of this file."""
    for name in _columns_stored_as(fragment, "physical_type", "INT96"):
        place = schema.get_field_index(name)
        if place >= 0 and pa.types.is_timestamp(old := schema.field(place).type):
            schema = schema.set(place, pa.field(name, pa.timestamp("us", old.tz)))
    return schema


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Arrow's errors often leave out the file."""
    try:
        yield
    except (MemoryError, FileNotFoundError, PermissionError):
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{name} cannot be read as part of X: {error}") from error


def _columns_stored_as(fragment: Any, attribute: str, value: str) -> list[str]:
    if not isinstance(fragment, ds.ParquetFileFragment):
        return []
    stored = [each for each in fragment.metadata.schema if getattr(each, attribute) == value]
    return [column.name for column in stored if column.path == column.name]


def _durations(intervals: Any) -> Any:
    start = intervals.offset * INTERVAL_BYTES
    packed = intervals.buffers()[1][start : start + len(intervals) * INTERVAL_BYTES]
    is_null = np.asarray(intervals.is_null())
    return pa.array(microseconds_of_intervals(packed), pa.duration("us"), mask=is_null)


def _plain(column_type: Any) -> Any:
    return column_type.value_type if pa.types.is_dictionary(column_type) else column_type


def _type_for_all(holders: Sequence[File], name: str) -> Any | None:
    """The narrowest that holds every file's. It is categorical only if theirs all are."""
    own = list(dict.fromkeys(file.types[name] for file in holders))
    for types in own, list(map(_plain, own)):
        with suppress(pa.ArrowException):
            schemas = [pa.schema({name: each}) for each in types]
            return pa.unify_schemas(schemas, promote_options="permissive").field(name).type
    return None


def _conflict(holders: Sequence[File], name: str) -> str:
    first = holders[0]
    others = (file for file in holders if _type_for_all([first, file], name) is None)
    other = next(others, holders[-1])
    return (
        f"The column {name!r} holds {first.types[name]} in {first.fragment.path}, and "
        f"{other.types[name]} in {other.fragment.path}. Give it one type, or ignore it."
    )


def _without_empty(holders: list[File], name: str) -> list[File]:
    """A writer guesses the type of a column that has no values, so it is not read there."""
    empty = [file for file in holders if file.has_no_values(name)]
    for file in empty[len(empty) == len(holders) :]:
        del file.types[name]
    return [file for file in holders if name in file.types]


def _check_are_one_table(files: Sequence[File]) -> dict[str, str]:
    """Columns come and go over time, but most stay. Gives the faults of those with two names."""
    known = set(files[0].types)
    faults: dict[str, str] = {}
    for file in files[1:]:
        own = set(file.types)
        new = sorted(own - known)
        gone = sorted(known - own)
        change = (
            f"{file.fragment.path} has the columns {listed(new)} where other files have "
            f"{listed(gone)}."
        )
        if 2 * len(own & known) <= min(len(own), len(known)):
            raise ValueError(f"{change} List the files of one table.")
        if twins := {name.lower() for name in new} & {name.lower() for name in gone}:
            renamed = [name for name in (*new, *gone) if name.lower() in twins]
            faults |= dict.fromkeys(renamed, f"{change} Give them one name, or ignore them.")
        elif set(new) - set(saved_index(new)) and set(gone) - set(saved_index(gone)):
            warn_user(f"{change} Each is missing where it is absent. Was one renamed?")
        known |= own
    return faults


def _pandas_types(schema: Any, name: str) -> set[str]:
    """What pandas called the column's type, if it wrote the files."""
    columns = (schema.pandas_metadata or {}).get("columns", [])
    own = [each for each in columns if each["name"] == name]
    return {each[key] for each in own for key in ("pandas_type", "numpy_type")}


def _partition_type(texts: list[str], pandas_types: set[str]) -> Any:
    plain = pa.string() if pandas_types & {"unicode", "str", "string"} else _type_spelt(texts)
    return pa.dictionary(pa.int32(), plain) if "categorical" in pandas_types else plain


def _type_spelt(texts: list[str]) -> Any:
    """The first that reads all the folders' names, and tells them all apart."""
    distinct = pa.array(sorted(set(texts)), pa.string())
    are_codes = any(_NEEDLESS_MARK.search(text) for text in texts)
    are_long = any(text.isdigit() and len(text) > _LONGEST_FLOAT for text in texts)
    for candidate in () if are_codes else _PARTITION_TYPES:
        if candidate == pa.float64() and (are_long or "e" in "".join(texts).lower()):
            continue
        with suppress(pa.ArrowException):
            if len(distinct.cast(candidate).unique()) == len(distinct):
                return candidate
    return pa.string()
