"""From a dataset to a folder of labels."""

import hashlib
import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.labels import FILE, Verdicts, encode_labels, fingerprint
from ..data.seasons import Seasons
from ..errors import CheckError, InputError
from ..files import reading
from ..training.config import Training
from ..training.saves import Saves, claimed, publish
from ..training.world import World
from .corpus import Take, read_takes
from .fit import Fit
from .method import Floats, Method
from .monitor import export_monitor
from .network import SMALL_VISION, Ensemble, Sizes, read_tower
from .options import RecapOptions, SteamOptions
from .recap import Recap
from .steam import Steam
from .views import Views, describe

log = logging.getLogger(__name__)

type Options = RecapOptions | SteamOptions

_HOLD_OUT_EVERY = 10
_CACHE_BYTES = 1 << 30
_GPU_WORKERS = 8
# The network does not depend on these, so a run may be repeated with others at no cost.
_FREE = {"expert", "rollouts", "exclude", "rollout_share", "expert_share", "lookahead", "workers"}


def label(root: Path, output: Path, options: Options) -> dict[str, Any]:
    seasons = Seasons(root, options.exclude)
    for problem in seasons.problems:
        log.warning("%s", problem)
    _refuse_inside(root, output)
    state = _state(seasons, options)
    takes = read_takes(seasons, state, options)
    method = Recap(takes, options) if isinstance(options, RecapOptions) else Steam(takes, options)
    lessons = [take.episode for take in method.lessons]
    held_out = lessons[_HOLD_OUT_EVERY - 1 :: _HOLD_OUT_EVERY]
    del lessons[_HOLD_OUT_EVERY - 1 :: _HOLD_OUT_EVERY]

    # All that the network depends on comes from its lessons, so more rollouts can be scored later.
    unused = set(seasons.names) - {take.season for take in method.lessons}
    studied = Seasons(root, [*options.exclude, *unused]) if unused else seasons
    # A single task is taken to be everybody's, whatever words the rollouts were given.
    unknown = {take.episode.task(0) for take in takes} - set(studied.tasks)
    if unknown and len(studied.tasks) > 1:
        raise InputError(f"no expert's episode shows the task `{min(unknown)}`")
    vision, tower = read_tower(options.vision) if options.vision else (SMALL_VISION, None)
    cameras = options.cameras or studied.cameras
    spec = describe(studied, studied.tasks, cameras, state, vision)

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    workers = options.workers
    if workers is None:
        workers = _GPU_WORKERS if device.type == "cuda" else 0
    views, training = Views(spec, 0 if workers else _CACHE_BYTES), _training(options)
    sizes = Sizes(
        vision=vision,
        shares_tower=options.freeze_vision,
        members=method.members,
        cameras=len(cameras),
        state=views.state_values,
        tasks=len(studied.tasks),
        hidden=512 if tower else 128,
        frames=method.frames,
        bins=len(method.centres),
    )
    with claimed(output):
        saves = Saves(output, World(device))
        record = saves.newest(_binding(method, options, spec, tower))
        torch.manual_seed(options.seed)
        network = Ensemble(sizes, tower).to(device)
        fit = Fit(method, network, views, training, workers)
        fit.train(lessons, saves, record)
        accuracy = fit.accuracy(held_out) if held_out else None
        scores = np.concatenate(fit.scores([take.episode for take in takes]))
        report = _write(method, takes, scores, output)
        if isinstance(options, SteamOptions):
            report["monitor"] = str(folder := output / "monitor")
            export_monitor(network.cpu(), views, lessons[0], options.max_offset, folder)
    if accuracy and accuracy.error >= accuracy.guess:
        log.warning("on held-out episodes the network is no better than a constant: raise --steps")
    checked = accuracy and {"episodes": len(held_out)} | accuracy._asdict()
    return report | {"steps": training.steps, "held_out": checked}


def _write(method: Method, takes: list[Take], scores: Floats, output: Path) -> dict[str, Any]:
    if not np.isfinite(scores).all():
        raise CheckError("the network's scores are not finite; try a lower --learning-rate")
    positive, thresholds = method.judge(takes, scores)
    counts = [len(take.episode.looks) for take in takes]
    positive |= np.repeat([take.has_teacher for take in takes], counts)
    pieces = (np.split(it, np.cumsum(counts)[:-1]) for it in (scores, positive))
    verdicts = [Verdicts(*it) for it in zip(*pieces, strict=True)]
    partial = output / f"{FILE}.partial"
    partial.write_bytes(encode_labels(method.name, [take.episode for take in takes], verdicts))
    publish(partial, output / FILE)

    by_season: dict[str, list[Verdicts]] = {}
    for take, own in zip(takes, verdicts, strict=True):
        by_season.setdefault(take.season, []).append(own)
    return {
        "method": method.name,
        "labels": str(output),
        "thresholds": thresholds,
        "seasons": {name: _summary(own) for name, own in by_season.items()},
    } | _summary(verdicts)


def _summary(verdicts: list[Verdicts]) -> dict[str, float]:
    scores, positive = (np.concatenate(it) for it in zip(*verdicts, strict=True))
    count = max(len(scores), 1)
    return {
        "frames": len(scores),
        "positive_share": float(positive.sum() / count),
        "mean_score": float(scores.sum() / count),
    }


def _refuse_inside(root: Path, output: Path) -> None:
    places = [output.resolve(), *output.resolve().parents]
    # A season may be a link to a folder elsewhere.
    if root.resolve() in places or any((it / "meta/info.json").exists() for it in places):
        raise InputError(f"{output} lies within the dataset, which is never changed")


def _state(seasons: Seasons, options: Options) -> list[str]:
    if "none" in options.state:
        return []
    feels = "tactile" in (options.state or seasons.signals())
    return ["joints", "tactile"] if feels else ["joints"]


def _training(options: Options) -> Training:
    """From a tower, the published recipe. From random weights, what learns fastest on a CPU."""
    is_large = options.vision is not None
    steps = options.steps or (16_000 if is_large else 600)
    batch = options.batch or (512 if is_large else 64)
    stated = {
        "steps": steps,
        "batch": batch,
        "micro_batch": options.micro_batch or (min(batch, 4) if is_large else batch),
        "learning_rate": options.learning_rate or (5e-5 if is_large else 1e-2),
        "optimizer": "adamw" if is_large else "muon",
        "warm_up_steps": steps // 30,
        "weight_decay": 0.01,
        "ema": 0,
        "seed": options.seed,
    }
    with reading(Path("the options")):
        return Training.model_validate(stated)


def _binding(
    method: Method, options: Options, spec: str, tower: dict[str, Tensor] | None
) -> dict[str, Any]:
    """All that the network's weights depend on."""
    data, start = hashlib.sha256(spec.encode()), hashlib.sha256()
    for take in method.lessons:
        data.update(fingerprint(take.episode).encode())
    for value in (tower or {}).values():
        start.update(value.numpy().tobytes())
    digests = {"method": method.name, "the data": data.hexdigest(), "vision": start.hexdigest()}
    return options.model_dump(mode="json", exclude=_FREE) | digests
