"""Time the calls whose speed users feel, through every container and source that they take.

The tables are narrow and wide, numeric and mixed. Each call stands beside the fastest peer that is
installed, or else beside the time to read its input.

--only is a regular expression, looked for in descriptions such as
"RareClassEnsemble.predict | polars | mixed 1000x10, 20000 levels".

On large tables, each call meets each container and each table, but not every pair of them; and a
wide table stops at a million rows. --full does without both savings.
"""

from operator import itemgetter

from tqdm import tqdm

from benchmarks.calls import cases
from benchmarks.calls.measure import measure
from benchmarks.results import cell

_MAX_LISTED = 20
_SIZES = ("1 row", "1,000 rows", "More rows")


def run(rows=cases.ROWS, only="", full=False, without_peers=False):
    sizes = [int(float(size)) for size in rows.split(",")]
    chosen = cases.chosen(cases.matrix(sizes, full), only)
    if not chosen:
        raise SystemExit(f"No case has {only!r} in its description.")
    records = measure(chosen, not without_peers)
    return tqdm(records, total=len(chosen), unit="case", disable=None)


def summary(records):
    """Each call's speed-ups; then the calls without a peer; then the worst cases; then errors."""
    records = list(records)
    timed = [record for record in records if "error" not in record]
    with_peers = [record for record in timed if "peer" in record]
    for call, own in _by_call(with_peers).items():
        yield {"Speed-up of": f"`{call}`", **{size: _range(own, size) for size in _SIZES}}
    for call, own in _by_call(record for record in timed if "peer" not in record).items():
        slowest = max(own, key=itemgetter("seconds"))
        floor = slowest.get("floor_seconds")
        yield {
            "With no peer": f"`{call}`",
            "Slowest case": _described(slowest),
            "ms": 1e3 * slowest["seconds"],
            "Reading its input, ms": floor and 1e3 * floor,
        }
    behind = [record for record in with_peers if _speed_up(record) < 1]
    behind.sort(key=lambda record: record["peer_seconds"] - record["seconds"])
    for record in behind[:_MAX_LISTED]:
        yield {
            f"Furthest behind, of {len(behind):,} in {len(with_peers):,}": f"`{record['call']}`",
            "Case": _described(record),
            "ms": 1e3 * record["seconds"],
            "Peer": record["peer"],
            "Peer, ms": 1e3 * record["peer_seconds"],
        }
    for record in records:
        if "error" in record:
            yield {"Failed": record["call"], "Case": _described(record), "Error": record["error"]}


def _by_call(records):
    by_call = {call.name: [] for call in cases.CALLS}
    for record in records:
        by_call.setdefault(record["call"], []).append(record)
    return {call: own for call, own in by_call.items() if own}


def _speed_up(record):
    return record["peer_seconds"] / record["seconds"]


def _size(record):
    return _SIZES[(record["rows"] > 1) + (record["rows"] > 1000)]


def _range(records, size):
    speed_ups = sorted(_speed_up(record) for record in records if _size(record) == size)
    ends = (
        cell(value) if value >= 10 else f"{value:.2g}" for value in speed_ups[:1] + speed_ups[-1:]
    )
    return " to ".join(dict.fromkeys(ends))


def _described(record):
    columns = f" x {record['columns']} {record['kind']}" if record["columns"] else ""
    return f"{record['container']}, {record['rows']:,}{columns}"
