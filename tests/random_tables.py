"""Seeded tables that mix the kinds of column that real ones have."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

START = pd.Timestamp("2022-03-01")


class Table(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    beside: dict  # arguments of `fit` that have a value for each row


def random_table(seed):
    """Most columns have some effect on the risk. The rows are in the order of a clock.

    Even seeds give tables of any size. Odd ones give enough events for crosses to be found, and
    begin with an identifier and a column that matters only beside it.
    """
    rng = np.random.default_rng(seed)
    is_rich = seed % 2 == 1
    maker = _Maker(rng, n_rows=int(_log_uniform(rng, 6000 if is_rich else 150, 15_000)))
    makes = list(rng.choice(_KINDS, rng.integers(1, 11)))
    strengths = list(rng.choice([0, 0.7, 1.5], len(makes)))
    if is_rich:
        makes[:2] = _Maker.customer, rng.choice([_Maker.spending, _Maker.partner])
        strengths[:2] = 0.7, 3
    risk = np.zeros(maker.n_rows)
    columns = {}
    for number, (make, strength) in enumerate(zip(makes, strengths, strict=True)):
        values, effect = make(maker)
        values = pd.Series(values)
        is_planted = is_rich and number < 2
        columns[f"{make.__name__}{number}"] = values if is_planted else maker.with_gaps(values)
        risk += strength * _standardised(effect)
    rate = _log_uniform(rng, 0.03 if is_rich else 0.005, 0.2)
    risk += rng.logistic(size=maker.n_rows)
    y = rng.random(maker.n_rows) < expit(20 * (risk - np.quantile(risk, 1 - rate)))
    return Table(pd.DataFrame(columns), y, maker.beside())


def noise_columns(seed, n_rows, n_numbers):
    """Some numbers, a count, an identifier, a category and a time, that say nothing."""
    rng = np.random.default_rng([seed, 1])
    columns = {
        **{f"number {j}": rng.lognormal(size=n_rows) for j in range(n_numbers)},
        "count": rng.poisson(rng.lognormal(4, 1, n_rows)),
        "token": np.char.add("t", rng.integers(n_rows // 4, size=n_rows).astype(str)),
        "colour": rng.choice(["red", "green", "blue"], n_rows),
        "time": START - pd.to_timedelta(rng.integers(10**8, size=n_rows), "s"),
    }
    return pd.DataFrame(columns).add_prefix("noise ")


def _log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def _standardised(effect):
    effect = np.asarray(effect, float)
    return (effect - effect.mean()) / (effect.std() or 1)


class _Maker:
    """Each kind of column is a method, which gives its values and its effect on the risk."""

    def __init__(self, rng, n_rows):
        self.rng = rng
        self.n_rows = n_rows
        self.no_effect = np.zeros(n_rows)
        tick = rng.choice([1, 3600, 86_400, 30 * 86_400])  # all but the first give ties
        seconds = np.sort(rng.uniform(0, 86_400 * rng.choice([3, 90, 900]), n_rows)) // tick * tick
        self.clock = START + pd.to_timedelta(seconds, "s")
        self._levels = []
        self._numbers = []

    def beside(self):
        rng = self.rng
        choices = {
            "time": (0.4, self.clock),
            "groups": (0.15, self._earlier_levels()),
            "sample_weight": (0.15, rng.choice([0, 0.5, 1, 20], self.n_rows)),
        }
        return {name: values for name, (odds, values) in choices.items() if rng.random() < odds}

    def with_gaps(self, values):
        share = self.rng.choice([0, 0, 0, 0.02, 0.5, 0.998])
        if share and values.dtype == bool:
            values = values.astype("boolean")
        return values.mask(self.rng.random(self.n_rows) < share)

    def number(self):
        size = self.rng.normal(size=self.n_rows)
        shapes = [
            size,
            np.exp(2 * size).round(2),
            np.maximum(size, 0),
            1.7e9 + 100 * size,
            np.where(size > 2.5, np.inf, size * 1e37),
            np.exp(size).astype(np.float32) * np.float32(1e-30),
        ]
        self._numbers.append(values := shapes[self.rng.integers(len(shapes))])
        return values, size

    def count(self):
        self._numbers.append(values := self.rng.lognormal(3, 1.5, self.n_rows).astype(int))
        return values, np.log1p(values)

    def serial(self):
        numbers = np.arange(self.n_rows)
        return self.rng.choice([numbers, 10**17 + numbers]), self.no_effect

    def identifier(self):
        levels = self._new_levels()
        return self._spelt(levels), self._for_each(levels)

    def customer(self):
        """An identifier whose levels recur."""
        levels = self.rng.integers(_log_uniform(self.rng, 70, self.n_rows / 10), size=self.n_rows)
        self._levels.append(levels)
        return pd.Categorical(levels), self._for_each(levels)

    def spending(self):
        return self.amount(spread=0.2)

    def coarser(self):
        """It is determined by another identifier, as a bank is by a card."""
        levels = self._earlier_levels() // self.rng.choice([1, 3, 20])
        return self._spelt(levels), self._for_each(levels)

    def partner(self):
        """It mostly goes with another identifier, as a device does with a user."""
        is_stranger = self.rng.random(self.n_rows) < 0.05
        levels = self._earlier_levels()
        partners = np.where(is_stranger, self.rng.permutation(levels), levels)
        return np.char.add("with-", partners.astype(str)), is_stranger

    def amount(self, spread=None):
        """It has a usual value for an identifier, which may fix it exactly or nearly."""
        surprise = self.rng.normal(size=self.n_rows)
        spread = spread or self.rng.choice([0, 1e-9, 0.01, 0.3])
        values = np.exp(2 * self._for_each(self._earlier_levels()) + spread * surprise)
        self._numbers.append(values := values - self.rng.choice([0, 0, 2]))
        return values, surprise if spread > 1e-3 else self.no_effect

    def multiple(self):
        """It is determined by another number, and perhaps an identifier."""
        number = self._numbers[-1] if self._numbers else self.count()[0]
        factors = np.exp(self._for_each(self._earlier_levels()) * self.rng.integers(2))
        return number * factors, self.no_effect

    def flag(self):
        values = self.rng.random(self.n_rows) < self.rng.choice([0.003, 0.3])
        return values, values

    def constant(self):
        value = self.rng.choice(np.array([0, 7.5, "same", True, START, np.nan], object))
        return [value] * self.n_rows, self.no_effect

    def moment(self):
        zone = self.rng.choice([None, "Asia/Kolkata"])
        phase = getattr(self.clock, self.rng.choice(["hour", "day_of_week", "day", "month"]))
        return self.clock.tz_localize(zone), phase % 7 < 2

    def opened(self):
        days = self.rng.exponential(200, self.n_rows).round()
        return (self.clock - pd.to_timedelta(days, "D")).floor("D"), days < 30

    def duration(self):
        seconds = self.rng.lognormal(5, 2, self.n_rows).round()
        return pd.to_timedelta(seconds, "s"), np.log1p(seconds)

    def _new_levels(self):
        rng = self.rng
        n_levels = int(_log_uniform(rng, 2, 3 * self.n_rows))
        levels = (n_levels * rng.random(self.n_rows) ** rng.choice([1, 3, 30])).astype(int)
        self._levels.append(np.sort(levels) if rng.random() < 0.15 else levels)
        return self._levels[-1]

    def _earlier_levels(self):
        if not self._levels:
            return self._new_levels()
        return self._levels[self.rng.integers(len(self._levels))]

    def _for_each(self, levels):
        return self.rng.normal(size=levels.max() + 1)[levels]

    def _spelt(self, levels):
        texts = np.char.add("id-", levels.astype(str))
        codes = levels * 7919 % 100_003
        return [texts, texts, pd.Categorical(texts), pd.Categorical(codes), codes][
            self.rng.integers(5)
        ]


_KINDS = [
    *(_Maker.number, _Maker.count, _Maker.serial, _Maker.flag, _Maker.constant, _Maker.multiple),
    *(_Maker.identifier, _Maker.identifier, _Maker.coarser, _Maker.partner),
    *(_Maker.amount, _Maker.amount, _Maker.moment, _Maker.opened, _Maker.duration),
]
