"""Reading LeRobot's formats, and writing recordings in them."""

import base64
import io
import json
import shutil
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.datasets.video_utils import decode_video_frames
from mcap.reader import make_reader
from PIL import Image
from pyarrow import parquet
from safetensors.numpy import load, save

import origami_bindings
from origami_models.data import video
from origami_models.data.seasons import Seasons
from origami_models.data.video import Videos
from origami_models.errors import InputError
from support.checkpoints import NORTH_CAMERAS
from support.datasets import (
    WIDTHS,
    episode,
    observations,
    samples_for,
    samples_of,
    write_season,
    write_video,
)
from support.product import ROOT, assert_refused, origami_json, shared

AHEAD = {"action": [step / 30 for step in range(30)]}


def picture(planes):
    return (planes.permute(1, 2, 0) * 255).round().numpy()


def assert_is_lerobots(ours, theirs, cameras):
    assert np.array_equal(ours["joints"][-1], theirs["observation.state"])
    assert np.array_equal(ours["tactile"][-1], theirs["observation.tactile"])
    assert np.array_equal(ours["actions"], theirs["action"])
    for camera in cameras:
        assert np.array_equal(
            ours[f"image.{camera}"], picture(theirs[f"observation.images.{camera}"])
        )


@pytest.mark.parametrize("codec", ["libsvtav1", "h264"])
def test_a_dataset_that_lerobot_wrote_gives_the_samples_that_lerobot_reads(tmp_path, codec):
    root, key = tmp_path / "dataset", "observation.images.top"
    features = {
        name: {"dtype": "float32", "shape": (n,), "names": None} for name, n in WIDTHS.items()
    }
    features[key] = {
        "dtype": "video",
        "shape": (64, 96, 3),
        "names": ["height", "width", "channels"],
    }
    encoder = RGBEncoderConfig(vcodec=codec)
    written = LeRobotDataset.create("test/x", 30, features, root, rgb_encoder=encoder)
    tasks = ["fold it", "unfold it", "fold it"]
    for seed, task in enumerate(tasks):
        columns = episode(9 + 13 * seed, seed, ["top"], (64, 96))
        for frame in range(len(columns["action"])):
            written.add_frame({name: it[frame] for name, it in columns.items()} | {"task": task})
        written.save_episode(parallel_encoding=False)
    written.finalize()

    theirs = LeRobotDataset("test/x", root, delta_timestamps=AHEAD, video_backend="pyav")
    ours = samples_of(root, state=["joints", "tactile"])
    assert len(ours) == len(theirs) == 66
    openings = {}
    for index in np.random.default_rng(0).permutation(66).tolist():
        (sample,), expected = ours.sequence(index), theirs[index]
        assert_is_lerobots(ours.observation(sample), expected, ["top"])
        openings.setdefault(expected["task"], set()).add(tuple(ours.prepare(sample)["tokens"][:5]))
    assert len(openings["fold it"]) == len(openings["unfold it"]) == 1
    assert openings["fold it"] != openings["unfold it"]


def test_a_real_partial_download_gives_its_one_episode_and_names_the_rest():
    root = shared("lerobot-v21-g1")
    assert Seasons(root).problems == [
        "lerobot-v21-g1: the data of episodes 0-1, 3-99 is missing or incomplete"
    ]
    samples = samples_of(root)
    rows = parquet.read_table(next(root.glob("data/*/*.parquet"))).to_pydict()
    assert len(samples) == 343
    for frame in (342, 0, 171, 170):
        ours = samples.observation(samples.sequence(frame)[0])
        path = next(root.glob("videos/*/*/*.mp4"))
        theirs = decode_video_frames(path, [rows["timestamp"][frame]], 1e-4, "pyav")[0]
        assert np.array_equal(ours["image.cam_high"], picture(theirs))
        assert ours["joints"][0].tolist() == rows["observation.state"][frame]
        assert ours["actions"][0].tolist() == rows["action"][frame]


