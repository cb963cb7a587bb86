"""The 3.3 B model with random weights: exported, run on the simulator and timed beside LeRobot.

It needs 20 GB of memory and 12 GB of disk. Memory limits are checked; times are only reported.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from origami_models.export.bundle import runtime_library
from origami_models.network import FULL_SIZE
from support.checkpoints import NORTH_CAMERAS, PROMPT, observation, write_checkpoint
from support.lerobot_peer import Peer
from support.product import BINARY

CALLS = 3
MEMORY_LIMITS_GB = {"export": 20, "bench": 5}


def measure(name, *command):
    """Each part gets a process of its own, so that its peak memory is its own."""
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


def make_checkpoint(scratch):
    write_checkpoint(scratch / "checkpoint", FULL_SIZE, dtype=torch.bfloat16)
    return {}


def time_lerobot(scratch):
    """The same cameras, prompt and actions, but LeRobot has only one horizon."""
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


def main(scratch):
    os.environ["ORT_DYLIB_PATH"] = str(runtime_library())
    python, bundle = sys.executable, scratch / "bundle"
    measure("checkpoint", python, __file__, "make_checkpoint", scratch)
    export = [python, "-m", "origami_models.export", scratch / "checkpoint", "-o", bundle]
    measure("export", *export, "--precision", "int8", "--random-weights", "--json")
    run = [BINARY, "run", bundle, "--robot", "sim", "--virtual-time", "--seconds", 1, "--json"]
    assert measure("run", *run)["replans"] >= 3
    ours = measure("bench", BINARY, "bench", bundle, "--calls", CALLS, "--json")
    theirs = measure("lerobot", python, __file__, "time_lerobot", scratch)
    print(f"int8 is {theirs['p50_ms'] / ours['latency_ms']['p50']:.2f} times as fast as LeRobot")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]))))
    else:
        with tempfile.TemporaryDirectory() as folder:
            main(Path(folder))
