"""Rare-class classification with downsampled ensembles and exact cutoffs."""

from importlib.metadata import version

from rareclass import sampling
from rareclass._calibration.calibrator import Calibrator, adjust_prevalence
from rareclass._calibration.reliability import Reliability, brier_score, log_loss, reliability
from rareclass._data.costs import Costs
from rareclass._ensemble import RareClassEnsemble, load
from rareclass._evaluation.breakdown import Breakdown
from rareclass._evaluation.evaluate import evaluate
from rareclass._evaluation.experiments import compare, cross_validate
from rareclass._evaluation.report import Report
from rareclass._evaluation.results import Difference, Experiment
from rareclass._evaluation.rounds_curve import RoundsCurve, rounds_curve
from rareclass._files.archive import ModelFileError
from rareclass._inspection.explain import Explanation, Importance, Reason
from rareclass._inspection.findings import Drift, Finding
from rareclass._model.plan import Plan
from rareclass._model.round import Round
from rareclass._selection.splitters import GroupSplit, TimeSplit, holdout
from rareclass._sweep.bands import Bands
from rareclass._sweep.bootstrap import Bootstrap, Interval
from rareclass._sweep.curve import Sweep
from rareclass._sweep.functions import confusion, sweep
from rareclass._sweep.objective import Objective, UnreachableError
from rareclass._sweep.point import OperatingPoint
from rareclass._sweep.top import top_alerts
from rareclass._sweep.workload import Workload
from rareclass._versions import show_versions

__all__ = [
    "Bands",
    "Bootstrap",
    "Breakdown",
    "Calibrator",
    "Costs",
    "Difference",
    "Drift",
    "Experiment",
    "Explanation",
    "Finding",
    "GroupSplit",
    "Importance",
    "Interval",
    "ModelFileError",
    "Objective",
    "OperatingPoint",
    "Plan",
    "RareClassEnsemble",
    "Reason",
    "Reliability",
    "Report",
    "Round",
    "RoundsCurve",
    "Sweep",
    "TimeSplit",
    "UnreachableError",
    "Workload",
    "adjust_prevalence",
    "brier_score",
    "compare",
    "confusion",
    "cross_validate",
    "evaluate",
    "holdout",
    "load",
    "log_loss",
    "reliability",
    "rounds_curve",
    "sampling",
    "show_versions",
    "sweep",
    "top_alerts",
]
__version__ = version("rareclass")
