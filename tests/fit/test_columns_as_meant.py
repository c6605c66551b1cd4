"""Codes that are held as numbers, labels that were left in X, and what the plan says of columns."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.model_selection import KFold

import rareclass as rc
from support import BARE, CPU_ONLY, default, quick, rare

pytestmark = pytest.mark.devices

_rng = np.random.default_rng(0)
N_ROWS = 4000
X = pd.DataFrame(
    {
        "shop": _rng.integers(200, size=N_ROWS),
        "channel": _rng.integers(5, size=N_ROWS),
        "amount": _rng.lognormal(size=N_ROWS),
    }
)
Y = _rng.random(N_ROWS) < 0.01 + 0.5 * (X["shop"].to_numpy() % 17 == 3)
CODES = ["shop", "channel"]


def in_files(frame, folder):
    for number, start in enumerate(range(0, N_ROWS, 1500)):
        frame[start : start + 1500].to_parquet(folder / f"{number}.parquet")
    return folder


@pytest.mark.parametrize("container", ["pandas", "floats", "arrow", "array", "files"])
def test_listed_columns_are_read_as_categorical_ones(container, tmp_path):
    given, listed = {
        "pandas": (X, CODES),
        "floats": (X.astype(float), [0, "channel"]),
        "arrow": (pa.table(X), np.array(CODES)),
        "array": (X.to_numpy(), [0, 1]),
        "files": (in_files(X, tmp_path), CODES),
    }[container]
    typed = X.astype(dict.fromkeys(CODES, "category"))
    expected = default().fit(typed, Y)
    model = default(categorical_features=listed).fit(given, Y)
    assert list(model.plan_.columns.values()) == ["identifier", "category", "number"]
    assert_array_equal(model.mean_score(given), expected.mean_score(typed))


@CPU_ONLY
def test_listed_columns_last_through_a_file_and_score_records():
    model = default(categorical_features="shop").fit(X, Y)
    model.save(file := io.BytesIO())
    loaded = rc.load(io.BytesIO(file.getvalue()))
    assert loaded.categorical_features == "shop"
    assert loaded.plan_ == model.plan_
    assert_array_equal(loaded.mean_score(X[:3].to_dict("records")), model.mean_score(X)[:3])


@CPU_ONLY
def test_what_cannot_be_listed():
    with pytest.raises(ValueError, match="'card', which is no column"):
        default(categorical_features=["card"]).fit(X, Y)
    with pytest.raises(TypeError, match="needs a dense X"):
        default(categorical_features=[0]).fit(csr_array(X.to_numpy()), Y)


@CPU_ONLY
def test_the_plan_says_how_each_column_is_read():
    table = X.assign(
        shop=X["shop"].map("s{}".format),
        serial=[f"t{row}" for row in range(N_ROWS)],
        at=pd.date_range("2025-01-01", periods=N_ROWS, freq="h"),
    )
    lines = str(default().fit(table, Y, time="at").plan_).split("\n\n")[1].splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "Read as identifiers 'shop'",
        "Read as numbers 'channel', 'amount'",
        "Unused 'serial'",
        "Read as times 'at'",
        "Features made 'shop (rate)', 'shop (count)'",
    ]


TEXT = pd.Series(np.where(Y, "fraud", "ok"), name="outcome")


@pytest.mark.parametrize(
    ("column", "y"), [(1.0 * Y, Y), (TEXT, TEXT.array), (TEXT, TEXT == "fraud")]
)
@pytest.mark.parametrize("is_on_disk", [False, True])
def test_a_label_among_the_features_is_refused(column, y, is_on_disk, tmp_path):
    table = X.assign(outcome=column)
    with pytest.raises(ValueError, match=r"It is the label.* y='outcome'"):
        default().fit(in_files(table, tmp_path) if is_on_disk else table, y)


def test_another_column_that_gives_the_label_away_draws_a_warning():
    with pytest.warns(UserWarning, match=r"'refunded' of X .* may be the label"):
        default().fit(X.assign(refunded=7 - 2 * Y), Y)


def test_a_column_that_misses_the_label_in_one_row_is_named_but_kept():
    rule = Y.copy()
    rule[np.flatnonzero(~Y)[-1]] = True
    with pytest.warns(UserWarning, match="'rule' of X is unusual for 100% of the events"):
        assert default().fit(X.assign(rule=rule), Y).validation_.roc_auc > 0.99


@pytest.mark.parametrize("labels", [("ok", "fraud"), (0, 1)])
def test_the_events_probability_whichever_way_the_labels_sort(labels):
    model = default().fit(X, np.array(labels)[Y.astype(int)])
    p = model.event_probability(X)
    assert_array_equal(p, model.predict_proba(X)[:, model.classes_.tolist().index(labels[1])])
    assert_array_equal(p >= model.threshold_, model.predict(X) == labels[1])


def test_the_plan_lists_every_feature():
    model = rc.load(Path(__file__).parents[1] / "fixtures" / "format3.rareclass")
    plan = model.plan_
    made = {"merchant (rate)", "buyer and depot (count)", "paid (hour)", "postcode (rate)"}
    assert {"amount", "price per units for product (against usual)"} < set(plan.features)
    assert made < set(plan.features)
    assert "notes" not in plan.features
    printed = " ".join(str(plan).split())
    assert all(repr(name) in printed for name in plan.features if "(" in name)


@pytest.mark.parametrize(
    ("settings", "arguments", "expected"),
    [
        ({}, {}, "3 folds, in runs of adjacent rows."),
        ({}, {"time": "x0"}, "3 folds, in stretches of time."),
        ({}, {"groups": "group"}, "3 folds, with each group whole."),
        ({"cv": KFold(4)}, {}, "4 folds, as cv gave them."),
        (
            {"cv": rc.TimeSplit("x3", 2)},
            {},
            "2 folds, each tested on later rows than it trains on.",
        ),
        (BARE, {}, "Nothing is cross-fitted."),
    ],
)
def test_the_plan_says_how_the_folds_were_formed(tmp_path, settings, arguments, expected):
    numbers, y = rare()
    table = pd.DataFrame(numbers).add_prefix("x").assign(x0=range(3000), group=np.arange(3000) % 90)
    quick(**settings).fit(table, y, **arguments).save(tmp_path / "model")
    plan = rc.load(tmp_path / "model").plan_
    assert plan.folds.startswith(expected)
    assert expected in str(plan)


def test_the_plan_says_why_the_folds_were_made_again(rng):
    numbers, y = rare()
    twice = rng.permutation(np.arange(3000).repeat(2))
    assert "copies" in default().fit(numbers[twice], y[twice]).plan_.folds
    by_branch = pd.DataFrame(numbers).assign(branch=pd.Categorical(np.arange(3000) // 100))
    assert "sorted by a category" in default().fit(by_branch, y).plan_.folds
