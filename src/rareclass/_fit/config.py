"""The user's settings for a fit, checked before any work on the data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from rareclass._calibration.curves import FITTED
from rareclass._core.messages import check_choice, warn_user
from rareclass._core.random import Stream, read_seed
from rareclass._costs.costs import check_costs
from rareclass._fit import auto
from rareclass._fit.auto import AUTO, Choice, is_auto
from rareclass._learners import Recipe, choose_learners
from rareclass._model.policy import (
    check_bands,
    check_can_decide_by_row,
    check_rule,
    named_costs,
    needs_counts,
    needs_row_costs,
    needs_time,
)
from rareclass._selection.splits import Splitter, check_cv
from rareclass._sources.arguments import Data
from rareclass._sources.interface import Reader
from rareclass._sweep.bands import Bands
from rareclass._sweep.objective import NEEDS_TIME, Rule
from rareclass._tables.time_lengths import TimeLength

# A fit's random streams.
SAMPLES, FOLDS, DEPLOYED, CROSS_FIT, PILOTS, ENTITIES, PIECES = range(7)

NO_CLOSED_FORM = (
    "calibration='prior' cannot undo these rounds' weights, loss or margins in closed form. Use "
    "'sigmoid', which measures their effect."
)


@dataclass(frozen=True)
class FitConfig:
    """The parameters of `RareClassEnsemble` and of its `fit` that decide the model."""

    estimator: Any
    n_estimators: int | str
    estimator_params: Mapping[str, Any] | None
    sampler: Any
    sampling_strategy: float | str
    class_weight: Any
    calibration: str | None
    threshold: Rule
    bands: Bands | None
    cv: Any
    pos_label: Any
    categorical_features: Any
    ignore: Any
    random_state: int  # a seed, drawn from what the user gave
    label_delay: TimeLength

    @classmethod
    def read(cls, params: Mapping[str, Any], data: Data) -> FitConfig:
        given = {field.name: params[field.name] for field in fields(cls)}
        given["random_state"] = read_seed(given["random_state"])
        given["label_delay"] = TimeLength.read_optional(given["label_delay"], "label_delay")
        config = cls(**given)
        config._check_settings()
        config._check_arguments(data)
        return config

    @property
    def stream(self) -> Stream:
        return Stream(self.random_state)

    @property
    def sampling(self) -> Choice:
        return auto.choose_sampler(self.sampler, self.estimator, self.calibration)

    @property
    def is_hard(self) -> bool:
        return not self.has_sampler_object and self.sampling.value == "hard"

    @property
    def has_sampler_object(self) -> bool:
        return hasattr(self.sampler, "fit_resample")

    @property
    def has_boosted_rounds(self) -> bool:
        return auto.is_booster(self.estimator)

    def n_rounds(self, n_smaller: int) -> Choice:
        return auto.choose_n_rounds(self.n_estimators, self.is_hard, n_smaller)

    def ratio(self, n_smaller: int, n_larger: int) -> Choice:
        """The smaller class over the larger, in the rows drawn for a round; 0 takes every row."""
        if self.sampler is None or self.has_sampler_object:
            return Choice(0.0, "The sampler is given every row.")
        return auto.choose_ratio(self.sampling_strategy, self.is_hard, n_smaller, n_larger)

    def learner(self, device: str) -> Choice:
        return auto.choose_estimator(self.estimator, self.estimator_params, device)

    def tree_settings(self, n_smaller: int) -> list[auto.TreeSetting]:
        """Those to put on trial. There are none if the user has left nothing to choose."""
        if not (is_auto(self.sampler) and self.is_hard):
            return []
        settings = auto.tree_settings(self.estimator_params, n_smaller)
        is_settled = len(settings) == 1 and "n_estimators" in settings[0].params
        return [] if is_settled else settings

    @property
    def tunes_threshold(self) -> bool:
        return needs_counts(self.threshold, self.calibration is not None)

    @property
    def needs_cross_fit(self) -> bool:
        return self.tunes_threshold or self.calibration in FITTED

    @property
    def weighs_by_costs(self) -> bool:
        return isinstance(self.class_weight, str) and self.class_weight == "costs"

    def learns_row_costs(self, data: Data) -> bool:
        return self.weighs_by_costs and data.costs is not None and data.costs.is_per_row

    def recipes(self, device: str, params: Any) -> list[Recipe]:
        """The learners, with these in place of `estimator_params`."""
        return choose_learners(self.learner(device).value, params, device, self.is_hard)

    def check_suits(self, reader: Reader) -> None:
        if not reader.is_whole:
            self._check_takes_parts()
        self.recipes(reader.device, self.estimator_params)

    def _check_takes_parts(self) -> None:
        """The one list of what a fit from files or from Dask refuses."""
        has_own_splits = isinstance(self.cv, Integral | Splitter) or not self.needs_cross_fit
        if self.sampler is None or self.has_sampler_object:
            setting = f"sampler={self.sampler!r}"
            instead = "'auto', 'uniform' or 'hard'"
        elif not has_own_splits:
            setting = f"A {type(self.cv).__name__} as cv"
            instead = "a number of folds, TimeSplit or GroupSplit"
        else:
            return
        raise ValueError(
            f"{setting} needs all rows at once, and these come in parts. Use {instead}, or fit on "
            "a table in memory."
        )

    def _check_settings(self) -> None:
        check_choice("calibration", self.calibration, (*FITTED, "prior", None))
        if not self.has_sampler_object:
            samplers = AUTO, "uniform", "hard", None
            check_choice("sampler", self.sampler, samplers, "has fit_resample")
        elif self.sampling_strategy not in (AUTO, 1):
            raise ValueError(
                "sampling_strategy does not reach a sampler object; set it on the sampler."
            )
        n_rounds = self.n_estimators
        if not is_auto(n_rounds) and (not isinstance(n_rounds, Integral) or int(n_rounds) < 1):
            raise ValueError(
                f"n_estimators must be a whole number, 1 or more, or 'auto'; not {n_rounds!r}."
            )
        ratio = self.sampling_strategy
        if not is_auto(ratio) and (not isinstance(ratio, Real) or not 0 < float(ratio) < math.inf):
            raise ValueError(
                "sampling_strategy must be a ratio above 0, such as 0.2 for 1:5, or 'auto'; not "
                f"{ratio!r}."
            )
        check_rule(self.threshold)
        if named_costs(self.threshold):
            check_can_decide_by_row(self.calibration is not None, self.weighs_by_costs)
        check_bands(self.bands, self.calibration is not None)
        check_cv(self.cv)

    def _check_arguments(self, data: Data) -> None:
        check_costs(data.costs)
        if data.y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        if needs_time(self.threshold) and data.time is None:
            raise ValueError(NEEDS_TIME)
        tunes_for_costs = needs_row_costs(self.threshold)
        if tunes_for_costs and data.costs is None:
            raise ValueError("threshold asks for the lowest cost, so fit needs costs=Costs(...).")
        if self.learns_row_costs(data) and self.calibration == "prior":
            raise ValueError(NO_CLOSED_FORM)
        if data.costs is not None and not (tunes_for_costs or self.weighs_by_costs):
            warn_user(
                f"threshold={self.threshold!r} takes no account of the costs passed to fit. Use "
                "threshold='cost' to tune for them, or class_weight='costs' to train on them."
            )
