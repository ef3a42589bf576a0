"""Frame messages with `bin` columns, decoded without a dict or a copy, and joined many at a time.

Nothing is refused here. What is of another shape, or looks wrong, goes to `parse_record`.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct, field

from streameval.records import FrameBatch, Ints, to_map
from streameval.state.entries import Frames, Ids
from streameval.times import MAX_TIME, NO_TIME

_ABSENT = NO_TIME.to_bytes(8, "little", signed=True)


class Run(Struct, gc=False, forbid_unknown_fields=True, omit_defaults=True):
    """Frames of one stream. The columns are views of the message."""

    type: Literal["frame"]
    t: memoryview
    score: memoryview
    asset: str | int | None = None
    model: str | int | None = None
    cls: str | int | None = field(default=None, name="class")
    received: memoryview | None = None
    emitted: memoryview | None = None
    unit: Literal["s", "ms", "us", "ns"] = "s"  # `bin` times are nanoseconds whatever it says


_decode = msgspec.msgpack.Decoder(Run).decode


def leading_runs(messages: Iterable[Any]) -> list[Run]:
    """Decode messages up to the first that is of another shape, which is used up."""
    runs: list[Run] = []
    try:  # noqa: SIM105 - `suppress` costs more than a message
        runs.extend(map(_decode, messages))
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError, RecursionError):
        pass
    return runs


def as_run(batch: FrameBatch) -> Run:
    fields = to_map(batch)
    return Run(cls=fields.pop("class"), **fields)


def join_runs(runs: Sequence[Run]) -> Frames | None:
    """Their columns, with `streams` yet to be filled in. None if any is empty or has a fault."""
    times, scores = [run.t for run in runs], [run.score for run in runs]
    sizes = list(map(len, times))
    lengths, rest = np.divmod(np.array(sizes, np.int32), 8)
    if 0 in sizes or rest.any() or sizes != list(map(len, scores)):
        return None
    t = np.frombuffer(b"".join(times), "<i8")
    if t.min() < -MAX_TIME or t.max() > MAX_TIME:
        return None
    stamps: list[Ints | None] = []
    for views in ([run.received for run in runs], [run.emitted for run in runs]):
        later = None
        if views.count(None) < len(views):
            pairs = zip(views, sizes, strict=True)
            parts = [_ABSENT * (size // 8) if view is None else view for view, size in pairs]
            if sizes != list(map(len, parts)):
                return None
            later = np.frombuffer(b"".join(parts), "<i8")
            if later.max() > MAX_TIME or ((later < t) & (later != NO_TIME)).any():
                return None
        stamps.append(later)
    streams: Ids = np.empty(len(runs), np.int32)
    return Frames(streams, lengths, t, np.frombuffer(b"".join(scores), "<f8"), *stamps)
