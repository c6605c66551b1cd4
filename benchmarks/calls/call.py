"""How a call and its peers are described."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from benchmarks.calls import containers
from benchmarks.calls.inputs import BOOSTERS

TABLES = ("numeric", "mixed")


@dataclass(frozen=True)
class Call:
    """`prepare` and each peer take the inputs, and return the work to time as a function.

    A name is that of the public call, and after a comma, what tells two uses of it apart.
    """

    name: str
    prepare: Callable
    peers: dict[str, Callable] = field(default_factory=dict)
    takes: dict[str, containers.Container] = field(default_factory=lambda: containers.IN_MEMORY)
    kinds: tuple[str, ...] = TABLES
    reads: tuple[str, ...] = ("X",)  # the inputs that a peer would first have to make NumPy arrays
    floor: Callable | None = None  # without peers, what to show it beside, if not reading those
    least_rows: int = 1
    most_rows: float = math.inf
    is_same: bool = False  # whether the peers must give the same numbers
    peer_share: float = 1  # of the work, if the peers do only some; their time is scaled up
    keeps_container: bool = False  # if so, so must the peers, and they get our inputs


def of(work):
    """Prepare work that is a function of the inputs alone."""
    return lambda given: partial(work, given)


def with_each_booster(peer, also=""):
    """A peer for each booster. `peer` takes the booster's name, and then the inputs."""
    return {name + also: partial(peer, name) for name in BOOSTERS}
