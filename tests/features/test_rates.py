"""Columns of many levels, which become an event rate and a count."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from emulator import machine
from learnt import CONTAINERS, N_SUBFOLDS, learn, to_cudf
from rareclass._feature_search.tally import LevelTally, Strata
from rareclass._tables.level_names import keys_of
from rareclass._tables.wrap_table import as_table

STEP = 0.05  # rates and counts are rounded by up to this much


def merchants(n_levels=300, n_rows=20_000, seed=0):
    """Every tenth merchant is risky."""
    rng = np.random.default_rng(seed)
    number = rng.integers(n_levels, size=n_rows)
    y = rng.random(n_rows) < np.where(number % 10 == 0, 0.4, 0.01)
    return pd.DataFrame({"merchant": np.char.add("m", number.astype(str))}), y


X, Y = merchants()


@pytest.fixture(scope="module")
def learnt():
    return learn(X, Y)


def smoothed(frame, y, prior, strength):
    """Each level's rate, by a plain group-by."""
    sums = pd.Series(y, frame.index).groupby(frame["merchant"]).agg(["sum", "size"])
    return (sums["sum"] + strength * prior) / (sums["size"] + strength)


@pytest.mark.parametrize(("n_levels", "names"), [(64, [""]), (65, [" (rate)", " (count)"])])
def test_over_64_levels_become_numbers(n_levels, names):
    schema = learn(*merchants(n_levels)).schema
    assert schema.output_names == [f"merchant{name}" for name in names]
    assert schema.column_of_output.tolist() == [0] * len(names)
    assert schema.n_categories.tolist() == ([64] if n_levels == 64 else [0, 0])


def test_rates_and_counts_come_from_all_rows(learnt):
    rates, counts = learnt.features(X).T
    assert_allclose(counts, X.groupby("merchant").transform("size"), rtol=STEP)
    is_risky = X["merchant"].str.endswith("0")
    expected = X["merchant"].map(smoothed(X, Y, Y.mean(), 4))
    assert_allclose(rates[is_risky], expected[is_risky], rtol=2 * STEP)
    assert rates[~is_risky].max() < rates[is_risky].min()


def test_an_unseen_level_is_typical_and_a_missing_one_is_missing(learnt):
    unseen, missing = learnt.features(pd.DataFrame({"merchant": ["new", None]}))
    assert_allclose(unseen, [Y.mean(), len(Y) / 300], rtol=0.02)
    assert np.isnan(missing).all()


def test_a_level_in_another_case_is_matched(learnt):
    assert_array_equal(learnt.features(" " + X.map(str.upper)), learnt.features(X))


@pytest.mark.parametrize("n_levels", [300, 6000])
def test_numbered_levels_are_matched_in_any_type(n_levels):
    frame, y = merchants(n_levels)
    numbers = frame.map(lambda name: int(name[1:]))
    learnt = learn(numbers.astype("category"), y)
    assert learnt.encoder.sums
    floats = numbers.astype(float)
    for other in numbers, floats, numbers.astype(str), floats.astype(str):
        assert_array_equal(learnt.features(other), learnt.features(numbers.astype("category")))


@pytest.mark.parametrize("used", [[1, 1, 1, 1, 1], [1, 0, 1, 1, 0]])
def test_a_training_row_is_counted_on_the_other_subfolds_in_use(learnt, used):
    used = np.array(used, bool)
    found = learnt.training_features(X, used)
    for subfold in range(N_SUBFOLDS):
        others = used & (np.arange(N_SUBFOLDS) != subfold)
        rows = learnt.subfolds == subfold
        counted = others[learnt.subfolds]
        seen = X["merchant"][rows].map(X["merchant"][counted].value_counts())
        counts = 1 + (seen - 1) / counted.mean()
        assert_allclose(found[rows, 1], counts, rtol=STEP)


@pytest.mark.parametrize("most_kept_cells", [0, 10**6])
def test_with_a_clock_a_row_is_counted_on_earlier_subfolds_only(monkeypatch, most_kept_cells):
    monkeypatch.setattr("rareclass._feature_search.out_of_fold._MAX_KEPT_CELLS", most_kept_cells)
    timed = learn(X, Y, in_time_order=True)
    found = timed.training_features(X)
    unseen = timed.features(pd.DataFrame({"merchant": ["new"]}))
    assert (found[timed.subfolds == 0] == unseen).all()
    for subfold in range(1, N_SUBFOLDS):
        rows = timed.subfolds == subfold
        is_past = timed.subfolds < subfold
        seen = X["merchant"][rows].map(X["merchant"][is_past].value_counts())
        assert_allclose(found[rows, 1], 1 + (seen - 1) / is_past.mean(), rtol=STEP)
        held_out = timed.training_features(X, np.arange(N_SUBFOLDS) != subfold)
        assert_array_equal(held_out[rows], found[rows])


