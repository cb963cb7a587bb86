"""LeRobot's layout, whose config and processor files say nearly all that `policy.toml` would."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from safetensors.torch import load_file

from ..errors import InputError
from ..files import read_json, reading
from ..network.model import LONGEST_PERIOD, SHORTEST_PERIOD
from .openpi import read_norm_stats
from .scaling import Scaling, Statistics
from .settings import Settings

_STATE = "observation.state"
_ACTION = "action"
_BOUNDS = {"QUANTILES": ("q01", "q99"), "QUANTILE10": ("q10", "q90"), "MIN_MAX": ("min", "max")}
# Any other step would change the numbers in a way that we do not repeat.
_KNOWN_STEPS = {
    "absolute_actions_processor",
    "delta_actions_processor",
    "device_processor",
    "normalizer_processor",
    "pi05_prepare_state_tokenizer_processor_step",
    "relative_actions_processor",
    "rename_observations_processor",
    "to_batch_processor",
    "tokenizer_processor",
    "unnormalizer_processor",
}


class _Feature(BaseModel):
    type: str
    shape: list[int]


class _Config(BaseModel):
    type: str
    input_features: dict[str, _Feature]
    output_features: dict[str, _Feature]
    chunk_size: int
    n_action_steps: int
    num_inference_steps: int = 10
    tokenizer_max_length: int = 200
    dtype: str | None = None
    action_feature_names: list[str] | None = None
    min_period: float = SHORTEST_PERIOD
    max_period: float = LONGEST_PERIOD
    rtc_training_max_delay: int = 0
    use_visual_memory: bool = False
    use_proprioceptive_memory: bool = False


class _StepConfig(BaseModel):
    """The keys that we read, of all the steps."""

    eps: float = 1e-8
    norm_map: dict[str, str] = {}
    normalize_observation_keys: list[str] | None = None
    enabled: bool = False
    exclude_joints: list[str] | None = None
    action_names: list[str] | None = None
    max_length: int | None = None


class _Step(BaseModel):
    registry_name: str = "(unregistered)"
    config: _StepConfig = _StepConfig()
    state_file: str | None = None


class _Pipeline(BaseModel):
    steps: list[_Step]


class _Kind(BaseModel):
    type: str | None = None


def is_lerobot(folder: Path) -> bool:
    config = folder / "config.json"
    return config.exists() and read_json(config, _Kind).type is not None


class LeRobot:
    name = "lerobot"

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        path = folder / "config.json"
        if (kind := read_json(path, _Kind).type) != "pi05":
            raise InputError(f"{path}: the policy's type is `{kind}`, not `pi05`")
        self._config = read_json(path, _Config)
        for key in ("use_visual_memory", "use_proprioceptive_memory", "min_period", "max_period"):
            if (value := getattr(self._config, key)) != _Config.model_fields[key].default:
                raise InputError(f"{path}: `{key}` = {value} is not supported")
        self.chunk_steps: int | None = self._config.chunk_size
        self._steps = self._pipeline("policy_preprocessor.json")
        self._steps |= self._pipeline("policy_postprocessor.json")

    def stored_settings(self) -> dict[str, Any]:
        config = self._config
        cameras = [
            key.removeprefix("observation.images.").removeprefix("observation.")
            for key, feature in config.input_features.items()
            if feature.type == "VISUAL"
        ]
        tokenizer = self._steps.get("tokenizer_processor", _Step()).config
        return {
            "cameras": cameras,
            "masked_cameras": [name for name in cameras if name.startswith("empty_camera_")],
            "resize": "lerobot",
            "joints": config.action_feature_names,
            "replan_steps": config.n_action_steps,
            "max_prompt_tokens": tokenizer.max_length or config.tokenizer_max_length,
            "action_positions": "valid",
            "rope": "bf16" if "bfloat16" in (config.dtype or "") else "fp32",
            "flow_steps": config.num_inference_steps,
            "chunking": {"max_delay": delay} if (delay := config.rtc_training_max_delay) else None,
            **self._relative_actions(),
        }

    def scalings(self, settings: Settings) -> tuple[Scaling, Scaling]:
        if settings.statistics:
            return read_norm_stats(Path(settings.statistics), settings)
        return (
            self._scaling("normalizer_processor", _STATE, self._config.input_features),
            self._scaling("unnormalizer_processor", _ACTION, self._config.output_features),
        )

    def _pipeline(self, name: str) -> dict[str, _Step]:
        steps = read_json(self._folder / name, _Pipeline).steps
        for step in steps:
            if step.registry_name not in _KNOWN_STEPS:
                raise InputError(f"{self._folder / name}: unsupported step `{step.registry_name}`")
        return {step.registry_name: step for step in steps}

    def _relative_actions(self) -> dict[str, Any]:
        names = ("relative_actions_processor", "delta_actions_processor")
        step = next((self._steps[name] for name in names if name in self._steps), _Step()).config
        if not step.enabled:
            return {"actions": "absolute"}
        excluded = [part.lower() for part in step.exclude_joints or [] if part]
        absolute = [
            index
            for index, name in enumerate(step.action_names or [])
            if any(part in name.lower() for part in excluded)
        ]
        return {"actions": "relative", "absolute_joints": absolute}

    def _scaling(self, step_name: str, key: str, features: dict[str, _Feature]) -> Scaling:
        if key not in features:
            raise InputError(f"{self._folder / 'config.json'} has no feature `{key}`")
        if step_name not in self._steps:
            raise InputError(f"{self._folder}: the processor files have no `{step_name}` step")
        step, feature = self._steps[step_name], features[key]
        if step.config.norm_map.get("VISUAL", "IDENTITY") != "IDENTITY":
            raise InputError(f"`{step_name}` normalises images, which π0.5 does not")
        size = int(np.prod(feature.shape))
        mode = step.config.norm_map.get(feature.type, "IDENTITY")
        chosen = step.config.normalize_observation_keys
        if mode == "IDENTITY" or (key == _STATE and chosen is not None and key not in chosen):
            return Scaling("standard", [0.0] * size, [1.0] * size, single_precision=True)

        statistics = self._statistics(step, key)
        if mode == "MEAN_STD":
            offset, std = statistics.moments()
            scale = std + step.config.eps
        elif mode in _BOUNDS:
            offset, high = statistics.bounds(*_BOUNDS[mode])
            scale = np.where(high == offset, step.config.eps, high - offset)
        else:
            raise InputError(f"`{step_name}`: unsupported normalisation `{mode}`")
        if len(offset) != size:
            raise InputError(
                f"{step.state_file}: the statistics of `{key}` have {len(offset)} values, "
                f"but config.json gives it {size}"
            )
        return Scaling(
            "standard" if mode == "MEAN_STD" else "range",
            offset.tolist(),
            scale.astype(np.float32).tolist(),
            single_precision=True,
            extent=statistics.extent(size),
        )

    def _statistics(self, step: _Step, key: str) -> Statistics:
        if step.state_file is None:
            raise InputError(
                f"{self._folder}: `{step.registry_name}` was saved without statistics for `{key}`; "
                "set `statistics` in policy.toml to a norm_stats.json"
            )
        path = self._folder / step.state_file
        with reading(path):
            stored = load_file(path)
        arrays = {
            name.removeprefix(f"{key}."): value.float().numpy()
            for name, value in stored.items()
            if name.startswith(f"{key}.")
        }
        return Statistics(f"{path}: `{key}`", arrays)
