"""The public estimator. Each file holds the methods for one job, as a base class of it."""

from rareclass._ensemble.estimator import RareClassEnsemble

__all__ = ["RareClassEnsemble"]
