"""The pieces that the three graphs share. Activations are [tokens, width] throughout."""

from ..network import StackConfig
from ..network.config import NORM_EPSILON
from .builder import Builder


class Attention:
    """With one key/value head, all heads of all tokens are queries of a single product."""

    def __init__(self, g: Builder, stack: StackConfig, head_size: int, positions: str) -> None:
        self._g = g
        self._heads = stack.heads
        self._head_size = head_size
        self._positions = positions

    def key_value(self, x: str, layer: str) -> tuple[str, str]:
        g, size = self._g, self._head_size
        key = g.reshape(g.rotate(g.linear(x, f"{layer}.k"), self._positions, 1, size), -1, size)
        return g.narrow(key), g.narrow(g.linear(x, f"{layer}.v"))

    def attend(self, x: str, layer: str, key: str, value: str, mask: str | None = None) -> str:
        g, heads, size = self._g, self._heads, self._head_size
        queries = g.rotate(g.linear(x, f"{layer}.q"), self._positions, heads, size)
        attended = g.attend_to_one_head(queries, key, value, size, mask)
        return g.linear(g.reshape(attended, -1, heads * size), f"{layer}.out")


def mlp(g: Builder, x: str, layer: str) -> str:
    hidden = g.op("Mul", gelu(g, g.linear(x, f"{layer}.gate")), g.linear(x, f"{layer}.up"))
    return g.linear(hidden, f"{layer}.down")


def gelu(g: Builder, x: str) -> str:
    return g.op("Gelu", x, approximate="tanh")


def layer_norm(g: Builder, x: str, name: str) -> str:
    affine = g.weight(f"{name}.weight"), g.weight(f"{name}.bias")
    return g.op("LayerNormalization", x, *affine, epsilon=NORM_EPSILON)
