"""Which calls are timed on which tables, in which containers."""

import re
from dataclasses import replace
from typing import NamedTuple

from benchmarks.calls import containers, of_history, of_models, of_results, of_scores, of_splits
from benchmarks.calls.call import Call
from benchmarks.calls.tables import Shape

CALLS = [*of_models.CALLS, *of_scores.CALLS, *of_splits.CALLS, *of_results.CALLS, *of_history.CALLS]

ROWS = "1,1000,2000000"
NARROW = 10
WIDE = 100
LEVELS = 20_000
LARGE_ROWS = 100_000  # beyond which not every call meets every container on every table
_MOST_WIDE_ROWS = 1_000_000
_MAIN_CALLS = ("RareClassEnsemble.fit", "RareClassEnsemble.predict_proba")


class Case(NamedTuple):
    shape: Shape
    container: containers.Container
    call: Call


def matrix(rows, is_full):
    """Narrow and wide, numeric and mixed, at each number of rows."""
    for n_rows in rows:
        for shape in _shapes(n_rows, is_full):
            for container, call in _pairs(shape):
                case = _within_limits(Case(shape, container, call))
                if is_full or n_rows <= LARGE_ROWS or _is_telling(*case):
                    yield case


def in_pandas(shape):
    """Each call that takes rows, on such a table, or a shorter one that could grow tenfold."""
    for container, call in _pairs(shape):
        if container.name == "pandas" and call.least_rows < call.most_rows:
            n_rows = int(min(shape.rows, call.most_rows / 10))
            yield Case(replace(shape, rows=n_rows), container, call)


def chosen(cases, pattern=""):
    """Those that can run here and whose description has the pattern, with each table's together."""
    installed = {name for name, each in containers.ALL.items() if each.is_installed()}
    by_description = {description(case): case for case in cases if case.container.name in installed}
    found = [case for text, case in by_description.items() if re.search(pattern, text)]
    return sorted(found, key=lambda case: (case.shape.rows, case.shape, case.container.name))


def description(case):
    shape = case.shape
    table = f"{shape.kind} {shape.rows}x{shape.columns}, {shape.levels} levels"
    return f"{case.call.name} | {case.container.name} | {table}"


def _shapes(n_rows, is_full):
    yield Shape(0, "vector", LEVELS, n_rows)
    for kind in "numeric", "mixed":
        yield Shape(NARROW, kind, LEVELS, n_rows)
        yield Shape(WIDE, kind, LEVELS, n_rows if is_full else min(n_rows, _MOST_WIDE_ROWS))


def _pairs(shape):
    for call in CALLS:
        has_one_size = call.least_rows == call.most_rows
        if shape.kind in call.kinds and (has_one_size or shape.rows >= call.least_rows):
            yield from ((each, call) for each in call.takes.values() if shape.kind in each.kinds)


def _is_telling(shape, container, call):
    """Whether a large case is worth its time. Each call still meets each container and table."""
    usual = "numpy" if shape.kind == "numeric" else "pandas"
    if container.name == usual or call.name in _MAIN_CALLS or shape.kind == "vector":
        return True
    hardest = "mixed" if "mixed" in container.kinds else "numeric"
    return shape.columns == NARROW and shape.kind == hardest


def _within_limits(case):
    most_rows = min(case.call.most_rows, case.container.most_cells / max(case.shape.columns, 2))
    n_rows = max(case.call.least_rows, int(min(case.shape.rows, most_rows)))
    return case._replace(shape=replace(case.shape, rows=n_rows))
