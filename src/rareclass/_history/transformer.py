"""The public class."""

from __future__ import annotations

import copy
import threading
from collections.abc import Sequence
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from rareclass._core.arrays import Array, is_dask, is_on_gpu
from rareclass._core.messages import check_choice, warn_user
from rareclass._core.on_disk import Out, is_streamed
from rareclass._files.archive import File, check_file
from rareclass._history.file import write_history
from rareclass._history.in_memory import feed_table
from rareclass._history.labels import Classes, label_name
from rareclass._history.ledger import Call, Ledger
from rareclass._history.limits import Limits
from rareclass._history.one_record import feed_record
from rareclass._history.settings import Settings
from rareclass._history.state import State
from rareclass._tables.time_lengths import TimeLength


# scikit-learn's own `set_output` would rename columns by position, which later rows may not keep.
class History(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Adds each entity's recent past to a log, with the same code in training and in service.

    A row gets its entities' counts of rows, their rates of events, and its values against their
    usual ones. Those come from strictly earlier rows, and from labels that were at least
    `label_delay` old by then. docs/history.md defines each column. Any number of threads may share
    one history.

    Parameters
    ----------
    time : str or int
        The clock's column: its name, or its position in an array.
    by : column, or list of columns
        The entities, such as a card and a shop. A tuple within the list names one entity together.
    values : column or list of columns, optional
        Numbers to compare with the entity's usual ones, such as an amount.
    label_delay : length of time, or None
        How long after a row its label is known, such as "7D". There is no default, since too short
        a one flatters the model. With None, the history takes no labels and has no rates.
    half_lives : list of lengths of time, optional
        A row counts half as much after each. By default "1h", "1D", "7D" and "30D". If the clock
        holds numbers, these and all other lengths must be numbers in its unit.
    pos_label : label, optional
        The event. By default 1 for 0/1, -1/1 and boolean labels, and otherwise the rarer label.
    max_lateness : length of time, optional
        How much older than the newest row a later one may be. By default, the shortest half-life.
    max_gap : length of time, optional
        How far the rows or the labels may fall behind before new rows are refused. By default,
        the longest half-life, or four times the log's usual pause if that is more. It can be
        changed on a fitted history.
    n_jobs : int, optional
        Threads to use. By default, every core that the process may use.

    Examples
    --------
    >>> log = {"at": ["2025-03-01", "2025-03-02", "2025-03-03"], "card": [7, 7, 7], "y": [1, 0, 0]}
    >>> history = History("at", by="card", label_delay="2D")
    >>> history.fit_transform(log, "y")["card_last_label"]
    [nan, nan, 1.0]
    >>> history.update({"at": "2025-03-04", "card": 7})["card_count_1D"]
    0.875
    """

    def __init__(
        self,
        time: str | int,
        by: Any,
        values: Any = None,
        *,
        label_delay: Any,
        half_lives: Any = None,
        pos_label: Any = None,
        max_lateness: Any = None,
        max_gap: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.time = time
        self.by = by
        self.values = values
        self.label_delay = label_delay
        self.half_lives = half_lives
        self.pos_label = pos_label
        self.max_lateness = max_lateness
        self.max_gap = max_gap
        self.n_jobs = n_jobs
        self._lock = threading.Lock()
        self._state: State | None = None
        self._known_limits: tuple[Settings, Any, Limits] | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Forget everything, and remember a log.

        Parameters
        ----------
        X : table, records, Dask collection or path
            The log, in any order.
        y : labels, or the name of their column, optional
            A missing label is one that is not yet known.

        Returns
        -------
        History
            Itself.
        """
        self._run(Call.FIT, X, y, is_anew=True)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, out: Out = None) -> Any:
        """Forget everything, remember a log, and give each of its rows its own past.

        Parameters
        ----------
        X, y
            As in `fit`.
        out : path, optional
            For a log on disk, a new Parquet file or folder for the result.

        Returns
        -------
        table
            X with more columns, in its own type and order. For a path, that is `out`.
        """
        result = self._run(Call.UPDATE, X, y, out, is_anew=True)
        if y is None and self.label_delay is not None:
            warn_user("Without y, every rate of events is 0. Pass y, or else label_delay=None.")
        return self._as_configured(result)

    def update(self, X: Any, y: Any = None, *, out: Out = None) -> Any:
        """Give later rows their columns, and remember them. A refused call changes nothing.

        Parameters
        ----------
        X : record, table, Dask collection or path
            Rows that follow those so far, in any order.
        y : labels, or the name of their column, optional
            Any that are known already. Rows see them only once they are `label_delay` old.
        out : path, optional
            As in `fit_transform`.

        Returns
        -------
        record or table
            As in `fit_transform`.

        Raises
        ------
        ValueError
            If a batch is fed twice, if a row is too late, or if the history's rows or labels have
            fallen far behind.
        """
        return self._run(Call.UPDATE, X, y, out)

    def transform(self, X: Any, y: Any = None, *, out: Out = None) -> Any:
        """Give what `update` would, without remembering anything.

        Parameters
        ----------
        X, y, out
            As in `update`.

        Returns
        -------
        record or table
            As in `update`.
        """
        self._fitted()
        return self._as_configured(self._run(Call.TRANSFORM, X, y, out))

    def add_labels(self, X: Any, y: Any) -> Self:
        """Take the labels of rows that came without them, whenever they arrive and in any order.

        Parameters
        ----------
        X : record, table, Dask collection or path
            The rows. Only their time and their entities are read.
        y : labels, or the name of their column
            Of both classes, and each row's only once. Missing ones are skipped.

        Returns
        -------
        History
            Itself.
        """
        self._fitted()
        if y is None:
            raise TypeError("add_labels needs y: the labels, or the name of their column.")
        self._run(Call.ADD_LABELS, X, y)
        return self

    def save(self, path: File) -> None:
        """Write the history to one file, with hashes for identifiers. `rareclass.load` opens it.

        Parameters
        ----------
        path : str, path or binary file object
            A path is written atomically, and its folder must exist. A file object is left open.
        """
        check_file(path, "write")
        with self._lock:
            write_history(path, self._fitted(), self.pos_label, self._read_max_gap())

    def get_feature_names_out(self, input_features: Sequence[Any] | None = None) -> Array:
        """The names of the columns that a transformed table has.

        Parameters
        ----------
        input_features : list of str, optional
            The table's own. By default, those of the first rows that the history was given.

        Returns
        -------
        array of str
            The table's own, and then the new ones.
        """
        state = self._fitted()
        own = state.input_labels if input_features is None else input_features
        names = [f"x{each}" if isinstance(each, int) else str(each) for each in own]
        return np.array([*names, *state.settings.column_names], object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the library of the tables that `transform` and `fit_transform` give.

        Parameters
        ----------
        transform : "default", "pandas" or "polars", optional
            As in scikit-learn. It applies to frames and NumPy arrays in the host's memory.

        Returns
        -------
        History
            Itself.
        """
        if transform is not None:
            check_choice("transform", transform, ("default", "pandas", "polars"))
            self._sklearn_output_config = {"transform": transform}  # which `clone` keeps
        return self

    @property
    def columns_(self) -> list[str]:
        """The names of the columns that it adds."""
        return list(self._fitted().settings.column_names)

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return super().__getstate__() | {"_state": copy.copy(self._state), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_lock": threading.Lock()})

    def _as_configured(self, result: Any) -> Any:
        if isinstance(result, dict):
            return result
        own = getattr(self, "_sklearn_output_config", {})
        library = own.get("transform") or get_config()["transform_output"]
        if library == "default" or is_on_gpu(result):
            return result
        if isinstance(result, np.ndarray) and result.ndim == 2:
            names = self.get_feature_names_out().tolist()
            return nw.from_numpy(result, names, backend=library).to_native()
        frame = nw.from_native(result, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            return result
        return frame.to_pandas() if library == "pandas" else frame.to_polars()

    def _fitted(self) -> State:
        if self._state is None:
            raise NotFittedError("This History has no rows yet. Call fit or update first.")
        return self._state

    def _run(self, call: Call, X: Any, y: Any, out: Out = None, is_anew: bool = False) -> Any:
        with self._lock:
            state = self._new_state() if is_anew or self._state is None else self._state
            state.check_is_whole()
            if y is not None:
                state.settings.check_takes(y)
            result = self._feed(state, call, self._limits(state.settings), X, y, out)
            self._state = state
            return result

    def _feed(self, state: State, call: Call, limits: Limits, X: Any, y: Any, out: Out) -> Any:
        if is_streamed(X):
            from rareclass._history.from_files import feed_files

            return feed_files(state, call, limits, X, y, out, self.n_jobs)
        if out is not None:
            raise TypeError("out is for a log on disk. Write this result with its own library.")
        if type(X) is dict and (record := feed_record(state, call, limits, X, y)) is not None:
            return record
        if is_dask(X) or is_dask(y):
            from rareclass._history.on_dask import feed_dask

            return feed_dask(state, call, limits, X, y, self.n_jobs)
        return feed_table(state, call, limits, X, y, self.n_jobs)

    def _new_state(self) -> State:
        event = None if self.pos_label is None else label_name(self.pos_label)
        return State.restored(Settings.read(self.get_params()), Ledger(classes=Classes(event)))

    def _limits(self, settings: Settings) -> Limits:
        known = self._known_limits
        if known is None or known[0] is not settings or known[1] is not self.max_gap:
            known = settings, self.max_gap, Limits(settings, self._read_max_gap())
            self._known_limits = known
        return known[2]

    def _read_max_gap(self) -> TimeLength | None:
        return None if self.max_gap is None else TimeLength.read(self.max_gap, "max_gap")
