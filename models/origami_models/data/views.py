"""Saves one frame of each camera, and the pose, as a reference for `origami calibrate camera`."""

import argparse
import sys
import tempfile
from pathlib import Path

import av

from ..errors import InputError
from .seasons import SIGNALS, Seasons
from .video import Videos


def save_views(root: Path, folder: Path, season: str | None, episode: int, frame: int) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder")
    seasons = Seasons(root)
    season = season or seasons.names[0]
    if season not in seasons.names:
        raise InputError(f"there is no season `{season}`; there are {', '.join(seasons.names)}")
    episodes = seasons.episodes([season], [], 1)
    if not 0 <= episode < len(episodes):
        raise InputError(f"`{season}` has {len(episodes)} episodes, counted from 0")
    chosen = episodes[episode]
    if not 0 <= frame < chosen.frames:
        raise InputError(f"{chosen.name} has {chosen.frames} frames, counted from 0")
    if not chosen.clips:
        raise InputError(f"{chosen.name} has no video")

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".", folder.parent) as partial:
        new, videos = Path(partial, "new"), Videos(seasons.fps)
        new.mkdir()
        for camera, (path, start) in chosen.clips.items():
            picture = av.VideoFrame.from_ndarray(videos.frame(path, start + frame / seasons.fps))
            picture.save(str(new / f"{Path(camera).name}.png"))
        names = [name for name, _ in seasons.channels(SIGNALS["joints"])]
        if all(names):
            angles = zip(names, chosen.columns[SIGNALS["joints"]][frame], strict=True)
            rows = ["joint,reference", *(f"{name},{angle:.6f}" for name, angle in angles)]
            (new / "pose.csv").write_text("\n".join(rows) + "\n")
        new.rename(folder)
    print(f"saved frame {frame} of {chosen.name} in {folder}")


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("reference-views", description=__doc__)
    add = parser.add_argument
    add("root", type=Path, help="a LeRobot dataset, or a folder with many")
    add("-o", "--output", type=Path, required=True, metavar="FOLDER")
    add("--season", help="by default the first")
    add("--episode", type=int, default=0, help="among those that are present (%(default)s)")
    add("--frame", type=int, default=0, help="in that episode (%(default)s)")
    given = parser.parse_args(arguments)
    try:
        save_views(given.root, given.output, given.season, given.episode, given.frame)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
