"""Which Parquet files a path or a list stands for, and what their folders' names say."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds

# Spark's timestamps would be read as nanoseconds, which wrap around after the year 2262.
PARQUET = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us")

_NUMBER = re.compile(r"([0-9]+)")
_RANDOM_NAME = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

# By what marks its root: each format's name, and how to open it.
_TABLE_FORMATS = {
    "_delta_log": ("Delta", "polars.scan_delta({root!r})"),
    "metadata/*.metadata.json": ("Iceberg", "polars.scan_iceberg(<its latest metadata file>)"),
    ".hoodie": (
        "Hudi",
        "pyarrow.Table.from_batches("
        "hudi.HudiTableBuilder.from_base_uri({root!r}).build().read_snapshot())",
    ),
}


class Listing(NamedTuple):
    name: str  # for messages
    paths: list[Path]
    partitions: list[dict[str, str | None]]  # of each file, as its folders spell them
    doubt: str | None = None  # why the rows may not be in the order that they were written in


def list_files(X: Any, by_number: bool) -> Listing:
    """A folder's files are in the order of their paths; or `by_number`, with 2 before 10."""
    if not isinstance(X, str | os.PathLike):
        paths = list(map(_existing, X))
        if folders := [path for path in paths if path.is_dir()]:
            raise ValueError(f"X lists the folder {folders[0]}. List files, or name one folder.")
        return Listing("The list of files", paths, _partitions_below_their_root(paths))

    root = _existing(X)
    if not root.is_dir():
        return Listing(str(X), [root], [{}])
    found = ds.dataset(root, pa.schema([]), PARQUET).files  # with a schema, none is opened
    by_path = [Path(name) for name in found]
    check_is_plain([root, *(path.parent for path in by_path)])
    if not by_path:
        raise FileNotFoundError(f"The folder {root} has no Parquet files.")
    paths = sorted(by_path, key=_with_numbers) if by_number else by_path
    partitions = [_partition(path.relative_to(root)) for path in paths]
    return Listing(str(X), paths, partitions, doubt_of_order(by_path))


def doubt_of_order(by_path: list[Path]) -> str | None:
    """Of files that were found in a folder."""
    first, *others = _partitions_below_their_root(by_path)
    if any(partition != first for partition in others):
        return "its rows were regrouped into partitions"
    if len({_RANDOM_NAME.sub("", str(path)) for path in by_path}) < len(by_path):
        return "its files have random names"
    for early, by_number in zip(by_path, sorted(by_path, key=_with_numbers), strict=True):
        if early != by_number:
            names = (path.relative_to(os.path.commonpath(by_path)) for path in (early, by_number))
            return "{} comes before {} by name, and after it by number".format(*names)
    return None


def _existing(given: str | os.PathLike[str]) -> Path:
    path = Path(given).expanduser().absolute()
    if not path.exists():
        raise FileNotFoundError(f"{given} does not exist. X may name a Parquet file or a folder.")
    if path.suffix.lower() in (".csv", ".tsv"):
        raise ValueError(
            f"{given} is text, and X may name only Parquet. Read it first, as with "
            "pandas.read_csv; or if it is large, pass polars.scan_csv(path)."
        )
    return path


def check_is_plain(holding: Sequence[Path]) -> None:
    """Refuses folders that are a table's root in some format, or lie inside one."""
    for folder in sorted({above for each in set(holding) for above in (each, *each.parents)}):
        for mark, (name, opening) in _TABLE_FORMATS.items():
            if any(folder.glob(mark)):
                raise ValueError(
                    f"{folder} holds a table in the {name} format. Only its log says which files "
                    f"and rows are current, so pass {opening.format(root=str(folder))} as X."
                )


def _partitions_below_their_root(paths: list[Path]) -> list[dict[str, str | None]]:
    root = os.path.commonpath([path.parent for path in paths])
    return [_partition(path.relative_to(root)) for path in paths]


def _partition(path: Path) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in path.parts[:-1] if "=" in folder)
    return {unquote(key): None if text == _NULL_PARTITION else unquote(text) for key, text in pairs}


def _with_numbers(path: Path) -> list[Any]:
    """Digits within a random name, such as a UUID's, are no number."""
    pieces = _NUMBER.split(_RANDOM_NAME.sub("", str(path)))
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]
