"""Surveying the rows until the folds suit them.

The first survey has the folds that the user's arguments ask for. It is made again with others if it
shows a clock, an entity with one label, counts, copied rows, or rows that are sorted by a category.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from rareclass._core.messages import warn_user
from rareclass._core.text import capitalised
from rareclass._feature_search.clocks import likely_clock
from rareclass._fit.config import PIECES, FitConfig
from rareclass._fit.rows.copies import find_copies
from rareclass._fit.rows.count import TrainingRows, count_rows
from rareclass._fit.rows.counts import PieceReader, are_counts
from rareclass._fit.rows.entities import find_entity, read_entities
from rareclass._fit.rows.fold_maker import USUAL_FOLDS, FoldMaker
from rareclass._fit.rows.folds import Folds
from rareclass._fit.rows.leaks import find_leaks
from rareclass._fit.rows.order import is_sorted_by_category
from rareclass._fit.rows.weighting import Weighting
from rareclass._fit.survey import Survey, survey_with
from rareclass._model.plan import Remark
from rareclass._selection.splits import TooFewToFoldError
from rareclass._sources.arguments import Data
from rareclass._sources.interface import Part
from rareclass._tables.clock import Clock
from rareclass._tables.date_spellings import DayOrder
from rareclass._tables.wrap_table import as_table

_MIN_PIECES = 3  # so that a split trains on two, each with rates from the other


class Surveyed(NamedTuple):
    rows: TrainingRows  # in pieces, if their weights are counts
    survey: Survey
    remarks: dict[int, Remark]  # by column, for the plan


def survey_rows(config: FitConfig, data: Data, rows: TrainingRows) -> Surveyed:
    surveyor = _Surveyor(config, data, rows)
    surveyor.survey_by_the_clock()
    surveyor.name_leaks_and_counters()
    surveyor.heed_order_and_copies()
    surveyor.heed_entities()
    surveyor.heed_counts()
    return Surveyed(surveyor.rows, surveyor.survey, surveyor.remarks)


class _Surveyor:
    """Holds the latest survey, and what made its folds."""

    survey: Survey

    def __init__(self, config: FitConfig, data: Data, rows: TrainingRows) -> None:
        self._config = config
        self._data = data
        self._weighting = Weighting.read(config, data.costs, rows)
        self._maker = FoldMaker(config, rows, data)
        self.rows = rows
        self.remarks: dict[int, Remark] = {}

    def survey_by_the_clock(self) -> None:
        """The first survey. A right guess at an unnamed clock saves making it twice."""
        plain = self._maker
        if plain.has_clock or not self._survey_by_a_guess():
            self._maker = plain
            self.survey = self._survey_with(plain.make())
            if not plain.has_clock and (found := self.survey.clocks.found) is not None:
                self._try_clock(found, self.survey.schema.columns[found].day_order)

        delay = self._config.label_delay
        if not plain.has_clock and (found := self.survey.clocks.found) is not None:
            delay.check_suits(self.survey.schema.columns[found].kind.is_time)
            if self._maker.has_clock:
                self.remarks[found] = "clock"
        if delay.length and not self._maker.has_clock:
            raise ValueError("label_delay needs to know when each row happened. Pass time= too.")

    def name_leaks_and_counters(self) -> None:
        survey = self.survey
        leaks = find_leaks(survey.schema, survey.samples, survey.parts, self.rows, self._data.y)
        self.remarks |= dict.fromkeys(survey.clocks.serial, "counter")
        self.remarks |= dict.fromkeys(leaks, "leak")
        for j in survey.clocks.doubtful:
            if j in survey.clocks.serial:
                taken_for, cure = "a row number", "divide it by a constant, so that it is not whole"
            else:
                taken_for, cure = "the time", "shuffle the rows, or name the real clock with time="
            warn_user(
                f"{capitalised(survey.schema.described[j])} is taken for {taken_for}, and gives no "
                f"feature, though risk varies with it. If it is a quantity, {cure}."
            )

    def heed_order_and_copies(self) -> None:
        if not self._maker.has_free_hand:
            return
        survey = self.survey
        if survey.folds.follow_order and is_sorted_by_category(
            survey.stats, survey.samples.for_order
        ):
            survey = self.survey = self._survey_with(self._maker.make(may_follow_order=False))
        if not _would_mind_copies(survey):
            return
        sample = survey.samples.for_copies
        copies = find_copies(survey.schema, sample, survey.parts, self.rows, survey.folds)
        if copies is not None and (copies.folds is not None or survey.has_unseen_rows):
            # No row is truly unseen, if its copy may have been drawn.
            self.survey = self._survey_with(copies.folds or survey.folds, may_align=False)

    def heed_entities(self) -> None:
        """A label's delay says that an entity's earlier labels are known, and so are no leak."""
        maker = self._maker
        if maker.has_groups or maker.has_chosen_splits or self._config.label_delay.length:
            return
        survey = self.survey
        entity = find_entity(survey.tallies | survey.integer_tallies, self.rows.event_is_larger)
        if entity is None:
            return
        column = capitalised(survey.schema.described[entity])
        finding = f"{column} names entities whose rows all share one label."
        name = survey.schema.labels[entity]
        if self._maker.has_clock:
            self.remarks[entity] = "leak"
            warn_user(
                f"{finding} If that was given to them all afterwards, earlier rows leak it, so "
                f"pass groups={name!r}. If each label is known in its turn, pass label_delay."
            )
            return
        groups = survey.parts.map(partial(read_entities, survey.schema, entity)).keep()
        if self._try(self._maker.with_groups(groups)):
            self.remarks[entity] = "entity"
            warn_user(
                f"{finding} Each is kept in one fold, so the model is one for new entities. Pass "
                f"groups={name!r} to confirm that. If the same ones will come again, pass "
                "cv=StratifiedKFold(shuffle=True), or time= and label_delay."
            )

    def heed_counts(self) -> None:
        """With a clock or groups, a row's twin shares its fold anyway."""
        if self._maker.has_clock or self._maker.has_groups:
            return
        if not are_counts(self.rows, self.survey.parts, self.survey.clocks.serial):
            return
        if self._maker.has_chosen_splits:
            warn_user(
                "The weights are counts of equal rows, and these splits would hold out all that a "
                "row stands for at once. Give cv a number of folds, which shares each count out."
            )
            return
        config = replace(self._config, pos_label=self.rows.labels[1])
        n_pieces = max(config.cv, _MIN_PIECES) if config.needs_cross_fit else USUAL_FOLDS
        pieces = PieceReader(self.rows, n_pieces, config.stream.child(PIECES))
        self.rows = replace(count_rows(config, pieces), n_pieces=n_pieces)
        self._maker = FoldMaker(config, self.rows, self._data)
        self.survey = self._survey_with(self._maker.make())

    def _survey_by_a_guess(self) -> bool:
        """Whether a clock was guessed, and the survey by it then found the same one."""
        guesses = self.rows.reader.parts("X").first().map(_likely_clock).collect()
        guess = next(iter(guesses), None)
        if guess is None or not self._try_clock(guess, None):
            return False
        return self.survey.clocks.found == guess

    def _try_clock(self, position: int, order: DayOrder | None) -> bool:
        parts = self.rows.reader.parts("X", columns=[position])
        clocks = parts.map(partial(_read_clock, position, order)).keep()
        return self._try(self._maker.with_clock(clocks))

    def _survey_with(self, folds: Folds, may_align: bool = True) -> Survey:
        return survey_with(self._config, self.rows, self._weighting, folds, may_align)

    def _try(self, maker: FoldMaker) -> bool:
        """What the user did not ask for is no reason to refuse the rows."""
        try:
            folds = maker.make()
        except TooFewToFoldError:
            return False
        self._maker = maker
        self.survey = self._survey_with(folds)
        return True


def _likely_clock(part: Part) -> int | None:
    return likely_clock(as_table(part.data.X, keep_types=True))


def _read_clock(position: int, order: DayOrder | None, part: Part) -> Clock:
    column = as_table(part.data.X, keep_types=True).whole_column(position)
    return Clock.read(
        part.backend, column, part.is_whole, is_local=True, may_have_gaps=True, order=order
    )


def _would_mind_copies(survey: Survey) -> bool:
    """Whether anything may be judged or counted out of fold."""
    splits = survey.folds.splits
    identifiers = [
        each for each in survey.schema.columns if each.kind.has_levels and not each.is_category
    ]
    return splits.n_subfolds > 1 and bool(len(splits) or identifiers or survey.integers)
