"""Finds recordings, or series, that were read as one asset because nothing told them apart."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from streameval.records import DEFAULT
from streameval.traces.wording import quoted, some

FILE = ""  # in place of a column: the name of the file
_MOST = 50_000  # values; so many are enough to show that recordings were merged
_ENDING = re.compile(r"(\.[A-Za-z][A-Za-z0-9]{1,6}){1,2}$")
_DATE = re.compile(r"(?<!\d)(19|20)\d\d|^\d\d?$|=")
_ONE_EACH = re.compile(r"(?i)^(file|clip|recording)(.?(name|id))?$")
# The names of columns that tell the series of a long table apart.
SERIES = re.compile(
    r"(?i)^(_field|_measurement|__name__|instance|entity_id|"
    r"(tag|var|variable|metric|series|signal|point|file|clip|recording).?(name|id)?)$"
)


class Origin(NamedTuple):
    kind: str  # the type of the rows
    asset: str
    stream: tuple[str, ...]  # of frames: the model and the class
    column: str
    is_dated: bool  # else its times count from a run's start


Ranges = dict[str, tuple[int, int]]  # of frames, the first and last time of each value


@dataclass
class Recordings:
    seen: dict[Origin, Ranges] = field(default_factory=dict)
    # The folders of the files that --from-name gave each stream, by the type of their rows.
    folders: dict[tuple[str, ...], set[str]] = field(default_factory=dict)
    size: int = 0

    def add(self, origin: Origin, value: str, first: int = 0, last: int = 0) -> None:
        if value and self.size < _MOST:
            ranges = self.seen.setdefault(origin, {})
            self.size += value not in ranges
            known = ranges.get(value, (first, last))
            ranges[value] = min(first, known[0]), max(last, known[1])

    def merge(self, other: "Recordings") -> None:
        for origin, ranges in other.seen.items():
            for value, times in ranges.items():
                self.add(origin, value, *times)
        for key, folders in other.folders.items():
            self.folders.setdefault(key, set()).update(folders)

    def doubts(self) -> Iterator[tuple[str, bool]]:
        """What to say, and whether the figures are so surely wrong that the run must stop."""
        by_asset = defaultdict(list)
        for origin in sorted(self.seen, key=lambda origin: (not origin.column, origin)):
            by_asset[origin.asset].append(origin)
        found = filter(None, map(self._doubt, by_asset.values()))
        yield from itertools.islice(sorted(found, key=lambda doubt: not doubt[1]), 3)
        shared = ((key[1], f) for key, f in sorted(self.folders.items()) if _differ_by_name(f))
        for asset, folders in itertools.islice(shared, 1):
            text = (
                f"files in the folders {some(sorted(folders))} are all read as the asset {asset!r}"
            )
            mend = (
                "if they are different assets, put the folder into --from-name: '{folder}/{asset}'"
            )
            yield f"{text}; {mend}", False

    def _doubt(self, origins: list[Origin]) -> tuple[str, bool] | None:
        faults = [origin for origin in origins if origin.kind == "fault"]
        outputs = [origin for origin in origins if origin.kind != "fault"]
        for truth, output in itertools.product(faults, outputs):
            # Frames that follow one another may be one recording in several files.
            is_serial = output.kind == "frame" and not _overlap(self.seen[output])
            is_dated = truth.is_dated or output.is_dated
            if values := self._shared(truth, output, is_dated, is_serial):
                text = _merged(output if output.column else truth, values, "in the faults too")
                if truth.column != output.column:
                    text += f" {_flag(truth if output.column else output)}"
                return text, not is_dated and not (is_serial and len(self.seen[output]) > 1)
        for origin in origins:
            ranges, is_frames = self.seen[origin], origin.kind == "frame"
            if is_frames and SERIES.match(origin.column) and _overlap(ranges):
                keep = f"--where {quoted(f'{origin.column}={min(ranges)}')}"
                return f"{_merged(origin, sorted(ranges), 'at the same times')}, or {keep}", False
            is_unnamed = origin.asset == DEFAULT or not origin.is_dated
            if not is_frames and is_unnamed and _ONE_EACH.match(origin.column) and len(ranges) > 1:
                return _merged(origin, sorted(ranges), f"in the {origin.kind}s"), False
        return None

    def _shared(self, truth: Origin, output: Origin, is_dated: bool, is_serial: bool) -> list[str]:
        """The names of the recordings, if there are several, and both sides have some of them."""
        by_files = truth.column == output.column == FILE
        ours, theirs = (_spellings(list(self.seen[o]), o.column == FILE) for o in (truth, output))
        for (n, one), (m, other) in itertools.product(enumerate(ours), enumerate(theirs)):
            both = one & other
            is_split_by_time = (
                by_files
                and is_dated
                and ((is_serial and n + m > 0) or all(map(_DATE.search, both)))
            )
            if both and len(one | other) > 1 and not is_split_by_time:
                return sorted(one | other)
        return []


def _spellings(values: list[str], are_files: bool) -> list[set[str]]:
    """Names without folders and endings; and of files, also the part in which they differ."""
    paths = [_ENDING.sub("", value.replace("\\", "/")) for value in values]
    found = [{path.rpartition("/")[2] for path in paths}, set(paths)]
    if are_files and len(paths) > 1:
        words = [re.split(r"([\W_]+)", path) for path in paths]
        head = _common(words)
        tail = _common([each[head:][::-1] for each in words])
        found.append({"".join(each[head : len(each) - tail]) for each in words})
        # A word that all names begin with may belong to them, as in run-01 and clip_a.
        found.append({"".join(w[max(0, head - 2) : len(w) - tail]) for w in words})
    return found


def _common(lists: list[list[str]]) -> int:
    """How many items they all begin with."""
    alike = (len(set(items)) == 1 for items in zip(*lists, strict=False))
    return len(list(itertools.takewhile(bool, alike)))


def _overlap(ranges: Ranges) -> bool:
    return any(b[0] < a[1] for a, b in itertools.pairwise(sorted(ranges.values())))


def _differ_by_name(folders: set[str]) -> bool:
    """Folders for each day or year hold the same assets."""
    is_date = re.compile(r"(19|20)\d\d(\D?\d\d?){0,3}(/\d\d?){0,3}\b|[^/]*=[^/]*")
    return len({is_date.sub("", folder) for folder in folders}) > 1


def _merged(origin: Origin, values: list[str], where: str) -> str:
    what = f"column {origin.column!r} names" if origin.column else "the files' names are"
    return (
        f"{what} {some(values, 3)}, {where}, but all are read as the asset {origin.asset!r}. "
        f"If they are one, say --fill asset=NAME; if each is an asset, say {_flag(origin)}"
    )


def _flag(origin: Origin) -> str:
    if origin.column == FILE:
        return "--from-name '{asset}.*'"
    return f"--column {quoted(f'asset={origin.column}')}"
