"""Joins a configuration, its data and its base into all that is fixed before the first step."""

import hashlib
import json
import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..checkpoint import Settings
from ..checkpoint.folder import stored_tokenizer
from ..checkpoint.openpi import read_norm_stats
from ..checkpoint.prompts import build_table
from ..checkpoint.scaling import Scaling
from ..checkpoint.spec import digits_in_prompt, resolve
from ..data.labels import Labels
from ..data.samples import Samples
from ..data.seasons import ACTION, SIGNALS, Seasons
from ..errors import InputError
from ..files import read_json, read_toml, reading
from ..hub import default_tokenizer, locate
from ..network import FULL_SIZE, NetworkConfig
from .config import Config
from .start import Start

log = logging.getLogger(__name__)

_STATISTICS_FORMAT = 1
# The checkpoint's norm_stats.json names them all.
_CHANNELS_NAMED = 4


@dataclass(frozen=True)
class Plan:
    config: Config
    # The new checkpoint's policy.toml, norm_stats.json and tokenizer, and its bundle's policy.json.
    policy: dict[str, Any]
    statistics: str
    tokenizer: Path
    spec: str
    network: NetworkConfig
    start: Start
    training: Samples
    # The held-out seasons' samples, or the training ones where none is held out.
    evaluation: Samples
    held_out: list[str]
    # The actions of each group of joints.
    groups: dict[str, list[int]]
    labels: Labels | None

    def digest(self) -> str:
        """Changes with the policy's settings, and with the data's values, extent or labels."""
        facts = [self.spec, self.statistics, str(len(self.training))]
        facts += [self.labels.digest] if self.labels else []
        return hashlib.sha256("".join(facts).encode()).hexdigest()


class _Relative(BaseModel):
    steps: int
    absolute_joints: list[str]


class _Recipe(BaseModel):
    state: list[str]
    relative: _Relative | None


class _Provenance(BaseModel):
    format: int
    recipe: _Recipe
    relative: list[bool]
    training: list[str]
    held_out: list[str]
    floored: list[str]


class _Statistics(BaseModel):
    origami: _Provenance


def make_plan(config: Config, source: Path) -> Plan:
    """`source` is the configuration's file, for messages."""
    seasons = Seasons(config.data.root, config.data.exclude)
    for problem in seasons.problems:
        log.warning("%s", problem)
    labels = Labels(config.data.labels) if config.data.labels else None
    base = locate(Path(config.base)) if config.base else None
    policy = _policy(config, source, seasons, base)
    with reading(source):
        settings = Settings.model_validate(policy)
    _check_against_data(settings, seasons)

    statistics, provenance, scalings = _statistics(config, settings, seasons)
    if floored := provenance.floored:
        named = ", ".join(floored[:_CHANNELS_NAMED] + ["…"] * (len(floored) > _CHANNELS_NAMED))
        log.info("%d channels barely move, so their range has a floor: %s", len(floored), named)
    if settings.actions == "relative":
        policy["absolute_joints"] = [i for i, it in enumerate(provenance.relative) if not it]
        settings = Settings.model_validate(policy)

    columns = {"actions": ACTION} | {part: SIGNALS[part] for part in provenance.recipe.state}
    widths = {part: len(seasons.channels(column)) for part, column in columns.items()}
    start = Start(config, base, settings, widths)
    stated = policy.pop("tokenizer", None)
    tokenizer = Path(stated) if stated else (base and stored_tokenizer(base)) or default_tokenizer()
    digits, labelled = digits_in_prompt(settings, start.config), settings.advantage is not None
    table = build_table(tokenizer, settings.prompt, digits, labelled)
    spec, network = resolve(settings, start.config, *scalings, table)

    def samples(names: list[str], keep_negative: bool) -> Samples:
        episodes = seasons.episodes(names, settings.state, settings.horizons[-1])
        found = Samples([*map(labels.apply, episodes)] if labels else episodes, spec, keep_negative)
        for omission in found.omissions:
            log.warning("%s", omission)
        return found

    training = samples(provenance.training, keep_negative=labelled)
    held_out = samples(provenance.held_out, keep_negative=False)
    if training.negatives_left_out:
        log.warning(
            "%d negative samples are left out; [policy.advantage] would use them",
            training.negatives_left_out,
        )
    if not len(training):
        raise InputError(f"{config.data.root} leaves no sample to train on")
    if not len(held_out):
        log.warning("nothing is held out, so the error is measured on the training data")
    evaluation, names = (held_out, provenance.held_out) if len(held_out) else (training, [])
    return Plan(
        config,
        policy,
        statistics,
        tokenizer,
        spec,
        network,
        start,
        training,
        evaluation,
        names,
        _groups(seasons),
        labels,
    )


