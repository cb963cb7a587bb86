"""Turns a checkpoint into a bundle, and proves the bundle before it appears."""

from .bundle import DEFAULT_TOLERANCE, Quantization, Report, export_bundle
from .store import Precision

__all__ = ["DEFAULT_TOLERANCE", "Precision", "Quantization", "Report", "export_bundle"]
