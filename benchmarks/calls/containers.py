"""The forms in which users hold rows, and the quickest way from each to what the peers take.

The peers take a matrix of numbers, with codes in place of text. Making it is "reading" the input.
"""

import json
import math
from datetime import datetime
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq
import scipy.sparse

LABEL = "label"  # the column of a file that has y
_FILE_ROWS = 500_000
_CHUNK_ROWS = 1 << 17  # as Arrow reads them from files
_MAX_PYTHON_OBJECTS = 2_000_000


class Container:
    """By default, a NumPy array."""

    name = "numpy"
    needs = "numpy"
    kinds = ("numeric", "vector")
    most_cells = math.inf

    def is_installed(self):
        return find_spec(self.needs) is not None

    def table(self, table, folder):
        return arrow_matrix(table.X, table.levels, np.result_type(*numpy_types(table.X)))

    def vector(self, values):
        return values

    def labels(self, X, table):
        return self.vector(table.y)

    def table_reader(self, table):
        """A function from this form of the table to a matrix."""
        return np.asarray

    def read_vector(self, values):
        return np.asarray(values)

    def finish(self, result):
        """Wait for a lazy result."""
        return result


def numpy_types(X):
    return [each.to_pandas_dtype() for each in X.schema.types]


def arrow_matrix(X, levels, dtype=np.float32):
    def numbers(name, column):
        if pa.types.is_dictionary(column.type):
            return pa.chunked_array([chunk.indices for chunk in column.chunks])
        if name in levels:
            return pc.index_in(column, levels[name])
        return column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column

    columns = map(numbers, X.column_names, X.columns)
    matrix = np.empty(X.shape, dtype)
    for position, column in enumerate(columns):
        matrix[:, position] = column.to_numpy()
    return matrix


class Sparse(Container):
    name = "sparse"
    kinds = ("numeric",)
    most_cells = 100_000_000

    def table(self, table, folder):
        return scipy.sparse.csr_array(super().table(table, folder))

    def table_reader(self, table):
        return scipy.sparse.csr_array.toarray


class Lists(Container):
    name = "list"
    most_cells = _MAX_PYTHON_OBJECTS

    def table(self, table, folder):
        return super().table(table, folder).tolist()

    def vector(self, values):
        return values.tolist()


class Records(Container):
    """What `json.loads` gives: a dict for one row, and a list of them for more."""

    name = "records"
    kinds = ("numeric", "mixed")
    most_cells = _MAX_PYTHON_OBJECTS

    def table(self, table, folder):
        records = json.loads(table.X.to_pandas().to_json(orient="records", date_format="iso"))
        return records[0] if len(records) == 1 else records

    def table_reader(self, table):
        readers = dict.fromkeys(table.X.column_names, lambda value: value)
        for name, levels in table.levels.items():
            readers[name] = {level: code for code, level in enumerate(levels.to_pylist())}.get
        if "time" in readers:
            readers["time"] = lambda text: datetime.fromisoformat(text).timestamp()

        def read(records):
            records = [records] if isinstance(records, dict) else records
            rows = [[number(row[name]) for name, number in readers.items()] for row in records]
            return np.array(rows, np.float32)

        return read


class Pandas(Container):
    name = "pandas"
    kinds = ("numeric", "mixed", "vector")

    def table(self, table, folder):
        return Arrow().table(table, folder).to_pandas()

    def vector(self, values):
        return pd.Series(values)

    def table_reader(self, table):
        if not table.levels:
            return lambda X: X.to_numpy(np.float32)
        indexes = {name: pd.Index(levels.to_pandas()) for name, levels in table.levels.items()}

        def numbers(name, column):
            if isinstance(column.dtype, pd.CategoricalDtype):
                return column.array.codes
            if name in indexes:
                return indexes[name].get_indexer(column)
            return column.to_numpy().view(np.int64) if name == "time" else column.to_numpy()

        return lambda X: np.array([numbers(*item) for item in X.items()], np.float32).T


class Polars(Pandas):
    name = needs = "polars"

    def table(self, table, folder):
        import polars as pl

        return pl.from_arrow(table.X)

    def vector(self, values):
        import polars as pl

        return pl.Series(values)

    def table_reader(self, table):
        import polars as pl

        if not table.levels:
            return pl.DataFrame.to_numpy
        enums = [pl.col(name).cast(pl.Enum(pl.Series(own))) for name, own in table.levels.items()]
        numbers = pl.all().to_physical().cast(pl.Float32)
        return lambda X: X.with_columns(enums).select(numbers).to_numpy()


