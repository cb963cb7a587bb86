"""The PyTorch baseline must compute what the engines do, or its time would mean nothing."""

import copy

import torch

from gpu_check.cases import Case
from gpu_check.workloads import SMALL
from origami_models.baseline import Baseline
from origami_models.network import sample


@torch.no_grad()
def test_the_baseline_samples_as_the_network_does_from_new_inputs():
    checkpoint = SMALL["senses"].checkpoint(torch.device("cpu"))
    inputs = Case(checkpoint).inputs(torch.bfloat16)
    network = checkpoint.network.bfloat16()
    baseline = Baseline(network, copy.deepcopy(inputs), "none")
    noise = torch.randn(1, network.config.horizons[-1], network.config.action_width)
    inputs.pixels.neg_()
    assert torch.equal(baseline.sample(inputs.pixels, noise), sample(network, inputs, noise)[0])
    assert set(baseline.measure(2).stages_ms) == {"vision", "prefix", "expert"}
