"""A run in the background, and its operator."""

import json
import subprocess
import time
from contextlib import contextmanager

from support.product import BINARY, ROOT, origami

DEMO_BUNDLE = ROOT / "models" / "demo" / "bundle"
DEMO = ["run", DEMO_BUNDLE, "--robot", "sim"]


class Run:
    def __init__(self, process, socket):
        self.process, self.socket = process, socket

    def ctl(self, *words):
        return origami("ctl", *words, "--socket", self.socket, "--json")

    def order(self, *words):
        result = self.ctl(*words)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def until(self, is_reached):
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            result = self.ctl("status")
            if result.returncode == 0 and is_reached(status := json.loads(result.stdout)):
                return status
            time.sleep(0.05)
        raise AssertionError(f"not reached; the last status was {result.stdout}{result.stderr}")

    def until_mode(self, mode):
        return self.until(lambda status: status["mode"] == mode)

    def summary(self):
        return json.loads(self.process.communicate(timeout=60)[0])


@contextmanager
def running(folder, *arguments, **options):
    command = [BINARY, *map(str, arguments), "--socket", folder / "s", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield Run(process, folder / "s")
        finally:
            process.kill()
