"""scikit-learn's tags, with the fields that imbalanced-learn adds. That need not be installed."""

from __future__ import annotations

from dataclasses import dataclass, field

from sklearn.utils import InputTags, Tags, TargetTags


@dataclass
class SamplerTags:
    sample_indices: bool = True


@dataclass
class _InputTags(InputTags):
    dataframe: bool = True


@dataclass
class _Tags(Tags):
    sampler_tags: SamplerTags = field(default_factory=SamplerTags)


def sampler_tags() -> Tags:
    return _Tags(
        estimator_type="sampler",
        target_tags=TargetTags(required=True),
        input_tags=_InputTags(sparse=True, categorical=True, string=True, allow_nan=True),
    )
