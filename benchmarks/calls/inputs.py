"""What a timed call is given. Each thing is made on first use."""

from functools import cache, cached_property
from importlib.util import find_spec

import numpy as np

import rareclass as rc
from benchmarks.calls.containers import Container, arrow_matrix
from benchmarks.calls.tables import Shape, Table

_TRAINING_ROWS = 200_000
VECTORS = ("score", "flagged", "amount", "time", "day", "group")


class Inputs:
    """A table in one container: `X`, `y`, each of `VECTORS`, and a model that can score it."""

    def __init__(self, table, container, folder):
        self.table = table
        self.container = container
        self.folder = folder
        self._kept = {}

    @cached_property
    def X(self):
        return self.container.table(self.table, self.folder) if self.table.shape.columns else None

    @cached_property
    def y(self):
        return self.container.labels(self.X, self.table)

    def __getattr__(self, name):
        if name not in VECTORS:
            raise AttributeError(name)
        return vars(self).setdefault(name, self.container.vector(getattr(self.table, name)))

    def kept(self, make):
        """What `make` makes of these inputs, which is made once."""
        if make not in self._kept:
            self._kept[make] = make(self)
        return self._kept[make]

    @property
    def n_made(self):
        return len(vars(self)) + len(self._kept) + len(vars(self.table))

    @cached_property
    def model(self):
        return _trained(*self._family).ours

    @property
    def _family(self):
        shape = self.table.shape
        return shape.columns, shape.kind, shape.levels


class PeerInputs(Inputs):
    """The same table as numbers in NumPy, with the peers' models."""

    def __init__(self, table):
        super().__init__(table, Container(), None)

    @cached_property
    def X(self):
        return arrow_matrix(self.table.X, self.table.levels)

    def booster(self, name):
        return _trained(*self._family).booster(name)

    @property
    def training_rows(self):
        return _trained(*self._family).matrix


def new_booster(name):
    """With its defaults, on all cores."""
    if name == "XGBoost":
        from xgboost import XGBClassifier

        return XGBClassifier()
    from lightgbm import LGBMClassifier

    return LGBMClassifier(verbose=-1)


BOOSTERS = [name for name in ("XGBoost", "LightGBM") if find_spec(name.lower())]


def new_model(**settings):
    if "XGBoost" not in BOOSTERS:  # which is the default on a GPU
        settings["estimator"] = "native"
    return rc.RareClassEnsemble(random_state=0, verbose=False, **settings)


class _Trained:
    """Models with their defaults, fitted on other rows of the same kind."""

    def __init__(self, columns, kind, levels):
        self._table = Table(Shape(columns, kind, levels, _TRAINING_ROWS), seed=1)
        self._boosters = {}

    @cached_property
    def ours(self):
        return new_model().fit(self._table.X, self._table.y)

    @cached_property
    def matrix(self):
        return arrow_matrix(self._table.X, self._table.levels, np.float32)

    def booster(self, name):
        if name not in self._boosters:
            self._boosters[name] = new_booster(name).fit(self.matrix, self._table.y)
        return self._boosters[name]


_trained = cache(_Trained)
