"""Touch history, mixtures, guidance, memory and chunking: the runtime against PyTorch."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from support import openpi
from support.checkpoints import PROMPT, above_the_table, edit_tensors, statistics
from support.product import assert_refused, infer, origami, origami_json, try_export
from support.whole_policy import PARTS, Pair, write_parts


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole") / "checkpoint"
    return Pair(write_parts(folder, PARTS, actions="relative"))


@pytest.fixture
def pair(whole):
    return whole.restarted()


@pytest.mark.parametrize("part", PARTS)
def test_each_part_alone_matches_pytorch_over_an_episode(tmp_path, part):
    errors = Pair(write_parts(tmp_path / "checkpoint", [part])).episode_errors()
    print(f"{part}: {max(errors):.1e}")
    assert max(errors) < 1e-3


def test_all_parts_together_match_pytorch_over_an_episode(pair):
    errors = pair.episode_errors(chunks=8)
    print(f"all: {max(errors):.1e}")
    assert max(errors) < 1e-3


@pytest.mark.parametrize(
    ("setting", "change"),
    [
        ("coherence.mode=identity", {"coherence_mode": "identity"}),
        ("coherence.layers=[0]", {"coherence_layers": (0,)}),
        ("coherence.layers=[1,3]", {"coherence_layers": (1, 3)}),
        ("coherence.scale=1", {"coherence_scale": 1}),
        ("advantage.scale=1", {"advantage_scale": 1}),
        ("chunking.mode=guided", {"chunking": "guided"}),
        ("Chunking.Mode = Off", {"chunking": "off"}),
        ("memory.commit_step=3", {"commit_step": 3}),
    ],
)
def test_a_setting_changed_at_run_time_matches_pytorch_and_matters(pair, setting, change):
    pair.runtime.set(setting)
    assert max(pair.episode_errors(replace(pair.cases.guidance, **change), chunks=3)) < 1e-3
    assert max(pair.episode_errors(chunks=2)) > 1e-3
    # The self-test still uses the bundle's own settings.
    pair.runtime.check((pair.bundle / "reference.safetensors").read_bytes(), 1e-3)


def test_guidance_at_scale_one_is_the_policy_without_it(tmp_path):
    plain = Pair(write_parts(tmp_path / "plain/checkpoint", []))
    guided = Pair(write_parts(tmp_path / "guided/checkpoint", ["coherence"]))
    frame = plain.frame()
    assert not np.array_equal(guided.infer(frame), plain.infer(frame))
    for setting in ("coherence.scale=1", "coherence.layers=[]"):
        actions = infer(guided.bundle, frame, "--set", setting)["actions"]
        assert np.array_equal(actions, plain.infer(frame))


def test_only_a_commit_changes_the_memory(pair):
    first, second, discarded = (pair.frame() for _ in range(3))
    reference = (pair.bundle / "reference.safetensors").read_bytes()
    fresh = pair.infer(second)
    pair.infer(first)
    pair.runtime.commit()
    expected = pair.infer(second)
    assert np.abs(expected - fresh).max() > 1e-3

    pair.runtime.reset()
    assert np.array_equal(pair.infer(second), fresh)
    pair.infer(discarded)
    pair.infer(first)
    pair.runtime.check(reference, 1e-3)
    pair.runtime.commit()
    pair.runtime.commit()
    pair.runtime.check(reference, 1e-3)
    pair.infer(discarded)
    assert np.array_equal(pair.infer(second), expected)


def test_a_memory_that_is_not_finite_is_refused_and_the_old_one_kept(tmp_path):
    """Huge values overflow what a memory learns, while its norm keeps what it reads finite."""
    checkpoint = write_parts(tmp_path / "checkpoint", ["memory"])

    def overflow(tensors):
        memory = "paligemma_with_expert.gemma_expert.model.layers.2.memory"
        tensors[f"{memory}.wv.bias"][::2] = 2e37
        tensors[f"{memory}.w2"].zero_()
        tensors[f"{memory}.b2"] /= 30

    edit_tensors(checkpoint, overflow)
    pair = Pair(checkpoint)
    frame = pair.frame()
    before = pair.infer(frame)
    with pytest.raises(RuntimeError, match="memory would not be finite"):
        pair.runtime.commit()
    assert np.array_equal(pair.infer(frame), before)


@pytest.mark.parametrize("mode", ["trained", "guided"])
def test_no_leftover_length_moves_a_held_pose_towards_the_mean(tmp_path, mode):
    """The network is left with nothing to say, so its chunk is its noise: here, the held pose."""
    checkpoint = write_parts(tmp_path / "checkpoint", ["chunking"], **{"chunking.mode": mode})
    edit_tensors(
        checkpoint, lambda t: [t[f"action_out_proj.{p}"].zero_() for p in ("weight", "bias")]
    )
    pair = Pair(checkpoint)
    frame = pair.frame() | {"noise": np.full((30, 65), 0.9, np.float32)}
    held = pair.infer(frame)
    for leftover in range(31):
        actions = pair.infer(frame | {"previous": held[:leftover]}, delay=4)
        np.testing.assert_allclose(actions, held, atol=1e-6, rtol=0)


def test_given_steps_come_back_unchanged_up_to_the_trained_delay(pair):
    frame = pair.frame()
    previous = pair.infer(pair.frame())[5:]
    actions = pair.infer(frame | {"previous": previous}, delay=4)
    assert np.array_equal(actions[:4], previous[:4])
    assert not np.allclose(actions[4], previous[4])
    with pytest.raises(RuntimeError, match="5 steps is beyond the 4"):
        pair.infer(frame | {"previous": previous}, delay=5)


def test_the_labelled_prompts_are_the_tokenizers(tmp_path):
    pair = Pair(
        write_parts(
            tmp_path / "c",
            ["advantage"],
            state=["joints", "torque"],
            state_values=130,
            max_prompt_tokens=560,
        )
    )
    frame = {name: torch.from_numpy(value) for name, value in pair.frame().items()}
    state = openpi.normalize(
        torch.cat([frame["joints"], frame["torque"]], 1)[-1].numpy(), statistics(130, 1)
    )
    labels = {"positive": "\nAdvantage: positive", "negative": "\nAdvantage: negative", "none": ""}
    for label, suffix in labels.items():
        assert pair.cases.inputs(frame, label).tokens[0].tolist() == openpi.tokenize(
            PROMPT + suffix, state
        )


def test_history_is_stacked_oldest_first(pair):
    frame = pair.frame()
    inputs = pair.cases.inputs({name: torch.from_numpy(value) for name, value in frame.items()})
    state = np.concatenate([frame["joints"], frame["tactile"], frame["torque"]], axis=1)
    state = openpi.normalize(state, statistics(190, 1))[-3:]
    expected = np.concatenate([state[:, :65], state[:, 125:]], axis=1).flatten()
    np.testing.assert_allclose(inputs.joints[0], expected, atol=1e-6)
    pictures = np.concatenate([frame[f"image.{camera}"] for camera in pair.spec["cameras"]])
    np.testing.assert_allclose(inputs.pixels[0], pictures / 127.5 - 1, atol=1e-6)


def test_infer_reports_each_experts_share(pair):
    usage = np.array(infer(pair.bundle, pair.frame())["expert_usage"])
    assert usage.shape == (2, 4)
    np.testing.assert_allclose(usage.sum(axis=1), 1, atol=1e-4)
    assert usage.std() > 0.01


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("coherence.strength=2", ["coherence.strength", "coherence.scale"]),
        ("coherence.scale=high", ["coherence.scale", "high"]),
        ("coherence.layers=[7]", ["[7]", "below 3"]),
        ("advantage.scale=2", ["without advantage labels"]),
        ("chunking.mode=trained", ["without delays"]),
        ("replanning.too_few_horizons=5", ["nothing to adapt"]),
    ],
)
def test_a_setting_that_cannot_hold_is_refused(tiny_bundle, setting, words):
    assert_refused(origami("bench", tiny_bundle, "--set", setting), *words)


@pytest.mark.parametrize(
    ("policy", "word"),
    [
        ({"mixture.experts": 4}, "router.weight` is missing"),
        ({"memory.heads": 2}, "memory.w1` is missing"),
        ({"memory.layers": [9]}, "0 to 3"),
        ({"history.state_frames": 2}, "continuous joint token"),
        ({"chunking.preset": "orin", "chunking.max_delay": 3}, "orin is 10"),
    ],
)
def test_a_part_that_the_checkpoint_lacks_is_refused(tmp_path, capsys, policy, word):
    assert try_export(write_parts(tmp_path / "checkpoint", [], **policy), tmp_path / "bundle") == 2
    assert word in capsys.readouterr().err


def test_the_whole_policy_drives_the_simulator(tmp_path):
    cameras = ["head_left", "wrist_right"]
    folder, actions = tmp_path / "checkpoint", above_the_table()
    bundle = Pair(write_parts(folder, PARTS, cameras=cameras, action_statistics=actions)).bundle
    run = ["run", bundle, "--robot", "sim", "--virtual-time", "--seconds", 3]
    summary = origami_json(*run)
    assert (summary["fault"], summary["pauses"]) == (None, 0)
    assert summary["replans"] >= 6
