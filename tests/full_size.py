"""The 3.3 B model with random weights: exported, run on the simulator and timed beside LeRobot.

`--parts` times each of Origami's parts instead. Either needs 20 GB of memory and 12 GB of disk.
Memory limits are checked; times are only reported.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch

from origami_models.network import FULL_SIZE, MemoryConfig, MixtureConfig, StackConfig, TouchConfig
from support.checkpoints import (
    NORTH_CAMERAS,
    PROMPT,
    above_the_table,
    observation,
    write_checkpoint,
)
from support.product import BINARY

CALLS = 3
MEMORY_LIMITS_GB = {"export": 20, "bench": 5}

# The whole expert on as many keys, behind a prefix too thin to take any time.
EXPERT = replace(
    FULL_SIZE,
    vision=replace(FULL_SIZE.vision, width=32, layers=1, mlp=32),
    prefix=StackConfig(width=32, heads=1, mlp=32),
)
LAST_FOUR = (14, 15, 16, 17)
HISTORY = {
    "cameras": [*NORTH_CAMERAS, "tactile_deform", "tactile_raw"],
    "state": ["joints", "tactile", "torque"],
    "state_values": 190,
    "history.state_frames": 3,
}
# Each network, and its changes to the `origami` workload's policy.toml.
CHECKPOINTS = {
    "origami": (FULL_SIZE, {}),
    "senses": (
        replace(FULL_SIZE, joint_token=390, touch=TouchConfig(10)),
        HISTORY | {"advantage.scale": 1},
    ),
    "expert": (EXPERT, {}),
    "mixture": (replace(EXPERT, mixture=MixtureConfig(LAST_FOUR)), {}),
    "memory": (replace(EXPERT, memory=MemoryConfig(LAST_FOUR)), {}),
    "chunking": (EXPERT, {"chunking.preset": "orin"}),
}
SETTINGS = {
    "senses": ["advantage.scale=2"],
    "expert": ["coherence.scale=3", "chunking.mode=guided"],
}


def measure(name, *command):
    """Each step gets a process of its own, so that its peak memory is its own."""
    start = time.monotonic()
    with subprocess.Popen([str(part) for part in command], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{name} failed"
    result, peak = json.loads(output.splitlines()[-1]), usage.ru_maxrss * 1024 / 1e9
    result.pop("unread_tensors", None)
    print(f"{name}: {time.monotonic() - start:.0f} s, {peak:.2f} GB, {result}", flush=True)
    assert peak <= MEMORY_LIMITS_GB.get(name, peak), f"{name} took too much memory"
    return result


def make_checkpoint(folder):
    config, policy = CHECKPOINTS[folder.name]
    write_checkpoint(
        folder, config, dtype=torch.bfloat16, action_statistics=above_the_table(), **policy
    )
    return {}


def time_lerobot(scratch):
    """The same cameras, prompt and actions, but LeRobot has only one horizon."""
    from support.lerobot_peer import Peer

    cameras = dict.fromkeys(NORTH_CAMERAS, (224, 224))
    sizes = {"chunk_size": 30, "n_action_steps": 5, "max_action_dim": 65, "max_state_dim": 125}
    case = observation(size=(224, 224))
    peer = Peer(scratch, cameras, 125, 65, tiny=False, tokenizer_max_length=468, **sizes)
    seconds = []
    for _ in range(1 + CALLS):
        start = time.monotonic()
        peer.predict(case, PROMPT)
        seconds.append(time.monotonic() - start)
    return {"p50_ms": 1e3 * sorted(seconds[1:])[CALLS // 2], "threads": torch.get_num_threads()}


def export(checkpoint):
    bundle = checkpoint.with_suffix(".bundle")
    measure(checkpoint.name, sys.executable, __file__, "make_checkpoint", checkpoint)
    command = [sys.executable, "-m", "origami_models.export", checkpoint, "-o", bundle]
    measure("export", *command, "--precision", "int8", "--random-weights", "--json")
    shutil.rmtree(checkpoint)
    return bundle


def bench(name, bundle, *options):
    return measure(
        name, BINARY, "bench", bundle, "--engine", "cpu", "--calls", CALLS, "--json", *options
    )


def against_lerobot(scratch):
    bundle = export(scratch / "origami")
    run = [BINARY, "run", bundle, "--robot", "sim", "--virtual-time", "--seconds", 1, "--json"]
    assert measure("run", *run)["replans"] >= 3
    ours = bench("bench", bundle)
    theirs = measure("lerobot", sys.executable, __file__, "time_lerobot", scratch)
    print(f"int8 is {theirs['p50_ms'] / ours['latency_ms']['p50']:.2f} times as fast as LeRobot")


def parts(scratch):
    for name in list(CHECKPOINTS)[1:]:
        bundle = export(scratch / name)
        bench(f"{name}, timed", bundle)
        for setting in SETTINGS.get(name, []):
            bench(f"{name} with {setting}", bundle, "--set", setting)
        shutil.rmtree(bundle)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]))))
    else:
        with tempfile.TemporaryDirectory() as folder:
            (parts if sys.argv[1:] == ["--parts"] else against_lerobot)(Path(folder))
