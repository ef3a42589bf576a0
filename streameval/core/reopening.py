"""Gives frozen streams their intervals and alarm records back, so that they are judged anew."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from streameval.batch import Ints
from streameval.core.assets.arrears import Group
from streameval.core.assets.asset import Asset
from streameval.core.assets.intake import Intake
from streameval.core.assets.stream import Stream
from streameval.core.frames.past import Tables, TrackKey
from streameval.core.frames.track import Track
from streameval.core.memoirs import track_key
from streameval.errors import RecordError
from streameval.records import Alarm, Record, StreamKey, renamed_stream, type_of
from streameval.times import FOREVER, NEVER


def frozen_streams(intake: Intake, groups: Iterable[Group]) -> Iterator[tuple[Asset, Stream]]:
    for name, model in groups:
        asset, family = intake.assets[name], intake.context.with_shadows(model)
        for stream in asset.streams.values():
            if stream.model in family and stream.frozen_before > NEVER:
                yield asset, stream


def has_folded_records(asset: Asset, stream: Stream) -> bool:
    records = asset.signals.alarms.get((stream.model, stream.cls))
    return records is not None and records.has_folded


def reopen(
    intake: Intake,
    groups: Collection[Group],
    tables: Mapping[TrackKey, Tables],
    whole: Collection[str],
    records: Iterable[Record],
) -> None:
    """History has `tables`, and all intervals and alarm `records` of the `whole` assets.

    A stream of which it lacks anything stays frozen.
    """
    arrears, shadows = intake.context.arrears, intake.context.settings.shadows
    folded: set[StreamKey] = set()
    for asset, stream in list(frozen_streams(intake, groups)):
        track, has_folded = stream.track, has_folded_records(asset, stream)
        old = None if track is None else tables.get(track_key(asset, track))
        has_forgotten = track is not None and track.kept_from > NEVER
        if asset.name not in whole or (has_forgotten and old is None):
            continue
        if track is not None and old is not None:
            track.set_tables(*with_forgotten(track, old, track.tables()))
            track.kept_from = NEVER
            intake.context.bank.touch(track)
        if has_folded:
            asset.signals.alarms[stream.model, stream.cls].unfold()
            folded.add(StreamKey(asset.name, shadows.get(stream.model, stream.model), stream.cls))
        stream.thaw()
        intake.touched.add(asset.name)
        union = asset.unions.get(stream.model)
        if union is not None and all(each.frozen_before == NEVER for each in union.members):
            union.thaw()
        if all(each.frozen_before == NEVER for each in asset.streams.values()):
            asset.frozen_before = NEVER
    arrears.to_reopen -= set(groups)
    arrears.outdated -= {group for group in groups if not any(frozen_streams(intake, [group]))}
    _take_again(intake, records, folded)


def with_forgotten(track: Track, stored: Tables, kept: Sequence[Ints]) -> list[Ints]:
    """The track's cover and alarms, behind the `stored` rows that it has forgotten."""
    return [
        np.concatenate((old[(old[:, 1] <= track.kept_from) & (old[:, 0] < first)], rows))
        for old, rows in zip(stored[:2], kept, strict=False)
        for first in [rows[:, 0].min(initial=FOREVER)]
    ]


def _take_again(intake: Intake, records: Iterable[Record], folded: set[StreamKey]) -> None:
    """Take folded alarm records back and, after a changed limit, all that it may have refused.

    They come in their order of arrival, so that the same revision stands as before.
    """
    arrears, assets = intake.context.arrears, intake.assets.values()
    # With any stream still frozen, a label from past the horizon would be taken but not count.
    is_open = all(s.frozen_before == NEVER for asset in assets for s in asset.streams.values())
    takes_all, arrears.retakes_labels = arrears.retakes_labels and is_open, False
    if takes_all:
        intake.past_horizon = intake.rejected["too_many_labels"] = 0
    add_again(
        intake,
        (
            record
            for record in records
            if (isinstance(record, Alarm) and (takes_all or _present(intake, record) in folded))
            or (takes_all and type_of(record).is_label)
        ),
    )


def _present(intake: Intake, alarm: Alarm) -> StreamKey:
    return renamed_stream(alarm.stream, intake.context.settings.aliases)


def add_again(intake: Intake, records: Iterable[Record]) -> None:
    """Take records that were counted when they came, with no horizon."""
    counts = intake.records.copy(), intake.late, intake.past_horizon
    intake.context.arrears.is_reopening = True
    try:
        for record in records:
            try:
                intake.add(record)
            except RecordError as error:
                intake.rejected[error.reason] += error.reason == "too_many_labels"
    finally:
        intake.context.arrears.is_reopening = False
        intake.records, intake.late, intake.past_horizon = counts
        intake.rejected = +intake.rejected
