"""The processes that share a run: one, or under `torchrun` several that shard it with FSDP2."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import Tensor, distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor

# The others wait this long while one downloads or converts the base.
_PATIENCE = timedelta(hours=2)


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, first: int, end: int) -> range:
        """This process's part of some micro-batches."""
        return range(first + self.rank, end, self.size)

    def mean(self, values: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values / self.size

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def shard(self, modules: Iterable[nn.Module]) -> None:
        """Each module's tensors are gathered only while it runs. Inner modules come first."""
        if self.size > 1:
            # The warning is of changing such a tensor in place, which the network never does.
            warnings.filterwarnings("ignore", "FSDP2-wrapped module .* returned a view")
            mesh = init_device_mesh(self.device.type, (self.size,))
            for module in modules:
                fully_shard(module, mesh=mesh)


@contextmanager
def join() -> Iterator[World]:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield World(device)
        return
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=_PATIENCE)
    yield World(device, distributed.get_rank(), distributed.get_world_size())
    distributed.destroy_process_group()


def whole(tensor: Tensor) -> Tensor:
    """Every process must ask for the same tensors in the same order."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


@torch.no_grad()
def assign(parameter: Tensor, value: Tensor) -> None:
    """Keeps this process's part of a value that every process has."""
    if isinstance(parameter, DTensor):
        mesh, placements = parameter.device_mesh, parameter.placements
        value = distribute_tensor(value, mesh, placements, src_data_rank=None)
    parameter.copy_(value)
