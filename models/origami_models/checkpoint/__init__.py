"""Reading and writing checkpoints: weights, settings, statistics and the tokenizer."""

from .folder import Checkpoint, open_checkpoint
from .settings import Settings
from .weights import save_weights

__all__ = ["Checkpoint", "Settings", "open_checkpoint", "save_weights"]
