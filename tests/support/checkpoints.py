"""Random checkpoints in openpi's layout."""

import json
from dataclasses import replace

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

import origami_bindings
from origami_models.checkpoint import save_weights
from origami_models.network import FULL_SIZE, Network, StackConfig, VisionConfig

NORTH = origami_bindings.default_joint_names(65)
# Lowering these drives the simulator's hands into the table.
ELBOWS = [NORTH.index(f"{side}_arm_joint_4") for side in ("left", "right")]
PROMPT = "fold a paper airplane"
NORTH_CAMERAS = ["head_left", "head_right", "wrist_left", "wrist_right"]

TINY = replace(
    FULL_SIZE,
    vision=VisionConfig(width=32, layers=2, heads=16, mlp=40, patch=14, image_size=28),
    prefix=StackConfig(width=24, heads=3, mlp=56),
    expert=StackConfig(width=20, heads=3, mlp=36),
    layers=3,
    head_size=8,
)


def real_tokenizer(name="tokenizer.model"):
    """Gemma's tokenizer, which gives the same ids as PaliGemma's."""
    return hf_hub_download("google/siglip2-base-patch16-224", name)


def random_like(name, shape, generator):
    """Values of a trained network's scale. Nothing is left at zero, or it would go untested."""
    values = torch.randn(shape, generator=generator)
    if name.endswith("alpha"):
        return values
    if len(shape) == 1 or "memory.norm" in name:
        is_gain = name.endswith("weight") and ("vision" in name or "memory" in name)
        return values * 0.1 + is_gain
    return values * (0.3 if "dense" in name else 1) / np.sqrt(np.prod(shape[1:]))


def random_weights(config, seed=0):
    generator = torch.Generator().manual_seed(seed)
    with torch.device("meta"):
        shapes = {name: value.shape for name, value in Network(config).named_parameters()}
    return ((name, random_like(name, shape, generator)) for name, shape in shapes.items())


def random_network(config):
    network = Network(config).eval()
    network.load_state_dict(dict(random_weights(config)))
    return network


def statistics(count, seed):
    random = np.random.default_rng(seed)
    low, span = random.uniform(-0.3, 0.1, count), random.uniform(0.1, 0.5, count)
    arrays = {"q01": low, "q99": low + span, "mean": low + span / 2, "std": span / 4}
    return {name: values.tolist() for name, values in arrays.items()}


def above_the_table():
    """Action statistics that throw every joint about, but keep the hands off the bench."""
    low, high = np.full(65, -1.0), np.full(65, 1.0)
    low[ELBOWS], high[ELBOWS] = 1.3, 2.1
    return {"q01": low.tolist(), "q99": high.tolist()}


def write_checkpoint(
    folder,
    config=TINY,
    state_values=125,
    action_values=65,
    dtype=None,
    action_statistics=None,
    **policy,
):
    """By default, the `origami` workload's conventions. A key set to None is left out."""
    (folder / "assets" / "robot").mkdir(parents=True)
    save_weights(((name, value.to(dtype)) for name, value in random_weights(config)), folder)
    stats = {
        "state": statistics(state_values, 1),
        "actions": action_statistics or statistics(action_values, 2),
    }
    stats_path(folder).write_text(json.dumps({"norm_stats": stats}))
    defaults = {
        "prompt": PROMPT,
        "tokenizer": real_tokenizer(),
        "cameras": NORTH_CAMERAS,
        "state": ["joints", "tactile"],
        "actions": "absolute",
        "horizons": config.horizons,
        "max_prompt_tokens": 528,
    }
    lines = [f"{k} = {json.dumps(v)}\n" for k, v in (defaults | policy).items() if v is not None]
    (folder / "policy.toml").write_text("".join(lines))
    return folder


def edit_tensors(checkpoint, edit):
    tensors = load_file(checkpoint / "model.safetensors")
    edit(tensors)
    save_file({k: v.contiguous() for k, v in tensors.items()}, checkpoint / "edited")
    (checkpoint / "edited").replace(checkpoint / "model.safetensors")


def stats_path(folder):
    return folder / "assets" / "robot" / "norm_stats.json"


def observation(
    cameras=NORTH_CAMERAS, joints=65, tactile=(60,), noise=(30, 65), size=(28, 28), seed=3
):
    random = np.random.default_rng(seed)
    case = {f"image.{name}": random.integers(0, 256, (*size, 3), np.uint8) for name in cameras}
    case["joints"] = random.uniform(-0.3, 0.5, joints).astype(np.float32)
    case["noise"] = random.standard_normal(noise, np.float32)
    if tactile:
        case["tactile"] = random.uniform(-0.3, 0.5, tactile).astype(np.float32)
    return case
