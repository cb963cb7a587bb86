"""What a command costs, for benchmarks. It needs GNU time."""

import subprocess
import tempfile


def cost(*command, statuses=(0,), cwd=None):
    """Its CPU time and peak memory, as a table's cell."""
    with tempfile.NamedTemporaryFile("r") as used:
        # Measured from here, the peak would start at this interpreter's own.
        timer = ["/usr/bin/time", "--quiet", f"--output={used.name}", "--format=%U %S %M"]
        result = subprocess.run([*timer, *map(str, command)], cwd=cwd, capture_output=True)
        assert result.returncode in statuses, result
        user, system, kilobytes = map(float, used.read().split())
    return f"{user + system:.2f} s, {kilobytes / 1e3:.0f} MB"
