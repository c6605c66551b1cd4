"""Run one of the benchmarks, print its results, and store them as data.

docs/performance.md describes them, and `python -m benchmarks NAME --help` gives each one's options.
"""

import argparse
import inspect
import sys
import time
from importlib import import_module
from pathlib import Path

from benchmarks import results

# Each module has a function `run`, whose parameters are its options, and which gives records.
BENCHMARKS = {
    "calls": ("calls.matrix", "the main calls, in every container, beside their fastest peers"),
    "growth": ("calls.growth", "those calls with ten times the rows, the columns or the levels"),
    "compare": ("calls.commits", "the same calls with two commits"),
    "large": (
        "studies.large",
        "the default on long, wide and real-looking tables, beside boosters",
    ),
    "recipe": ("studies.recipe", "the textbook recipe, beside imbalanced-learn's"),
    "scoring": ("studies.scoring", "the scorer, beside XGBoost on the same trees"),
    "rounds": ("studies.rounds", "the native booster, beside XGBoost and LightGBM"),
    "memory": ("studies.memory", "the peak memory of a fit on a table in memory"),
    "files": ("studies.files", "a fit from Parquet files"),
    "cluster": ("studies.cluster", "a fit on Dask's worker processes"),
    "huge-sweep": ("studies.huge_sweep", "a sweep of more than 2^31 rows"),
    "quality": ("studies.quality", "the default beside its peers, on real datasets"),
    "settings": ("studies.settings", "the default beside other settings, on real datasets"),
    "promises": ("studies.promises", "what a fit on a log promises, beside what later rows give"),
    "history": ("studies.history", "History's columns, beside LightGBM on exact windows"),
    "history-speed": ("studies.history_speed", "History, beside polars' rolling windows"),
    "backtest": ("studies.backtest", "what a backtest adds to its fits, and its intervals' cover"),
    "guarantees": ("studies.guarantees", "how often a promised bound fails on new rows"),
    "gpu-job": ("gpu.job", "the main job on a GPU, checked against the CPU"),
    "gpu-cudf": ("gpu.payments", "a large cuDF frame with two identifiers and a clock"),
    "gpu-kernels": ("gpu.kernels", "each CUDA kernel"),
    "gpu-speed": ("gpu.speed", "large jobs on a GPU, beside their targets"),
}


def choose(arguments):
    lines = [f"  {name:<15}{summary}" for name, (_, summary) in BENCHMARKS.items()]
    parser = _parser("python -m benchmarks", __doc__, epilog="\n".join(lines))
    parser.add_argument("name", choices=BENCHMARKS, metavar="NAME", help="one of those below")
    return parser.parse_args(arguments[:1]).name


def read_options(name, module, arguments):
    parser = _parser(f"python -m benchmarks {name}", module.__doc__)
    for option in inspect.signature(module.run).parameters.values():
        flag = "--" + option.name.replace("_", "-")
        if option.default is False:
            parser.add_argument(flag, action="store_true")
        elif option.default is option.empty:
            parser.add_argument(flag, required="--show" not in arguments)
        else:
            usual = {"default": option.default, "help": "by default %(default)r"}
            parser.add_argument(flag, type=type(option.default), **usual)
    new_file = results.ROOT / "build" / "benchmarks" / time.strftime(f"{name}-%Y%m%d-%H%M%S.jsonl")
    parser.add_argument("--out", type=Path, default=new_file, help="where to store the results")
    parser.add_argument("--show", type=Path, help="print stored results, and run nothing")
    return parser.parse_args(arguments)


def _parser(command, description, **others):
    layout = argparse.RawDescriptionHelpFormatter
    return argparse.ArgumentParser(command, None, description, formatter_class=layout, **others)


def main(arguments):
    """The exit status, which is 1 if any record has an error."""
    name = choose(arguments)
    module = import_module(f"benchmarks.{BENCHMARKS[name][0]}")
    options = vars(read_options(name, module, arguments[1:]))
    new_file = options.pop("out")
    old_file = options.pop("show")
    if old_file:
        _, records = results.read(old_file)
    else:
        records = results.stored(module.run(**options), new_file)
    results.print_tables(module.summary(records) if hasattr(module, "summary") else records)

    path = old_file or new_file
    setup, records = results.read(path)
    print(f"\n{path}: {', '.join(f'{key} {value}' for key, value in setup.items())}")
    return int(any(record.get("error") for record in records))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
