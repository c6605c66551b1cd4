"""SMOTE's search for neighbours, beside all the distances."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from rareclass._backend import select_backend
from rareclass._core.arrays import move, to_host
from rareclass.sampling._neighbours import nearest

pytestmark = pytest.mark.devices

POINTS = {
    "normal": lambda rng: rng.normal(size=(1501, 20)),
    "one more than k": lambda rng: rng.normal(size=(6, 20)),
    "few dimensions": lambda rng: rng.normal(size=(700, 2)),
    "ties and copies": lambda rng: rng.integers(2, size=(500, 6)).astype(float),
    "far clusters": lambda rng: rng.normal(size=(500, 9)) + 3e3 * rng.integers(2, size=(500, 1)),
    "a far cluster": lambda rng: rng.normal(size=(500, 9)) + 3e3 * (np.arange(500) > 480)[:, None],
    "huge": lambda rng: 1e30 * rng.normal(size=(200, 9)),
    "tiny": lambda rng: 1e-22 * rng.normal(size=(200, 9)),
}


@pytest.mark.parametrize("name", POINTS)
def test_the_neighbours_are_the_nearest_other_points(rng, name):
    points = POINTS[name](rng)
    backend = select_backend()
    found = to_host(nearest(backend, move(points, backend.xp), 5))
    distances = cdist(points, points)
    np.fill_diagonal(distances, np.inf)
    own = np.take_along_axis(distances, found, axis=1)
    assert (np.diff(found) > 0).all()
    assert_allclose(np.sort(own), np.sort(distances)[:, :5], rtol=1e-9)
