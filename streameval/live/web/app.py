"""The sidecar's routes, as a WSGI app that any threaded server can run."""

import contextlib
import logging
import time
from collections.abc import Iterator
from wsgiref.types import StartResponse, WSGIEnvironment

from streameval import __version__
from streameval.core.spans import ALL_TIME
from streameval.errors import StreamevalError, shown, suggest
from streameval.live.console.routes import ConsoleRoutes, Route, page_files
from streameval.live.monitor import Monitored
from streameval.live.monitoring import metrics, status, verdicts
from streameval.live.monitoring.counters import Counters
from streameval.live.monitoring.exposition import Exposition
from streameval.live.monitoring.metric_list import NOTE_CODE
from streameval.live.monitoring.scrape import take_scrape
from streameval.live.web.exchange import (
    POLICY,
    HttpError,
    Query,
    Request,
    Response,
    error_response,
    json_response,
)
from streameval.live.web.tokens import Tokens
from streameval.live.web.turns import Turns
from streameval.live.web.writing import Writer
from streameval.setting_keys import parse_window
from streameval.state.archive import Archive
from streameval.state.history import History

log = logging.getLogger(__name__)

_PROBES = ("/healthz", "/readyz")  # they need no token
# A page in a frame could be tricked into writing with the token that it holds.
_UNFRAMED = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
}


