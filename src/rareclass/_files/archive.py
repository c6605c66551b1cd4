"""The model file's envelope: a zip of JSON and arrays, sealed by a digest and written atomically.

The zip's comment, which ends the file, is the SHA-256 of every byte before it.
"""

from __future__ import annotations

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rareclass._core.arrays import Array
from rareclass._core.atomic import write_atomically

MOST_BYTES = 4 << 30  # packed or unpacked
MOST_MANIFEST_BYTES = 256 << 20
_DIGEST_BYTES = 64
_MANIFEST = "manifest.json"


class ModelFileError(ValueError):
    """A file is truncated, altered, not a model, or from a newer version of rareclass."""


def write_archive(path: Path, manifest: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    members = {_MANIFEST: json.dumps(manifest, indent=1, allow_nan=False).encode()}
    for name, array in arrays.items():
        stream = io.BytesIO()
        np.save(stream, array, allow_pickle=False)
        members[f"{name}.npy"] = stream.getvalue()
    if (
        sum(map(len, members.values())) > MOST_BYTES
        or len(members[_MANIFEST]) > MOST_MANIFEST_BYTES
    ):
        raise ValueError(
            "The model is over the file's limits of 4 GiB, with 256 MiB of names and categories. "
            "Use fewer or smaller trees, or fewer text columns."
        )

    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in members.items():  # ZipInfo's fixed date makes the bytes repeatable
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        archive.comment = bytes(_DIGEST_BYTES)
    body = stream.getvalue()[:-_DIGEST_BYTES]
    write_atomically(path, body + _digest(body))


def read_archive(path: Path) -> tuple[Any, dict[str, Array]]:
    if path.stat().st_size > MOST_BYTES:
        raise ModelFileError(f"{path} is over the limit of 4 GiB for a rareclass model.")
    data = path.read_bytes()
    if _digest(data[:-_DIGEST_BYTES]) != data[-_DIGEST_BYTES:]:
        raise ModelFileError(
            f"{path} fails its checksum: it is truncated, altered, or not a rareclass model. "
            "Restore it from a good copy."
        )
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
            raise ModelFileError(f"{path} unpacks to over the limit of 4 GiB.")
        if archive.getinfo(_MANIFEST).file_size > MOST_MANIFEST_BYTES:
            raise ModelFileError(f"{path} has over the limit of 256 MiB of names and settings.")
        arrays = {
            name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
            for name in archive.namelist()
            if name.endswith(".npy")
        }
        return json.loads(archive.read(_MANIFEST)), arrays


def _digest(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def require(holds: Any, fault: str) -> None:
    """For checks on a file's contents."""
    if not holds:
        raise ValueError(fault)


def finite(value: Any) -> float:
    require(math.isfinite(value), "a number is not finite")
    return float(value)