@pytest.mark.parametrize("n_levels", [100, 7000])
def test_counts_do_not_tell_the_time(n_levels):
    frame, y = merchants(n_levels)
    timed = learn(frame, y, in_time_order=True)
    counts = timed.training_features(frame)[:, 1]
    later = timed.features(merchants(n_levels, seed=1)[0])[:, 1]
    means = [counts[timed.subfolds == subfold].mean() for subfold in range(N_SUBFOLDS)]
    assert_allclose(means, later.mean(), rtol=0.25)  # early on, an unseen level has a typical count


def test_a_label_reaches_other_subfolds_and_not_its_own(learnt):
    own = (X["merchant"] == "m1").to_numpy()
    flipped = own & (learnt.subfolds == 0)
    before = learnt.training_features(X)[:, 0]
    after = learn(X, Y | flipped).training_features(X)[:, 0]
    assert_allclose(after[flipped], before[flipped], rtol=2 * STEP)
    assert (after[own & ~flipped] > 3 * before[own & ~flipped]).all()


def test_rates_do_not_tell_a_calm_subfold_from_a_stormy_one(rng):
    frame, y = merchants(70, 60_000)
    subfolds = np.arange(len(y)) % N_SUBFOLDS
    y &= (subfolds == 0) | (rng.random(len(y)) < 0.3)
    frame.loc[::101, "merchant"] = [f"once{row}" for row in frame.index[::101]]
    rates = learn(frame, y).training_features(frame)[:, 0]
    assert len(set(rates[::101])) == 1
    assert rates[subfolds == 0].mean() == pytest.approx(rates[subfolds != 0].mean(), rel=0.05)


def test_the_view_is_lazy_and_keeps_its_source(learnt, rng):
    view = learnt.encoder.training_table(as_table(X), learnt.subfolds)
    rows = rng.integers(len(X), size=50)
    assert view.source[0] is X
    assert_array_equal(learnt.schema.encode(view, rows), learnt.training_features(X)[rows])
    copy = pickle.loads(pickle.dumps(learnt))
    assert_array_equal(copy.training_features(X), learnt.training_features(X))


@pytest.mark.parametrize("n_levels", [100, 3000, 10**6])
@pytest.mark.parametrize("seed", range(3))
def test_random_identifiers_give_no_feature(n_levels, seed):
    frame, _ = merchants(n_levels, seed=seed)
    y = np.random.default_rng(seed + 9).random(len(frame)) < 0.03
    learnt = learn(frame.assign(x=1.0), y)
    assert learnt.schema.output_names == ["x"]
    assert not learnt.encoder.sums


def test_identifiers_that_are_the_groups_give_no_feature():
    subfolds = X["merchant"].str[1:].astype(int).to_numpy() // 10 % N_SUBFOLDS
    assert learn(X.assign(x=1.0), Y, subfolds).schema.output_names == ["x"]


def test_whether_an_identifier_is_missing_stays_a_feature():
    frame = pd.DataFrame({"email": [f"p{row}" if row % 4 else None for row in range(400)]})
    learnt = learn(frame, frame["email"].isna())
    assert learnt.schema.output_names == ["email (missing)"]
    assert learnt.features(frame)[:2, 0].tolist() == [1, 0]


def test_one_risky_level_among_thousands_is_kept(rng):
    frame, _ = merchants(6000, 200_000)
    is_risky = (frame["merchant"] == "m5999").to_numpy()
    rates = learn(frame, rng.random(len(frame)) < np.where(is_risky, 0.6, 0.01)).features(frame)[
        :, 0
    ]
    assert rates[is_risky].min() > rates[~is_risky].max()


@pytest.mark.parametrize(("limit", "min_rows"), [(30_000, 1), (20_000, 2)])
def test_levels_of_one_row_are_kept_up_to_a_limit(monkeypatch, limit, min_rows):
    monkeypatch.setattr("rareclass._feature_search.tally._MAX_LEVELS_WITH_SINGLES", limit)
    frame, y = merchants(30_000, 150_000)
    learnt = learn(frame, y)
    sizes = frame["merchant"].value_counts()
    keys = learnt.schema.columns[0].vocabulary.keys.on_host
    assert_array_equal(keys, np.sort(keys_of(sizes.index[sizes >= min_rows])))
    kept = sizes[sizes >= min_rows]
    assert_allclose(learnt.features(kept.index.to_frame())[:, 1], kept, rtol=STEP)
    new, y_new = merchants(30_000, seed=1)
    assert roc_auc_score(y_new, learnt.features(new)[:, 0]) > 0.8


