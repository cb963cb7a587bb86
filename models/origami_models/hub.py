"""Checkpoints by their name on the Hugging Face hub."""

import re
from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download

from .errors import InputError

_NAME = r"(?P<name>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w.-]+))?"
# Unlike PaliGemma's own repository it needs no login, and its tokenizer gives the same ids.
_TOKENIZER = "google/siglip2-base-patch16-224"


def locate(checkpoint: Path) -> Path:
    """The folder itself, or the download of `OWNER/NAME[@REVISION]` or `hf://OWNER/NAME/FOLDER`."""
    if checkpoint.is_dir():
        return checkpoint
    match = re.fullmatch(rf"hf:/{_NAME}(/(?P<inner>.+))?", str(checkpoint))
    # A mistyped name within a real folder is not sent anywhere.
    if not match and not checkpoint.parent.exists():
        match = re.fullmatch(_NAME, str(checkpoint))
    if not match:
        raise InputError(f"{checkpoint} is not a checkpoint's folder")
    inner = match.groupdict().get("inner")
    try:
        folder = snapshot_download(
            match["name"],
            revision=match["revision"],
            allow_patterns=inner and f"{inner}/*",
            ignore_patterns="*train_state/*",
        )
    except Exception as error:  # The hub's client passes on those of its HTTP library.
        raise InputError(
            f"{match['name']} is not a checkpoint's folder, nor could it be downloaded: {error}"
        ) from error
    return Path(folder, inner or "")


def default_tokenizer() -> Path:
    try:
        return Path(hf_hub_download(_TOKENIZER, "tokenizer.model"))
    except Exception as error:
        raise InputError(
            f"the tokenizer of {_TOKENIZER} could not be downloaded ({error}); "
            "set `policy.tokenizer` to PaliGemma's tokenizer.model"
        ) from error
