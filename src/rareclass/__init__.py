"""Rare-class classification with downsampled ensembles and exact cutoffs."""

from importlib.metadata import version

from rareclass import sampling
from rareclass._archive import ModelFileError
from rareclass._bands import Bands
from rareclass._bootstrap import Bootstrap, Interval
from rareclass._calibrator import Calibrator, adjust_prevalence
from rareclass._costs import Costs
from rareclass._curve import Sweep
from rareclass._ensemble import RareClassEnsemble, load
from rareclass._objective import Objective, UnreachableError
from rareclass._point import OperatingPoint
from rareclass._predictor import Round
from rareclass._reliability import Reliability, brier_score, log_loss, reliability
from rareclass._sweep import confusion, sweep
from rareclass._versions import show_versions

__all__ = [
    "Bands",
    "Bootstrap",
    "Calibrator",
    "Costs",
    "Interval",
    "ModelFileError",
    "Objective",
    "OperatingPoint",
    "RareClassEnsemble",
    "Reliability",
    "Round",
    "Sweep",
    "UnreachableError",
    "adjust_prevalence",
    "brier_score",
    "confusion",
    "load",
    "log_loss",
    "reliability",
    "sampling",
    "show_versions",
    "sweep",
]
__version__ = version("rareclass")
