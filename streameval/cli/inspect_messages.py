"""streameval inspect --topic and --source: sample messages, through a sidecar's own blocks."""

import json
import math
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from streameval.batch import STAMPS, FrameBatch
from streameval.cli.remarks import remark
from streameval.core.engine import Engine
from streameval.errors import StreamevalError, shown, suggest
from streameval.live.blocks.routing import LiveBlocks
from streameval.live.door import Message, Receipt
from streameval.live.web.bodies import MAX_BODY, Form, split_body
from streameval.live.wire.decoding import Decoder
from streameval.records import Record, to_map
from streameval.settings import Settings
from streameval.state.applier import Applier
from streameval.state.entries import Entry, Refusal
from streameval.state.future import without_future
from streameval.times import NO_TIME, format_time
from streameval.traces.formats.decoders import is_msgpack, json_kind
from streameval.traces.options import NAME_KEYS, TIME_KEYS
from streameval.traces.wording import printable

_LISTED = 20


class _DryRun:
    """Stands in for a sidecar: it takes messages through the door, and evaluates nothing."""

    def __init__(self, settings: Settings) -> None:
        self.applier = Applier(Engine(settings, live=True))
        self.records: list[dict[str, Any]] = []
        self.refusals: list[Refusal] = []

    def keep(self, key: str, value: bytes | None) -> None:
        """Nothing has to outlast this command."""

    def submit(self, message: Message) -> None:
        decoder, max_future = Decoder(lambda _: None), self.applier.engine.settings.live.max_future
        decoder.scans = False  # it would have to be compiled first
        message.read(decoder, message.payloads)
        for item in decoder.finish():
            kept, refusal = without_future(item, Entry(time.time_ns()), max_future)
            self.refusals += [refusal] if refusal else []
            self.records += [] if kept is None else _as_maps(kept)
        if message.tell is not None:
            message.tell(Receipt())


def show_messages(
    paths: Sequence[str], settings: Settings, topic: str | None, source: str | None, as_json: bool
) -> int:
    if topic is not None and source is not None:
        raise StreamevalError("a message is published or posted; give --topic or --source")
    if not paths:
        raise StreamevalError("name a file that holds a sample message, or - for standard input")
    run = _DryRun(settings)
    blocks = LiveBlocks(lambda: run)
    blocks.use(blocks.read(settings.sources))
    if source is not None and source not in blocks.names():
        hint = suggest(source, blocks.names()) if settings.sources else "give --config"
        raise StreamevalError(f"there is no source {shown(source)}; {hint}")
    for body in map(_sample, paths):
        if topic is None:
            run.submit(blocks.message(source, body, _form(body)))
            continue
        for payload in split_body(body, _form(body)):
            given = Message([payload], topics=[topic], arrivals=[time.time_ns()])
            for message in blocks.routed([given]):
                run.submit(message)
    used = [each for each in blocks.status() if each["messages"]]
    found: dict[str, Any] = {
        "sources": [each["name"] for each in used],
        "records": run.records,
        "skipped": sum(each["skipped"] for each in used),
        "repeated": sum(each["repeated"] for each in used),
        "rejected": sum(refusal.count for refusal in run.refusals),
        "errors": [refusal.text for refusal in run.refusals],
        "notes": [f"[sources.{each['name']}] {note}" for each in used for note in each["notes"]],
    }
    print(json.dumps(found, indent=2) if as_json else "\n".join(map(printable, _lines(found))))
    remark("note", found["notes"])
    remark("streameval", found["errors"])
    return 2 if run.refusals else 0


def _sample(path: str) -> bytes:
    with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
        body = file.read(MAX_BODY + 1)
    if len(body) > MAX_BODY:
        raise StreamevalError(f"{path}: a message has at most {MAX_BODY // 2**20} MiB")
    return body


def _form(body: bytes) -> Form:
    """What its sender would name in Content-Type."""
    if is_msgpack(body[:16]):
        return "msgpack"
    head = body[: 2**16].decode("utf-8-sig", "replace").strip()
    if "\n" not in head and "\r" not in head:
        return "json"
    return "jsonl" if (kind := json_kind(head)) == "jsonl" else "json" if kind else "csv"


def _lines(found: dict[str, Any]) -> Iterator[str]:
    names = " and ".join(f"[sources.{name}]" for name in found["sources"])
    how = f"Read by {names}" if names else "No block has this topic, so it is read as our records"
    counts = (
        f" {key.title()}: {found[key]:,}."
        for key in ("skipped", "repeated", "rejected")
        if found[key]
    )
    yield f"{how}. Records: {len(found['records']):,}.{''.join(counts)}"
    yield from (json.dumps(record, ensure_ascii=False) for record in found["records"][:_LISTED])
    if len(found["records"]) > _LISTED:
        yield f"and {len(found['records']) - _LISTED:,} more; --json lists them all"


def _as_maps(record: Record) -> list[dict[str, Any]]:
    """As they could be sent, with times that a person can read."""
    if isinstance(record, FrameBatch):
        columns = {key: column.tolist() for key, column in record.columns().items()}
        maps = [
            {"type": "frame"}
            | dict(zip(NAME_KEYS, record.streams[stream], strict=True))
            | {key: columns[key][row] for key in ("t", "score", *STAMPS) if key in columns}
            for row, stream in enumerate(record.row_index().tolist())
        ]
    else:
        maps = [{key: value for key, value in to_map(record).items() if key != "unit"}]
    return [{key: _readable(key, value) for key, value in each.items()} for each in maps]


def _readable(key: str, value: Any) -> Any:
    if key in TIME_KEYS:
        return None if value == NO_TIME else format_time(value)
    if key == "score" and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
