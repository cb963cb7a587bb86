"""π0.5 with a Mixture-of-Horizons head and Origami's other parts, at any size.

Below the top level, parameters carry the names that openpi and LeRobot give them.
"""

from .config import (
    FULL_SIZE,
    MemoryConfig,
    MixtureConfig,
    NetworkConfig,
    StackConfig,
    TouchConfig,
    VisionConfig,
)
from .expert import Recall, Trace
from .horizons import Horizons, Loss
from .model import Inputs, Network
from .sampling import Guidance, Overlap, sample

__all__ = [
    "FULL_SIZE",
    "Guidance",
    "Horizons",
    "Inputs",
    "Loss",
    "MemoryConfig",
    "MixtureConfig",
    "Network",
    "NetworkConfig",
    "Overlap",
    "Recall",
    "StackConfig",
    "TouchConfig",
    "Trace",
    "VisionConfig",
    "sample",
]
