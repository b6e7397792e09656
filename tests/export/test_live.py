"""Live frames, from a server of the test's own on the loopback interface."""

import io
import itertools
import os
import signal
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from spdl_d2 import SpdlError, predict
from spdl_d2.export.live import is_live
from spdl_d2.readers.video import Video
from tests.export.conftest import STORED_RUN, files_in, read_csv
from tests.export.scenes import scene, write_clip
from tests.helpers import read_json


@pytest.fixture
def serve(monkeypatch):
    """Takes a file's bytes, or a function that gives a stream's pieces. Returns the address."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            for name, value in server.headers.items():
                self.send_header(name, value)
            self.end_headers()
            with suppress(ConnectionError):
                for piece in server.pieces():
                    self.wfile.write(piece)

    def serve(pieces):
        server.pieces = pieces
        server.headers = {"Content-Type": "multipart/x-mixed-replace;boundary=frame"}
        if isinstance(pieces, bytes):
            server.pieces, server.headers = lambda: [pieces], {"Content-Length": len(pieces)}
        return f"http://me:secret@127.0.0.1:{server.server_port}/gate?token=secret"

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield serve
        server.shutdown()


def jpeg_part(index):
    """A frame as network cameras send it."""
    Image.fromarray(scene(0 if index % 2 else 1)).save(data := io.BytesIO(), "JPEG")
    head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {data.tell()}\r\n\r\n"
    return head.encode() + data.getvalue() + b"\r\n"


def endless():
    for index in itertools.count():
        yield jpeg_part(index)
        time.sleep(0.005)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_boxes_are_written_as_they_come_and_a_signal_ends_it_cleanly(
    detector, serve, tmp_path, spdl, ending
):
    out, written, handler = tmp_path / "out", [], signal.getsignal(ending)

    def look_and_stop():
        written.extend(read_csv(out / "boxes.csv"))
        os.kill(os.getpid(), ending)

    detector.before_call[4] = look_and_stop
    printed = spdl("predict", STORED_RUN, address := serve(endless), "--out", out, "--draw")
    assert len(written) == 1 + 3 and "Wrote 4 boxes on 4 frames" in printed
    assert [x["track_id"] for x in read_json(out / "annotations.json")["annotations"]] == [1] * 4
    assert len(list(Video(out / "drawn/live.mp4", "").frames())) == 4
    assert signal.getsignal(ending) == handler and "secret" not in printed
    assert not any(b"secret" in (out / name).read_bytes() for name in files_in(out))
    with pytest.raises(SpdlError, match="Choose another --out"):
        predict(STORED_RUN, address, out)
    assert len(read_csv(out / "boxes.csv")) == 1 + 4


def test_frames_that_come_while_the_detector_is_busy_are_dropped(detector, serve, tmp_path):
    is_busy, others = threading.Event(), set(threading.enumerate())

    def pieces():
        for index in itertools.count():
            yield jpeg_part(index)
            if is_busy.wait(0.005):
                break
        yield from map(jpeg_part, range(30))

    def wait_for_the_end():
        is_busy.set()
        for thread in set(threading.enumerate()) - others:
            if thread.name.endswith("(read)"):
                thread.join()

    detector.before_call[1] = wait_for_the_end
    result = predict(STORED_RUN, serve(pieces), tmp_path, format="csv")
    header, _, last = read_csv(tmp_path / "boxes.csv")
    assert result.dropped >= 29 and int(last[header.index("frame")]) >= 30


def test_a_recording_at_an_address_loses_no_frame(detector, serve, tmp_path):
    clip = write_clip(tmp_path / "clip.mkv").read_bytes()
    result = predict(STORED_RUN, serve(clip), tmp_path / "out")
    assert (result.frames, result.dropped, result.skipped) == (20, 0, [])


def test_a_source_that_is_no_video_is_named_without_its_password(detector, serve, tmp_path):
    with pytest.raises(SpdlError, match=r"video http://127.0.0.1:\d+/gate: "):
        predict(STORED_RUN, serve(b"Log in first"), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_number_is_a_camera_unless_a_file_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "2024").mkdir()
    assert all(map(is_live, [0, "0", "/dev/video2", "rtsp://camera/1"]))
    assert not any(map(is_live, ["2024", "10:30.mp4", tmp_path]))
