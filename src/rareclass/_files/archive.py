"""The model file's envelope: a zip of JSON and arrays, sealed by a digest and written atomically.

The zip's comment, which ends the file, is the SHA-256 of every byte before it.
"""

from __future__ import annotations

import hashlib
import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from rareclass._core.arrays import Array, to_host
from rareclass._core.atomic import write_atomically

MAX_BYTES = 4 << 30  # packed or unpacked
MAX_MANIFEST_BYTES = 256 << 20
_DIGEST_BYTES = 64
_MANIFEST = "manifest.json"
_ZIP_SIGNATURE = b"PK\x03\x04"
_OPENING_BYTES = 30 + len(_MANIFEST)  # the first member's header, and its name

# What a file with a good checksum but bad contents can raise on its way in.
_MALFORMED = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError),
    *(EOFError, MemoryError, zipfile.BadZipFile, zlib.error),
)

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


class ModelFileError(ValueError):
    """A file is truncated, altered, not a model, or from a newer version of rareclass."""


def write_archive(file: File, manifest: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    members = {_MANIFEST: json.dumps(manifest, indent=1, allow_nan=False).encode()}
    for name, array in arrays.items():
        stream = io.BytesIO()
        np.save(stream, to_host(array), allow_pickle=False)
        members[f"{name}.npy"] = stream.getvalue()
    if sum(map(len, members.values())) > MAX_BYTES or len(members[_MANIFEST]) > MAX_MANIFEST_BYTES:
        raise ValueError(
            "This is over the file's limits of 4 GiB, with 256 MiB of names and categories. Give a "
            "model fewer or smaller trees, or fewer text columns, and a history fewer entities."
        )

    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in members.items():  # ZipInfo's fixed date makes the bytes repeatable
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)
        archive.comment = bytes(_DIGEST_BYTES)
    body = stream.getvalue()[:-_DIGEST_BYTES]
    write_file(file, body + _digest(body))


def write_file(file: File, data: bytes) -> None:
    """A path is written atomically. A file object is written where it stands, and left open."""
    if isinstance(file, str | os.PathLike):
        write_atomically(Path(file), data)
        return
    # Without a buffer, one write may take only some of the bytes, and tell only by its result.
    while isinstance(file, io.RawIOBase) and data:
        if not (n_written := file.write(data)):
            raise OSError(f"{name_of(file)} took only a part of the bytes.")
        data = data[n_written:]
    if data:
        file.write(data)
    if hasattr(file, "flush"):
        file.flush()


def check_file(file: Any, method: str) -> None:
    """`method` is "read" or "write"."""
    is_binary = hasattr(file, method) and not isinstance(file, io.TextIOBase)
    if not is_binary and not isinstance(file, str | os.PathLike):
        raise TypeError(
            f"Expected a path, or a file object opened with '{method[0]}b', not "
            f"{type(file).__name__}. Wrap bytes in io.BytesIO."
        )


def name_of(file: File) -> str:
    """How messages refer to it."""
    return str(file if isinstance(file, str | os.PathLike) else getattr(file, "name", "The file"))


@contextmanager
def opened(file: File, versions: Mapping[str, int]) -> Iterator[tuple[Any, dict[str, Array]]]:
    """Its contents, for a block whose errors are the file's. `versions` has each format's last."""
    path = name_of(file)
    try:
        manifest, arrays = read_archive(file)
        require(manifest["format"] in versions, "it is in another format")
        if manifest["format_version"] > (latest := versions[manifest["format"]]):
            raise ModelFileError(
                f"{path} is in format {manifest['format_version']}, from a newer version of "
                f"rareclass; this one reads up to format {latest}. Upgrade rareclass."
            )
        yield manifest, arrays
    except ModelFileError:
        raise
    except _MALFORMED as error:
        raise ModelFileError(
            f"{path} is not a valid rareclass model ({error!r}). Restore it from a good copy."
        ) from error


def read_archive(file: File) -> tuple[Any, dict[str, Array]]:
    path = name_of(file)
    data = _contents(file, path)
    if _digest(data[:-_DIGEST_BYTES]) != data[-_DIGEST_BYTES:]:
        raise ModelFileError(
            f"{path} fails its checksum: it is truncated, altered, or not a rareclass model. "
            "Restore it from a good copy."
        )
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ModelFileError(f"{path} unpacks to over the limit of 4 GiB.")
        if archive.getinfo(_MANIFEST).file_size > MAX_MANIFEST_BYTES:
            raise ModelFileError(f"{path} has over the limit of 256 MiB of names and settings.")
        arrays = {
            name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
            for name in archive.namelist()
            if name.endswith(".npy")
        }
        return json.loads(archive.read(_MANIFEST)), arrays


def _contents(file: File, path: str) -> bytes:
    """A file object need not be able to seek."""
    too_large = ModelFileError(f"{path} is over the limit of 4 GiB for a rareclass model.")
    if isinstance(file, str | os.PathLike):
        if Path(file).stat().st_size > MAX_BYTES:
            raise too_large
        with Path(file).open("rb") as stream:
            return _contents(stream, path)

    opening = b""
    while len(opening) < _OPENING_BYTES and (piece := file.read(_OPENING_BYTES - len(opening))):
        opening += piece
    if not (opening.startswith(_ZIP_SIGNATURE) and opening.endswith(_MANIFEST.encode())):
        raise ModelFileError(
            f"By its first bytes, {path} is truncated, altered, or not a rareclass model."
        )
    contents = io.BytesIO()
    contents.write(opening)
    while piece := file.read(1 << 24):
        contents.write(piece)
        if contents.tell() > MAX_BYTES:
            raise too_large
    return contents.getvalue()


def _digest(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def require(holds: Any, fault: str) -> None:
    """For checks on a file's contents."""
    if not holds:
        raise ValueError(fault)


def finite(value: Any) -> float:
    require(math.isfinite(value), "a number is not finite")
    return float(value)
