"""Whether counts on independent rows prove a bound on a rate, whichever threshold is then chosen.

Each test is wrong with probability at most `risk`, over all thresholds at once.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import betainc, betaln

from rareclass._core.arrays import Array


def proves_share(level: float, inside: Array, outside: Array, risk: float) -> Array:
    """That a threshold leaves at least `level` of a fixed set of rows on one side.

    This is the Clopper-Pearson test. The share moves one way with the threshold, so all thresholds
    pass or fail through one order statistic, and searching among them costs nothing.
    """
    if level <= 0:
        return np.ones(len(inside), bool)
    p_value = betainc(np.maximum(inside, 1), outside + 1, level)
    return (inside > 0) & (p_value <= risk)


def proves_precision(level: float, tp: Array, fp: Array, risk: float) -> Array:
    """That the precision is at least `level`.

    Precision goes up and down, so each threshold is another chance to be fooled. But wherever the
    true precision is below the level, the hits and false alarms look no better than some prefix of
    one sequence of coin flips with that bias. The binomial likelihood ratio, averaged over all
    higher biases, is a martingale along the sequence; by Ville's inequality it ever reaches
    1 / risk with probability at most `risk`.
    """
    if not 0 < level < 1:
        return np.full(len(tp), level <= 0)
    with np.errstate(divide="ignore"):
        average = betaln(tp + 1, fp + 1) + np.log(betainc(fp + 1, tp + 1, 1 - level))
    log_ratio: Array = average - tp * math.log(level) - (fp + 1) * math.log1p(-level)
    return log_ratio >= -math.log(risk)
