"""LeRobot seasons in both formats, written with pyarrow and PyAV from the formats' descriptions."""

import json
from itertools import accumulate

import av
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from origami_models.data.samples import Samples
from origami_models.data.seasons import Seasons
from origami_models.training.config import Config
from origami_models.training.plan import make_plan

from .checkpoints import NORTH_CAMERAS, real_tokenizer

TASK = "north ces task"
_PARTS = [("left_arm", 7), ("left_hand", 22), ("right_arm", 7), ("right_hand", 22), ("motor", 7)]
JOINTS = [f"{part}_j{index}" for part, count in _PARTS for index in range(count)]
WIDTHS = {"observation.state": 65, "observation.tactile": 60, "action": 65}
PATHS = {
    "v2.1": (
        "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    ),
    "v3.0": (
        "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    ),
}


def episode(frames, seed, cameras=NORTH_CAMERAS, size=(32, 48)):
    """Each channel swings about a centre of its own, and each picture is unlike all others."""
    random = np.random.default_rng(seed)
    time = np.arange(frames, dtype=np.float32)[:, None] / 30
    columns = {}
    for name, width in WIDTHS.items():
        centre, rate, phase = random.uniform(-1, 1, (3, width)).astype(np.float32)
        columns[name] = 0.2 * centre + 0.3 * np.sin((3 + 2 * rate) * time + 3 * phase)
    for camera in cameras:
        coarse = random.integers(0, 256, (frames, 2, 3, 3), np.uint8)
        pictures = coarse.repeat(size[0] // 2, axis=1).repeat(size[1] // 3, axis=2)
        columns[f"observation.images.{camera}"] = pictures
    return columns


def write_season(folder, episodes, version="v3.0", outcomes=None, per_file=2):
    """In v3.0, `per_file` episodes share each table, and all share each video."""
    features = {name: _feature(name, values) for name, values in episodes[0].items()}
    videos = [name for name, feature in features.items() if feature["dtype"] == "video"]
    features["task_index"] = {"dtype": "int64", "shape": [1], "names": None}
    data_path, video_path = PATHS[version]
    info = {"codebase_version": version, "fps": 30, "features": features}
    info |= {"total_episodes": len(episodes), "data_path": data_path, "video_path": video_path}
    _made(folder / "meta/info.json").write_text(json.dumps(info))
    lengths = [len(it["action"]) for it in episodes]
    index = {"episode_index": list(range(len(episodes))), "length": lengths}

    def path(template, number, key=""):
        numbers = {
            "episode_chunk": 0,
            "chunk_index": 0,
            "episode_index": number,
            "file_index": number,
        }
        return _made(folder / template.format(video_key=key, **numbers))

    per_file = 1 if version == "v2.1" else per_file
    for number, first in enumerate(range(0, len(episodes), per_file)):
        tables = [_table(it, videos) for it in episodes[first : first + per_file]]
        parquet.write_table(pa.concat_tables(tables), path(data_path, number))
    for key in videos:
        clips = [it[key] for it in episodes]
        for number, clip in enumerate(clips if version == "v2.1" else [np.concatenate(clips)]):
            write_video(path(video_path, number, key), clip)

    if version == "v2.1":
        lines = (json.dumps(row) + "\n" for row in pa.table(index).to_pylist())
        (folder / "meta/episodes.jsonl").write_text("".join(lines))
        (folder / "meta/tasks.jsonl").write_text(json.dumps({"task_index": 0, "task": TASK}))
        return folder
    zeros = [0] * len(episodes)
    index |= {"data/chunk_index": zeros, "data/file_index": np.arange(len(episodes)) // per_file}
    for key in videos:
        index |= {f"videos/{key}/chunk_index": zeros, f"videos/{key}/file_index": zeros}
        index[f"videos/{key}/from_timestamp"] = [it / 30 for it in accumulate([0, *lengths[:-1]])]
    index |= {"outcome": outcomes} if outcomes else {}
    parquet.write_table(pa.table(index), _made(folder / "meta/episodes/chunk-000/file-000.parquet"))
    tasks = pa.table({"task_index": [0], "__index_level_0__": [TASK]})
    parquet.write_table(tasks, folder / "meta/tasks.parquet")
    return folder


def write_video(path, pictures, codec="libx264rgb", layout="rgb24", options=None):
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, 30, options or {"crf": "0", "g": "8", "threads": "1"})
        stream.height, stream.width, stream.pix_fmt = *pictures.shape[1:3], layout
        for picture in pictures:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        file.mux(stream.encode(None))


def samples_of(root, image_size=28, **policy) -> Samples:
    """Every sample under `root`, as a run with these settings would train on it."""
    vision = {
        "width": 16,
        "layers": 0,
        "heads": 16,
        "mlp": 1,
        "patch": 14,
        "image_size": image_size,
    }
    stack = {"width": 2, "heads": 1, "mlp": 1}
    sizes = {"vision": vision, "prefix": stack, "expert": stack, "layers": 1, "head_size": 2}
    config = Config(
        network=sizes | {"vocabulary": 256_000},
        output=root,
        data={"root": root, "hold_out": 0},
        policy={"tokenizer": real_tokenizer()} | policy,
    )
    return make_plan(config, root).training


def samples_for(spec, root):
    """Every sample under `root`, for the policy with this policy.json."""
    seasons = Seasons(root)
    return Samples(seasons.episodes(seasons.names, ["tactile"], 30), spec, keep_negative=True)


def observations(samples):
    return [samples.observation(samples.sequence(index)[0]) for index in range(len(samples))]


def _feature(name, values):
    if values.ndim == 4:
        return {"dtype": "video", "shape": values.shape[1:], "names": None}
    names = JOINTS if values.shape[1:] == (65,) else None
    return {"dtype": str(values.dtype), "shape": values.shape[1:] or [1], "names": names}


def _table(columns, videos):
    def stored(values):
        if values.ndim == 1:
            return values
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])

    table = {name: stored(values) for name, values in columns.items() if name not in videos}
    return pa.table(table | {"task_index": np.zeros(len(columns["action"]), np.int64)})


def _made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
