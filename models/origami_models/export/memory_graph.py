"""The memory's update and read, for all horizons at once.

A horizon's updated weights are never formed. Reading through them equals reading through the old
ones, less a masked attention over that horizon's gradients. Each bias is the last row of its
matrix, and the state that the engine carries is the change since the episode began.
"""

import torch

from ..network.memory import BASE_RATE, EXPANSION, GELU_CUBIC, GELU_SCALE, INNER_EPSILON
from .builder import Builder
from .transformer import gelu, layer_norm


class _Value:
    """Lets this much arithmetic be written as arithmetic."""

    def __init__(self, g: Builder, name: str) -> None:
        self.g = g
        self.name = name

    def op(self, kind: str, *others: "_Value | float", **attributes: object) -> "_Value":
        names = (o.name if isinstance(o, _Value) else self.g.constant(o) for o in others)
        return _Value(self.g, self.g.op(kind, self.name, *names, **attributes))

    def __add__(self, other: "_Value | float") -> "_Value":
        return self.op("Add", other)

    def __sub__(self, other: "_Value | float") -> "_Value":
        return self.op("Sub", other)

    def __mul__(self, other: "_Value | float") -> "_Value":
        return self.op("Mul", other)

    def __truediv__(self, other: "_Value | float") -> "_Value":
        return self.op("Div", other)

    def __matmul__(self, other: "_Value") -> "_Value":
        return self.op("MatMul", other)

    @property
    def transposed(self) -> "_Value":
        return self.op("Transpose", perm=[0, 2, 1])

    def ints(self, *values: int) -> "_Value":
        return _Value(self.g, self.g.constant(values, torch.int64))

    def reduce(self, kind: str) -> "_Value":
        return self.op(kind, self.ints(-1))

    def with_ones(self) -> "_Value":
        return self.op("Pad", self.ints(0, 0, 0, 0, 0, 1), 1)

    def gelu(self) -> "_Value":
        return _Value(self.g, gelu(self.g, self.name))

    def standardized(self) -> tuple["_Value", "_Value"]:
        centred = self - self.reduce("ReduceMean")
        spread = ((centred * centred).reduce("ReduceMean") + INNER_EPSILON).op("Sqrt")
        return centred / spread, spread


class MemoryGraph:
    def __init__(self, g: Builder, width: int, heads: int) -> None:
        self._g = g
        self._heads, self._size = heads, width // heads
        angles = self._wrap(g.input("chunk", [1])) * self._weight("expert.memory.frequencies")
        self._cos, self._sin = angles.op("Cos"), angles.op("Sin")
        self._magnitudes: list[str] = []

    def recall(self, x: str, index: int, branch: str, writes: str) -> str:
        """What layer `index` adds to `x`. Its next state becomes an output of the graph."""
        g, layer, size = self._g, f"expert.{index}.memory", self._size
        normed = g.unit_rms(x)
        q, k, v = (self._per_head(g.linear(normed, f"{layer}.{kind}"), size) for kind in "qkv")
        q, k = (self._rotate(u / u.reduce("ReduceL2").op("Max", 1e-12)) for u in (q, k))
        together = self._wrap(g.cast(g.same(branch), torch.float32))
        rates = self._per_head(g.linear(normed, f"{layer}.rate"), 1).op("Sigmoid")
        rates = rates * (BASE_RATE / size) / together.reduce("ReduceSum")

        shapes = (
            [self._heads, size + 1, EXPANSION * size],
            [self._heads, EXPANSION * size + 1, size],
        )
        names = f"memory.{index}.1", f"memory.{index}.2"
        changes = [
            self._wrap(g.input(name, shape)) for name, shape in zip(names, shapes, strict=True)
        ]
        w1, w2 = (self._weight(f"{layer}.start{n + 1}") + changes[n] for n in range(2))
        gain, bias = self._weight(f"{layer}.norm.weight"), self._weight(f"{layer}.norm.bias")

        keys = k.with_ones()
        z1 = keys @ w1
        hidden = z1.gelu().with_ones()
        unit, spread = (hidden @ w2).standardized()
        c = gain * (k + unit * gain + bias - v)
        g2 = rates * (c - c.reduce("ReduceMean") - unit * (c * unit).reduce("ReduceMean")) / spread
        without_bias = w2.op("Slice", w2.ints(0), w2.ints(-1), w2.ints(1))
        g1 = (g2 @ without_bias.transposed) * _gelu_slope(z1)

        kept = self._wrap(g.cast(writes, torch.float32))
        steps = keys.transposed @ (g1 * kept), hidden.transposed @ (g2 * kept)
        for name, shape, change, step in zip(names, shapes, changes, steps, strict=True):
            g.output(f"next.{name}", (following := change - step).name, shape)
            self._magnitudes.append(g.reshape(following.op("ReduceL1").name, 1))

        queries = q.with_ones()
        read = (queries @ w1 - ((queries @ keys.transposed) * together) @ g1).gelu().with_ones()
        read = read @ w2 - ((read @ hidden.transposed) * together) @ g2
        read = (q + read.standardized()[0] * gain + bias).op("Transpose", perm=[1, 0, 2])
        merged = layer_norm(g, g.reshape(read.name, -1, self._heads * size), f"{layer}.post_norm")
        return g.op("Mul", g.linear(merged, f"{layer}.out"), g.weight(f"{layer}.gate"))

    def finish(self) -> None:
        """Lets the runtime see that the next state is finite without fetching it."""
        magnitudes = self._g.op("Concat", *self._magnitudes, axis=0)
        self._g.output("magnitudes", magnitudes, [len(self._magnitudes)])

    def _wrap(self, name: str) -> _Value:
        return _Value(self._g, name)

    def _weight(self, name: str) -> _Value:
        return self._wrap(self._g.weight(name))

    def _per_head(self, x: str, size: int) -> _Value:
        return self._wrap(self._g.reshape(x, -1, self._heads, size)).op("Transpose", perm=[1, 0, 2])

    def _rotate(self, x: _Value) -> _Value:
        a, b = map(self._wrap, self._g.split(x.name, 2, axis=2))
        return (a * self._cos - b * self._sin).op("Concat", b * self._cos + a * self._sin, axis=2)


def _gelu_slope(z: _Value) -> _Value:
    t = ((z + z * z * z * GELU_CUBIC) * GELU_SCALE).op("Tanh")
    return (t + 1) * 0.5 - z * (t * t - 1) * (z * z * (3 * GELU_CUBIC) + 1) * (0.5 * GELU_SCALE)
