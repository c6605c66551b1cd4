"""The whole model as one ONNX graph. Importing this needs the onnx package."""

from __future__ import annotations

from importlib.metadata import version

from onnx import helper

from rareclass._files.onnx_export.features import features_of
from rareclass._files.onnx_export.graph import Graph
from rareclass._files.onnx_export.rounds import mean_score, probability
from rareclass._model.state import Model
from rareclass._packed.forest import Forest
from rareclass._scoring.linear import Linear
from rareclass._scoring.objects import Objects
from rareclass._scoring.predictor import RoundSet

_OUTPUTS = ("probability", "flag")


def onnx_bytes(model: Model) -> bytes:
    schema = model.predictor.schema
    groups = list(map(_packed, model.predictor.groups))
    graph = Graph(_free_prefix(schema.labels))
    chances = probability(mean_score(features_of(graph, schema), groups), model.calibration)
    graph.output("probability", chances, "The event's probability.")
    graph.output("flag", chances >= model.threshold, "Whether it is at least the threshold.")
    exported = graph.model(producer_name="rareclass", producer_version=version("rareclass"))
    facts = {"event": str(model.classes[model.event]), "threshold": repr(float(model.threshold))}
    helper.set_model_props(exported, facts)
    return exported.SerializeToString()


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
