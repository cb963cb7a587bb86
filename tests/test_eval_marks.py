"""Folds and takeovers that are marked in a dataset, and what training makes of them."""

import numpy as np
import pytest

from origami_models.data.seasons import Seasons
from support.checkpoints import write_checkpoint
from support.datasets import episode, samples_of, write_season
from support.product import assert_refused, origami, origami_json
from support.training import finetune
from support.whole_policy import BASE


@pytest.fixture
def root(tmp_path):
    for name, version in (("a", "v2.1"), ("b", "v3.0")):
        write_season(tmp_path / "data" / name, [episode(60, it, ["top"]) for it in (0, 1)], version)
    return tmp_path / "data"


def table(root, *rows):
    path = root.with_name("marks.csv")
    path.write_text("\n".join(["Season;Episode;Mark;Seconds", *rows]))
    return path


def mark(root, *rows):
    listed = origami_json("eval", "mark", root, table(root, *rows))["episodes"]
    return {(it["season"], it["episode"]): (it["folds"], it["takeovers"]) for it in listed}


def files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_marks_replace_their_own_kind_and_change_no_file_of_the_dataset(root):
    before = files(root)
    rows = ["a;1;Fold;1,5", "a;1;fold;0,5", "B;0;Take over;1", "b;0;resume;1,2", "b;0;takeover;1,8"]
    expected = {("a", 1): ([0.5, 1.5], []), ("b", 0): ([], [[1, 1.2], [1.8, 2]])}
    assert mark(root, *rows) == expected
    assert {path.name for path, _ in files(root).items() - before.items()} == {"marks.json"}

    (episode_b0, _) = Seasons(root).episodes(["b"], [], 0)
    taken_over = np.flatnonzero(episode_b0.columns["intervention"])
    assert taken_over.tolist() == [*range(30, 36), *range(54, 60)]
    assert mark(root, "a;1;takeover;1", "b;0;clear;") == {("a", 1): ([0.5, 1.5], [[1, 2]])}
    assert mark(root, "a;1;fold;2") == {("a", 1): ([2], [[1, 2]])}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("c;0;fold;1", "no season `c`"),
        (";0;fold;1", "must name its `season`"),
        ("b;2;fold;1", "no episode 2"),
        ("b;0;fold;2,5", "ends at 2.00 s"),
        ("b;0;crease;1", "`mark` is `crease`"),
        ("b;0;resume;1", "no takeover"),
        ("a;0;fold;1", "no frames"),
    ],
)
def test_one_wrong_row_keeps_every_mark_from_being_stored(root, row, cause):
    assert_refused(origami("eval", "mark", root, table(root, "a;0;fold;1", row)), "line 3", cause)
    assert not list(root.rglob("marks.json"))


def test_each_folds_samples_are_those_that_start_in_it(root):
    mark(root, "a;0;fold;0,1", "a;0;fold;0,2", "b;1;fold;0,1")
    found = {
        fold: [(it.episode.name, it.look) for n in range(len(part)) for it in part.sequence(n)]
        for fold, part in samples_of(root).by_fold().items()
    }
    a, b = "a, episode 0", "b, episode 1"
    first = [(name, look) for name in (a, b) for look in range(3)]
    assert found == {1: first, 2: [(a, 3), (a, 4), (a, 5)]}


def test_the_held_out_error_shows_the_fold_whose_actions_are_unlike_the_training_data(tmp_path):
    root, strange = tmp_path / "data", episode(90, 0, ["top"])
    strange["action"][30:60] += 10
    write_season(root / "a", [episode(90, 0, ["top"])])
    write_season(root / "b", [strange])
    mark(root, *(f"b;0;fold;{seconds}" for seconds in (1, 2, 3)))
    changes = {
        "base": str(write_checkpoint(tmp_path / "base", BASE)),
        "data": {"hold_out": 1},
        "policy": {"cameras": ["top"], "horizons": [2]},
        "training": {"steps": 0, "batch": 30, "micro_batch": 30, "evaluation_batches": 1},
        "export": {"precision": "fp32", "frames": 1},
    }
    (config := tmp_path / "config.toml").touch()
    report = finetune(config, root, tmp_path / "run", changes)
    assert report["held_out"] == ["b"]
    first, second, third = (report["errors"][0][f"fold_{fold}"] for fold in (1, 2, 3))
    assert second == pytest.approx(10, abs=0.5) and max(first, third) < 1
