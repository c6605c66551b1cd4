"""Runs a module with the emulator in the GPU's place: python -m emulator module [arguments]."""

import runpy
import sys

import pytest

import emulator

if __name__ == "__main__":
    del sys.argv[0]
    emulator.install(pytest.MonkeyPatch())
    print("On the emulator, and not on a GPU: the times below mean nothing.\n")
    runpy.run_module(sys.argv[0], run_name="__main__")
