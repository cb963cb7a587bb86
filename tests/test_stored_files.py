"""Files that version 0.1.0 wrote still open whole. Add to `stored/`, but never write it anew.

`run.mcap` is the demo policy's first plan, with its frames. `fault.mcap` is the second fault of a
playback, so it starts from a stored controller that is in the middle of a chunk. `calibration.json`
is what all four procedures found on a simulator with a few flaws.
"""

import json
import lzma
from pathlib import Path

import pytest

from support.calibration import passed
from support.product import origami_json
from support.running import DEMO
from test_recording import Page, messages


def stored(name, folder):
    packed = Path(__file__).with_name("stored") / f"{name}.xz"
    (folder / name).write_bytes(lzma.decompress(packed.read_bytes()))
    return folder / name


@pytest.mark.parametrize(
    ("name", "ticks", "frames", "words"),
    [("run.mcap", 8, 4, "the time is up"), ("fault.mcap", 45, 0, "interrupted the run")],
)
def test_a_recording_replays_exactly_and_is_reported(tmp_path, name, ticks, frames, words):
    path = stored(name, tmp_path)
    replayed = origami_json("replay", path)
    assert (replayed["complete"], replayed["replayed_ticks"]) == (True, ticks)
    reported = origami_json("report", path)
    assert (reported["complete"], reported["ticks"]) == (True, ticks)
    page = Page(Path(reported["page"]))
    assert words in page.text
    assert len(page.links) == frames


def test_a_calibration_is_applied_whole_and_keeps_its_reference(tmp_path):
    path, recording = stored("calibration.json", tmp_path), tmp_path / "run.mcap"
    calibration = json.loads(path.read_text())["calibration"]
    assert all(calibration[part] for part in ("joints", "fingertips", "cameras", "lags"))
    options = ["--virtual-time", "--shadow", "--seconds", 0.1, "--record", recording]
    origami_json(*DEMO, *options, "--calibration", path)
    assert messages(recording)["/run"][0]["calibration"] == calibration

    flaws = {
        "joints": {"neck_joint_1": {"offset": 0.02, "reversed": True}},
        "cameras": {
            "wrist_left": {"shows": "wrist_right", "red_blue": True},
            "wrist_right": {"shows": "wrist_left", "rotation_degrees": 178},
        },
    }
    (tmp_path / "flaws.json").write_text(json.dumps(flaws))
    robot = ["--robot", "sim", "--calibration", path, "--flaws", tmp_path / "flaws.json"]
    assert len(passed(tmp_path, "camera", *robot)) == 4
