"""Starts emulators and attended runs, each on a loopback address of its own."""

import json
import secrets
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from .product import BINARY, ROOT, origami, origami_json

DEMO = ROOT / "models" / "demo" / "bundle"
# Only a failing test waits this long.
PATIENCE = 60
# The defaults are for a machine that has nothing else to do, which a test cannot count on.
LENIENT = "[thresholds]\njoint_age = 1\nfingertip_age = 1\ncamera_age = 2\nstall = 5\n"


def subnet():
    """Robots use fixed ports, so each test gets addresses that no other has."""
    return f"127.{1 + secrets.randbelow(250)}.{secrets.randbelow(250)}"


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


@contextmanager
def process(*arguments):
    with subprocess.Popen([BINARY, *map(str, arguments)], stdout=subprocess.PIPE) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def emulator(folder, layout, *options, thresholds=LENIENT):
    """The path of its description. It and the drivers are at different addresses."""
    path, net = folder / "emulator.toml", subnet()
    path.unlink(missing_ok=True)
    addresses = ["--address", f"{net}.1", "--host", f"{net}.2"]
    with process("rig", "emulate", layout, "-o", path, *addresses, *options):
        wait_until(path.exists)
        path.write_text(path.read_text() + thresholds)
        yield path


def inject(robot, *injections):
    return [origami_json("rig", "inject", "--robot", robot, *it.split()) for it in injections][-1]


class Operator:
    def __init__(self, child, socket):
        self.child, self.socket = child, socket

    def ctl(self, order):
        return origami_json("ctl", order, "--socket", self.socket)

    def wait_for(self, mode, sending=False):
        def status():
            assert self.child.poll() is None, "the run has ended"
            result = origami("ctl", "status", "--socket", self.socket, "--json")
            now = json.loads(result.stdout or "{}")
            assert mode == "faulted" or now.get("mode") != "faulted", now
            return (now.get("mode"), now.get("sending")) == (mode, sending) and now

        return wait_until(status)

    def go(self):
        self.wait_for("ready")
        self.ctl("go")

    def summary(self):
        return json.loads(self.child.communicate(timeout=PATIENCE)[0])


@contextmanager
def attended(*arguments):
    """The operator of a `run` or a `play` on hardware."""
    # A socket's path has to be short.
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder) / "ctl"
        with process(*arguments, "--json", "--socket", socket, "--faults", folder) as child:
            yield Operator(child, socket)
