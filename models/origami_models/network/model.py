"""The whole network: from preprocessed inputs to a velocity or a loss."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from .config import NetworkConfig, TouchConfig
from .expert import Context, Expert, Recall, Trace
from .gemma import Prefix
from .horizons import Horizons, Loss
from .mixture import imbalance
from .rope import Rotation
from .vision import VisionTower

SHORTEST_PERIOD = 0.004
LONGEST_PERIOD = 4.0


@dataclass(frozen=True)
class Inputs:
    """A batch, as the runtime's preprocessing makes it."""

    pixels: Tensor  # [batch, pictures, size, size, 3] in [-1, 1]
    tokens: Tensor  # [batch, length]
    joints: Tensor | None = None  # [batch, joints], normalised
    touch: Tensor | None = None  # [batch, fingertips, features]
    # True where a camera, token or fingertip is present. None means that all are.
    camera_mask: Tensor | None = None
    token_mask: Tensor | None = None
    touch_mask: Tensor | None = None


class Network(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        width = config.expert.width
        self.vision = VisionTower(config.vision)
        self.projector = nn.Linear(config.vision.width, config.prefix.width)
        if config.joint_token:
            self.joints_proj = nn.Linear(config.joint_token, config.prefix.width)
        if config.touch:
            self.tactile = _TouchEncoder(config.touch, config.prefix.width)
        self.prefix = Prefix(config)
        self.expert = Expert(config)
        self.time_mlp_in = nn.Linear(width, width)
        self.time_mlp_out = nn.Linear(width, width)
        self.action_in_proj = nn.Linear(config.action_width, width)
        self.action_out_proj = nn.Linear(width, config.action_width)
        if config.gated:
            self.gate_out_proj = nn.Linear(width, 1)
            self.gate_noise_layer = nn.Linear(width, 1)

    def prefill(self, inputs: Inputs) -> Context:
        x, valid = self._embed(inputs)
        # Absent tokens take no position, so leaving them out altogether changes nothing.
        positions = valid.cumsum(dim=1) - 1
        masks = (inputs.camera_mask, inputs.token_mask, inputs.touch_mask)
        masked = any(mask is not None for mask in masks)
        rotation = self.rotation(positions)
        cache = self.prefix(x, rotation, valid[:, None, None] if masked else None)

        horizons = Horizons(self.config.horizons, x.device)
        first = valid.sum(dim=1, keepdim=True)
        if self.config.action_position is not None:
            first = torch.full_like(first, self.config.action_position)
        sees_prefix = valid[:, None].expand(-1, len(horizons.step), -1)
        sees_rows = horizons.same_branch().expand(len(x), -1, -1)
        visible = torch.cat([sees_prefix, sees_rows], dim=2)[:, None]
        return Context(cache, horizons, self.rotation(first + horizons.step), visible)

    def rotation(self, positions: Tensor) -> Rotation:
        return Rotation.at(positions, self.config.head_size, self.config.rope)

    def velocities(
        self,
        context: Context,
        x: Tensor,
        time: Tensor,
        recall: Recall | None = None,
        trace: Trace | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Each packed row's velocity and gate logit. `time` is [batch], or [batch, steps]."""
        step = context.horizons.step
        rows = self.action_in_proj(x.to(self.action_in_proj.weight.dtype))[:, step]
        condition = self.embed_time(time)
        condition = condition[:, None] if time.ndim == 1 else condition[:, step]
        features = self.expert(rows, condition, context, recall or Recall(), trace or Trace())
        return self.action_out_proj(features).float(), self._gate_logits(features)

    def embed_time(self, time: Tensor) -> Tensor:
        count = self.config.expert.width // 2
        spread = torch.linspace(0, 1, count, dtype=torch.float64, device=time.device)
        periods = SHORTEST_PERIOD * (LONGEST_PERIOD / SHORTEST_PERIOD) ** spread
        angles = time.double()[..., None] * (2 * math.pi / periods)
        waves = torch.cat([angles.sin(), angles.cos()], dim=-1).to(self.time_mlp_in.weight.dtype)
        return functional.silu(self.time_mlp_out(functional.silu(self.time_mlp_in(waves))))

    def flow_times(self) -> Tensor:
        """The sampler's times, from 1 (noise) down. They accumulate in fp32, as in openpi."""
        times = [torch.tensor(1.0)]
        for _ in range(self.config.flow_steps - 1):
            times.append(times[-1] + torch.tensor(-1.0 / self.config.flow_steps))
        return torch.stack(times)

    def forward(
        self,
        inputs: Inputs,
        actions: Tensor,
        noise: Tensor | None = None,
        time: Tensor | None = None,
        delay: Tensor | None = None,
        recall: Recall | None = None,
        trace: Trace | None = None,
    ) -> Loss:
        """The training loss for normalised `actions`, [batch, steps, action width].

        Each sample's first `delay` steps are given clean, at time 0, and stay out of the loss.
        """
        if noise is None:
            noise = torch.randn_like(actions)
        if time is None:
            # A uniform draw to the power 1/a is Beta(a, 1).
            time = 0.001 + 0.999 * torch.rand(len(actions), device=actions.device) ** (1 / 1.5)
        if delay is None and self.config.max_delay:
            delay = torch.randint(self.config.max_delay + 1, time.shape, device=time.device)
        counted = torch.ones_like(actions[..., 0])
        if delay is not None:
            counted = counted * (
                torch.arange(actions.shape[1], device=time.device) >= delay[:, None]
            )
            time = time[:, None] * counted
        noisy = torch.lerp(actions, noise, time.view(len(time), -1, 1))

        context, trace = self.prefill(inputs), trace or Trace()
        outputs = self.velocities(context, noisy, time, recall, trace)
        loss = context.horizons.loss(*outputs, noise - actions, counted)
        if trace.routing:
            loss = loss._replace(routing=torch.stack([imbalance(p) for p in trace.routing]).mean())
        return loss

    def _embed(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """The prefix's tokens in order, and which of them are present."""
        batch = len(inputs.pixels)
        images = self.projector(self.vision(inputs.pixels.flatten(0, 1)))
        seen = inputs.camera_mask
        if seen is not None:
            seen = seen.repeat_interleave(self.config.vision.tokens, dim=1)
        parts = [
            (images.unflatten(0, (batch, -1)).flatten(1, 2), seen),
            (self.prefix.embed(inputs.tokens), inputs.token_mask),
        ]
        if self.config.joint_token:
            parts.append((self.joints_proj(inputs.joints)[:, None], None))
        if self.config.touch:
            parts.append((self.tactile(inputs.touch), inputs.touch_mask))
        masks = [
            x.new_ones(x.shape[:2], dtype=torch.bool) if mask is None else mask for x, mask in parts
        ]
        return torch.cat([x for x, _ in parts], dim=1), torch.cat(masks, dim=1)

    def _gate_logits(self, features: Tensor) -> Tensor:
        if not self.config.gated:
            return features.new_zeros(features.shape[:2])
        logits = self.gate_out_proj(features)
        if self.training:
            spread = functional.softplus(self.gate_noise_layer(features)) + 0.01
            logits = logits + torch.randn_like(logits) * spread
        return logits[..., 0]


class _TouchEncoder(nn.Module):
    def __init__(self, config: TouchConfig, width: int) -> None:
        super().__init__()
        self.in_proj = nn.Linear(config.features, config.hidden)
        self.out_proj = nn.Linear(config.hidden, width)
        self.finger_embed = nn.Parameter(0.02 * torch.randn(config.fingertips, width))

    def forward(self, touch: Tensor) -> Tensor:
        return self.out_proj(functional.silu(self.in_proj(touch))) + self.finger_embed