def test_both_formats_give_equal_samples_and_a_season_in_both_counts_once(tmp_path):
    episodes = [episode(frames, frames, ["top"]) for frames in (11, 40, 7)]
    season = tmp_path / "season_a"
    old = observations(samples_of(write_season(season / "lerobotv2.1", episodes, "v2.1")))
    new = observations(samples_of(write_season(season / "lerobot3.0", episodes, "v3.0")))
    np.testing.assert_equal(old, new)
    pictures = np.concatenate([it["observation.images.top"] for it in episodes])
    assert np.array_equal([it["image.top"] for it in new], pictures)
    assert len(samples_of(tmp_path)) == 58

    # The copy that holds more is the one that counts.
    (season / "lerobot3.0/data/chunk-000/file-001.parquet").unlink()
    assert len(samples_of(tmp_path)) == 58
    assert (Seasons(tmp_path).names, Seasons(tmp_path).problems) == (["season_a"], [])

    info = season / "lerobotv2.1/meta/info.json"
    info.write_text(info.read_text().replace("v2.1", "v2.0"))
    with pytest.raises(InputError, match=r"lerobotv2\.1/meta/info\.json.*v2\.0"):
        Seasons(tmp_path)


def test_all_that_is_missing_is_named_and_the_rest_is_used(tmp_path):
    def season(name, version="v3.0", cameras=("top", "wrist")):
        episodes = [episode(5, seed, cameras) for seed in range(3)]
        return write_season(tmp_path / name / f"lerobot{version}", episodes, version)

    def cut(path):
        path.write_bytes(path.read_bytes()[:-20])

    season("a_whole")
    (tmp_path / "b_bare").mkdir()
    shutil.rmtree(season("c_no_data") / "data")
    season("d_one_camera", cameras=["top"])
    cut(season("e_cut_table") / "data/chunk-000/file-000.parquet")
    videos = season("f_cut_videos", "v2.1") / "videos/chunk-000"
    cut(videos / "observation.images.top/episode_000001.mp4")
    (videos / "observation.images.wrist/episode_000001.mp4").unlink()
    (season("g_no_tasks") / "meta/tasks.parquet").unlink()

    expected = [
        "b_bare: empty",
        "c_no_data: empty",
        "e_cut_table: the data of episodes 0-1 is missing",
        "f_cut_videos: the `top` video of episode 1 is missing",
        "f_cut_videos: the `wrist` video of episode 1 is missing",
        "g_no_tasks: cannot be read",
        "d_one_camera: has no `wrist` camera",
    ]
    problems = Seasons(tmp_path).problems
    assert all(it.startswith(start) for it, start in zip(problems, expected, strict=True)), problems
    samples = samples_of(tmp_path)
    assert len(samples) == 5 * (3 + 3 + 1 + 2)
    assert samples.omissions == ["f_cut_videos, episode 1: left out, as it has none of the cameras"]
    assert samples.prepare(samples.sequence(15)[0])["camera_mask"].tolist() == [True, False]


def test_a_season_without_task_numbers_is_refused_by_that_column(tmp_path):
    info = write_season(tmp_path, [episode(5, 0, ["top"])]) / "meta/info.json"
    info.write_text(info.read_text().replace('"task_index"', '"job"'))
    with pytest.raises(InputError, match="has no feature `task_index`"):
        samples_of(tmp_path)


