"""The progress monitor on the demo policy, trained on that policy's own successes."""

import base64
import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from origami_models.advantage.labelling import label
from origami_models.advantage.options import SteamOptions
from origami_models.advantage.steam import partners
from origami_models.data.labels import Labels
from origami_models.data.seasons import Seasons
from origami_models.export.staging import digests
from support.datasets import write_season
from support.planting import adopt
from support.product import assert_refused, origami, origami_json
from support.running import DEMO, running
from test_recording import messages

# One tick for each of a dataset's frames.
VIRTUAL = [*DEMO, "--virtual-time", "--rate", 30]
# No crease is ever finished.
ONE_ARMED = ["--only", "left_arm,left_hand"]


def as_episode(found):
    """With its joints reversed and only two cameras, which the monitor must all find by name."""
    states = [tick["state"] for tick in found["/tick"]]
    joints = np.float32([state["joints"][::-1] for state in states])
    looks = [round(plan["requested_ns"] * 30e-9) for plan in found["/plan"]]
    fresh = np.isin(np.arange(len(states)), looks)
    columns = {"observation.state": joints, "action": joints, "fresh_frames": fresh}
    columns["observation.tactile"] = np.float32([state["tactile"] for state in states])
    for camera in ("head_right", "wrist_left"):
        files = (io.BytesIO(base64.b64decode(it["data"])) for it in found[f"/camera/{camera}"])
        pictures = np.stack([Image.open(file) for file in files])
        columns[f"observation.images.{camera}"] = pictures[np.cumsum(fresh) - 1]
    return columns


@pytest.fixture(scope="module")
def monitor(tmp_path_factory):
    folder, episodes = tmp_path_factory.mktemp("progress"), []
    for seed in range(6):
        origami_json(*VIRTUAL, "--seed", seed, "--record", path := folder / f"{seed}.mcap")
        episodes.append(as_episode(found := messages(path)))
    names = [joint["name"] for joint in found["/run"][0]["robot"]["joints"]]
    adopt(write_season(folder / "data", episodes), "other words for the task", names[::-1])
    options = SteamOptions(steps=350, batch=32, members=2, cameras=["wrist_left", "head_right"])
    return Path(label(folder / "data", folder / "labels", options)["monitor"])


def scores(found):
    """By the frame that each is about."""
    given = [tick["progress"] for tick in found["/tick"] if "progress" in tick]
    return {round(it["observed_ns"] * 30e-9): it["score"] for it in given}


def test_the_robot_scores_as_the_labels_do_and_moves_as_it_would_unwatched(monitor, tmp_path):
    options = ["--progress", monitor, "--hold-on-stall", "--record", tmp_path / "run.mcap"]
    summary = origami_json(*VIRTUAL, *options)
    found, unwatched = messages(tmp_path / "run.mcap"), messages(monitor.parents[1] / "0.mcap")
    assert [it["command"] for it in found["/tick"]] == [it["command"] for it in unwatched["/tick"]]
    assert summary["progress"]["stalls"] == 0
    assert found["/run"][0]["source"]["progress"]["sha256"]["encode.onnx"]

    episode = Seasons(monitor.parents[1] / "data").episodes(["data"], [], 0)[0]
    frames, labelled = episode.looks, Labels(monitor.parent).of(episode).scores
    recorded, compared = scores(found), 0
    # The labels look ahead and the robot looks back, so only some of their pairs are the same.
    # The first chunk starts from rest, and the last pairs are shortened.
    for first in range(2, int(np.searchsorted(frames, frames[-1] - 32))):
        second = frames[partners(frames, first, 32)]
        if second - frames[first - 1] > 32:
            assert recorded[second] == pytest.approx(labelled[first], abs=1e-3)
            compared += 1
    assert compared >= 15


def test_a_new_sheet_is_no_stall(monitor):
    summary = origami_json(*VIRTUAL, "--seed", 100, "--progress", monitor)
    assert (summary["outcome"], summary["progress"]["stalls"]) == ("success", 0)


