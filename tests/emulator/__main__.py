"""Runs a script with the emulator in the GPU's place: python -m emulator script.py [arguments]."""

import runpy
import sys
from pathlib import Path

import pytest

import emulator

if __name__ == "__main__":
    del sys.argv[0]
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    emulator.install(pytest.MonkeyPatch(), rapids=False)
    print("On the emulator, and not on a GPU: the times below mean nothing.\n")
    runpy.run_path(sys.argv[0], run_name="__main__")
