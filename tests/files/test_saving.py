"""Saving and loading harm nothing, and hide no failure."""

import io
import os

import numpy as np
import pytest

import rareclass as rc
from support import default


@pytest.fixture(scope="module")
def model():
    X = np.random.default_rng(0).normal(size=(500, 2))
    return default().fit(X, X[:, 0] > 1.5)


class Disk(io.RawIOBase):
    """It takes 100 bytes at a time, until it is full."""

    def __init__(self, room):
        self.room = room
        self.contents = b""

    def write(self, data):
        taken = bytes(data[: min(100, self.room - len(self.contents))])
        self.contents += taken
        return len(taken)


def test_a_short_write_is_completed_or_is_an_error(model):
    model.save(roomy := Disk(10**9))
    assert rc.load(io.BytesIO(roomy.contents)).threshold_ == model.threshold_
    with pytest.raises(OSError, match="only a part"):
        model.save(Disk(1000))


def test_a_pipe_and_a_read_only_file_stay(model, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(OSError, match="no plain file"):
        model.save(pipe)
    assert pipe.is_fifo()

    (kept := tmp_path / "kept").write_text("approved")
    kept.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        model.save(kept)
    assert kept.read_text() == "approved"


@pytest.mark.parametrize("opening", [b"PAR1", b"PK\x03\x04"])
def test_a_wrong_file_is_refused_by_its_first_bytes(opening):
    file = io.BytesIO(opening + bytes(10**6))
    with pytest.raises(rc.ModelFileError, match="first bytes"):
        rc.load(file)
    assert file.tell() < 100
