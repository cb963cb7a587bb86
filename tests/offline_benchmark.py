"""Times export, training and the dataset commands at a usual size, and at ten times that.

Usage: python tests/offline_benchmark.py [start] [export] [finetune] [loader] [label] [commands]

Python's parts run in a forked process, so their times leave out the imports, which `start` shows,
and their memory is what they add. It needs GNU time.
"""

import logging
import multiprocessing
import resource
import sys
import tempfile
import time
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from pyarrow import parquet

from origami_models.advantage.__main__ import main as label
from origami_models.data.loader import Draws, MicroBatches
from support.checkpoints import NORTH_CAMERAS, TINY, observation, write_checkpoint
from support.datasets import TASK, episode, samples_of, write_season
from support.product import BINARY, ROOT, export, save_input
from support.timing import cost
from support.training import finetune
from support.whole_policy import BASE

SMALL_STEPS = {"batch": 4, "evaluation_batches": 1, "precision": "fp32"}


def forked(work):
    def measured():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        with redirect_stdout(None):
            work()
        added = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        Path("used").write_text(f"{time.process_time():.2f} s, {added / 1e3:.0f} MB")

    child = multiprocessing.get_context("fork").Process(target=measured)
    child.start()
    child.join()
    assert child.exitcode == 0
    return Path("used").read_text()


def linked(season, root, count):
    """A root with this many seasons, which all have one season's files."""
    (root := Path(root)).mkdir()
    for number in range(count):
        (root / f"season_{number:03}").symlink_to(season.absolute())
    return root


def episodes(count, frames):
    return [episode(frames, seed, ["top"], (2, 6)) for seed in range(count)]


def start(scale):
    if scale == 1:
        python, recipe = [sys.executable, "-m"], ROOT / "models/recipes/p0.toml"
        for name, module, wrong in (
            ("export-engine", "export", ["/no/such/folder", "-o", "bundle"]),
            ("finetune", "training", [recipe, "--data", "/no/such/folder"]),
        ):
            yield name, "`--help`", cost(*python, f"origami_models.{module}", "--help")
            yield (
                name,
                "a wrong path",
                cost(*python, f"origami_models.{module}", *wrong, statuses=[2]),
            )
        tiny = write_checkpoint(Path("tiny"))
        yield "export-engine", "tiny", cost(*python, "origami_models.export", tiny, "-o", "b")


def exports(scale):
    deep = replace(TINY, layers=3 * scale, vision=replace(TINY.vision, layers=3 * scale))
    work = partial(export, write_checkpoint(Path("deep"), deep), "bundle")
    yield "export, layers", 3 * scale, forked(work)
    tasks = [f"fold sheet {number}" for number in range(200 * scale)]
    wordy = write_checkpoint(Path("wordy"), prompt=tasks, max_prompt_tokens=600)
    yield "export, prompts", len(tasks), forked(partial(export, wordy, "bundle"))
    Path("frames").mkdir()
    for seed in range(4 * scale):
        save_input(observation(seed=seed), f"frames/{seed}.safetensors")
    options = ["--frames", "frames", "--tolerance", 10]
    work = partial(export, write_checkpoint(Path("b"), BASE), "bundle", *options, precision="int8")
    yield "export, int8 frames", 4 * scale, forked(work)


def fine_tuning(scale):
    season = write_season(Path("season"), episodes(20, 300), per_file=20)
    work = partial(samples_of, linked(season, "seasons", 14 * scale), state=["joints", "tactile"])
    yield "plan, seasons of 6,000 frames", 14 * scale, forked(work)

    long = write_season(Path("long"), episodes(2, 3000 * scale))
    yield "plan, frames in an episode", 3000 * scale, forked(partial(samples_of, long))

    taught = write_season(Path("taught"), episodes(600 * scale, 20), per_file=1000)
    chunks = pa.FixedSizeListArray.from_arrays(np.zeros(12_000 * scale * 65, np.float32), 65)
    (taught / "labels").mkdir()
    parquet.write_table(pa.table({"action_chunk": chunks}), taught / "labels/file-000.parquet")
    work = partial(samples_of, taught, horizons=[1])
    yield "plan, a teacher's episodes", 600 * scale, forked(work)

    tasks = [TASK, *(f"fold sheet {number}" for number in range(1, 200 * scale))]
    yield "plan, prompts", len(tasks), forked(partial(samples_of, season, prompt=tasks))

    Path("config.toml").write_text(f'base = "{write_checkpoint(Path("base"), BASE)}"')
    training = SMALL_STEPS | {"steps": 10 * scale, "save_every": 10}
    changes = {"policy": {"horizons": [4]}, "training": training, "export": {"frames": 1}}
    work = partial(finetune, Path("config.toml"), season, "run", changes)
    yield "finetune, steps", 10 * scale, forked(work)


def loader(scale):
    season = write_season(Path("season"), [episode(6000, 0, NORTH_CAMERAS)])
    samples = samples_of(linked(season, "seasons", 14 * scale))
    work = partial(
        list, (len(it.parts) for it in MicroBatches(samples, Draws(0, 4)).load(range(200), 0))
    )
    yield "800 samples, seasons", 14 * scale, forked(work)


def labelling(scale):
    season = write_season(Path("season"), episodes(10, 300), per_file=10)
    root = linked(season, "seasons", 2 * scale)
    for method in ("recap", "steam"):
        options = [method, root, "-o", method, "--rollouts", "*[13579]", "--steps", 20]
        yield f"label {method}, frames", 6000 * scale, forked(partial(label, [*map(str, options)]))


def commands(scale):
    season = write_season(Path("season"), episodes(20, 300), per_file=20)
    stats = [BINARY, "calibrate", "stats", linked(season, "seasons", 14 * scale), "-o", "s.json"]
    yield "calibrate stats, seasons", 14 * scale, cost(*stats)
    yield "the same, --relative 30", 14 * scale, cost(*stats, "--relative", 30)

    many = write_season(Path("many"), episodes(600 * scale, 6), per_file=1000)
    rows = [f"{it},fold,{(fold + 1) / 30:.2f}" for it in range(600 * scale) for fold in range(6)]
    Path("marks.csv").write_text("\n".join(["episode,mark,seconds", *rows]))
    yield "eval mark, episodes", 600 * scale, cost(BINARY, "eval", "mark", many, "marks.csv")

    trials = ["--teacher", "--seconds", 0.1, "--episodes", 100 * scale]
    cost(BINARY, "eval", *trials, "-o", "campaign")
    used = cost(BINARY, "eval", "blind", "campaign", "-o", "sheets")
    yield "eval blind, trials", 100 * scale, used
    (grades := Path("sheets/grades.csv")).write_text(grades.read_text().replace(",\n", ",yes\n"))
    yield (
        "eval regrade, trials",
        100 * scale,
        cost(BINARY, "eval", "regrade", "campaign", grades),
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    parts = {"start": start, "export": exports, "finetune": fine_tuning}
    parts |= {"loader": loader, "label": labelling, "commands": commands}
    for part in sys.argv[1:] or parts:
        table = {}
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
                for name, size, used in parts[part](scale):
                    table.setdefault(name, []).extend([str(size), used])
        for name, cells in table.items():
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
