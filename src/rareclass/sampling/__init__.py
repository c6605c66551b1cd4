"""Samplers with imbalanced-learn's `fit_resample`, which keep a table's type, dtypes and device."""

from rareclass.sampling._combined import CombinedSampler
from rareclass.sampling._random import RandomOverSampler, RandomUnderSampler
from rareclass.sampling._smote import SMOTE

__all__ = ["SMOTE", "CombinedSampler", "RandomOverSampler", "RandomUnderSampler"]