def test_any_frame_of_a_video_with_reordered_frames_is_found(tmp_path):
    pictures = np.arange(0, 250, 5, np.uint8)[:, None, None, None] * np.ones((32, 32, 3), np.uint8)
    options = {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0:open-gop=1:qp=1"}
    write_video(tmp_path / "video.mp4", pictures, "libx264", "yuv420p", options)
    videos = Videos(30)
    for frame in np.random.default_rng(0).permutation(50):
        assert abs(videos.frame(tmp_path / "video.mp4", frame / 30).mean() - 5 * frame) < 2
    with pytest.raises(InputError, match=r"video\.mp4 has no frame at 2\.000 s"):
        videos.frame(tmp_path / "video.mp4", 2.0)


def test_videos_of_any_coding_can_be_read_in_turns_with_few_of_them_open(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "_OPEN_VIDEOS", 2)
    codings = [("libx264", 32, {"bf": "3"}), ("libx264", 48, {"coder": "0"}), ("libsvtav1", 64, {})]
    expected = {}
    for number, (codec, side, options) in enumerate(2 * codings):
        pictures = episode(12, number, ["top"], (side, 96))["observation.images.top"]
        write_video(
            path := tmp_path / f"{number}.mp4", pictures, codec, "yuv420p", options | {"g": "4"}
        )
        with av.open(path) as file:
            expected[path] = [it.to_ndarray(format="rgb24") for it in file.decode(video=0)]
    videos, paths = Videos(30), list(expected)
    for place in np.random.default_rng(0).permutation(6 * 12):
        path, frame = paths[place % 6], place // 6
        assert np.array_equal(videos.frame(path, frame / 30), expected[path][frame])
    assert sum(it.resolve() in expected for it in Path("/proc/self/fd").iterdir()) == 2


def test_history_is_counted_back_from_the_sample_and_stops_at_its_episodes_start(tmp_path):
    episodes = [episode(12, seed, ["top"]) for seed in range(2)]
    samples = samples_of(
        write_season(tmp_path, episodes), history={"image_frames": 3, "image_stride": 4}
    )
    seen = samples.observation(samples.sequence(12 + 6)[0])["image.top"]
    assert np.array_equal(seen, episodes[1]["observation.images.top"][[0, 2, 6]])
    for index in range(24):
        looks = [it.look for it in samples.sequence(index, [5, 3])]
        assert np.diff(looks).tolist() == [5, 3]


def make_dataset(*arguments):
    command = [ROOT / "scripts/make-dataset", *arguments, "--task", "press the creases"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """One run to its success, and one that runs out of time."""
    folder = tmp_path_factory.mktemp("recordings")
    for name, seconds in (("success", 30), ("timeout", 2)):
        options = ["--virtual-time", "--seconds", seconds, "--record", folder / f"{name}.mcap"]
        assert origami_json("demo", *options)["outcome"] == name
    return sorted(folder.iterdir())


def recorded_observations(path):
    """What each plan was made from, read by MCAP's own library."""
    states, pictures = [], {}
    with path.open("rb") as file:
        for _, channel, message in make_reader(file).iter_messages(log_time_order=False):
            body = json.loads(message.data)
            if channel.topic == "/tick":
                states.append(body["state"])
            elif channel.topic.startswith("/camera/"):
                image = Image.open(io.BytesIO(base64.b64decode(body["data"])))
                pictures[f"image.{channel.topic.removeprefix('/camera/')}"] = np.array(image)
            elif channel.topic == "/plan":
                tick = [state["time_ns"] for state in states].index(body["requested_ns"])
                touch = [states[max(tick - 2 * back, 0)]["tactile"] for back in (3, 2, 1, 0)]
                yield pictures | {
                    "joints": np.array(states[tick]["joints"]),
                    "tactile": np.array(touch),
                }


@pytest.mark.parametrize(("options", "mean_pixel_error"), [(["--lossless"], 0), ([], 2 / 127.5)])
def test_training_gets_the_input_that_the_robot_had(
    recordings, tmp_path, options, mean_pixel_error
):
    made = make_dataset(recordings[0], "-o", tmp_path / "dataset", *options)
    assert made.returncode == 0, made.stderr
    spec = (ROOT / "models/demo/bundle/policy.json").read_text()
    samples, preprocessor = (
        samples_for(spec, tmp_path / "dataset"),
        origami_bindings.Preprocessor(spec),
    )
    on_robot = list(recorded_observations(recordings[0]))
    assert len(samples) > 20
    # The last plan may have come after the task was done.
    assert len(on_robot) - len(samples) in (0, 1)
    for index in range(len(samples)):
        ours = samples.prepare(samples.sequence(index)[0])
        theirs = load(preprocessor.prepare(save(on_robot[index])))
        assert np.abs(ours["pixels"] - theirs["pixels"]).mean() <= mean_pixel_error
        for name in ("tokens", "joints", "touch"):
            np.testing.assert_allclose(ours[name], theirs[name], atol=1e-5)


def test_lerobot_opens_our_dataset_and_the_outcomes_are_in_it(recordings, tmp_path):
    root = tmp_path / "dataset"
    assert make_dataset(*recordings, "-o", root).returncode == 0
    theirs = LeRobotDataset("test/x", root, delta_timestamps=AHEAD, video_backend="pyav")
    assert list(theirs.meta.episodes["outcome"]) == ["success", "timeout"]
    samples = samples_for((ROOT / "models/demo/bundle/policy.json").read_text(), root)
    for index in (0, 7, len(samples) - 1):
        (sample,) = samples.sequence(index)
        first = 0 if sample.is_positive else theirs.meta.episodes["length"][0]
        expected = theirs[first + int(sample.episode.looks[sample.look])]
        assert expected["task"] == "press the creases"
        assert_is_lerobots(samples.observation(sample), expected, NORTH_CAMERAS)

    assert_refused(make_dataset(recordings[0], "-o", root), root, "exists already")
    assert_refused(
        make_dataset(recordings[0], __file__, "-o", tmp_path / "other"), "not a recording"
    )
    assert list(tmp_path.iterdir()) == [root]
