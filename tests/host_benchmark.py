"""What the host does around the network, at the usual size and at ten times that.

Usage: cargo build --release --workspace --bins --examples; python tests/host_benchmark.py
"""

import hashlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from support.checkpoints import write_checkpoint
from support.product import BINARY, export, origami_json
from support.running import DEMO_BUNDLE


def padded(folder, megabytes):
    """The demo's bundle, with one more file to check and copy."""
    shutil.copytree(DEMO_BUNDLE, folder)
    padding = os.urandom(megabytes * 10**6)
    (folder / "padding").write_bytes(padding)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["files"]["padding"] = hashlib.sha256(padding).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def main(folder):
    bundle = export(write_checkpoint(folder / "checkpoint"), folder / "bundle", "--any-prompt")
    subprocess.run([BINARY.parent / "examples" / "host", bundle], check=True)
    for megabytes in (50, 500):
        bundle = padded(folder / str(megabytes), megabytes)
        for command, *options in (["inspect"], ["install", "--slots", f"{bundle}-slots"]):
            start = time.perf_counter()
            origami_json(command, bundle, *options)
            milliseconds = (time.perf_counter() - start) * 1e3
            print(f"{f'{command}, {megabytes} MB':<44}{milliseconds:>10.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
