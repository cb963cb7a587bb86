"""Checkpoints of other shapes and conventions, against openpi's processing around our network."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load, save

import origami_bindings
from origami_models.network import Inputs, TouchConfig, sample
from support import openpi
from support.checkpoints import (
    NORTH_CAMERAS,
    PROMPT,
    TINY,
    observation,
    random_network,
    statistics,
    write_checkpoint,
)
from support.product import export, infer

STOCK = replace(TINY, action_width=32, horizons=(50,), gated=False)


def expected_actions(config, case, tokens, action_values, cameras=NORTH_CAMERAS, **inputs):
    pixels = np.stack([openpi.pixels(case[f"image.{name}"], 28, pad=True) for name in cameras])
    inputs = {"pixels": pixels, "tokens": np.array(tokens), **inputs}
    batch = Inputs(**{name: torch.from_numpy(value)[None] for name, value in inputs.items()})
    chunk, _ = sample(random_network(config), batch, torch.from_numpy(case["noise"])[None])
    return openpi.restore(chunk[0].numpy(), statistics(action_values, 2))


def serve(tmp_path, case, *arguments, **policy):
    checkpoint = write_checkpoint(tmp_path / "checkpoint", *arguments, **policy)
    return infer(export(checkpoint, tmp_path / "bundle"), case)


def state_tokens(case, task=PROMPT):
    state = np.concatenate([case["joints"], case.get("tactile", [])])
    return openpi.tokenize(task, openpi.normalize(state, statistics(len(state), 1)))


def assert_served(result, tokens, actions):
    assert result["tokens"] == tokens
    np.testing.assert_allclose(result["actions"], actions, atol=2e-5, rtol=0)


def test_stock_openpi_with_relative_actions_and_an_absolute_gripper(tmp_path):
    case = observation(["base"], joints=8, tactile=None, noise=(50, 32), size=(45, 80))
    policy = {"cameras": ["base"], "state": None, "max_prompt_tokens": None}
    result = serve(tmp_path, case, STOCK, 8, 7, actions="relative", absolute_joints=[6], **policy)
    actions = expected_actions(STOCK, case, state_tokens(case), 7, ["base"])
    actions[:, :6] += case["joints"][:6]
    assert_served(result, state_tokens(case), actions)


def test_a_prompt_without_state(tmp_path):
    case = observation(joints=8, tactile=None, noise=(50, 32))
    tokens = openpi.tokenize(PROMPT, None)
    result = serve(tmp_path, case, STOCK, 8, 7, state=[])
    assert_served(result, tokens, expected_actions(STOCK, case, tokens, 7))


def test_a_masked_camera_still_counts_towards_padded_positions(tmp_path):
    case = observation()
    config = replace(TINY, action_position=4 * 4 + 528)
    seen = np.array([True, False, True, True])
    actions = expected_actions(config, case, state_tokens(case), 65, camera_mask=seen)
    del case["image.head_right"]
    assert_served(serve(tmp_path, case, masked_cameras=["head_right"]), state_tokens(case), actions)


def test_horizons_without_a_gate_are_averaged_and_the_user_is_told(tmp_path, caplog):
    config, case = replace(TINY, gated=False), observation()
    actions = expected_actions(config, case, state_tokens(case), 65)
    assert_served(serve(tmp_path, case, config), state_tokens(case), actions)
    assert "no horizon gate" in caplog.text


def test_a_prompt_that_training_cut_is_cut_the_same_way(tmp_path):
    case = observation()
    tokens = state_tokens(case)[:200]
    result = serve(tmp_path, case, max_prompt_tokens=200, truncate_prompt=True, rope="bf16")
    config = replace(TINY, action_position=4 * 4 + 200, rope="bf16")
    assert_served(result, tokens, expected_actions(config, case, tokens, 65))


def test_joints_and_touch_as_continuous_tokens(tmp_path):
    config = replace(TINY, joint_token=65, touch=TouchConfig(10, hidden=16))
    case = observation(tactile=(18, 60))
    states = np.concatenate([np.tile(case["joints"], (18, 1)), case["tactile"]], axis=1)
    states = openpi.normalize(states, statistics(125, 1)).clip(-8, 8).astype(np.float32)
    fingers = states[:, 65:].reshape(18, 10, 6).transpose(1, 0, 2)
    touch = np.concatenate([fingers, fingers - fingers[:, :1]], axis=2).reshape(10, 216)
    tokens = openpi.tokenize(PROMPT, None)
    actions = expected_actions(config, case, tokens, 65, joints=states[-1, :65], touch=touch)
    assert_served(serve(tmp_path, case, config, action_positions="valid"), tokens, actions)


def test_each_exported_prompt_can_be_chosen(tiny_checkpoint, tmp_path):
    tasks = [PROMPT, "Falte_ein Flugzeug, 紙飛行機!\n"]
    bundle = export(tiny_checkpoint, tmp_path / "bundle", *(f"--prompt={task}" for task in tasks))
    case = observation()
    for task in tasks:
        assert infer(bundle, case, "--prompt", task)["tokens"] == state_tokens(case, task)


def prepare(bundle, case, **changes):
    spec = json.loads((bundle / "policy.json").read_text()) | changes
    return load(origami_bindings.Preprocessor(json.dumps(spec)).prepare(save(case)))


@pytest.mark.parametrize("first_edge", [-40, 85, 210])
@pytest.mark.parametrize("nudge", [-1e-12, 0, 1e-12])
def test_tokens_are_openpis_on_bin_edges_and_out_of_range(tiny_bundle, first_edge, nudge):
    edges = -1 + np.arange(first_edge, first_edge + 125) / 128
    state = openpi.restore(edges + nudge, statistics(125, 1))
    case = observation() | {"joints": state[:65], "tactile": state[65:]}
    assert prepare(tiny_bundle, case)["tokens"].tolist() == state_tokens(case)


@pytest.mark.parametrize("size", [(480, 640), (1536, 1920), (333, 100), (50, 70), (224, 224)])
@pytest.mark.parametrize("resize", ["pad", "stretch"])
def test_pictures_are_resized_as_pillow_does(tiny_bundle, size, resize):
    case = observation(size=size)
    pixels = prepare(tiny_bundle, case, resize=resize, image_size=224)["pixels"][0]
    expected = openpi.pixels(case["image.head_left"], 224, pad=resize == "pad")
    np.testing.assert_allclose(pixels, expected, atol=1e-6, rtol=0)
