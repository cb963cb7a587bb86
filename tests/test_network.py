"""The training side of the network, which no exported bundle exercises."""

from dataclasses import replace

import pytest
import torch

from origami_models.network import (
    FULL_SIZE,
    Guidance,
    Horizons,
    Inputs,
    MemoryConfig,
    MixtureConfig,
    Network,
    TouchConfig,
    sample,
)
from origami_models.network.memory import FastWeights
from origami_models.network.mixture import chosen, imbalance
from origami_models.network.training import Segment, ancestor, sequence_losses
from support.checkpoints import TINY, random_network

SMALL = replace(TINY, vocabulary=50, action_width=7, horizons=(2, 3, 6))
MEMORY = MemoryConfig((0, 2), heads=2)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def chunk(network, inputs, noise):
    return sample(network, inputs, noise)[0]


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

    torch.testing.assert_close(loss[:3], (individual, mixture, balance))
    torch.testing.assert_close(loss.total, individual + mixture + 0.001 * balance)


def test_a_gate_used_one_to_three_scores_a_half():
    logits = torch.tensor([[1.0, 3.0, 1.0]]).log()
    loss = Horizons((1, 2), logits.device).loss(
        torch.zeros(1, 3, 1), logits, torch.zeros(1, 2, 1), torch.ones(1, 2)
    )
    assert loss.balance.item() == pytest.approx(0.5)


def test_masking_a_camera_or_padding_equals_leaving_it_out():
    network, inputs, noise = random_network(SMALL), random_inputs(1), torch.randn(1, 6, 7)
    masked = replace(
        inputs,
        camera_mask=torch.tensor([[True, False, True]]),
        token_mask=torch.arange(9)[None] < 6,
    )
    shorter = Inputs(inputs.pixels[:, [0, 2]], inputs.tokens[:, :6])
    torch.testing.assert_close(chunk(network, masked, noise), chunk(network, shorter, noise))
    assert not torch.allclose(chunk(network, masked, noise), chunk(network, inputs, noise))


def test_masking_every_fingertip_gives_the_network_without_touch():
    touching, plain = random_network(replace(SMALL, touch=TouchConfig(2))), Network(SMALL).eval()
    plain.load_state_dict(touching.state_dict(), strict=False)
    inputs, noise = random_inputs(), torch.randn(2, 6, 7)
    numb = replace(inputs, touch=torch.randn(2, 2, 216), touch_mask=torch.zeros(2, 2, dtype=bool))
    torch.testing.assert_close(chunk(touching, numb, noise), chunk(plain, inputs, noise))


def test_every_parameter_gets_a_gradient():
    network = random_network(
        replace(
            SMALL, joint_token=5, touch=TouchConfig(2), mixture=MixtureConfig((1,)), memory=MEMORY
        )
    ).train()
    inputs = replace(random_inputs(), joints=torch.randn(2, 5), touch=torch.randn(2, 2, 216))
    network(inputs, torch.randn(2, 6, 7)).total.backward()
    assert [name for name, value in network.named_parameters() if value.grad is None] == []


def test_a_converted_mixture_and_a_closed_memory_gate_change_nothing():
    dense, inputs, noise = random_network(SMALL), random_inputs(), torch.randn(2, 6, 7)
    grown = Network(replace(SMALL, mixture=MixtureConfig((1, 2)), memory=MEMORY)).eval()
    old = dense.state_dict()
    grown.load_state_dict(
        {name: old.get(ancestor(name, old), new) for name, new in grown.state_dict().items()}
    )
    assert not torch.allclose(chunk(grown, inputs, noise), chunk(dense, inputs, noise), atol=1e-5)
    for index in MEMORY.layers:
        grown.expert.layers[index].memory.alpha.data.zero_()
    torch.testing.assert_close(chunk(grown, inputs, noise), chunk(dense, inputs, noise))


