"""Where `streameval label` sends ground truth, and asks for the records that stand."""

import socket
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import msgpack
import zmq
from msgspec import structs

from streameval.client.connection import Connection, CurveKeys
from streameval.errors import StreamevalError, shown
from streameval.live.inquiries import LabelsInquiry
from streameval.parsing import parse_record
from streameval.records import (
    AMENDABLE_LABELS,
    EVERY_ASSET,
    Amendable,
    Event,
    Labelled,
    Retire,
    asset_of,
    identity,
    to_map,
    type_of,
)

T = TypeVar("T")


class Recipients(ABC):
    """Those who get labels. One that fails is noted in `failed`, and then left out."""

    _WHY_UNKNOWN = (
        "If it was stored past the `horizon`, only the journal has it: replace it with `label add` "
        "or `label exclude` and the same --id, or take it back with `label retract --force`"
    )

    def __init__(self) -> None:
        self.failed: dict[str, str] = {}
        self.watched = True  # false if none of them judges the asset last asked about
        self.models: set[str] = set()  # that they know on that asset

    def standing(self, asset: str, kind: str, name: str) -> Amendable | None:
        """The highest revision that any of them holds. It may be a retraction."""
        if kind not in AMENDABLE_LABELS:
            raise StreamevalError(f"--type {shown(kind)}; use {', '.join(AMENDABLE_LABELS)}")
        return self._standing(asset, kind, name)

    def find(self, asset: str, name: str, kind: str | None) -> Amendable:
        kinds = [kind] if kind else AMENDABLE_LABELS
        found = [label for each in kinds if (label := self.standing(asset, each, name))]
        found = [label for label in found if not label.retracted] or found[:1]
        if len(found) > 1:
            types = " and ".join(type_of(label).name for label in found)
            raise StreamevalError(f"labels of type {types} have id {shown(name)}; give --type")
        if not found:
            unheard = f"\n{self.failure()}" if self.failed else ""
            hint = self._WHY_UNKNOWN
            raise StreamevalError(
                f"asset {shown(asset)} has no label {shown(name)}. {hint}{unheard}"
            )
        return found[0]

    def failure(self) -> StreamevalError:
        return StreamevalError("\n".join(f"{at}: {why}" for at, why in self.failed.items()))

    @abstractmethod
    def _standing(self, asset: str, kind: str, name: str) -> Amendable | None: ...

    @abstractmethod
    def labels(self, inquiry: LabelsInquiry) -> list[Event]:
        """The highest revision of each, retractions included."""

    @abstractmethod
    def assets_of(self, model: str) -> list[str]: ...

    @abstractmethod
    def send(self, records: Sequence[Event]) -> list[Event]:
        """Returns them as they were stored; nothing if nobody stored them."""

    @abstractmethod
    def outcome(self) -> str:
        """Who has what was sent, in words."""


