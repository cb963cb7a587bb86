"""The built-in policy."""

from support.product import origami, origami_json


def test_the_demo_installs_its_runtime_once_and_presses_the_creases(tmp_path):
    env = {"ORT_DYLIB_PATH": None, "XDG_CACHE_HOME": tmp_path}
    first, second = (origami("demo", "--virtual-time", env=env) for _ in range(2))
    assert first.returncode == 0, first.stderr
    (library,) = (tmp_path / "origami").iterdir()
    assert f"installing it from its wheel as {library}" in first.stderr
    assert "installing" not in second.stderr
    assert first.stdout == second.stdout
    assert "6 of 6 creases" in first.stdout


def test_the_demo_succeeds_on_most_sheets():
    runs = [origami_json("demo", "--virtual-time", "--seed", seed) for seed in range(1, 11)]
    assert sum(run["outcome"] == "success" for run in runs) >= 8
