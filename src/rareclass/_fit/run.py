"""The fit, from the user's settings and rows to a `Model`. It is the same for every source."""

from __future__ import annotations

from typing import NamedTuple

from rareclass._core.arrays import is_on_gpu
from rareclass._fit.account import origin_of, rows_of_rounds
from rareclass._fit.config import FitConfig
from rareclass._fit.features.search import search_features
from rareclass._fit.finish import calibrate_and_choose_threshold
from rareclass._fit.held_out.cross_fit import cross_fit
from rareclass._fit.left_out import columns_left_out
from rareclass._fit.rounds import train_rounds
from rareclass._fit.rows.count import count_rows
from rareclass._fit.rows.fold_maker import with_splitter_column
from rareclass._fit.suitable_folds import survey_rows
from rareclass._model.policy import named_costs
from rareclass._model.state import Model
from rareclass._selection.draws import RoundRows
from rareclass._sources import open_rows
from rareclass._sources.arguments import Data
from rareclass._sources.interface import Runtime


class Fitted(NamedTuple):
    model: Model
    rows: RoundRows | None  # a model file does not record them
    device: str


def fit_model(config: FitConfig, data: Data, runtime: Runtime) -> Fitted:
    data = with_splitter_column(config, data)
    if data.costs is None:  # so that a column that the threshold names is checked now
        data = data._replace(costs=named_costs(config.threshold))
    left_out = columns_left_out(data, config.ignore)
    with open_rows(data, runtime, in_order=True, ignore=left_out.ignore) as reader:
        config.check_suits(reader)

        surveyed = survey_rows(config, data, count_rows(config, reader))
        rows, survey, _ = surveyed
        encoder = search_features(config, rows, survey)
        rounds = train_rounds(config, rows, survey, encoder)
        scores = cross_fit(config, rows, survey, encoder, rounds)
        origin = origin_of(config, surveyed, rounds, left_out.nested)
        model = calibrate_and_choose_threshold(config, rows, survey, rounds, scores, origin)

        used = rows_of_rounds(rows, survey, rounds.deployed)
        stays_on_device = reader.is_whole and is_on_gpu(data.X)
        return Fitted(model, used if stays_on_device else used.to_host(), reader.device)
