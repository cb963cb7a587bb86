"""openpi's PyTorch layout: `model.safetensors`, `assets/` and, if converted, `config.json`."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..errors import InputError
from ..files import read_json
from .scaling import Scaling, Statistics
from .settings import Settings
from .weights import Weights

_EPSILON = 1e-6


class _Config(BaseModel):
    action_horizon: int | None = None
    precision: str | None = None


class _NormStats(BaseModel):
    norm_stats: dict[str, dict[str, list[float] | None]]


class Openpi:
    name = "openpi"

    def __init__(self, folder: Path, weights: Weights) -> None:
        self._folder = folder
        self._weights = weights
        path = folder / "config.json"
        self._config = read_json(path, _Config) if path.exists() else _Config()
        self.chunk_steps = self._config.action_horizon

    def stored_settings(self) -> dict[str, Any]:
        weights = self._weights
        # openpi's trainer leaves no config, but its cast shows: bf16 matrices beside fp32 norms.
        cast = weights.is_bf16("prefix.layers.0.self_attn.k_proj.weight") and not weights.is_bf16(
            "prefix.layers.0.input_layernorm.weight"
        )
        return {
            "rope": "bf16" if cast or self._config.precision == "bfloat16" else "fp32",
            # The method's authors count the prefix's padding; stock openpi does not.
            "action_positions": "padded" if "gate_out_proj.weight" in weights else "valid",
        }

    def scalings(self, settings: Settings) -> tuple[Scaling, Scaling]:
        path = Path(settings.statistics) if settings.statistics else self._find_statistics()
        return read_norm_stats(path, settings)

    def _find_statistics(self) -> Path:
        found = sorted(self._folder.glob("assets/**/norm_stats.json"))
        if not found:
            raise InputError(
                f"{self._folder / 'assets'} holds no norm_stats.json; "
                "add it, or set `statistics` in policy.toml"
            )
        if len(found) > 1:
            raise InputError(
                f"there are several statistics ({', '.join(map(str, found))}); "
                "choose one with `statistics` in policy.toml"
            )
        return found[0]


def read_norm_stats(path: Path, settings: Settings) -> tuple[Scaling, Scaling]:
    """The scalings of the state and of the actions, from a `norm_stats.json`."""
    features = read_json(path, _NormStats).norm_stats

    def scaling(feature: str) -> Scaling:
        if feature not in features:
            raise InputError(f"{path} has no statistics for `{feature}`, only {list(features)}")
        statistics = Statistics(f"{path}: `{feature}`", features[feature])
        if settings.normalization == "mean_std":
            mean, std = statistics.moments()
            extent = statistics.extent(len(mean))
            return Scaling("standard", mean.tolist(), (std + _EPSILON).tolist(), extent=extent)
        low, high = statistics.bounds("q01", "q99")
        extent = statistics.extent(len(low))
        return Scaling("range", low.tolist(), (high - low + _EPSILON).tolist(), extent=extent)

    return scaling("state"), scaling("actions")
