"""What the default fit promises of any table. RARECLASS_TABLES=2000 tries that many."""

import io
import os
import traceback
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

import rareclass as rc
from random_tables import noise_columns, random_table
from rareclass._tables.columns import Kind
from support import as_json, crosses_of, onnx_inputs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SEEDS = range(int(os.environ.get("RARECLASS_TABLES", "12")))
MIN_EVENTS = 20  # on each side, to compare rankings by


def fitted(X, y, beside):
    """On the earlier half of the rows; or None if the fit clearly refuses them."""
    earlier = slice(len(y) // 2)
    arguments = {name: values[earlier] for name, values in beside.items()}
    try:
        return rc.RareClassEnsemble(random_state=0).fit(X[earlier], y[earlier], **arguments)
    except (ValueError, TypeError) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        if "rareclass" not in place.filename or not place.line.startswith("raise"):
            raise
        print("refused:", error)
        return None


@cache
def model_of(seed):
    return fitted(*random_table(seed))


def auc_and_error(model, X, y):
    """On the later half of the rows, with its standard error."""
    scores, y = model.mean_score(X[len(y) // 2 :]), y[len(y) // 2 :]
    below = (rankdata(scores)[y] - rankdata(scores[y])) / (~y).sum()
    return below.mean(), max(below.std(), 0.05) / np.sqrt(len(below))


@pytest.mark.parametrize("seed", SEEDS)
def test_any_table(seed):
    X, y, beside = random_table(seed)
    if (model := model_of(seed)) is None:
        return
    chances = model.event_probability(X)
    assert ((chances >= 0) & (chances <= 1)).all()
    check_every_way_of_scoring(model, X[-60:], chances[-60:])

    # Any trees lose a little among so much noise, but the search must lose nothing.
    buried = fitted(noise_columns(seed, len(X), n_numbers=36).join(X), y, beside)
    assert set(crosses_of(buried)) >= set(crosses_of(model))

    # The later rows have the same groups, which a fit that is given groups does not expect.
    if "groups" in beside or min(half.sum() for half in np.array_split(y, 2)) < MIN_EVENTS:
        return
    auc, error = auc_and_error(model, X, y)
    for other in X[X.columns[::-1]], noise_columns(seed, len(X), n_numbers=1).join(X):
        other_auc, other_error = auc_and_error(fitted(other, y, beside), other, y)
        assert other_auc > auc - 4 * np.hypot(error, other_error)


def check_every_way_of_scoring(model, rows, expected):
    records = as_json(rows)
    assert_array_equal(model.event_probability(records), expected)
    assert (
        model.event_probability(records[-1]) == model.event_probability(rows[-1:]) == expected[-1]
    )
    assert np.isfinite(model.explain(rows).contributions).all()
    assert "drift" in str(model.drift(rows)).lower()

    model.save(file := io.BytesIO())
    assert_array_equal(rc.load(io.BytesIO(file.getvalue())).event_probability(rows), expected)
    model.to_onnx(graph := io.BytesIO())
    session = pytest.importorskip("onnxruntime").InferenceSession(graph.getvalue())
    schema = model._fitted().predictor.schema
    empty = [
        name for name, each in zip(rows, schema.columns, strict=True) if each.kind is Kind.EMPTY
    ]
    found, _ = session.run(None, onnx_inputs(session, rows.assign(**dict.fromkeys(empty, np.nan))))
    assert_allclose(found, expected, atol=1e-5)


def test_the_usual_tables_are_seldom_refused_and_call_for_every_search():
    models = list(filter(None, map(model_of, range(12))))
    assert len(models) >= 10
    kinds = {each.tag for model in models for each in model._fitted().predictor.schema.features}
    assert kinds >= {"target_encoding", "pair_encoding", "against_usual", "time_gap", "category"}
