"""What the GPU engines are measured against: the same network in PyTorch, as fast as it gets there.

That is bf16, `torch.compile` and CUDA graphs. It is spared all preprocessing, and its prompt has
one length and no padding.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from .network import Inputs, Network
from .network.expert import Context

# What is compiled as one graph. Whole stacks fuse a little more, and take minutes longer.
type Regions = Literal["layers", "stacks", "none"]

_WARM_UP_CALLS = 3


@dataclass(frozen=True)
class Timing:
    """In milliseconds, under the names that `origami bench` gives them."""

    latency_ms: dict[str, float]
    stages_ms: dict[str, float]


class Baseline:
    """Takes over a network that is in bf16, for inputs of the same shapes as `inputs`."""

    @torch.no_grad()
    def __init__(self, network: Network, inputs: Inputs, regions: Regions = "layers") -> None:
        torch.compiler.reset()
        for region in _regions(network, regions):
            region.compile(dynamic=False)
        config, device = network.config, inputs.pixels.device
        self._network, self._inputs = network, inputs
        self._times = network.flow_times().to(device)[:, None]
        self._noise = torch.zeros(1, config.horizons[-1], config.action_width, device=device)
        self._prefill = _recorded(lambda: network.prefill(inputs), device)
        self._context = self._prefill()
        self._flow = _recorded(lambda: self._denoise(self._context), device)
        self._vision = _recorded(
            lambda: network.projector(network.vision(inputs.pixels.flatten(0, 1))), device
        )

    @torch.no_grad()
    def sample(self, pixels: Tensor, noise: Tensor) -> Tensor:
        """From host memory to host memory."""
        self._inputs.pixels.copy_(pixels, non_blocking=True)
        self._noise.copy_(noise, non_blocking=True)
        self._context = self._prefill()
        return self._flow().cpu()

    @torch.no_grad()
    def measure(self, calls: int) -> Timing:
        shape, on_gpu = self._inputs.pixels.shape, self._noise.is_cuda
        pixels = torch.empty(shape, dtype=torch.bfloat16, pin_memory=on_gpu)
        noise = torch.empty(self._noise.shape, pin_memory=on_gpu)

        def milliseconds(work: Callable[[], object]) -> Tensor:
            times = []
            for _ in range(calls):
                pixels.uniform_(-1, 1)
                noise.normal_()
                start = time.perf_counter()
                work()
                if on_gpu:
                    torch.cuda.synchronize()
                times.append(1e3 * (time.perf_counter() - start))
            return torch.tensor(times)

        whole = milliseconds(lambda: self.sample(pixels, noise))
        vision, prefill, expert = (
            milliseconds(stage).median().item()
            for stage in (self._vision, self._prefill, self._flow)
        )
        return Timing(
            {"p50": whole.median().item(), "p99": whole.quantile(0.99).item()},
            {"vision": vision, "prefix": prefill - vision, "expert": expert},
        )

    def _denoise(self, context: Context) -> Tensor:
        x, horizons = self._noise, context.horizons
        for flow_time in self._times:
            velocities, logits = self._network.velocities(context, x, flow_time)
            x = x - horizons.fuse(velocities, horizons.gates(logits)) / len(self._times)
        return x


def _regions(network: Network, regions: Regions) -> list[nn.Module]:
    if regions == "layers":
        return [*network.vision.layers, *network.prefix.layers, *network.expert.layers]
    return [network.vision, network.prefix, network.expert] if regions == "stacks" else []


def _recorded[T](work: Callable[[], T], device: torch.device) -> Callable[[], T]:
    """On a GPU, `work` as one CUDA graph. Each replay refills the same result."""
    if device.type != "cuda":
        return work
    # Compilation and the libraries' first calls must be over before the capture begins.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(_WARM_UP_CALLS):
            work()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()

    def replay() -> T:
        graph.replay()
        return result

    return replay
