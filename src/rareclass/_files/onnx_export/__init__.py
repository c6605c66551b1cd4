"""The whole model as one ONNX graph. Importing this needs the onnx package."""

from __future__ import annotations

from importlib.metadata import version

import numpy as np
from onnx import helper

from rareclass._costs.costs import Costs
from rareclass._features.schema import Schema
from rareclass._files.onnx_export.features import features_of
from rareclass._files.onnx_export.graph import Graph, Tensor
from rareclass._files.onnx_export.rounds import mean_score, probability
from rareclass._model.policy import named_costs
from rareclass._model.state import Model
from rareclass._packed.forest import Forest
from rareclass._scoring.linear import Linear
from rareclass._scoring.objects import Objects
from rareclass._scoring.predictor import RoundSet

_OUTPUTS = ("probability", "flag")


def onnx_bytes(model: Model) -> bytes:
    schema = model.predictor.schema
    groups = list(map(_packed, model.predictor.groups))
    costs = named_costs(model.rule)
    graph = Graph(_free_prefix((*schema.labels, *(costs._columns.values() if costs else ()))))
    chances = probability(mean_score(features_of(graph, schema), groups), model.calibration)
    graph.output("probability", chances, "The event's probability.")
    flags = (
        chances >= model.threshold if costs is None else _is_worth_flagging(chances, costs, schema)
    )
    graph.output("flag", flags, "Whether it is at least the threshold.")
    exported = graph.model(producer_name="rareclass", producer_version=version("rareclass"))
    facts = {"event": str(model.classes[model.event]), "threshold": repr(float(model.threshold))}
    helper.set_model_props(exported, facts)
    return exported.SerializeToString()


def _is_worth_flagging(chances: Tensor, costs: Costs, schema: Schema) -> Tensor:
    """As `Costs.decide` has it, but for the last bit."""

    def tensor_of(cell: float | str) -> Tensor:
        if not isinstance(cell, str):
            return chances.like(cell)
        if cell in schema.labels and schema.columns[schema.labels.index(cell)].kind.has_levels:
            raise TypeError(f"to_onnx cannot take {cell!r} both as a category and as a cost.")
        return chances.graph.input(cell, np.float64, "A cost.")

    fp, fn, tp, tn = map(tensor_of, costs._cells)
    gain = chances * (fn - tp) - (1 - chances) * (fp - tn)
    wins_a_tie = chances.graph.add("And", bool, gain.equals(0), (fn - tp) > 0)
    return chances.graph.add("Or", bool, gain > 0, wins_a_tie)


def _packed(group: RoundSet) -> Forest | Linear:
    if isinstance(group, Objects):
        raise TypeError(
            f"Rounds of {type(group.members[0].classifier).__name__} are Python objects, which "
            "to_onnx cannot export. Use a named learner, or a classifier that is packed into trees "
            "or linear terms."
        )
    return group


def _free_prefix(columns: tuple[str, ...]) -> str:
    """For the graph's own names, which must differ from those of its inputs."""
    for name in columns:
        if name in _OUTPUTS or not name:
            raise ValueError(
                f"to_onnx cannot export a column named {name!r}: an input needs a name, and "
                f"{_OUTPUTS[0]!r} and {_OUTPUTS[1]!r} are the outputs. Rename it, and fit again."
            )
    prefix = "rareclass/"
    while any(name.startswith(prefix) for name in columns):
        prefix += "/"
    return prefix
