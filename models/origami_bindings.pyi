"""The runtime's own preprocessing and engine checks. Arrays travel as safetensors bytes.

Refused input raises ValueError, and a failed check RuntimeError.
"""

from pathlib import Path
from typing import Literal

BUNDLE_FORMAT: int

def default_joint_names(count: int) -> list[str] | None:
    """North's joints, if it has that many."""

class Preprocessor:
    def __init__(self, spec: str) -> None:
        """Takes the text of a bundle's policy.json."""

    def set_prompt(self, task: str) -> None:
        """Chooses another of the spec's tasks."""

    def prepare(
        self, observation: bytes, label: Literal["positive", "negative", "none"] = "positive"
    ) -> bytes:
        """From `origami infer`'s input to `pixels`, `tokens` and, if used, `joints` and `touch`.

        `actions` in robot units, if present, come back as a normalised and padded target.
        """

    def validate_reference(self, reference: bytes) -> None: ...
    def restore_state(self, normalized: list[float]) -> list[float]: ...
    def restore_actions(self, normalized: list[float], joints: list[float]) -> list[float]: ...

class Collection:
    def __init__(self, root: Path, exclude: list[str]) -> None:
        """Finds the LeRobot seasons under `root`."""

    def describe(self) -> str:
        """Its `seasons` and `problems`, as JSON."""

    def statistics(self, recipe: str) -> str:
        """The text of a norm_stats.json, for a recipe in JSON."""

    def channels(self, feature: str) -> list[tuple[str | None, str | None]]:
        """Each channel's name and group, where they are known."""

    def read(self, season: int, feature: str) -> bytes:
        """The feature of every frame, as f32."""

    def read_labels(self, season: int, width: int) -> bytes:
        """A teacher's chunk for every fresh frame, as f32."""

class Policy:
    def __init__(self, bundle: Path, library: Path) -> None:
        """Loads a bundle on the CPU engine, with ONNX Runtime's shared `library`."""

    def set(self, setting: str) -> None:
        """As `origami`'s `--set`."""

    def infer(self, input: bytes, delay_steps: int) -> list[float]:
        """The chunk, step after step, in robot units."""

    def commit(self) -> None: ...
    def reset(self) -> None: ...
    def check(self, reference: bytes, tolerance: float) -> tuple[float, float]:
        """The largest and the RMS distance from the reference's `actions`, normalised."""
