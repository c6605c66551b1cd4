"""Each entity's past as columns: the same ones for a whole log, a batch and a record."""

from rareclass._history.transformer import History

__all__ = ["History"]
