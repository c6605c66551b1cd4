"""Rare-class classification with downsampled ensembles and exact cutoffs."""

from importlib.metadata import version

from rareclass._archive import ModelFileError
from rareclass._curve import OperatingPoint, Sweep
from rareclass._ensemble import RareClassEnsemble, load
from rareclass._predictor import Round
from rareclass._sweep import confusion, sweep
from rareclass._versions import show_versions

__all__ = [
    "ModelFileError",
    "OperatingPoint",
    "RareClassEnsemble",
    "Round",
    "Sweep",
    "confusion",
    "load",
    "show_versions",
    "sweep",
]
__version__ = version("rareclass")
