"""The rows that the calls are timed on. They share nothing with the data that set the defaults."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain, cycle, islice

import numpy as np
import pyarrow as pa
from scipy.special import expit

_MIN_EVENTS = 40
_PREVALENCE = 0.002
_YEAR = 365 * 86_400
_CATEGORY_LEVELS = 24
_WIDEST_IN_FLOAT64 = 20
_TELLING_COLUMNS = 14  # those after them are noise

# A mixed table begins with the first kinds, and repeats the others as far as it is wide.
_FIRST_KINDS = ("amount", "normal", "identifier", "text", "time", "category", "count", "yes_no")
_LATER_KINDS = ("gappy", "zeros", "normal", "amount", "count", "normal", "category", "normal")
_NUMERIC_KINDS = ("amount", "normal", "count", "gappy", "zeros", "normal")


@dataclass(frozen=True, order=True)
class Shape:
    """What a table is like. Vectors alone have no columns; `levels` are an identifier's."""

    columns: int
    kind: str  # "numeric", "mixed" or "vector"
    levels: int
    rows: int


class Table:
    """Features in Arrow, and the vectors that go with them in NumPy."""

    def __init__(self, shape, seed=0):
        self.shape = shape
        self._seed = seed
        self._risk = np.zeros(shape.rows, np.float32)
        self.levels = {}  # every value that each column of text can have
        self.X = pa.table({name: self._column(j, name, kind) for j, name, kind in self._layout()})

    @cached_property
    def y(self):
        risk = self._risk + self._rng("y").logistic(size=self.shape.rows)
        prevalence = min(max(_PREVALENCE, _MIN_EVENTS / len(risk)), 0.5)
        return (risk > np.quantile(risk, 1 - prevalence)).astype(np.int64)

    @cached_property
    def score(self):
        """Probabilities like a fair model's."""
        return expit(1.3 * self._rng("score").standard_normal(self.shape.rows) + 3 * self.y - 6.5)

    @cached_property
    def flagged(self):
        return self.score >= 0.02

    @cached_property
    def amount(self):
        return self._rng("amount").lognormal(4, 1.2, self.shape.rows).round(2)

    @cached_property
    def time(self):
        """A year, nearly in order, as rows are that arrive late."""
        delays = self._rng("time").integers(3600, size=self.shape.rows)
        seconds = np.linspace(0, _YEAR, self.shape.rows).astype(np.int64) - delays
        return np.datetime64("2025-01-01T01", "us") + seconds.astype("m8[s]")

    @cached_property
    def day(self):
        return self.time.astype("M8[D]").astype(np.int64)

    @cached_property
    def group(self):
        return self._skewed_codes("group", self.shape.levels)

    def _rng(self, name):
        return np.random.default_rng([self._seed, *name.encode()])

    def _layout(self):
        """Each column's position, name and kind."""
        first = _FIRST_KINDS if self.shape.kind == "mixed" else ()
        later = _LATER_KINDS if self.shape.kind == "mixed" else _NUMERIC_KINDS
        for position, kind in enumerate(islice(chain(first, cycle(later)), self.shape.columns)):
            yield position, kind if position < len(first) else f"{kind}{position}", kind

    def _column(self, position, name, kind):
        if kind == "time":
            return self.time
        if kind in ("identifier", "text", "category"):
            return self._levels_column(position, name, kind)

        normal = self._rng(name).standard_normal(self.shape.rows, dtype=np.float32)
        if position < _TELLING_COLUMNS:
            self._risk += np.abs(normal) if kind == "normal" else 0.8 * normal
        if kind == "yes_no":
            return normal > 0.5
        values = _NUMBERS[kind](normal)
        if kind == "count" and self.shape.kind == "mixed":
            return values.astype(np.int32)
        is_narrow = self.shape.columns <= _WIDEST_IN_FLOAT64
        return values.astype(np.float64 if is_narrow else np.float32, copy=False)

    def _levels_column(self, position, name, kind):
        n_levels = self.shape.levels if kind == "identifier" else _CATEGORY_LEVELS
        codes = self._skewed_codes(name, n_levels)
        if position < _TELLING_COLUMNS:
            self._risk += 2 * (codes % 11 == 3)
        self.levels[name] = pa.array([f"{name[0]}-{code:06x}" for code in range(n_levels)])
        if kind == "category":
            return pa.DictionaryArray.from_arrays(codes.astype(np.int8), self.levels[name])
        return self.levels[name].take(codes)

    def _skewed_codes(self, name, n_levels):
        return (n_levels * self._rng(name).random(self.shape.rows) ** 2).astype(np.int64)


_NUMBERS = {
    "normal": lambda normal: normal,
    "amount": lambda normal: np.exp(3 + 1.5 * normal).round(2),
    "count": lambda normal: np.exp(1 + normal).round(),
    "gappy": lambda normal: np.where(normal.view(np.int32) % 8 == 0, np.float32("nan"), normal),
    "zeros": lambda normal: np.maximum(normal - 0.8, 0),
}
