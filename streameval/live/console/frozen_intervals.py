"""The intervals of time past the horizon, which the engine has given up and history still has."""

import numpy as np
from msgspec import structs

from streameval.batch import StreamKey
from streameval.core.frames.past import Tables, TrackKey
from streameval.core.results.views import AssetView, StreamView
from streameval.core.spans import union
from streameval.state.archive_files import FRAMES
from streameval.state.history import History
from streameval.times import NEVER


class FrozenIntervals:
    """Reading them is a pass over all of history, so those of the last asset asked for are kept."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._asked: dict[TrackKey, int] = {}
        self._tables: dict[TrackKey, Tables] = {}

    def added_to(self, asset: AssetView) -> AssetView:
        """One thread at a time may call it."""
        keys = [(FRAMES, StreamKey(asset.name, s.model, s.cls)) for s in asset.streams]
        asked = {
            key: stream.known_from
            for key, stream in zip(keys, asset.streams, strict=True)
            if stream.has_frames and stream.known_from > stream.start
        }
        if asked != self._asked:
            self._asked, self._tables = asked, self._history.tables(asked)
        streams = [
            _extended(stream, self._tables[key]) if key in self._tables else stream
            for key, stream in zip(keys, asset.streams, strict=True)
        ]
        return structs.replace(asset, streams=streams)


def _extended(stream: StreamView, tables: Tables) -> StreamView:
    cover, alarms = (rows[rows[:, 0] < stream.known_from] for rows in tables[:2])
    return structs.replace(
        stream,
        covered=union(cover, stream.covered),
        alarms=np.concatenate((alarms[:, :3], stream.alarms)),
        known_from=NEVER,
    )
