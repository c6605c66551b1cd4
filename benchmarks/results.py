"""Results as JSON Lines: first the setup, and then a record for each measurement."""

import json
import platform
import subprocess
import sys
from importlib import metadata
from itertools import groupby
from pathlib import Path

import joblib

ROOT = Path(__file__).parents[1]
_LIBRARIES = (
    *("numpy", "pandas", "polars", "pyarrow", "dask", "scikit-learn", "imbalanced-learn"),
    *("xgboost", "lightgbm", "catboost"),
)


def git(*arguments):
    command = ["git", "-C", ROOT, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def setup():
    installed = {each.name: each.version for each in metadata.distributions()}
    return {
        "commit": git("describe", "--always", "--dirty") if (ROOT / ".git").exists() else None,
        "processor": platform.machine(),
        "threads": joblib.cpu_count(),
        "python": platform.python_version(),
        **{name: installed[name] for name in _LIBRARIES if name in installed},
    }


def store(records, path):
    """Write each record as it comes, so that a run that is stopped keeps what it has."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", buffering=1) as file:
        print(json.dumps(setup()), file=file)
        for record in records:
            line = json.dumps({name: _plain(value) for name, value in record.items()})
            print(line, file=file)
            print(line, file=sys.stderr)


def _plain(value):
    value = value.item() if hasattr(value, "item") else value
    return float(f"{value:.4g}") if isinstance(value, float) else value


def read(path):
    """The setup, and the records."""
    found, *records = map(json.loads, Path(path).read_text().splitlines())
    return found, records


def print_tables(records):
    """Markdown, with a table for each run of records that have the same names."""
    for names, rows in groupby(records, tuple):
        print_header(*names)
        for row in rows:
            print_row(*map(cell, row.values()))
        print()


def cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else value


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print("|---" * len(cells) + "|")
