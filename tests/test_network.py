"""The training side of the network, which no exported bundle exercises."""

from dataclasses import replace

import pytest
import torch

from origami_models.network import FULL_SIZE, Horizons, Inputs, Network, TouchConfig
from support.checkpoints import TINY, random_network

SMALL = replace(TINY, vocabulary=50, action_width=7, horizons=(2, 3, 6))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_inputs(batch=2):
    return Inputs(torch.rand(batch, 3, 28, 28, 3), torch.randint(50, (batch, 9)))


def test_the_full_size_is_pi05s():
    with torch.device("meta"):
        count = sum(value.numel() for value in Network(FULL_SIZE).parameters())
    # The published 3.35 B, less the last prefix layer's 109 M that no action depends on.
    assert count == pytest.approx(3.353e9 - 0.109e9, rel=1e-3)


def test_the_loss_equals_one_computed_from_each_horizon_run_alone():
    network, inputs = random_network(SMALL), random_inputs()
    actions, noise, time = torch.randn(2, 6, 7), torch.randn(2, 6, 7), torch.tensor([0.3, 0.8])
    loss = network(inputs, actions, noise, time)

    x = time[:, None, None] * noise + (1 - time[:, None, None]) * actions
    target, alone = noise - actions, []
    for length in SMALL.horizons:
        network.config = replace(SMALL, horizons=(length,))
        alone.append(network.velocities(network.prefill(inputs), x[:, :length], time))
    individual = sum((v - target[:, : v.shape[1]]).square().mean() for v, _ in alone)
    fused, gates = [], []
    for step in range(6):
        active = [(v[:, step], logit[:, step]) for v, logit in alone if step < v.shape[1]]
        gates.append(torch.stack([logit for _, logit in active]).softmax(0))
        fused.append(sum(gate[:, None] * v for gate, (v, _) in zip(gates[-1], active, strict=True)))
    mixture = (torch.stack(fused, 1) - target).square().mean()
    uses = [torch.cat(segment, 1).mean(1) for segment in (gates[:2], gates[2:3])]
    balance = sum(use.var() / use.mean() ** 2 for use in uses) / 2

    torch.testing.assert_close(tuple(loss), (individual, mixture, balance))
    torch.testing.assert_close(loss.total, individual + mixture + 0.001 * balance)


def test_a_gate_used_one_to_three_scores_a_half():
    logits = torch.tensor([[1.0, 3.0, 1.0]]).log()
    loss = Horizons((1, 2), logits.device).loss(torch.zeros(1, 3, 1), logits, torch.zeros(1, 2, 1))
    assert loss.balance.item() == pytest.approx(0.5)


def test_masking_a_camera_or_padding_equals_leaving_it_out():
    network, inputs, noise = random_network(SMALL), random_inputs(1), torch.randn(1, 6, 7)
    masked = replace(
        inputs,
        camera_mask=torch.tensor([[True, False, True]]),
        token_mask=torch.arange(9)[None] < 6,
    )
    shorter = Inputs(inputs.pixels[:, [0, 2]], inputs.tokens[:, :6])
    torch.testing.assert_close(network.sample(masked, noise), network.sample(shorter, noise))
    assert not torch.allclose(network.sample(masked, noise), network.sample(inputs, noise))


def test_masking_every_fingertip_gives_the_network_without_touch():
    touching, plain = random_network(replace(SMALL, touch=TouchConfig(2))), Network(SMALL).eval()
    plain.load_state_dict(touching.state_dict(), strict=False)
    inputs, noise = random_inputs(), torch.randn(2, 6, 7)
    numb = replace(inputs, touch=torch.randn(2, 2, 216), touch_mask=torch.zeros(2, 2, dtype=bool))
    torch.testing.assert_close(touching.sample(numb, noise), plain.sample(inputs, noise))


def test_every_parameter_gets_a_gradient():
    network = random_network(replace(SMALL, joint_token=5, touch=TouchConfig(2))).train()
    inputs = replace(random_inputs(), joints=torch.randn(2, 5), touch=torch.randn(2, 2, 216))
    network(inputs, torch.randn(2, 6, 7)).total.backward()
    assert [name for name, value in network.named_parameters() if value.grad is None] == []
