"""The action expert's graph. Each layer is given its own table of rows.

That is how guidance shares work without another graph: its rows are simply absent from the tables
of the layers before the first perturbed one.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import torch

from ..network import NetworkConfig
from ..network.mixture import ACTIVE_EXPERTS
from .builder import Builder
from .memory_graph import MemoryGraph
from .transformer import Attention, mlp

# Added to the attention logit of a key that must not be seen. Its softmax is exactly zero.
_HIDDEN = -1e30


class _Rows(NamedTuple):
    """The columns of a layer's table, each [rows, 1]. The runtime writes them in this order."""

    # The row of the layer before that it continues; for the first layer, the chunk's step.
    source: str
    position: str
    # It attends to the rows that share this number.
    group: str
    # 1 if it does not attend to the prefix.
    blind: str
    # Its entry in the table of adaptive norms.
    time: str
    # It learns together with the rows that share this number.
    branch: str
    # 1 if what it learns is the next memory.
    writes: str


def expert_graph(g: Builder, config: NetworkConfig) -> None:
    tables = [
        _Rows(*g.split(g.input(f"rows.{i}", [f"rows.{i}", 7], torch.int64), 7, axis=1))
        for i in range(config.layers)
    ]
    norms = _norms(g, config, tables)
    memory = MemoryGraph(g, config.expert.width, config.memory.heads) if config.memory else None
    x = g.linear(g.input("x", [config.horizons[-1], config.action_width]), "expert.in")
    routing: list[str] = []
    for index, rows in enumerate(tables):
        layer = f"expert.{index}"
        x, *routing = (g.op("Gather", v, g.reshape(rows.source, -1)) for v in (x, *routing))
        normed, gate = next(norms).apply(g, x)
        x = g.op("Add", x, g.op("Mul", _attention(g, config, normed, index, rows), gate))
        if memory and config.memory and index in config.memory.layers:
            x = g.op("Add", x, memory.recall(x, index, rows.branch, rows.writes))
        normed, gate = next(norms).apply(g, x)
        if config.mixture and index in config.mixture.layers:
            mixed, shares = _mixture(g, normed, layer, config.mixture.experts)
            routing.append(shares)
        else:
            mixed = mlp(g, normed, layer)
        x = g.op("Add", x, g.op("Mul", mixed, gate))

    head = g.linear(next(norms).apply(g, x)[0], "expert.head")
    width = (
        config.action_width + 1 + (len(routing) * config.mixture.experts if config.mixture else 0)
    )
    g.output("output", g.op("Concat", head, *routing, axis=1), [f"rows.{config.layers - 1}", width])
    if memory:
        memory.finish()


class _Norm(NamedTuple):
    scale: str
    shift: str
    gate: str
    per_row: bool

    def apply(self, g: Builder, x: str) -> tuple[str, str]:
        """The normed input, and the gate of the branch that follows."""
        scaled = (
            g.op("Mul", g.unit_rms(x), self.scale) if self.per_row else g.rms_norm(x, self.scale)
        )
        return g.op("Add", scaled, self.shift), self.gate


def _norms(g: Builder, config: NetworkConfig, tables: list[_Rows]) -> Iterator[_Norm]:
    """Each adaptive norm, in the order that they are met."""
    count, table = 2 * config.layers + 1, g.weight("expert.modulation")
    if not config.max_delay:
        # Every row has the same time, so one entry serves them all.
        time = g.op("Gather", tables[0].time, g.constant(0, torch.int64))
        parts = g.split(g.reshape(g.op("Gather", table, time), -1), 3 * count)
        for index in range(count):
            yield _Norm(parts[3 * index], parts[3 * index + 1], parts[3 * index + 2], per_row=False)
        return
    for index, entries in enumerate(
        g.split(g.reshape(table, config.flow_steps + 1, -1), count, axis=1)
    ):
        times = g.reshape(tables[min(index // 2, config.layers - 1)].time, -1)
        scale, shift, gate = g.split(g.op("Gather", entries, times), 3, axis=1)
        yield _Norm(scale, shift, gate, per_row=True)


def _attention(g: Builder, config: NetworkConfig, x: str, index: int, rows: _Rows) -> str:
    layer, size = f"expert.{index}", config.head_size
    attention = Attention(g, config.expert, size, g.reshape(rows.position, -1))
    cached = [
        g.input(f"{kind}.{index}", ["prefix", size], g.attention_type) for kind in ("key", "value")
    ]
    own = attention.key_value(x, layer)
    key, value = (g.op("Concat", *parts, axis=0) for parts in zip(cached, own, strict=True))

    to_prefix = g.op("Mul", g.cast(rows.blind, torch.float32), g.constant(_HIDDEN))
    to_prefix = g.op("Expand", to_prefix, g.op("Shape", cached[0], end=1))
    to_rows = g.op("Where", g.same(rows.group), g.constant(0), g.constant(_HIDDEN))
    mask = g.op(
        "Unsqueeze", g.op("Concat", to_prefix, to_rows, axis=1), g.constant([1], torch.int64)
    )
    return attention.attend(x, layer, key, value, mask)


def _mixture(g: Builder, x: str, layer: str, experts: int) -> tuple[str, str]:
    """The mixed output, and each expert's share of it.

    Every expert sees every row: with so few rows, reading the weights is the whole cost.
    """
    likeliest, indices = g.top(g.op("Softmax", g.linear(x, f"{layer}.router")), ACTIVE_EXPERTS)
    last = g.constant([1], torch.int64)
    weights = g.op("Div", likeliest, g.op("ReduceSum", likeliest, last))
    hits = g.op(
        "Equal", g.reshape(indices, -1, ACTIVE_EXPERTS, 1), g.constant(range(experts), torch.int64)
    )
    placed = g.op("Mul", g.cast(hits, torch.float32), g.reshape(weights, -1, ACTIVE_EXPERTS, 1))
    shares = g.op("ReduceSum", placed, last, keepdims=0)
    outputs = (
        g.op("Mul", mlp(g, x, f"{layer}.experts.{expert}"), share)
        for expert, share in enumerate(g.split(shares, experts, axis=1))
    )
    return reduce(lambda total, output: g.op("Add", total, output), outputs), shares
