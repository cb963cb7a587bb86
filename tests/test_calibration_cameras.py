"""Comparing views, on the simulator and on real video that SciPy has moved."""

import json
from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
from mcap.reader import make_reader
from PIL import Image
from scipy import ndimage, optimize

from support import calibration as kit
from support.calibration import calibrate, passed, write_json
from support.product import assert_refused, origami_json
from support.views import compare, moved, real_frames


@pytest.fixture
def robot(tmp_path):
    """Gives the options for a simulator with these cameras, whose reference is a sound one's."""

    def options(cameras, **more):
        flaws = write_json(tmp_path / "flaws.json", {"cameras": cameras, "noise": kit.NOISE} | more)
        return ["--robot", "sim", "--flaws", flaws, "--calibration", tmp_path / "robot.json"]

    passed(tmp_path, "camera", *options({}), "--set-reference")
    return options


def test_shift_rotation_and_exposure_are_found_and_corrected(tmp_path, robot):
    flaws = kit.planted(1)
    result = calibrate(tmp_path, "camera", *robot(flaws["cameras"]))
    assert_refused(result, "too far", status=1)
    kit.assert_recovered(kit.camera_errors(result.parts, flaws))
    for name, flaw in flaws["cameras"].items():
        assert result.parts[name]["exposure"] == pytest.approx(flaw["exposure"], abs=0.01)
    assert (tmp_path / "page.html").read_text().count("data:image/png") == 16
    passed(tmp_path, "camera", *robot(flaws["cameras"]), "--correct")
    passed(tmp_path, "camera", *robot(flaws["cameras"]))


def test_swapped_upside_down_and_exchanged_cameras_are_noticed(tmp_path, robot):
    cameras = {"head_left": {"shows": "head_right"}, "head_right": {"shows": "head_left"}}
    cameras |= {"wrist_left": {"rotation_degrees": 180}, "wrist_right": {"red_blue": True}}
    parts = calibrate(tmp_path, "camera", *robot(cameras)).parts
    assert {name: found["problem"] for name, found in parts.items()} == {
        "head_left": "swapped: its view comes from `head_right`",
        "head_right": "swapped: its view comes from `head_left`",
        "wrist_left": "upside down",
        "wrist_right": "red and blue exchanged",
    }


def frames(folder, *options):
    """What the demo policy is given for its first plan."""
    run = ["--virtual-time", "--seconds", 0.2, "--record", folder / "run.mcap", "--overwrite"]
    origami_json("demo", *run, *options)
    with (folder / "run.mcap").open("rb") as file:
        messages = make_reader(file).iter_messages(topics=[f"/camera/{it}" for it in kit.CAMERAS])
        files = {
            it.topic: b64decode(json.loads(message.data)["data"]) for _, it, message in messages
        }
    return np.array([Image.open(BytesIO(files[f"/camera/{it}"])) for it in kit.CAMERAS], float)


def test_the_policy_gets_what_sound_cameras_would_show(tmp_path, robot):
    cameras = kit.planted(3)["cameras"]
    cameras["head_left"] |= {"shows": "wrist_left", "rotation_degrees": 177}
    cameras["wrist_left"] |= {"shows": "head_left", "red_blue": True}
    passed(tmp_path, "camera", *(options := robot(cameras)), "--correct")
    sound = frames(tmp_path)

    def errors(*options):
        """Blurred, since resampling twice softens edges, and without the edge that is made up."""
        differences = ndimage.gaussian_filter(frames(tmp_path, *options) - sound, [0, 1, 1, 0])
        return np.abs(differences)[:, 6:-6, 6:-6].mean((1, 2, 3))

    assert errors(*options[2:4]).min() > 6
    assert errors(*options[2:]).max() < 2


def test_a_covered_camera_is_refused_and_the_calibration_stays(tmp_path, robot):
    before, options = (
        (tmp_path / "robot.json").read_bytes(),
        robot({"wrist_left": {"exposure": 0.01}}),
    )
    result = calibrate(tmp_path, "camera", *options, "--correct")
    assert_refused(result, "`wrist_left`: it shows next to nothing", status=1)
    assert (tmp_path / "robot.json").read_bytes() == before


def test_the_robot_is_taken_to_the_reference_pose(tmp_path, robot):
    """An offset that is not yet calibrated makes it move, and so makes the wrist's view shift."""
    options = robot({}, joints={"left_arm_joint_2": {"offset": -0.03}})
    shift = calibrate(tmp_path, "camera", *options).parts["wrist_left"]["shift_px"]
    np.testing.assert_allclose(shift, [-3, 0], atol=0.1)
    result = calibrate(tmp_path, "camera", *options, "--only", "neck")
    assert_refused(result, "`left_arm_joint_2` is 0.0", "from the reference pose", status=1)
    passed(tmp_path, "camera", *options, "--any-pose")


def test_watching_shows_each_new_comparison(tmp_path, robot):
    options = robot({"head_left": {"shift": [2, 0]}})
    result = calibrate(tmp_path, "camera", *options, "--watch", "--seconds", 0.5)
    assert result.stderr.count("2.0 px too far right") >= 2


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Frames of a real robot's camera, by their number."""
    return real_frames(tmp_path_factory.mktemp("views"), [0, 10, 30, 150])


@pytest.mark.parametrize(
    ("frame", "motion"), [(10, (23.4, -11.7, 2.6)), (30, (-61.3, 40.2, -7.5)), (10, (5, 9, 183))]
)
def test_real_video_is_registered_though_the_scene_has_changed(tmp_path, video, frame, motion):
    found = compare(tmp_path, video[0], 0.8 * moved(video[frame], *motion), "jpg")
    assert np.linalg.norm(np.subtract(found["shift_px"], motion[:2])) < 1
    assert found["rotation_degrees"] == pytest.approx(motion[2], abs=0.3)
    assert found["exposure"] == pytest.approx(0.8, abs=0.03)
    assert ("upside down" in found["problem"]) == (motion[2] > 90)
    assert "red and blue" not in found["problem"]


def test_real_video_of_another_size_with_red_and_blue_exchanged(tmp_path, video):
    small = np.asarray(Image.fromarray(video[0]).resize((224, 224)))
    assert compare(tmp_path, small, video[10][..., ::-1])["problem"] == "red and blue exchanged"


def test_a_mirrored_view_and_another_scene_are_not_registered(tmp_path, video):
    for seen in [video[10][::-1], video[150]]:
        assert "the fit is poor" in compare(tmp_path, video[0], seen)["problem"]


def test_scipy_finds_the_same_motion_in_real_video(tmp_path, video):
    seen = moved(video[10], 4.3, -2.6, 1.2)
    found = compare(tmp_path, video[0], seen)
    reference, seen = (ndimage.gaussian_filter(it.mean(2), 1) for it in (video[0], seen))
    rows, columns = np.mgrid[30:450:4, 30:610:4]
    places = (columns - 319.5 + 1j * (rows - 239.5)).ravel()

    def misses(it):
        at = places * np.exp(1j * np.radians(it[2])) + it[0] + 319.5 + 1j * (it[1] + 239.5)
        there = ndimage.map_coordinates(seen, [at.imag, at.real], order=1)
        return there - it[3] * reference[rows, columns].ravel() - it[4]

    fitted = optimize.least_squares(misses, [3, -2, 1, 1, 0], loss="cauchy", f_scale=4).x
    np.testing.assert_allclose(found["shift_px"], fitted[:2], atol=0.05)
    assert found["rotation_degrees"] == pytest.approx(fitted[2], abs=0.01)