def test_a_slowed_run_is_scored_over_the_same_motion(monitor, tmp_path):
    options = ["--speed", 0.25, "--seconds", 7, "--record", tmp_path / "run.mcap"]
    origami_json(*VIRTUAL, "--progress", monitor, *options)
    assert 4 * 32 <= min(scores(messages(tmp_path / "run.mcap"))) < 4 * (32 + 16)


def test_a_stall_is_only_reported_unless_a_hold_was_asked_for(monitor, tmp_path):
    stalling = [*VIRTUAL, *ONE_ARMED, "--progress", monitor, "--seconds", 15]
    warned = origami_json(*stalling, "--record", tmp_path / "warned.mcap")
    assert warned["progress"]["stalls"] == 2
    assert messages(tmp_path / "warned.mcap")["/tick"][14 * 30]["mode"] == "running"

    path = tmp_path / "held.mcap"
    held = origami_json(*stalling, "--hold-on-stall", "--record", path)
    assert (held["progress"]["stalls"], held["faults"]) == (1, 0)
    found = messages(path)
    (warning,) = (note for note in found["/event"] if note["level"] == "warning")
    assert "the task has stalled" in warning["text"]
    assert 6 <= warning["time_ns"] / 1e9 < 8
    assert not any("operator:" in note["text"] for note in found["/event"])
    after = [tick for tick in found["/tick"] if tick["time_ns"] > warning["time_ns"]]
    assert {tick["mode"] for tick in after} == {"holding"}
    assert after[30]["command"] == after[-1]["command"]
    assert origami_json("replay", path)["replayed_ticks"] == held["ticks"]
    origami_json("report", path)
    assert "lowest member" in path.with_suffix(".html").read_text()


def test_the_operator_is_told_why_the_robot_holds_and_can_resume_it(monitor, tmp_path):
    watching = ["--progress", monitor, "--hold-on-stall", "--stall-seconds", 1]
    with running(tmp_path, *DEMO, *ONE_ARMED, *watching, "--seconds", 150) as run:
        assert "stalled" in run.until_mode("holding")["cause"]
        threads = Path(f"/proc/{run.process.pid}/task").iterdir()
        niceness = {
            (it / "comm").read_text().strip(): os.getpriority(os.PRIO_PROCESS, int(it.name))
            for it in threads
        }
        assert niceness["progress"] == 19
        assert niceness["source"] == os.getpriority(os.PRIO_PROCESS, 0)
        resumed = run.order("resume")
        assert (resumed["mode"], resumed["cause"]) == ("running", None)
        assert run.until_mode("holding")["replans"] > resumed["replans"] + 3
        run.order("stop")
        assert run.summary()["progress"]["stalls"] >= 2


def test_a_monitor_that_is_damaged_or_does_not_fit_is_refused(monitor, tmp_path):
    def attempt(name, change, rehash=True):
        shutil.rmtree(copy := tmp_path / "copy", ignore_errors=True)
        path = shutil.copytree(monitor, copy) / name
        path.write_text(json.dumps(json.loads(path.read_text()) | change, indent=1))
        manifest = json.loads((copy / "manifest.json").read_text())
        if rehash and name in manifest["files"]:
            manifest["files"][name] = digests(copy)[name]
        (copy / "manifest.json").write_text(json.dumps(manifest))
        return origami(*VIRTUAL, "--progress", copy)

    assert_refused(attempt("inputs.json", {}, rehash=False), "inputs.json is corrupt")
    assert_refused(attempt("inputs.json", {"rate_hz": 15}), "15 Hz", "30 Hz")
    assert_refused(attempt("inputs.json", {"joint_names": [*map(str, range(65))]}), "no joint `0`")
    assert_refused(attempt("manifest.json", {"monitor_format": 2}), "format 2")
    assert_refused(attempt("manifest.json", {"reference": [0, 0]}), "self-test", status=1)
    assert_refused(origami(*VIRTUAL, "--progress", DEMO[1]), "not a monitor's")
    assert_refused(origami(*VIRTUAL, "--progress", monitor, "--stall-seconds", 0), "above 0")
    assert_refused(origami(*VIRTUAL, "--hold-on-stall"), "--progress")
