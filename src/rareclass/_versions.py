"""What this installation runs on."""

from __future__ import annotations

import platform
from importlib.metadata import distributions

from rareclass import _kernels
from rareclass._backend.cpu import instruction_set
from rareclass._backend.cuda import why_no_gpu
from rareclass._backend.cuda_launch import FOLDER, compile_options, kernel_names
from rareclass._backend.scheduling import thread_count

# Prefixes, since GPU packages carry their CUDA version in their name.
_LIBRARIES = (
    *("rareclass", "numpy", "scikit-learn", "xgboost", "narwhals"),
    *("pandas", "polars", "pyarrow", "cupy", "cudf"),
)


def show_versions() -> None:
    """Print the libraries, devices and kernels in use, and why a GPU is not."""
    installed = {
        f"{d.name} {d.version}" for d in distributions() if str(d.name).startswith(_LIBRARIES)
    }
    lines = {
        "Python": f"{platform.python_version()} on {platform.platform()}",
        "Libraries": ", ".join(sorted(installed)),
        "XGBoost": _xgboost_build(),
        "CPU": f"{thread_count(None)} threads",
        "CPU kernels": f"{instruction_set()}, of {', '.join(_kernels.instruction_sets())}",
    }
    reason = why_no_gpu()
    for name, text in (lines | ({"GPU": f"not in use. {reason}"} if reason else _gpus())).items():
        print(f"{name + ':':<14}{text}")


def _xgboost_build() -> str:
    try:
        import xgboost
    except ImportError as error:
        return f"cannot be imported ({error})"
    build = xgboost.build_info()
    if not build["USE_CUDA"]:
        return "built without CUDA"
    return f"built for CUDA {'.'.join(map(str, build['CUDA_VERSION']))}"


def _gpus() -> dict[str, str]:
    import cupy

    runtime = cupy.cuda.runtime
    lines = {"CUDA": f"driver {runtime.driverGetVersion()}, runtime {runtime.runtimeGetVersion()}"}
    for number in range(runtime.getDeviceCount()):
        gpu = runtime.getDeviceProperties(number)
        lines[f"cuda:{number}"] = (
            f"{gpu['name'].decode()}, sm_{gpu['major']}{gpu['minor']}, "
            f"{gpu['totalGlobalMem'] / 2**30:.0f} GiB"
        )
    try:
        for path in sorted(FOLDER.glob("*.cu")):
            cupy.RawModule(code=path.read_text("utf-8"), options=compile_options()).compile()
        return lines | {"GPU kernels": ", ".join(kernel_names())}
    except Exception as error:  # whatever it is, reporting it is this function's job
        return lines | {"GPU kernels": f"do not compile: {error}"}
