"""openpi's JAX checkpoints, read without JAX.

Orbax compresses all layers of an array together, so a checkpoint is converted once, into the cache.
"""

import hashlib
import importlib
import logging
import os
import subprocess
import tempfile
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from ..errors import InputError
from ..files import read_json, reading
from .jax_names import adapter_paths, merge_adapter, translate
from .weights import Weights, save_weights

log = logging.getLogger(__name__)

# Raised whenever a conversion would give other files.
_CONVERSION = 1


class _Key(BaseModel):
    key: str


class _Leaf(BaseModel):
    key_metadata: list[_Key]


class _Metadata(BaseModel):
    tree_metadata: dict[str, _Leaf]
    use_zarr3: bool = False


def open_weights(folder: Path) -> Weights:
    """The tensors of a checkpoint's folder, in any layout."""
    arrays = next((it for it in (folder / "params", folder) if (it / "_METADATA").exists()), None)
    if arrays is None or (folder / "model.safetensors").exists():
        return Weights(folder)
    files = sorted(file for file in arrays.resolve().rglob("*") if file.is_file())
    identity = [_CONVERSION, *((str(it), it.stat().st_size, it.stat().st_mtime_ns) for it in files)]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "origami", "orbax")
    converted = cache / hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    if not converted.exists():
        log.info("converting %s into %s", arrays, converted)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", dir=cache) as partial:
            _convert(arrays.resolve(), Path(partial))
            try:
                Path(partial).rename(converted)
            except OSError:
                # Another process may have finished first.
                if not converted.exists():
                    raise
    return Weights(converted)


def _convert(arrays: Path, destination: Path) -> None:
    metadata = read_json(arrays / "_METADATA", _Metadata)
    stored = {}
    for leaf in metadata.tree_metadata.values():
        keys = [part.key for part in leaf.key_metadata]
        # A checkpoint from training ends each path with `value`.
        path = "/".join(keys).removeprefix("params/").removesuffix("/value")
        stored[path] = ".".join(keys)

    def read(path: str) -> Tensor:
        return _read_array(arrays, stored[path], metadata.use_zarr3)

    adapted = {path for path in stored if set(adapter_paths(path)) <= set(stored)}
    factors = {factor for path in adapted for factor in adapter_paths(path)}
    paths = [path for path in stored if path not in factors]
    for number, path in enumerate(paths):
        array = read(path)
        try:
            if path in adapted:
                array = merge_adapter(path, array, *map(read, adapter_paths(path)))
            # Views of one array cannot be saved together.
            tensors = [(name, view.clone()) for name, view in translate(path, array)]
        except (RuntimeError, IndexError) as error:
            raise InputError(f"array `{path}` has shape {list(array.shape)}: {error}") from error
        save_weights(tensors, destination, f"model-{number + 1:05}-of-{len(paths):05}.safetensors")


def _read_array(arrays: Path, name: str, is_zarr3: bool) -> Tensor:
    store: dict[str, object] = {"driver": "file", "path": f"{arrays}/{name}/"}
    if (arrays / "manifest.ocdbt").exists():
        store = {"driver": "ocdbt", "base": {"driver": "file", "path": f"{arrays}/"}, "path": name}
    # By default a chunk that a partial download lacks would be read as zeros.
    spec = {"driver": "zarr3" if is_zarr3 else "zarr", "kvstore": store}
    with reading(arrays / name):
        array = _tensorstore().open(spec | {"fill_missing_data_reads": False}, read=True).result()
        return torch.from_numpy(np.asarray(array.read().result(), np.float32))


def _tensorstore() -> ModuleType:
    """Installed on first use, since only these checkpoints need it."""
    try:
        return importlib.import_module("tensorstore")
    except ModuleNotFoundError:
        script = Path(__file__).parents[3] / "scripts/environment.sh"
        subprocess.run(["bash", "-ec", 'source "$0"; use_python orbax', script], check=True)
        importlib.invalidate_caches()
        return importlib.import_module("tensorstore")