class Arrow(Pandas):
    name = "arrow"

    def table(self, table, folder):
        return pa.Table.from_batches(table.X.to_batches(_CHUNK_ROWS))

    def vector(self, values):
        return pa.chunked_array([values])

    def table_reader(self, table):
        return lambda X: arrow_matrix(X, table.levels)


class Parquet(Container):
    """The path of a folder."""

    name = "parquet"
    kinds = ("numeric", "mixed")

    def table(self, table, folder):
        if not any(folder.iterdir()):
            rows = table.X.append_column(LABEL, pa.array(table.y))
            for number, start in enumerate(range(0, len(rows), _FILE_ROWS)):
                pq.write_table(rows.slice(start, _FILE_ROWS), folder / f"{number:05}.parquet")
        return str(folder)

    def labels(self, X, table):
        return LABEL

    def table_reader(self, table):
        names = table.X.column_names
        return lambda path: arrow_matrix(pq.read_table(path, columns=names), table.levels)


class Dataset(Parquet):
    name = "dataset"

    def table(self, table, folder):
        return pyarrow.dataset.dataset(super().table(table, folder))

    def table_reader(self, table):
        return lambda dataset: arrow_matrix(dataset.to_table(table.X.column_names), table.levels)


class LazyFrame(Parquet):
    name = "lazyframe"
    needs = "polars"

    def table(self, table, folder):
        import polars as pl

        return pl.scan_parquet(super().table(table, folder))

    def table_reader(self, table):
        read = Polars().table_reader(table)
        return lambda frame: read(frame.drop(LABEL).collect())


class Dask(Parquet):
    """A frame of Parquet files, or an array for a vector, on Dask's threads."""

    name = needs = "dask"
    kinds = ("numeric", "mixed", "vector")

    def table(self, table, folder):
        import dask.dataframe as dd

        return dd.read_parquet(super().table(table, folder))

    def vector(self, values):
        import dask.array as da

        return da.from_array(values, _FILE_ROWS, name=False)

    def labels(self, X, table):
        return self.vector(table.y) if X is None else LABEL

    def table_reader(self, table):
        read = Pandas().table_reader(table)
        return lambda frame: read(frame[table.X.column_names].compute())

    def finish(self, result):
        return result.compute() if hasattr(result, "compute") else result


class CuPy(Container):
    """The peers run on the CPU, so their reading brings the rows to the host."""

    name = needs = "cupy"

    def is_installed(self):
        if not super().is_installed():
            return False
        import cupy

        try:
            return cupy.cuda.runtime.getDeviceCount() > 0
        except cupy.cuda.runtime.CUDARuntimeError:
            return False

    def table(self, table, folder):
        return self.vector(super().table(table, folder))

    def vector(self, values):
        import cupy

        is_time = values.dtype.kind == "M"  # which CuPy lacks
        return values if is_time else cupy.asarray(values)

    def table_reader(self, table):
        return self.read_vector

    def read_vector(self, values):
        return values if isinstance(values, np.ndarray) else values.get()

    def finish(self, result):
        import cupy

        cupy.cuda.Device().synchronize()
        return result


class CuDF(CuPy):
    name = needs = "cudf"
    kinds = ("numeric", "mixed", "vector")

    def table(self, table, folder):
        import cudf

        return cudf.DataFrame(table.X.to_pandas())

    def vector(self, values):
        import cudf

        return cudf.Series(values)

    def table_reader(self, table):
        read = Pandas().table_reader(table)
        return lambda X: read(X.to_pandas())

    def read_vector(self, values):
        return values.to_pandas().to_numpy()


def _named(*containers):
    return {container.name: container for container in containers}


FRAMES = _named(Pandas(), Polars(), Arrow(), CuDF())
IN_MEMORY = _named(Container(), Sparse(), Lists(), CuPy()) | FRAMES
WITH_RECORDS = IN_MEMORY | _named(Records())
WITH_DASK = IN_MEMORY | _named(Dask())
SOURCES = WITH_DASK | _named(Parquet(), Dataset(), LazyFrame())
ALL = SOURCES | WITH_RECORDS
ONE = _named(Pandas())  # for a call that takes no rows, and only needs something made from them
