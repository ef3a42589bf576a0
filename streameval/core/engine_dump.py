"""An engine's state as msgpack. Users store this, so every later release has to read it.

Records are in their wire form, tables are little-endian int64 rows, and the state of the
kernels is stored by field name. Whatever can be worked out again is left out. An asset is a map
or, if that is large, its msgpack in zlib, so that only one is in memory at a time.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgpack
import msgspec

from streameval.core.array_bytes import table_from, to_bytes
from streameval.core.assets import operating_points
from streameval.core.assets.arrears import Arrears
from streameval.core.assets.asset import Asset
from streameval.core.assets.intake import Intake
from streameval.core.assets.revisions import Labels, Revisions
from streameval.core.assets.stream_dump import dump_stream, load_stream
from streameval.core.frames.past import Tables, TrackKey
from streameval.errors import StreamevalError
from streameval.parsing import parse_record
from streameval.records import AMENDABLE_LABELS, StreamKey, to_map

FORMAT = 1
TRACK_KINDS = ("frames", "heartbeats", "mixed")
_TABLES = ("cover", "alarms", "jumps")
_LARGE = 4096  # bytes of an asset


def dump(intake: Intake, evicted: int, *, tables: bool) -> bytes:
    """Of a refreshed engine."""
    context, bank = intake.context, intake.context.bank
    state = {
        "format": FORMAT,
        "settings": context.settings.judging(),
        "counts": {
            "records": dict(intake.records),
            "rejected": dict(intake.rejected),
            "late": intake.late,
            "past_horizon": intake.past_horizon,
            "labels": intake.labels,
            "evicted": evicted,
        },
        "changes": {model: changes.tolist() for model, changes in context.changes.items()},
        "streams": sorted(intake.streams),
        "arrears": msgspec.to_builtins(context.arrears, order="sorted"),
        **bank.dump(),
        "samples": intake.samples.dump(),
        "every_asset": _dump_labels(context.every_asset),
        "assets": {name: closed(_dump_asset(a, tables)) for name, a in intake.assets.items()},
    }
    return bytes(msgpack.packb(state))


def closed(asset: dict[str, Any]) -> dict[str, Any] | bytes:
    packed = msgpack.packb(asset)
    return zlib.compress(packed, 1) if len(packed) > _LARGE else asset


def opened(asset: dict[str, Any] | bytes) -> dict[str, Any]:
    return dict(msgpack.unpackb(zlib.decompress(asset))) if isinstance(asset, bytes) else asset


def restore(
    data: bytes, intake: Intake, refresh: Callable[[], object], tables: Mapping[TrackKey, Tables]
) -> int:
    """Fill the intake of a new engine. Returns the count of evicted intervals."""
    try:
        state = msgpack.unpackb(data)
        if state["format"] != FORMAT:
            raise StreamevalError(
                f"the checkpoint has format {state['format']}, and this release reads {FORMAT}"
            )
        if state["settings"] != intake.context.settings.judging():
            raise StreamevalError("the checkpoint was made with other settings")
        _restore_input(state, intake, tables)
        refresh()
        for name, stored in _assets_of(state):
            asset = intake.assets[name]  # new settings may have ended some of its streams
            for model, cls, each in stored["streams"]:
                if stream := asset.streams.get((model, cls)):
                    load_stream(stream, each)
            for model, each in stored.get("unions", {}).items():
                if model in asset.unions:
                    load_stream(asset.unions[model], each)
            for union in intake.assets[name].unions.values():
                union.catch_up()
        return int(state["counts"]["evicted"])
    except StreamevalError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, zlib.error) as error:
        raise StreamevalError(f"the checkpoint is damaged: {error!r}") from None


def _assets_of(state: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    return ((name, opened(stored)) for name, stored in state["assets"].items())


def _put_back(tables: Mapping[TrackKey, Tables], name: str, stored: dict[str, Any]) -> None:
    for kind in TRACK_KINDS:
        for model, cls, track in stored[kind]:
            rows = tables.get((kind, StreamKey(name, model, cls)), ())
            track.update(zip(_TABLES, map(to_bytes, rows), strict=False))


def _restore_input(
    state: dict[str, Any], intake: Intake, tables: Mapping[TrackKey, Tables]
) -> None:
    context, bank, counts = intake.context, intake.context.bank, state["counts"]
    intake.records.update(counts["records"])
    intake.rejected.update(counts["rejected"])
    intake.late, intake.past_horizon = counts["late"], counts["past_horizon"]
    intake.labels, intake.streams = counts["labels"], {StreamKey(*key) for key in state["streams"]}
    for model, changes in state["changes"].items():
        context.changes_of(model)[:] = changes
    context.arrears = msgspec.convert(state.get("arrears", {}), Arrears)
    bank.load(state)
    intake.samples.load(state.get("samples", []))
    _restore_labels(state["every_asset"], context.every_asset)
    for name, stored in _assets_of(state):
        asset = intake.assets[name] = Asset(name, context)
        _put_back(tables, name, stored)
        _restore_asset(stored, asset)
        asset.labels.pack()
        for (model, cls), track in asset.signals.frames.items():
            if model not in context.settings.shadows:
                intake.feeds[StreamKey(name, model, cls)] = track.feed
                for each, schedule in operating_points.schedules(asset, model, cls=cls):
                    each.schedule = schedule
    intake.touched.update(intake.assets)
    bank.finish_loading()


def _dump_records(revisions: Revisions[Any]) -> list[dict[str, Any]]:
    return [to_map(record) for record in revisions.records()]


def _parsed(records: Iterable[object]) -> list[Any]:
    return [parse_record(raw) for raw in records]


def _dump_labels(labels: Labels) -> dict[str | None, Any]:
    shelves = {AMENDABLE_LABELS[n].shelf: _dump_records(r) for n, r in labels.by_type.items()}
    return shelves | {"mark": labels.mark}


def _restore_labels(stored: dict[str | None, Any], labels: Labels) -> None:
    labels.mark = stored["mark"]
    for name, revisions in labels.by_type.items():
        for label in _parsed(stored.get(AMENDABLE_LABELS[name].shelf, ())):
            revisions.put(label)


def _dump_asset(asset: Asset, tables: bool) -> dict[str, Any]:
    signals, left_out = asset.signals, {} if tables else dict.fromkeys(_TABLES, b"")
    return {
        "labels": _dump_labels(asset.labels),
        "regimes": list(asset.regimes.items()),
        "clock": asset.clock_record,
        "idle_clock": asset.idle_clock,
        "frozen_before": asset.frozen_before,
        "retires": signals.retires,
        **{
            kind: [[*key, track.dump() | left_out] for key, track in getattr(signals, kind).items()]
            for kind in TRACK_KINDS
        },
        "alarms": [
            [*key, _dump_records(records.revisions), records.has_folded, records.latest_start]
            for key, records in signals.alarms.items()
        ],
        "folded_ids": [[*key, to_bytes(each.folded_ids)] for key, each in signals.alarms.items()],
        "streams": [[*key, dump_stream(stream)] for key, stream in asset.streams.items()],
        "unions": {model: dump_stream(union) for model, union in asset.unions.items()},
    }


def _restore_asset(stored: dict[str, Any], asset: Asset) -> None:
    signals, bank = asset.signals, asset.context.bank
    _restore_labels(stored["labels"], asset.labels)
    asset.regimes, signals.retires = dict(stored["regimes"]), stored["retires"]
    asset.clock_record, asset.frozen_before = stored["clock"], stored["frozen_before"]
    if idle := stored.get("idle_clock"):
        asset.idle_clock = int(idle[0]), int(idle[1])
    for kind in TRACK_KINDS:
        for model, cls, each in stored[kind]:
            confirm = asset.context.settings.confirm(StreamKey(asset.name, model, cls))
            getattr(signals, kind)[model, cls] = bank.load_track(each, asset.name, confirm)
    for model, cls, alarms, has_folded, latest_start in stored["alarms"]:
        records = signals.alarm_records(model, cls)
        for alarm in _parsed(alarms):
            records.put(alarm)
        records.has_folded, records.latest_start = has_folded, latest_start
    for model, cls, digests in stored.get("folded_ids", ()):
        signals.alarms[model, cls].folded_ids = table_from(digests, 1).ravel()
