"""Calls that take no rows: on a fitted model, on a result, and the import itself.

Those that no other library has stand beside pickling their object, which reads all of it once.
"""

import contextlib
import io
import pickle
import subprocess
import sys
from copy import copy
from functools import partial
from operator import methodcaller

import numpy as np
import pandas as pd
import sklearn
from sklearn.calibration import CalibrationDisplay
from sklearn.metrics import ConfusionMatrixDisplay, PrecisionRecallDisplay

import rareclass as rc
from benchmarks.calls.call import Call, of, with_each_booster
from benchmarks.calls.containers import ONE
from benchmarks.calls.of_splits import replayed, two_models

_ROWS = 100_000
_without_rows = partial(
    Call, takes=ONE, kinds=("mixed",), reads=(), least_rows=_ROWS, most_rows=_ROWS
)
_COUNTS = ("thresholds", "tp", "fp", "fn", "tn")
_COSTS = rc.Costs(fp=5, fn=100)
_ACTIONS = {"pass": (0, 100), "review": (2, 12), "decline": (20, 0)}


def methods(kind, make, peers=None, **arguments):
    """A call of each named method, on what `make` makes of the inputs."""

    def prepare(method, given):
        call = methodcaller(method, *arguments[method])
        subject = given.kept(make)
        return partial(drawn, call, subject) if method == "plot" else partial(call, subject)

    for method in arguments:
        yield _without_rows(
            f"{kind}.{method}",
            partial(prepare, method),
            (peers or {}).get(method, {}),
            floor=lambda given: partial(pickle.dumps, given.kept(make)),
        )


def drawn(plot, *arguments):
    """Draw as far as the pixels, since matplotlib puts most of its work off until then."""
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    plot(*arguments)
    pyplot.gcf().canvas.draw()
    pyplot.close("all")


def display(make):
    return {"scikit-learn": lambda given: partial(drawn, make(given).plot)}


def precision_recall_display(given):
    counts = rc.sweep(given.y, given.score)
    return PrecisionRecallDisplay(counts.metric("precision"), counts.metric("recall"))


def calibration_display(given):
    table = rc.reliability(given.y, given.score)
    return CalibrationDisplay(table.observed, table.predicted, given.score)


def sweep_frame(given):
    counts = rc.sweep(given.y, given.score)
    return partial(pd.DataFrame, {name: getattr(counts, name) for name in _COUNTS})


def report(given):
    budget = rc.Objective("recall", max_alerts=5, per="1d")
    model = copy(given.model).set_threshold(budget, given.X, given.y, time="time")
    return rc.evaluate(model, given.X, given.y, by="text", time="time", freq="1mo")


def experiment(given):
    return rc.compare(two_models(), given.X, given.y, 3, random_state=0, verbose=False)


def saved(model):
    model.save(file := io.BytesIO())
    return file.getvalue()


def booster_saving(name, given):
    return partial(pickle.dumps, given.booster(name))


def booster_loading(name, given):
    return partial(pickle.loads, pickle.dumps(given.booster(name)))


def in_new_python(statement):
    return lambda given: partial(subprocess.run, [sys.executable, "-c", statement], check=True)


def quietly(work):
    with contextlib.redirect_stdout(io.StringIO()):
        work()


def loading(given):
    contents = saved(given.model)
    return lambda: rc.load(io.BytesIO(contents))


def model_pickling(given):
    return partial(pickle.dumps, given.model)


CALLS = [
    _without_rows("import", in_new_python("import rareclass"), floor=in_new_python("pass")),
    _without_rows(
        "import, and use the ensemble",
        in_new_python("from rareclass import RareClassEnsemble"),
        floor=in_new_python("import sklearn.base"),
    ),
    _without_rows(
        "RareClassEnsemble.save", of(lambda g: saved(g.model)), with_each_booster(booster_saving)
    ),
    _without_rows("load", loading, with_each_booster(booster_loading)),
    _without_rows(
        "RareClassEnsemble.to_onnx",
        of(lambda g: g.model.to_onnx(io.BytesIO())),
        floor=model_pickling,
    ),
    _without_rows(
        "Report.save_html",
        lambda g: partial(g.kept(report).save_html, g.folder.parent / "report.html"),
        floor=lambda g: partial(pickle.dumps, g.kept(report)),
    ),
    _without_rows(
        "show_versions",
        of(lambda g: quietly(rc.show_versions)),
        {"scikit-learn": of(lambda g: quietly(sklearn.show_versions))},
    ),
    *methods(
        "RareClassEnsemble",
        lambda g: copy(g.model),
        importance=(),
        adjust_prevalence=(0.01,),
        set_bands=(rc.Bands([0.01, 0.2]),),
        get_params=(),
        set_params=(),
    ),
    *methods("Round", lambda g: g.model.estimators_[0], to_xgboost=()),
    *methods("Plan", lambda g: g.model.plan_, to_dict=()),
    *methods("Importance", lambda g: g.model.importance(), to_frame=()),
    *methods(
        "Explanation", lambda g: g.model.explain(g.X[:1000]), reasons=(), to_frame=(), to_shap=()
    ),
    *methods("Drift", lambda g: g.model.drift(g.X, time="time", freq="1mo"), to_frame=(), plot=()),
    *methods(
        "Sweep",
        lambda g: rc.sweep(g.y, g.score),
        {"plot": display(precision_recall_display), "to_frame": {"pandas": sweep_frame}},
        best=(),
        metric=("f1",),
        point=(1,),
        with_costs=(_COSTS,),
        to_host=(),
        to_frame=(),
        plot=("precision_recall",),
    ),
    *methods(
        "OperatingPoint",
        lambda g: rc.confusion(g.y, g.score, 0.02),
        {"plot": display(lambda g: ConfusionMatrixDisplay(np.array([[9000, 80], [30, 70]])))},
        metric=("f1",),
        plot=(),
    ),
    *methods(
        "Bootstrap", lambda g: rc.sweep(g.y, g.score).bootstrap(), metric=("f1",), to_frame=()
    ),
    *methods(
        "Reliability",
        lambda g: rc.reliability(g.y, g.score),
        {"plot": display(calibration_display)},
        to_frame=(),
        plot=(),
    ),
    *methods("Backtest", replayed, plot=()),
    *methods("Report", report, to_dict=(), to_html=()),
    *methods("Breakdown", lambda g: g.kept(report).segments, to_frame=(), plot=()),
    *methods("Workload", lambda g: g.kept(report).workload, to_frame=(), plot=()),
    *methods("RoundsCurve", lambda g: rc.rounds_curve(g.model, g.X, g.y), to_frame=(), plot=()),
    *methods(
        "Experiment", experiment, values=(None, "one round"), differences=(), to_frame=(), plot=()
    ),
    *methods(
        "Costs",
        lambda g: _COSTS,
        counts=(9900, 100),
        from_counts=((9900, 100), (100, 100)),
        from_threshold=(0.1,),
        from_weights=(1, 20),
    ),
    *methods("Bands", lambda g: rc.Bands([0.1]), from_costs=(_ACTIONS,)),
    *methods("TimeSplit", lambda g: rc.TimeSplit("time"), get_n_splits=()),
    *methods("GroupSplit", lambda g: rc.GroupSplit("identifier"), get_n_splits=()),
]
