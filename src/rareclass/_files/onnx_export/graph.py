"""Building an ONNX graph by writing arithmetic."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from rareclass._core.arrays import Array

ML = "ai.onnx.ml"
MICROSOFT = "com.microsoft"
_VERSIONS = {"": 21, ML: 5, MICROSOFT: 1}
_IR_VERSION = 10


class Graph:
    """`prefix` starts the names of all that is neither an input nor an output."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._scalars: dict[tuple[str, str], Tensor] = {}
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: DTypeLike, meaning: str) -> Tensor:
        """With one value for each row, as an output has. One of that name is made only once."""
        self._inputs.setdefault(name, _described(name, dtype, meaning))
        return Tensor(self, name, np.dtype(dtype))

    def output(self, name: str, tensor: Tensor, meaning: str) -> None:
        self._nodes.append(helper.make_node("Identity", [tensor.name], [name]))
        self._outputs.append(_described(name, tensor.dtype, meaning))

    def constant(self, values: Any, dtype: DTypeLike | None = None) -> Tensor:
        array = np.asarray(values, dtype)
        key = (array.dtype.str, repr(array.item())) if array.ndim == 0 else None
        if key in self._scalars:
            return self._scalars[key]
        tensor = Tensor(self, f"{self._prefix}constant{len(self._constants)}", array.dtype)
        self._constants.append(numpy_helper.from_array(array, tensor.name))
        if key:
            self._scalars[key] = tensor
        return tensor

    def add(
        self,
        operator: str,
        dtype: DTypeLike,
        *inputs: Tensor,
        domain: str = "",
        n_outputs: int = 1,
        **attributes: Any,
    ) -> Tensor:
        """A node, whose first output has this type. Arrays among the attributes become tensors."""
        name = f"{self._prefix}{operator}{len(self._nodes)}"
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = numpy_helper.from_array(value)
        names = [tensor.name for tensor in inputs]
        outputs = [name, *(f"{name}/{number}" for number in range(1, n_outputs))]
        self._nodes.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return Tensor(self, name, np.dtype(dtype))

    def model(self, **facts: Any) -> onnx.ModelProto:
        graph = helper.make_graph(
            self._nodes, "rareclass", list(self._inputs.values()), self._outputs, self._constants
        )
        domains = sorted({node.domain for node in self._nodes})
        opsets = [helper.make_opsetid(domain, _VERSIONS[domain]) for domain in domains]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, **facts)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. A Python number beside it takes its type."""

    graph: Graph
    name: str
    dtype: np.dtype[Any]

    def apply(self, operator: str, *others: Tensor | float, **attributes: Any) -> Tensor:
        """An operator that keeps the type."""
        return self.graph.add(operator, self.dtype, self, *map(self.like, others), **attributes)

    def like(self, value: Tensor | float) -> Tensor:
        return value if isinstance(value, Tensor) else self.graph.constant(value, self.dtype)

    def astype(self, dtype: DTypeLike) -> Tensor:
        if self.dtype == dtype:
            return self
        return self.graph.add("Cast", dtype, self, to=_type_code(dtype))

    def __add__(self, other: Tensor | float) -> Tensor:
        return self.apply("Add", other)

    def __sub__(self, other: Tensor | float) -> Tensor:
        return self.apply("Sub", other)

    def __rsub__(self, other: float) -> Tensor:
        return self.like(other) - self

    def __mul__(self, other: Tensor | float) -> Tensor:
        return self.apply("Mul", other)

    def __truediv__(self, other: Tensor | float) -> Tensor:
        return self.apply("Div", other)

    def __rtruediv__(self, other: float) -> Tensor:
        return self.like(other) / self

    def __neg__(self) -> Tensor:
        return self.apply("Neg")

    def __lt__(self, other: Tensor | float) -> Tensor:
        return self.graph.add("Less", bool, self, self.like(other))

    def __gt__(self, other: Tensor | float) -> Tensor:
        return self.graph.add("Greater", bool, self, self.like(other))

    def __ge__(self, other: Tensor | float) -> Tensor:
        return self.graph.add("GreaterOrEqual", bool, self, self.like(other))

    def equals(self, other: Tensor | float) -> Tensor:
        return self.graph.add("Equal", bool, self, self.like(other))

    def is_nan(self) -> Tensor:
        return self.graph.add("IsNaN", bool, self)

    def replaced(self, where: Tensor, by: Tensor | float) -> Tensor:
        return self.graph.add("Where", self.dtype, where, self.like(by), self)

    def clipped(self, lowest: float, highest: float) -> Tensor:
        """NaN stays NaN, which ONNX's own Clip does not promise."""
        return self.replaced(self < lowest, lowest).replaced(self > highest, highest)

    def as_column(self) -> Tensor:
        return self.apply("Unsqueeze", self.graph.constant([1], np.int64))

    def column(self, position: int) -> Tensor:
        return self.apply("Gather", self.graph.constant(position, np.int64), axis=1)

    def rows_of(self, table: Array) -> Tensor:
        """`table[self]`. A negative position counts from the end."""
        return self.graph.constant(table).apply("Gather", self)

    def mapped(self, keys: Array, values: Array, otherwise: int) -> Tensor:
        """The int64 value of each key, which may be text."""
        if keys.dtype == object:
            listed = {"keys_strings": keys.tolist(), "values_int64s": values.tolist()}
        else:
            listed = {"keys_tensor": keys, "values_tensor": values.astype(np.int64)}
        default = np.array([otherwise], np.int64)
        return self.graph.add(
            "LabelEncoder", np.int64, self, domain=ML, default_tensor=default, **listed
        )

    def n_below(self, rising: Array) -> Tensor:
        """`np.searchsorted(rising, self)`, by bisection. It is 0 for NaN."""
        n_steps = len(rising).bit_length()
        padded = np.r_[-np.inf, rising, np.full((1 << n_steps) - len(rising), np.inf)]
        table = self.graph.constant(padded)
        found = self.graph.constant(0, np.int64)
        for step in reversed(range(n_steps)):
            further = found + (1 << step)
            found = found.replaced(table.apply("Gather", further) < self, further)
        return found


def _type_code(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _described(name: str, dtype: DTypeLike, meaning: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _type_code(dtype), ["rows"], meaning)
