"""What an inference loop calls."""

import atexit
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, Self, SupportsFloat, SupportsIndex

from streameval.client.connection import KeyFile, load_keys
from streameval.client.outbox import Outbox
from streameval.client.packing import wire_name, wire_record, wire_score, wire_time
from streameval.errors import StreamevalError, shown
from streameval.times import MAX_TIME, NO_TIME, SECOND, UNITS

Time = SupportsFloat | datetime | str
Name = str | SupportsIndex | None

_MAX_SECONDS = MAX_TIME / SECOND
_RESERVE = 10_000  # records other than frames still fit when frames have filled the buffer
_open_producers: set["Producer"] = set()
_copies: dict[str, "Producer"] = {}  # unpickled in this process, by the token of their original
_starting = threading.Lock()  # held while an outbox is made after a fork or for a copy


class Producer:
    """Sends records to a sidecar from a thread of its own. Any thread may call it.

    Only the constructor raises, and only `flush` and `close` wait. A record that is unusable, or
    for which the buffer has no room, is counted in `dropped` and logged.

    Times are numbers of `unit`s since the epoch, datetimes with a time zone, numpy datetime64
    (UTC) or RFC 3339 text. `asset`, `model` and `cls` stand wherever a call leaves them out.
    A classifier names its `classes`, and the `healthy_class` that is no fault.
    `buffer` is the number of records held while the sidecar is away. For CURVE, `server_key` is
    the sidecar's public key file and `key` this device's secret one. With `acknowledged=False`,
    the endpoint is a sidecar's `--bind` socket, and what is in transit when it stops is lost.
    """

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        asset: Name = None,
        model: Name = None,
        cls: Name = None,
        unit: Literal["s", "ms", "us", "ns"] = "s",
        acknowledged: bool = True,
        buffer: int = 1_000_000,
        name: str | None = None,
        server_key: KeyFile | None = None,
        key: KeyFile | None = None,
        classes: Iterable[str | SupportsIndex] = (),
        healthy_class: Name = None,
    ) -> None:
        if unit not in UNITS:
            raise StreamevalError(f"unit = {shown(unit)}; use one of: s, ms, us, ns")
        if buffer < 1:
            raise StreamevalError(f"buffer = {shown(buffer)}; it must hold at least one record")
        stream = wire_record("frame", 1, {"asset": asset, "model": model, "class": cls})
        self._asset, self._model, self._cls = map(stream.get, ("asset", "model", "class"))
        self._unit, self._in_seconds = UNITS[unit], unit == "s"
        self._healthy = None if healthy_class is None else wire_name(healthy_class, "healthy_class")
        names = [classes] if isinstance(classes, str) else classes
        self._classes = tuple(dict.fromkeys(wire_name(name, "classes") for name in names))
        self._others = frozenset[str]()  # classes that were predicted, though not declared
        self._outbox_arguments = (
            endpoint or f"tcp://127.0.0.1:{5556 if acknowledged else 5555}",
            load_keys(server_key, key),
            wire_name(name or socket.gethostname(), "name"),
            acknowledged,
            buffer,
        )
        self._token = uuid.uuid4().hex
        self._start()

    def _start(self) -> None:
        self._outbox = Outbox(*self._outbox_arguments)
        self._inherited: Outbox | None = None
        self._forked = self._closed = self._undelivered = False
        _open_producers.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the same settings, and a connection, a buffer and counts of its own."""
        state = {k: v for k, v in vars(self).items() if k not in ("_outbox", "_inherited")}
        return _copy, (type(self), state)

    def frame(
        self,
        t: Time,
        score: SupportsFloat | None,
        *,
        asset: Name = None,
        model: Name = None,
        cls: Name = None,
        received: Time | None = None,
        emitted: Time | None = None,
    ) -> None:
        """One inference result. `t` is the end of its data window; None is no reading."""
        try:
            outbox = self._outbox
            if len(outbox.queue) >= outbox.room and not self._has_room(0):
                return
            stream = (
                self._asset if asset is None else asset,
                self._model if model is None else model,
                self._cls if cls is None else cls,
            )
            self._outbox.queue.append(
                (
                    stream,
                    self._time(t, "t"),
                    score if type(score) is float else wire_score(score),
                    NO_TIME if received is None else self._time(received, "received"),
                    NO_TIME if emitted is None else self._time(emitted, "emitted"),
                )
            )
        except Exception as error:
            self._outbox.refuse(error)

    def predicted(self, t: Time, cls: Name, **keys: Any) -> None:
        """The class that a classifier names: a frame of 1 for it, and of 0 for its other `classes`.

        None is no reading. `keys` are those of `frame`.
        """
        try:
            named = None if cls is None else wire_name(cls, "class")
            if not self._classes or self._healthy is None:
                raise StreamevalError("to send predictions, give `classes` and `healthy_class`")
            if named is not None and named not in self._classes:
                self._others |= {named}
            known = (*self._classes, *sorted(self._others))
            scores = {each: None if named is None else float(each == named) for each in known}
            self.class_scores(t, scores, **keys)
        except Exception as error:
            self._outbox.refuse(error)

    def class_scores(
        self,
        t: Time,
        scores: Mapping[Any, SupportsFloat | None] | Iterable[SupportsFloat],
        **keys: Any,
    ) -> None:
        """A frame for each class but the healthy one: by name, or in the order of `classes`.

        `keys` are those of `frame`.
        """
        try:
            pairs = (
                scores.items()
                if hasattr(scores, "items")
                else zip(self._classes, scores, strict=True)
            )
            for cls, score in [(wire_name(cls, "class"), score) for cls, score in pairs]:
                if cls != self._healthy:
                    self.frame(t, score, cls=cls, **keys)
        except Exception as error:
            self._outbox.refuse(error)

    def alarm(
        self,
        t: Time | None = None,
        end: Time | None = None,
        *,
        asset: Name = None,
        model: Name = None,
        cls: Name = None,
        emitted: Time | None = None,
        open: bool = False,
        id: Name = None,
        rev: int = 0,
        retracted: bool = False,
    ) -> None:
        """An alarm that the device has already confirmed."""
        span = {"t": t, "end": end, "open": open, "id": id, "rev": rev, "retracted": retracted}
        self._add("alarm", asset=asset, model=model, cls=cls, emitted=emitted, **span)

    def heartbeat(
        self, t: Time | None = None, *, asset: Name = None, model: Name = None, cls: Name = None
    ) -> None:
        """A model that sends only alarms is running at `t`; by default, now."""
        self._add("heartbeat", t=self._or_now(t), asset=asset, model=model, cls=cls)

    def fault(
        self,
        t: Time | None = None,
        end: Time | None = None,
        *,
        asset: Name = None,
        cls: Name = None,
        open: bool = False,
        id: Name = None,
        rev: int = 0,
        retracted: bool = False,
    ) -> None:
        """Ground truth with its onset at `t`. To amend it, send it again under the same `id`."""
        span = {"t": t, "end": end, "open": open, "id": id, "rev": rev, "retracted": retracted}
        self._add("fault", asset=asset, cls=cls, **span)

    def exclude(
        self,
        t: Time | None = None,
        end: Time | None = None,
        *,
        asset: Name = None,
        reason: str | None = None,
        open: bool = False,
        id: Name = None,
        rev: int = 0,
        retracted: bool = False,
    ) -> None:
        """Time that is not scored, such as maintenance. `asset="*"` means every asset."""
        span = {"t": t, "end": end, "open": open, "id": id, "rev": rev, "retracted": retracted}
        self._add("exclude", asset=asset, reason=reason, **span)

    def review(
        self,
        t: Time | None = None,
        end: Time | None = None,
        *,
        verdict: str | None = None,
        asset: Name = None,
        cls: Name = None,
        by: str | None = None,
        note: str | None = None,
        sampled: bool = False,
        id: Name = None,
        rev: int = 0,
        retracted: bool = False,
    ) -> None:
        """What an operator found of an alarm's time: `real`, `nuisance` or `unsure`."""
        span = {"t": t, "end": end, "id": id, "rev": rev, "retracted": retracted}
        found = {"verdict": verdict, "by": by, "note": note, "sampled": sampled}
        self._add("review", asset=asset, cls=cls, **span, **found)

    def labelled(self, t: Time, *, asset: Name = None) -> None:
        """The asset's labels are complete before `t`. `asset="*"` means every asset."""
        self._add("labelled", t=t, asset=asset)

    def regime(self, t: Time, name: Name, *, asset: Name = None) -> None:
        """The asset's operating regime from `t` on."""
        self._add("regime", t=t, name=name, asset=asset)

    def operating_point(
        self,
        t: Time | None = None,
        *,
        threshold: SupportsFloat | None = None,
        clear_threshold: SupportsFloat | None = None,
        frames: SupportsIndex | None = None,
        clear_frames: SupportsIndex | None = None,
        asset: Name = None,
        model: Name = None,
        cls: Name = None,
        id: Name = None,
        rev: int = 0,
        retracted: bool = False,
    ) -> None:
        """The device confirms alarms by these keys from `t` on; by default, from now.

        It holds for every class, unless this call or the producer names one.
        """
        self._add(
            "operating_point",
            t=t if retracted else self._or_now(t),
            threshold=threshold,
            clear_threshold=clear_threshold,
            frames=frames,
            clear_frames=clear_frames,
            asset=asset,
            model=model,
            cls=cls,
            id=id,
            rev=rev,
            retracted=retracted,
        )

    def retire(self, t: Time | None = None, *, asset: Name = None, model: Name = None) -> None:
        """The model was taken off the asset on purpose at `t`; by default, now."""
        self._add("retire", t=self._or_now(t), asset=asset, model=model)

    def flush(self, timeout: float | None = 5.0) -> bool:
        """Wait until all that is buffered now is delivered. False if time ran out first."""
        if self._closed:
            return not self._undelivered
        return self._forked or self._outbox.flush(timeout)

    def close(self, timeout: float | None = 5.0) -> None:
        """Flush and stop. What is still buffered after `timeout` counts as dropped."""
        was_closed, self._closed = self._closed, True
        _open_producers.discard(self)
        if not was_closed and not self._forked:
            self._undelivered = not self._outbox.close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def delivered(self) -> int:
        """Records that the sidecar has acknowledged; unacknowledged, those handed to ZeroMQ."""
        return self._outbox.delivered

    @property
    def buffered(self) -> int:
        """Records that wait to be delivered."""
        return 0 if self._forked else self._outbox.buffered

    @property
    def dropped(self) -> int:
        """Records that were unusable, found the buffer full, or were undelivered at `close`."""
        return self._outbox.overflowed + self._outbox.unusable

    @property
    def rejected(self) -> int:
        """Delivered records that the sidecar refused."""
        return self._outbox.rejected

    @property
    def last_error(self) -> str | None:
        """Why a record was last dropped, rejected or kept waiting."""
        return self._outbox.last_error

    def _time(self, value: Any, key: str) -> int:
        if self._in_seconds and isinstance(value, float) and abs(value) < _MAX_SECONDS:
            return round(float(value) * 1e6) * 1000  # as `parse_time` rounds, in a third the time
        return wire_time(value, self._unit, key)

    def _or_now(self, t: Time | None) -> Time:
        return time.time_ns() // 1000 * 1000 / self._unit if t is None else t

    def _add(self, kind: str, **keys: Any) -> None:
        try:
            defaults = {"asset": self._asset, "model": self._model, "cls": self._cls}
            keys = {key: defaults.get(key) if each is None else each for key, each in keys.items()}
            keys["class"] = keys.pop("cls", None)
            record = wire_record(kind, self._unit, keys)
            if self._has_room(_RESERVE):
                self._outbox.queue.append(record)
        except Exception as error:
            self._outbox.refuse(error)

    def _has_room(self, reserve: int) -> bool:
        if self._closed:
            self._outbox.refuse(StreamevalError("the producer is closed"))
            return False
        if self._forked:
            with _starting:
                if self._forked:
                    # The parent's sockets must be neither used nor closed here, so keep them.
                    self._inherited, self._outbox = self._outbox, Outbox(*self._outbox_arguments)
                    self._forked = False
        if len(self._outbox.queue) < self._outbox.room + reserve:
            return True
        self._outbox.overflowed += 1
        return False


def _copy(kind: type[Producer], state: dict[str, Any]) -> Producer:
    """One copy a process: a pool unpickles for every task, and each copy would keep a thread."""
    with _starting:
        copy = _copies.get(state["_token"])
        if copy is None or copy._closed:
            copy = kind.__new__(kind)
            vars(copy).update(state)
            copy._start()
            _copies[copy._token] = copy
        return copy


def _after_fork() -> None:
    global _starting
    _starting = threading.Lock()  # a thread of the parent may have held it
    # Threads do not survive a fork. A child that sends starts its own, under a new boot id.
    for producer in _open_producers:
        producer._forked, producer._outbox.room = True, 0


@atexit.register
def _close_all() -> None:
    for producer in list(_open_producers):
        producer.close(timeout=2)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
