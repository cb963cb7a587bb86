"""Reads the user's files, so that every failure names the file."""

import json
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError

from .errors import InputError


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Reports whatever a parser says of a bad file as that file's fault."""
    try:
        yield
    except ValidationError as error:
        faults = (f"`{'.'.join(map(str, e['loc']))}`: {e['msg']}" for e in error.errors()[:5])
        raise InputError(f"{path}: {'; '.join(faults)}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (ValueError, RecursionError, SafetensorError) as error:
        raise InputError(f"{path}: {error}") from error


def read_toml(path: Path) -> dict[str, Any]:
    with reading(path):
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def read_json[Model: BaseModel](path: Path, model: type[Model]) -> Model:
    with reading(path):
        return model.model_validate(json.loads(path.read_bytes()))
