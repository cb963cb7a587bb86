"""A thin builder of ONNX graphs whose weights stay in the bundle's safetensors files."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from ..network.config import NORM_EPSILON
from .store import Stored

_IR_VERSION = 10
_TYPES = {
    torch.float32: TensorProto.FLOAT,
    torch.bfloat16: TensorProto.BFLOAT16,
    torch.float8_e4m3fn: TensorProto.FLOAT8E4M3FN,
    torch.int8: TensorProto.INT8,
    torch.uint8: TensorProto.UINT8,
    torch.int64: TensorProto.INT64,
}

type Shape = Sequence[int | str]


class Builder(ABC):
    """Values are referred to by their names. A subclass spells out what differs between engines."""

    opset: int
    # The type of attention's products, and so of the key/value cache. All else is fp32.
    attention_type: torch.dtype

    def __init__(self, name: str, index: Mapping[str, Stored]) -> None:
        self._index = index
        self._graph = onnx.GraphProto(name=name)
        self._rounded: dict[str, str] = {}
        # Asking twice for a weight must not add it twice.
        self.weight = cache(self._weight)

    def input(self, name: str, shape: Shape, dtype: torch.dtype = torch.float32) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, _TYPES[dtype], shape))
        return name

    def output(
        self, name: str, value: str, shape: Shape, dtype: torch.dtype = torch.float32
    ) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, _TYPES[dtype], shape))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self._node(kind, inputs, 1, attributes)[0]

    def split(self, value: str, parts: int, axis: int = 0) -> list[str]:
        return self._node("Split", [value], parts, {"num_outputs": parts, "axis": axis})

    def top(self, value: str, count: int) -> list[str]:
        """Each row's largest values, and their indices. Ties go to the lower index."""
        return self._node("TopK", [value, self.constant([count], torch.int64)], 2, {})

    def same(self, labels: str) -> str:
        """From [rows, 1] to [rows, rows]: whether two rows have the same label."""
        return self.op("Equal", labels, self.reshape(labels, 1, -1))

    def constant(self, value: float | Sequence[int], dtype: torch.dtype = torch.float32) -> str:
        name = f"constant.{len(self._graph.initializer)}"
        array = np.array(value, helper.tensor_dtype_to_np_dtype(_TYPES[dtype]))
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def reshape(self, value: str, *shape: int) -> str:
        return self.op("Reshape", value, self.constant(shape, torch.int64))

    def cast(self, value: str, dtype: torch.dtype) -> str:
        return self.op("Cast", value, to=_TYPES[dtype])

    def narrow(self, value: str) -> str:
        """From fp32 to `attention_type`."""
        is_narrow = self.attention_type != torch.float32
        return self.cast(value, self.attention_type) if is_narrow else value

    def widen(self, value: str) -> str:
        """From `attention_type` to fp32."""
        return self.cast(value, torch.float32) if self.attention_type != torch.float32 else value

    def linear(self, x: str, layer: str) -> str:
        """[rows, inputs] through a stored layer, with its bias if it has one."""
        matrix, dtype = self.weight(f"{layer}.weight"), self._index[f"{layer}.weight"].dtype
        if dtype == torch.float32:
            y = self.op("Gemm", x, matrix, transB=1)
        elif dtype == torch.bfloat16:
            y = self._bf16_product(x, matrix)
        else:
            # Layers that read the same input share its scale, so it is rounded only once.
            if x not in self._rounded:
                self._rounded[x] = self._round(x, self.weight(f"{layer}.input_scale"), dtype)
            y = self._quantized_product(
                self._rounded[x], matrix, self.weight(f"{layer}.scale"), dtype
            )
        bias = f"{layer}.bias"
        return self.op("Add", y, self.weight(bias)) if bias in self._index else y

    def unit_rms(self, x: str) -> str:
        square = self.op("ReduceMean", self.op("Mul", x, x), self.constant([-1], torch.int64))
        rms = self.op("Sqrt", self.op("Add", square, self.constant(NORM_EPSILON)))
        return self.op("Div", x, rms)

    def rms_norm(self, x: str, scale: str) -> str:
        return self.op("Mul", self.unit_rms(x), scale)

    def attend(
        self, queries: str, keys: str, values: str, head_size: int, mask: str | None = None
    ) -> str:
        """`keys` are transposed. They and `values` are already narrow."""
        scaled = self.narrow(self.op("Mul", queries, self.constant(head_size**-0.5)))
        logits = self.widen(self.op("MatMul", scaled, keys))
        weights = self.op("Softmax", self.op("Add", logits, mask) if mask else logits)
        return self.widen(self.op("MatMul", self.narrow(weights), values))

    def attend_to_one_head(
        self, queries: str, key: str, value: str, head_size: int, mask: str | None
    ) -> str:
        """`key` and `value` are [keys, head size]. The result is in the order of the queries."""
        return self.attend(queries, self.op("Transpose", key, perm=[1, 0]), value, head_size, mask)

    @abstractmethod
    def rotate(self, x: str, positions: str, heads: int, head_size: int) -> str:
        """RoPE, from [tokens, heads * head size] to [tokens, heads, head size]."""

    def model(self) -> onnx.ModelProto:
        domains = sorted({node.domain for node in self._graph.node})
        opsets = [helper.make_opsetid(name, 1 if name else self.opset) for name in domains]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=_IR_VERSION)

    @abstractmethod
    def _bf16_product(self, x: str, matrix: str) -> str: ...

    @abstractmethod
    def _round(self, x: str, input_scale: str, dtype: torch.dtype) -> str: ...

    @abstractmethod
    def _quantized_product(self, rounded: str, matrix: str, scale: str, dtype: torch.dtype) -> str:
        """The product of what `_round` gave."""

    def _node(
        self, kind: str, inputs: Sequence[str], count: int, attributes: dict[str, Any]
    ) -> list[str]:
        name = f"{kind}.{len(self._graph.node)}"
        outputs = [f"{name}.{index}" for index in range(count)]
        self._graph.node.append(helper.make_node(kind, inputs, outputs, name, **attributes))
        return outputs

    def _weight(self, name: str) -> str:
        file, span, dtype, shape = self._index[name]
        # Quantisation operators take a lone scale only as a scalar.
        dims = () if name.endswith("scale") and shape == (1,) else shape
        tensor = self._graph.initializer.add(name=name, data_type=_TYPES[dtype], dims=dims)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": file, "offset": span.start, "length": len(span)}.items():
            tensor.external_data.add(key=key, value=str(value))
        return name
