"""Which zone a table's clocks are in, and their times in UTC across changes of summer time."""

import functools
import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from datetime import UTC, timedelta, timezone, tzinfo
from typing import NamedTuple

import numpy as np

from streameval.errors import SettingsError
from streameval.records import Ints
from streameval.times import DAY, SECOND, utc_offsets
from streameval.traces import headers
from streameval.traces.columns.spellings import ZONE_HOURS
from streameval.traces.options import find_zone
from streameval.traces.reading import Fail, Reading
from streameval.traces.table import Mask, Table

_MINUTE = 60 * SECOND
_JITTER = _MINUTE  # a smaller step back is rows out of order, not the clock set back
_STATED = re.compile(r"(?:time ?zone|时区|zeitzone)\W*?[\s:=,;：]+(.+)", re.IGNORECASE)
_IN_HEADER = re.compile(r"[(\[]((?:UTC|GMT) ?[-+−].+|[A-Z]\w+/[A-Z][\w/+-]+)[)\]]$")
_IN_BRACKETS = re.compile(r"[(\[]\s*([^()\[\]]+?)\s*[)\]]$")
# What brackets after the name of a time hold, if they hold a zone.
_LIKE_A_ZONE = re.compile(
    r"[A-Z]{1,4}[TZ]|(?i:ces?t|mes?z|ees?t|jst|[cmp][sd]t|edt)|[-+−]\d\d?(:?\d\d)?|"
    r"\w+ (?i:time)|(?i:local|ortszeit)|\w+时间"
)
_PAIRS = {
    **dict.fromkeys(("CET/CEST", "MEZ/MESZ"), "Europe/Berlin"),
    "EET/EEST": "Europe/Helsinki",
    "WET/WEST": "Europe/Lisbon",
    "GMT/BST": "Europe/London",
}
_ZONE_NAME = re.compile(r"((?:UTC|GMT)? ?[-+] ?[\d:]+|[\w/+-]+)(.*)", re.IGNORECASE)


class ClockZone(NamedTuple):
    """The zone of times that state none, and what to say if a table has such times."""

    zone: tzinfo
    remark: str | None = None
    is_doubted: bool = False  # the remark is a warning


def zone_of(reading: Reading, table: Table, columns: Sequence[int]) -> ClockZone:
    """A zone in the header of one of `columns` wins over others, the first column's above all."""
    own = [text for p in columns if (text := _stated_by(table.header[p]))][:1]
    above = table.grid.preamble if table.grid else []
    matches = [*map(_IN_HEADER.search, table.header), *map(_STATED.search, above)]
    stated = own + [match[1].strip() for match in matches if match]
    known = next(filter(None, map(_zone_named, stated)), None)
    if own and (hours := ZONE_HOURS.get(own[0].casefold())) is not None:  # as in a cell
        known = timezone(timedelta(hours=hours))
        if reading.options.timezone is None:
            mend = "if the clocks change in summer, name their zone with --timezone"
            remark = f"times are read in {own[0]}, as the file says: {known} all year; {mend}"
            return ClockZone(known, remark, True)
    if (told := reading.options.timezone) is not None:
        zone = find_zone(told)
        if known is not None and known != zone:
            remark = f"times are read in {told} as told, though the file says {known}"
            return ClockZone(zone, remark, True)
        return ClockZone(zone)
    if known is not None:
        return ClockZone(known, f"times are read in {known}, as the file says")
    if stated:
        remark = f"times are read as UTC, though the file says {stated[0][:60]!r} (--timezone)"
        return ClockZone(UTC, remark, True)
    return ClockZone(UTC, "times without a zone are read as UTC (--timezone)")


def _stated_by(name: str) -> str | None:
    """The zone in the header of a time column."""
    name = unicodedata.normalize("NFKC", name).strip()
    if match := _IN_HEADER.search(name):
        return match[1].strip()
    match = _IN_BRACKETS.search(name)
    if match and _LIKE_A_ZONE.fullmatch(match[1]) and headers.split_hint(name)[1] != "utc":
        return match[1]
    return headers.zone_ending(name)


