"""A call's arguments that have a value for each row."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

from rareclass._core.messages import listed
from rareclass._costs.costs import Costs, check_costs
from rareclass._tables.containers import column_labels, take_column, without_columns
from rareclass._tables.layout import Layout, as_list
from rareclass._tables.records import is_records
from rareclass._tables.vectors import check_aligned
from rareclass._tables.wrap import as_array

BESIDE_X = ("y", "sample_weight", "groups", "time", "split_by", "by", "entity", "amount")
_NO_FEATURES = ("y", "sample_weight", "groups")


class Data(NamedTuple):
    """The arguments as the user passed them. Those in `BESIDE_X` may name a column of X."""

    X: Any = None
    y: Any = None
    sample_weight: Any = None
    groups: Any = None
    costs: Costs | None = None
    time: Any = None
    split_by: Any = None  # the time or the groups that a splitter holds
    by: Any = None  # the segments of a report
    entity: Any = None
    amount: Any = None

    @property
    def beside_X(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in BESIDE_X}

    @property
    def named(self) -> dict[str, Any]:
        """All but the costs."""
        return {"X": self.X, **self.beside_X}

    @property
    def arrays(self) -> list[Any]:
        """Those that were given, with any costs cell by cell."""
        costs = check_costs(self.costs)
        given = [value for value in self if value is not None and value is not costs]
        return (
            given
            if costs is None
            else [*given, *(c for c in costs._cells if not isinstance(c, str))]
        )

    @property
    def column_names(self) -> dict[str, Any]:
        """The column that each argument names, if it names one."""
        names = {}
        for argument in BESIDE_X:
            if (value := getattr(self, argument)) is not None and _names_a_column(argument, value):
                names[argument] = value
        return names

    @property
    def named_columns(self) -> list[Any]:
        """All those that the arguments and the costs name, once each."""
        of_costs = () if self.costs is None else self.costs._columns.values()
        return list(dict.fromkeys([*self.column_names.values(), *of_costs]))

    @property
    def not_features(self) -> list[Any]:
        return [column for name, column in self.column_names.items() if name in _NO_FEATURES]

    def only(self, *names: str) -> Data:
        return Data(**{name: getattr(self, name) for name in names})

    def layout(self, labels: Sequence[Any], ignore: Any) -> tuple[Layout, list[Any]]:
        """Of an X with these labels; and the labels of the columns to `ignore`."""
        ignore = self.still_to_ignore(labels, ignore)
        if no_features := self.not_features:
            labels = [label for label in labels if label not in no_features]
        layout = Layout.read(labels, ignore)
        return layout, layout.ignored_among(labels)

    def still_to_ignore(self, labels: Sequence[Any], ignore: Any) -> list[Any]:
        """Without the columns that other arguments take out of X."""
        columns = [each for each in as_list(ignore, "ignore") if each not in self.not_features]
        positions = [each for each in columns if isinstance(each, Integral) and each not in labels]
        if positions and self.not_features:
            raise ValueError(
                f"ignore has the position {positions[0]}, which may or may not count "
                f"{listed(self.not_features)} among the columns of X. List names instead."
            )
        return columns

    def resolved(self, ignored: Sequence[Any] = ()) -> Data:
        """With the columns in place of their names, and only the features left in X."""
        if self.costs is not None and self.costs._columns:
            return self._replace(costs=self.costs._read_from(self.X)).resolved(ignored)
        if not (names := self.column_names) and not ignored:
            return self
        for argument, name in names.items():
            check_is_column(argument, name, column_labels(self.X))
        columns = {argument: take_column(self.X, name) for argument, name in names.items()}
        return self._replace(X=without_columns(self.X, [*self.not_features, *ignored]), **columns)

    def with_list_as_array(self) -> Data:
        """So that X is converted once, however often it is read. Records stay as they are."""
        is_list = isinstance(self.X, (list, tuple)) and not is_records(self.X)
        return self._replace(X=as_array(self.X)) if is_list else self

    def check_rows(self, n_rows: int) -> None:
        check_aligned(**self.named)
        if self.costs is not None:
            self.costs._check_rows(n_rows, **self.named)


def _names_a_column(argument: str, value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, Integral) and argument not in _NO_FEATURES)


def check_is_column(argument: str, name: Any, present: Sequence[Any]) -> None:
    if name not in present:
        given = "The splitter's " if argument == "split_by" else f"{argument}="
        raise ValueError(f"{given}{name!r} is not a column of X, which has {listed(present)}.")


def check_has_columns(present: Sequence[str], fitted: Sequence[str] | None) -> None:
    known = set(present)
    if absent := [name for name in fitted or () if name not in known]:
        raise ValueError(
            f"X lacks columns that the model was fitted on: {listed(absent)}. Add them, or "
            f"rename its columns ({listed(present)}) to match."
        )


def check_trainable(*shape: int | None) -> None:
    for size, unit in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required.")
