"""Whether a column's spelling is forgiven, and which level a loose spelling then stands for."""

from __future__ import annotations

import numpy as np

from rareclass._core.arrays import Array, module_of, move
from rareclass._feature_search.tally import LevelTally
from rareclass._features.vocabulary import Vocabulary
from rareclass._tables.columns import Kind
from rareclass._tables.key_index import differs_from_previous
from rareclass._tables.level_names import keys_of, loose_name

# Beyond both, rows that differ from a commoner level only in spelling are no slips.
_MAX_STRAY_ROWS = 5
_MAX_STRAY_SHARE = 0.01


def category_vocabulary(size_of: dict[str, float]) -> Vocabulary:
    """From the number of rows that each level has."""
    names = tuple(sorted(size_of))
    sizes = np.array([size_of[name] for name in names])
    return Vocabulary.from_names(names, loose_keys=_of_commonest(_loose_keys(names), sizes))


def identifier_vocabulary(tally: LevelTally, kind: Kind) -> Vocabulary:
    """Where the names are too many to be at hand, only case and spaces are forgiven."""
    if len(tally.names) == tally.n_levels:
        loose_keys = _loose_keys(tuple(tally.names.values()))
        sizes = move(tally.level_sizes, module_of(loose_keys))
        return Vocabulary.from_keys(tally.keys, _of_commonest(loose_keys, sizes), kind)
    if tally.folded_keys is None:
        return Vocabulary.from_keys(tally.keys, None, kind, only_folds=kind is Kind.TEXT)
    folded_keys = _of_commonest(tally.folded_keys, tally.level_sizes)
    return Vocabulary.from_keys(tally.keys, folded_keys, kind, only_folds=folded_keys is not None)


def _loose_keys(names: tuple[str, ...]) -> Array:
    return keys_of(list(map(loose_name, names)))


def _of_commonest(loose_keys: Array, sizes: Array) -> Array | None:
    """Of levels that share a key, the commonest keeps it. None if spelling means something."""
    xp = module_of(loose_keys)
    if differs_from_previous(xp.sort(loose_keys)).all():
        return loose_keys
    by_size = xp.argsort(-sizes, kind="stable")
    order = by_size[xp.argsort(loose_keys[by_size], kind="stable")]
    strays = order[~differs_from_previous(loose_keys[order])]
    if float(sizes[strays].sum()) > max(_MAX_STRAY_ROWS, _MAX_STRAY_SHARE * float(sizes.sum())):
        return None
    distinct = loose_keys.copy()
    distinct[strays] = strays.astype(np.uint64)  # which are no text's keys
    return distinct
