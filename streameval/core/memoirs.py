"""What the core asks of a state folder, and the names under which that keeps a track's input."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, Protocol

from streameval.batch import ANY, FrameBatch, StreamKey
from streameval.core.assets.asset import Asset
from streameval.core.engine_dump import TRACK_KINDS
from streameval.core.frames.past import Tables, TrackKey
from streameval.core.frames.track import Track
from streameval.records import Record
from streameval.settings import Settings


class Extent(NamedTuple):
    """Of one stream's frames or heartbeats."""

    reach: int
    first: int  # NEVER if any is gone
    last: int
    kept: int  # the number of those that are left


class Memoirs(Protocol):
    """What was kept of the records that an engine has had. `kind` is frames or heartbeats."""

    def reach(self, stream: StreamKey, kind: str) -> int:
        """The time from which no frame is missing, or NEVER."""

    def extent(self, stream: StreamKey, kind: str) -> Extent | None:
        """None if it has sent none."""

    def chunks(self, stream: StreamKey, start: int, end: int, kind: str) -> Iterable[FrameBatch]:
        """In time order, with all frames of one time in the same batch."""

    def tables(self, keys: Collection[TrackKey]) -> Mapping[TrackKey, Tables]:
        """The final rows that it has of those tracks."""

    def is_whole(self, asset: str) -> bool:
        """Whether it has all intervals and alarm records of the asset that was sent so."""

    def records(self) -> Iterable[Record]:
        """All but frames and heartbeats, in their order of arrival, up to this call at least."""


def track_key(asset: Asset, track: Track) -> TrackKey:
    return next(
        (kind, StreamKey(asset.name, *key))
        for kind in TRACK_KINDS
        for key, each in getattr(asset.signals, kind).items()
        if each is track
    )


def names_of(asset: str, settings: Settings) -> list[str]:
    """Those under which its records may be sent."""
    return [asset, *(old for old, new in settings.aliases.items() if new == asset)]


def sources_of(key: TrackKey, settings: Settings) -> tuple[str, list[StreamKey]]:
    """Whether a track is made of frames or of heartbeats, and of which streams, as sent."""
    kind, (asset, name, cls) = key
    classes, model = [cls, ANY] if kind == "mixed" else [cls], settings.shadows.get(name, name)
    streams = [
        StreamKey(sent, model, c) for sent in names_of(asset, settings) for c in classes if c
    ]
    return "frames" if kind == "frames" else "heartbeats", streams
