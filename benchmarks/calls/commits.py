"""Time the same calls with two commits, which are built apart from the checkout and take turns.

Both run today's benchmarks, and each case keeps its best time. A call that one commit lacks is
left out. --rows and --only are as in `calls`.
"""

import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

from benchmarks import results

_CASE = ("call", "container", "kind", "rows", "columns")
_NOISE = 1.15  # a smaller ratio of times is not listed


def run(base, head="HEAD", rows="1,1000,1000000", only="", turns=2):
    commits = [results.git("rev-parse", "--verify", f"{name}^{{commit}}") for name in (base, head)]
    best = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        pythons = [_python_with(commit, Path(scratch, str(k))) for k, commit in enumerate(commits)]
        for _ in range(turns):
            for python, times in zip(pythons, best, strict=True):
                for case, seconds in _times(python, rows, only, Path(scratch, "times.jsonl")):
                    times[case] = min(seconds, times.get(case, seconds))
    before, after = best
    for case in filter(before.__contains__, after):
        named = dict(zip(_CASE, case, strict=True))
        times = {"base, ms": 1e3 * before[case], "head, ms": 1e3 * after[case]}
        yield named | times | {"faster by": before[case] / after[case]}


def summary(records):
    """The cases that changed, with the worst first."""
    records = sorted(records, key=lambda record: record["faster by"])
    slower = [record for record in records if record["faster by"] < 1 / _NOISE]
    faster = [record for record in records if record["faster by"] > _NOISE]
    yield from (*slower, *faster)
    yield {"Cases": len(records), "Slower": len(slower), "Faster": len(faster)}


def _python_with(commit, folder):
    """A Python that has this one's libraries, but that commit's rareclass."""
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    libraries = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    source = f"git+{results.ROOT.as_uri()}@{commit}"
    install = "-m", "pip", "install", "--quiet", "--no-deps", "--target", libraries, source
    subprocess.run([sys.executable, *install], check=True)
    (libraries / "shared.pth").write_text(sysconfig.get_path("purelib"))
    return python


def _times(python, rows, only, path):
    path.unlink(missing_ok=True)
    options = "--without-peers", "--rows", rows, "--only", only, "--out", path
    # -E, since a PYTHONPATH could hold another rareclass. A call that fails makes the status 1.
    command = [python, "-E", "-m", "benchmarks", "calls", *options]
    subprocess.run(command, cwd=results.ROOT, stdout=subprocess.DEVNULL, check=False)
    _, records = results.read(path)
    return [(tuple(map(r.get, _CASE)), r["seconds"]) for r in records if "error" not in r]
