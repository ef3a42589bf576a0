"""streameval inspect"""

import json
from collections.abc import Collection, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from streameval.cli.flags import AsJson, TraceArgument, refuse_flags
from streameval.cli.remarks import remark
from streameval.cli.settings_options import SettingsOptions
from streameval.cli.trace_options import TraceOptions
from streameval.errors import StreamevalError, first_few, plural
from streameval.times import SECOND, format_duration, format_time
from streameval.traces.wording import printable

if TYPE_CHECKING:
    from streameval.replay.inspection import FileContents, Inspection, StreamContents

_LISTED_NAMES = 8
_LISTED_STREAMS = 20
_FACTS = ("format", "compression", "encoding", "columns", "not used", "times", "zone")


def run(
    *traces: TraceArgument,
    as_json: AsJson = False,
    topic: str | None = None,
    source: str | None = None,
    files: TraceOptions | None = None,
    options: SettingsOptions | None = None,
) -> int:
    """Show how files, or sample messages, are understood, without evaluating them.

    Args:
        traces: Files, folders, globs or URIs; - for standard input; or a sidecar's state folder.
        as_json: Print JSON, with every asset and stream.
        topic: The files are messages. Show what a sidecar would make of them on this topic.
        source: The same for bodies posted to /sources/NAME.
    """
    from streameval.replay.inspection import inspect

    refuse_flags(traces, run)
    settings = (options or SettingsOptions()).load()
    if topic is not None or source is not None:
        from streameval.cli.inspect_messages import show_messages

        if files not in (None, TraceOptions()):
            raise StreamevalError("a sidecar reads messages by its [sources] blocks, and no flag")
        return show_messages(traces, settings, topic, source, as_json)
    inputs = (files or TraceOptions()).inputs(traces)
    if not inputs.paths:
        raise StreamevalError("name a file to inspect")
    found = inspect(inputs, settings, progress=True)
    if as_json:
        print(json.dumps(_as_json(found), indent=2))
    else:
        print("\n".join(map(printable, _lines(found))))
    errors = [file.error for file in found.files if file.error]
    remark("note", found.notes)
    remark("streameval", errors)
    return 2 if errors else 0


def _lines(found: "Inspection") -> Iterator[str]:
    for file in found.files:
        yield file.source.name
        yield from (f"  {topic:<12}{text}" for topic, text in _rows(file) if text)
        yield ""
    if found.streams:
        gaps = sum(stream.gaps for stream in found.streams)
        counts = f"Gaps: {gaps:,}. Duplicate frames: {found.duplicates:,}."
        yield f"Streams: {len(found.streams):,}. {counts}"
        yield from _stream_table(found.streams)
        yield ""
    yield from _overlap(found)


def _rows(file: "FileContents") -> Iterator[tuple[str, str]]:
    yield from ((topic, file.facts.get(topic, "")) for topic in _FACTS)
    if file.error:
        yield "error", "it cannot be read; see below"
        return
    counts = (plural(n, kind) for kind, n in file.records.items())
    yield "records", ", ".join(counts) or "none of its own"
    if file.first is not None and file.last is not None:
        length = format_duration(file.last - file.first)
        yield "time range", f"{format_time(file.first)} to {format_time(file.last)} ({length})"
    yield "assets", _some(file.assets)
    yield "models", _some(file.models)


def _stream_table(streams: "list[StreamContents]") -> Iterator[str]:
    from rich.cells import cell_len

    # In a long list, the streams with gaps are those to look at.
    shown = sorted(streams, key=lambda stream: not stream.gaps)[:_LISTED_STREAMS]
    rows = [("asset", "model", "class", "from", "until", "period", "gaps", "covered")]
    for s in sorted(shown, key=lambda stream: stream.stream):
        span = format_time(s.first // SECOND * SECOND), format_time(s.until // SECOND * SECOND)
        if s.period is None:
            rows.append((*s.stream, *span, "-", "-", "assumed"))
        else:
            share = f"{s.covered / max(s.until - s.first, 1):.1%}"
            rows.append((*s.stream, *span, format_duration(s.period), f"{s.gaps:,}", share))
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (text + " " * (w - cell_len(text)) for text, w in zip(row, widths, strict=True))
        yield f"  {'  '.join(cells)}".rstrip()
    if len(streams) > len(shown):
        yield f"  and {len(streams) - len(shown):,} more; --json lists them all"


def _overlap(found: "Inspection") -> Iterator[str]:
    overlap = found.overlap
    faults = overlap.during + overlap.outside + overlap.elsewhere
    if not faults:
        yield "No faults were read. Give them with --faults, or as a label column."
    elif not found.streams:
        yield f"Faults: {faults:,}. No frames or alarms were read to set them against."
    else:
        verdict = "overlap" if overlap.during else "do not overlap"
        yield f"Labels and frames {verdict}. Faults: {faults:,}."
        yield f"  {overlap.during:,} while their asset has data"
        if overlap.outside:
            yield f"  {overlap.outside:,} at times when it has none; check the zones and units"
        if overlap.elsewhere:
            names = _some(overlap.assets_without_streams)
            yield f"  {overlap.elsewhere:,} on assets with no data: {names}"
        if overlap.assets_without_faults:
            yield f"  Assets with no faults: {_some(overlap.assets_without_faults)}"


def _some(names: Collection[str]) -> str:
    return first_few(sorted(names), _LISTED_NAMES)


def _as_json(found: "Inspection") -> dict[str, Any]:
    files = [
        {
            "file": file.source.name,
            **{topic.replace(" ", "_"): file.facts.get(topic) or None for topic in _FACTS},
            "records": dict(file.records),
            "first": None if file.first is None else format_time(file.first),
            "last": None if file.last is None else format_time(file.last),
            "assets": sorted(file.assets),
            "models": sorted(file.models),
            "error": file.error,
        }
        for file in found.files
    ]
    streams = [
        {
            **dict(zip(("asset", "model", "class"), s.stream, strict=True)),
            "first": format_time(s.first),
            "until": format_time(s.until),
            "period": None if s.period is None else s.period / SECOND,
            "gaps": s.gaps,
            "covered": s.covered / SECOND,
        }
        for s in found.streams
    ]
    return {
        "files": files,
        "streams": streams,
        "duplicates": found.duplicates,
        "faults": asdict(found.overlap),
        "notes": found.notes,
    }
