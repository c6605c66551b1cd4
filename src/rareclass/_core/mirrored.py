"""An array that any device can ask for."""

from __future__ import annotations

from typing import Any

import numpy as np

from rareclass._core.array_module import NUMPY
from rareclass._core.arrays import Array, is_on_gpu, module_of, move, to_host


class Mirrored:
    """A constant array. It stays where it was made, and is copied once to each device that asks.

    So a table that was counted on a GPU reaches the host only to be saved, or to score host data.
    """

    def __init__(self, array: Array) -> None:
        self.original = array
        self._by_device = {_device_number(array): array}

    def __len__(self) -> int:
        return len(self.original)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mirrored):
            return False
        return np.array_equal(self.on_host, other.on_host, equal_nan=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return Mirrored, (self.on_host,)

    @property
    def on_host(self) -> Array:
        if None not in self._by_device:
            self._by_device[None] = to_host(self.original)
        return self._by_device[None]

    def beside(self, array: Array) -> Array:
        """On that array's device, which must be the current one."""
        xp = module_of(array)
        if xp is NUMPY:
            return self.on_host
        device = _device_number(array)
        if device not in self._by_device:
            self._by_device[device] = move(self.on_host, xp)
        return self._by_device[device]


def _device_number(array: Any) -> int | None:
    return int(array.device.id) if is_on_gpu(array) else None
