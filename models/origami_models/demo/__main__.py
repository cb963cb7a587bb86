"""Trains the demo policy and saves it as a checkpoint that `scripts/export-engine` reads."""

import argparse
from pathlib import Path

import torch
from tqdm import tqdm

import origami_bindings

from ..checkpoint import open_checkpoint, save_weights
from ..network import Network
from .demonstrations import Demonstrations, demonstrate
from .description import describe
from .recipe import NETWORK, TOUCH, Schedule
from .training import train


def train_demo(demonstrator: Path, folder: Path, schedule: Schedule) -> None:
    torch.manual_seed(schedule.seed)
    network = Network(NETWORK)
    with demonstrate(demonstrator, TOUCH.frames) as stream:
        demonstrations = Demonstrations(stream, schedule.seed)
        # Opening the untrained checkpoint gives the very preprocessing that its bundle will have.
        describe(folder, demonstrations.records)
        save_weights(network.named_parameters(), folder)
        preprocessor = origami_bindings.Preprocessor(open_checkpoint(folder).spec)

        losses = train(
            network, lambda: demonstrations.batch(preprocessor, schedule.batch), schedule
        )
        with tqdm(losses, "training", schedule.steps, unit="step", mininterval=1) as progress:
            for loss in progress:
                progress.set_postfix(loss=loss, refresh=False)
    save_weights(network.named_parameters(), folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demonstrator", type=Path, help="the built `demonstrate` example")
    parser.add_argument("checkpoint", type=Path, help="the folder to write")
    arguments = parser.parse_args()
    # The sums, and so the weights, then do not depend on the number of cores.
    torch.set_num_threads(1)
    train_demo(arguments.demonstrator, arguments.checkpoint, Schedule())


if __name__ == "__main__":
    main()
