"""A call's arguments that have a value for each row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rareclass._core.arrays import Array
from rareclass._core.messages import listed
from rareclass._data.costs import Costs, check_costs
from rareclass._data.vectors import check_aligned


@dataclass(frozen=True)
class Data:
    """The arguments of `fit`, as the user passed them."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    costs: Costs | None = None

    @property
    def named(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "costs"}

    @property
    def arrays(self) -> tuple[Any, ...]:
        costs = check_costs(self.costs)
        return *self.named.values(), *(() if costs is None else costs.cells)

    def check_rows(self, n_rows: int) -> None:
        check_aligned(**self.named)
        if self.costs is not None:
            self.costs.check_rows(n_rows, **self.named)


def check_trainable(*shape: int) -> None:
    for size, unit in zip(shape, ("sample", "feature"), strict=True):
        if not size:
            raise ValueError(f"X has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required.")


def other_and_event(classes: Array, event: Any, rarer: Callable[[], Any]) -> tuple[Any, Any]:
    present = classes.tolist()
    if len(present) < 2:
        raise ValueError(f"y has only one class, {listed(present)}; fit needs rows of both.")
    position = present.index(rarer() if event is None else event)
    return present[1 - position], present[position]
