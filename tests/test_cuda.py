"""How the CUDA engine is chosen. Its arithmetic is tested in its own crate."""

from support.product import assert_refused, export, origami

NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1"}


def test_auto_says_why_it_passes_over_the_gpu(tiny_checkpoint, tmp_path):
    bundle = export(tiny_checkpoint, tmp_path / "bundle", precision="bf16")
    result = origami("bench", bundle, "--calls", 1, env=NO_GPU)
    assert result.returncode == 0, result.stderr
    assert "not using the GPU" in result.stderr
    assert "NVIDIA driver" in result.stderr
    assert "engine: cpu" in result.stderr


def test_an_fp32_bundle_is_refused_and_not_rounded(tiny_bundle):
    assert_refused(origami("bench", tiny_bundle, "--engine", "cuda"), "`cuda` engine")
