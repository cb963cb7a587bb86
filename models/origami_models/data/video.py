"""Single frames from anywhere in many videos."""

from collections import OrderedDict
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from ..errors import InputError

# Well under the usual limit of 1,024 open files.
_OPEN_VIDEOS = 256
# The most frames by which H.264 may reorder.
_REORDERING = 16


class Videos:
    """Keeps the most recently used videos open. Each process needs its own."""

    def __init__(self, fps: float) -> None:
        self._half_frame = 0.5 / fps
        self._open: OrderedDict[Path, av.container.InputContainer] = OrderedDict()
        # A decoder holds megabytes and is slow to start, so videos that are coded alike share one.
        self._decoders: dict[tuple[object, ...], av.VideoCodecContext] = {}
        # Setting a conversion up costs as much as running it.
        self._converters: dict[tuple[int, int, str], VideoReformatter] = {}

    def frame(self, path: Path, seconds: float) -> NDArray[np.uint8]:
        """The picture at that time: [height, width, 3] in RGB."""
        try:
            frame = self._decode(self._container(path), seconds)
        except av.FFmpegError as error:
            raise InputError(f"{path} cannot be decoded at {seconds:.3f} s: {error}") from error
        if frame is None:
            raise InputError(f"{path} has no frame at {seconds:.3f} s")
        kind = (frame.width, frame.height, frame.format.name)
        if kind not in self._converters:
            self._converters[kind] = VideoReformatter()
        rgb = self._converters[kind].reformat(frame, format="rgb24")
        return np.ascontiguousarray(rgb.to_ndarray(), np.uint8)

    def _decode(self, file: av.container.InputContainer, seconds: float) -> av.VideoFrame | None:
        stream = file.streams.video[0]
        assert stream.time_base, "every MP4 stream has one"
        decoder = self._decoder(stream.codec_context)
        wanted, margin = (time / float(stream.time_base) for time in (seconds, self._half_frame))
        # First a quarter of a frame late, so that rounding cannot miss a key frame at this very
        # time. Where frames are reordered, that can land on the key frame after the wanted one.
        for target in (wanted + margin / 2, wanted - _REORDERING * 2 * margin):
            file.seek(max(int(target), 0), stream=stream)
            decoder.flush_buffers()
            for packet in file.demux(stream):
                if packet.dts is None or packet.pts is None or packet.dts > wanted + margin:
                    break
                frames = decoder.decode(packet)
                if abs(packet.pts - wanted) < margin:
                    # Draining the decoder saves feeding it the packets that follow.
                    if not frames or frames[-1].pts != packet.pts:
                        frames += decoder.decode(None)
                    if frame := next((it for it in frames if it.pts == packet.pts), None):
                        return frame
                    break
        return None

    def _decoder(self, own: av.VideoCodecContext) -> av.VideoCodecContext:
        colours = (own.pix_fmt, own.color_range, own.colorspace)
        coding = (own.name, own.extradata, own.width, own.height, *colours)
        if coding not in self._decoders:
            # Threads gain nothing on one frame, and the loader's processes fill the cores.
            own.thread_count = 1
            self._decoders[coding] = own
        return self._decoders[coding]

    def _container(self, path: Path) -> av.container.InputContainer:
        if path not in self._open:
            if len(self._open) == _OPEN_VIDEOS:
                self._open.popitem(last=False)[1].close()
            self._open[path] = av.open(path)
        self._open.move_to_end(path)
        return self._open[path]
