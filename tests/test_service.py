"""The packaged unit's own command, with this test in systemd's place."""

import os
import shutil
import signal
import socket
import subprocess

import pytest

from support.product import BINARY, ROOT, origami_json
from support.serving import PATIENCE

UNITS = ROOT / "packaging/systemd"


def test_the_service_reports_ready_feeds_its_watchdog_and_does_not_move(tmp_path):
    lines = (UNITS / "origami.service").read_text().splitlines()
    (start,) = (line for line in lines if line.startswith("ExecStart=origami "))
    local = {
        "ExecStart=origami": BINARY,
        "/var/lib/origami/bundles/active": ROOT / "models/demo/bundle",
        "/etc/origami/robot.toml": "sim",
        "$ORIGAMI_OPTIONS": "--json",
    }
    env = {name: str(tmp_path / name) for name in ("NOTIFY_SOCKET", "ORIGAMI_SOCKET")}
    env["STATE_DIRECTORY"] = str(tmp_path)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(env["NOTIFY_SOCKET"])
        systemd.settimeout(PATIENCE)
        command = [local.get(word, word) for word in start.split()]
        with subprocess.Popen(command, env=os.environ | env) as service:
            try:
                first, *later = (systemd.recv(4096).decode().splitlines() for _ in range(8))
                status = origami_json("ctl", "status", env=env)
            finally:
                service.send_signal(signal.SIGTERM)
    assert "READY=1" in first
    assert all("WATCHDOG=1" in message and "READY=1" not in message for message in later)
    assert status["mode"] in ("starting", "ready") and not status["sending"]


def test_systemd_accepts_the_units(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("it needs systemd-analyze")
    for unit in UNITS.glob("*.service"):
        text = unit.read_text().replace("ExecStart=origami", f'ExecStart="{BINARY}"')
        (tmp_path / unit.name).write_text(text)
    verify = ["systemd-analyze", "verify", *tmp_path.iterdir()]
    result = subprocess.run(verify, capture_output=True, text=True)
    assert result.returncode == 0 and "origami" not in result.stderr, result.stderr
