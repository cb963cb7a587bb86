"""Networks to check and time, with random weights that are made on the device and never saved."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from origami_models.checkpoint import Checkpoint, Settings
from origami_models.checkpoint.prompts import Prompt, TokenTable
from origami_models.checkpoint.scaling import Scaling
from origami_models.checkpoint.spec import digits_in_prompt, resolve
from origami_models.checkpoint.weights import Weights
from origami_models.network import FULL_SIZE, Network, NetworkConfig, TouchConfig
from support.checkpoints import PROMPT, TINY, random_like

_SPACE, _MINUS, _FIRST_WORD = 10, 11, 12
_TAIL_TOKENS = 5


@dataclass(frozen=True)
class Workload:
    config: NetworkConfig
    cameras: int
    # With none, the prompt always fills its limit.
    state_values: int
    prompt_limit: int
    # The p50 to reach on an H100.
    goals_ms: dict[str, float] = field(default_factory=dict)
    # Further keys of policy.toml.
    settings: dict[str, object] = field(default_factory=dict)

    def checkpoint(self, device: torch.device) -> Checkpoint:
        config = replace(self.config, vocabulary=256)
        actions, state = config.action_width, self.state_values
        settings = Settings(
            cameras=[f"camera_{index}" for index in range(self.cameras)],
            state=["joints", "tactile"] if state else [],
            actions="absolute",
            horizons=list(config.horizons),
            max_prompt_tokens=self.prompt_limit,
            **{"action_positions": "padded" if config.gated else "valid"} | self.settings,
        )
        if config.joint_token:
            # Two frames of joints and torques, and two of each camera.
            history = settings.history.model_copy(update={"state_frames": 2, "image_frames": 2})
            settings = settings.model_copy(
                update={"state": [*settings.state, "torque"], "history": history}
            )
        table = _token_table(10 if state else self.prompt_limit - _TAIL_TOKENS)
        if not digits_in_prompt(settings, config):
            table = replace(table, values=[])
        if settings.advantage:
            (prompt,) = table.prompts
            labelled = replace(
                prompt, negative_head=prompt.head[1:], unlabelled_head=prompt.head[:-3]
            )
            table = replace(table, prompts=[labelled])
        spec, config = resolve(
            settings, config, _scaling(state or actions), _scaling(actions), table
        )
        network = _random_network(config, device)
        return Checkpoint("random", settings, _NetworkWeights(network), network, spec, [])


_STOCK = replace(FULL_SIZE, action_width=32, horizons=(50,), gated=False)
FULL = {
    "origami": Workload(FULL_SIZE, 4, 125, 528, {"bf16": 22, "fp8": 14}),
    "origami-6": Workload(FULL_SIZE, 6, 125, 528, {"bf16": 28, "fp8": 18}),
    "stock": Workload(_STOCK, 3, 0, 200, {"bf16": 15.5, "fp8": 11}),
}

_SMALL = replace(TINY, action_width=9, horizons=(3, 7, 12), flow_steps=3)
SMALL = {
    # Several prompt lengths, and a prefix long enough for cuBLASLt and for split attention.
    "digits": Workload(_SMALL, 3, 69, 300),
    "senses": Workload(replace(_SMALL, joint_token=36, touch=TouchConfig(2, 3, 10)), 2, 30, 16),
    "plain": Workload(replace(_SMALL, horizons=(5,), gated=False, layers=1), 1, 0, 8),
}


class _DeviceNetwork(Network):
    def flow_times(self) -> Tensor:
        """Export expects these where the weights are."""
        return super().flow_times().to(self.projector.weight.device)


class _NetworkWeights(Weights):
    def __init__(self, network: Network) -> None:
        self._parameters = dict(network.named_parameters())

    def read(self, name: str, rows: list[int] | None = None) -> Tensor:
        return self._parameters[name] if rows is None else self._parameters[name][rows]


def _random_network(config: NetworkConfig, device: torch.device) -> Network:
    """Its weights are exact in bf16, so that errors are the arithmetic's alone."""
    with torch.device("meta"):
        network = _DeviceNetwork(config).eval().requires_grad_(False)
    generator = torch.Generator(device).manual_seed(0)
    with device:
        weights = {
            name: random_like(name, value.shape, generator).bfloat16().float()
            for name, value in network.named_parameters()
        }
    network.load_state_dict(weights, assign=True)
    return network


def _token_table(words: int) -> TokenTable:
    """As long as Gemma's: a space and a token for each digit, or two tokens for -1."""
    values = [[_MINUS, 1]] + [[_SPACE, *map(int, str(value))] for value in range(256)]
    end = _FIRST_WORD + words + _TAIL_TOKENS
    text = list(range(_FIRST_WORD, end))
    return TokenTable([Prompt(PROMPT, text[:words], text[words:])], values, list(range(end)))


def _scaling(channels: int) -> Scaling:
    return Scaling("range", [-1.0] * channels, [2.0] * channels)
