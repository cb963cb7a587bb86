"""Opens a checkpoint's folder and checks that its parts belong together."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from ..errors import InputError
from ..files import read_toml, reading
from ..hub import locate
from ..network import Network
from .lerobot import LeRobot, is_lerobot
from .openpi import Openpi
from .orbax import open_weights
from .prompts import build_table, with_any_prompt
from .settings import Settings
from .sizes import read_config
from .spec import digits_in_prompt, resolve
from .weights import Weights

_TOKENIZER_PLACES = (
    "tokenizer.model",
    "tokenizer/tokenizer.model",
    "tokenizer.json",
    "tokenizer/tokenizer.json",
)


@dataclass(frozen=True)
class Checkpoint:
    layout: str
    settings: Settings
    weights: Weights
    # Runnable, but it reads each layer from disk as it needs it.
    network: Network
    # The text of a bundle's policy.json.
    spec: str
    # The tensors that no action depends on.
    unread: list[str]


def open_checkpoint(
    folder: Path,
    policy: Path | None = None,
    tokenizer: Path | None = None,
    prompts: Sequence[str] = (),
    any_prompt: bool = False,
) -> Checkpoint:
    folder = locate(folder)
    weights = open_weights(folder)
    layout = LeRobot(folder) if is_lerobot(folder) else Openpi(folder, weights)
    settings = _read_settings(folder, policy, layout)
    config = read_config(weights, settings)
    with torch.device("meta"):
        network = Network(config).eval()
    unread = weights.account(network)

    tasks = list(prompts) or settings.prompt
    if not tasks:
        raise InputError("the checkpoint does not store its task: give it with --prompt")
    tokenizer = tokenizer or _find_tokenizer(folder, settings)
    table = build_table(
        tokenizer, tasks, digits_in_prompt(settings, config), settings.advantage is not None
    )
    if any_prompt:
        table = with_any_prompt(table, tokenizer, config.vocabulary)
    spec, network.config = resolve(settings, config, *layout.scalings(settings), table)
    weights.stream_into(network)
    return Checkpoint(layout.name, settings, weights, network, spec, unread)


def stored_tokenizer(folder: Path) -> Path | None:
    return next((folder / place for place in _TOKENIZER_PLACES if (folder / place).exists()), None)


def _read_settings(folder: Path, policy: Path | None, layout: LeRobot | Openpi) -> Settings:
    """What the checkpoint stores, overridden by `policy.toml`."""
    path = policy or folder / "policy.toml"
    needed = policy is not None or isinstance(layout, Openpi)
    stated = read_toml(path) if needed or path.exists() else {}
    for key in ("tokenizer", "statistics"):
        if isinstance(stated.get(key), str):
            stated[key] = str(path.parent / stated[key])
    steps = layout.chunk_steps
    stored = layout.stored_settings() | ({"horizons": [steps]} if steps else {})
    with reading(path if path.exists() else folder / "config.json"):
        if isinstance(stored.get("chunking"), dict) and isinstance(stated.get("chunking"), dict):
            stated["chunking"] = stored["chunking"] | stated["chunking"]
        settings = Settings.model_validate(stored | stated)
    if steps and steps != max(settings.horizons):
        raise InputError(
            f"{path}: the longest of `horizons` is {max(settings.horizons)}, "
            f"but config.json says that the checkpoint was trained with {steps} steps"
        )
    return settings


def _find_tokenizer(folder: Path, settings: Settings) -> Path:
    if settings.tokenizer:
        return Path(settings.tokenizer)
    if stored := stored_tokenizer(folder):
        return stored
    raise InputError(
        f"{folder} holds no tokenizer: give PaliGemma's tokenizer.model with --tokenizer"
    )
