"""Rare-class classification with downsampled ensembles and exact cutoffs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rareclass import sampling as sampling  # noqa: I001, which would give each name a line
    from rareclass._calibration.calibrator import (
        Calibrator as Calibrator,
        adjust_prevalence as adjust_prevalence,
    )
    from rareclass._calibration.reliability import (
        Reliability as Reliability,
        brier_score as brier_score,
        log_loss as log_loss,
        reliability as reliability,
    )
    from rareclass._backtest.replay import backtest as backtest
    from rareclass._backtest.result import Backtest as Backtest
    from rareclass._evaluation.entities import Entities as Entities
    from rareclass._evaluation.money import Money as Money
    from rareclass._costs.costs import Costs as Costs
    from rareclass._ensemble import RareClassEnsemble as RareClassEnsemble
    from rareclass._history import History as History
    from rareclass._loading import load as load
    from rareclass._evaluation.breakdown import Breakdown as Breakdown
    from rareclass._evaluation.evaluate import evaluate as evaluate
    from rareclass._evaluation.experiments import (
        compare as compare,
        cross_validate as cross_validate,
    )
    from rareclass._evaluation.report import Report as Report
    from rareclass._evaluation.results import Difference as Difference, Experiment as Experiment
    from rareclass._evaluation.rounds_curve import (
        RoundsCurve as RoundsCurve,
        rounds_curve as rounds_curve,
    )
    from rareclass._files.archive import ModelFileError as ModelFileError
    from rareclass._inspection.explain import (
        Explanation as Explanation,
        Importance as Importance,
        Reason as Reason,
    )
    from rareclass._inspection.findings import Drift as Drift, Finding as Finding
    from rareclass._model.plan import Plan as Plan
    from rareclass._model.round import Round as Round
    from rareclass._selection.splitters import (
        GroupSplit as GroupSplit,
        TimeSplit as TimeSplit,
        holdout as holdout,
    )
    from rareclass._sweep.bands import Bands as Bands
    from rareclass._sweep.bootstrap import Bootstrap as Bootstrap, Interval as Interval
    from rareclass._sweep.curve import Sweep as Sweep
    from rareclass._sweep.functions import confusion as confusion, sweep as sweep
    from rareclass._sweep.objective import (
        Objective as Objective,
        UnreachableError as UnreachableError,
    )
    from rareclass._sweep.point import OperatingPoint as OperatingPoint
    from rareclass._sweep.top import top_alerts as top_alerts
    from rareclass._sweep.workload import Workload as Workload
    from rareclass._versions import show_versions as show_versions

    __version__: str

# Each is imported on first use, so a program pays only for the parts that it calls.
_NAMES_BY_MODULE = {
    "_backtest.replay": ["backtest"],
    "_backtest.result": ["Backtest"],
    "_calibration.calibrator": ["Calibrator", "adjust_prevalence"],
    "_calibration.reliability": ["Reliability", "brier_score", "log_loss", "reliability"],
    "_costs.costs": ["Costs"],
    "_ensemble": ["RareClassEnsemble"],
    "_evaluation.breakdown": ["Breakdown"],
    "_evaluation.entities": ["Entities"],
    "_evaluation.evaluate": ["evaluate"],
    "_evaluation.experiments": ["compare", "cross_validate"],
    "_evaluation.money": ["Money"],
    "_evaluation.report": ["Report"],
    "_evaluation.results": ["Difference", "Experiment"],
    "_evaluation.rounds_curve": ["RoundsCurve", "rounds_curve"],
    "_files.archive": ["ModelFileError"],
    "_history": ["History"],
    "_inspection.explain": ["Explanation", "Importance", "Reason"],
    "_inspection.findings": ["Drift", "Finding"],
    "_loading": ["load"],
    "_model.plan": ["Plan"],
    "_model.round": ["Round"],
    "_selection.splitters": ["GroupSplit", "TimeSplit", "holdout"],
    "_sweep.bands": ["Bands"],
    "_sweep.bootstrap": ["Bootstrap", "Interval"],
    "_sweep.curve": ["Sweep"],
    "_sweep.functions": ["confusion", "sweep"],
    "_sweep.objective": ["Objective", "UnreachableError"],
    "_sweep.point": ["OperatingPoint"],
    "_sweep.top": ["top_alerts"],
    "_sweep.workload": ["Workload"],
    "_versions": ["show_versions"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

if not TYPE_CHECKING:  # which would then take any misspelt name for a valid one
    __all__ = sorted([*_MODULE_OF, "sampling"])

    def __getattr__(name: str) -> Any:
        if name == "sampling":
            return import_module(".sampling", __name__)
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(f".{_MODULE_OF[name]}", __name__)
        return globals().setdefault(name, getattr(module, name))

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
