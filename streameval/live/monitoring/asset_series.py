"""The series that have an `asset` label."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from streameval.core.results.by_asset import counts_by_asset
from streameval.core.results.views import AssetStatus
from streameval.live.monitoring.metric_list import Series
from streameval.live.monitoring.scrape import Scrape
from streameval.times import NEVER, SECOND

_COUNTS = ("asset_true_positives", "asset_false_negatives", "asset_false_positives")


def asset_states(scrape: Scrape) -> Iterator[list[Series]]:
    """A group for each asset, with those first that somebody may have to look at."""

    def is_quiet(asset: AssetStatus) -> bool:
        is_odd = any(stream.silent or stream.alarm_on for stream in asset.streams)
        return not is_odd and not scrape.activity[asset.name].symptoms

    yield from _never_heard(scrape)
    for asset in sorted(scrape.snapshot.assets, key=is_quiet):
        yield list(_state(asset, scrape))


def _never_heard(scrape: Scrape) -> Iterator[list[Series]]:
    """The listed assets that have sent nothing, unless a model may be sending alarms alone."""
    if all(listing.has_coverage for listing in scrape.roster.values()):
        heard = {asset.name for asset in scrape.snapshot.assets if asset.streams}
        unheard = sorted(set(scrape.whole.settings.live.assets) - heard)
        retired = scrape.retired_models() if unheard else set()
        models = [model for model in scrape.roster or [""] if model not in retired]
        for name in unheard:
            yield [("asset_model_silent", (name, model), 1) for model in models]


def _state(asset: AssetStatus, scrape: Scrape) -> Iterator[Series]:
    labels, activity = (asset.name,), scrape.activity[asset.name]
    in_alarm = {stream.model for stream in asset.streams if stream.alarm_on}
    silent = {stream.model for stream in asset.streams if stream.silent}
    for model in dict.fromkeys(stream.model for stream in asset.streams if not stream.retired):
        yield "asset_alarm_on", (*labels, model), model in in_alarm
        yield "asset_model_silent", (*labels, model), model in silent
    for symptom in activity.symptoms:
        yield "asset_symptom", (*labels, *symptom), 1
    if activity.stopped:
        yield "asset_stopped", labels, 1
    yield "asset_gaps", labels, sum(stream.gaps for stream in asset.streams)
    reach = asset.reach / SECOND if asset.reach > NEVER else None
    yield "asset_judged_until_timestamp_seconds", labels, reach
    if (offset := scrape.health.clock_offsets.get(asset.name)) is not None:
        yield "asset_clock_offset_seconds", labels, offset / SECOND


def asset_details(scrape: Scrape, room: int) -> list[Series]:
    """At most `room` series: the times of events, then the counts of the worst assets."""
    if room <= 0:
        return []
    series: list[Series] = []
    for name, activity in scrape.activity.items():
        if (onset := activity.last_fault) is not None:
            series.append(("asset_last_fault_timestamp_seconds", (name,), onset / SECOND))
        for model, start in activity.last_alarms.items():
            series.append(("asset_last_alarm_timestamp_seconds", (name, model), start / SECOND))
    judgement, windows = scrape.snapshot.judgement, scrape.whole.settings.live.window_lengths()
    lengths = [selection.window for selection in judgement.selections]
    streams, counts = counts_by_asset(judgement)
    counts = counts[:, [lengths.index(length) for length in windows.values()]]
    rows, columns = np.nonzero(counts.any(axis=2))
    wanted, names = len(series) + len(_COUNTS) * len(rows), list(windows)
    if wanted > room:
        del series[room - 1 :]
        fitting = (room - 1 - len(series)) // len(_COUNTS)
        rows, columns = rows[:fitting], columns[:fitting]
    places = zip(rows.tolist(), columns.tolist(), strict=True)
    labels = [(*streams[row], names[column]) for row, column in places]
    for name, values in zip(_COUNTS, counts[rows, columns].T.tolist(), strict=True):
        series += zip(repeat(name), labels, values)
    if wanted > room:
        series.append(("asset_details_dropped", (), wanted - len(series)))
    return series
