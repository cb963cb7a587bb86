"""Shows that an hour's recording replays and reports in about the memory of a minute's."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.product import BINARY, ROOT

# A child inherits its parent's peak, so the product is started by a fresh, small interpreter.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measured(*arguments):
    """The command's JSON, its peak memory in MB, and its seconds."""
    command, start = [sys.executable, "-S", "-c", MEASURE, BINARY, *arguments], time.monotonic()
    result, peak = subprocess.check_output([*command, "--json"], text=True).splitlines()
    return json.loads(result), int(peak) / 1e3, time.monotonic() - start


def peaks(folder, seconds):
    path = folder / f"{seconds}.mcap"
    # In a shadow run nothing is pressed, so the episode lasts.
    run = ["run", ROOT / "models/demo/bundle", "--robot", "sim", "--virtual-time", "--shadow"]
    ticks = measured(*run, "--seconds", str(seconds), "--record", path)[0]["ticks"]
    assert ticks >= 60 * seconds
    print(f"{seconds} s: {ticks} ticks in {path.stat().st_size / 1e6:.0f} MB")
    for command in ("replay", "report"):
        result, peak, duration = measured(command, path)
        assert (result["ticks"], result.get("replayed_ticks", ticks)) == (ticks, ticks)
        print(f"  {command}: {peak:.0f} MB at the peak, {duration:.1f} s")
        yield peak
    print(f"  page: {path.with_suffix('.html').stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        minute, hour = (list(peaks(Path(name), seconds)) for seconds in (60, 3600))
    assert all(long < short + 10 for short, long in zip(minute, hour, strict=True))
