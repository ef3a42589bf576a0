"""One `[sources]` block on a sidecar: it maps messages, and counts what became of them.

Mapping takes no lock. What it made goes through the door as a message, whose `read` adds the
records and changes what the block remembers, so that both are stored in one entry.
"""

import hashlib
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, Protocol

from streameval.errors import RecordError
from streameval.live.blocks.kept_keys import KeptKeys
from streameval.live.blocks.live_pairing import LivePairing
from streameval.live.blocks.payloads import payload_start, payload_text, payload_values
from streameval.live.blocks.recent_bodies import RecentBodies
from streameval.live.door import Message, Receipt
from streameval.live.topics import OWN_TOPICS, Topic
from streameval.live.web.bodies import Form, split_body
from streameval.live.wire.decoding import Decoder
from streameval.state.applier import Applier
from streameval.state.entries import format_wall
from streameval.state.future import may_lie_ahead
from streameval.traces.mapped import Mapped, Refused
from streameval.traces.message_mapper import MessageMapper
from streameval.traces.message_rows import Arrivals, map_messages
from streameval.traces.source_block import SourceBlock

_NOTES = 20  # the most that a block logs and shows
_TOPICS = 2**14  # the most topics whose matches a block remembers
_COUNTS = ("messages", "accepted", "rejected", "skipped", "repeated")
_MOST_VALUES = 1_500_000  # in all the lines of a body, as in one JSON message

log = logging.getLogger("streameval")


class Keeper(Protocol):
    """What a block needs of its sidecar."""

    applier: Applier

    def keep(self, key: str, value: bytes | None) -> None: ...


class BlockHistory:
    """What a block has met. It outlasts a change of the block."""

    def __init__(self, name: str, keeper: Callable[[], Keeper]) -> None:
        self._name, self._keeper = name, keeper
        self._kept: Mapping[str, bytes] | None = None
        self.counts = dict.fromkeys(_COUNTS, 0)
        self.last: tuple[int, str | None, bytes] | None = None  # its time, topic and start
        self.last_refusal: tuple[int, str] | None = None
        self.bodies = RecentBodies(KeptKeys({}, lambda key, value: None, name, "bodies"))

    def recall(self) -> None:
        """Load what the sidecar keeps for it, at first and if that was replaced. Hold the lock."""
        if (kept := self._keeper().applier.memory.kept) is not self._kept:
            self._kept, own = kept, partial(KeptKeys, kept, self._keeper().keep, self._name)
            self.bodies, self.pairing = RecentBodies(own("bodies")), LivePairing(own("transitions"))


