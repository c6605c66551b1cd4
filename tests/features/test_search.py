"""The search for crosses finds the same ones however long or wide the table is."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from learnt import N_SUBFOLDS, learn
from rareclass._feature_search.entities import EntityDraw
from rareclass._feature_search.judged_rows import JudgedRows
from rareclass._feature_search.level_sums import SubfoldTotals
from rareclass._feature_search.pairs import PairCandidate, PairTrial
from rareclass._feature_search.tally import LevelTally, Strata
from rareclass._tables.wrap_table import as_table
from support import BARE, crosses_of, quick


def found_in(X, y, **arguments):
    model = quick({"n_estimators": 1}, estimator="native", n_estimators=1, **BARE)
    return crosses_of(model.fit(X, y, **arguments))


@pytest.fixture
def small_samples(monkeypatch):
    """So that 200,000 rows are to them as many millions are to the real ones."""
    monkeypatch.setattr("rareclass._fit.rows.samples._ROWS_FOR_CROSSES", (300, 600))
    monkeypatch.setattr("rareclass._feature_search.pairs._TRIAL_ROWS", 0)


@pytest.mark.usefixtures("small_samples")
@pytest.mark.parametrize("has_clock", [False, True])
@pytest.mark.parametrize("n_cards", [100, 5000, 50_000])
def test_a_usual_amount_is_found_among_any_number_of_cards(rng, n_cards, has_clock):
    card = rng.integers(n_cards, size=200_000)
    y = rng.random(len(card)) < 0.02
    amount = rng.lognormal(3, 1.5, n_cards)[card] * rng.lognormal(2 * y, 0.25)
    X = pd.DataFrame({"card": pd.Categorical(card), "amount": amount})
    assert found_in(X, y, time=np.arange(len(y)) if has_clock else None) == ["amount for card"]


@pytest.mark.usefixtures("small_samples")
@pytest.mark.parametrize("n_cards", [500, 20_000])
def test_a_new_pair_is_found_behind_other_identifiers(rng, n_cards):
    """A card keeps to two shops, and events are elsewhere. There are too many pairs to try."""
    card = rng.integers(n_cards, size=200_000)
    y = rng.random(len(card)) < 0.01
    favourite = rng.integers(300, size=(n_cards, 2))[card, rng.integers(2, size=len(card))]
    columns = {f"noise{j}": rng.integers(100 * (j + 1), size=len(card)) for j in range(6)}
    columns |= {"card": card, "shop": np.where(y, rng.integers(300, size=len(card)), favourite)}
    assert found_in(pd.DataFrame(columns).astype("category"), y) == ["card and shop"]


def test_familiar_pairs_are_not_taken_for_copies(rng):
    """These two columns are all that a login has, so ordinary logins repeat exactly."""
    user = rng.integers(2000, size=40_000)
    y = rng.random(len(user)) < 0.02
    device = np.where(y, rng.integers(2000, size=len(user)), user)
    assert found_in(pd.DataFrame({"user": user, "device": device}).astype("category"), y)


@pytest.mark.parametrize("noise", ["independent", "of the product", "in proportion"])
def test_a_ratio_is_found_behind_many_other_numbers(rng, noise):
    product = rng.integers(200, size=8000)
    y = rng.random(len(product)) < 0.03
    units = rng.lognormal(2, 1.5, len(y))
    price = rng.lognormal(2, 1, 200)[product] * units * rng.lognormal(0.7 * y, 0.1)
    size = rng.lognormal(size=len(y))

    def other():
        if noise == "independent":
            return rng.lognormal(size=len(y))
        of_product = rng.lognormal(0, 2, 200)[product] * rng.lognormal(0, 0.02, len(y))
        return of_product * size if noise == "in proportion" else of_product

    columns = {f"noise{j}": other() for j in range(40)}
    X = pd.DataFrame(columns | {"product": pd.Categorical(product), "price": price, "units": units})
    assert found_in(X, y) == ["price per units for product"]


@pytest.mark.parametrize("in_time_order", [False, True])
def test_a_trial_gives_its_rows_the_counts_of_a_full_tally(rng, in_time_order):
    first, second = rng.integers(60, size=(2, 12_000))
    X = pd.DataFrame({"first": first, "second": second}).astype("category")
    y = rng.random(len(X)) < np.where((first + second) % 9 == 0, 0.5, 0.01)
    learnt = learn(X, y, in_time_order=in_time_order)
    judged = JudgedRows(learnt.encoder, as_table(X), learnt.subfolds, np.arange(300), y[:300])
    every_row = learnt.schema.inputs(as_table(X), slice(None))
    strata = Strata(learnt.subfolds, N_SUBFOLDS, y, None)
    candidate = PairCandidate((0, 1))
    in_full = candidate.tally(every_row, strata)
    encoder = learnt.encoder.extended(learnt.schema.columns, [candidate.learn(in_full)])
    expected = encoder.schema.encode(
        encoder.training_table(as_table(X), learnt.subfolds), slice(300)
    )

    trial = PairTrial.for_rows(candidate, judged)
    tally = trial.tally(every_row, strata, np.flatnonzero(np.isin(first, first[:300])))
    assert tally.n_levels <= 300
    rates, counts = trial.contender(tally, SubfoldTotals.from_tally(in_full), judged).outputs
    assert_array_equal(counts, expected[:, -1])
    assert np.corrcoef(rates, expected[:, -2])[0, 1] > 0.95


def test_small_levels_are_drawn_whole_and_large_ones_are_thinned():
    levels = np.repeat([0, 1, 2], [3, 1000, 5])
    strata = Strata(np.zeros(len(levels), np.uint8), 1, levels == 0, None)
    draw = EntityDraw.for_levels(
        np.array([0, 1, -1]), LevelTally.from_positions(levels, 3, strata), 20
    )
    assert draw.chances_of(np.array([0, 1, 2, -1, -2])).tolist() == pytest.approx(
        [1, 0.01, 0, 0, 0]
    )
    assert draw.share == 1003 / 1008
