"""Fit and score Parquet files that are larger than the memory used, beside reading them alone.

Each measurement has a process of its own, so that its peak memory is its own too.
"""

import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.dataset as ds
from common import parse, print_header, print_row, synthetic, timed

import rareclass as rc

FILE_ROWS = 250_000
PREVALENCE = 0.0001


def files_in(folder, n_rows):
    """They are written, unless the folder has them from an earlier run."""
    paths = [folder / f"{number:05}.parquet" for number in range(n_rows // FILE_ROWS)]
    for number, path in enumerate(paths):
        if not path.exists():
            X, y = synthetic(FILE_ROWS, PREVALENCE, seed=number)
            frame = pd.DataFrame(X).add_prefix("x").assign(y=y.astype(np.int8))
            frame.to_parquet(path, compression=None, use_dictionary=False)
    return paths


def read(files):
    def count_rows():
        return sum(fragment.to_table().num_rows for fragment in ds.dataset(files).get_fragments())

    return timed(count_rows)[0]


def fit_and_score(files, settings):
    dataset = ds.dataset(files)
    model = rc.RareClassEnsemble("native", random_state=0, verbose=False, **settings)
    fit, _ = timed(lambda: model.fit(dataset, "y"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    score, flags = timed(lambda: model.predict(dataset))
    assert len(flags) == model.validation_.tp[-1] + model.validation_.fp[-1]
    return fit, score, peak


def alone(work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main():
    args = parse(__doc__, rows=100_000_000, folder="")
    with tempfile.TemporaryDirectory() as scratch:
        files = list(map(str, files_in(Path(args.folder or scratch), args.rows)))
        print_header("Rows", "pyarrow reads, s", "Sampler", "Fit, s", "Peak of the fit", "Score, s")
        for some in files[: len(files) // 10], files:
            reading = f"{len(some) * FILE_ROWS:,}", f"{alone(read, some):.1f}"
            for sampler in "auto", "uniform":
                fit, score, peak = alone(fit_and_score, some, {"sampler": sampler})
                print_row(*reading, sampler, f"{fit:.1f}", f"{peak:,.0f} MiB", f"{score:.1f}")


if __name__ == "__main__":
    main()
