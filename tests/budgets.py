"""What the tests that count a GPU's work have in common."""

# Chunks and samples are bounded, but by more rows than can be emulated. These keep their ratios.
CHUNK_ROWS = 4096
_SHRUNK = {
    "_backend.cuda._CHUNK_VALUES": 16 * CHUNK_ROWS,
    "_backend.chunking._GPU_ROWS": 8 * CHUNK_ROWS,
    "_feature_search.column_tally.MAX_NAMES": 100,
    "_feature_search.out_of_fold._MAX_KEPT_CELLS": 256,
    "_feature_search.tally._MIN_MERGED_ENTRIES": 0,
    "_fit.held_out.score._ROWS_FOR_EACH_STRETCH": 200,
    "_fit.rows.samples._ROWS_FOR_ALIGNMENT": (2000, 2000),
    "_fit.rows.samples._ROWS_FOR_COLUMNS": (2000, 2000),
    "_fit.rows.samples._ROWS_FOR_COPIES": (2000, 2000),
    "_fit.rows.samples._ROWS_FOR_CROSSES": (2000, 2000),
    "_fit.features.crosses._ENTITY_ROWS": 4000,
    "_fit.rows.samples._ROWS_FOR_INTEGERS": (2000, 2000),
    "_fit.rows.samples._ROWS_FOR_CUTS": (2000, 2000),
    "_sweep.timeline._MAX_ROWS": 500,
}

QUANTITIES = {
    "launches": "n_launches",
    "waits": "n_waits",
    "allocations outside a pool": "n_driver_allocations",
    "bytes to the host": "bytes_to_host",
    "bytes read of the table": "table_bytes",
    "other bytes moved": "other_bytes",
    "peak bytes": "peak_bytes",
}


def shrink(patch):
    for name, value in _SHRUNK.items():
        patch.setattr(f"rareclass.{name}", value)


def growth(name, small, large):
    """From one job's counts to another's. For memory, it is at the place where that is most."""
    if name == "peak bytes":
        before, after = small.peak_bytes_by_place, large.peak_bytes_by_place
        return max(after[place] - before[place] for place in before.keys() & after.keys())
    more = getattr(large, QUANTITIES[name]) - getattr(small, QUANTITIES[name])
    if name == "bytes to the host":
        more -= large.tree_bytes_to_host - small.tree_bytes_to_host
    return more


def over_budget(call, small, large, n_rows, budgets):
    """The names of the quantities that are. A budget is a fixed amount, and one for each row."""
    over = []
    for name, (most_fixed, most_a_row) in budgets.items():
        amount = getattr(small, QUANTITIES[name])
        a_row = growth(name, small, large) / (n_rows[1] - n_rows[0])
        print(f"\n{call}, {name}: {amount:,} for {n_rows[0]:,} rows; ", end="")
        print(f"{a_row:.4g} more a row, or {a_row * CHUNK_ROWS:,.0f} a chunk", end="")
        if a_row > most_a_row or amount > most_fixed + most_a_row * n_rows[0]:
            over.append(name)
    return over
