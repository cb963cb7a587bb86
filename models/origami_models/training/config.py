"""A fine-tuning configuration. Each key is described in docs/finetune.md."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from ..errors import InputError
from ..export.options import Precision
from ..files import read_toml, reading
from ..tables import AnyCase, Table

_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Share = Annotated[float, Field(ge=0, lt=1)]
# Positions and flow times are encoded as pairs of a sine and a cosine.
_Even = Annotated[int, Field(gt=0, multiple_of=2)]

_PATHS = (
    ("output",),
    ("data", "root"),
    ("data", "statistics"),
    ("data", "labels"),
    ("policy", "tokenizer"),
)
# These may change when a run is resumed, since the weights do not depend on them.
_FREE: dict[str, Any] = {
    "base": True,
    "output": True,
    "data": True,
    "policy": True,
    "export": True,
    "training": {"workers", "save_every", "evaluate_every", "gradient_checkpointing"},
}


class Data(Table):
    root: Path
    exclude: list[str] = []
    hold_out: NonNegativeInt | None = None
    floors: dict[Literal["joints", "tactile", "torque", "actions"], _Positive] = {}
    statistics: Path | None = None
    labels: Path | None = None


class Senses(Table):
    """Continuous tokens to add to those that the base has."""

    joint_token: bool = False
    touch_frames: NonNegativeInt = 0
    touch_hidden: PositiveInt = 512


class _Tower(Table):
    width: PositiveInt
    layers: NonNegativeInt
    heads: PositiveInt
    mlp: PositiveInt
    patch: PositiveInt
    image_size: PositiveInt

    @model_validator(mode="after")
    def _check(self) -> "_Tower":
        if self.width % self.heads or self.image_size % self.patch:
            raise ValueError("`heads` must divide `width`, and `patch` must divide `image_size`")
        return self


class _Stack(Table):
    width: PositiveInt
    heads: PositiveInt
    mlp: PositiveInt


class _Expert(_Stack):
    width: _Even


class Sizes(Table):
    """A network that starts from random weights."""

    vision: _Tower
    prefix: _Stack
    expert: _Expert
    layers: PositiveInt
    head_size: _Even
    vocabulary: PositiveInt


class Sequences(Table):
    segments: PositiveInt = 4
    segment_length: PositiveInt = 8
    strides: tuple[PositiveInt, PositiveInt] = (5, 15)


class Training(Table):
    mode: Annotated[Literal["full", "expert", "lora"], AnyCase] = "full"
    lora_rank: PositiveInt = 32
    steps: NonNegativeInt = 30_000
    batch: PositiveInt = 32
    micro_batch: PositiveInt = 4
    seed: NonNegativeInt = 0

    optimizer: Annotated[Literal["adamw", "muon"], AnyCase] = "adamw"
    learning_rate: _Positive = 5e-5
    final_share: Annotated[float, Field(ge=0, le=1)] = 0.02
    warm_up_steps: NonNegativeInt = 1000
    schedule: Annotated[Literal["cosine", "trapezoid"], AnyCase] = "cosine"
    betas: tuple[_Share, _Share] = (0.9, 0.95)
    weight_decay: _Amount = 0.0
    gradient_clip: _Positive = 1.0
    ema: _Share = 0.99

    precision: Annotated[Literal["bf16", "fp32"], AnyCase] = "bf16"
    gradient_checkpointing: bool = True
    augment: bool = True
    label_dropout: _Share = 0.3
    flow_times: Annotated[Literal["beta", "sampler"], AnyCase] = "beta"
    longest_horizon_steps: NonNegativeInt = 0
    sequences: Sequences = Sequences()

    workers: NonNegativeInt | None = None
    save_every: PositiveInt = 1000
    evaluate_every: PositiveInt = 1000
    evaluation_batches: PositiveInt = 8

    @property
    def micro_batches(self) -> int:
        return self.batch // self.micro_batch

    @model_validator(mode="after")
    def _check(self) -> "Training":
        if self.batch % self.micro_batch:
            raise ValueError(
                f"`micro_batch` ({self.micro_batch}) must divide `batch` ({self.batch})"
            )
        if self.sequences.strides[0] > self.sequences.strides[1]:
            raise ValueError("`sequences.strides` must be the shortest and then the longest")
        return self


class Export(Table):
    precision: Annotated[Precision, AnyCase] = "bf16"
    tolerance: _Positive | None = None
    frames: PositiveInt | None = None

    @model_validator(mode="after")
    def _check(self) -> "Export":
        if self.precision in ("fp8", "int8") and self.frames == 1:
            raise ValueError(f"{self.precision} needs at least two `frames`")
        return self


class Config(Table):
    base: str | None = None
    network: Sizes | None = None
    output: Path
    data: Data
    # The keys of `policy.toml`, which are checked once the data has filled in the rest.
    policy: dict[str, Any] = {}
    senses: Senses = Senses()
    training: Training = Training()
    export: Export = Export()

    def binding(self) -> dict[str, Any]:
        """What a resumed run must have in common with its start, besides data and weights."""
        return self.model_dump(mode="json", exclude=_FREE)


def read_config(path: Path, changes: Sequence[Mapping[str, Any]] = ()) -> Config:
    stated = _merged({"output": f"runs/{path.stem}"}, _read_layers(path, []))
    for change in changes:
        stated = _merged(stated, change)
    if isinstance(data := stated.get("data", {}), dict) and "root" not in data:
        raise InputError(f"{path} names no data: give --data, or `root` under [data]")
    with reading(path):
        config = Config.model_validate(stated)
    if (config.base is None) == (config.network is None):
        raise InputError(f"{path}: give either `base` or, to start from nothing, [network]")
    if "statistics" in config.policy:
        raise InputError(f"{path}: `statistics` belongs under [data]")
    return config


def parse_change(text: str) -> dict[str, Any]:
    """`--set`'s `key.path=value`. A value that is not TOML is a string."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set needs KEY=VALUE, not `{text}`")
    change: Any
    try:
        change = tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        change = value.strip()
    for part in reversed(key.strip().split(".")):
        change = {part: change}
    return change


def _read_layers(path: Path, children: list[Path]) -> dict[str, Any]:
    """A file on top of the one that it extends. Its paths are relative to itself."""
    if path.resolve() in children:
        raise InputError(f"{path} extends itself")
    stated = read_toml(path)
    for *tables, key in _PATHS:
        table = stated.get(tables[0]) if tables else stated
        if isinstance(table, dict) and isinstance(table.get(key), str):
            table[key] = str(path.parent / Path(table[key]).expanduser())
    # Any other base is a name on the hub, or another run's output.
    if "base" in stated and (base := path.parent / Path(str(stated["base"])).expanduser()).exists():
        stated["base"] = str(base)
    if parent := stated.pop("extends", None):
        inherited = _read_layers(path.parent / str(parent), [*children, path.resolve()])
        # Two runs cannot share a folder.
        inherited.pop("output", None)
        return _merged(inherited, stated)
    return stated


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        are_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if are_tables else value
    return merged
