"""Codes the videos of a dataset that `origami-dataset`'s writer is making.

Each message on stdin is five little-endian u32 (video, width, height, pixel format, frames) and
then one picture, which stays for that many frames.
"""

import argparse
import math
import os
import struct
import sys
from pathlib import Path

import av
import numpy as np
from av.video.frame import PictureType

_HEADER = struct.Struct("<5I")
_FORMATS = [("rgb24", (3,)), ("bgr24", (3,)), ("gray", ())]


class _Video:
    def __init__(self, path: Path, fps: int, lossless: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._frames = path, 0
        self._file = av.open(path, "w")
        # Full colour resolution, since a crease or a marker may be a pixel wide.
        codec, layout, quality = (
            ("libx264rgb", "rgb24", 0) if lossless else ("libx264", "yuv444p", 12)
        )
        options = {"crf": str(quality), "preset": "ultrafast", "forced-idr": "1", "threads": "1"}
        stream = self._file.add_stream(codec, fps, options)
        assert isinstance(stream, av.VideoStream)
        stream.pix_fmt, self._layout, self._stream = layout, layout, stream

    def show(self, picture: av.VideoFrame, frames: int) -> None:
        if not self._frames:
            self._stream.width, self._stream.height = picture.width, picture.height
        picture = picture.reformat(format=self._layout)
        for repeat in range(frames):
            # Training reads only new pictures, so each is made one that decodes by itself.
            picture.pict_type = PictureType.P if repeat else PictureType.I
            picture.pts, self._frames = self._frames, self._frames + 1
            self._file.mux(self._stream.encode(picture))

    def close(self) -> None:
        self._file.mux(self._stream.encode(None))
        self._file.close()
        with self._path.open("rb") as written:
            os.fsync(written.fileno())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--fps", type=int, required=True)
    parser.add_argument("--lossless", action="store_true")
    arguments = parser.parse_args()
    videos = [_Video(path, arguments.fps, arguments.lossless) for path in arguments.videos]
    while header := sys.stdin.buffer.read(_HEADER.size):
        video, width, height, kind, frames = _HEADER.unpack(header)
        layout, channels = _FORMATS[kind]
        shape = (height, width, *channels)
        pixels = np.frombuffer(sys.stdin.buffer.read(math.prod(shape)), np.uint8).reshape(shape)
        videos[video].show(av.VideoFrame.from_ndarray(pixels, layout), frames)
    for each in videos:
        each.close()


if __name__ == "__main__":
    main()
