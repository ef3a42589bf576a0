"""Which of a sidecar's `[sources]` blocks a message is for, by its topic or its address."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain, compress
from typing import TYPE_CHECKING, Any

from msgspec import structs

from streameval.live.door import Inlet, Message
from streameval.live.topics import Topic
from streameval.live.web.bodies import Form
from streameval.live.web.exchange import HttpError
from streameval.live.wire.decoding import Decoder

if TYPE_CHECKING:
    from streameval.live.blocks.live_block import Keeper, LiveBlock

_UNMATCHED = 10


class LiveBlocks:
    """All of a sidecar's blocks. The mapper is imported only if there is one."""

    def __init__(self, keeper: Callable[[], "Keeper"]) -> None:
        """`keeper` gives the sidecar, which need not be there before the first message."""
        self._keeper = keeper
        self._blocks: dict[str, LiveBlock] = {}
        self._unmatched: list[str] = []  # oldest first

    def read(self, sources: Mapping[str, Any]) -> dict[str, "LiveBlock"]:
        """Check the settings' tables. Blocks that are as they were stay the same objects."""
        blocks = {}
        for name, table in sources.items():
            from streameval.live.blocks.live_block import BlockHistory, LiveBlock
            from streameval.traces.source_block import read_block

            block, old = read_block(name, table), self._blocks.get(name)
            history = old.history if old else BlockHistory(name, self._keeper)
            is_same = old is not None and old.block == block
            blocks[name] = old if old and is_same else LiveBlock(block, self._keeper, history)
        return blocks

    def use(self, blocks: dict[str, "LiveBlock"]) -> None:
        self._blocks = blocks
        self._unmatched = [
            topic
            for topic in self._unmatched
            if all(block.names_in(topic) is None for block in blocks.values())
        ]

    def topics(self) -> list[Topic]:
        return [topic for block in self._blocks.values() for topic in block.topics]

    def names(self) -> Collection[str]:
        return self._blocks.keys()

    def message(self, name: str | None, body: bytes, form: Form) -> Message:
        """A posted body. With no name, it is CSV that has our own column names."""
        if name is None:
            from streameval.live.blocks.live_block import own_table

            return own_table(body)
        if (block := self._blocks.get(name)) is None:
            raise HttpError(404, "the source has just been removed")
        return block.posted(body, form)

    def status(self) -> list[dict[str, Any]]:
        """Each source's last message, counts and last refusal."""
        return [block.status() for block in self._blocks.values()]

    def unmatched(self) -> list[str]:
        """The last few topics whose messages fitted no block, and were no records of ours."""
        return self._unmatched

    def routed_inlet(self, inlet: Inlet) -> Inlet:
        # While the loop lets messages gather, their times of arrival would bunch.
        is_timed = any(each.block.arrival_time and each.topics for each in self._blocks.values())
        return _RoutedInlet(inlet, self, inlet.is_awaited or is_timed)

    def routed(self, messages: Sequence[Message]) -> list[Message]:
        """The same messages less the payloads that are for blocks, and then one for each block."""
        payloads, topics, arrivals = (
            list(chain.from_iterable(getattr(message, name) for message in messages))
            for name in ("payloads", "topics", "arrivals")
        )
        ours, mapped = set(topics), []
        distinct = list(ours)
        for block in self._blocks.values():
            names = {t: found for t in distinct if (found := block.names_in(t)) is not None}
            if names:
                ours -= names.keys()
                is_own = list(map(names.__contains__, topics))
                own, on, at = (list(compress(c, is_own)) for c in (payloads, topics, arrivals))
                mapped.append(block.published(own, on, list(map(names.__getitem__, on)), at))
        rest = []
        for message in messages:
            is_ours = list(map(ours.__contains__, message.topics))
            read = functools.partial(
                self._read_ours, message.read, list(compress(message.topics, is_ours))
            )
            left = list(compress(message.payloads, is_ours))
            rest.append(structs.replace(message, payloads=left, read=read))
        return rest + mapped

    def _read_ours(
        self,
        read: Callable[[Decoder, Sequence[bytes]], None],
        topics: Sequence[str],
        decoder: Decoder,
        payloads: Sequence[bytes],
    ) -> None:
        """Read payloads as our own records, and note the topics of those that are refused."""
        before = len(decoder.refusals)
        read(decoder, payloads)
        for refusal in decoder.refusals[before:][-_UNMATCHED:]:
            # A refusal has the start of its payload, or of one record in it.
            pairs = zip(payloads, topics, strict=False)
            found = (topic for payload, topic in pairs if payload and refusal.message in payload)
            if topic := next(found, "")[:256]:
                others = [other for other in self._unmatched if other != topic]
                self._unmatched = [*others, topic][-_UNMATCHED:]


class _RoutedInlet:
    """An inlet whose messages have topics. Blocks map their share before the lock is taken."""

    def __init__(self, inlet: Inlet, blocks: LiveBlocks, is_awaited: bool) -> None:
        self._inlet, self._blocks = inlet, blocks
        self.bell, self.is_awaited = inlet.bell, is_awaited

    def take(self, has_room: bool) -> list[Message]:
        messages = self._inlet.take(has_room)
        return messages and self._blocks.routed(messages)