class WebApp:
    def __init__(
        self,
        monitored: Monitored,
        tokens: Tokens | None = None,
        writer: Writer | None = None,
        *,
        archive: Archive | None = None,
        history: History | None = None,
        recording: status.Recording | None = None,
        counters: Counters | None = None,
        turns: Turns | None = None,
    ) -> None:
        """Tokens that allow writing need a `writer`. With a `recording`, it is no live sidecar."""
        self._monitored, self._tokens, self._writer = monitored, tokens or Tokens(), writer
        self._recording, self._between = recording, recording.between if recording else ALL_TIME
        self._counters, self._exposition = counters or Counters(), Exposition()
        self._turns, self._page = turns or Turns(), page_files()
        self._routes: dict[str, Route] = {
            "/summary": (self._summary, ("window",)),
            "/status": (self._status, ("window", "search")),
            "/verdicts": (self._verdicts, verdicts.PARAMETERS),
            "/sources": (self._sources, ()),
            "/about": (self._about, ()),
            **ConsoleRoutes(self._sidecar, archive, history, recording).routes(),
        }

    def __call__(self, environ: WSGIEnvironment, start: StartResponse) -> list[bytes]:
        request = Request(environ)
        try:
            response = self._answer(request)
        except HttpError as error:
            response = error_response(error.status, str(error)).with_headers(error.headers)
        except StreamevalError as error:
            response = error_response(400, str(error))
        except Exception:
            log.exception("could not answer %s", shown(request.path))
            response = error_response(500, "the sidecar failed to answer; its log has the cause")
        if response.status == 503:
            response = response.with_headers({"Retry-After": "5"})
        if self._tokens.allows_writing:
            response = response.with_headers(_UNFRAMED)
        return response(environ, start)

    def _answer(self, request: Request) -> Response:
        path = request.path
        if self._tokens.allows_writing and (path == "/records" or path.startswith("/sources/")):
            return self._write(request)
        if request.method not in ("GET", "HEAD"):
            hint = "HTTP is read-only; to write over it, start `serve` with --token-file"
            if self._tokens.allows_writing:
                hint = "this route only reads; POST to /records or /sources/NAME"
            raise HttpError(405, hint, {"Allow": "GET, HEAD"})
        if path in self._page:
            return self._page[path]
        if path in _PROBES:
            return self._ready() if path == "/readyz" else Response(b"ok\n")
        if path != "/metrics" and path not in self._routes:
            hint = suggest(path[:40], ["/", "/metrics", *_PROBES, *self._routes])
            raise HttpError(404, f"there is no {shown(path)}; {hint}")
        if not self._tokens.may_read(request.header("Authorization")):
            raise _unauthorized("reading needs a token of --read-token-file")
        if path == "/metrics":
            return self._metrics(request.header("Accept"))
        route, known = self._routes[path]
        content = route(self._with_present_names(request.query(known)))
        return content if isinstance(content, Response) else json_response(content)

    def _with_present_names(self, query: Query) -> Query:
        """Whoever names an asset as it was called before means the asset as it is called now."""
        aliases = self._monitored.engine.settings.aliases  # settings never change, so no lock
        named = {key: query[key] for key in ("asset", "search") if key in query}
        return {**query, **{key: aliases.get(name, name) for key, name in named.items()}}

    def _write(self, request: Request) -> Response:
        if request.method != "POST":
            raise HttpError(405, "this route only takes POST", {"Allow": "POST"})
        if not self._tokens.may_write(request.header("Authorization")):
            raise _unauthorized("writing needs a token of --token-file")
        if request.is_from_other_origin:
            raise HttpError(403, "a page of another origin may not write")
        assert self._writer is not None
        source = None if request.path == "/records" else request.path.removeprefix("/sources/")
        return self._writer.post(request, source)

    @contextlib.contextmanager
    def _sidecar(self, *, is_quick: bool = False) -> Iterator[Monitored]:
        """Requests queue here, so that records never wait for more than one of them."""
        with self._turns.take(is_quick=is_quick), self._monitored.lock:
            yield self._monitored

    def _ready(self) -> Response:
        with self._sidecar(is_quick=True) as sidecar:
            problems = sidecar.health().problems
        text = "".join(f"{line}\n" for line in problems or ("ready",))
        return Response(text.encode(errors="replace"), status=503 if problems else 200)

    def _metrics(self, accept: str) -> Response:
        with self._turns.scraping():
            with self._sidecar() as sidecar:
                scrape = take_scrape(sidecar.engine, sidecar.health())
            series = metrics.all_series(scrape, time.time_ns(), self._counters)
            self._counters.save()
            return Response(*self._exposition.of(series, accept))

    def _summary(self, query: Query) -> object:
        default = self._recording.window if self._recording else "all"
        window = parse_window(query.get("window", default))
        with self._sidecar() as sidecar:
            evaluation = sidecar.engine.evaluate(window, between=self._between)
            notes = sidecar.health().notes
        summary = evaluation.summary()
        summary["warnings"] += notes
        summary["warning_codes"] += [NOTE_CODE] * len(notes)
        return summary

    def _status(self, query: Query) -> object:
        window, search = query.get("window"), query.get("search", "")
        with self._sidecar() as sidecar:
            return status.status(sidecar.engine, sidecar.health(), window, search, self._recording)

    def _verdicts(self, query: Query) -> Response:
        with self._sidecar() as sidecar:
            page = verdicts.verdict_page(sidecar.engine, query, self._between)
        return page.response()

    def _sources(self, _: Query) -> object:
        if self._writer is None:
            return {"sources": [], "unmatched": []}
        blocks = self._writer.blocks
        with self._sidecar():
            return {"sources": blocks.status(), "unmatched": blocks.unmatched()}

    def _about(self, _: Query) -> object:
        """What every view of the console needs to know."""
        blocks = self._writer and self._writer.blocks
        with self._sidecar() as sidecar:
            return {
                "version": __version__,
                "live": self._recording is None,
                "writing": self._tokens.allows_writing,
                "sources": bool(blocks and (blocks.names() or blocks.unmatched())),
                "models": sorted(sidecar.engine.roster()),
                "problems": sidecar.health().problems,
            }


def _unauthorized(need: str) -> HttpError:
    message = f"{need}, as `Authorization: Bearer TOKEN`"
    return HttpError(401, message, {"WWW-Authenticate": 'Bearer realm="streameval"'})
