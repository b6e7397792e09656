"""Reading a video's frames, and writing frames as a video."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import IO

import av
import numpy as np

from ..errors import SpdlError

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts"}
    | {".wmv", ".asf", ".flv", ".ogv", ".3gp"}
)
_USUAL_RATE = Fraction(25)  # Frames a second, for a file that does not say.
_TICK = Fraction(1, 10_000)  # The unit of time in the videos that we write, in seconds.
# FFmpeg's numbers for colour matrices.
_UNSPECIFIED_COLOURS, _BT_601 = 2, 6
# Players take a video that does not name its matrix for BT.709 if it is larger than this.
_LARGEST_SD_WIDTH, _LARGEST_SD_HEIGHT = 1279, 576
_FIRST_REAL_YEAR = 1971  # A camera without a clock writes 1904 or 1970.


class UnreadableVideo(SpdlError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"Cannot read the video {path}: {reason}.")
        self.reason = reason


@dataclass(frozen=True)
class _Display:
    """How a player shows stored frames: stretched, then transposed, then flipped on each axis."""

    pixel_aspect: float
    transposed: bool = False
    x_step: int = 1
    y_step: int = 1

    @staticmethod
    def of(frame: av.VideoFrame, pixel_aspect: float) -> "_Display":
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
            return _Display(pixel_aspect)
        # The stored point (p, q) is shown at (a p + c q, b p + d q). An angle cannot say all of
        # that: it takes a mirror image for half a turn.
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        transposed = abs(b) > abs(a)
        x, y = (c, b) if transposed else (a, d)
        return _Display(pixel_aspect, transposed, -1 if x < 0 else 1, -1 if y < 0 else 1)


@dataclass(frozen=True)
class Frame:
    """A decoded frame: its number from 0, and its seconds from the start of the video."""

    number: int
    time: float
    _decoded: av.VideoFrame
    _display: _Display

    def rgb(self) -> np.ndarray:
        """(H, W, 3), as a player would show it. Phones store upright videos sideways."""
        frame, display = self._decoded, self._display
        is_hd = frame.width > _LARGEST_SD_WIDTH or frame.height > _LARGEST_SD_HEIGHT
        is_untagged = frame.colorspace == _UNSPECIFIED_COLOURS
        rgb = frame.reformat(
            width=max(1, round(frame.width * display.pixel_aspect)),
            format="rgb24",
            src_colorspace="itu709" if is_hd and is_untagged else None,
            dst_colorspace="itu601",  # PyAV heeds the source's only if the two differ.
        ).to_ndarray()
        rgb = rgb.swapaxes(0, 1) if display.transposed else rgb
        return np.ascontiguousarray(rgb[:: display.y_step, :: display.x_step])


def _capture_time(metadata: dict[str, str]) -> str:
    for key in ("com.apple.quicktime.creationdate", "creation_time"):  # The first is local time.
        with suppress(ValueError):
            if (time := datetime.fromisoformat(metadata.get(key, ""))).year >= _FIRST_REAL_YEAR:
                return time.isoformat()
    return ""


class Video:
    """Every `stride`-th frame of a video file.

    Attributes:
        stem: what its files in an export are named after.
        capture_time: when it was recorded, in ISO 8601; "" if the file does not say.
        rate: those frames a second, on average.
        expected_frames: how many the file's header promises; 0 if it does not say.
        damage: what the last whole pass over the frames could not decode, or "".
    """

    def __init__(self, path: Path, stem: str, stride: int = 1) -> None:
        self.path, self.stem, self.stride, self.damage = path, stem, stride, ""
        with self._open() as container:
            stream = container.streams.video[0]
            rate = stream.average_rate or stream.guessed_rate or _USUAL_RATE
            self._source_rate = Fraction(rate.numerator, rate.denominator)
            self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
            self.capture_time = _capture_time(container.metadata)
            self.expected_frames = len(range(0, stream.frames, stride))
        self.rate = self._source_rate / stride

    def _open(self) -> av.container.InputContainer:
        try:
            # FFmpeg would take the start of a relative name such as "10:30.mp4" for a protocol.
            container = av.open(str(self.path.absolute()))
        except av.FFmpegError as error:
            raise UnreadableVideo(self.path, str(error.strerror)) from error
        if not container.streams.video:
            container.close()
            raise UnreadableVideo(self.path, "it has no video stream")
        return container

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
            start, display, time = None, None, -1 / self._source_rate
            for number, decoded in enumerate(self._decode(container)):
                time += 1 / self._source_rate  # Unless the frame says otherwise.
                if decoded is None:
                    continue
                if (ticks := decoded.dts if is_avi else decoded.pts) is not None:
                    start = ticks * tick - time if start is None else start
                    time = ticks * tick - start
                # Only once: a frame whose side data was read lives on until a garbage collection.
                display = display or _Display.of(decoded, self._pixel_aspect)
                if number % self.stride == 0:
                    yield Frame(number, round(float(time), 4), decoded, display)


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
        encoder.colorspace = _BT_601  # What the conversion from RGB uses, whatever the size.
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
