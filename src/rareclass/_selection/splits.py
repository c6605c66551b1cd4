"""The user's `cv`, as pairs of masks: the rows to train on, and the rows to hold out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from rareclass._backend import Backend
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, is_on_gpu, to_host
from rareclass._core.random import Stream
from rareclass._tables.labels import Labels

Split: TypeAlias = tuple[Array, Array]

_NO_CROSS_FIT = "or skip cross-fitting with calibration='prior' and a number as threshold"


class Splitter(ABC):
    """One of rareclass's own, which works on the data's device."""

    @abstractmethod
    def _masks(self, backend: Backend, X: Any, y: Any, groups: Any) -> Iterator[Split]: ...


def check_cv(cv: Any) -> None:
    if isinstance(cv, Integral):
        valid = int(cv) >= 2
    else:
        valid = not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable))
    if not valid:
        raise ValueError(
            "cv must be a number of folds (2 or more), a splitter, or a list of (train, test) "
            f"row positions, not {cv!r}."
        )


def stratified_splits(
    xp: ArrayModule,
    n_folds: int,
    classes: tuple[Array, Array],
    groups: Array | None,
    stream: Stream,
) -> Iterator[Split]:
    """Folds that share out each class evenly; fewer of them if one would lack a class.

    `classes` holds the masks of the smaller and the larger class.
    """
    if groups is None:
        n_folds = usable_folds(n_folds, [int(xp.count_nonzero(mask)) for mask in classes], "row")
        fold = deal_rows(xp, classes, (0, 0), n_folds, stream)
    else:
        n_folds, fold_of_group = deal_groups(
            xp, count_by_group(xp, groups, classes), n_folds, stream
        )
        fold = fold_of_group[groups]
    for number in range(n_folds):
        yield fold != number, fold == number


class TooFewToFoldError(ValueError):
    """A class cannot be shared out among two or more folds."""


def usable_folds(n_folds: int, sizes: Sequence[int], unit: str) -> int:
    """`sizes` are how many rows or groups each class is in."""
    if min(sizes) < 2:
        raise TooFewToFoldError(
            f"One class of y is in a single {unit} (1 sample), and cross-fitting needs it in two. "
            f"Add data, {_NO_CROSS_FIT}."
        )
    return int(min(n_folds, *sizes))


def chosen_splits(
    backend: Backend, cv: Any, X: Any, y: Any, groups: Any, labels: Labels, codes: Array | None
) -> Iterator[Split]:
    """From a splitter or a list. `labels` and `codes` are `y` and `groups`, once read."""
    n_rows = len(labels.is_last)
    pairs = cv
    if isinstance(cv, Splitter):
        pairs = cv._masks(backend, X, y, groups)
    elif hasattr(cv, "split"):  # host code, so in place of GPU data it gets what it splits by
        pairs = cv.split(
            np.broadcast_to(0, (n_rows, 1)) if is_on_gpu(X) else X,
            to_host(labels.is_last) if is_on_gpu(y) else y,
            to_host(codes) if is_on_gpu(groups) else groups,
        )
    return _checked(backend.xp, pairs, n_rows, codes)


def _checked(
    xp: ArrayModule, pairs: Iterable[Any], n_rows: int, groups: Array | None
) -> Iterator[Split]:
    for number, pair in enumerate(pairs):
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"Split {number} of cv is not a (train, test) pair of row positions.")
        train, test = (_mask(xp, rows, n_rows, number) for rows in pair)
        if (train & test).any():
            raise ValueError(f"Split {number} of cv has rows on both sides; keep them apart.")
        if groups is not None and xp.isin(groups[test], groups[train]).any():
            raise splits_a_group(number)
        yield train, test


def splits_a_group(number: int) -> ValueError:
    return ValueError(
        f"Split {number} of cv has groups on both sides. Use a number of folds, or a splitter "
        "that respects groups."
    )


def lacks_a_class(where: str, or_else: str = f", {_NO_CROSS_FIT}") -> ValueError:
    return ValueError(f"{where} of cv lack one of the classes. Use other splits{or_else}.")


def deal_rows(
    xp: ArrayModule, classes: Sequence[Array], n_before: Iterable[int], n_folds: int, stream: Stream
) -> Array:
    """Each row's fold, by its rank in its class. `n_before` rows of each class came earlier."""
    folds = xp.zeros(len(classes[0]), np.min_scalar_type(n_folds))
    for number, (mask, first) in enumerate(zip(classes, map(int, n_before), strict=True)):
        if size := int(xp.count_nonzero(mask)):
            folds[mask] = _deal(xp, first, first + size, n_folds, stream.child(number))
    return folds


def count_by_group(xp: ArrayModule, groups: Array, masks: Sequence[Array]) -> Array:
    """A row for each mask, with how many of its rows each group has."""
    counts = [xp.bincount(groups, mask.astype(np.float64)) for mask in masks]
    return xp.stack(counts).astype(np.int64)


def deal_groups(xp: ArrayModule, counts: Array, n_folds: int, stream: Stream) -> tuple[int, Array]:
    """How many folds there can be, and each group's, from `count_by_group` of the two classes.

    Groups are dealt back and forth, from the richest in the smaller class down, then by size.
    """
    n_smaller = counts[0]
    n_larger = counts[1]
    sizes = [int(xp.count_nonzero(count)) for count in (n_smaller, n_larger)]
    n_folds = usable_folds(n_folds, sizes, "group")
    shuffled = stream.hash(xp.arange(len(n_smaller))).view(np.int64)
    order = xp.lexsort(xp.stack([shuffled, -n_larger, -n_smaller]))
    turn = xp.argsort(order) % (2 * n_folds)
    return n_folds, xp.minimum(turn, 2 * n_folds - 1 - turn).astype(np.min_scalar_type(n_folds))


def _deal(xp: ArrayModule, start: int, stop: int, n_folds: int, stream: Stream) -> Array:
    """The folds of some ranks. A hand of `n_folds` ranks has them all, from a random one on."""
    dtype = np.min_scalar_type(2 * n_folds)
    first_hand, skipped = divmod(start, n_folds)
    openers = (stream.hash(xp.arange(first_hand, -(-stop // n_folds))) % n_folds).astype(dtype)
    folds: Array = (openers[:, None] + xp.arange(n_folds, dtype=dtype)) % n_folds
    return folds.ravel()[skipped : skipped + stop - start]


def _mask(xp: ArrayModule, side: Any, n_rows: int, number: int) -> Array:
    rows = xp.asarray(side)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return rows
    is_positions = rows.ndim == 1 and rows.dtype.kind in "iu" and len(rows) > 0
    if not is_positions or rows.min() < 0 or rows.max() >= n_rows:
        raise ValueError(
            f"Each side of split {number} of cv must list row positions from 0 to {n_rows - 1:,}."
        )
    mask = xp.zeros(n_rows, bool)
    mask[rows] = True
    return mask
