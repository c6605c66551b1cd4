"""Results as JSON Lines: first the setup, and then a record for each measurement."""

import json
import platform
import subprocess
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


def _commit():
    """None without git, outside a checkout, and in one that another user owns."""
    try:
        return git("describe", "--always", "--dirty") if (ROOT / ".git").exists() else None
    except (OSError, subprocess.CalledProcessError):
        return None


def setup():
    installed = {each.name: each.version for each in metadata.distributions()}
    return {
        "commit": _commit(),
        "processor": platform.machine(),
        "threads": joblib.cpu_count(),
        "python": platform.python_version(),
        **{name: installed[name] for name in _LIBRARIES if name in installed},
    }


def stored(records, path):
    """Write each record as it passes, so that a run that is stopped keeps what it has."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", buffering=1) as file:
        print(json.dumps(setup()), file=file)
        for record in records:
            plain = {name: _plain(value) for name, value in record.items()}
            print(json.dumps(plain), file=file)
            yield plain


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
        print()
        _print_row(names)
        _print_row(["---"] * len(names))
        for row in rows:
            _print_row(map(cell, row.values()))


def cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else value


def _print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)
