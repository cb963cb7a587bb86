"""Times training steps with random weights: packed horizons, beside the padded form.

    python tests/training_benchmark.py [--tiny] [--mode full|expert|lora] [--micro-batch N]

The padded form runs every horizon at the longest one's length, on its own copy of the prefix's
cache. It fails unless both give the same actions. Full size needs a GPU with 80 GB.
"""

import argparse
import gc
import time
from types import MethodType

import torch

from origami_models.data.loader import MicroBatch
from origami_models.network import FULL_SIZE, Horizons, Network
from origami_models.network.expert import Context
from origami_models.network.gemma import KeyValue
from origami_models.training.config import Training
from origami_models.training.learner import Learner
from origami_models.training.optimizer import Optimizer
from origami_models.training.start import is_inherited_trained
from origami_models.training.world import join
from support.checkpoints import NORTH_CAMERAS, TINY, random_like


class RandomBase:
    """Stands in for a checkpoint's weights."""

    def __init__(self, config):
        with torch.device("meta"):
            self.origins = Network(config).state_dict()
        self.is_trained = is_inherited_trained

    def value(self, name):
        return random_like(name, self.origins[name].shape, torch.default_generator)


def padded_velocities(network, context, x, time, recall, trace):
    horizons, count = context.horizons, len(context.horizons.lengths)
    longest, steps = horizons.lengths[-1], torch.arange(x.shape[1], device=x.device)

    def copied(tensor):
        return tensor.repeat_interleave(count, dim=0)

    within = (steps < steps.new_tensor(horizons.lengths)[:, None]).repeat(len(x), 1)
    visible = copied(context.visible[:, :, -longest:, : -len(horizons.step)])
    padded = Context(
        [KeyValue(*map(copied, layer)) for layer in context.cache],
        Horizons((longest,), x.device),
        context.rotation._make(copied(part[:, -longest:]) for part in context.rotation),
        torch.cat([visible, within[:, None, None].expand(-1, 1, longest, -1)], dim=-1),
    )
    outputs = Network.velocities(network, padded, copied(x), copied(time), recall, trace)
    return [it.unflatten(0, (-1, count))[:, horizons.branch, horizons.step] for it in outputs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--mode", default="full")
    parser.add_argument("--micro-batch", type=int, default=Training().micro_batch)
    arguments = parser.parse_args()
    config, size = TINY if arguments.tiny else FULL_SIZE, arguments.micro_batch
    training = Training(mode=arguments.mode, batch=size if arguments.tiny else 32, micro_batch=size)
    torch.set_num_threads(1)
    side = config.vision.image_size
    part = {
        "pixels": 2 * torch.rand(size, 4, side, side, 3) - 1,
        "tokens": torch.randint(config.vocabulary, (size, 480)),
        "token_mask": torch.arange(480) < torch.randint(456, 481, (size, 1)),
        "actions": torch.randn(size, 30, 65),
    }
    batches = [MicroBatch(seed, 1, [part]) for seed in range(training.micro_batches)]

    with join() as world:
        gpu = world.device.type == "cuda"
        learner = Learner(config, RandomBase(config), training, NORTH_CAMERAS, world)
        optimizer = Optimizer(learner.network, training)
        forms = {"packed": Network.velocities, "padded": padded_velocities}
        errors = {}
        for name, velocities in forms.items():
            learner.network.velocities = MethodType(velocities, learner.network)
            errors[name] = learner.errors(batches[:1]).mean().item()
        assert abs(errors["padded"] / errors["packed"] - 1) < 0.01, errors

        print(f"{training.mode}, batches of {training.batch} in micro-batches of {size}")
        for name, velocities in forms.items():
            learner.network.velocities = MethodType(velocities, learner.network)
            gc.collect()
            if gpu:
                torch.cuda.reset_peak_memory_stats()
            seconds = []
            for step in range(4):
                began = time.perf_counter()
                learner.learn(batches, step)
                optimizer.step(step)
                if gpu:
                    torch.cuda.synchronize()
                seconds.append(time.perf_counter() - began)
            memory = f", {torch.cuda.max_memory_allocated() / 1e9:.1f} GB" if gpu else ""
            print(f"{name}: {sorted(seconds[1:])[1]:.2f} s a step{memory}")


if __name__ == "__main__":
    main()
