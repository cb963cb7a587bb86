"""Turns a checkpoint into a bundle, and proves the bundle before it appears."""

from .bundle import DEFAULT_TOLERANCE, Report, export_bundle
from .store import Precision

__all__ = ["DEFAULT_TOLERANCE", "Precision", "Report", "export_bundle"]
