"""What a whole fit promises about identifiers, alone and crossed with other columns."""

import fnmatch
import io
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.pipeline import make_pipeline

import rareclass as rc
from learnt import CONTAINERS, to_cudf
from rareclass._core.arrays import to_host
from rareclass._fit.features.constrained import constrained_columns
from rareclass._tables.level_names import keys_of
from same_model import assert_same_model
from support import BARE, crosses_of, quick

N_ROWS = 12_000


def named(prefix, numbers):
    return np.char.add(prefix, np.asarray(numbers).astype(str))


def fit(X, y, trees=None, settings=None, **arguments):
    return quick(trees, estimator="native", **settings or {}).fit(X, y, **arguments)


def sales(seed=0, n_rows=N_ROWS):
    """Events are overpriced for their product, or come from some pairs of seller and region.

    No seller, region, product or price is risky by itself.
    """
    rng = np.random.default_rng(seed)
    product = rng.integers(150, size=n_rows)
    seller = rng.integers(80, size=n_rows)
    turn = rng.integers(4, size=n_rows)
    units = rng.lognormal(2, 1, n_rows)
    is_overpriced = rng.random(n_rows) < 0.03
    X = pd.DataFrame(
        {
            "product": named("product-", product),
            "seller": named("seller-", seller),
            "region": named("region-", (seller + turn) % 20),
            "units": units,
            "price": units * 1.05**product * rng.lognormal(0.8 * is_overpriced, 0.1),
        }
    )
    y = rng.random(n_rows) < 0.002 + 0.8 * is_overpriced + 0.1 * (turn == 0)
    return X.mask(rng.random(X.shape) < 0.01), y


@cache
def sales_model():
    return fit(*sales())


def test_pairs_and_usual_values_are_found_and_help_on_new_rows():
    model = sales_model()
    assert crosses_of(model) == ["seller and region", "price per units for product"]
    X, y = sales(seed=1)
    on_new_rows = average_precision_score(y, model.mean_score(X))
    assert on_new_rows > 8 * y.mean()
    assert model.validation_.average_precision == pytest.approx(on_new_rows, abs=0.06)


def test_the_usual_value_is_near_the_median_of_the_level():
    X, _ = sales()
    unit_price = X["price"] / X["units"]
    expected = unit_price / unit_price.groupby(X["product"]).transform("median")
    found = sales_model().estimators_[0].encode(X)[:, -1]
    assert_array_equal(np.isnan(found), expected.isna())
    assert np.nanquantile(np.abs(np.log(found / expected)), 0.95) < 0.06


def test_an_amount_is_compared_with_its_card_also_where_it_has_both_signs(rng):
    card = rng.integers(1500, size=N_ROWS)
    surprise = rng.normal(size=N_ROWS)
    X = pd.DataFrame({"card": pd.Categorical(card), "balance": card / 50 - 15 + surprise})
    model = fit(X, surprise + rng.normal(0, 0.3, N_ROWS) > 2)
    assert crosses_of(model) == ["balance for card"]
    assert model.validation_.roc_auc > 0.93


@pytest.mark.parametrize("has_clock", [False, True])
def test_an_identifier_may_nearly_fix_a_number(rng, has_clock):
    """As a place fixes its latitude. Each place's rows are together, and so in one fold."""
    place = np.arange(4000) // 10
    latitude = rng.permutation(400)[place] / 10 + rng.normal(0, 0.02, len(place))
    X = pd.DataFrame({"place": named("p", place), "latitude": latitude})
    model = fit(X, rng.random(len(X)) < 0.03, time=np.arange(len(X)) if has_clock else None)
    assert np.isfinite(model.event_probability(X)).all()


def test_a_card_far_beyond_all_others_has_its_own_usual_amount_despite_an_outlier(rng):
    card = rng.integers(1500, size=N_ROWS)
    y = rng.random(N_ROWS) < 0.03
    amount = rng.lognormal(3, 1, 1500)[card] * rng.lognormal(2 * y, 0.2)
    card[:60] = np.repeat([-1, -2], 30)
    amount[:60] = [*[20_000] * 30, *[20] * 29, 999_999_999]
    model = fit(pd.DataFrame({"card": named("c", card), "amount": amount}), y)
    new = pd.DataFrame({"card": ["c-1", "c-2"], "amount": [20_000, 20]})
    assert_allclose(model.estimators_[0].encode(new)[:, -1], 1, rtol=0.15)


