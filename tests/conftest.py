import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from rareclass import _kernels

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=_kernels.instruction_sets())
def isa(request, monkeypatch):
    """Each instruction set that this processor has, forced as a user would force it."""
    monkeypatch.setenv("RARECLASS_ISA", request.param)
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
