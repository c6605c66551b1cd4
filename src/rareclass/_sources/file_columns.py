"""One set of columns for files whose own differ, or lie partly in their folders' names."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from rareclass._core.messages import listed
from rareclass._tables.durations import INTERVAL_BYTES, microseconds_of_intervals

_PADDED_OR_SIGNED = re.compile(r"^(?:-?0[0-9]|\+)")  # which makes a code of digits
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


def shared_schema(files: Sequence[File]) -> tuple[Any, dict[str, str]]:
    """The table's schema; and why some of its columns cannot be read, by their names."""
    _check_are_one_table(files)
    metadata = files[0].fragment.physical_schema
    types = {}
    faults = {}
    for name in dict.fromkeys(name for file in files for name in file.types):
        holders = [file for file in files if name in file.types]
        types[name] = _type_for_all(holders, name)
        if types[name] is None:
            # A writer guesses the type of a column that has no values, so it says nothing.
            empty = [file for file in holders[::-1] if file.has_no_values(name)][: len(holders) - 1]
            for file in empty:
                del file.types[name]
            holders = [file for file in holders if name in file.types]
            types[name] = _type_for_all(holders, name)
        if types[name] is None:
            types[name] = holders[0].types[name]
            faults[name] = _conflict(holders, name)
    for name in dict.fromkeys(name for file in files for name in file.partition):
        if name not in types:
            texts = [text for file in files if (text := file.partition.get(name)) is not None]
            types[name] = _partition_type(texts, _is_pandas_text(metadata, name))
    return pa.schema(types.items(), metadata.metadata), faults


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


def _check_are_one_table(files: Sequence[File]) -> None:
    """Columns come and go over time, but most stay."""
    known = set(files[0].types)
    for file in files[1:]:
        own = set(file.types)
        new = own - known
        by_case = {name.lower() for name in known - own}
        is_renamed = any(name.lower() in by_case for name in new)
        if is_renamed or 2 * len(own & known) <= min(len(own), len(known)):
            raise ValueError(
                f"{file.fragment.path} has the columns {listed(sorted(new))} where other files "
                f"have {listed(sorted(known - own))}. Rename them, or list the files of one table."
            )
        known |= new


def _is_pandas_text(schema: Any, name: str) -> bool:
    columns = (schema.pandas_metadata or {}).get("columns", [])
    types = [(each["pandas_type"], each["numpy_type"]) for each in columns if each["name"] == name]
    return any(kind == "unicode" or dtype in ("str", "string") for kind, dtype in types)


def _partition_type(texts: list[str], is_text: bool) -> Any:
    """The first that reads all the folders' names, and tells them all apart."""
    distinct = pa.array(sorted(set(texts)), pa.string())
    are_codes = any(_PADDED_OR_SIGNED.match(text) for text in texts)
    are_long = any(text.isdigit() and len(text) > _LONGEST_FLOAT for text in texts)
    for candidate in () if is_text or are_codes else _PARTITION_TYPES:
        if candidate == pa.float64() and (are_long or "e" in "".join(texts).lower()):
            continue
        with suppress(pa.ArrowException):
            if len(distinct.cast(candidate).unique()) == len(distinct):
                return candidate
    return pa.string()
