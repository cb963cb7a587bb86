"""TensorRT's graphs, as far as they can be checked with no GPU to run them on."""

import json

import numpy as np
import onnx
import pytest
import tensorrt_rtx_libs  # noqa: F401 (loads the libraries that the bindings need)
import torch
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import load
from tensorrt_rtx_bindings import tensorrt_rtx as trt

import origami_bindings
from origami_models.checkpoint import open_checkpoint
from origami_models.network import Inputs
from support.product import export
from support.whole_policy import PARTS, write_parts

GRAPHS = ["vision", "prefix", "expert"]


VARIANTS = [(precision, parts) for precision in ("bf16", "fp8", "int8") for parts in ([], [*PARTS])]
VARIANTS += [("bf16", [part]) for part in ("history", "mixture", "memory", "chunking")]


@pytest.fixture(scope="module", params=VARIANTS, ids=lambda v: "-".join([v[0], *v[1]]))
def bundle(request, tmp_path_factory):
    precision, parts = request.param
    checkpoint = write_parts(tmp_path_factory.mktemp("tensorrt") / "checkpoint", parts)
    return export(
        checkpoint, checkpoint.with_name(precision), "--random-weights", precision=precision
    )


@pytest.mark.parametrize("graph", GRAPHS)
def test_tensorrt_rtx_builds_an_engine(bundle, graph):
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    assert parser.parse_from_file(str(bundle / f"{graph}.tensorrt.onnx")), parser.get_error(0)

    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    shapes = json.loads((bundle / "tensorrt.json").read_text())[graph]
    for name in shapes["min"]:
        profile.set_shape(name, *(shapes[bound][name] for bound in ("min", "opt", "max")))
    config.add_optimization_profile(profile)
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM89, 0)
    engine = builder.build_serialized_network(network, config)
    assert engine is not None
    assert engine.nbytes > 0


def test_the_graphs_give_pytorchs_velocities_in_onnxs_reference_evaluator(bundle):
    def run(graph, **feed):
        model = onnx.load(bundle / f"{graph}.tensorrt.onnx")
        onnx.checker.check_model(model, full_check=True)
        evaluator = ReferenceEvaluator(model)
        # An episode starts at chunk 0, with no change to any memory.
        for value in model.graph.input:
            if value.name not in feed:
                shape = [size.dim_value for size in value.type.tensor_type.shape.dim]
                feed[value.name] = np.zeros(shape, np.float32)
        return dict(zip(evaluator.output_names, evaluator.run(None, feed), strict=True))

    source = open_checkpoint(bundle.with_name("checkpoint"))
    reference = (bundle / "reference.safetensors").read_bytes()
    inputs = load(origami_bindings.Preprocessor(source.spec).prepare(reference))
    del inputs["actions"]
    noise = load(reference)["noise"]
    with torch.no_grad():
        context = source.network.prefill(
            Inputs(**{k: torch.tensor(v)[None] for k, v in inputs.items()})
        )
        expected, _ = source.network.velocities(context, torch.tensor(noise)[None], torch.ones(1))

    prefix = context.cache[0].key.shape[1]
    vocabulary = json.loads(source.spec)["tokens"]["vocabulary"]
    inputs["tokens"] = np.searchsorted(vocabulary, inputs["tokens"])
    if "joints" in inputs:
        inputs["joints"] = inputs["joints"][None]
    pictures = run("vision", pixels=inputs.pop("pixels"))
    cache = run("prefix", positions=np.arange(prefix), **pictures, **inputs)
    steps = context.horizons.step.numpy()
    branches, none = context.horizons.branch.numpy(), np.zeros_like(steps)
    positions = steps + (source.network.config.action_position or prefix)
    tables = {
        f"rows.{layer}": np.stack([sources, positions, branches, none, none, branches, none], 1)
        for layer, sources in enumerate([steps, *[np.arange(len(steps))] * 3])
    }
    output = run("expert", x=noise, **tables, **cache)["output"]
    error = np.linalg.norm(output[:, :65] - expected[0].numpy()) / np.linalg.norm(expected)
    assert error < (0.005 if bundle.name == "bf16" else 0.03)
