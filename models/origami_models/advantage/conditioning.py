"""Whether a policy could have ignored its advantage label, and whether it does."""

import json
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ..checkpoint import Checkpoint, open_checkpoint
from ..data.labels import Labels
from ..data.loader import stack
from ..data.samples import Label, Sample, Samples
from ..data.seasons import Episode, Seasons
from ..errors import InputError
from ..network import Inputs, Network, sample
from .options import CheckOptions
from .probe import auc, probe

_HOLD_OUT_EVERY = 4
# The standard errors by which the true label has to help.
_CERTAINTY = 3


def check(root: Path, folder: Path, options: CheckOptions) -> dict[str, Any]:
    checkpoint = open_checkpoint(folder)
    settings = checkpoint.settings
    if settings.advantage is None:
        raise InputError(f"{folder} was not trained with [policy.advantage], so it reads no label")
    seasons, steps = Seasons(root, options.exclude), settings.horizons[-1]
    episodes = seasons.episodes(seasons.names, settings.state, steps)
    if options.labels:
        episodes = [*map(Labels(options.labels).apply, episodes)]
    episodes = [it for it in episodes if set(it.clips) & set(settings.cameras)]
    # Shuffled, since kinds of episode may take turns.
    random = np.random.default_rng(options.seed)
    episodes = [episodes[it] for it in random.permutation(len(episodes))]
    held_out = episodes[::_HOLD_OUT_EVERY]
    del episodes[::_HOLD_OUT_EVERY]
    fitted, tested = (_draw(it, steps, options.samples, random) for it in (episodes, held_out))

    policy = _Policy(checkpoint, options)
    labels, truth = (torch.tensor([it.is_positive for it in side]) for side in (fitted, tested))
    logits = probe(policy.features(fitted), labels, policy.features(tested))
    recorded, positive, negative, redrawn = policy.chunks(tested)

    def distance(a: Tensor, b: Tensor) -> Tensor:
        return (a - b).abs().mean(dim=(1, 2))

    def travel(chunks: Tensor) -> float:
        return chunks.diff(dim=1).abs().sum().item()

    # Each class counts alike, so a prompt that is simply the better one gains nothing.
    nearer = distance(negative, recorded) - distance(positive, recorded)
    gains = nearer[truth], -nearer[~truth]
    gain = sum(it.mean().item() for it in gains) / 2
    gain_error = sum(it.var().item() / len(it) for it in gains) ** 0.5 / 2
    return {
        "samples": len(tested),
        "held_out_episodes": len(held_out),
        "probe_auc": auc(logits[truth].numpy(), logits[~truth].numpy()),
        "flip_change": distance(positive, negative).mean().item(),
        "noise_change": distance(positive, redrawn).mean().item(),
        "travel_ratio": travel(positive) / (travel(negative) or 1.0),
        "gain": gain,
        "gain_error": gain_error,
        "took": gain > _CERTAINTY * gain_error,
    }


def _draw(
    episodes: Sequence[Episode], steps: int, count: int, random: np.random.Generator
) -> list[Sample]:
    """Up to `count` samples, half of them positive."""
    good = np.concatenate([np.empty(0, bool), *(it.advantages(steps) for it in episodes)])
    starts = np.cumsum([0, *(len(it.looks) for it in episodes)])
    samples = []
    for label, name in ((True, "positive"), (False, "negative")):
        found = np.flatnonzero(good == label)
        if len(found) < 2:
            raise InputError(
                f"too few episodes have {name} samples to hold some out: give more data, "
                "or the --labels that the policy was trained with"
            )
        for index in np.sort(random.permutation(found)[: count // 2]):
            place = int(starts.searchsorted(index, "right")) - 1
            samples.append(Sample(episodes[place], int(index - starts[place]), label))
    return samples


class _Policy:
    def __init__(self, checkpoint: Checkpoint, options: CheckOptions) -> None:
        self._options, self._spec = options, json.loads(checkpoint.spec)
        self._samples = Samples([], checkpoint.spec, keep_negative=True)
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        with torch.device("meta"):
            self._network = Network(checkpoint.network.config).eval()
        for name in filter(checkpoint.weights.__contains__, self._network.state_dict()):
            value = checkpoint.weights.read(name).to(self._device)
            self._network.load_state_dict({name: value}, strict=False, assign=True)

    @torch.no_grad()
    def features(self, samples: Sequence[Sample]) -> Tensor:
        """What the expert reads of the unlabelled prefix: the pictures' mean, and the rest's."""
        rows = []
        for batch in self._batches(samples, "probing"):
            inputs, _ = self._inputs(batch, "none")
            context = self._network.prefill(inputs)
            values = torch.cat([layer.value for layer in context.cache], dim=-1)
            present = context.visible[:, 0, 0, : values.shape[1], None]
            pictures = [inputs.pixels.shape[1] * self._spec["image_tokens"]]
            parts = (it.tensor_split(pictures, dim=1) for it in (values * present, present))
            means = [part.sum(dim=1) / count.sum(dim=1) for part, count in zip(*parts, strict=True)]
            rows.append(torch.cat(means, dim=1).cpu())
        return torch.cat(rows)

    def chunks(self, samples: Sequence[Sample]) -> Tensor:
        """Recorded; positive; negative from the same noise; positive from other noise.

        They are in robot units, up to an offset that all four share.
        """
        generator = torch.Generator().manual_seed(self._options.seed)
        rows = []
        for batch in self._batches(samples, "sampling"):
            positive, recorded = self._inputs(batch, "positive")
            negative, _ = self._inputs(batch, "negative")
            fixed, other = torch.randn(2, *recorded.shape, generator=generator).to(self._device)
            cases = (positive, fixed), (negative, fixed), (positive, other)
            chunks = [sample(self._network, inputs, noise)[0] for inputs, noise in cases]
            rows.append(torch.stack([recorded, *chunks]).cpu())
        units = torch.tensor(self._samples.action_units())
        return torch.cat(rows, dim=1)[..., : len(units)] * units

    def _inputs(self, batch: Sequence[Sample], label: Label) -> tuple[Inputs, Tensor]:
        try:
            stacked = stack([self._samples.prepare(it, label) for it in batch])
        except ValueError as error:
            raise InputError(f"the data does not fit the policy: {error}") from error
        fields = {name: value.to(self._device) for name, value in stacked.items()}
        actions = fields.pop("actions")
        return Inputs(**fields), actions

    def _batches(self, samples: Sequence[Sample], doing: str) -> "tqdm[tuple[Sample, ...]]":
        return tqdm(list(batched(samples, self._options.batch)), doing, disable=None)
