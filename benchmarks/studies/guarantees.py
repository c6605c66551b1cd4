"""How often a promised bound fails on new rows."""

import numpy as np
from scipy.stats import norm

import rareclass as rc

SEPARATION = 2.5
PREVALENCE = 0.01


def binormal(rng, n_rows, prevalence):
    y = rng.random(n_rows) < prevalence
    return y, rng.normal(size=n_rows) + SEPARATION * y


def truth(threshold):
    recall, fpr = norm.sf(threshold - SEPARATION), norm.sf(threshold)
    precision = PREVALENCE * recall / (PREVALENCE * recall + (1 - PREVALENCE) * fpr)
    return {"min_precision": precision, "min_recall": recall, "max_fpr": fpr}


def run(trials=2000):
    rng = np.random.default_rng(0)
    bounds = ("recall", "min_precision", 0.3), ("specificity", "min_recall", 0.8)
    for metric, name, level in *bounds, ("recall", "max_fpr", 0.01):
        for n_events in 50, 1000:
            found = {None: [], 0.95: []}
            for _ in range(trials):
                counts = rc.sweep(*binormal(rng, int(n_events / PREVALENCE), PREVALENCE))
                for confidence, values in found.items():
                    goal = rc.Objective(metric, confidence=confidence, **{name: level})
                    try:
                        values.append(truth(counts.best(goal).threshold)[name])
                    except ValueError:
                        values.append(np.nan)
            plain, sure = map(np.array, found.values())
            sign = 1 if "min" in name else -1
            yield {
                "Bound": f"`{name}={level}`",
                "Events": n_events,
                "Broken without a confidence, %": 100 * np.mean(sign * plain < sign * level),
                "Broken at 0.95, %": 100 * np.mean(sign * sure < sign * level),
                "Cannot certify, %": 100 * np.isnan(sure).mean(),
                "True value": np.nanmean(sure),
            }
