"""Boosted rounds that see only some of the features, and so train on a narrow matrix."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, groupby

from rareclass._learners.interface import Learner, RoundContext, Sample
from rareclass._packed.forest import Forest


class NarrowLearner:
    """See `Learner`. Each sample names its `kept` features, and the trees are for all of them."""

    def __init__(self, booster: Callable[[RoundContext], Learner], context: RoundContext) -> None:
        self._booster = booster
        self._context = context
        whole = booster(context)
        self.margin_shift = whole.margin_shift
        self.takes_offsets = whole.takes_offsets

    def train(self, samples: Sequence[Sample]) -> Iterator[Forest]:
        groups = [list(group) for _, group in groupby(samples, lambda sample: id(sample.kept))]
        return chain.from_iterable(self._context.backend.map(self._train_alike, groups))

    def _train_alike(self, samples: list[Sample]) -> list[Forest]:
        kept = samples[0].kept
        assert kept is not None
        forests = []
        for narrow in self._booster(self._context.only(kept)).train(samples):
            assert isinstance(narrow, Forest)
            forests.append(narrow.widened(kept, self._context.n_categories))
        return forests
