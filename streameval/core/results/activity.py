"""What an asset is doing now, as far as alerts need to know it. It takes no labels."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from streameval.core import matching as m
from streameval.core.assets.asset import Asset
from streameval.core.assets.stream import Stream
from streameval.core.frames.confirmation import END, START
from streameval.core.frames.samples import NO_SAMPLES, SLOT, Samples, SlotScores
from streameval.core.spans import clipped, union
from streameval.core.symptoms import LOOKBACK, RECENT, Conduct, symptoms
from streameval.records import StreamKey
from streameval.times import SECOND

LATELY = 600 * SECOND


class Activity(Struct, frozen=True):
    stopped: bool  # it is in an exclusion, or its streams cannot yet have come back from one
    mark: int  # as in rule 4: may be NEVER or FOREVER
    last_fault: int | None  # the latest onset
    last_alarms: dict[str, int]  # by model: the latest start
    recent_alarms: dict[str, int]  # by model: those that began within LATELY of the clock
    symptoms: list[tuple[str, str, str]]  # (model, class, symptom)


class _Known(NamedTuple):
    basis: tuple[object, ...]
    samples: Samples
    symptoms: list[str]


class ActivityWatch:
    """Symptoms move once a slot, so they are kept until what they rest on changes."""

    def __init__(self, samples: SlotScores) -> None:
        self._samples = samples
        self._known: dict[StreamKey, _Known] = {}

    def of(self, assets: Iterable[Asset]) -> dict[str, Activity]:
        return {asset.name: self._of_asset(asset) for asset in assets}

    def _of_asset(self, asset: Asset) -> Activity:
        last: dict[str, int] = {}
        recent: dict[str, int] = {}
        found, patience = [], 0
        for (model, cls), stream in asset.streams.items():
            if stream.track is not None:
                patience = max(patience, stream.track.max_gap + stream.track.period)
            if len(stream.alarms):
                start = stream.alarms.item(-1, START)
                last[model] = max(start, last.get(model, start))
                if start >= asset.clock - LATELY:
                    before = int(stream.alarms[:, START].searchsorted(asset.clock - LATELY))
                    recent[model] = recent.get(model, 0) + len(stream.alarms) - before
            found += [(model, cls, symptom) for symptom in self._symptoms(asset, stream)]
        stops, lately = asset.exclusions, (asset.clock - patience, asset.clock + 1)
        stopped = len(stops) > 0 and len(clipped(stops, lately)) > 0
        last_fault = asset.faults.rows.item(-1, m.ONSET) if asset.faults else None
        return Activity(stopped, asset.mark, last_fault, last, recent, found)

    def _symptoms(self, asset: Asset, stream: Stream) -> list[str]:
        is_young = asset.clock - stream.start < (RECENT - 1) * SLOT
        if is_young or stream.is_retired or stream.model in asset.context.settings.shadows:
            return []
        key, track = StreamKey(asset.name, stream.model, stream.cls), stream.track
        samples = self._samples.by_stream.get(key, NO_SAMPLES)
        now = (asset.clock - 1) // SLOT * SLOT
        earlier = len(stream.alarms)
        while earlier and stream.alarms.item(earlier - 1, START) > now:  # within the last slot
            earlier -= 1
        basis = (  # all that the symptoms as of `now` depend on, but for the samples
            *(now, stream.targets, len(asset.regimes), stream.off_duty.tobytes()),
            earlier,
            earlier and stream.alarms.item(earlier - 1, START),
            earlier and min(stream.alarms.item(earlier - 1, END), now + 1),
            track and min(track.covered_until, now + 1),
        )
        known = self._known.get(key)
        if known is None or known.basis != basis or known.samples is not samples:
            found = list(symptoms(_conduct(asset, stream, samples, now)))
            known = self._known[key] = _Known(basis, samples, found)
        return known.symptoms


def _conduct(asset: Asset, stream: Stream, samples: Samples, now: int) -> Conduct:
    since = max(now - LOOKBACK, stream.start, stream.frozen_before)
    starts = sorted(asset.regimes)
    first = max(0, int(np.searchsorted(starts, since, "right")) - 1)
    numbers: dict[str, int] = {}
    regimes = [numbers.setdefault(asset.regimes[t], len(numbers) + 1) for t in starts[first:]]
    zones = asset.faults.rows[:, [m.WINDOW_START, m.ZONE_END]]
    return Conduct(
        since=since,
        now=now,
        covered=stream.cover,
        excused=union(zones, asset.exclusions, stream.off_duty),
        alarms=stream.alarms,
        samples=samples,
        threshold=0.0 if stream.track is None else stream.track.confirm.threshold,
        regime_starts=np.array(starts[first:], np.int64),
        regimes=np.array([0, *regimes], np.int64),
    )
