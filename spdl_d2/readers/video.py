"""Reading a video's frames, and writing frames as a video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import IO, Any, cast

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from ..errors import SpdlError

_USUAL_RATE = Fraction(25)  # Frames a second, for a file that does not say.
_TICK = Fraction(1, 10_000)  # The unit of time in the videos that we write, in seconds.
# FFmpeg's numbers for colour matrices.
_UNSPECIFIED_COLOURS, _BT_601 = 2, 6
# Of the others, such as YCgCo, an older FFmpeg makes wrong colours without a word.
_CONVERTIBLE_COLOURS = (*range(8), 9)
# Players take a video that does not name its matrix for BT.709 if it is larger than this.
_LARGEST_SD_WIDTH, _LARGEST_SD_HEIGHT = 1279, 576
_FIRST_REAL_YEAR = 1971  # A camera without a clock writes 1904 or 1970.
# A header's duration is rounded, and the last frame's may be unknown.
_MOST_MISSING_FRAMES, _MOST_MISSING_SECONDS = 1.5, 0.1
# Before 19, PyAV refuses a file whose title is not UTF-8. Python 3.11 has no later one.
_ANY_TITLE: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)


class UnreadableVideo(SpdlError):
    def __init__(self, path: Path | str, reason: str) -> None:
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


def open_film(place: Path | str, **options: Any) -> tuple[InputContainer, av.VideoStream]:
    """An open file or stream, and its film, which may come after a cover or a thumbnail.

    Args:
        place: a file, or a string for FFmpeg to interpret.
        options: for `av.open`.
    """
    # FFmpeg would take the start of a relative name such as "10:30.mp4" for a protocol.
    name = str(place.absolute()) if isinstance(place, Path) else place
    try:
        container = av.open(name, "r", **_ANY_TITLE, **options)
    except av.FFmpegError as error:
        raise UnreadableVideo(place, str(error.strerror)) from error
    films = [x for x in container.streams.video if not x.disposition & Disposition.attached_pic]
    if not (films := [x for x in films if x.codec_context]):  # None without a decoder.
        container.close()
        raise UnreadableVideo(place, "it has no video stream that can be decoded")

    def rank(film: av.VideoStream) -> tuple[bool, int]:
        return film.frames != 1, film.codec_context.width * film.codec_context.height

    return container, max(films, key=rank)


def rate_of(film: av.VideoStream) -> Fraction:
    rate = film.average_rate or film.guessed_rate or _USUAL_RATE
    return Fraction(rate.numerator, rate.denominator)


def _promised_seconds(film: av.VideoStream) -> float:
    """The length of the whole file by its header; 0 if that does not say."""
    if film.container.format.name == "avi":  # FFmpeg shortens its duration to fit the file.
        return float(film.frames * (film.time_base or 0))
    return (cast(InputContainer, film.container).duration or 0) / av.time_base


class Decoder:
    """One pass over the frames of an open film.

    Attributes:
        damage: what it could not decode, or "".
    """

    def __init__(self, film: av.VideoStream, place: Path | str) -> None:
        self._film, self._place, self.damage = film, place, ""

    def _decoded(self) -> Iterator[av.VideoFrame | None]:
        """None stands for a damaged frame, so that the later ones keep their numbers."""
        packets = damaged = 0
        reached = 0.0  # By any stream, since the sound may outlast the film.
        try:
            for packet in cast(InputContainer, self._film.container).demux():
                if (start := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = (start + (packet.duration or 0)) * packet.time_base
                    reached = max(reached, float(end))
                # The empty packet that ends any stream has the `stream_index` 0.
                if packet.stream is not self._film:
                    continue
                packets += bool(packet.size)
                try:
                    yield from self._film.decode(packet)
                except av.FFmpegError:
                    damaged += 1
                    yield None
        except av.FFmpegError as error:
            self.damage = f"it cannot be read to its end ({error.strerror})"
            return
        promised = _promised_seconds(self._film)
        slack = max(_MOST_MISSING_FRAMES * reached / max(packets, 1), _MOST_MISSING_SECONDS)
        if reached + slack < promised:
            self.damage = f"it is cut short, after {reached:.1f} of its {promised:.1f} seconds"
        elif damaged:
            self.damage = f"{damaged} of its frames cannot be decoded"

    def __iter__(self) -> Iterator[Frame]:
        film, interval = self._film, 1 / rate_of(self._film)
        # AVI stores only the times of decoding. FFmpeg's guesses of the rest are unordered.
        is_avi = film.container.format.name == "avi"
        start, display, colours, time = None, None, None, -interval
        for number, decoded in enumerate(self._decoded()):
            time += interval  # Unless the frame says otherwise.
            if decoded is None:
                continue
            if (ticks := decoded.dts if is_avi else decoded.pts) is not None:
                stated = ticks * (film.time_base or interval)
                start = stated - time if start is None else start
                time = stated - start
            # Only once: a frame whose side data was read lives on until a garbage collection.
            display = display or _Display.of(decoded, float(film.sample_aspect_ratio or 1))
            frame = Frame(number, round(float(time), 4), decoded, display)
            if colours != (colours := (decoded.format.name, decoded.colorspace)):
                self._require_colours(frame)
            yield frame

    def _require_colours(self, frame: Frame) -> None:
        """Asked here, so that no later `rgb` fails, in whatever thread or process."""
        with suppress(av.FFmpegError):
            if frame._decoded.colorspace in _CONVERTIBLE_COLOURS:
                frame.rgb()
                return
        raise UnreadableVideo(self._place, "FFmpeg cannot turn its kind of colours into RGB")


class Video:
    """Every `stride`-th frame of a video file.

    Attributes:
        stem: what its files in an export are named after.
        capture_time: when it was recorded, in ISO 8601; "" if the file does not say.
        rate: those frames a second, by the header. Only the frames' own times can be trusted.
        expected_frames: how many the file's header promises; 0 if it does not say.
        damage: what the last whole pass over the frames could not decode, or "".
    """

    def __init__(self, path: Path, stem: str, stride: int = 1) -> None:
        self.path, self.stem, self.stride, self.damage = path, stem, stride, ""
        container, film = open_film(path)
        with container:
            self.rate = rate_of(film) / stride
            self.capture_time = _capture_time(container.metadata)
            self.expected_frames = len(range(0, film.frames, stride))

    def seconds(self) -> float:
        """From its first frame to its last. Headers are often wrong, so the packets are asked."""
        container, film = open_film(self.path)
        times: list[float] = []
        with container, suppress(av.FFmpegError):
            for packet in container.demux(film):
                if (ticks := packet.dts if packet.pts is None else packet.pts) is not None:
                    times.append(float(ticks * packet.time_base))
        times = times or [frame.time for frame in self.frames()]
        return max(times, default=0) - min(times, default=0)

    def frames(self) -> Iterator[Frame]:
        container, film = open_film(self.path)
        with container:
            decoder = Decoder(film, self.path)
            yield from (frame for frame in decoder if frame.number % self.stride == 0)
            self.damage = decoder.damage


@contextmanager
def video_writer(file: IO[bytes], rate: Fraction) -> Iterator[Callable[[float, np.ndarray], None]]:
    """Gives what adds a frame's seconds and RGB pixels to an MP4 file of about `rate` a second."""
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

        def add(seconds: float, rgb: np.ndarray) -> None:
            nonlocal ticks
            # Colour is stored for blocks of 2 x 2 pixels, so both sides must be even.
            even = np.pad(rgb, [(0, rgb.shape[0] % 2), (0, rgb.shape[1] % 2), (0, 0)], "edge")
            if ticks < 0:
                encoder.height, encoder.width = even.shape[:2]
            frame = av.VideoFrame.from_ndarray(even, format="rgb24")
            ticks = max(ticks + 1, round(seconds / _TICK))
            frame.pts, frame.time_base = ticks, _TICK
            container.mux(stream.encode(frame))

        yield add
        container.mux(stream.encode())
