"""From gradients to new weights, and their moving average."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ..errors import CheckError
from .config import Training
from .world import whole


class Optimizer:
    def __init__(self, network: nn.Module, training: Training) -> None:
        self._training = training
        self._trained = {name: it for name, it in network.named_parameters() if it.requires_grad}
        self._averages = {
            name: it.detach().clone() for name, it in self._trained.items() if training.ema
        }

        layers = (module for module in network.modules() if isinstance(module, nn.Linear))
        weights = {layer.weight for layer in layers if layer.out_features > 1}
        matrices = [it for it in self._trained.values() if it in weights]
        others = [it for it in self._trained.values() if it not in weights]
        rate, decay = training.learning_rate, training.weight_decay
        adam = torch.optim.AdamW(others, rate, training.betas, weight_decay=0.0, fused=True)
        self._optimizers: list[torch.optim.Optimizer] = [adam]
        if training.optimizer == "muon":
            muon = torch.optim.Muon(matrices, rate, decay, adjust_lr_fn="match_rms_adamw")
            self._optimizers.append(muon)
        else:
            adam.add_param_group({"params": matrices, "weight_decay": decay})

    def rate(self, step: int) -> float:
        """Rises, and then falls: along a cosine, or in a line over the second half."""
        training = self._training
        if step < training.warm_up_steps:
            return training.learning_rate * (step + 1) / training.warm_up_steps
        if training.schedule == "cosine":
            progress = (step - training.warm_up_steps) / (training.steps - training.warm_up_steps)
            left = (1 + math.cos(math.pi * progress)) / 2
        else:
            left = min(1.0, 2 * (1 - step / training.steps))
        return training.learning_rate * (training.final_share + (1 - training.final_share) * left)

    @torch.no_grad()
    def step(self, step: int) -> float:
        """Uses the gradients up, and returns their norm before clipping."""
        parameters = self._trained.values()
        norm = whole(nn.utils.clip_grad_norm_(parameters, self._training.gradient_clip)).item()
        if not math.isfinite(norm):
            raise CheckError(
                f"the gradient of step {step + 1} is not finite, so it was not applied; "
                "try a lower `learning_rate`"
            )
        self._apply(self.rate(step))
        # A young average would still be mostly the weights that it began with.
        decay = min(self._training.ema, (step + 1) / (step + 10))
        for name, average in self._averages.items():
            average.lerp_(self._trained[name], 1 - decay)
        return norm

    def state(self) -> dict[str, Tensor]:
        """The very tensors that training changes, so that loading into them resumes it."""
        if not self._optimizers[0].state:
            # An optimiser makes its tensors in its first step.
            self._apply(0.0)
        state = {f"weight/{name}": it.detach() for name, it in self._trained.items()}
        state |= {f"average/{name}": it for name, it in self._averages.items()}
        for name, parameter in self._trained.items():
            for optimizer in self._optimizers:
                state |= {f"{k}/{name}": v for k, v in optimizer.state.get(parameter, {}).items()}
        return state

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Puts the moving average in place of the weights, for a while."""
        self._swap()
        yield
        self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        for name, average in self._averages.items():
            weight = self._trained[name].clone()
            self._trained[name].copy_(average)
            average.copy_(weight)

    def _apply(self, rate: float) -> None:
        for parameter in self._trained.values():
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()
