"""What the trial rounds' losses say: which mix is best, and which settings should grow on."""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias

from rareclass._calibration.alignment import between_histograms
from rareclass._core.arrays import Array
from rareclass._fit.training.judge import Judgement
from rareclass._packed.calibration import Calibration

# In shares of the base rate's loss.
_PRICE_OF_DOUBLING = 0.002  # the trees, which makes a model slower to score
_FLATTERY_OF_MIXING = 0.002  # whose trial has two rounds, and so is steadier whatever they are
_MIN_GAIN_TO_GROW = 0.004  # from one judged number of trees to the next
_STRONG_SIGNAL = 0.25  # that the best mix takes off that loss; with less, all margins shrink

_STEPS_TO_CATCH_UP = 2  # that a setting is allowed, at the pace of its last one

Mix: TypeAlias = tuple[int, ...]
"""The number of trees for each setting, or 0 to leave it out. The rest share the rounds evenly."""


class Verdict(NamedTuple):
    judgements: dict[Mix, Judgement]  # each setting's own are in the order of their trees
    head_starts: list[float]  # for each setting, in shares of the base rate's loss

    def best(self, is_consulted: Array | slice = slice(None)) -> Mix:
        """By the rows of some subfolds."""
        return min(self.judgements, key=lambda mix: self._cost(mix, is_consulted))

    def best_alone(self, setting: int) -> Mix:
        return min(self._alone(setting), key=self._cost)

    def loss(self, mix: Mix, is_consulted: Array | slice = slice(None)) -> float:
        """Rounded, since devices add in different orders."""
        return round(float(self.judgements[mix].losses[is_consulted].sum()), 6)

    def curve_to_best(self, mix: Mix) -> Calibration | None:
        """More trees and deeper ones are surer, so each mix has a scale of its own."""
        if mix == self.best():
            return None
        own, deployed = (self.judgements[each].score_weights for each in (mix, self.best()))
        return between_histograms(own, deployed)

    def is_worth_growing(self, setting: int) -> bool:
        *earlier, latest = map(self.loss, self._alone(setting))
        gain = min(earlier) - latest
        lowest = min(map(self.loss, self.judgements))
        return (
            gain > self._scale() * _MIN_GAIN_TO_GROW and latest - _STEPS_TO_CATCH_UP * gain < lowest
        )

    def _scale(self) -> float:
        """Where the signal is weak, all losses are close, and small differences matter."""
        signal = 1 - min(map(self.loss, self.judgements))
        return min(max(signal, 0.0) / _STRONG_SIGNAL, 1.0)

    def _alone(self, setting: int) -> list[Mix]:
        return [mix for mix in self.judgements if mix[setting] == sum(mix)]

    def _cost(self, mix: Mix, is_consulted: Array | slice = slice(None)) -> float:
        settings = [j for j, n_trees in enumerate(mix) if n_trees]
        price = _PRICE_OF_DOUBLING * math.log2(sum(mix) / len(settings))
        flattery = _FLATTERY_OF_MIXING if len(settings) > 1 else 0.0
        head_start = sum(self.head_starts[j] for j in settings) / len(settings)
        return self.loss(mix, is_consulted) + self._scale() * (price + flattery - head_start)
