"""Fine-tuning in this process, to import PyTorch only once, and what it leaves behind."""

import struct

from tensorboardX.proto.event_pb2 import Event

from origami_models.checkpoint.weights import Weights
from origami_models.training.config import read_config
from origami_models.training.finetune import finetune as run


def finetune(config, data, output, *changes):
    places = {"data": {"root": data}, "output": output}
    return run(read_config(config, [places, *changes]), config)


def curve(output, tag):
    """A scalar by step, from TensorBoard's files. Later files replace what was done again."""
    values = {}
    for path in sorted((output / "curves").iterdir()):
        data, place = path.read_bytes(), 0
        while place + 12 <= len(data):
            (length,) = struct.unpack_from("<Q", data, place)
            event = Event.FromString(data[place + 12 : place + 12 + length])
            values.update((event.step, v.simple_value) for v in event.summary.value if v.tag == tag)
            place += length + 16
    return values


def changed_tensors(network, before, after):
    """Those of a network's tensors that are not in both checkpoints with the very same bits."""
    old, new = Weights(before), Weights(after)
    names = [name for name, _ in network.named_parameters()]
    return {name for name in names if name not in old or not old.read(name).equal(new.read(name))}
