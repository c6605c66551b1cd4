"""Time every call that takes rows, and again with ten times the rows, the columns or the levels.

The table is a mixed one in pandas. A factor near 10 is linear growth, and a sort gives about 12.
--only is as in `calls`.
"""

from dataclasses import asdict, replace

from benchmarks.calls import cases
from benchmarks.calls.measure import measure
from benchmarks.calls.tables import Shape

_SIZES = ("rows", "columns", "levels")


def run(rows=300_000, only=""):
    shapes = [
        Shape(cases.NARROW, "mixed", cases.LEVELS, rows),
        Shape(0, "vector", cases.LEVELS, rows),
    ]
    firsts = cases.chosen((case for shape in shapes for case in cases.in_pandas(shape)), only)
    grown = [case._replace(shape=_tenfold(case.shape, size)) for case in firsts for size in _SIZES]
    seconds = {}
    for record in measure(cases.chosen([*firsts, *grown]), with_peers=False):
        if "error" in record:
            yield record
        shape = Shape(**{name: record[name] for name in asdict(shapes[0])})
        seconds[record["call"], shape] = record.get("seconds", float("nan"))

    for shape, _, call in sorted(firsts, key=lambda case: cases.CALLS.index(case.call)):
        first = seconds[call.name, shape]
        record = {"Call": f"`{call.name}`", "Rows": shape.rows, "ms": 1e3 * first}
        for size in _SIZES:
            factor = seconds[call.name, _tenfold(shape, size)] / first
            record[f"10x {size}"] = factor if getattr(shape, size) else None
        yield record


def _tenfold(shape, size):
    return replace(shape, **{size: 10 * getattr(shape, size)})