def test_a_single_past_row_gives_a_card_its_usual_amount(rng):
    """Half of the cards have two rows, to learn from. New rows come from those that had one."""
    usual = rng.lognormal(3, 1.5, 8000)

    def rows(card):
        y = rng.random(len(card)) < 0.04
        amount = usual[card] * rng.lognormal(2 * y, 0.2)
        return pd.DataFrame({"card": named("c", card), "amount": amount}), y

    model = fit(*rows(rng.permutation(np.r_[np.arange(8000), np.arange(4000)])))
    X, y = rows(np.arange(4000, 8000))
    assert average_precision_score(y, model.mean_score(X)) > 0.7


def test_what_is_unseen_gets_the_prior_and_counts_as_usual():
    X, y = sales()
    new = X.dropna()[:3].assign(product="new", seller="new")
    *_, rate, count, against_usual = sales_model().estimators_[0].encode(new).T
    assert_allclose(rate, y.mean(), rtol=0.03)
    assert count.tolist() == [0, 0, 0]
    assert against_usual.tolist() == [1, 1, 1]


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_crossed_where_each_column_acts_alone(seed):
    rng = np.random.default_rng(seed)
    card, merchant = rng.integers(100, size=(2, 2 * N_ROWS))
    amount = rng.lognormal(card / 50, 0.5)
    risk = rng.normal(size=100)[card] + rng.normal(size=100)[merchant] + np.log(amount) - 5.5
    X = pd.DataFrame({"card": named("c", card), "shop": named("m", merchant), "amount": amount})
    assert not crosses_of(fit(X, rng.logistic(size=len(X)) < risk, settings=BARE))


@pytest.mark.parametrize("seed", range(3))
def test_validation_on_noise_stays_at_chance(seed):
    X, y = sales(seed)
    model = fit(X, np.random.default_rng(seed).permutation(y), settings={"sampler": "hard"})
    assert not crosses_of(model)
    assert model.validation_.roc_auc == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("n_levels", [100, 4000, 10**9])
def test_a_column_of_random_identifiers_changes_nothing(n_levels):
    rng = np.random.default_rng(9)
    X, y = sales()
    X = X.assign(token=named("t", rng.integers(n_levels, size=len(X))))
    model = fit(X, y)
    assert_array_equal(model.predict_proba(X), sales_model().predict_proba(X))
    assert model.threshold_ == sales_model().threshold_


def test_a_group_does_not_judge_itself(rng):
    """Each customer has a device or two, and one label."""
    customer = rng.integers(600, size=N_ROWS)
    X = pd.DataFrame({"device": named("d", 2 * customer + rng.integers(2, size=N_ROWS))})
    X["x"] = rng.normal(size=N_ROWS)
    y = (rng.random(600) < 0.1)[customer]
    assert fit(X, y, groups=np.arange(N_ROWS)).validation_.roc_auc > 0.95
    assert fit(X, y, groups=customer).validation_.roc_auc == pytest.approx(0.5, abs=0.04)


def test_with_a_clock_nothing_comes_from_the_future(rng):
    """A card is used again only if its first payment was an event, which only hindsight shows."""
    is_first_event = rng.random(6000) < 0.1
    again = rng.permutation(np.flatnonzero(is_first_event).repeat(6))
    X = pd.DataFrame({"card": named("c", np.r_[np.arange(6000), again])})
    X["x"] = rng.normal(size=len(X))
    y = np.r_[is_first_event, rng.random(len(again)) < 0.1]
    assert fit(X, y).validation_.roc_auc > 0.7
    for others in {}, {"groups": rng.integers(500, size=len(X))}:
        timed = fit(X, y, time=np.arange(len(X)), **others)
        assert timed.validation_.roc_auc == pytest.approx(0.5, abs=0.05)


def test_with_a_clock_the_past_is_still_used():
    model = fit(*sales(), time=np.arange(N_ROWS))
    assert len(crosses_of(model)) == 2
    X, y = sales(seed=1)
    assert roc_auc_score(y, model.mean_score(X)) > 0.85


def test_reasons_importances_and_drift_name_the_columns_of_the_table():
    model = sales_model()
    X, _ = sales(seed=1, n_rows=2000)
    assert sorted(model.importance().columns) == sorted(X.columns)
    reasons = set(model.explain(X[:20]).to_frame()["reason_1"].dropna())
    assert reasons
    assert {reason.partition(" ")[0] for reason in reasons} <= set(X.columns)
    report = str(model.drift(X.assign(product=named("new", np.arange(len(X))))))
    assert "product" in report
    assert "usual" not in report


