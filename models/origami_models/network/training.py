"""What training needs beyond the plain loss: new parts on old weights, and sequences."""

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

from torch import Tensor

from .expert import Recall, Trace
from .horizons import Loss
from .model import Inputs, Network

# Modules that a π0.5 checkpoint does not have, and that therefore keep their initial values.
_NEW = re.compile(r"gate_\w+\..*|joints_proj\..*|tactile\..*|.*\.memory\..*|.*\.router\.weight")


def ancestor(name: str, names: Container[str]) -> str | None:
    """Which of a plainer network's tensors this one starts as; None if it belongs to a new part."""
    for origin in (name, re.sub(r"\.experts\.\d+\.", ".", name)):
        if origin in names:
            return origin
    if not _NEW.fullmatch(name):
        raise KeyError(f"tensor `{name}` is missing")
    return None


@dataclass(frozen=True)
class Segment:
    """Consecutive chunks of some episodes. The batch holds one episode's, then the next one's."""

    inputs: Inputs
    actions: Tensor
    length: int
    noise: Tensor | None = None
    time: Tensor | None = None
    delay: Tensor | None = None


def sequence_losses(network: Network, segments: Iterable[Segment]) -> Iterator[Loss]:
    """Each segment's loss. Memory carries its values across a boundary, but not its gradients."""
    recall = Recall()
    for segment in segments:
        recall, trace = recall._replace(length=segment.length), Trace()
        draws = segment.noise, segment.time, segment.delay
        yield network(segment.inputs, segment.actions, *draws, recall, trace)
        recall = trace.after(recall).detach()
