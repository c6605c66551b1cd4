"""The checks that guard a run on a GPU can fail."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gpu_checks
from rareclass._backend.cuda_launch import kernel_names

ROOT = Path(__file__).parents[2]

HEADER = """
import pytest

pytestmark = pytest.mark.gpu

def need(name):
    raise ModuleNotFoundError(name=name)

@pytest.mark.parametrize("number", range(9))
def test_runs(number):
    pass
"""
ONE_SKIP = "def test_fit(): need('xgboost')\n"


@pytest.fixture
def run(pytester):
    def run(*plugins, **files):
        pytester.makeini("[pytest]\nmarkers =\n gpu\n sanitized")
        pytester.makepyfile(**files)
        return pytester.runpytest_inprocess(plugins=[gpu_checks.SkipWithoutPackage(), *plugins])

    return run


def test_a_missing_package_skips_a_case_even_behind_another_failure(run):
    cases = """
def test_warns():
    with pytest.warns(UserWarning):
        need("xgboost")

def test_a_package_that_is_not_optional():
    need("numpy")
"""
    run(test_cases=HEADER + cases).assert_outcomes(passed=9, skipped=1, failed=1)


@pytest.mark.parametrize(
    ("cases", "passes"),
    [
        (ONE_SKIP, True),
        (ONE_SKIP + "def test_score(): need('xgboost')", False),
        (ONE_SKIP + "def test_xgboost_rounds(): need('xgboost')", True),
        (ONE_SKIP + "def test_polars_frames(): need('xgboost')", False),
        (ONE_SKIP + "def test_polars_frames(): pytest.importorskip('polars.absent')", True),
    ],
)
def test_nine_in_ten_cases_must_run(run, cases, passes):
    result = run(gpu_checks.MostCasesRun(), test_cases=HEADER + cases)
    assert result.ret == (pytest.ExitCode.OK if passes else pytest.ExitCode.TESTS_FAILED)
    result.stdout.fnmatch_lines([f"9 of {10 if passes else 11} GPU cases ran*"])


@pytest.mark.parametrize(("name", "passes"), [("test_frames", False), ("test_polars", True)])
def test_a_file_may_skip_whole_only_if_it_is_about_the_package(run, name, passes):
    whole = "import pytest\npytest.importorskip('polars.absent')\npytestmark = pytest.mark.devices"
    result = run(gpu_checks.MostCasesRun(), test_cases=HEADER, **{name: whole})
    assert result.ret == (pytest.ExitCode.OK if passes else pytest.ExitCode.TESTS_FAILED)


def test_a_selection_that_misses_a_kernel_fails(run):
    cases = """
import emulator, rareclass as rc

@pytest.mark.sanitized
def test_sweep(monkeypatch):
    emulator.install(monkeypatch)
    rc.sweep([0, 1], [0.1, 0.9], device="cuda")
"""
    result = run(gpu_checks.EveryKernelRuns(), test_cases=HEADER + cases)
    result.assert_outcomes(passed=1)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    (line,) = [line for line in result.outlines if line.startswith("No passing case")]
    assert "find_splits" in line
    assert "count_negatives" in set(kernel_names()) - set(line.replace(",", "").split())


def test_the_emulators_log_can_be_read_where_it_was_never_installed():
    """As on a real GPU. The rehearsal cannot tell, since it installs the emulator."""
    code = "from emulator import machine; assert machine.log.downloads == []"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "tests", check=True)


STAND_IN_FOR_PYTHON = """#!/usr/bin/env bash
echo "ran $*"
case "$*" in
    *"gpu-job --estimator native") exit 1 ;;
    *gpu-kernels*) exec sleep 60 ;;
esac
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the script is for Linux")
def test_a_step_that_fails_or_hangs_does_not_stop_the_next(tmp_path):
    python = tmp_path / "python"
    python.write_text(STAND_IN_FOR_PYTHON)
    python.chmod(0o755)
    (tmp_path / "rows").write_text("PAR1")
    settings = {"PYTHON": str(python), "LIMIT": "2", "STEPS": "job cudf kernels tests benchmarks"}
    command = [ROOT / "scripts/gpu-check", "rows"]
    result = subprocess.run(command, cwd=tmp_path, env=os.environ | settings, capture_output=True)

    assert result.returncode == 1
    assert (tmp_path / "rows").read_text() == "PAR1"
    report = (tmp_path / "gpu-report.txt").read_text()
    marks = ["native\n", "Failed", "cudf --data .*/rows", "gpu-cudf", "gpu-kernels", "Out of time"]
    marks += ["pytest", "gpu-speed"]
    assert re.search(".*".join(marks), report, re.DOTALL)
    assert report.endswith("Not passed: Main job on the wines, estimator=native; Kernels\n")
