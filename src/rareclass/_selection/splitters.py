"""Stratified, out-of-time and out-of-population splits, made on the data's own device."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from rareclass._backend import Backend, select_backend
from rareclass._backend.vector_kernels import sum_by_bin
from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array, beside
from rareclass._core.messages import listed
from rareclass._core.random import Stream, read_seed
from rareclass._costs.costs import Costs
from rareclass._selection.splits import Split, Splitter, stratified_splits
from rareclass._selection.times import Stretches, TimeLine
from rareclass._sources.arguments import Data
from rareclass._tables.clock import Clock
from rareclass._tables.containers import length, take_rows
from rareclass._tables.labels import Labels
from rareclass._tables.time_lengths import TimeLength
from rareclass._tables.vectors import as_vector, check_aligned, group_codes
from rareclass._tables.wrap_table import as_table


class _SplitterBase(Splitter):
    n_splits: int

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of splits.

        Parameters
        ----------
        X, y, groups : optional
            Unused; scikit-learn passes them.

        Returns
        -------
        int
        """
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Split the rows, as scikit-learn's splitters do.

        Parameters
        ----------
        X : table or array
            The rows, in memory.
        y : array or series, optional
            Their labels, which `GroupSplit` needs.
        groups : array or series, optional
            The times or the groups to split by, if the splitter was given none.

        Returns
        -------
        iterator of (train, test)
            Row positions, on the device of `X`.
        """
        with select_backend("auto", None, X, y, groups) as backend:
            xp = backend.xp
            pairs = [
                tuple(map(xp.flatnonzero, pair)) for pair in self._masks(backend, X, y, groups)
            ]
        return ((beside(train, X), beside(test, X)) for train, test in pairs)

    def _check(self, least: int) -> None:
        if not isinstance(self.n_splits, Integral) or self.n_splits < least:
            raise ValueError(f"n_splits must be {least} or more, not {self.n_splits!r}.")


@dataclass
class TimeSplit(_SplitterBase):
    """Each split trains on all earlier rows and tests on the next stretch.

    The rows need not be sorted, and those with one time stay on one side.

    Parameters
    ----------
    time : str or array, optional
        A column of `X`, or a value for each row: dates, datetimes or numbers. By default, the
        `groups` of the call, which is the way to split by a time that is not a feature.
    n_splits : int
    gap : str, timedelta or number, optional
        Training stops this long before each test, such as "7D", for labels that arrive late.
    """

    time: Any = None
    n_splits: int = 5
    gap: Any = None

    @property
    def _gap(self) -> TimeLength:
        return TimeLength.read_optional(self.gap, "gap")

    def _masks(self, backend: Backend, X: Any, y: Any, groups: Any) -> Iterator[Split]:
        times = _times(backend, X, groups if self.time is None else self.time, [self._gap])
        stretches = self._stretches(TimeLine.of_array(times))
        return stretches.splits(stretches.subfolds_of(times))

    def _stretches(self, line: TimeLine) -> Stretches:
        self._check(1)
        starts = line.cuts(np.arange(1, self.n_splits + 1) / (self.n_splits + 1))
        if len(set(starts)) < len(starts):
            raise ValueError(f"time has too few distinct values for {self.n_splits} splits.")
        return Stretches.forward(starts, self._gap.length)


@dataclass
class GroupSplit(_SplitterBase):
    """Folds that keep each group whole, and share out the rare class.

    Parameters
    ----------
    groups : str or array, optional
        A column of `X`, or a value for each row. By default, the `groups` of the call.
    n_splits : int
    random_state : int
    """

    groups: Any = None
    n_splits: int = 5
    random_state: Any = 0

    def _masks(self, backend: Backend, X: Any, y: Any, groups: Any) -> Iterator[Split]:
        self._check(2)
        xp = backend.xp
        column = _column(X, groups if self.groups is None else self.groups, "groups")
        stream, classes = Stream(read_seed(self.random_state)), class_masks(xp, X, y)
        return stratified_splits(xp, self.n_splits, classes, group_codes(xp, column), stream)


def holdout(
    X: Any,
    y: Any,
    test_size: float = 1 / 3,
    time: Any = None,
    groups: Any = None,
    random_state: Any = None,
    *,
    label_delay: Any = None,
    gap: Any = None,
    extra: Sequence[Any] = (),
) -> tuple[Any, ...]:
    """Split rows for training and for testing, with both classes on each side.

    Parameters
    ----------
    X : table or array
        The rows, in memory.
    y : array, series or str
        Their labels, or the column of `X` that holds them, which both sides of `X` then lack.
    test_size : float
        The share of rows to test on; by default, of each class.
    time : str or array, optional
        Test on the latest rows. Rows with one time stay on one side.
    groups : str or array, optional
        Test on other groups than those trained on.
    random_state : int, optional
        Makes the split repeatable.
    label_delay : str, timedelta or number, optional
        How late labels come, such as "7D". With `time`, rows whose labels were not yet known when
        the test began are on neither side.
    gap : str, timedelta or number, optional
        With `time`, the least time between the two sides, whatever the reason.
    extra : list, optional
        Weights, groups or Costs to split too. Each adds a (train, test) pair to the result.

    Returns
    -------
    X_train, X_test, y_train, y_test, ...
        In their own containers, and with the rows in their own order.
    """
    with select_backend("auto", None, X, y, time, groups) as backend:
        labelled = Data(X, y).with_list_as_array().resolved()
        X = labelled.X
        y = labelled.y
        xp, stream = backend.xp, Stream(read_seed(random_state))
        gaps = [
            TimeLength.read_optional(label_delay, "label_delay"),
            TimeLength.read_optional(gap, "gap"),
        ]
        sides = holdout_masks(backend, X, y, test_size, time, groups, stream, gaps)
        for each in extra:
            if isinstance(each, Costs):
                each._check_rows(length(X), X=X)
            else:
                _column(X, each, "extra")
        rows = list(map(xp.flatnonzero, sides))
        return tuple(
            each[side] if isinstance(each, Costs) else take_rows(each, side)
            for each in (X, y, *extra)
            for side in rows
        )


def holdout_masks(
    backend: Backend,
    X: Any,
    y: Any,
    share: float,
    time: Any,
    groups: Any,
    stream: Stream,
    gaps: Sequence[TimeLength] = (),
) -> Split:
    if not isinstance(share, Real) or not 0 < share < 1:
        raise ValueError(f"test_size must be a share between 0 and 1, not {share!r}.")
    if time is not None and groups is not None:
        raise ValueError("Give time or groups, not both: no one split can keep to both.")
    for gap in gaps:
        if gap.length and time is None:
            raise ValueError(f"{gap.argument} needs time.")
    xp = backend.xp
    classes = class_masks(xp, X, y)
    if time is not None:
        times = _times(backend, X, time, gaps)
        (start,) = TimeLine.of_array(times).cuts(np.array([1 - share]))
        train = times < start - max((gap.length for gap in gaps), default=0)
        test = times >= start
    else:
        codes = None if groups is None else group_codes(xp, _column(X, groups, "groups"))
        test = (
            _draw(xp, classes, share, stream)
            if codes is None
            else _draw_groups(xp, classes[0], codes, share, stream)
        )
        train = ~test
    for name, side in ("training", train), ("test", test):
        if not all((side & mask).any() for mask in classes):
            raise ValueError(
                f"The {name} side of this split would lack one of the classes. Change test_size, "
                "time or groups, or add rows of the rare class."
            )
    return train, test


def class_masks(xp: ArrayModule, X: Any, y: Any) -> tuple[Array, Array]:
    """Of the rarer class, and of the other."""
    check_aligned(X=X, y=y)
    labels = Labels.read(xp, y, "y", length(X))
    is_rarer = labels.rows_of(labels.rarer())
    return is_rarer, ~is_rarer


def _draw(xp: ArrayModule, classes: tuple[Array, Array], share: float, stream: Stream) -> Array:
    test = xp.zeros_like(classes[0])
    for number, rows in enumerate(map(xp.flatnonzero, classes)):
        size = max(1, min(round(share * len(rows)), len(rows) - 1))
        test[rows[stream.child(number).choose(xp, size, len(rows))]] = True
    return test


def _draw_groups(
    xp: ArrayModule, is_rarer: Array, codes: Array, share: float, stream: Stream
) -> Array:
    """Groups with the rare class until the test has its share of it; then others, for its rows."""
    rare = xp.bincount(codes, 1.0 * is_rarer)
    sizes = sum_by_bin(codes, None, len(rare))
    order, chosen = xp.argsort(stream.hash(xp.arange(len(sizes)))), xp.zeros(len(sizes), bool)
    first, second = order[rare[order] > 0], order[rare[order] == 0]

    def nearest(amounts: Array, wanted: Any) -> int:
        return int(xp.count_nonzero(xp.cumsum(amounts) - amounts / 2 < wanted))

    chosen[first[: max(1, min(nearest(rare[first], share * rare.sum()), len(first) - 1))]] = True
    chosen[second[: nearest(sizes[second], share * len(codes) - sizes[chosen].sum())]] = True
    return chosen[codes]


def _column(X: Any, given: Any, name: str) -> Any:
    if given is None:
        raise ValueError(f"This splitter needs {name}: a column's name, an array, or groups=.")
    if not isinstance(given, str | Integral):
        if length(given) != length(X):
            raise ValueError(
                f"{name} has {length(given):,} values for {length(X):,} rows. Where rows are split "
                "twice, name a column, or pass the values as groups=, which follow their rows."
            )
        check_aligned(X=X, **{name: given})
        return as_vector(given, name)
    table = as_table(X, keep_types=True)
    names = list(table.names or range(table.n_columns))
    if given not in names:
        raise ValueError(f"{name}={given!r} is not a column of X, which has {listed(names)}.")
    return table.whole_column(names.index(given))


def _times(backend: Backend, X: Any, time: Any, gaps: Sequence[TimeLength]) -> Array:
    clock = Clock.read(backend, _column(X, time, "time"))
    for gap in gaps:
        gap.check_suits(clock.are_dates)
    return clock.times
