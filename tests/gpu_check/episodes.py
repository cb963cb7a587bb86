"""A short episode for each of Origami's parts, with PyTorch's actions in fp32 and in bf16."""

import copy
import shutil
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import save_file

from origami_models.export.cases import Cases
from origami_models.network import MemoryConfig, MixtureConfig, Overlap, Recall, sample

from .cases import write_bundle
from .workloads import SMALL, Workload

_CHUNKS, _DELAY, _REPLAN = 3, 2, 5
# It already reads torques and history.
_BASE = SMALL["senses"]
# Each part's changes to the network, and to its settings.
_PARTS = {
    "mixture": ({"mixture": MixtureConfig((0, 2))}, {}),
    "coherence": ({}, {"coherence": {"layers": [1]}}),
    "memory": ({"memory": MemoryConfig((0, 2), heads=2)}, {}),
    "chunking": ({"max_delay": 3}, {"chunking": {"max_delay": 3}}),
    "advantage": ({}, {"advantage": {"scale": 2}, "action_positions": "valid"}),
}
_EPISODES = {name: [part] for name, part in _PARTS.items()} | {
    "identity": [({}, {"coherence": {"layers": [0, 2], "mode": "identity"}})],
    "all": list(_PARTS.values()),
}


def write_episodes(folder: Path) -> None:
    for name, parts in _EPISODES.items():
        config = replace(_BASE.config, **{k: v for network, _ in parts for k, v in network.items()})
        settings = {k: v for _, stated in parts for k, v in stated.items()}
        _write(replace(_BASE, config=config, settings=settings), folder / f"episode-{name}")


def _write(workload: Workload, folder: Path) -> None:
    checkpoint = workload.checkpoint(torch.device("cpu"))
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    cases, network = Cases(checkpoint), checkpoint.network
    networks = {"exact": network, "rounded": copy.deepcopy(network).bfloat16()}
    recalls = dict.fromkeys(networks, Recall())
    shape = network.config.horizons[-1], network.config.action_width
    random, previous = torch.Generator().manual_seed(0), torch.zeros(0, shape[1])
    for index in range(_CHUNKS):
        frame, noise, chunks = cases.invent(), torch.randn(shape, generator=random), {}
        for kind, each in networks.items():
            inputs, dtype = cases.inputs(frame), each.projector.weight.dtype
            narrow = {key: getattr(inputs, key).to(dtype) for key in ("pixels", "joints", "touch")}
            chunks[kind], recalls[kind] = sample(
                each,
                replace(inputs, **narrow),
                noise[None],
                cases.guidance,
                cases.inputs(frame, "none").tokens,
                Overlap(previous[None], _DELAY),
                recalls[kind],
            )
            # These workloads' actions are scaled so that robot units are the normalised ones.
            answer = {"noise": noise, "previous": previous, "actions": chunks[kind][0]}
            save_file(frame | answer, folder / f"{index}.{kind}.safetensors")
        previous = chunks["exact"][0, _REPLAN:].clone()
    write_bundle(checkpoint, "bf16", {}, cases.answer(cases.invent()), 0.05, folder / "bundle")
