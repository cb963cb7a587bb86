"""Against LeRobot itself, from raw observation to robot units."""

import json
import shutil

import numpy as np
import pytest
import torch
from lerobot.configs import NormalizationMode, RTCAttentionSchedule
from lerobot.policies.rtc.configuration_rtc import RTCConfig
from safetensors.torch import load_file, save_file

from support.checkpoints import observation, real_tokenizer
from support.lerobot_peer import Peer
from support.product import export, infer, try_export

TASK = " put the red_cube\nin the Bowl "
CAMERAS = {"top": (480, 640), "wrist": (301, 170)}
NAMES = ["pan.pos", "lift.pos", "elbow.pos", "flex.pos", "roll.pos", "Gripper.pos"]


def make_peer(tmp_path, **options):
    return Peer(tmp_path, CAMERAS, 6, 6, chunk_size=12, n_action_steps=8, **options)


def make_case():
    case = observation([], joints=6, tactile=None, noise=(12, 32))
    for name, size in CAMERAS.items():
        case[f"image.{name}"] = observation([name], size=size)[f"image.{name}"]
    return case


def assert_same_actions(peer, bundle):
    case = make_case()
    tokens, actions = peer.predict(case, TASK)
    result = infer(bundle, case)
    assert result["tokens"] == tokens
    assert result["replan_steps"] == 8
    error = np.abs(result["actions"] - actions).max()
    print(f"largest error {error:.1e} rad")
    # The narrowest joint spans 0.1 rad, so this is within 1e-3 in normalised units too.
    assert error < 2e-5


def test_a_saved_policy_needs_only_its_task(tmp_path):
    peer = make_peer(tmp_path)
    bundle = export(peer.save(tmp_path / "saved"), tmp_path / "bundle", "--prompt", TASK)
    assert_same_actions(peer, bundle)


def test_relative_actions_an_empty_camera_and_other_normalisation(tmp_path):
    modes = {"STATE": NormalizationMode.MEAN_STD, "ACTION": NormalizationMode.MEAN_STD}
    peer = make_peer(
        tmp_path,
        use_relative_actions=True,
        action_feature_names=NAMES,
        empty_cameras=1,
        num_inference_steps=4,
        normalization_mapping={"VISUAL": NormalizationMode.IDENTITY, **modes},
    )
    options = ["--prompt", TASK, "--tokenizer", real_tokenizer()]
    assert_same_actions(peer, export(peer.save(tmp_path / "saved"), tmp_path / "bundle", *options))


def test_a_bf16_policy_is_served_with_the_rope_frequencies_that_it_learned(tmp_path):
    peer = make_peer(tmp_path, dtype=torch.bfloat16)
    bundle = export(peer.save(tmp_path / "saved"), tmp_path / "bundle", "--prompt", TASK)
    # Widened, it keeps its rounded weights and frequencies but loses the rounding noise.
    peer.policy.float()
    peer.policy.model.paligemma_with_expert.precision = torch.float32
    assert_same_actions(peer, bundle)


@pytest.mark.parametrize("mode", ["trained", "guided"])
def test_real_time_chunking_is_lerobots(tmp_path, mode):
    """Its guided mode has no backward pass either, and is here given the published schedule."""
    settings = RTCConfig(
        enabled=True,
        mode=mode,
        prefix_attention_schedule=RTCAttentionSchedule.EXP,
        max_guidance_weight=5,
    )
    peer = make_peer(tmp_path, rtc_training_max_delay=4, rtc_config=settings)
    bundle = export(peer.save(tmp_path / "saved"), tmp_path / "bundle", "--prompt", TASK)
    case, leftover = make_case(), 2 * torch.rand(1, 7, 6) - 1
    padded = torch.nn.functional.pad(leftover, (0, 26))
    _, actions = peer.predict(
        case, TASK, prev_chunk_left_over=padded, inference_delay=3, execution_horizon=7
    )
    case["previous"] = peer.after(leftover)[0].numpy()
    result = infer(bundle, case, "--delay", 3, "--set", f"chunking.mode={mode}")
    np.testing.assert_allclose(result["actions"], actions, atol=2e-5, rtol=0)
    assert not np.allclose(
        infer(bundle, case, "--set", "chunking.mode=off")["actions"], actions, atol=1e-2
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lerobot")
    return make_peer(folder).save(folder / "saved")


def misname_statistics(folder):
    (path,) = folder.glob("policy_preprocessor_step_*_normalizer*")
    save_file({f"so100.{name}": value for name, value in load_file(path).items()}, path)


def add_step(folder):
    path = folder / "policy_preprocessor.json"
    pipeline = json.loads(path.read_text())
    pipeline["steps"].append({"registry_name": "image_crop_resize_processor"})
    path.write_text(json.dumps(pipeline))


def lengthen_horizon(folder):
    (folder / "policy.toml").write_text("horizons = [50]")


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (misname_statistics, ["observation.state", "q01"]),
        (add_step, ["image_crop_resize_processor"]),
        (lengthen_horizon, ["is 50", "with 12 steps"]),
    ],
)
def test_what_would_be_served_differently_is_refused(saved, tmp_path, capsys, damage, words):
    folder = shutil.copytree(saved, tmp_path / "saved")
    damage(folder)
    assert try_export(folder, tmp_path / "bundle", "--prompt", TASK) == 2
    message = capsys.readouterr().err
    assert all(word in message for word in words), message
