"""`label publish`: a labels file goes to a broker as it would go to a sidecar."""

import contextlib
from collections.abc import Iterable
from typing import Any

import msgpack

from streameval.errors import RecordError, StreamevalError
from streameval.live.door import Message, Receipt
from streameval.live.sending.retained import BrokerRecipients, Retained, is_outdated, topic_of
from streameval.live.sources.label_file import LabelFile
from streameval.live.sources.label_memory import LabelMemory, Loss, Rows
from streameval.parsing import parse_record
from streameval.records import Event, to_map
from streameval.settings import Settings
from streameval.traces.inputs import Inputs


class _BrokerMemory(LabelMemory):
    """The rows as they were last published, whatever `label amend` has made of them since."""

    def __init__(self, broker: BrokerRecipients, name: str, is_confirmed: bool) -> None:
        super().__init__(None)
        self._is_confirmed = is_confirmed
        self.size = 2**63  # unknown, so any change waits until the file is known to be whole
        rows: list[Any] = []
        for _, origin in broker.retained(None).values():
            if origin.get("file") == name:
                with contextlib.suppress(RecordError):
                    rows.append(parse_record(origin.get("row")))
        self.remember(rows)

    def note(self, changes: Iterable[tuple[str, Rows]], size: int, loss: Loss | None) -> None:
        # New rows wait too: the broker could not remember how many labels there were before them.
        if loss is not None and not self._is_confirmed:
            raise StreamevalError(
                f"this would retract {loss[0]:,} of the file's {loss[1]:,} labels, so nothing was "
                "published. If that is right, give --confirm"
            )
        super().note(changes, size, loss)


def publish_file(
    inputs: Inputs, settings: Settings, broker: BrokerRecipients, name: str, *, confirm: bool
) -> tuple[list[Event], LabelFile]:
    """Returns what was published, and the file, which says what was held back."""
    rows: list[Any] = []

    def put(message: Message) -> None:
        rows.extend(map(parse_record, msgpack.unpackb(message.payloads[0])))
        if message.reply is not None:
            message.reply(Receipt())

    memory = _BrokerMemory(broker, name, confirm)
    file = LabelFile(inputs, settings, put, memory, name=inputs.paths[0])
    file.deliver_once()
    retained = broker.retained(None)
    labels = [
        Retained(row, {"file": name, "row": to_map(row)})
        for row in rows
        if not is_outdated(row, retained.get(topic_of(row)))
    ]
    return broker.publish(labels) if labels else [], file
