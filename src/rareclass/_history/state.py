"""All that a fitted history holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from rareclass._backend import select_backend
from rareclass._history.ledger import Ledger
from rareclass._history.limits import Limits
from rareclass._history.memory import Memory
from rareclass._history.settings import Settings
from rareclass._packed.tracks import StoredTrack


@dataclass
class State:
    """Its owner lets one thread at it at a time."""

    settings: Settings
    ledger: Ledger
    memory: Memory
    input_labels: Sequence[Any] = ()  # of the columns of the first rows that it was given
    is_torn: bool = False

    @classmethod
    def restored(
        cls,
        settings: Settings,
        ledger: Ledger,
        stored: Sequence[StoredTrack] | None = None,
        input_labels: Sequence[Any] = (),
    ) -> State:
        memory = Memory.restored(select_backend("cpu"), settings, stored)
        return cls(settings, ledger, memory, input_labels)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restored, (self.settings, *self.on_host(), self.input_labels)

    @property
    def settled_by(self) -> float:
        return Limits(self.settings, None).settled_by(self.ledger.pace.newest)

    def on_host(self) -> tuple[Ledger, list[StoredTrack]]:
        self.check_is_whole()
        return self.ledger.on_host(), self.memory.stored_on_host(self.settled_by)

    def check_is_whole(self) -> None:
        if self.is_torn:
            raise RuntimeError(
                "The history was interrupted while it took some rows, and holds only a part of "
                "them. Load it or fit it again."
            )

    @contextmanager
    def changing_to(self, ledger: Ledger) -> Iterator[None]:
        """For the block that feeds the memory, where an error or Ctrl-C would leave it torn."""
        self.is_torn = True
        yield
        self.ledger = ledger
        self.is_torn = False
