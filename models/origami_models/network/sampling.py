"""The sampler in PyTorch, with every kind of guidance: what engines are checked against.

It runs each pass in full and shares nothing between them, unlike the runtime.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from .expert import Context, Recall, Trace
from .model import Inputs, Network


@dataclass(frozen=True)
class Guidance:
    """The settings that need no retraining. The defaults are the plain sampler."""

    coherence_scale: float = 1.0
    coherence_layers: tuple[int, ...] = ()
    coherence_mode: Literal["keep_prefix", "identity"] = "keep_prefix"
    advantage_scale: float = 1.0
    chunking: Literal["off", "trained", "guided"] = "off"
    chunking_weight: float = 5.0
    # The flow step whose memory is kept, from 0; None is the last.
    commit_step: int | None = None


class Overlap(NamedTuple):
    """What is left of the chunk that is playing, from this observation's time on."""

    # [batch, steps, action width], normalised for this observation.
    actions: Tensor
    # Its steps that will have been played when the new chunk arrives.
    delay: int


@torch.no_grad()
def sample(
    network: Network,
    inputs: Inputs,
    noise: Tensor,
    guidance: Guidance = Guidance(),
    unconditional_tokens: Tensor | None = None,
    overlap: Overlap | None = None,
    recall: Recall = Recall(),  # noqa: B008 (immutable)
) -> tuple[Tensor, Recall]:
    """The normalised chunk, and the memory to go on with if it is executed."""
    clean = network.prefill(inputs)
    horizons, steps = clean.horizons, network.config.flow_steps
    incoherent = _perturb(clean, guidance) if guidance.coherence_scale != 1 else None
    unconditional = None
    if guidance.advantage_scale != 1:
        assert unconditional_tokens is not None, "advantage guidance needs the unlabelled prompt"
        unconditional = network.prefill(replace(inputs, tokens=unconditional_tokens))

    old, left, frozen = torch.zeros_like(noise), 0, 0
    if overlap is not None:
        left = min(overlap.actions.shape[1], noise.shape[1])
        old[:, :left], frozen = overlap.actions[:, :left], min(overlap.delay, left)
    chunk_steps = torch.arange(noise.shape[1], device=noise.device)
    clamped = chunk_steps < (frozen if guidance.chunking == "trained" else 0)

    x, kept = noise.where(~clamped[:, None], old), Trace()
    for step, time in enumerate(network.flow_times().to(noise.device)):
        times = (
            torch.where(clamped, 0, time).expand(len(x), -1)
            if clamped.any()
            else time.expand(len(x))
        )
        trace = Trace()
        rows, logits = network.velocities(clean, x, times, recall, trace)
        gates = horizons.gates(logits)
        velocity = fused = horizons.fuse(rows, gates)
        if step == (steps - 1 if guidance.commit_step is None else guidance.commit_step):
            kept = trace
        if unconditional:
            rows, logits = network.velocities(unconditional, x, times, recall)
            away = fused - horizons.fuse(rows, horizons.gates(logits))
            velocity = velocity + (guidance.advantage_scale - 1) * away
        if incoherent:
            rows, _ = network.velocities(incoherent, x, times, recall)
            velocity = velocity + (guidance.coherence_scale - 1) * (
                fused - horizons.fuse(rows, gates)
            )
        if guidance.chunking == "guided":
            miss = _overlap_weights(chunk_steps, frozen, left)[:, None] * (
                old - (x - time * velocity)
            )
            pull = ((time**2 + (1 - time) ** 2) / (time * (1 - time))).clamp(
                max=guidance.chunking_weight
            )
            velocity = velocity - pull * miss
        x = (x - velocity / steps).where(~clamped[:, None], old)
    return x, kept.after(recall)


def _perturb(context: Context, guidance: Guidance) -> Context:
    """Cuts the links between action rows, and in `identity` mode those to the prefix too."""
    rows = len(context.horizons.step)
    visible = context.visible.clone()
    visible[..., -rows:] = torch.eye(rows, dtype=torch.bool, device=visible.device)
    if guidance.coherence_mode == "identity":
        visible[..., :-rows] = False
    return replace(context, perturbed=dict.fromkeys(guidance.coherence_layers, visible))


def _overlap_weights(steps: Tensor, frozen: int, left: int) -> Tensor:
    c = ((left - steps) / (left - frozen + 1)).clamp(0, 1)
    return c * c.expm1() / (math.e - 1)
