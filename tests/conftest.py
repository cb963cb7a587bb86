import os

import pytest
import torch

from support.checkpoints import write_checkpoint
from support.product import export

torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def private_state(tmp_path_factory):
    """Keeps runs away from the user's own fault recordings and control socket."""
    folder = tmp_path_factory.mktemp("state")
    os.environ.update(XDG_STATE_HOME=str(folder), ORIGAMI_SOCKET=str(folder / "ctl.sock"))


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("tiny") / "checkpoint")


@pytest.fixture(scope="session")
def tiny_bundle(tiny_checkpoint):
    return export(tiny_checkpoint, tiny_checkpoint.with_name("bundle"))
