"""Time and peak memory of a default fit, score and sweep, as the rows grow tenfold. Linux only."""

import ctypes
import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
from common import parse, print_header, print_row, synthetic, timed

import rareclass as rc


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(n_rows, container, threads):
    model = rc.RareClassEnsemble(random_state=0, n_jobs=threads, verbose=False)
    model.fit(*synthetic(1000, prevalence=0.05))  # loads the libraries
    X, y = synthetic(n_rows, prevalence=0.001)
    size = X.nbytes / 2**20
    if container == "pandas":
        X = pd.DataFrame(X).add_prefix("x")

    ctypes.CDLL(None).malloc_trim(0)  # so that freed memory cannot hide what the fit takes
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    fit, _ = timed(lambda: model.fit(X, y))
    peak_in_fit = megabytes("VmHWM")
    score, output = timed(lambda: model.predict_proba(X))
    sweep, _ = timed(lambda: rc.sweep(y, output[:, 1], n_jobs=threads).best())
    extra = max(peak_in_fit, megabytes("VmHWM") - output.nbytes / 2**20) - before
    seconds = (f"{value:.2f}" for value in (fit, score, sweep, fit + score + sweep))
    return *seconds, f"{extra:,.0f} MiB", f"{extra / size:.0%}"


def main():
    args = parse(__doc__, rows=3_000_000)
    print_header("Rows", "Fit, s", "Score, s", "Sweep, s", "Total, s", "Extra memory", "Of input")
    for n_rows, container in (args.rows, "NumPy"), (args.rows, "pandas"), (10 * args.rows, "NumPy"):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            cells = fresh.submit(measure, n_rows, container, args.threads).result()
        print_row(f"{n_rows:,}, {container}", *cells)


if __name__ == "__main__":
    main()
