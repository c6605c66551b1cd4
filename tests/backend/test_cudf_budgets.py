"""What the job that users have asks of a GPU, as the emulator counts it. `-s` prints the counts.

It is a default fit of a cuDF frame with two identifiers and a clock, and then a report by segment
and by period.
"""

from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import emulator
import rareclass as rc
from budgets import CHUNK_ROWS, growth, over_budget, shrink
from emulator import cudf, meter
from rareclass._fit import survey

pytestmark = pytest.mark.emulated

N_EVENTS = 160  # enough for plans to share their pilots, as they do in any large table
N_NUMBERS = 13


class Size(NamedTuple):
    n_rows: int
    n_cards: int
    n_shops: int


SMALL = Size(32 * CHUNK_ROWS, 1000, 200)
MORE_ROWS = SMALL._replace(n_rows=2 * SMALL.n_rows)
MORE_LEVELS = Size(SMALL.n_rows, 4 * SMALL.n_cards, 4 * SMALL.n_shops)


def payments(size):
    """Events come from a few cards and shops, and are large for their card."""
    rng = np.random.default_rng(0)
    card = rng.integers(size.n_cards, size=size.n_rows)
    shop = rng.integers(size.n_shops, size=size.n_rows)
    events = rng.choice(size.n_rows, N_EVENTS, replace=False)
    card[events[::3]] %= 8
    shop[events[1::3]] %= 4
    is_fraud = np.isin(np.arange(size.n_rows), events)
    amount = rng.lognormal(3, 1.5, size.n_cards)[card] * rng.lognormal(1.5 * is_fraud, 0.3)
    numbers = rng.standard_normal((N_NUMBERS - 1, size.n_rows), np.float32)
    columns = {
        "card": np.char.add("c", card.astype(str)),
        "shop": pd.Categorical(np.char.add("s", shop.astype(str))),
        "paid_at": np.linspace(0, 360 * 86_400, size.n_rows).astype("M8[s]"),
        "amount": amount.astype(np.float32),
        "label": np.where(is_fraud, "fraud", "ok"),
    }
    return cudf.from_pandas(pd.DataFrame(columns | {f"x{j}": x for j, x in enumerate(numbers)}))


def counted_job(size):
    X = payments(size)
    model = rc.RareClassEnsemble("native", estimator_params={"n_estimators": 1}, random_state=0)
    spy = mock.Mock(wraps=survey.make_batches)
    with mock.patch.object(survey, "make_batches", spy), meter.counting(X) as fit:
        model.fit(X, "label", time="paid_at")
    with meter.counting(X) as score:
        model.event_probability(X)
    with meter.counting(X) as report:
        rc.evaluate(model, X, "label", by="shop", time="paid_at", freq="1mo")

    pilots, _ = spy.call_args.args
    assert len(pilots) == 2
    names = model._fitted().predictor.schema.output_names
    assert {"card (rate)", "shop (rate)", "amount for card (against usual)"} <= set(names)
    return {"fit": fit, "score": score, "evaluate": report}


@pytest.fixture(scope="module")
def job():
    with pytest.MonkeyPatch.context() as patch:
        emulator.install(patch)
        shrink(patch)
        # The same mix of trees for every size, or the booster's memory would differ by chance.
        patch.setattr("rareclass._fit.training.verdict.Verdict.best", lambda *_: (1, 1))
        return {size: counted_job(size) for size in (SMALL, MORE_ROWS, MORE_LEVELS)}


ROW_BYTES = 16 + 1 + 8 + 16 + 4 * N_NUMBERS

# The most that is taken whatever the rows, and the most for each row. What reaches the host for
# each chunk is a few counts, by which it plans the next step. Their budget, half a bit a row,
# allows for tables whose size depends on the model.
BUDGETS = {
    "fit": {
        "launches": (30_000, 800 / CHUNK_ROWS),
        "waits": (7000, 140 / CHUNK_ROWS),
        "allocations outside a pool": (2000, 30 / CHUNK_ROWS),
        "bytes to the host": (2.2e6, 256 / CHUNK_ROWS),
        "bytes read of the table": (3e7, 8 * ROW_BYTES),
        "other bytes moved": (2e9, 14_000),
        "peak bytes": (2e7, 16),
    },
    "score": {
        "launches": (100, 80 / CHUNK_ROWS),
        "waits": (20, 10 / CHUNK_ROWS),
        "allocations outside a pool": (20, 10 / CHUNK_ROWS),
        "bytes to the host": (0, 0),
        "bytes read of the table": (1e4, 1.5 * ROW_BYTES),
        "other bytes moved": (1e6, 800),
        "peak bytes": (1e6, 8),  # which is the result
    },
    "evaluate": {
        "launches": (600, 120 / CHUNK_ROWS),
        "waits": (200, 20 / CHUNK_ROWS),
        "allocations outside a pool": (50, 14 / CHUNK_ROWS),
        "bytes to the host": (4e5, 256 / CHUNK_ROWS),
        "bytes read of the table": (1e5, 2.5 * ROW_BYTES),
        "other bytes moved": (2e7, 2200),
        "peak bytes": (1.5e6, 16),
    },
}


@pytest.mark.parametrize("call", BUDGETS)
def test_the_job_keeps_to_its_budgets(job, call):
    n_rows = SMALL.n_rows, MORE_ROWS.n_rows
    assert not over_budget(call, job[SMALL][call], job[MORE_ROWS][call], n_rows, BUDGETS[call])


@pytest.mark.parametrize(("call", "most_bytes"), [("fit", 1600), ("score", 24), ("evaluate", 190)])
def test_levels_take_device_memory_but_nothing_more_reaches_the_host(job, call, most_bytes):
    n_more = MORE_LEVELS.n_cards + MORE_LEVELS.n_shops - SMALL.n_cards - SMALL.n_shops
    fetched, held = (
        growth(name, job[SMALL][call], job[MORE_LEVELS][call]) / n_more
        for name in ("bytes to the host", "peak bytes")
    )
    print(f"\n{call}, for each level: {fetched:.2f} bytes to the host, {held:,.0f} held", end="")
    assert fetched < 2  # it varies with the model's ties; a level's key alone has 8 bytes
    assert held <= most_bytes
