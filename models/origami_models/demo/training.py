"""The gradient loop."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..network import Inputs, Network
from .recipe import Schedule


def train(
    network: Network, batch: Callable[[], tuple[Inputs, Tensor]], schedule: Schedule
) -> Iterator[float]:
    """Takes the schedule's steps, and yields the fused prediction's loss after each."""
    optimizers = _optimizers(network, schedule)
    rates = [torch.optim.lr_scheduler.LambdaLR(it, schedule.rate_share) for it in optimizers]
    config = network.config
    longest_only = replace(config, horizons=config.horizons[-1:])
    # A bundle is only ever run at the sampler's own times.
    times = network.flow_times()
    for step in range(schedule.steps):
        network.config = longest_only if step < schedule.longest_horizon_steps else config
        inputs, actions = batch()
        time = times[torch.randint(len(times), (len(actions),))]
        # At this size the fused attention kernel's backward pass is the slower one.
        with torch.autocast("cpu", torch.bfloat16), sdpa_kernel(SDPBackend.MATH):
            loss = network(inputs, actions, time=time)
        network.zero_grad()
        loss.total.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimizer, rate in zip(optimizers, rates, strict=True):
            optimizer.step()
            rate.step()
        yield loss.mixture.item()


def _optimizers(network: Network, schedule: Schedule) -> list[torch.optim.Optimizer]:
    """Muon for the linear layers' matrices, and AdamW for the rest."""
    layers = [module for module in network.modules() if isinstance(module, torch.nn.Linear)]
    matrices = [layer.weight for layer in layers if layer.out_features > 1]
    taken = set(matrices)
    others = [parameter for parameter in network.parameters() if parameter not in taken]
    rate = schedule.learning_rate
    return [
        torch.optim.Muon(
            matrices, rate, weight_decay=schedule.weight_decay, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.AdamW(others, rate, betas=(0.9, 0.99), weight_decay=0.0, fused=True),
    ]