@pytest.mark.parametrize("in_time_order", [False, True])
def test_one_row_is_worth_the_same_to_a_training_row_and_to_a_new_one(in_time_order):
    """Rows 0 to 4 are in subfolds 0 to 4. "twice" has an event, and then another row."""
    frame, y = merchants()
    frame.loc[:3, "merchant"] = ["twice", "twice", "bad once", "good once"]
    y[:4] = True, False, True, False
    learnt = learn(frame, y, in_time_order=in_time_order)
    new = pd.DataFrame({"merchant": ["bad once", "good once", "never"]})
    (bad, bad_count), (good, _), (prior, _) = learnt.features(new)
    assert good < prior < bad / 2
    training = learnt.training_features(frame)
    assert_allclose(training[1], [bad, bad_count], rtol=2 * STEP)
    assert training[2, 0] == training[3, 0] == prior


def test_weights_count_and_rows_of_no_weight_do_not(rng):
    weights = rng.integers(3, size=len(Y)).astype(float)
    subfolds = np.arange(len(Y)) % N_SUBFOLDS
    kept = weights > 0
    weighted = learn(X.assign(merchant=X["merchant"].where(kept, "ignored")), Y, weights=weights)
    assert weighted.schema == learn(X[kept], Y[kept], subfolds[kept], weights[kept] / 1024).schema
    rows = np.arange(len(Y)).repeat(weights.astype(int))
    repeated = learn(X.iloc[rows], Y[rows], subfolds[rows])
    risky = X[X["merchant"].str.endswith("0")]
    assert_allclose(weighted.features(risky)[:, 0], repeated.features(risky)[:, 0], rtol=2 * STEP)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("n_levels", [300, 6000])
def test_the_schema_is_the_same_in_any_container_and_parts(rng, container, n_levels):
    frame, y = merchants(n_levels)
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    weights = rng.random(len(y))
    weights[:700] = 0
    whole = learn(frame, y, weights=weights)
    parted = learn(CONTAINERS[container](frame), y, weights=weights, ends=[0, 1, 700, 15_000])
    assert whole.encoder.sums
    assert parted.schema == whole.schema
    assert_array_equal(parted.training_features(frame), whole.training_features(frame))


@pytest.mark.devices("emulated", "gpu")
@pytest.mark.parametrize("n_levels", [300, 6000])
def test_cudf_gives_what_pandas_gives_without_its_rows_leaving_the_gpu(rng, device, n_levels):
    frame, y = merchants(n_levels)
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    on_gpu = to_cudf(frame)
    expected = learn(frame, y)
    learnt = learn(on_gpu, y)
    assert learnt.schema == expected.schema
    assert_array_equal(learnt.features(on_gpu), expected.features(frame))
    assert_array_equal(learnt.training_features(on_gpu), expected.training_features(frame))
    assert pickle.loads(pickle.dumps(learnt)).schema == expected.schema
    if device == "emulated":
        machine.reset()
        learnt.schema.encode(as_table(on_gpu), slice(None))
        assert max([0, *machine.log.downloads, *machine.log.uploads]) <= 301


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("n_levels", [5, 300, 5000])
def test_tallies_merge_a_range_of_levels_at_a_time(rng, monkeypatch, n_levels, is_weighted):
    monkeypatch.setattr("rareclass._feature_search.tally._LEVELS_IN_CACHE", 64)
    rows = pd.DataFrame(
        {"key": 7 * rng.integers(-1, n_levels, 3000), "subfold": rng.integers(4, size=3000)}
    )
    rows["weight"] = rng.integers(1, 4, 3000) if is_weighted else 1
    rows["outcome"] = rows["weight"] * (rng.random(3000) < 0.2)
    weights = rows["weight"].to_numpy(float) if is_weighted else None
    strata = Strata(rows["subfold"].to_numpy(), 4, rows["outcome"].to_numpy() > 0, weights)
    parts = slice(0, 0), slice(0, 10), slice(10, 2000), slice(2000, None)
    found = LevelTally.merged(
        [LevelTally.from_keys(rows["key"].to_numpy()[p], strata.take(p)) for p in parts]
    )

    cells = rows[rows["key"] >= 0].groupby(["key", "subfold"])
    assert list(zip(found.keys[found.levels], found.subfolds, strict=True)) == list(cells.groups)
    assert_array_equal(found.n_rows, cells.size())
    assert_array_equal(np.c_[found.weights, found.outcomes], cells.sum())
