"""TensorRT's graphs, as far as they can be checked with no GPU to run them on."""

import json
from dataclasses import replace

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
from origami_models.network import Inputs, StackConfig, TouchConfig, VisionConfig
from support.checkpoints import TINY, write_checkpoint
from support.product import export

# 8-bit products need sizes that are multiples of 16.
SMALL = replace(
    TINY,
    vision=VisionConfig(width=32, layers=1, heads=2, mlp=48, patch=14, image_size=28),
    prefix=StackConfig(width=32, heads=2, mlp=64),
    expert=StackConfig(width=32, heads=2, mlp=48),
    layers=2,
    head_size=16,
    joint_token=65,
    touch=TouchConfig(10, hidden=16),
)
GRAPHS = ["vision", "prefix", "expert"]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("trt") / "checkpoint", SMALL, vision_heads=2)


@pytest.fixture(scope="module", params=["bf16", "fp8", "int8"])
def bundle(request, checkpoint):
    folder = checkpoint.with_name(request.param)
    return export(checkpoint, folder, "--random-weights", precision=request.param)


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


def test_the_graphs_give_pytorchs_velocities_in_onnxs_reference_evaluator(checkpoint, bundle):
    def run(graph, **feed):
        model = onnx.load(bundle / f"{graph}.tensorrt.onnx")
        onnx.checker.check_model(model, full_check=True)
        evaluator = ReferenceEvaluator(model)
        return dict(zip(evaluator.output_names, evaluator.run(None, feed), strict=True))

    source, reference = open_checkpoint(checkpoint), (bundle / "reference.safetensors").read_bytes()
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
    inputs["joints"] = inputs["joints"][None]
    pictures = run("vision", pixels=inputs.pop("pixels"))
    cache = run("prefix", positions=np.arange(prefix), **pictures, **inputs)
    steps = context.horizons.step.numpy()
    output = run(
        "expert",
        x=noise,
        steps=steps,
        positions=steps + source.network.config.action_position,
        mask=np.where(context.visible[0, 0, :, None], 0, -1e30).astype(np.float32),
        flow_step=np.zeros(1, np.int64),
        **cache,
    )["output"]
    error = np.linalg.norm(output[:, :-1] - expected[0].numpy()) / np.linalg.norm(expected)
    assert error < (0.005 if bundle.name == "bf16" else 0.03)
