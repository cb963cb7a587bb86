"""The range of shapes that TensorRT builds each graph for."""

from collections.abc import Mapping
from typing import Any

import onnx

from ..checkpoint.spec import picture_count
from ..network import NetworkConfig

# For each of "min", "opt" and "max", the shape of every input whose shape varies.
type Profile = dict[str, dict[str, list[int]]]


def shape_profiles(
    graphs: Mapping[str, onnx.ModelProto], config: NetworkConfig, spec: Mapping[str, Any]
) -> dict[str, Profile]:
    limit = spec["tokens"]["limit"]
    rows = sum(config.horizons)

    def sizes(prompt: int, rows: int) -> dict[str, int]:
        prefix = config.padded_prefix(picture_count(spec), prompt)
        tables = {f"rows.{layer}": rows for layer in range(config.layers)}
        return {"prompt": prompt, "prefix": prefix, **tables}

    # A state at the mean pose fills about nine tenths of the limit.
    usual = sizes(max(1, limit * 9 // 10), rows)
    # Coherence guidance doubles the rows.
    bounds = {"min": sizes(1, rows), "opt": usual, "max": sizes(limit, 2 * rows)}
    return {
        name: {bound: _shapes(model.graph, named) for bound, named in bounds.items()}
        for name, model in graphs.items()
    }


def _shapes(graph: onnx.GraphProto, named: Mapping[str, int]) -> dict[str, list[int]]:
    inputs = {value.name: value.type.tensor_type.shape.dim for value in graph.input}
    return {
        name: [named[dim.dim_param] if dim.dim_param else dim.dim_value for dim in dims]
        for name, dims in inputs.items()
        if any(dim.dim_param for dim in dims)
    }