class SidecarRecipients(Recipients):
    """Sidecars that all get each label, at their acknowledged sockets."""

    def __init__(self, endpoints: Sequence[str], keys: CurveKeys | None, timeout: float) -> None:
        super().__init__()
        self._endpoints = list(dict.fromkeys(endpoints))
        self._keys, self._timeout = keys, timeout
        self._interrupted = threading.Event()

    def _standing(self, asset: str, kind: str, name: str) -> Amendable | None:
        replies = self._ask_all("standing", {"type": kind, "asset": asset, "id": name})
        self.watched = asset == EVERY_ASSET or any(r.get("watched", True) for r in replies)
        found = [parse_record(reply["standing"]) for reply in replies if reply["standing"]]
        labels = [record for record in found if isinstance(record, Amendable)]
        return max(labels, key=lambda label: label.rev, default=None)

    def labels(self, inquiry: LabelsInquiry) -> list[Event]:
        replies = self._ask_all("labels", structs.asdict(inquiry))
        found: list[Any] = [parse_record(raw) for reply in replies for raw in reply["labels"]]
        latest: dict[Hashable, Event] = {}
        for label in sorted(found, key=lambda label: getattr(label, "rev", label.t)):
            latest[label.asset if isinstance(label, Labelled) else identity(label)] = label
        return list(latest.values())

    def assets_of(self, model: str) -> list[str]:
        replies = self._ask_all("assets", {"model": model})
        return sorted({asset for reply in replies for asset in reply["assets"]})

    def send(self, records: Sequence[Event]) -> list[Event]:
        return list(records) if self._each(lambda link: self._store(link, records)) else []

    def outcome(self) -> str:
        return f"stored by {len(self._endpoints) - len(self.failed)} of {len(self._endpoints)}"

    def confirm(self) -> list[tuple[str, int]]:
        """Let held retractions through. Returns each sidecar's number, once they are stored."""
        return self._each(lambda link: (link.endpoint, self._confirm(link)))

    def _confirm(self, link: Connection) -> int:
        deadline, count = time.monotonic() + self._timeout, None
        while time.monotonic() < deadline:
            # Only once: what vanishes from the file meanwhile was not confirmed.
            reply = self._inquire(link, "guard", {"confirm": count is None})
            count = reply["waiting"] if count is None else count
            if reply["waiting"] == 0:
                return int(count)
            time.sleep(0.1)
        raise StreamevalError(
            f"nothing is retracted yet: {reply['problem'] or 'it is still reading its labels file'}"
        )

    def _ask_all(self, ask: str, keys: dict[str, Any]) -> list[dict[str, Any]]:
        replies = self._each(lambda link: self._inquire(link, ask, keys))
        if not replies:
            raise self.failure()
        self.models = {model for reply in replies for model in reply.get("models", ())}
        return replies

    def _each(self, work: Callable[[Connection], T]) -> list[T]:
        def visit(endpoint: str) -> list[T]:
            try:
                link = Connection(endpoint, zmq.DEALER, self._keys)
                try:
                    return [work(link)]
                finally:
                    link.close()
            except StreamevalError as error:
                self.failed[endpoint] = str(error)
                return []

        with ThreadPoolExecutor(32) as pool:
            try:
                visits = pool.map(visit, [at for at in self._endpoints if at not in self.failed])
                return [result for results in visits for result in results]
            except BaseException:  # or Ctrl-C would wait for every sidecar's timeout
                self._interrupted.set()
                raise

    def _inquire(self, link: Connection, ask: str, keys: dict[str, Any]) -> dict[str, Any]:
        reply = self._request(link, {"ask": ask}, keys)
        if "error" in reply and ask == "standing" and keys["type"] not in ("fault", "exclude"):
            return {"standing": None}  # 0.1.0 knows no other type, so it holds none
        if "error" in reply:
            raise StreamevalError(f"it did not understand the question: {reply['error']}")
        return reply

    def _store(self, link: Connection, records: Sequence[Event]) -> None:
        header = {"producer": f"label@{socket.gethostname()}", "boot": uuid.uuid4().hex, "seq": 1}
        reply = self._request(link, header, list(map(to_map, records)))
        if "error" in reply:
            raise StreamevalError(f"not stored: {reply['error']}")
        if reply.get("rejected"):
            raise StreamevalError(f"rejected: {'; '.join(reply.get('errors', ()))}")
        if left_out := [record for record in records if not self._counts(link, record)]:
            some = f" on {', '.join(shown(asset_of(r)) for r in left_out)}" * (len(records) > 1)
            also = ", or a higher revision came meanwhile" * isinstance(left_out[0], Amendable)
            raise StreamevalError(
                f"stored, but not in the live figures{some}: "
                f"it is past the sidecar's `horizon`{also}"
            )

    def _counts(self, link: Connection, record: Event) -> bool:
        """Whether a record that the sidecar has stored is in its live figures."""
        keys = {"type": "exclude", "asset": asset_of(record), "id": "?"}
        if isinstance(record, Amendable) and record.id is not None:
            keys |= {"type": type_of(record).name, "id": record.id}
            now = self._inquire(link, "standing", keys)["standing"]
            # The sidecar may know the asset by an alias.
            return now is not None and parse_record(now | {"asset": keys["asset"]}) == record
        if isinstance(record, Retire):
            limit = self._inquire(link, "standing", keys).get("revisable_from")
            return limit is None or record.t >= limit
        return True

    def _request(self, link: Connection, header: object, payload: object) -> dict[str, Any]:
        deadline, sent = time.monotonic() + self._timeout, False
        while time.monotonic() < deadline and not self._interrupted.is_set():
            sent = link.up and (sent or link.send(msgpack.packb(header), msgpack.packb(payload)))
            link.wait(0.05)
            for reply in link.replies():
                return dict(msgpack.unpackb(reply))
        raise StreamevalError(f"{link.problem} (labels go to a sidecar's --bind-acked socket)")


def revised(standing: Amendable, **changes: Any) -> Amendable:
    """`standing` with the changes, as its next revision; itself if they change nothing."""
    changed = structs.replace(standing, **changes)
    return standing if changed == standing else structs.replace(changed, rev=standing.rev + 1)
