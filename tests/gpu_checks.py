"""pytest plugins that let the GPU cases run on a bare machine, and check that enough of them do."""

import re
from unittest import mock

import pytest

from rareclass._backend import cuda_launch

# A case is about a package if its id, which holds its file, name and parameters, matches.
ABOUT = {
    "xgboost": "xgb",
    "polars": "polars",
    "dask": "dask",
    "distributed": "dask",
    "lightgbm": "lightgbm|lgbm",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "cudf": "cudf",
    "cuml": r"cuml|\[.*\b(logistic|forest|tree)\b",  # the learners that use it
}
OPTIONAL = (*ABOUT, "imblearn", "matplotlib", "shap", "skops", "duckdb", "deltalake")
MIN_SHARE = 0.9


class SkipWithoutPackage:
    """A GPU machine may lack some packages, and so may a run of --core. Such cases are skipped."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if call.excinfo and (item.get_closest_marker("gpu") or item.config.option.core):
            missing = _missing_package(call.excinfo.value)
            if missing in OPTIONAL:
                report.outcome = "skipped"
                report.longrepr = (str(item.path), item.location[1] + 1, f"needs {missing}")
        return report


def _missing_package(error):
    """`pytest.warns` and `pytest.raises` put their own failure in the import error's place."""
    while error and not isinstance(error, ModuleNotFoundError):
        error = error.__cause__ or error.__context__
    return error and error.name


class FailuresAtOnce:
    """Prints a GPU case's failure when it happens, since the machine may go before the summary."""

    def __init__(self, config):
        self._config = config

    def pytest_runtest_logreport(self, report):
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal and report.failed and "gpu" in report.keywords:
            crash = getattr(report.longrepr, "reprcrash", report.longrepr)
            terminal.write_line(f"\nFAILED {report.nodeid}\n{crash}")


class _SessionCheck:
    """Fails the session unless `verdict`, which gives (passed, lines to print), says otherwise."""

    def pytest_sessionfinish(self, session):
        if hasattr(session.config, "workerinput"):  # an xdist worker sees only some of the cases
            return
        passed, self._lines = self.verdict(session.config)
        if not passed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        for line in getattr(self, "_lines", ()):
            terminalreporter.write_line(line)


class MostCasesRun(_SessionCheck):
    """Nine in ten cases must run, leaving aside those that are about a missing package."""

    def __init__(self):
        self._n_run = 0
        self._n_excused = 0
        self._skipped = []
        self._skipped_files = set()

    def pytest_collectreport(self, report):
        if report.skipped and not _is_excused(report):
            self._skipped_files.add(report.nodeid)

    def pytest_runtest_logreport(self, report):
        if not report.skipped or hasattr(report, "wasxfail"):
            if report.when == "call":
                self._n_run += 1
        elif _is_excused(report):
            self._n_excused += 1
        else:
            self._skipped.append(report.nodeid)

    def verdict(self, config):
        # The cases of a file that skips as a whole are never collected, and so cannot be counted.
        hidden = [
            name
            for name in sorted(self._skipped_files)
            if "mark.devices" in (config.rootpath / name).read_text(encoding="utf-8")
        ]
        n_cases = self._n_run + len(self._skipped)
        is_enough = self._n_run >= MIN_SHARE * n_cases > 0
        lines = [
            f"{self._n_run} of {n_cases} GPU cases ran, and {MIN_SHARE:.0%} must. "
            f"Another {self._n_excused} are about a missing package."
        ]
        lines += [f"Skipped with all its GPU cases: {name}" for name in hidden]
        if not is_enough:
            lines += [f"Skipped: {name}" for name in self._skipped]
        return is_enough and not hidden, lines


def _is_excused(report):
    _, _, reason = report.longrepr
    return any(
        package in reason and re.search(pattern, report.nodeid, re.IGNORECASE)
        for package, pattern in ABOUT.items()
    )


class EveryKernelRuns(_SessionCheck):
    """Keeps the cases marked `sanitized`, which must launch every kernel. Use one process."""

    def __init__(self):
        self._launched = set()

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if item.get_closest_marker("sanitized")]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        with mock.patch.object(cuda_launch, "_function", wraps=cuda_launch._function) as spy:
            result = yield
        self._launched |= {call.args[-1] for call in spy.call_args_list}
        return result

    def verdict(self, config):
        kernels = cuda_launch.kernel_names()
        if missed := [name for name in kernels if name not in self._launched]:
            return False, [f"No passing case marked `sanitized` launched {', '.join(missed)}."]
        return True, [f"All {len(kernels)} kernels were launched."]
