"""Trains a method's network, and has it score every look."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from ..data.seasons import Episode
from ..training.config import Training
from ..training.optimizer import Optimizer
from ..training.saves import Record, Saves
from .method import Floats, Method
from .network import Ensemble
from .views import Views

log = logging.getLogger(__name__)

HELD_OUT_EXAMPLES = 2048
SAVE_EVERY = 250


class Examples(Dataset[dict[str, Tensor]]):
    """Micro-batches that depend only on the seed and their own number, so a run can resume."""

    def __init__(
        self, method: Method, views: Views, episodes: Sequence[Episode], training: Training
    ) -> None:
        self._method, self._views, self._episodes = method, views, episodes
        self._seed, self._size = training.seed, training.micro_batch
        self._starts = np.cumsum([0, *(len(it.looks) - method.frames + 1 for it in episodes)])

    def __getitem__(self, number: int) -> dict[str, Tensor]:
        random = np.random.default_rng([self._seed, number])
        looks, targets = [], []
        for index in random.integers(self._starts[-1], size=self._size):
            place = self._starts.searchsorted(index, "right") - 1
            episode = self._episodes[place]
            chosen, target = self._method.example(episode, index - self._starts[place], random)
            looks += [(episode, int(look)) for look in chosen]
            targets.append(target)
        return self._views.batch(looks) | {"targets": torch.tensor(np.concatenate(targets)).float()}


class _Spans(Dataset[dict[str, Tensor]]):
    def __init__(self, views: Views, episodes: Sequence[Episode], size: int) -> None:
        self._views = views
        self.spans = [
            (episode, range(start, min(start + size, len(episode.looks))))
            for episode in episodes
            for start in range(0, len(episode.looks), size)
        ]

    def __getitem__(self, number: int) -> dict[str, Tensor]:
        episode, looks = self.spans[number]
        return self._views.batch((episode, look) for look in looks)


class Accuracy(NamedTuple):
    """Mean distances from the targets, in the bins' units."""

    error: float
    # That of the best constant.
    guess: float


class Fit:
    def __init__(
        self, method: Method, network: Ensemble, views: Views, training: Training, workers: int
    ) -> None:
        self._method, self._network, self._views = method, network, views
        self._training, self._workers = training, workers
        self._device = next(network.parameters()).device
        self._centres = torch.tensor(method.centres, dtype=torch.float32, device=self._device)

    def train(self, episodes: Sequence[Episode], saves: Saves, record: Record) -> None:
        training, each = self._training, self._training.micro_batches
        optimizer = Optimizer(self._network, training)
        if record.step:
            saves.load(record.step, optimizer.state())
            log.info("resuming after step %d", record.step)
        examples = Examples(self._method, self._views, episodes, training)
        batches = self._load(examples, range(record.step * each, training.steps * each))
        self._network.train()
        steps = range(record.step, training.steps)
        for step in tqdm(steps, "training", training.steps, initial=steps.start, disable=None):
            torch.manual_seed(int(np.random.default_rng([training.seed, 1, step]).integers(2**63)))
            for batch in islice(batches, each):
                logits, targets = self._predict(batch)
                loss = -(targets * functional.log_softmax(logits, dim=-1)).sum(dim=-1).mean()
                (loss / each).backward()
            optimizer.step(step)
            record.step = step + 1
            if record.step == training.steps or record.step % SAVE_EVERY == 0:
                saves.save(record, optimizer.state())
        self._network.eval()

    @torch.no_grad()
    def accuracy(self, episodes: Sequence[Episode]) -> Accuracy:
        examples = Examples(self._method, self._views, episodes, self._training)
        count = -(-HELD_OUT_EXAMPLES // self._training.micro_batch)
        errors, wanted = [], []
        for batch in self._load(examples, range(count)):
            logits, targets = self._predict(batch)
            wanted.append(targets @ self._centres)
            errors.append((logits.softmax(dim=-1) @ self._centres - wanted[-1]).abs().mean())
        values = torch.cat(wanted)
        guess = (values - values.median()).abs().mean()
        return Accuracy(torch.stack(errors).mean().item(), guess.item())

    @torch.no_grad()
    def scores(self, episodes: Sequence[Episode]) -> list[Floats]:
        """Each look is encoded once, and only one episode's features are held at a time."""
        size = self._training.micro_batch * self._method.frames
        spans = _Spans(self._views, episodes, size)
        batches = self._load(spans, range(len(spans.spans)))
        scores = []
        for episode in tqdm(episodes, "scoring", unit=" episodes", disable=None):
            parts = [self._encode(it) for it in islice(batches, -(-len(episode.looks) // size))]
            scores.append(self._score(episode, torch.cat(parts, dim=1)) if parts else np.empty(0))
        return scores

    def _score(self, episode: Episode, features: Tensor) -> Floats:
        def predict(looks: NDArray[np.intp]) -> Floats:
            logits = self._network(features[:, torch.from_numpy(looks)])
            return (logits.softmax(dim=-1) @ self._centres).double().cpu().numpy()

        return self._method.score(episode, predict)

    def _predict(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        targets = batch.pop("targets").to(self._device)
        features = self._encode(batch).unflatten(1, (-1, self._method.frames))
        ordered = features[:, :, torch.tensor(self._method.orders)].flatten(1, 2)
        return self._network(ordered), targets

    def _encode(self, batch: dict[str, Tensor]) -> Tensor:
        with torch.autocast(self._device.type, torch.bfloat16, self._device.type == "cuda"):
            inputs = {name: values.to(self._device) for name, values in batch.items()}
            return self._network.encode(**inputs).float()

    def _load(
        self, batches: Dataset[dict[str, Tensor]], numbers: Iterable[int]
    ) -> Iterator[dict[str, Tensor]]:
        # A loader seeds itself from the global generator, which dropout has to have to itself.
        own = torch.Generator()
        return iter(
            DataLoader(batches, None, sampler=numbers, num_workers=self._workers, generator=own)
        )
