"""The review page's web server: Flask, on the loopback address only."""

import io
import os
import socket
from typing import Any

from flask import Flask, Response, abort, request
from PIL import Image
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from ..errors import SpdlError
from ..readers.images import UnreadableImage, read_image
from ..runs.corrections import StaleCorrection
from .workspace import Workspace

HOST = "127.0.0.1"
DEFAULT_PORT = 8642
_LONGEST_SIDES = {"small": 200, "medium": 800, "full": 8192}
_MAX_REQUEST_BYTES = 2**20
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # The next run on this port has other images at the same paths.
}

Answer = dict[str, Any] | tuple[dict[str, Any], int]


def _jpeg(path: str, longest_side: int) -> bytes:
    """The image as training saw it: upright, in 8-bit RGB, whatever its format."""
    image = Image.fromarray(read_image(path, longest_side))
    image.thumbnail((longest_side, longest_side))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=92)
    return encoded.getvalue()


def _guard(app: Flask, workspace: Workspace) -> None:
    """Refuse other sites' requests, and answer every failure with a message."""
    # Another name that resolves to this machine would make its site look like ours.
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]
    app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES

    @app.before_request
    def refuse_strangers() -> None:
        own_origin = request.host_url.rstrip("/")
        foreign_origin = request.headers.get("Origin", own_origin) != own_origin
        foreign_site = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if foreign_origin or foreign_site:
            abort(403, "Other sites may not use this page. Type its address into the browser.")
        if request.headers.get("X-Run") not in (None, "", workspace.id):
            abort(410, "This address now serves another run. Reload the page.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> Answer:
        return {"error": error.description}, error.code or 500

    @app.errorhandler(SpdlError)
    def failed(error: SpdlError) -> Answer:
        return {"error": str(error)}, 404 if isinstance(error, UnreadableImage) else 500


def _json_object() -> dict[str, Any]:
    """Insisting on JSON also shuts out other sites' forms, which cannot send it."""
    content = request.get_json()
    if not isinstance(content, dict):
        abort(400, "Expected a JSON object.")
    return content


def create_app(workspace: Workspace) -> Flask:
    """Images are asked for by their index in the run, so no request can name a file."""
    app = Flask(__name__)
    _guard(app, workspace)

    def require_image(index: int) -> None:
        if index >= len(workspace.records):
            abort(404, "The run has no such image.")

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/images/<int:index>")
    def image(index: int) -> Response:
        require_image(index)
        side = _LONGEST_SIDES.get(request.args.get("size", ""), _LONGEST_SIDES["full"])
        return Response(_jpeg(workspace.records[index].file_name, side), mimetype="image/jpeg")

    @app.get("/api/state")
    def state() -> Answer:
        return workspace.state()

    @app.put("/api/corrections/<int:index>")
    def save(index: int) -> Answer:
        require_image(index)
        content = _json_object()
        if not {"boxes", "revision"} <= content.keys():
            abort(400, "Expected boxes and a revision.")
        try:
            workspace.save(index, content["boxes"], content["revision"])
        except StaleCorrection as error:
            message = f"{error} Those boxes are shown now; make your last change again."
            return {"error": message, "image": workspace.correction(index)}, 409
        except (ValueError, OverflowError) as error:
            abort(400, f"Not saved: {error}.")
        return {"image": workspace.correction(index)}

    @app.post("/api/more")
    def more() -> Answer:
        _json_object()
        workspace.add_images()
        return {}

    @app.post("/api/retrain")
    def retrain() -> Answer:
        if not workspace.start_retraining(bool(_json_object().get("hold_out", True))):
            abort(409, "A retraining is running already.")
        return {}

    return app


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, *_: Any, **__: Any) -> None:
        """A line for every thumbnail would bury the address."""


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, DEFAULT_PORT if port is None else port))
    except OverflowError as error:
        raise SpdlError(f"The port is {port}; it must be between 0 and 65535.") from error
    except OSError as error:
        if port is None:
            return _listen(0)
        reason = os.strerror(error.errno or 0)
        raise SpdlError(f"Cannot listen on port {port}: {reason}. Choose another.") from error


def open_server(workspace: Workspace, port: int | None = None) -> BaseWSGIServer:
    """A server that is listening, and answers once `serve_forever` is called.

    Args:
        workspace: the run to serve.
        port: 0 takes any free port. None takes `DEFAULT_PORT` or, if that is in use, a free one.
    """
    # Werkzeug would end the process if it found the port in use, so it is given an open socket.
    with _listen(port) as listener:
        return make_server(
            HOST,
            listener.getsockname()[1],
            create_app(workspace),
            threaded=True,
            request_handler=_QuietHandler,
            fd=listener.fileno(),
        )
