"""A thin builder of ONNX graphs whose weights stay in the bundle's safetensors files."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from .store import Stored

_OPSET = 23
_IR_VERSION = 11
_RUNTIME_DOMAIN = "com.microsoft"
_TYPES = {
    torch.float32: TensorProto.FLOAT,
    torch.bfloat16: TensorProto.BFLOAT16,
    torch.int8: TensorProto.INT8,
    torch.int64: TensorProto.INT64,
}

type Shape = Sequence[int | str]


class Builder:
    """Values are referred to by their names in the graph."""

    def __init__(self, name: str, index: Mapping[str, Stored]) -> None:
        self._index = index
        self._graph = onnx.GraphProto(name=name)
        # Asking twice for one of these must not add it twice.
        self.weight = cache(self._weight)
        self._quantized = cache(self._quantize)

    def input(self, name: str, shape: Shape, dtype: torch.dtype = torch.float32) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, _TYPES[dtype], shape))
        return name

    def output(self, name: str, value: str, shape: Shape) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self._node(kind, inputs, 1, attributes)[0]

    def split(self, value: str, parts: int) -> list[str]:
        return self._node("Split", [value], parts, {"num_outputs": parts})

    def constant(self, value: float | Sequence[int], dtype: type = np.float32) -> str:
        name = f"constant.{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def reshape(self, value: str, *shape: int) -> str:
        return self.op("Reshape", value, self.constant(shape, np.int64))

    def linear(self, x: str, name: str) -> str:
        """[rows, inputs] through the stored layer `name`, with its bias if it has one."""
        bias = [self.weight(f"{name}.bias")] if f"{name}.bias" in self._index else []
        matrix = self.weight(f"{name}.weight")
        if f"{name}.scale" not in self._index:
            return self.op("Gemm", x, matrix, *bias, transB=1)
        rounded, row_scale, zero = self._quantized(x)
        scales = row_scale, self.weight(f"{name}.scale")
        y = self.op("MatMulIntegerToFloat", rounded, matrix, *scales, zero, domain=_RUNTIME_DOMAIN)
        return self.op("Add", y, *bias) if bias else y

    def model(self) -> onnx.ModelProto:
        domains = {node.domain for node in self._graph.node}
        opsets = [helper.make_opsetid(name, 1 if name else _OPSET) for name in sorted(domains)]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def _node(
        self, kind: str, inputs: Sequence[str], count: int, attributes: dict[str, Any]
    ) -> list[str]:
        name = f"{kind}.{len(self._graph.node)}"
        outputs = [f"{name}.{index}" for index in range(count)]
        self._graph.node.append(helper.make_node(kind, inputs, outputs, name, **attributes))
        return outputs

    def _weight(self, name: str) -> str:
        file, span, dtype, shape = self._index[name]
        tensor = self._graph.initializer.add(name=name, data_type=_TYPES[dtype], dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": file, "offset": span.start, "length": len(span)}.items():
            tensor.external_data.add(key=key, value=str(value))
        # The CPU has no bf16 product; ONNX Runtime widens the weight once, as it loads.
        return self.op("Cast", name, to=TensorProto.FLOAT) if dtype == torch.bfloat16 else name

    def _quantize(self, x: str) -> tuple[str, str, str]:
        """Gives each row its own scale, so that one token's outliers do not flatten the rest."""
        last = self.constant([1], np.int64)
        lowest = self.op("Neg", self.op("ReduceMin", x, last))
        peak = self.op("Max", self.op("ReduceMax", x, last), lowest, self.constant(1e-20))
        scale = self.op("Div", peak, self.constant(127))
        per_row = self.reshape(scale, -1)
        zero = numpy_helper.from_array(np.array([128], np.uint8))
        zeros = self.op("ConstantOfShape", self.op("Shape", per_row), value=zero)
        return (
            self.op("QuantizeLinear", x, per_row, zeros, axis=0),
            scale,
            self.constant(128, np.uint8),
        )