class LiveBlock:
    def __init__(
        self, block: SourceBlock, keeper: Callable[[], Keeper], history: BlockHistory
    ) -> None:
        self.name, self.history, self._keeper = block.name, history, keeper
        self.topics = [Topic(each, f"sources.{block.name}.topics:") for each in block.topics]
        self._known_names = lru_cache(_TOPICS)(self._names)
        self.mapper = MessageMapper(block)
        self.block, self._notes = block, dict[str, None]()

    def names_in(self, topic: str) -> dict[str, str] | None:
        """None if the block is not for that topic."""
        return (self._known_names if len(topic) < 256 else self._names)(topic)

    def _names(self, topic: str) -> dict[str, str] | None:
        for each in self.topics:
            is_ours = each.starts_wild and topic.startswith(OWN_TOPICS)
            if not is_ours and (names := each.keys(topic)) is not None:
                return names
        return None

    def published(
        self,
        payloads: Sequence[bytes],
        topics: Sequence[str],
        names: Sequence[Mapping[str, str]],
        times: Sequence[int],
    ) -> Message:
        """Each payload has its topic, the names in that, and its time of arrival."""
        mapped = map_messages(self.mapper, Arrivals(payload_values(payloads), times, names, topics))
        return Message(
            payloads,
            lambda decoder, _: self.add(mapped, decoder, payloads),
            tell=lambda receipt: self.count(
                receipt, mapped, len(payloads), topics[-1], payloads[-1]
            ),
        )

    def posted(self, body: bytes, form: Form) -> Message:
        """From any thread. A body that the source has had before is dropped."""
        whole = hashlib.blake2b(body, digest_size=12)
        # A body of which some was refused may be sent again once the block is mended.
        partly = whole.copy()
        partly.update(repr(self.block).encode())
        digests = whole.hexdigest(), partly.hexdigest()
        mapping = partial(self._map_body, body, form, time.time_ns())
        is_known = any(digest in self.history.bodies for digest in digests)
        post = _Post(self, body, digests, mapping, None if is_known else mapping())
        return Message([body], post.read, tell=post.tell)

    def _map_body(self, body: bytes, form: Form, now: int) -> Mapped:
        if form == "csv":
            return self.mapper.table(body, now)
        parts = split_body(body, form)
        if form == "jsonl" and sum(map(body.count, (b",", b"[", b"{"))) > _MOST_VALUES:
            text = f"the body has more than {_MOST_VALUES:,} values; send it in parts"
            return Mapped(refused=[Refused("batch_too_long", text)])
        arrivals = Arrivals(payload_values(parts), [now] * len(parts), [{}] * len(parts))
        return map_messages(self.mapper, arrivals)

    def add(self, mapped: Mapped, decoder: Decoder, payloads: Sequence[bytes]) -> None:
        """Hand the records to the decoder, with the spans that its transitions change."""
        _add_records(mapped, f"[sources.{self.name}] ", decoder, payloads)
        if not mapped.transitions:
            return
        self.history.recall()
        now, settings = time.time_ns(), self._keeper().applier.engine.settings
        timely = []
        for record, is_start in mapped.transitions:
            row: Any = record
            if (record.t or 0) > now + may_lie_ahead(row, settings.live.max_future):
                decoder.add_record(row)  # the door refuses it, so it must not be remembered
            else:
                timely.append((record, is_start))
        for change in self.history.pairing.add(timely, now, settings.aliases):
            if isinstance(change, RecordError):
                decoder.refuse(change, b"")
            else:
                decoder.add_record(change)

    def count(
        self, receipt: Receipt, mapped: Mapped, messages: int, topic: str | None, last: bytes
    ) -> None:
        if mapped.transitions:  # a sender counts its rows, whatever spans they changed
            refused = receipt.rejected - sum(each.count for each in mapped.refused)
            receipt.accepted = max(0, len(mapped.transitions) - refused)
        history, now = self.history, time.time_ns()
        more = messages, receipt.accepted, receipt.rejected, mapped.left_out, receipt.is_repeat
        for name, count in zip(_COUNTS, more, strict=True):
            history.counts[name] += count
        history.last = now, topic, payload_start(last)
        if receipt.refusals:
            text = receipt.refusals[-1].text.removeprefix(f"[sources.{self.name}] ")
            history.last_refusal = now, text
        for note in mapped.notes:
            if note not in self._notes and len(self._notes) < _NOTES:
                self._notes[note] = None
                log.info("[sources.%s] %s", self.name, note)

    def status(self) -> dict[str, Any]:
        at, topic, payload = self.history.last or (None, None, None)
        refused_at, refusal = self.history.last_refusal or (None, None)
        return {
            "name": self.name,
            "type": self.block.type,
            "topics": [topic.pattern for topic in self.topics],
            **self.history.counts,
            "last_at": at and format_wall(at),
            "last_topic": topic,
            "last_message": None if payload is None else payload_text(payload),
            "last_refusal": refusal,
            "last_refusal_at": refused_at and format_wall(refused_at),
            "notes": [*self._notes, *(self.mapper.unmet() if at else ())],
        }


def own_table(body: bytes) -> Message:
    """CSV that was posted to no block, and so has the usual names of columns."""
    mapped = MessageMapper(SourceBlock("")).table(body, time.time_ns())
    return Message([body], partial(_add_records, mapped, ""))


def _add_records(mapped: Mapped, place: str, decoder: Decoder, payloads: Sequence[bytes]) -> None:
    for refused in mapped.refused:
        payload = payloads[min(refused.number, len(payloads) - 1)]
        decoder.refuse(RecordError(refused.reason, place + refused.text), payload, refused.count)
    for record in mapped.records:
        decoder.add_record(record)


class _Post:
    """One body on its way through the door, where it may turn out to be a repeat."""

    def __init__(
        self,
        block: LiveBlock,
        body: bytes,
        digests: tuple[str, str],
        mapping: Callable[[], Mapped],
        mapped: Mapped | None,
    ) -> None:
        self._block, self._body, self._digests = block, body, digests
        self._mapping, self._mapped, self._is_repeat = mapping, mapped, False

    def read(self, decoder: Decoder, payloads: Sequence[bytes]) -> None:
        history = self._block.history
        history.recall()
        if known := [digest for digest in self._digests if digest in history.bodies]:
            self._is_repeat, self._mapped = True, Mapped()
            history.bodies.add(known[0])
            return
        mapped = self._mapped = self._mapped or self._mapping()
        if not mapped.may_recur and (mapped.records or mapped.transitions):
            history.bodies.add(self._digests[bool(mapped.refused)])
        self._block.add(mapped, decoder, payloads)

    def tell(self, receipt: Receipt) -> None:
        assert self._mapped is not None
        receipt.is_repeat = self._is_repeat
        self._block.count(receipt, self._mapped, 1, None, self._body)
        if receipt.rejected and not receipt.accepted:  # as when a clock was wrong
            for digest in self._digests:
                self._block.history.bodies.discard(digest)