def _zone_named(text: str) -> tzinfo | None:
    """None also for Windows' names, such as GMT Standard Time, which has summer time."""
    match = _ZONE_NAME.match(_PAIRS.get(text, text).replace("−", "-"))
    if match is None or re.match(r" (standard|daylight|summer)", match[2], re.IGNORECASE):
        return None
    try:
        return find_zone(match[1].replace(" ", ""))
    except SettingsError:
        return None


@functools.lru_cache(maxsize=65536)
def _offsets_at(zone: tzinfo, minute: int) -> tuple[int, int]:
    return utc_offsets(zone, 60 * minute)


def readings(wall: Ints, zone: tzinfo) -> tuple[Ints, Ints]:
    """The first and the second time at which clocks showed `wall`.

    They are equal but for the repeated hour. In the skipped hour, the second is the earlier.
    """
    low, high = int(wall.min()) // DAY, int(wall.max()) // DAY
    used = np.arange(low, high + 1) if high - low < 64 else np.unique(wall // DAY)
    edges = np.array([[_offsets_at(zone, d * 1440 + m) for m in (0, 1439)] for d in used.tolist()])
    if (edges == edges[0, 0, 0]).all():
        first = wall - edges[0, 0, 0]
        return first, first
    day = np.searchsorted(used, wall // DAY)
    first = wall - edges[:, 0, 0][day]
    changing = (edges != edges[:, :1, :1]).any(axis=(1, 2))
    if not changing.any():
        return first, first
    rows = np.flatnonzero(changing[day])
    minutes, minute = np.unique(wall[rows] // _MINUTE, return_inverse=True)
    offsets = np.array([_offsets_at(zone, m) for m in minutes.tolist()], np.int64).reshape(-1, 2)
    second = first.copy()
    first[rows], second[rows] = wall[rows] - offsets[minute, 0], wall[rows] - offsets[minute, 1]
    return first, second


@dataclass
class _Passage:
    """One stream's way through one repeated hour."""

    last: int
    backwards: bool  # the file has its newest rows first
    sparse: bool  # it has no more than a row an hour
    turned: bool = False


class RepeatedHours:
    """Tells the two passes of a repeated hour apart by the order of a stream's rows."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._passages: dict[Hashable, _Passage] = {}
        self._before: int | None = None  # the time of the last row that was not in doubt

    def choose(
        self, first: Ints, second: Ints, valid: Mask, stream: Callable[[int], Hashable], fail: Fail
    ) -> Ints:
        repeated = valid & (second > first)
        if valid[-1] and not repeated.any():
            self._before = int(first[-1])
            return first
        certain = np.flatnonzero(valid & ~repeated)
        chosen, lost = first.copy(), np.zeros(len(first), np.bool_)
        rows, twice = np.flatnonzero(repeated), 0
        for row, above in zip(rows.tolist(), np.searchsorted(certain, rows).tolist(), strict=True):
            t, shift = int(first[row]), int(second[row] - first[row])
            passage = self._passages.get(key := stream(row))
            if passage is None or abs(t - passage.last) > DAY:
                before = int(first[certain[above - 1]]) if above else self._before
                step = None if before is None else t - before
                if step is not None and step < -3 * shift:  # the end of another stream's rows
                    step = None
                backwards = step is not None and step < 0
                sparse = step is None or (-step - shift if backwards else step) >= shift
                passage = self._passages[key] = _Passage(t, backwards, sparse)
            else:
                step = passage.last - t if passage.backwards else t - passage.last
                if step < -_JITTER or (step <= 0 and passage.sparse):
                    lost[row] = passage.turned
                    passage.turned = True
                elif step == 0:
                    twice += 1
                passage.last, passage.sparse = t, False
            chosen[row] += shift * (passage.turned != passage.backwards)
        if len(certain):
            self._before = int(first[certain[-1]])
        fail(
            lost,
            "occurs twice as summer time ends, and the rows are not in an order that tells "
            "which is meant; say --repeated-hour first or second",
        )
        remark = "times in the hour that repeats as summer time ends, placed by the order of rows"
        self._reading.count(remark, len(rows))
        remark = "of those, rows with the time of the row before, read as its duplicates"
        self._reading.warn(f"{remark} (is the file sorted by local time?)", twice)
        return chosen
