"""Checkpoints that Orbax itself wrote in openpi's layout, and checkpoints on the hub."""

import shutil

import ml_dtypes
import numpy as np
import orbax.checkpoint as ocp
import pytest
import torch

from origami_models import hub
from origami_models.checkpoint.orbax import open_weights
from origami_models.errors import InputError
from support.checkpoints import observation, write_checkpoint
from support.datasets import episode, write_season
from support.product import ROOT, export, infer, try_export
from support.training import finetune

BLOCK = "PaliGemma/img/Transformer/encoderblock/"
ATTENTION = BLOCK + "MultiHeadDotProductAttention_0/"
LLM = "PaliGemma/llm/layers/"
RANK = 2


def jax_arrays(lora):
    """π0.5's arrays with a horizon gate, at a size at which no two axes are alike."""
    kernels = {
        "PaliGemma/img/embedding": ((), (14, 14, 3), (32,)),
        **{ATTENTION + part: ((2,), (32,), (16, 2)) for part in ("query", "key", "value")},
        ATTENTION + "out": ((2,), (16, 2), (32,)),
        BLOCK + "MlpBlock_0/Dense_0": ((2,), (32,), (40,)),
        BLOCK + "MlpBlock_0/Dense_1": ((2,), (40,), (32,)),
        "PaliGemma/img/head": ((), (32,), (12,)),
        LLM + "pre_attention_norm_1/Dense_0": ((3,), (20,), (60,)),
        LLM + "pre_ffw_norm_1/Dense_0": ((3,), (20,), (60,)),
        "PaliGemma/llm/final_norm_1/Dense_0": ((), (20,), (60,)),
        "action_in_proj": ((), (65,), (20,)),
        "action_out_proj": ((), (20,), (65,)),
        "gate_out_proj": ((), (20,), (1,)),
        "time_mlp_in": ((), (20,), (20,)),
        "time_mlp_out": ((), (20,), (20,)),
    }
    shapes = {
        "PaliGemma/img/pos_embedding": (1, 4, 32),
        "PaliGemma/llm/embedder/input_embedding": (257_152, 12),
        "PaliGemma/llm/final_norm/scale": (12,),
        LLM + "pre_attention_norm/scale": (3, 12),
        LLM + "pre_ffw_norm/scale": (3, 12),
    }
    for name, (layers, inputs, outputs) in kernels.items():
        shapes |= {f"{name}/kernel": layers + inputs + outputs, f"{name}/bias": layers + outputs}
    for leaf in ("scale", "bias"):
        shapes |= {f"{BLOCK}LayerNorm_{index}/{leaf}": (2, 32) for index in (0, 1)}
        shapes[f"PaliGemma/img/Transformer/encoder_norm/{leaf}"] = (32,)
    gemma = {}
    for suffix, width in (("", 12), ("_1", 20)):
        gemma[f"{LLM}attn/q_einsum{suffix}/w"] = (3, 4, width, 8)
        gemma[f"{LLM}attn/kv_einsum{suffix}/w"] = (3, 2, 1, width, 8)
        gemma[f"{LLM}attn/attn_vec_einsum{suffix}/w"] = (3, 4, 8, width)
        gemma[f"{LLM}mlp{suffix}/gating_einsum"] = (3, 2, width, 36)
        gemma[f"{LLM}mlp{suffix}/linear"] = (3, 36, width)
    shapes |= gemma
    for name, (*leading, inputs, outputs) in gemma.items() if lora else ():
        shapes[f"{stem(name)}lora_a"] = (*leading, inputs, RANK)
        shapes[f"{stem(name)}lora_b"] = (*leading, RANK, outputs)
    random = np.random.default_rng(0)
    return {name: 0.2 * random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def stem(name):
    return name[:-1] if name.endswith("/w") else f"{name}_"


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes arrays as openpi does, beside the rest of a checkpoint."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def write(name, arrays, from_training=False, **storage):
        folder = write_checkpoint(tmp_path / name)
        (folder / "model.safetensors").unlink()
        tree = {}
        for path, array in arrays.items():
            *parents, leaf = path.split("/") + ["value"] * from_training
            node = tree
            for parent in parents:
                node = node.setdefault(parent, {})
            node[leaf] = array
        with ocp.Checkpointer(ocp.PyTreeCheckpointHandler(**storage)) as checkpointer:
            checkpointer.save(folder / "params", {"params": tree})
        return folder

    return write


@pytest.mark.parametrize("storage", [{}, {"use_zarr3": True, "use_ocdbt": False}])
def test_each_matrix_computes_what_openpis_product_does_with_its_adapter(save, storage):
    arrays = {k: v.astype(ml_dtypes.bfloat16) for k, v in jax_arrays(lora=True).items()}
    weights = open_weights(save("tuned", arrays, from_training=not storage, **storage))
    arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
    random = np.random.default_rng(1)

    def check(ours, theirs, shape):
        x = random.standard_normal(shape, np.float32)
        outputs = [weights.read(f"{name}.weight").numpy() @ x.ravel() for name in ours]
        np.testing.assert_allclose(np.concatenate(outputs), theirs(x).ravel(), atol=1e-4)

    def adapted(name, whole, down, up):
        w, a, b = (arrays[it][1] for it in (name, f"{stem(name)}lora_a", f"{stem(name)}lora_b"))
        return lambda x: np.einsum(whole, x, w) + np.einsum(up, np.einsum(down, x, a), b)

    for stack, suffix, width in (("prefix", "", 12), ("expert", "_1", 20)):
        for ours, theirs, shape, *equations in (
            (["self_attn.q"], "attn/q_einsum@/w", width, "D,NDH->NH", "D,NDL->NL", "NL,NLH->NH"),
            (
                ["self_attn.k", "self_attn.v"],
                "attn/kv_einsum@/w",
                width,
                "D,TKDH->TKH",
                "D,TKDL->TKL",
                "TKL,TKLH->TKH",
            ),
            (
                ["self_attn.o"],
                "attn/attn_vec_einsum@/w",
                (4, 8),
                "NH,NHD->D",
                "NH,NHL->L",
                "L,NLD->D",
            ),
            (
                ["mlp.gate", "mlp.up"],
                "mlp@/gating_einsum",
                width,
                "D,TDF->TF",
                "D,TDL->TL",
                "TL,TLF->TF",
            ),
            (["mlp.down"], "mlp@/linear", 36, "F,FD->D", "F,FL->L", "L,LD->D"),
        ):
            names = [f"{stack}.layers.1.{name}_proj" for name in ours]
            check(names, adapted(LLM + theirs.replace("@", suffix), *equations), shape)
    key, out = (arrays[f"{ATTENTION}{part}/kernel"][1] for part in ("key", "out"))
    check(["vision.layers.1.self_attn.k_proj"], lambda x: np.einsum("D,DNH->NH", x, key), 32)
    check(["vision.layers.1.self_attn.out_proj"], lambda x: np.einsum("NH,NHD->D", x, out), (16, 2))
    check(["time_mlp_in"], lambda x: x @ arrays["time_mlp_in/kernel"], 20)
    check(["gate_out_proj"], lambda x: x @ arrays["gate_out_proj/kernel"], 20)
    patch = random.standard_normal((14, 14, 3), np.float32)
    ours = torch.conv2d(
        torch.tensor(patch).permute(2, 0, 1), weights.read("vision.patch_embedding.weight")
    )
    theirs = np.einsum("YXC,YXCD->D", patch, arrays["PaliGemma/img/embedding/kernel"])
    np.testing.assert_allclose(ours.flatten(), theirs, atol=1e-4)


def test_a_tuned_checkpoint_exports_unlike_its_base_and_can_be_trained_on(save, tmp_path):
    tuned, plain = save("tuned", jax_arrays(lora=True)), save("plain", jax_arrays(lora=False))
    served = [infer(export(it, it / "bundle"), observation())["actions"] for it in (tuned, plain)]
    assert np.abs(np.subtract(*served)).max() > 0.01

    data = write_season(tmp_path / "data", [episode(8, 0)])
    short = {"steps": 1, "batch": 1, "micro_batch": 1, "evaluation_batches": 1}
    changes = {"base": str(tuned), "training": short, "export": {"precision": "fp32", "frames": 1}}
    assert finetune(ROOT / "models/recipes/p0.toml", data, tmp_path / "run", changes)["steps"] == 1


def test_an_unknown_array_a_lone_factor_and_a_partial_download_are_refused(save):
    arrays, one = jax_arrays(lora=False), np.ones((3, 4, 12, 2), np.float32)
    for number, extra in enumerate(["state_proj/kernel", LLM + "attn/q_einsum/lora_a"]):
        with pytest.raises(InputError, match=f"`{extra}` is not part"):
            open_weights(save(str(number), arrays | {extra: one}))
    for storage, lost in (
        ({}, "ocdbt.process_0/d"),
        ({"use_ocdbt": False}, "params.time_mlp_in.bias/0"),
    ):
        folder = save(f"partial{len(storage)}", arrays, **storage)
        shutil.move(folder / "params" / lost, folder / "lost")
        with pytest.raises(InputError, match="params"):
            open_weights(folder)


def test_a_hub_name_is_downloaded_and_a_mistyped_folder_is_not(
    tiny_checkpoint, tmp_path, monkeypatch
):
    asked = []

    def download(name, revision, allow_patterns, **_):
        asked.append((name, revision))
        return tiny_checkpoint.parent if allow_patterns else tiny_checkpoint

    monkeypatch.setattr(hub, "snapshot_download", download)
    monkeypatch.chdir(tmp_path)
    export("owner/policy@v2", tmp_path / "runs/one")
    export(f"hf://owner/policies/{tiny_checkpoint.name}", tmp_path / "runs/two")
    assert try_export("runs/mistyped", tmp_path / "three") == 2
    assert asked == [("owner/policy", "v2"), ("owner/policies", None)]
