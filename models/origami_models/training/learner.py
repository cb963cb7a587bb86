"""The network under training: its gradients, and its error on samples that it does not learn."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.distributed.fsdp import FSDPModule
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from ..data.loader import MicroBatch
from ..network import Loss, Network, NetworkConfig, Recall, sample
from ..network.training import Segment, sequence_losses
from . import lora
from .augment import augment
from .config import Training
from .start import Start
from .world import World, assign


class _Root(nn.Module):
    """FSDP2 gathers tensors only for a module's own call, so all work happens within this one's."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward[Result](self, work: Callable[[], Result]) -> Result:
        return work()


class Learner:
    def __init__(
        self,
        config: NetworkConfig,
        start: Start,
        training: Training,
        cameras: Sequence[str],
        world: World,
    ) -> None:
        self._config, self._training, self._cameras, self._world = config, training, cameras, world
        with torch.device("meta"):
            self.network = network = Network(config)
        if training.mode == "lora":
            lora.add_adapters(network, training.lora_rank)
        for name, parameter in network.named_parameters():
            parameter.requires_grad = start.is_trained(name, training.mode)
        layers = [*network.vision.layers, *network.prefix.layers, *network.expert.layers]
        for layer in layers if training.gradient_checkpointing else []:
            layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
        self._root = _Root(network)
        world.shard([*layers, self._root])

        network.to_empty(device=world.device)
        torch.manual_seed(training.seed)
        # Frozen tensors are not saved, so a resumed run must be seen to have the same ones.
        frozen = hashlib.sha256()
        for name, parameter in network.named_parameters():
            is_adapter = name not in start.origins
            value = lora.initial_value(name, parameter.shape) if is_adapter else start.value(name)
            assign(parameter, value)
            if not parameter.requires_grad:
                frozen.update(str(value.numpy().view("i4").sum(dtype="i8")).encode())
        self.frozen_digest = frozen.hexdigest()

    def learn(self, batches: Iterable[MicroBatch], step: int) -> Loss:
        """Leaves the mean gradient of this process's micro-batches, and returns their mean loss."""
        config, count = self._config, self._training.micro_batches // self._world.size
        # The horizons share their weights, so the longest alone is a cheaper start.
        if step < self._training.longest_horizon_steps:
            config = replace(config, horizons=config.horizons[-1:])
        self.network.config = config
        self.network.train()
        total = torch.zeros(len(Loss._fields), device=self._world.device)
        with ExitStack() as stack:
            if self._world.device.type == "cpu":
                # There the fused kernel's backward pass is the slower one.
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            for batch in batches:
                torch.manual_seed(batch.seed)
                losses = sequence_losses(self.network, self._segments(batch))
                share = 1 / (count * len(batch.parts))
                for _ in batch.parts:
                    loss = self._run(partial(next, losses))
                    (share * loss.total).backward()
                    total += share * torch.stack(loss).detach()
        return Loss(*total)

    @torch.no_grad()
    def errors(self, batches: Iterable[MicroBatch]) -> Tensor:
        """For each action, the sampled chunks' mean distance from the recorded ones, normalised."""
        self.network.config = self._config
        self.network.eval()
        errors = []
        for batch in batches:
            torch.manual_seed(batch.seed)
            recall = Recall()
            for segment in batch.segments(self._world.device):
                noise = torch.randn_like(segment.actions)
                work = partial(sample, self.network, segment.inputs, noise, recall=recall)
                chunk, recall = self._run(work)
                errors.append((chunk - segment.actions).abs().mean(dim=(0, 1)))
        if isinstance(self._root, FSDPModule):
            self._root.reshard()
        return self._world.mean(torch.stack(errors).mean(dim=0))

    def _segments(self, batch: MicroBatch) -> Iterator[Segment]:
        for segment in batch.segments(self._world.device):
            inputs, actions = segment.inputs, segment.actions
            if self._training.augment:
                with torch.autocast(actions.device.type, enabled=False):
                    inputs = replace(inputs, pixels=augment(inputs.pixels, self._cameras))
            time = None
            if self._training.flow_times == "sampler":
                times = self.network.flow_times()
                time = times[torch.randint(len(times), (len(actions),))].to(actions.device)
            yield replace(segment, inputs=inputs, time=time)

    def _run[Result](self, work: Callable[[], Result]) -> Result:
        # Autocast's cache would be a second copy of every weight.
        narrow = self._training.precision == "bf16"
        with torch.autocast(self._world.device.type, torch.bfloat16, narrow, cache_enabled=False):
            return self._root(work)
