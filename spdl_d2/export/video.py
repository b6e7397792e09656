"""Reading a video's frames, and writing frames as a video."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import IO

import av
import numpy as np

from ..errors import SpdlError

_VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts"}
    | {".wmv", ".asf", ".flv", ".ogv", ".3gp"}
)
_USUAL_RATE = Fraction(25)  # Frames a second, for a file that does not say.
_TICK = Fraction(1, 10_000)  # The unit of time in the videos that we write, in seconds.


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEO_SUFFIXES and path.is_file()


@dataclass(frozen=True)
class Frame:
    """A decoded frame: its number from 0, and its seconds from the start of the video."""

    number: int
    time: float
    _decoded: av.VideoFrame

    def rgb(self) -> np.ndarray:
        """(H, W, 3), turned as a player would show it. Phones store upright videos sideways."""
        quarter_turns = round(self._decoded.rotation / 90)
        return np.ascontiguousarray(
            np.rot90(self._decoded.to_ndarray(format="rgb24"), quarter_turns)
        )


class Video:
    """Every `stride`-th frame of a video file.

    Attributes:
        rate: those frames a second, on average.
        expected_frames: how many the file's header promises; 0 if it does not say.
        damage: what the last whole pass over the frames could not decode, or "".
    """

    def __init__(self, path: Path, stride: int = 1) -> None:
        self.path, self.stride, self.damage = path, stride, ""
        with self._open() as container:
            stream = container.streams.video[0]
            self._source_rate = stream.average_rate or stream.guessed_rate or _USUAL_RATE
            self.expected_frames = len(range(0, stream.frames, stride))
        self.rate = self._source_rate / stride

    def _open(self) -> av.container.InputContainer:
        try:
            # FFmpeg would take the start of a relative name such as "10:30.mp4" for a protocol.
            container = av.open(str(self.path.absolute()))
        except av.FFmpegError as error:
            raise SpdlError(f"Cannot read the video {self.path}: {error.strerror}.") from error
        if not container.streams.video:
            container.close()
            raise SpdlError(f"Cannot read the video {self.path}: it has no video stream.")
        return container

    def frame_name(self, number: int) -> str:
        return f"{self.path.stem}_{number:06}.jpg"

    def _decode(self, container: av.container.InputContainer) -> Iterator[av.VideoFrame | None]:
        """None stands for a damaged frame, so that the later ones keep their numbers."""
        damaged, self.damage = 0, ""
        try:
            for packet in container.demux(video=0):
                try:
                    yield from packet.decode()  # type: ignore[misc]
                except av.FFmpegError:
                    damaged += 1
                    yield None
        except av.FFmpegError as error:
            self.damage = f"it cannot be read to its end ({error.strerror})"
        if damaged and not self.damage:
            self.damage = f"{damaged} of its frames cannot be decoded"

    def frames(self) -> Iterator[Frame]:
        with self._open() as container:
            tick = container.streams.video[0].time_base or 1 / self._source_rate
            # AVI stores only the times of decoding. FFmpeg's guesses of the rest are unordered.
            is_avi = container.format.name == "avi"
            start, time = None, -1 / self._source_rate
            for number, decoded in enumerate(self._decode(container)):
                time += 1 / self._source_rate  # Unless the frame says otherwise.
                if decoded is None:
                    continue
                if (ticks := decoded.dts if is_avi else decoded.pts) is not None:
                    start = ticks * tick - time if start is None else start
                    time = ticks * tick - start
                if number % self.stride == 0:
                    yield Frame(number, round(float(time), 4), decoded)


def write_video(
    file: IO[bytes], frames: Iterable[tuple[float, np.ndarray]], rate: Fraction
) -> None:
    """An MP4 file of (seconds, RGB image) frames, `rate` of which make a second on average."""
    # Browsers play H.264, but not every build of FFmpeg can write it.
    codec = "libx264" if "libx264" in av.codecs_available else "mpeg4"
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream(codec, rate.limit_denominator(1001))
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.time_base = "yuv420p", _TICK
        encoder.options = {"preset": "veryfast"}
        ticks = -1
        for seconds, rgb in frames:
            # Colour is stored for blocks of 2 x 2 pixels, so both sides must be even.
            even = np.pad(rgb, [(0, rgb.shape[0] % 2), (0, rgb.shape[1] % 2), (0, 0)], "edge")
            if ticks < 0:
                encoder.height, encoder.width = even.shape[:2]
            frame = av.VideoFrame.from_ndarray(even, format="rgb24")
            ticks = max(ticks + 1, round(seconds / _TICK))
            frame.pts, frame.time_base = ticks, _TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
