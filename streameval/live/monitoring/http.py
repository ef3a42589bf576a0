"""The sidecar's HTTP routes. All of them only read."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from importlib import resources
from urllib.parse import parse_qsl

from streameval.errors import StreamevalError, shown, suggest
from streameval.live.monitor import Monitored
from streameval.live.monitoring import metrics, status, verdicts
from streameval.live.monitoring.metric_list import NOTE_CODE
from streameval.live.monitoring.web_server import (
    CLIENT_TIMEOUT,
    MAX_CONNECTIONS,
    Response,
    WebServer,
    error_response,
    json_response,
)
from streameval.setting_keys import parse_window

Query = Mapping[str, str]

_PAGE = {
    "/": ("index.html", "text/html"),
    "/page/status.css": ("status.css", "text/css"),
    "/page/status.js": ("status.js", "text/javascript"),
}


class _Busy(Exception):
    """The engine could not be had in time."""


class HttpServer:
    """Binds when it is made, and answers between `start` and `stop`."""

    def __init__(self, monitored: Monitored, listen: str) -> None:
        self._monitored = monitored
        self._waiting = threading.Semaphore(MAX_CONNECTIONS)
        self._turn = threading.Lock()
        self._routes: dict[str, tuple[Callable[[Query], object], tuple[str, ...]]] = {
            "/summary": (self._summary, ("window",)),
            "/status": (self._status, ("window", "search")),
            "/verdicts": (self._verdicts, verdicts.PARAMETERS),
        }
        self._server = WebServer(listen, self._answer)
        self._thread = threading.Thread(target=self._server.serve_forever, name="http", daemon=True)

    @property
    def address(self) -> str:
        """HOST:PORT, as bound."""
        host, port = map(str, self._server.server_address[:2])
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        if self._thread.is_alive():
            self._server.shutdown()
        self._server.server_close()

    def _answer(self, target: str, accept: str) -> Response:
        # The standard library reads a request as Latin-1, and curl sends names unescaped.
        path, _, query = target.encode("latin-1").decode(errors="replace").partition("?")
        try:
            if path == "/healthz":
                return Response(b"ok\n")
            if path == "/readyz":
                return self._ready()
            if path == "/metrics":
                return self._metrics(accept)
            if path in _PAGE:
                name, kind = _PAGE[path]
                body = (
                    resources.files("streameval.live.monitoring")
                    .joinpath("page", name)
                    .read_bytes()
                )
                return Response(body, f"{kind}; charset=utf-8")
            if path in self._routes:
                route, known = self._routes[path]
                return json_response(route(_parse_query(query, known)))
        except StreamevalError as error:
            return error_response(400, str(error))
        except _Busy:
            return error_response(503, "the sidecar is busy; try again")
        hint = suggest(path[:40], ["/", "/healthz", "/readyz", "/metrics", *self._routes])
        return error_response(404, f"there is no {shown(path)}; {hint}")

    @contextlib.contextmanager
    def _sidecar(self) -> Iterator[Monitored]:
        """Requests queue here, so that records never wait for more than one of them."""
        with contextlib.ExitStack() as held:
            if not self._waiting.acquire(blocking=False):
                raise _Busy
            held.callback(self._waiting.release)
            if not self._turn.acquire(timeout=CLIENT_TIMEOUT):
                raise _Busy
            held.callback(self._turn.release)
            with self._monitored.lock:
                yield self._monitored

    def _ready(self) -> Response:
        with self._sidecar() as sidecar:
            problems = sidecar.health().problems
        text = "".join(f"{line}\n" for line in problems or ("ready",))
        return Response(text.encode(errors="replace"), status=503 if problems else 200)

    def _metrics(self, accept: str) -> Response:
        with self._sidecar() as sidecar:
            scrape = metrics.take_scrape(sidecar.engine, sidecar.health())
        return Response(*metrics.exposition(metrics.all_series(scrape, time.time_ns()), accept))

    def _summary(self, query: Query) -> object:
        window = parse_window(query.get("window", "all"))
        with self._sidecar() as sidecar:
            evaluation, notes = sidecar.engine.evaluate(window), sidecar.health().notes
        summary = evaluation.summary()
        summary["warnings"] += notes
        summary["warning_codes"] += [NOTE_CODE] * len(notes)
        return summary

    def _status(self, query: Query) -> object:
        with self._sidecar() as sidecar:
            return status.status(
                sidecar.engine, sidecar.health(), query.get("window"), query.get("search", "")
            )

    def _verdicts(self, query: Query) -> object:
        with self._sidecar() as sidecar:
            return verdicts.verdict_page(sidecar.engine, query)


def _parse_query(text: str, known: tuple[str, ...]) -> Query:
    """A misspelt or repeated parameter is an error: ignoring it would answer another question."""
    query: dict[str, str] = {}
    for key, value in parse_qsl(text):
        if key not in known:
            raise StreamevalError(f"unknown parameter {shown(key)}; {suggest(key[:40], known)}")
        if key in query:
            raise StreamevalError(f"give {key} once")
        query[key] = value
    return query
