"""A checkpoint's tensors under the network's own names, read one at a time."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from ..errors import InputError
from ..files import reading
from ..network import Network

EMBEDDING = "prefix.embed_tokens.weight"

_BYTES_PER_MAPPING = 4 << 20
_PALIGEMMA = "paligemma_with_expert.paligemma."
_VISION = _PALIGEMMA + "model.vision_tower.vision_model."
_TIED_EMBEDDING = _PALIGEMMA + "lm_head.weight"
# Our prefixes and openpi's. The first that matches is used, in either direction.
_PREFIXES = (
    ("vision.patch_embedding.", _VISION + "embeddings.patch_embedding."),
    ("vision.position_embedding.", _VISION + "embeddings.position_embedding."),
    ("vision.layers.", _VISION + "encoder.layers."),
    ("vision.", _VISION),
    ("projector.", _PALIGEMMA + "model.multi_modal_projector.linear."),
    ("prefix.", _PALIGEMMA + "model.language_model."),
    ("expert.", "paligemma_with_expert.gemma_expert.model."),
)


@dataclass(frozen=True)
class _Entry:
    file: Path
    key: str
    shape: tuple[int, ...]
    dtype: str


class _Reader:
    """Maps a file anew every few megabytes.

    Pages that were read stay resident for as long as it is mapped, and each mapping parses the
    whole header.
    """

    def __init__(self) -> None:
        self._mapped: dict[Path, safe_open] = {}
        self._bytes = 0

    def read(self, entry: _Entry) -> Tensor:
        if entry.file not in self._mapped:
            self._mapped[entry.file] = safe_open(entry.file, "pt")
        tensor: Tensor = self._mapped[entry.file].get_tensor(entry.key)
        self._bytes += tensor.nbytes
        if self._bytes < _BYTES_PER_MAPPING:
            # A later read must not see what the caller does to it.
            return tensor.clone()
        self._mapped, self._bytes = {}, 0
        return tensor


class Weights:
    """The index of `model.safetensors`, or of its shards. No tensor is kept in memory."""

    def __init__(self, folder: Path) -> None:
        whole = folder / "model.safetensors"
        shards = sorted(folder.glob("model-*-of-*.safetensors"))
        self._entries: dict[str, _Entry] = {}
        self._reader = _Reader()
        for file in [whole] if whole.exists() or not shards else shards:
            self._index(file)
        # The embedding is tied to the language head, and either name may be the one that was saved.
        if EMBEDDING not in self and _TIED_EMBEDDING in self:
            self._entries[EMBEDDING] = self._entries.pop(_TIED_EMBEDDING)

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def shape(self, name: str, rank: int) -> tuple[int, ...]:
        entry = self._entry(name)
        if len(entry.shape) != rank or 0 in entry.shape:
            raise InputError(
                f"tensor `{entry.key}` has shape {list(entry.shape)}, not {rank} dimensions"
            )
        return entry.shape

    def sizes(self, pattern: str, axis: int) -> list[int]:
        """The length along `axis` of each tensor whose name matches."""
        shapes = (e.shape for name, e in self._entries.items() if re.fullmatch(pattern, name))
        return [shape[axis] for shape in shapes if shape and shape[axis]]

    def is_bf16(self, name: str) -> bool:
        return self._entry(name).dtype == "BF16"

    def depth(self, stack: str) -> int:
        found = (re.match(rf"{stack}\.layers\.(\d{{1,3}})\.", name) for name in self._entries)
        return 1 + max((int(match[1]) for match in found if match), default=0)

    def layers_with(self, part: str) -> tuple[int, ...]:
        """The expert's layers that have a tensor whose name starts with `part`."""
        found = (re.match(rf"expert\.layers\.(\d{{1,3}})\.{part}", name) for name in self._entries)
        return tuple(sorted({int(match[1]) for match in found if match}))

    def read(self, name: str, rows: list[int] | None = None) -> Tensor:
        """One tensor, or some of its rows, in fp32."""
        entry = self._entry(name)
        with reading(entry.file):
            tensor = self._reader.read(entry)
        if not tensor.is_floating_point():
            raise InputError(f"tensor `{entry.key}` holds {entry.dtype}, not floating-point values")
        tensor = (tensor if rows is None else tensor[rows]).float()
        if not all(bound.isfinite() for bound in tensor.aminmax()):
            raise InputError(f"tensor `{entry.key}` holds values that are not finite")
        return tensor

    def account(self, network: Network) -> list[str]:
        """Refuses unless the tensors are exactly `network`'s, and returns those it never reads."""
        wanted = {name: tuple(value.shape) for name, value in _served(network)}
        extra = [name for name in self._entries if name not in wanted]
        last = network.config.layers - 1
        unread = re.compile(
            r".*\.lm_head\.weight|prefix\.norm\.weight|gate_noise_layer\.(weight|bias)"
            r"|expert\.embed_tokens\.weight"
            rf"|prefix\.layers\.{last}\.(self_attn\.[qo]_proj|mlp\.(gate|up|down)_proj"
            r"|post_attention_layernorm)\.weight"
        )
        faults = [_missing(name) for name in wanted if name not in self]
        faults += [
            f"tensor `{entry.key}` has shape {list(entry.shape)}; "
            f"the other tensors imply {list(wanted[name])}"
            for name, entry in self._entries.items()
            if wanted.get(name, entry.shape) != entry.shape
        ]
        faults += [
            f"tensor `{self._entries[name].key}` is not part of π0.5, and would be lost"
            + (" (merge LoRA weights into the model first)" if "lora" in name.lower() else "")
            for name in extra
            if not unread.fullmatch(name)
        ]
        if faults:
            more = [f"and {len(faults) - 8} more"] if len(faults) > 8 else []
            raise InputError("\n".join(faults[:8] + more))
        return [self._entries[name].key for name in extra]

    def stream_into(self, network: Network) -> None:
        """Makes a network on the meta device runnable, holding one layer's weights at a time."""
        for name, module in network.named_modules():
            if re.fullmatch(r"\w+\.layers\.\d+", name):
                self._load_while_running(module, name)
        for name, _ in _served(network):
            if ".layers." not in name and name != EMBEDDING:
                network.load_state_dict({name: self.read(name)}, strict=False, assign=True)
        network.prefix.embed_tokens.forward = self._embed  # type: ignore[method-assign,assignment]

    def _embed(self, tokens: Tensor) -> Tensor:
        """The whole table is 2 GB, of which a prompt needs a few rows."""
        return self.read(EMBEDDING, tokens.flatten().tolist()).unflatten(0, tokens.shape)

    def _load_while_running(self, module: nn.Module, path: str) -> None:
        hollow = module.state_dict()

        def load(*_: object) -> None:
            module.load_state_dict({key: self.read(f"{path}.{key}") for key in hollow}, assign=True)

        def release(*_: object) -> None:
            module.load_state_dict(hollow, assign=True)

        module.register_forward_pre_hook(load)
        module.register_forward_hook(release)

    def _entry(self, name: str) -> _Entry:
        if name not in self:
            raise InputError(_missing(name))
        return self._entries[name]

    def _index(self, path: Path) -> None:
        with reading(path):
            try:
                file = safe_open(path, "pt")
            except SafetensorError:
                _refuse_if_cut_off(path)
                raise
            for key in file.keys():  # noqa: SIM118 (not a mapping)
                name, view = _our_name(key), file.get_slice(key)
                if name in self:
                    raise InputError(
                        f"tensors `{key}` and `{self._entries[name].key}` are the same"
                    )
                self._entries[name] = _Entry(path, key, tuple(view.get_shape()), view.get_dtype())


