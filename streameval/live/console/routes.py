"""The console's routes. Each copies what it needs under the lock, and works on that outside it."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from functools import partial
from importlib import resources

from streameval.batch import StreamKey
from streameval.core.engine import Engine
from streameval.core.results.ledger import RowFilter
from streameval.core.results.views import AssetView
from streameval.core.spans import NO_SPANS
from streameval.errors import StreamevalError, shown, suggest
from streameval.live.console import editable_labels, review_queue, thinning, timeline
from streameval.live.console.close_up import close_up
from streameval.live.console.frozen_intervals import FrozenIntervals
from streameval.live.console.kept_frames import MAX_FRAMES, KeptFrames
from streameval.live.console.what_if import what_if
from streameval.live.inquiries import AssetsInquiry
from streameval.live.monitor import Monitored
from streameval.live.monitoring.status import Recording
from streameval.live.monitoring.verdicts import KINDS
from streameval.live.web import parameters
from streameval.live.web.exchange import HttpError, Query, Response
from streameval.live.web.turns import Turns
from streameval.names import skeleton
from streameval.records import Clock
from streameval.setting_keys import parse_window
from streameval.state.archive import Archive
from streameval.state.history import History
from streameval.times import FOREVER, NEVER, SECOND, format_time

MAX_CLASSES = 32  # of one answer to /frames
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_GONE = (
    "There is no such verdict now: a label or the settings have changed, or it is past the horizon."
)
_RANGE = ("from", "until")

# What answers a query, with a Response or content for JSON; and the parameters that it knows.
Route = tuple[Callable[[Query], object], Collection[str]]


def page_files() -> dict[str, Response]:
    """By path. They hold no data."""
    files = {}
    for file in resources.files(__package__).joinpath("page").iterdir():
        if kind := _TYPES.get(file.name.rpartition(".")[2]):
            path = "/" if kind == "text/html" else f"/page/{file.name}"
            files[path] = Response(file.read_bytes(), f"{kind}; charset=utf-8")
    return files


class ConsoleRoutes:
    def __init__(
        self,
        sidecar: Callable[[], AbstractContextManager[Monitored]],
        archive: Archive | None,
        history: History | None,
        recording: Recording | None,
    ) -> None:
        """`sidecar` waits for a turn with the engine."""
        self._sidecar, self._archive, self._recording = sidecar, archive, recording
        self._frozen = history and FrozenIntervals(history)
        self._unpacking = Turns()  # a queue apart for reading frames, so that no scrape waits

    def routes(self) -> dict[str, Route]:
        return {
            "/frames": (self._frames, ("asset", "model", "class", "points", *_RANGE)),
            "/timeline": (self._timeline, ("asset", "model", "first", "window", *_RANGE)),
            "/close-up": (self._close_up, ("asset", "model", "class", "stream", "kind", "at")),
            "/what-if": (self._what_if, ("asset", "model", "threshold", "frames", *_RANGE)),
            "/queue": (self._queue, review_queue.PARAMETERS),
            "/label": (self._label, ("asset", "type", "id", "class", "t")),
            "/assets": (self._assets, ("model",)),
        }

    def _frames(self, query: Query) -> object:
        start, end = parameters.time_range(query)
        points = parameters.whole_number(
            query, "points", thinning.DEFAULT_POINTS, 2, thinning.MAX_POINTS
        )
        with self._sidecar() as sidecar:
            streams = _kept_frames(sidecar.engine, self._archive, query)
        if len(streams) > MAX_CLASSES:
            raise StreamevalError(f"the model has more than {MAX_CLASSES} classes; give class")
        budget = MAX_FRAMES // len(streams)
        with self._unpacking.take():
            found = [thinning.series(kept, start, end, points, budget) for kept in streams]
        return {"asset": query["asset"], "model": query["model"], "streams": found}

    def _timeline(self, query: Query) -> object:
        name, given = parameters.required(query, "asset"), parameters.time_range(query)
        with self._sidecar() as sidecar:
            engine, recording = sidecar.engine, self._recording
            if name in engine.settings.live.assets and engine.asset_status(name) is None:
                asset = AssetView(name, 0, 0, NEVER, [], NO_SPANS, [], [])
            else:
                asset = _asset(engine, name)
            labels = list(engine.labels(name))
        window = query.get("window", "all" if recording else "24h")
        if recording and given == (NEVER, FOREVER) and "window" not in query:
            given = recording.between
        between = timeline.latest_range(asset, parse_window(window), *given)
        if self._frozen and any(s.known_from > max(s.start, between[0]) for s in asset.streams):
            with self._unpacking.take():
                asset = self._frozen.added_to(asset)
        only, first = query.get("model"), query.get("first")
        return (
            timeline.timeline(asset, engine.settings, between, only, first)
            | editable_labels.in_range(labels, asset, between)
            | {"window": window if given == (NEVER, FOREVER) else None}
            | ({} if asset.streams else {"clock": None})
        )

    def _close_up(self, query: Query) -> object:
        name, model = (parameters.required(query, key) for key in ("asset", "model"))
        at, kind = parameters.moment(query, "at"), parameters.one_of(query, "kind", KINDS)
        only = RowFilter(kind=kind, cls=query.get("class"))
        with self._sidecar() as sidecar:
            engine, archive = sidecar.engine, self._archive
            asset = _asset(engine, name)
            rows = list(engine.ledger(asset=name, model=model, between=(at, at + 1), only=only))
        for row in rows:
            if query.get("stream", row.stream_cls) == row.stream_cls:
                with self._unpacking.take():
                    return close_up(row, asset, partial(KeptFrames, archive, engine.settings))
        start, end = (format_time(at + side * 600 * SECOND) for side in (-1, 1))
        return {"verdict": None, "words": [_GONE], "from": start, "until": end}

    def _what_if(self, query: Query) -> object:
        keys: dict[str, float] = {}
        if "threshold" in query:
            keys["threshold"] = parameters.finite_number(query, "threshold")
        if "frames" in query:
            keys["frames"] = parameters.whole_number(query, "frames", 1, 1, 10**6)
        if not keys:
            raise StreamevalError("give threshold, frames or both")
        between = parameters.time_range(query)
        with self._sidecar() as sidecar:
            engine, streams = sidecar.engine, _kept_frames(sidecar.engine, self._archive, query)
            name = query["asset"]
            truth = [*engine.labels(name), Clock(name, engine.asset(name).clock)]
        if query["model"] in engine.settings.shadows:
            raise StreamevalError(f"{shown(query['model'])} is a shadow; name its model")
        with self._unpacking.take():
            return what_if(engine.settings, streams, truth, keys, between)

    def _queue(self, query: Query) -> object:
        with self._sidecar() as sidecar:
            return review_queue.queue(sidecar.engine, query, self._recording)

    def _label(self, query: Query) -> object:
        with self._sidecar() as sidecar:
            return editable_labels.standing(sidecar.engine, query)

    def _assets(self, query: Query) -> object:
        inquiry = AssetsInquiry(parameters.required(query, "model"))
        with self._sidecar() as sidecar:
            return inquiry.answer(sidecar.engine)


def _asset(engine: Engine, name: str) -> AssetView:
    try:
        return engine.asset(name)
    except KeyError:
        raise _unknown("asset", name, engine.assets()) from None


def _kept_frames(engine: Engine, archive: Archive | None, query: Query) -> list[KeptFrames]:
    """Of each class of the model on the asset, or of the one that is named."""
    name, model = (parameters.required(query, key) for key in ("asset", "model"))
    if (status := engine.asset_status(name)) is None:
        raise _unknown("asset", name, engine.assets())
    classes = [stream.cls for stream in status.streams if stream.model == model]
    if not classes:
        raise _unknown("model", model, [stream.model for stream in status.streams])
    if "class" in query and query["class"] not in classes:
        raise _unknown("class", query["class"], classes)
    return [
        KeptFrames(archive, engine.settings, StreamKey(name, model, cls))
        for cls in ([query["class"]] if "class" in query else classes)
    ]


def _unknown(what: str, name: str, known: list[str]) -> HttpError:
    near = {other for other in known if skeleton(other) == skeleton(name)} or set(known)
    hint = f"; {suggest(name[:40], near)}" if 0 < len(near) < 10 else ""
    return HttpError(404, f"there is no {what} {shown(name)}{hint}")
