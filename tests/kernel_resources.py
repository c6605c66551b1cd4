"""What the compiler says of the CUDA kernels, and how full they would keep an H100."""

import os
import re
from functools import cache
from typing import NamedTuple

import pytest

from rareclass._backend.cuda_launch import FOLDER, compile_options

try:  # now, since a test may put the stand-in in CuPy's place
    from cupy.cuda import nvrtc
except ImportError:
    nvrtc = None

# Of one multiprocessor, with compute capability 9.0.
_WARPS = 64
_BLOCKS = 32
_REGISTERS = 65_536
_SHARED_BYTES = 228 * 1024
_RESERVED_SHARED_BYTES = 1024  # for each block


class Resources(NamedTuple):
    registers: int  # of a thread
    spilt_bytes: int  # and whatever else it keeps on a stack


def compiled(path, architecture, *options):
    """The binary and the compiler's log, with the options that a kernel gets at run time."""
    if not nvrtc and not os.environ.get("CI"):  # where a missing compiler must fail, not skip
        pytest.skip("needs cupy")
    program = nvrtc.createProgram(path.read_text(), path.name, [], [])
    options = [*compile_options(), "-ftz=true", f"-arch={architecture}", *options]
    try:
        nvrtc.compileProgram(program, options)
        return nvrtc.getCUBIN(program), nvrtc.getProgramLog(program).strip("\0")
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    finally:
        nvrtc.destroyProgram(program)


@cache
def resources():
    found = {}
    for path in FOLDER.glob("*.cu"):
        _, log = compiled(path, "sm_90", "--ptxas-options=-v")
        pattern = r"properties for (\w+).*?(\d+) bytes stack frame.*?Used (\d+) registers"
        for name, stack, registers in re.findall(pattern, log, re.DOTALL):
            found[name] = Resources(int(registers), int(stack))
    return found


def occupancy(launch):
    """The share of a multiprocessor's warps that this launch's blocks can fill."""
    warps = -(-launch.threads // 32)
    warp_registers = -(-resources()[launch.kernel].registers // 8) * 256
    shared_bytes = -(-launch.shared_bytes // 128) * 128 + _RESERVED_SHARED_BYTES
    most_warps = min(_WARPS, _REGISTERS // 4 // warp_registers * 4)  # each quarter has its own
    return min(_BLOCKS, most_warps // warps, _SHARED_BYTES // shared_bytes) * warps / _WARPS
