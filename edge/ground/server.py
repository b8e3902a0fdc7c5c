"""Serves the page, the view and the exports over HTTP."""

import contextlib
import errno
import ipaddress
import math
import socket
import socketserver
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import parse_qs, urlsplit

import msgspec

from noctule.edge.ground.exports import EXPORTS
from noctule.edge.ground.picture import HistoryEntry
from noctule.edge.ground.view import View
from noctule.firmware_bridge.errors import NoctuleError

DEFAULT_PORT = 8750
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_FILES = {f"/{path.name}": path for path in Path(__file__).with_name("page").iterdir() if path.suffix in _MEDIA_TYPES}
_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"


class Viewable(Protocol):
    def view(self, t: float | None = None) -> View: ...

    def history(self) -> list[HistoryEntry]: ...


class _Server(socketserver.ThreadingTCPServer):
    """Not `HTTPServer`, which asks DNS for its own name and so hangs in the field."""

    daemon_threads = allow_reuse_address = True
    shown: Viewable
    host_names: set[str]


@contextlib.contextmanager
def serve(shown: Viewable, host: str = "127.0.0.1", port: int | None = None) -> Iterator[str]:
    """Gives the page's address. Without a `port`, any free one stands in for a busy default."""
    try:
        server = _Server((host, DEFAULT_PORT if port is None else port), _Handler)
    except (OSError, OverflowError) as error:
        if port is not None or getattr(error, "errno", None) != errno.EADDRINUSE:
            raise NoctuleError(f"cannot serve the page on {host}:{port or DEFAULT_PORT}: {error}") from None
        server = _Server((host, 0), _Handler)
    own_name = socket.gethostname().lower()
    server.shown, server.host_names = shown, {"localhost", host.lower(), own_name, f"{own_name}.local"}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server:
        try:
            yield f"http://{host}:{server.server_address[1]}/"
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = 30
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        try:
            self._route()
        except ValueError:
            self.send_error(HTTPStatus.BAD_REQUEST)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _route(self) -> None:
        url = urlsplit(self.path)
        path, suffix = "/index.html" if url.path == "/" else url.path, url.path.removeprefix("/tracks.")
        if not self._names_this_host():
            self.send_error(HTTPStatus.MISDIRECTED_REQUEST, "Open the page by its IP address or this host's name")
        elif path in _FILES:
            self._reply(_MEDIA_TYPES[_FILES[path].suffix], _FILES[path].read_bytes())
        elif path == "/view.json":
            t = float(parse_qs(url.query).get("t", ["nan"])[0])
            self._reply(
                "application/json", msgspec.json.encode(self.server.shown.view(t if math.isfinite(t) else None))
            )
        elif suffix in EXPORTS:
            media_type, write = EXPORTS[suffix]
            self._reply(media_type, write(self.server.shown.history()))
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _names_this_host(self) -> bool:
        """A web site that points its own name at this address must not get to read the tracks."""
        name = urlsplit(f"//{self.headers.get('Host', '')}").hostname or ""
        with contextlib.suppress(ValueError):
            return bool(ipaddress.ip_address(name))
        return name in self.server.host_names

    def _reply(self, media_type: str, body: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)
