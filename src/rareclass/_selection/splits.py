"""The user's `cv`, as pairs of masks: the rows to train on, and the rows to hold out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, is_on_gpu, to_host
from rareclass._core.random import Stream
from rareclass._data.labels import Labels

Split: TypeAlias = tuple[Array, Array]

_NO_CROSS_FIT = "or skip cross-fitting with calibration='prior' and a number as threshold"


class Splitter(ABC):
    """One of rareclass's own, which works on the data's device."""

    @abstractmethod
    def masks(self, xp: ArrayModule, X: Any, y: Any, groups: Any) -> Iterator[Split]: ...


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
        unit, sizes = "row", [int(xp.count_nonzero(mask)) for mask in classes]
    else:
        n_groups = int(groups.max()) + 1
        counts = [xp.bincount(groups, mask.astype(np.float64)).astype(np.int64) for mask in classes]
        unit, sizes = "group", [int(xp.count_nonzero(count)) for count in counts]
    n_folds = usable_folds(n_folds, sizes, unit)

    if groups is None:
        fold = xp.zeros(len(classes[0]), np.min_scalar_type(n_folds))
        for number, (mask, size) in enumerate(zip(classes, sizes, strict=True)):
            fold[mask] = deal(xp, 0, size, n_folds, stream.child(number))
    else:
        # Dealt back and forth from the richest in the smaller class down, then by size.
        order = xp.lexsort(xp.stack([_shuffle_keys(xp, n_groups, stream), -counts[1], -counts[0]]))
        turn = xp.argsort(order) % (2 * n_folds)
        fold = xp.minimum(turn, 2 * n_folds - 1 - turn).astype(np.min_scalar_type(n_folds))[groups]
    for number in range(n_folds):
        yield fold != number, fold == number


def usable_folds(n_folds: int, sizes: Sequence[int], unit: str) -> int:
    """`sizes` are how many rows or groups each class is in."""
    if min(sizes) < 2:
        raise ValueError(
            f"One class of y is in a single {unit} (1 sample), and cross-fitting needs it in two. "
            f"Add data, {_NO_CROSS_FIT}."
        )
    return int(min(n_folds, *sizes))


def chosen_splits(
    xp: ArrayModule, cv: Any, X: Any, y: Any, groups: Any, labels: Labels, codes: Array | None
) -> Iterator[Split]:
    """From a splitter or a list. `labels` and `codes` are `y` and `groups`, once read."""
    n_rows, pairs = len(labels.is_last), cv
    if isinstance(cv, Splitter):
        pairs = cv.masks(xp, X, y, groups)
    elif hasattr(cv, "split"):  # host code, so in place of GPU data it gets what it splits by
        pairs = cv.split(
            np.broadcast_to(0, (n_rows, 1)) if is_on_gpu(X) else X,
            to_host(labels.is_last) if is_on_gpu(y) else y,
            to_host(codes) if is_on_gpu(groups) else groups,
        )
    return _checked(xp, pairs, n_rows, codes)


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
            raise ValueError(
                f"Split {number} of cv has groups on both sides. Use a number of folds, or a "
                "splitter that respects groups."
            )
        yield train, test


def lacks_a_class(where: str, or_else: str = f", {_NO_CROSS_FIT}") -> ValueError:
    return ValueError(f"{where} of cv lack one of the classes. Use other splits{or_else}.")


def deal(xp: ArrayModule, start: int, stop: int, n_folds: int, stream: Stream) -> Array:
    """The folds of a class's rows. A run of `n_folds` rows has them all, from a random one on."""
    dtype, (first_run, skipped) = np.min_scalar_type(2 * n_folds), divmod(start, n_folds)
    first = (stream.hash(xp.arange(first_run, -(-stop // n_folds))) % n_folds).astype(dtype)
    folds = (first[:, None] + xp.arange(n_folds, dtype=dtype)) % n_folds
    return folds.ravel()[skipped : skipped + stop - start]


def _shuffle_keys(xp: ArrayModule, count: int, stream: Stream) -> Array:
    return stream.hash(xp.arange(count)).view(np.int64)


def _mask(xp: ArrayModule, rows: Any, n_rows: int, number: int) -> Array:
    rows = xp.asarray(rows)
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