@pytest.mark.parametrize("signs", [{"price": -1}, [0, 0, 0, 0, -1]])
def test_a_constrained_column_is_part_of_no_cross(signs):
    X, y = sales()
    model = fit(X, y, {"monotone_constraints": signs}, BARE)
    assert crosses_of(model) == ["seller and region"]
    assert (model.mean_score(X.assign(price=2 * X["price"])) <= model.mean_score(X)).all()


@pytest.mark.parametrize(
    ("estimator", "params", "expected"),
    [
        ("xgboost", {"monotone_constraints": "(0, 0, 0, 1, -1)"}, {3, 4}),
        ("xgboost", {"monotone_constraints": {"units": 0}}, set()),
        ("xgboost", {"interaction_constraints": [[0, 1], [2]]}, {0, 1, 2, 3, 4}),
        (["native", "logistic"], {"native": {"monotone_constraints": {"units": 1}}}, {3}),
        (make_pipeline(HistGradientBoostingClassifier(monotonic_cst={"price": 1})), None, {4}),
        (HistGradientBoostingClassifier(), {"interaction_cst": "pairwise"}, {0, 1, 2, 3, 4}),
    ],
)
def test_constraints_are_found_however_they_are_given(estimator, params, expected):
    schema = sales_model()._fitted().predictor.schema
    assert constrained_columns(schema, estimator, params) == expected


def test_the_file_holds_only_hashes_of_identifiers(tmp_path):
    X, y = sales()
    once = named("Only-Once-", np.arange(50))
    X.loc[:49, ["product", "seller"]] = once[:, None].repeat(2, axis=1)
    model = fit(X, y)
    model.save(tmp_path / "model")
    assert_array_equal(rc.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))

    with zipfile.ZipFile(tmp_path / "model") as archive:
        contents = b"".join(map(archive.read, archive.namelist()))
        (pairs,) = fnmatch.filter(archive.namelist(), "features/*/keys.npy")
        n_pairs = len(np.load(io.BytesIO(archive.read(pairs))))
    assert not any(text in contents for text in (b"product-", b"seller-", b"Once"))
    assert all(key.tobytes() in contents for key in keys_of(["product-7", *once.tolist()]))
    assert n_pairs == X.groupby(["seller", "region"]).ngroups


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_scores(container):
    X, _ = sales(seed=1, n_rows=500)
    X.loc[:20, "product"] = "new"
    respelt = X.assign(seller=X["seller"].str.upper())
    found = sales_model().mean_score(CONTAINERS[container](respelt))
    assert_array_equal(found, sales_model().mean_score(X))


@pytest.mark.parametrize("has_clock", [False, True])
@pytest.mark.parametrize("source", ["files", "Dask"])
def test_every_source_gives_the_same_crosses(tmp_path, monkeypatch, source, has_clock):
    monkeypatch.setattr("rareclass._feature_search.pairs._MAX_TRIALS", 2)  # so they are ranked
    X, y = sales()
    table = X.assign(y=y, weight=np.arange(len(y)) % 4, minute=np.arange(len(y)))
    arguments = {"sample_weight": "weight", "time": "minute" if has_clock else None}
    expected = fit(table, "y", **arguments)
    assert len(crosses_of(expected)) == 2
    if source == "files":
        monkeypatch.setattr("rareclass._sources.files._MAX_PART_ROWS", 3100)
        table.to_parquet(tmp_path / "rows.parquet", row_group_size=3100)
        found = fit(tmp_path, "y", **arguments)
    else:
        with pytest.importorskip("dask").config.set(scheduler="synchronous"):
            found = fit(
                pytest.importorskip("dask.dataframe").from_pandas(table, 3), "y", **arguments
            )
    assert_same_model(found, expected, X.assign(minute=0))


@pytest.mark.devices("emulated", "gpu")
def test_a_gpu_gives_the_same_crosses():
    X, y = sales(n_rows=6000)
    small = {"trees": {"n_estimators": 3}, "estimator": "native", "n_estimators": 1, **BARE}
    expected = quick(**small, device="cpu").fit(X, y)
    found = quick(**small).fit(to_cudf(X), y)
    assert len(crosses_of(expected)) == 2
    assert found._fitted().predictor.schema == expected._fitted().predictor.schema
    assert_array_equal(to_host(found.mean_score(to_cudf(X))), expected.mean_score(X))
