"""Writes what the engine's tests read: for each case, a bundle and PyTorch's outputs for it."""

import copy
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load, load_file, save, save_file
from torch import Tensor, nn

import origami_bindings
from origami_models.checkpoint import Checkpoint, open_checkpoint
from origami_models.export import bundle
from origami_models.export.cases import Cases
from origami_models.export.options import Precision
from origami_models.export.quantize import Scales
from origami_models.network import Inputs, Network

PRECISIONS: tuple[Precision, ...] = ("bf16", "fp8")
# A value's peak is stored as half of FP8's largest, which leaves room for other observations.
_STORED_PEAK = 224


class Flow(NamedTuple):
    """The chunk before each step and after the last, and each step's velocities and gate logit."""

    chunks: Tensor
    outputs: Tensor


class Case:
    """One invented observation, and the fp32 network's path from noise to its actions."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._preprocessor = origami_bindings.Preprocessor(checkpoint.spec)
        self._frame = Cases(checkpoint).invent()
        network, config = checkpoint.network, checkpoint.network.config
        self._device = network.projector.weight.device
        shape = config.horizons[-1], config.action_width
        self._noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        self._peaks: dict[str, Tensor] = {}
        hooks = [
            layer.register_forward_pre_hook(partial(self._note_peak, name))
            for name, layer in network.named_modules()
            if isinstance(layer, nn.Linear) and (".self_attn." in name or ".mlp." in name)
        ]
        self._exact = self._flow(network)
        for hook in hooks:
            hook.remove()

    def inputs(self, dtype: torch.dtype) -> Inputs:
        prepared = load(self._preprocessor.prepare(save(self._frame)))
        return Inputs(
            **{
                name: value[None].to(self._device, dtype if value.is_floating_point() else None)
                for name, value in prepared.items()
            }
        )

    def write(self, precision: Precision, folder: Path) -> Path:
        """Returns the bundle. Unlike an export, this never runs the network on the CPU."""
        checkpoint, destination = self._checkpoint, folder / "bundle"
        plan = self._fp8_plan() if precision == "fp8" else {}
        rounded, sparing = (self._rounded(plan, dtype) for dtype in (torch.bfloat16, torch.float32))
        flow = {
            "chunks": self._exact.chunks[:-1],
            "exact": self._exact.outputs,
            "rounded": self._flow(rounded, along=self._exact.chunks).outputs,
            "rounded_products": self._flow(sparing, along=self._exact.chunks).outputs,
        }
        chunk, joints = self._exact.chunks[-1], self._frame["joints"][-1].tolist()
        actions = torch.tensor(self._preprocessor.restore_actions(chunk.flatten().tolist(), joints))
        answer = {"noise": self._noise, "actions": actions.view(len(chunk), -1)}
        own_error = (self._flow(rounded).chunks[-1] - chunk).abs().max().item()
        write_bundle(
            checkpoint, precision, plan, save(self._frame | answer), own_error, destination
        )
        save_file(flow, folder / "flow.safetensors")
        return destination

    def _flow(self, network: Network, along: Tensor | None = None) -> Flow:
        context = network.prefill(self.inputs(network.projector.weight.dtype))
        horizons, times = context.horizons, network.flow_times()
        chunks, outputs = [self._noise.to(self._device)], []
        for step, time in enumerate(times):
            x = chunks[-1] if along is None else along[step]
            velocities, logits = network.velocities(context, x[None], time[None])
            outputs.append(torch.cat([velocities, logits[..., None].float()], dim=-1)[0])
            chunks.append(x - horizons.fuse(velocities, horizons.gates(logits))[0] / len(times))
        return Flow(torch.stack(chunks), torch.stack(outputs))

    def _note_peak(self, name: str, _: nn.Module, arguments: tuple[Tensor]) -> None:
        peak = arguments[0].abs().max().view(1)
        self._peaks[name] = torch.maximum(peak, self._peaks.get(name, peak))

    def _fp8_plan(self) -> dict[str, Scales]:
        """Every large matrix, as the fastest bundle has it. A small network keeps some in bf16."""
        network, plan = self._checkpoint.network, {}
        is_small = network.config.layers < 18
        for name, peak in self._peaks.items():
            if not (is_small and ".1.mlp." in name):
                siblings = network.get_submodule(name.rpartition(".")[0]).parameters()
                weight_peak = torch.stack([weight.abs().max() for weight in siblings]).max()
                plan[name] = Scales("fp8", peak / _STORED_PEAK, weight_peak.view(1) / _STORED_PEAK)
        return plan

    def _rounded(self, plan: Mapping[str, Scales], dtype: torch.dtype) -> Network:
        """A copy in `dtype` whose large products give bf16, from bf16 or from planned FP8."""

        def multiply(name: str, layer: nn.Linear, arguments: tuple[Tensor], _: Tensor) -> Tensor:
            x, weight = arguments[0].bfloat16().float(), layer.weight.float()
            product = plan[name].product(x, weight) if name in plan else x @ weight.T
            return (product if layer.bias is None else product + layer.bias).bfloat16().to(dtype)

        network = copy.deepcopy(self._checkpoint.network).to(dtype)
        for name in plan if dtype == torch.bfloat16 else self._peaks:
            network.get_submodule(name).register_forward_hook(partial(multiply, name))
        return network


def write_bundle(
    checkpoint: Checkpoint,
    precision: Precision,
    plan: Mapping[str, Scales],
    reference: bytes,
    error: float,
    destination: Path,
) -> None:
    """`error` is how far an engine may be expected to lie from `reference`."""
    destination.mkdir(parents=True)
    bundle._write_network(checkpoint, precision, plan, destination)
    (destination / "policy.json").write_text(checkpoint.spec)
    (destination / "reference.safetensors").write_bytes(reference)
    manifest = bundle._manifest(checkpoint, precision, True, destination)
    bundle._write_manifest(manifest, precision, bundle._SELF_TEST_MARGIN * error, destination)


def write_moh_tiny(source: Path, folder: Path) -> None:
    """A real export, and its authors' cases as reference files."""
    folder.mkdir(parents=True)
    bundle.export_bundle(open_checkpoint(source), folder / "bundle", "bf16")
    for given in source.glob("cases/*.input.safetensors"):
        number = given.name.partition(".")[0]
        actions = load_file(given.with_name(f"{number}.expected.safetensors"))["actions"]
        save_file(load_file(given) | {"actions": actions}, folder / f"{number}.safetensors")