def _policy(config: Config, source: Path, seasons: Seasons, base: Path | None) -> dict[str, Any]:
    policy = _defaults(seasons, base) | config.policy
    if config.network:
        # No tensor shows it, so without this the export would read the tower as having 16.
        heads = config.network.vision.heads
        if policy.setdefault("vision_heads", heads) != heads:
            raise InputError(f"{source}: `policy.vision_heads` is not [network]'s {heads}")
    return policy


def _defaults(seasons: Seasons, base: Path | None) -> dict[str, Any]:
    names = [name for name, _ in seasons.channels(ACTION)]
    defaults = {
        "prompt": seasons.tasks,
        "cameras": seasons.cameras,
        "actions": "absolute",
        "horizons": list(FULL_SIZE.horizons),
        "rate_hz": seasons.fps,
        "action_positions": "valid",
        "rope": "fp32",
    } | ({"joints": names} if all(names) else {})
    if base and (base / "policy.toml").exists():
        stated = read_toml(base / "policy.toml")
        defaults |= {key: stated[key] for key in ("rope", "vision_heads") if key in stated}
    return defaults


def _check_against_data(settings: Settings, seasons: Seasons) -> None:
    if unknown := set(settings.cameras) - set(settings.masked_cameras) - set(seasons.cameras):
        raise InputError(f"the data has no camera {sorted(unknown)}, only {seasons.cameras}")
    if settings.rate_hz != seasons.fps:
        raise InputError(f"`rate_hz` is {settings.rate_hz}, but the data has {seasons.fps} fps")
    if not settings.prompt:
        raise InputError("the data names no task: set `policy.prompt`")
    if len(settings.prompt) > 1 and (unknown := set(seasons.tasks) - set(settings.prompt)):
        raise InputError(
            f"`policy.prompt` lists several tasks, but not the data's {sorted(unknown)}"
        )


def _groups(seasons: Seasons) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for index, (_, group) in enumerate(seasons.channels(ACTION)):
        for name in dict.fromkeys(["all", group or "all"]):
            groups.setdefault(name, []).append(index)
    return groups


def _statistics(
    config: Config, settings: Settings, seasons: Seasons
) -> tuple[str, _Provenance, tuple[Scaling, Scaling]]:
    """The text of the given norm_stats.json or of a new one, and what it says."""
    recipe = _recipe(settings)
    with tempfile.TemporaryDirectory() as scratch:
        path = config.data.statistics or Path(scratch, "norm_stats.json")
        if not config.data.statistics:
            split = config.data.model_dump(include={"hold_out", "floors"})
            path.write_text(seasons.statistics(recipe.model_dump() | split))
        provenance = _read_provenance(path, recipe, config, seasons)
        return path.read_text("utf-8-sig"), provenance, read_norm_stats(path, settings)


def _recipe(settings: Settings) -> _Recipe:
    absolute = sorted(map(str, settings.absolute_joints))
    relative = _Relative(steps=settings.horizons[-1], absolute_joints=absolute)
    state: list[str] = [*settings.state] or ["joints"]
    return _Recipe(state=state, relative=relative if settings.actions == "relative" else None)


def _read_provenance(path: Path, recipe: _Recipe, config: Config, seasons: Seasons) -> _Provenance:
    """Refuses statistics that were taken of anything but what this run trains on."""
    stored = read_json(path, _Statistics).origami
    if stored.format != _STATISTICS_FORMAT:
        raise InputError(f"{path} has format {stored.format}, not {_STATISTICS_FORMAT}")
    if stored.recipe.relative:
        stored.recipe.relative.absolute_joints.sort()
    if stored.recipe != recipe:
        theirs, ours = (json.dumps(it.model_dump()) for it in (stored.recipe, recipe))
        raise InputError(f"{path} was made for {theirs}, but this policy needs {ours}")
    if odd := {*stored.training, *stored.held_out} ^ set(seasons.names):
        raise InputError(f"{path} and the data do not both have the seasons {sorted(odd)}")
    if config.data.statistics and (config.data.floors or config.data.hold_out is not None):
        raise InputError(f"{path} fixes the split and the floors, so [data] must not state them")
    return stored
