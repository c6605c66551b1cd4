"""Sweep more than 2^31 rows on the CPU, and check the counts. It needs 14 GiB of memory."""

import numpy as np

import rareclass as rc
from benchmarks.common import timed


def run(rows=2**31 + 10**8):
    period = 1000  # the scores 0 to 999 repeat, and every tenth row with the top one is positive
    n_periods = rows // (10 * period) * 10
    scores = np.tile(np.arange(period, dtype=np.float32), n_periods)
    y = np.zeros(len(scores), bool)
    y[period - 1 :: 10 * period] = y[-2] = True

    seconds, counts = timed(lambda: rc.sweep(y, scores))
    n_top = n_periods // 10
    assert counts.thresholds.tolist() == [np.inf, 999, 998, 0]
    assert counts.tp.tolist() == [0, n_top, n_top + 1, n_top + 1]
    assert counts.fp.tolist() == [0, 9 * n_top, 19 * n_top - 1, len(y) - n_top - 1]
    yield {"Rows": len(y), "Negatives": counts.fp[-1], "Seconds": seconds}
