"""The operations that features are written in, so that each formula is written once.

`ArrayOps` runs a formula on arrays of either device, and `ScalarOps` on the Python numbers of one
record. The ONNX exporter has a third, which writes it into a graph. All three give the same bits.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, move
from rareclass._features.float32 import to_float32
from rareclass._features.level_table import LevelTable
from rareclass._kernels import LARGEST_VALUE
from rareclass._tables.key_index import KeyIndex

Value: TypeAlias = Any
"""An array, a Python number or an ONNX tensor. Each has `+`, `-`, `*`, `/`, `<` and `>`."""


class Ops(Protocol):
    def float64(self, values: Value) -> Value: ...

    def as_trees_see(self, values: Value) -> Value:
        """Float64, after `to_float32`."""

    def floor(self, values: Value) -> Value: ...

    def is_nan(self, values: Value) -> Value: ...

    def minimum(self, first: Value, second: Value) -> Value:
        """Of integers."""

    def where(self, condition: Value, if_true: Value, if_false: Value) -> Value: ...

    def n_below(self, rising: Sequence[float], values: Value) -> Value:
        """How many of `rising` lie below each value. For NaN it is any number."""

    def stepwise(self, rising: Sequence[float], heights: Sequence[float], values: Value) -> Value:
        """``heights[n_below(rising, values)]``."""

    def find(self, index: KeyIndex, keys: Value) -> Value:
        """The position of each int64 key, or `UNKNOWN`."""

    def look_up(self, table: LevelTable, positions: Value) -> Sequence[Value]:
        """Each of the table's statistics."""


class ArrayOps(NamedTuple):
    """See `Ops`."""

    xp: ArrayModule
    out_of_fold: Callable[[Array], list[Array]] | None = (
        None  # for training rows, in a table's place
    )

    def float64(self, values: Array) -> Array:
        return values.astype(np.float64, copy=False)

    def as_trees_see(self, values: Array) -> Array:
        return to_float32(values).astype(np.float64)

    def floor(self, values: Array) -> Array:
        return self.xp.floor(values)

    def is_nan(self, values: Array) -> Array:
        return self.xp.isnan(values)

    def minimum(self, first: Array, second: Array) -> Array:
        return self.xp.minimum(first, second)

    def where(self, condition: Array, if_true: Value, if_false: Value) -> Array:
        return self.xp.where(condition, if_true, if_false)

    def n_below(self, rising: Sequence[float], values: Array) -> Array:
        return self.xp.searchsorted(move(np.array(rising), self.xp), values)

    def stepwise(self, rising: Sequence[float], heights: Sequence[float], values: Array) -> Array:
        return move(np.array(heights), self.xp)[self.n_below(rising, values)]

    def find(self, index: KeyIndex, keys: Array) -> Array:
        return index.find(keys.view(np.uint64))

    def look_up(self, table: LevelTable, positions: Array) -> list[Array]:
        return (self.out_of_fold or table.at)(positions)


class ScalarOps:
    """See `Ops`."""

    float64 = float
    is_nan = staticmethod(math.isnan)
    minimum = staticmethod(min)
    n_below = staticmethod(bisect_left)

    def as_trees_see(self, values: float) -> float:
        is_too_large = abs(values) > LARGEST_VALUE
        return float(np.float32(math.copysign(LARGEST_VALUE, values) if is_too_large else values))

    def floor(self, values: float) -> float:
        return values // 1

    def where(self, condition: bool, if_true: float, if_false: float) -> float:
        return if_true if condition else if_false

    def stepwise(self, rising: Sequence[float], heights: Sequence[float], values: float) -> float:
        return heights[bisect_left(rising, values)]

    def find(self, index: KeyIndex, keys: int) -> int:
        return index.position(keys % 2**64)

    def look_up(self, table: LevelTable, positions: int) -> list[float]:
        return table.padded.on_host[:, positions].tolist()
