"""Lets a bundle appear whole or not at all."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError

MANIFEST = "manifest.json"


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """An empty folder that becomes `destination` if the block succeeds."""
    destination = destination.resolve()
    _refuse_to_lose(destination)
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        ".partial", f".{destination.name}.", destination.parent
    ) as tmp:
        new, old = Path(tmp, "new"), Path(tmp, "old")
        new.mkdir()
        yield new
        mode = new.stat().st_mode & 0o666
        for file in new.iterdir():
            # safetensors makes its files private, which would keep out the robot's own user.
            file.chmod(mode)
            with file.open("rb") as written:
                os.fsync(written.fileno())
        _refuse_to_lose(destination)
        try:
            if destination.exists():
                destination.rename(old)
            new.rename(destination)
        finally:
            if old.exists() and not destination.exists():
                old.rename(destination)


def digests(folder: Path) -> dict[str, str]:
    """A manifest's `files`."""
    paths = sorted(folder.iterdir())
    with ThreadPoolExecutor() as pool:
        return dict(zip((path.name for path in paths), pool.map(_digest, paths), strict=True))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _refuse_to_lose(destination: Path) -> None:
    """Only an empty folder or an earlier bundle may be replaced."""
    if not destination.exists():
        return
    if not destination.is_dir():
        raise InputError(f"{destination} exists and is not a folder")
    try:
        ours = {MANIFEST, *json.loads((destination / MANIFEST).read_bytes())["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        ours = set()
    if others := sorted({file.name for file in destination.iterdir()} - ours):
        raise InputError(f"{destination} holds `{others[0]}`, which is not part of a bundle")
