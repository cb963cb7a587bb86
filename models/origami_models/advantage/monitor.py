"""STEAM's ensemble as ONNX graphs, for the progress monitor on the robot."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from safetensors.numpy import save
from torch import Tensor, nn

from ..data.samples import Sample
from ..data.seasons import Episode
from ..errors import CheckError
from ..export.builder import Builder
from ..export.dialects import Cpu
from ..export.fold import Folded, fold_tower
from ..export.graphs import tower
from ..export.staging import MANIFEST, digests, staged
from ..export.store import store
from ..export.transformer import gelu, layer_norm
from .network import Ensemble, Sizes
from .steam import bin_centres, partners
from .views import Views

FORMAT = 1
# Of a score, between PyTorch and ONNX Runtime, here and on the robot.
TOLERANCE = 1e-3


@torch.no_grad()
def export_monitor(
    network: Ensemble, views: Views, episode: Episode, max_offset: int, destination: Path
) -> None:
    """Two looks from the middle of `episode` become the self-test."""
    first = (len(episode.looks) - 1) // 2
    looks = {"earlier": first, "later": int(partners(episode.looks, first, max_offset))}
    inputs = views.batch((episode, look) for look in looks.values())
    # On the robot, no camera may be missing.
    inputs["seen"].fill_(True)
    centres = torch.tensor(bin_centres(network.sizes.bins), dtype=torch.float32)
    expected = (network(network.encode(**inputs)[:, None]).softmax(dim=-1) @ centres)[:, 0]

    with staged(destination) as folder:
        index = store(
            [*_tensors(network), Folded("centres.weight", centres[None])], "fp32", {}, folder
        )
        for name, build in {"encode": _encode, "compare": _compare}.items():
            build(graph := Cpu(name, index), network.sizes)
            (folder / f"{name}.onnx").write_bytes(graph.model().SerializeToString())
        for name, look in looks.items():
            observation = views.observation(Sample(episode, look, True))
            (folder / f"{name}.safetensors").write_bytes(save(observation))
        (folder / "inputs.json").write_text(views.spec)
        if not (error := np.abs(_run(folder, inputs) - expected.numpy()).max()) <= TOLERANCE:
            raise CheckError(f"the monitor's graphs score {error:.2e} away from PyTorch")
        manifest = {
            "monitor_format": FORMAT,
            "max_offset": max_offset,
            "reference": expected.tolist(),
            "tolerance": TOLERANCE,
            "files": digests(folder),
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")


class _Tower:
    """A tower's tensors under the names that they have in a policy."""

    def __init__(self, module: nn.Module) -> None:
        self.read = module.state_dict(prefix="vision.").__getitem__


def _tensors(network: Ensemble) -> Iterator[Folded]:
    for number, module in enumerate(network.towers):
        for name, value, _ in fold_tower(_Tower(module), network.sizes.vision.layers):
            yield Folded(name.replace("vision", f"towers.{number}", 1), value)
    yield from (Folded(*it) for it in network.members.state_dict(prefix="members.").items())


def _encode(g: Builder, sizes: Sizes) -> None:
    vision, cameras = sizes.vision, sizes.cameras
    pixels = g.input("pixels", [cameras, vision.image_size, vision.image_size, 3])
    state = [g.input("state", [1, sizes.state])] if sizes.state else []
    task = g.input("task", [1], torch.int64)
    senses = []
    for number in range(1 if sizes.shares_tower else sizes.members):
        tokens = tower(g, pixels, vision, cameras, f"towers.{number}")
        by_camera = g.reshape(tokens, cameras, vision.tokens, vision.width)
        pooled = g.op("ReduceMean", by_camera, g.constant([1], torch.int64))
        senses.append(g.op("Concat", g.reshape(pooled, 1, -1), *state, axis=1))
    features = []
    for number in range(sizes.members):
        member = f"members.{number}"
        x = g.linear(senses[number % len(senses)], f"{member}.senses")
        x = g.op("Add", x, g.op("Gather", g.weight(f"{member}.task.weight"), task))
        features.append(gelu(g, g.linear(gelu(g, x), f"{member}.projector")))
    g.output("features", g.op("Concat", *features, axis=0), [sizes.members, sizes.hidden])


def _compare(g: Builder, sizes: Sizes) -> None:
    pair = (g.input(name, [sizes.members, sizes.hidden]) for name in ("earlier", "later"))
    logits = []
    for number, own in enumerate(g.split(g.op("Concat", *pair, axis=1), sizes.members)):
        head = f"members.{number}.head"
        hidden = gelu(g, g.linear(layer_norm(g, own, f"{head}.norm"), f"{head}.up"))
        logits.append(g.linear(hidden, f"{head}.out"))
    expected = g.linear(g.op("Softmax", g.op("Concat", *logits, axis=0)), "centres")
    g.output("scores", g.reshape(expected, -1), [sizes.members])


def _run(folder: Path, inputs: Mapping[str, Tensor]) -> np.ndarray:
    encode, compare = (
        onnxruntime.InferenceSession(folder / f"{name}.onnx", providers=["CPUExecutionProvider"])
        for name in ("encode", "compare")
    )
    features = {}
    for row, name in enumerate(("earlier", "later")):
        feed = {
            it.name: inputs[it.name][row].numpy().reshape(it.shape) for it in encode.get_inputs()
        }
        (features[name],) = encode.run(None, feed)
    return np.asarray(compare.run(None, features)[0])
