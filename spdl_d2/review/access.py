"""Who may use the page: whoever knows its token, from this machine, and from no other site."""

import hmac
import logging
import secrets
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request
from platformdirs import user_state_path

from ..runs.run import Run
from ..utils.files import value_digest

logger = logging.getLogger(__name__)
HOST = "127.0.0.1"
_SECRET_BYTES = 32
_TOKEN_CHARACTERS = 32
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _own_secret() -> bytes:
    """Random bytes that only this account can read. They are not in the run, which gets shared."""
    file = user_state_path("spdl_d2") / "review_secret"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(mode=0o600)
        if len(file.read_bytes()) < _SECRET_BYTES:
            file.write_bytes(secrets.token_bytes(_SECRET_BYTES))
        return file.read_bytes()
    except OSError as error:
        logger.warning(f"Cannot write {file}: {error.strerror}. Each start gives a new address.")
        return secrets.token_bytes(_SECRET_BYTES)


def token_for(run: Run) -> str:
    """The same at every start, so that a page that is still open can go on saving."""
    identity = value_digest([str(run.path.resolve()), run.first.inputs()])
    return hmac.digest(_own_secret(), identity.encode(), "sha256").hex()[:_TOKEN_CHARACTERS]


def guard(app: Flask, token: str) -> None:
    """Refuse every request that does not begin its path with `token`, or that another site made."""

    @app.before_request
    def refuse_strangers() -> None:
        headers = request.headers
        # Another name that resolves to this machine would make its site look like ours.
        if urlsplit(f"//{request.host}").hostname not in (HOST, "localhost"):
            abort(400, f"Open this page as {HOST} or localhost.")
        if not hmac.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "This address lacks the run's token. Open the one that spdl review printed.")
        own_origin = request.host_url.rstrip("/")
        is_link = request.method == "GET" and headers.get("Sec-Fetch-Mode") == "navigate"
        is_own = is_link or headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        if not is_own or headers.get("Origin", own_origin) != own_origin:
            abort(403, "Other sites may not use this page.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response
