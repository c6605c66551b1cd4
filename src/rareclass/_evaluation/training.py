"""Fitting any classifier on some of an experiment's rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from sklearn import clone

from rareclass._core.arrays import Array, finished, is_dask
from rareclass._core.messages import warn_user
from rareclass._core.on_disk import is_streamed
from rareclass._evaluation.outputs import ensemble_in, is_pipeline, is_search
from rareclass._model.policy import needs_row_costs, needs_time
from rareclass._sources.arguments import Data
from rareclass._sweep.objective import Objective, UnreachableError
from rareclass._tables.containers import column_labels, length, take_rows, without_columns


def checked(data: Data) -> Data:
    """With the columns in place of their names, but for the clock's, which an ensemble wants."""
    check_in_memory(data)
    columns = data.resolved()
    n_rows = length(columns.X)
    columns.check_rows(n_rows)
    for name, values in columns.beside_X.items():
        if values is not None and length(values) != n_rows:
            raise ValueError(
                f"{name} has {length(values):,} values for {n_rows:,} rows; give one a row."
            )
    return columns._replace(time=data.time)


def check_in_memory(data: Data) -> None:
    if is_streamed(data.X) or any(map(is_dask, data.arrays)):
        raise TypeError(
            "Experiments need their rows in memory, so this does not take Dask collections or "
            "files. Load the rows, or use fit and evaluate, which read them a part at a time."
        )


def with_ignore_settled(model: Any, given: Data, labels: Sequence[Any] | None = None) -> Any:
    """`checked` takes some columns out of X, so an ensemble must no longer look for those.

    `labels` are those of X's columns, if it is not in memory.
    """
    if ensemble_in(model) is None or not given.not_features:
        return model
    copy = clone(model)
    if (ensemble := ensemble_in(copy)) is not None and ensemble.ignore is not None:
        ensemble.ignore = given.still_to_ignore(labels or column_labels(given.X), ensemble.ignore)
    return copy


def as_given_to(model: Any, data: Data) -> Data:
    """A clock that is a column of X stays a name only if an ensemble will find it there."""
    if "time" not in data.column_names:
        return data
    if ensemble_in(model) is not None and _keeps_the_clock(model, data):
        return data
    classifier = model.estimator if is_search(model) else model
    X = data.X if is_pipeline(classifier) else without_columns(data.X, [data.time])
    return data.resolved()._replace(X=X)


def some_rows(data: Data, rows: Array) -> Data:
    arrays = {name: values for name, values in data.named.items() if name not in data.column_names}
    costs = None if data.costs is None else data.costs[rows]
    return data._replace(costs=costs, **{k: take_rows(v, rows) for k, v in arrays.items()})


def times_for(goal: Objective, data: Data) -> Any:
    """The rows' times, if the goal needs them."""
    return data.only("X", "time").resolved().time if needs_time(goal) else None


def timed_fit(model: Any, data: Data, event: Any, label_delay: Any = None) -> float:
    """Fit the model in place, and give the seconds that it took."""
    if (ensemble := ensemble_in(model)) is not None:
        ensemble.set_params(pos_label=event, verbose=False)
    arguments = _fit_arguments(model, data, label_delay)
    start = perf_counter()
    try:
        model.fit(data.X, data.y, **arguments)
    except UnreachableError as error:
        if ensemble is None:
            raise
        warn_unreachable(error)
        ensemble.set_params(threshold=math.inf)
        start = perf_counter()
        model.fit(data.X, data.y, **arguments)
    finished(data.X)
    return perf_counter() - start


def warn_unreachable(error: UnreachableError) -> None:
    warn_user(f"On one split, a model flags nobody. {error}")


def _keeps_the_clock(model: Any, data: Data) -> bool:
    """Whether its column still has its name after a pipeline's steps, found by trying them."""
    if is_search(model):
        return _keeps_the_clock(model.estimator, data)
    if not is_pipeline(model):
        return data.time in column_labels(data.X)
    *preparation, (_, last) = model.steps
    for _, step in preparation:
        if hasattr(step, "fit_transform"):
            if not isinstance(data.time, str):  # a position may come to mean another column
                return False
            data = data._replace(X=clone(step).fit_transform(data.X, data.y))
    return _keeps_the_clock(last, data)


def _fit_arguments(model: Any, data: Data, label_delay: Any) -> dict[str, Any]:
    """Named so that they reach the classifier, through any pipelines and searches."""
    if is_search(model):
        arguments = _fit_arguments(model.estimator, data, label_delay)
        arguments.pop("groups", None)  # a search would take those for its own splitter
        return arguments
    if is_pipeline(model):
        step, last = model.steps[-1]
        arguments = _fit_arguments(last, data, label_delay)
        return {f"{step}__{name}": value for name, value in arguments.items()}
    arguments = {"sample_weight": data.sample_weight}
    if ensemble_in(model) is not None:
        arguments["groups"] = data.groups
        arguments["time"] = data.time
        arguments["label_delay"] = label_delay
        if needs_row_costs(model.threshold) or model.class_weight == "costs":
            arguments["costs"] = data.costs
    return {name: value for name, value in arguments.items() if value is not None}


@contextmanager
def naming(model: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"This came from the model {model!r}, which gets X and y as you gave them.")
        raise
