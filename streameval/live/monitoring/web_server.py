"""A small read-only HTTP server whose threads and memory no client can make grow."""

import contextlib
import gzip
import json
import logging
import socket
import socketserver
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any, BinaryIO, NamedTuple

from streameval.errors import StreamevalError, shown

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 32
MAX_REQUEST_BYTES = 32 * 1024
CLIENT_TIMEOUT = 10.0
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'",
    "Vary": "Accept, Accept-Encoding",
    "X-Content-Type-Options": "nosniff",
}


class Response(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: int = 200


Answer = Callable[[str, str], Response]  # from a request's target and its Accept header


def json_response(content: object, status: int = 200) -> Response:
    text = json.dumps(content, ensure_ascii=False, allow_nan=False)
    return Response(f"{text}\n".encode(errors="replace"), "application/json", status)


def error_response(status: int, message: str) -> Response:
    return json_response({"error": message}, status)


def parse_listen(listen: str) -> tuple[str, int]:
    """HOST:PORT or [IPv6]:PORT. With no host it is loopback; the host `*` is every interface."""
    host, _, port = listen.removeprefix("http://").rpartition(":")
    port = "0" if port == "*" else port
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535):
        raise StreamevalError(f"--listen {shown(listen)}: write HOST:PORT, such as 127.0.0.1:9464")
    return {"": "127.0.0.1", "*": "0.0.0.0"}.get(host, host.strip("[]")), int(port)


class WebServer(socketserver.ThreadingTCPServer):
    """One thread and one request for each connection."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, listen: str, answer: Answer) -> None:
        self.answer = answer
        self._open: dict[Any, None] = {}  # connections, oldest first
        self._open_lock = threading.Lock()
        host, port = parse_listen(listen)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except (OSError, TypeError) as error:  # TypeError: a host that cannot be encoded
            cause = getattr(error, "strerror", None) or error
            raise StreamevalError(f"cannot listen on {listen}: {cause}; change --listen") from None

    def process_request(self, request: Any, client_address: Any) -> None:
        # Refusing the newcomer instead would let stalled clients lock out probes and scrapes.
        with self._open_lock:
            self._open[request] = None
            self._hang_up(keep=MAX_CONNECTIONS)
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        with self._open_lock:
            self._open.pop(request, None)
        super().shutdown_request(request)

    def server_close(self) -> None:
        super().server_close()
        with self._open_lock:
            self._hang_up(keep=0)

    def _hang_up(self, keep: int) -> None:
        while len(self._open) > keep:
            oldest = next(iter(self._open))
            del self._open[oldest]
            with contextlib.suppress(OSError):
                oldest.shutdown(socket.SHUT_RDWR)


class _BoundedReader:
    """The standard library alone would hold 6 MB of headers for each connection."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._left = file, MAX_REQUEST_BYTES
        self.close = file.close

    def readline(self, size: int) -> bytes:
        line = self._file.readline(min(size, self._left))
        self._left -= len(line)
        if not self._left:
            raise OverflowError
        return line


class _Handler(BaseHTTPRequestHandler):
    server: WebServer
    timeout = CLIENT_TIMEOUT
    default_request_version = "HTTP/1.0"  # so that a malformed request gets a status line too

    def handle(self) -> None:
        self.rfile = _BoundedReader(self.rfile)  # type: ignore[arg-type,assignment]
        self.requestline = self.request_version = self.command = ""
        with contextlib.suppress(OSError):  # the client has gone
            try:
                self.handle_one_request()
            except OverflowError:
                self.send_error(431, f"the request is longer than {MAX_REQUEST_BYTES} bytes")

    def do_GET(self) -> None:
        try:
            response = self.server.answer(self.path, self.headers.get("Accept", ""))
        except Exception:
            log.exception("could not answer %s", shown(self.path))
            response = error_response(500, "the sidecar failed to answer; its log has the cause")
        body, headers = response.body, {}
        if len(body) > 1024 and "gzip" in self.headers.get("Accept-Encoding", ""):
            body, headers = gzip.compress(body, compresslevel=1), {"Content-Encoding": "gzip"}
        self._send(response._replace(body=body), headers)

    do_HEAD = do_GET

    def do_POST(self) -> None:
        message = "HTTP is read-only; send records over ZeroMQ or MQTT"
        self._send(error_response(405, message), {"Allow": "GET, HEAD"})

    do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_POST

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        self._send(error_response(code, (message or "bad request")[:200]), {})

    def _send(self, response: Response, headers: dict[str, str]) -> None:
        self.send_response_only(response.status)
        content = {"Content-Type": response.content_type, "Content-Length": str(len(response.body))}
        for name, value in (content | _HEADERS | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body)

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each scrape would bury the sidecar's own log."""