def test_the_routing_penalty_is_one_at_balance_and_reaches_the_router():
    assert imbalance(torch.eye(4).roll(1, 1) * 0.4 + torch.eye(4) * 0.6).item() == pytest.approx(1)
    assert imbalance(torch.tensor([[0.6, 0.4, 0, 0]])).item() == pytest.approx(2)
    assert chosen(torch.full((1, 4), 0.25)).tolist() == [[1, 1, 0, 0]]
    network = random_network(replace(SMALL, mixture=MixtureConfig((1,))))
    network(random_inputs(), torch.randn(2, 6, 7)).routing.backward()
    assert network.expert.layers[1].mlp.router.weight.grad.abs().max() > 0


def test_the_memorys_closed_form_step_is_autograds():
    memory = random_network(replace(SMALL, memory=MEMORY)).expert.layers[0].memory.double()
    state = FastWeights(*(w[None] for w in (memory.w1, memory.b1, memory.w2, memory.b2)))
    keys, values = torch.randn(2, 1, 2, 5, 10, dtype=torch.float64)
    rates = torch.rand(1, 2, 5, 1, dtype=torch.float64)
    loss = (rates * (memory.recall(state, keys) - values).square()).sum() / 2
    stepped = (w - g for w, g in zip(state, torch.autograd.grad(loss, state), strict=True))
    torch.testing.assert_close(tuple(memory.learn(state, keys, values, rates)), tuple(stepped))


def episode_segments(length):
    """Four chunks of each of two episodes, cut into segments."""
    torch.manual_seed(1)
    inputs = random_inputs(8)
    inputs.pixels.requires_grad_()
    actions, noise, time = torch.randn(8, 6, 7), torch.randn(8, 6, 7), torch.rand(8)
    picks = [part.flatten() for part in torch.arange(8).view(2, 4).split(length, dim=1)]
    return inputs.pixels, [
        Segment(Inputs(inputs.pixels[i], inputs.tokens[i]), actions[i], length, noise[i], time[i])
        for i in picks
    ]


def test_streamed_memory_equals_the_sequence_pass():
    network = random_network(replace(SMALL, memory=MEMORY))

    def mean_loss(segments):
        return torch.stack([loss.mixture for loss in segments]).mean()

    whole = mean_loss(sequence_losses(network, episode_segments(4)[1]))
    streamed = episode_segments(1)[1]
    torch.testing.assert_close(mean_loss(sequence_losses(network, streamed)), whole)
    forgetful = mean_loss(next(sequence_losses(network, [segment])) for segment in streamed)
    assert not torch.isclose(forgetful, whole, rtol=1e-4)


def test_gradients_pass_between_chunks_but_not_between_segments():
    network = random_network(replace(SMALL, memory=MEMORY))
    pixels, segments = episode_segments(2)
    # Only each segment's second chunk counts.
    segments = [replace(segment, delay=torch.tensor([6, 0, 6, 0])) for segment in segments]
    *_, last = sequence_losses(network, segments)
    last.total.backward()
    assert pixels.grad.flatten(1).any(dim=1).tolist() == [False, False, True, True] * 2


def test_given_steps_are_clean_and_stay_out_of_the_loss():
    network, inputs = random_network(SMALL), random_inputs()
    actions, noise, time = torch.randn(2, 6, 7), torch.randn(2, 6, 7), torch.tensor([0.3, 0.8])
    delay, other = torch.tensor([3, 3]), noise.clone()
    other[:, :3] += 5
    loss = network(inputs, actions, noise, time, delay)
    torch.testing.assert_close(network(inputs, actions, other, time, delay), loss)
    assert loss.total.isfinite()
    # The two short horizons are wholly given, which leaves the longest one alone.
    torch.testing.assert_close(loss.individual, loss.mixture)
    none = torch.zeros(2, dtype=torch.long)
    torch.testing.assert_close(
        network(inputs, actions, noise, time, none), network(inputs, actions, noise, time)
    )


def test_with_one_step_there_is_no_coherence_to_guide():
    network, inputs = random_network(replace(SMALL, horizons=(1,))), random_inputs()
    noise, guidance = torch.randn(2, 1, 7), Guidance(coherence_scale=3, coherence_layers=(0, 2))
    torch.testing.assert_close(
        sample(network, inputs, noise, guidance)[0], chunk(network, inputs, noise)
    )
