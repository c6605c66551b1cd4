"""Fit and score Parquet files that are larger than the memory used, beside reading them alone.

The files are written to --folder, where a later run finds them; or else to a temporary one.
"""

import resource
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.dataset as ds

import rareclass as rc
from benchmarks.common import in_own_process, synthetic, timed

FILE_ROWS = 250_000
PREVALENCE = 0.0001


def files_in(folder, n_rows):
    """They are written, unless the folder has them from an earlier run."""
    folder.mkdir(parents=True, exist_ok=True)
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
    return {"Fit, s": fit, "Peak of the fit, MiB": peak, "Score, s": score}


def run(rows=40_000_000, folder=""):
    with tempfile.TemporaryDirectory() as scratch:
        files = list(map(str, files_in(Path(folder or scratch), rows)))
        for some in files[: max(1, len(files) // 10)], files:
            reading = {
                "Rows": len(some) * FILE_ROWS,
                "pyarrow reads, s": in_own_process(read, some),
            }
            for sampler in "auto", "uniform":
                times = in_own_process(fit_and_score, some, {"sampler": sampler})
                yield reading | {"Sampler": sampler} | times
