"""Results by the card and by the money, and intervals that hold when events cluster."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.metrics import average_precision_score

import rareclass as rc


class Scores:
    """A classifier that reads its probabilities from a column."""

    classes_ = np.array([0, 1])

    def __init__(self, column="p", threshold=0.3):
        self.column = column
        self.threshold = threshold

    def predict_proba(self, X):
        p = np.asarray(X[self.column], float)
        return np.column_stack([1 - p, p])

    def predict(self, X):
        return (np.asarray(X[self.column]) >= self.threshold).astype(int)


def stolen_cards(rng, n_cards=1500, n_each=12):
    """One card in 40 has several frauds, which are about equally easy to see."""
    card = np.repeat(np.arange(n_cards), n_each)
    y = (rng.random(n_cards) < 0.025)[card] & (rng.random(len(card)) < 0.6)
    margins = rng.normal(0, 1.3, n_cards)[card] + rng.normal(0, 0.5, len(card)) + 4 * y - 4
    columns = {
        "card": card,
        "y": y.astype(int),
        "p": expit(margins),
        "q": expit(margins + rng.normal(0, 0.8, n_cards)[card]),
        "day": rng.integers(2, size=n_cards)[card] * 10 + rng.integers(10, size=len(card)),
        "amount": rng.lognormal(3, 0.7, n_cards)[card],
    }
    return pd.DataFrame(columns).sample(frac=1, random_state=0, ignore_index=True)


def full_report(frame, **options):
    named = {"entity": "card", "amount": "amount", "time": "day", "freq": 10}
    return rc.evaluate(Scores(), frame, "y", **named | options)


@pytest.mark.devices
@given(st.integers(0, 10**6), st.integers(0, 12), st.sampled_from([30, 3000]))
def test_top_alerts_gives_each_place_to_another_entity(seed, n, n_rows):
    rng = np.random.default_rng(seed)
    card = np.where(rng.random(n_rows) < 0.05, np.nan, (40 * rng.random(n_rows) ** 3).round())
    rows = pd.DataFrame({"p": rng.random(n_rows).round(2), "day": rng.integers(3, size=n_rows)})
    rows["who"] = np.where(np.isnan(card), -1.0 - rows.index, card)
    best = rows.sort_values("p", ascending=False, kind="stable").drop_duplicates(["day", "who"])
    expected = rows.index.isin(best.groupby("day").head(n).index)
    assert_array_equal(rc.top_alerts(rows["p"], n, by=rows["day"], entity=card), expected)


def test_top_alerts_on_dask_sees_an_entity_across_partitions(rng):
    da = pytest.importorskip("dask.array")
    p, card = rng.random(500), rng.integers(30, size=500)
    found = rc.top_alerts(da.from_array(p, 60), 10, entity=da.from_array(card, 60))
    assert_array_equal(found.compute(), rc.top_alerts(p, 10, entity=card))


@pytest.mark.devices
def test_entities_and_money_are_what_pandas_counts(rng):
    frame = stolen_cards(rng).assign(flag=lambda rows: rows["p"] >= 0.3)
    report = full_report(frame)
    events = frame[frame["y"] == 1]
    caught_on = events[events["flag"]].groupby("card")["day"].min()
    missed_before = (events["day"] < events["card"].map(caught_on)).groupby(events["card"]).sum()
    waits = caught_on - events.groupby("card")["day"].min()[caught_on.index]
    entities = report.entities
    assert entities.n_with_events == events["card"].nunique()
    assert entities.n_caught == len(caught_on) > entities.n_caught_at_once == (waits == 0).sum()
    assert entities.events_before_caught == pytest.approx(missed_before[caught_on.index].mean())
    assert entities.longest_wait == waits.max()
    assert entities.n_alerted == frame["card"][frame["flag"]].nunique()
    by_period = frame.groupby([frame["day"] // 10, "card"])[["p", "y"]].max()
    for size, precision in entities.top_precision.items():
        top = by_period.sort_values("p", ascending=False).groupby(level=0).head(size)
        assert precision == pytest.approx(top["y"].mean())
    assert list(entities.top_precision) == [10, 20, 50, 100]

    sums = frame.groupby(["y", "flag"])["amount"].sum()
    assert report.money.share_caught == pytest.approx(sums[1, True] / sums[1].sum())
    assert report.money.good_stopped == pytest.approx(sums[0, True])


def test_files_give_the_report_of_memory(rng, tmp_path, monkeypatch):
    pytest.importorskip("pyarrow")
    monkeypatch.setattr("rareclass._sources.files._MAX_PART_ROWS", 5000)
    frame = stolen_cards(rng)
    frame.to_parquet(tmp_path / "rows.parquet")
    found, expected = (full_report(X, baseline=Scores("q")) for X in (tmp_path, frame))
    assert found.to_dict()["summary"] == expected.to_dict()["summary"]
    assert found.entities.top_precision == expected.entities.top_precision


def intervals_of(report):
    figures = report.to_dict()
    by_name = figures["metrics"] | figures["ranking"]
    found = {name: by_name[name] for name in ("precision", "recall", "f1", "cost", "roc_auc")}
    found["average_precision"] = by_name["average_precision"]
    found = {name: (own["value"], own["low"], own["high"]) for name, own in found.items()}
    found["cost"] = tuple(each / report.data["n_rows"] for each in found["cost"])
    found["money"] = report.money.share_caught, *report.money.share_caught_interval
    for name in "precision", "recall", "average_precision", "observed":
        ends = (report.periods.columns[name + end][0] for end in ("", "_low", "_high"))
        found[f"a period's {name}"] = tuple(ends)
    gaps = {name: gap for name, gap in report.differences.items() if name != "cost"}
    return found | {f"the gap in {name}": gap for name, gap in gaps.items()}


def test_intervals_cover_at_their_level_on_clustered_events(rng):
    options = {"baseline": Scores("q"), "costs": rc.Costs(fp=1, fn=10)}
    truth = intervals_of(full_report(stolen_cards(rng, 150_000), **options))
    samples = [stolen_cards(rng) for _ in range(100)]

    def coverage(samples, **more):
        found = [intervals_of(full_report(each, **options, **more)) for each in samples]
        return {
            name: np.mean([own[name][1] <= value <= own[name][2] for own in found])
            for name, (value, _, _) in truth.items()
        }

    clustered = coverage(samples)
    assert min(clustered.values()) >= 0.9, clustered
    assert np.mean(list(clustered.values())) < 0.995, clustered
    assert coverage(samples[:30], entity=None)["recall"] < 0.8


@pytest.mark.parametrize("entity", ["own", "missing"])
def test_entities_of_one_row_leave_intervals_about_as_they_are(rng, entity):
    frame = stolen_cards(rng).assign(card=lambda rows: rows.index if entity == "own" else np.nan)
    options = {"baseline": Scores("q"), "costs": rc.Costs(fp=1, fn=10)}
    plain = intervals_of(full_report(frame, entity=None, **options))
    for name, (_, low, high) in intervals_of(full_report(frame, **options)).items():
        assert high - low == pytest.approx(plain[name][2] - plain[name][1], rel=0.2), name


def test_a_difference_from_the_baseline_is_paired(rng):
    frame = stolen_cards(rng, 6000)
    report = rc.evaluate(Scores(), frame, "y", baseline=Scores("q"))
    ours, theirs = (average_precision_score(frame["y"], frame[name]) for name in "pq")
    gap = report.differences["average_precision"]
    assert gap.mean == pytest.approx(ours - theirs)
    assert "The model ranks better, beyond chance" in " ".join(report.to_dict()["summary"])
    same = rc.evaluate(Scores(), frame, "y", baseline=Scores())
    assert all(low < 0 < high < 0.01 for _, low, high in same.differences.values())


@pytest.mark.parametrize("spoilt", [np.nan, -1])
def test_amounts_that_cannot_be_added_up_are_refused(rng, spoilt):
    frame = stolen_cards(rng, 100)
    frame.loc[3, "amount"] = spoilt
    with pytest.raises(ValueError, match="amount has 1 "):
        full_report(frame)


def verdict(p, y, **options):
    summary = rc.evaluate(Scores(), pd.DataFrame({"p": p}), y, **options).to_dict()["summary"]
    return " ".join(summary)


def test_probabilities_that_are_off_only_where_it_decides_are_named(rng):
    p = expit(rng.normal(-4.5, 1.7, 60_000))
    assert "far too" not in verdict(p, rng.random(len(p)) < p)
    truth = np.where(p > 0.15, p / 2, p * 1.25)  # so they still add up
    assert "far too high where it decides" in verdict(p, rng.random(len(p)) < truth)


def test_a_fall_in_quality_is_named_and_noise_is_not(rng):
    day = np.arange(60_000) // 6000
    p = expit(rng.normal(-4.5, 1.7, len(day)))
    for _ in range(5):
        assert "falls over time" not in verdict(p, rng.random(len(p)) < p, time=day, freq=1)
    y = rng.random(len(p)) < np.where(day < 7, p, rng.permutation(p))
    assert "from 7 on" in verdict(p, y, time=day, freq=1)