def save_weights(
    tensors: Iterable[tuple[str, Tensor]], folder: Path, file: str = "model.safetensors"
) -> None:
    """Writes a network's named parameters in openpi's layout."""
    partial = folder / f"{file}.partial"
    save_file({_openpi_name(name): value.detach().contiguous() for name, value in tensors}, partial)
    partial.replace(folder / file)


def tensor_spans(path: Path) -> dict[str, range]:
    """Where each tensor's bytes lie in a safetensors file, which the library does not tell."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(min(length, 100_000_000)))
    header.pop("__metadata__", None)
    return {
        name: range(*(8 + length + offset for offset in entry["data_offsets"]))
        for name, entry in header.items()
    }


def _refuse_if_cut_off(path: Path) -> None:
    size = path.stat().st_size
    try:
        spans = tensor_spans(path)
    except (ValueError, TypeError, KeyError, AttributeError):
        return
    if cut := [(span.start, name) for name, span in spans.items() if span.stop > size]:
        raise InputError(f"{path} is cut off after {size} bytes, in tensor `{min(cut)[1]}`")


def _served(network: Network) -> list[tuple[str, nn.Parameter]]:
    """The gate's noise is for training alone, and JAX checkpoints have none."""
    return [item for item in network.named_parameters() if not item[0].startswith("gate_noise")]


def _missing(name: str) -> str:
    tied = f" (and so is `{_TIED_EMBEDDING}`, which is tied to it)" if name == EMBEDDING else ""
    return f"tensor `{_openpi_name(name)}` is missing{tied}"


def _our_name(key: str) -> str:
    # LeRobot's spellings differ from openpi's, and from one release to the next.
    key = key.removeprefix("model.").replace("action_time_mlp_", "time_mlp_")
    key = re.sub(r"vision_tower\.(?!vision_model\.)", "vision_tower.vision_model.", key)
    return _swap_prefix(key, ((theirs, ours) for ours, theirs in _PREFIXES))


def _openpi_name(name: str) -> str:
    return _swap_prefix(name, _PREFIXES)


def _swap_prefix(name: str, pairs: Iterable[tuple[str, str]]) -> str:
    return next((new + name.removeprefix(old) for old, new in pairs if name.startswith(old)), name)
