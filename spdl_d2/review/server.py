"""The review page's web server: Flask, on the loopback address only."""

import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flask import Flask, Response, jsonify, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from ..errors import SpdlError
from ..readers.images import UnreadableImage
from .access import HOST, guard, token_for
from .retraining import Retraining
from .routes import page_routes
from .using import Writers
from .workspace import Workspace

logger = logging.getLogger(__name__)
DEFAULT_PORT = 8642
_MAX_REQUEST_MEGABYTES = 100  # A photo to try.


def _explain(error: Exception) -> tuple[str, int]:
    if isinstance(error, HTTPException):
        too_large = f"That is larger than the limit of {_MAX_REQUEST_MEGABYTES} MB."
        return too_large if error.code == 413 else error.description or "", error.code or 500
    if isinstance(error, SpdlError):
        return str(error), 404 if isinstance(error, UnreadableImage) else 500
    if isinstance(error, ValueError | TypeError | KeyError | OverflowError):
        logger.debug("A request was refused.", exc_info=error)
        return f"That cannot be done: {error}.", 400
    logger.error("A request failed.", exc_info=error)
    return "Something went wrong in spdl_d2 itself. The terminal has the details.", 500


def _answer_failure(error: Exception) -> tuple[Response, int]:
    message, status = _explain(error)
    if "text/html" in request.headers.get("Accept", ""):  # A person opened it, and not the page.
        return Response(message, mimetype="text/plain"), status
    return jsonify(error=message), status


def create_app(workspace: Workspace, retraining: Retraining, writers: Writers, token: str) -> Flask:
    """The page lies at /`token`/."""
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_MEGABYTES * 10**6
    guard(app, token)
    app.register_error_handler(Exception, _answer_failure)
    app.register_blueprint(page_routes(workspace, retraining, writers), url_prefix=f"/{token}")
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


@contextmanager
def open_server(
    workspace: Workspace, writers: Writers, port: int | None = None
) -> Iterator[tuple[BaseWSGIServer, str]]:
    """Yield a server, which answers once `serve_forever` is called, and the page's address.

    Args:
        port: 0 takes any free port. None takes `DEFAULT_PORT` or, if that is in use, a free one.
    """
    token, retraining, stop = token_for(workspace.run), Retraining(workspace), threading.Event()
    app = create_app(workspace, retraining, writers, token)
    # Werkzeug would end the process if it found the port in use, so it is given an open socket.
    with _listen(port) as listener:
        port = listener.getsockname()[1]
        server = make_server(
            HOST, port, app, threaded=True, request_handler=_QuietHandler, fd=listener.fileno()
        )
    threading.Thread(target=workspace.look_through, args=(stop,), daemon=True).start()
    try:
        yield server, f"http://{HOST}:{port}/{token}/"
    finally:
        server.server_close()
        stop.set()
        if retraining.is_running:
            logger.warning("Stopping the training. It can be continued from the page.")
        retraining.cancel()
        retraining.wait()  # Ending the process in the middle of a step would abort it.
