"""What the first pass over X brings back, apart from rounds' rows: facts, and three samples."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from rareclass._core.array_module import ArrayModule
from rareclass._core.arrays import Array
from rareclass._core.random import Stream
from rareclass._data.facts import ColumnFacts
from rareclass._data.table import as_table
from rareclass._fit.gather import FitPart, Gathered, Pick
from rareclass._fit.plan import RoundsPlan
from rareclass._model.baseline import rows_to_score, sample_rows
from rareclass._selection.draws import Pool, Ranks

_REFERENCE_ROWS = 2_000, 20_000  # the least and the most that are taken from a class


class Overview(NamedTuple):
    facts: list[ColumnFacts]
    rows: Gathered | None

    @classmethod
    def join(cls, pieces: list[Overview]) -> Overview:
        gathered = [piece.rows for piece in pieces if piece.rows is not None]
        facts = ColumnFacts.merged([piece.facts for piece in pieces])
        return cls(facts, Gathered.join(gathered) if gathered else None)


class Samples(NamedTuple):
    """The picks of an overview."""

    reference: Array  # both classes alike, for the schema and the cuts
    to_score: Array  # for the scores that `drift` expects
    to_describe: Array  # for the values that it expects

    @classmethod
    def of(cls, gathered: Gathered) -> Samples:
        return cls._make(pick.rows for pick in gathered.picks)


@dataclass
class OverviewRequest:
    """Takes a part's piece of the `Overview`."""

    everything: RoundsPlan
    n_rows: int
    stream: Stream
    _ranks: dict[str, list[Ranks]] | None = None

    def __call__(self, part: FitPart) -> Overview:
        xp = part.backend.xp
        table = as_table(part.X, keep_types=True)
        of_smaller, of_larger, *of_all = self._drawn(xp, part.backend.device)

        pool = Pool.of(xp, *part.rows.classes)
        smaller_before, larger_before = self.everything.ranks.before[part.rows.number].tolist()
        (smaller,) = of_smaller.within(smaller_before, len(pool.smaller))
        (larger,) = of_larger.within(larger_before, pool.n_larger)
        reference = xp.sort(xp.concatenate([pool.smaller[smaller], pool.larger_at(larger)]))
        others = [ranks.within(part.first_row, table.n_rows)[0] for ranks in of_all]
        picks = [Pick(rows) for rows in (reference, *others)]
        return Overview(ColumnFacts.of_table(table), Gathered.take(part, picks))

    def _drawn(self, xp: ArrayModule, device: str) -> list[Ranks]:
        """Drawn once in each process."""
        if self._ranks is None or device not in self._ranks:
            plan = self.everything
            least, most = _REFERENCE_ROWS
            size = min(max(plan.n_smaller, least), most)
            draws = [
                (self.stream.child(0).choose(xp, size, plan.n_smaller), plan.n_smaller),
                (self.stream.choose(xp, size, plan.n_larger), plan.n_larger),
                (rows_to_score(xp, self.n_rows, plan.n_smaller), self.n_rows),
                (sample_rows(xp, self.n_rows), self.n_rows),
            ]
            self._ranks = {device: [Ranks(ranks.reshape(1, -1), n) for ranks, n in draws]}
        return self._ranks[device]
