"""Builds an ONNX graph a node at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from weald.extras import from_extra

with from_extra("onnx"):
    from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

DOUBLE, INT64, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING
_ML_DOMAIN, _ML_OPERATORS = "ai.onnx.ml", ("LabelEncoder", "TreeEnsemble")
_OPSETS = {"": 21, _ML_DOMAIN: 5}  # The first to have TreeEnsemble.
_MOST_BYTES = 2**31 - 2**26  # Protobuf's limit, less room for what is not counted.


@dataclass(frozen=True)
class Tensor:
    """A value in the graph. Its operators serve formulas that were written for arrays of whole numbers."""

    builder: Builder
    name: str

    def __add__(self, other: Any) -> Tensor:
        return self.builder.apply("Add", self, other)

    def __rmul__(self, other: Any) -> Tensor:
        return self.builder.apply("Mul", other, self)

    def __mod__(self, other: Any) -> Tensor:
        return self.builder.apply("Mod", self, other)

    def __floordiv__(self, other: Any) -> Tensor:
        # Div rounds towards zero.
        return self.builder.apply("Div", self.builder.apply("Sub", self, self % other), other)

    def cast(self, element_type: int) -> Tensor:
        return self.builder.apply("Cast", self, to=element_type)

    def take(self, indices: Any, axis: int = 0) -> Tensor:
        return self.builder.apply("Gather", self, indices, axis=axis)

    def sum(self, axis: int) -> Tensor:
        return self.builder.apply("ReduceSum", self, [axis], keepdims=0)


class Builder:
    """Nodes are written straight into `proto`, since copying a large one would double the memory."""

    def __init__(self, input_names: Iterable[str]) -> None:
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        self.proto = ModelProto(opset_import=opsets, ir_version=helper.find_min_ir_version_for(opsets))
        self.proto.producer_name = self.proto.graph.name = "weald"
        self._taken, self._n_bytes = set(input_names), 0
        self._names = (name for number in count() if (name := f"_{number}") not in self._taken)

    def spend(self, n_bytes: int) -> None:
        """Count what is about to be written."""
        self._n_bytes += n_bytes
        if self._n_bytes > _MOST_BYTES:
            raise ValueError(
                "This model is too large for ONNX, which holds at most 2 GB. "
                "Fit fewer trees, or larger leaves (min_samples_leaf, --min-leaf)."
            )

    def input(self, name: str, kind: int, shape: Sequence[int], doc: str) -> Tensor:
        """`shape` leaves out the first axis, which is the rows."""
        self.proto.graph.input.append(helper.make_tensor_value_info(name, kind, ["rows", *shape], doc))
        return Tensor(self, name)

    def output(self, name: str, tensor: Tensor, dtype: np.dtype, shape: Sequence[int], doc: str) -> None:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        self.proto.graph.node.add(op_type="Identity", input=[tensor.name], output=[name])
        kind = helper.np_dtype_to_tensor_dtype(dtype)
        self.proto.graph.output.append(helper.make_tensor_value_info(name, kind, ["rows", *shape], doc))

    def constant(self, value: Any) -> Tensor:
        array, name = np.asarray(value), next(self._names)
        self.spend(array.nbytes)
        self.proto.graph.initializer.append(numpy_helper.from_array(array, name))
        return Tensor(self, name)

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        """An operand that is not a Tensor becomes a constant."""
        names = [(item if isinstance(item, Tensor) else self.constant(item)).name for item in operands]
        domain, result = _ML_DOMAIN if operator in _ML_OPERATORS else "", next(self._names)
        node = self.proto.graph.node.add(op_type=operator, domain=domain, input=names, output=[result])
        for name, value in attributes.items():
            _set_attribute(node, name, value)
        return Tensor(self, result)

    def side_by_side(self, tensors: Sequence[Tensor]) -> Tensor:
        return self.apply("Concat", *tensors, axis=1) if len(tensors) > 1 else tensors[0]

    def add_up(self, *terms: Any) -> Tensor:
        """Not Add, which onnxruntime drops when a constant would be zero as a float32."""
        return self.apply("Sum", *terms)


def _set_attribute(node: NodeProto, name: str, value: Any) -> None:
    """An array of int64 is a list of ints, and any other array a tensor."""
    if not isinstance(value, np.ndarray):
        node.attribute.append(helper.make_attribute(name, value))
    elif value.dtype == np.int64:  # The helper would check each item's type in Python.
        node.attribute.add(name=name, type=AttributeProto.INTS, ints=value.tolist())
    else:
        node.attribute.add(name=name, type=AttributeProto.TENSOR, t=numpy_helper.from_array(value))
