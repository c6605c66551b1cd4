"""What a reason says beside its column's value, and which columns are reasons."""

import io
import pickle
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rareclass as rc
from learnt import to_cudf
from support import BARE, quick

N_ROWS = 20_000
START = pd.Timestamp("2024-01-01")


@cache
def payments():
    """Events come from one shop, are large for their card, or are at night or on new accounts."""
    rng = np.random.default_rng(0)
    card = rng.integers(500, size=N_ROWS)
    shop = rng.integers(100, size=N_ROWS)
    is_large = rng.random(N_ROWS) < 0.02
    paid = START + pd.to_timedelta(np.sort(rng.integers(200 * 86_400, size=N_ROWS)), "s")
    age = rng.integers(1, 400, size=N_ROWS)
    X = pd.DataFrame(
        {
            "card": np.char.add("c", card.astype(str)),
            "shop": np.char.add("a", shop.astype(str)),
            "amount": 1.01**card * rng.lognormal(2 * is_large, 0.1),
            "paid": paid,
            "opened": paid - pd.to_timedelta(age, "D"),
        }
    )
    risk = 0.002 + 0.7 * is_large + 0.3 * (shop == 17) + 0.2 * (paid.hour == 3) + 0.3 * (age < 15)
    return X, rng.random(N_ROWS) < risk


@cache
def model():
    return quick({"n_estimators": 30}, estimator="native", device="cpu", **BARE).fit(*payments())


def ordinary(**changes):
    paid = changes.get("paid", pd.Timestamp("2024-08-01 12:00"))
    record = {"card": "c0", "shop": "a1", "amount": 1.0, "paid": paid}
    return record | {"opened": paid - pd.Timedelta(days=200)} | changes


def texts(record, fitted=None, **options):
    reasons = (fitted or model()).explain(record, **options).reasons()
    return {reason.column: str(reason) for reason in reasons}


def test_an_identifier_shows_its_training_rows_as_they_were():
    X, y = payments()
    at_shop = y[X["shop"] == "a17"]
    expected = f"shop = a17: {at_shop.mean():.0%} events in {len(at_shop)} rows"
    model().save(file := io.BytesIO())
    for fitted in model(), rc.load(io.BytesIO(file.getvalue())):
        assert texts(ordinary(shop="a17"), fitted)["shop"] == expected
    every_column = {"top": 5, "only_raising": False}
    assert texts(ordinary(shop="new"), **every_column)["shop"] == "shop = new: not seen before"
    assert texts(ordinary(shop=None), **every_column)["shop"] == "shop = missing"


def test_an_amount_is_shown_against_its_cards_usual():
    found = texts(ordinary(card="c200", amount=8 * 1.01**200))
    times = re.fullmatch(r"amount = 58.5\d+, (.*) times this card's usual", found["amount"])[1]
    assert float(times) == pytest.approx(8, rel=0.1)
    assert found["card"] == f"card = c200: amount is {times} times this card's usual"


def test_a_time_says_which_side_of_it_counts():
    night = pd.Timestamp("2024-08-01 03:30")
    found = texts(ordinary(paid=night, opened=night - pd.Timedelta(hours=60)))
    assert found["paid"] == "paid = 2024-08-01 03:30:00, by its hour"
    assert found["opened"] == "opened = 2024-07-29 15:30:00, 2.5 days before paid"


def test_a_pair_shows_its_own_rows(rng):
    user, shop = rng.integers(40, size=(2, 12_000))
    y = (rng.random((40, 40)) < 0.05)[user, shop]
    X = pd.DataFrame({"user": user, "shop": shop}).astype("category")
    fitted = quick(estimator="native", **BARE).fit(X, y)
    row = X[y].iloc[0]
    n_rows = (row == X).all(axis=1).sum()
    expected = f"shop = {row['shop']}: 100% events in {n_rows} rows with this user"
    assert texts(row.to_dict(), fitted)["shop"] == expected


def test_only_what_raised_the_score_is_a_reason():
    X, _ = payments()
    found = model().explain(X[:300], top=4)
    everything = model().explain(X[:300], top=4, only_raising=False)
    frame = found.to_frame()
    n_reasons = [len(found.reasons(row)) for row in range(300)]
    assert min(n_reasons) == 0 < max(n_reasons)
    assert frame.filter(like="reason").notna().sum(axis=1).tolist() == n_reasons
    assert frame.filter(like="contribution").notna().sum(axis=1).tolist() == n_reasons
    for row in range(300):
        reasons = found.reasons(row)
        assert reasons == [each for each in everything.reasons(row) if each.contribution > 0]
        evidence = frame.filter(like="evidence").iloc[row].tolist()
        assert evidence == [each.evidence for each in reasons] + [None] * (4 - len(reasons))
    assert "Reason 4" in repr(found)


def test_an_explanation_does_not_carry_the_models_tables():
    explanation = model().explain(ordinary(shop="a17"))
    assert b"LevelTable" not in (pickled := pickle.dumps(explanation))
    assert list(map(str, pickle.loads(pickled).reasons())) == list(map(str, explanation.reasons()))


def test_a_file_of_format_2_has_no_rows_to_show():
    folder = Path(__file__).parents[1] / "fixtures"
    rows = pd.read_parquet(folder / "format2.rows.parquet")
    frame = rc.load(folder / "format2.rareclass").explain(rows, top=1).to_frame()
    assert set(frame["evidence_1"][frame["reason_1"] == "merchant"]) == {None}
    assert frame["evidence_1"].str.contains("times this product's usual").any()


@pytest.mark.devices("emulated", "gpu")
def test_a_gpu_gives_the_same_words():
    X, y = payments()
    expected = model().explain(X[y][:20], top=1).to_frame()["evidence_1"]
    on_gpu = pickle.loads(pickle.dumps(model())).set_params(device="auto")
    found = on_gpu.explain(to_cudf(X[y][:20]), top=1).to_frame()["evidence_1"]
    assert found.tolist() == expected.tolist()
