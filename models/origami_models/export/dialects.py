"""The operators that each engine's graphs are made of."""

import torch

from ..network.config import NORM_EPSILON
from .builder import Builder


class _Standard(Builder):
    """8-bit products as ONNX spells them: values rounded, restored and multiplied as floats."""

    def _round(self, x: str, input_scale: str, dtype: torch.dtype) -> str:
        if dtype == torch.int8:
            # Operators scale an activation only as a whole, so the channels' scales come first.
            x, input_scale = self.op("Div", x, input_scale), self.constant(1)
        zero = self.constant(0, dtype)
        rounded = self.op("QuantizeLinear", x, input_scale, zero)
        return self.op("DequantizeLinear", rounded, input_scale, zero)

    def _quantized_product(self, rounded: str, matrix: str, scale: str, dtype: torch.dtype) -> str:
        if dtype == torch.int8:
            return self.op("MatMul", rounded, self.op("DequantizeLinear", matrix, scale, axis=1))
        return self.op("Gemm", rounded, self.op("DequantizeLinear", matrix, scale), transB=1)


class Cpu(_Standard):
    """ONNX Runtime has no bf16 or fp8 product on the CPU, and widens such weights as it loads."""

    opset = 23
    attention_type = torch.float32

    def rms_norm(self, x: str, scale: str) -> str:
        return self.op("RMSNormalization", x, scale, epsilon=NORM_EPSILON)

    def rotate(self, x: str, positions: str, heads: int, head_size: int) -> str:
        batch, positions = self.reshape(x, 1, -1, heads * head_size), self.reshape(positions, 1, -1)
        tables = self.weight("rope.cos"), self.weight("rope.sin")
        rotated = self.op("RotaryEmbedding", batch, *tables, positions, num_heads=heads)
        return self.reshape(rotated, -1, heads, head_size)

    def attend_to_one_head(
        self, queries: str, key: str, value: str, head_size: int, mask: str | None
    ) -> str:
        if mask:
            return super().attend_to_one_head(queries, key, value, head_size, mask)
        # With no mask this operator works in blocks that fit the cache, and never holds the
        # prefix's 72 MB of logits.
        batches = (self.reshape(it, 1, -1, head_size) for it in (queries, key, value))
        return self.op("MultiHeadAttention", *batches, num_heads=1, domain="com.microsoft")

    def _bf16_product(self, x: str, matrix: str) -> str:
        return self.op("Gemm", x, self.cast(matrix, torch.float32), transB=1)

    def _round(self, x: str, input_scale: str, dtype: torch.dtype) -> str:
        if dtype != torch.int8:
            return super()._round(x, input_scale, dtype)
        scaled = self.op("Mul", x, self.op("Reciprocal", input_scale))
        return self.op("QuantizeLinear", scaled, self.constant(1), self._unsigned_zero())

    def _quantized_product(self, rounded: str, matrix: str, scale: str, dtype: torch.dtype) -> str:
        if dtype != torch.int8:
            return self.op(
                "Gemm", rounded, self.op("Mul", self.cast(matrix, torch.float32), scale), transB=1
            )
        operands = rounded, matrix, self.constant(1), scale, self._unsigned_zero()
        return self.op("MatMulIntegerToFloat", *operands, domain="com.microsoft")

    def _unsigned_zero(self) -> str:
        """The fast integer kernels multiply unsigned activations by signed weights."""
        return self.constant(128, torch.uint8)


class TensorRt(_Standard):
    """Only operators that the TensorRT of JetPack 6 has, with every type stated."""

    opset = 20
    attention_type = torch.bfloat16

    def rotate(self, x: str, positions: str, heads: int, head_size: int) -> str:
        cos, sin = (
            self.op("Gather", self.weight(f"rope.{table}"), self.reshape(positions, -1, 1))
            for table in ("cos", "sin")
        )
        a, b = self.split(self.reshape(x, -1, heads, head_size), 2, axis=2)
        first = self.op("Sub", self.op("Mul", a, cos), self.op("Mul", b, sin))
        second = self.op("Add", self.op("Mul", b, cos), self.op("Mul", a, sin))
        return self.op("Concat", first, second, axis=2)

    def _bf16_product(self, x: str, matrix: str) -> str:
        return self.widen(self.op("Gemm", self.narrow(x), matrix, transB=1))
