"""A camera's or a stream's newest frames: those that nobody is ready for are dropped."""

import re
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

import av

from ..errors import SpdlError
from ..readers.video import Decoder, Frame, UnreadableVideo, Video, open_film, rate_of

_ADDRESS = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_CAMERA = re.compile(r"(?:/dev/video)?(\d+)")
_SILENT_SECONDS = 15.0  # A source that sends nothing for this long has ended.
_POLL_SECONDS = 0.05  # How soon a wait notices Ctrl-C.
_LAST_READ_SECONDS = 1.0  # How long stopping waits for the source to be let go.


def is_live(source: object) -> bool:
    """Whether it is a stream's address, or a camera's number that is no file's name."""
    text = str(source)
    is_camera = _CAMERA.fullmatch(text) and not (text.isdecimal() and Path(text).exists())
    return bool(_ADDRESS.match(text) or is_camera or isinstance(source, int))


def _how_to_open(source: str) -> tuple[str, str, dict[str, Any]]:
    """The source's name in files and messages, its name for FFmpeg, and FFmpeg's options."""
    if not (camera := _CAMERA.fullmatch(source)):
        try:
            address = urlsplit(source)
        except ValueError as error:
            raise SpdlError(f"The source is not a valid address: {error}.") from error
        # A password or a token must not end up in the export.
        host = address.netloc.rpartition("@")[2]
        return f"{address.scheme}://{host}{address.path}", source, {}
    name, number = f"camera {camera[1]}", camera[1]
    if sys.platform == "darwin":
        return name, number, {"format": "avfoundation", "options": {"framerate": "30"}}
    return name, f"/dev/video{number}", {"format": "v4l2"}


class LiveVideo(Video):
    """It is opened at once. Its `frames` are those that someone has recorded at `path`.

    Attributes:
        name: the source, without any password or query.
        stop: ends `newest_frames` once it is set.
        dropped: how many frames went by unseen, other than by the stride.
    """

    def __init__(self, source: str, path: Path, stride: int = 1) -> None:
        self.name, address, options = _how_to_open(source)
        try:
            self._container, self._film = open_film(address, timeout=_SILENT_SECONDS, **options)
        except UnreadableVideo as error:
            raise UnreadableVideo(self.name, error.reason) from None
        self.path, self.stem, self.stride, self.damage = path, "live", 1, ""
        self.rate, self.expected_frames = rate_of(self._film) / stride, 0
        self.capture_time = datetime.now().astimezone().isoformat(timespec="seconds")
        self.stop, self.dropped, self._source_stride = threading.Event(), 0, stride

    def _decoded(self) -> Iterator[Frame]:
        with self._container:
            decoder, began = Decoder(self._film, self.name), monotonic()
            # FFmpeg makes up 25 frames a second for a camera that only sends JPEG files.
            is_untimed = self._container.format.flags & av.format.Flags.no_timestamps.value
            for frame in decoder:
                if self.stop.is_set():
                    return
                if frame.number % self._source_stride == 0:
                    yield (
                        replace(frame, time=round(monotonic() - began, 4)) if is_untimed else frame
                    )
            self.damage = decoder.damage

    def newest_frames(self) -> Generator[Frame, None, None]:
        """Until the source ends or `stop` is set."""
        if self._container.duration:  # A recording at an address can wait for its reader.
            yield from self._decoded()
            return
        newest: deque[Frame] = deque(maxlen=1)
        has_arrived = threading.Event()

        def read() -> None:
            try:
                for frame in self._decoded():
                    self.dropped += len(newest)
                    newest.append(frame)
                    has_arrived.set()
            except UnreadableVideo as error:
                self.damage = error.reason

        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        try:
            while (reader.is_alive() or newest) and not self.stop.is_set():
                has_arrived.wait(_POLL_SECONDS)
                has_arrived.clear()
                if newest:
                    yield newest.pop()
        finally:
            self.stop.set()
            reader.join(_LAST_READ_SECONDS)


@contextmanager
def stopped_by_signals(stop: threading.Event) -> Iterator[None]:
    """Ctrl-C and SIGTERM only set `stop`, so that no frame is left half written."""
    is_main = threading.current_thread() is threading.main_thread()  # Only it gets signals.
    kinds = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    earlier = {kind: signal.signal(kind, lambda *_: stop.set()) for kind in kinds}
    try:
        yield
    finally:
        for kind, handler in earlier.items():
            signal.signal(kind, handler)
