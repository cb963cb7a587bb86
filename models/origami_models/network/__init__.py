"""π0.5 with a Mixture-of-Horizons head, at any size.

Below the top level, parameters carry the names that openpi and LeRobot give them.
"""

from .config import FULL_SIZE, NetworkConfig, StackConfig, TouchConfig, VisionConfig
from .horizons import Horizons, Loss
from .model import Inputs, Network

__all__ = [
    "FULL_SIZE",
    "Horizons",
    "Inputs",
    "Loss",
    "Network",
    "NetworkConfig",
    "StackConfig",
    "TouchConfig",
    "VisionConfig",
]
