"""What must be said to the user about the reading: assumptions, and rows that were left out."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Protocol

from streameval.names import skeleton
from streameval.records import DEFAULT, Ints, Record
from streameval.traces.effects import Effects
from streameval.traces.survey import Survey
from streameval.traces.table import Coded, Mask
from streameval.traces.wording import printable

LISTED_ROWS = 100
_LISTED_NAMES = 10

KeyColumns = dict[str, Coded | Ints]  # a chunk's values, by the keys of records; arrays hold times


class RowKeeper(Protocol):
    """Keeps the records of a file that is read again and again, so that few are made twice."""

    def lacks(self, columns: KeyColumns) -> Mask:
        """The rows of a chunk whose records it does not have."""

    def keep(self, good: Mask, records: list[tuple[int, Record]]) -> None:
        """That chunk's good rows, and by row the records that it lacked."""


@dataclass
class ReadNotes:
    """Filled by `read`. A second pass over the same files needs notes of its own."""

    bytes_read: int = 0  # of the files as stored, so it ends at the sum of their sizes
    rejected: Counter[str] = field(default_factory=Counter)  # skipped rows, by reason
    bad_rows: list[str] = field(default_factory=list)  # the first of them
    said: dict[str, dict[str, None]] = field(default_factory=dict)  # each remark's files
    counts: Counter[str] = field(default_factory=Counter)  # the {n} of a remark
    facts: dict[str, dict[str, str]] = field(default_factory=dict)  # by file, for `inspect`
    names: dict[tuple[str, str], str] = field(default_factory=dict)  # (key, name): its first file
    nameless: dict[str, None] = field(default_factory=dict)  # frame tables that name no stream
    effects: Effects = field(default_factory=Effects)
    doubts: set[str] = field(default_factory=set)  # the remarks that could change the figures
    survey: Survey = field(default_factory=Survey)
    keeper: RowKeeper | None = None  # records that it is given are not yielded

    @property
    def skipped(self) -> int:
        return self.rejected.total()

    def say(self, file: str, remark: str) -> None:
        """A remark is shown once, however many files it is true of."""
        self.said.setdefault(remark, {})[file] = None

    def merge(self, other: "ReadNotes") -> None:
        """Add the notes on other files to these."""
        self.bytes_read += other.bytes_read
        self.rejected += other.rejected
        self.bad_rows = (self.bad_rows + other.bad_rows)[:LISTED_ROWS]
        for remark, files in other.said.items():
            self.said.setdefault(remark, {}).update(files)
        self.counts += other.counts
        self.facts |= other.facts
        self.names |= {name: file for name, file in other.names.items() if name not in self.names}
        self.nameless |= other.nameless
        self.effects.merge(other.effects)
        self.doubts |= other.doubts
        self.survey.merge(other.survey)

    def lines(self) -> list[str]:
        """Everything to tell the user, as plain text."""
        return [*self.remarks(), *self.warnings()]

    def remarks(self) -> list[str]:
        """What cannot have changed the figures, or was asked for."""
        lines = [self._line(remark) for remark in self.said if remark not in self.doubts]
        if len(self.nameless) > 1:
            lines.append(
                f"{_named_files(list(self.nameless))}: no asset or model is named, so these files "
                "are one stream; if each is an asset, add --from-name '{asset}'"
            )
        lines += self.effects.remarks()
        if self.bad_rows:
            listed = len(self.bad_rows)
            some = f" (the first {listed} follow)" if listed < self.skipped else ""
            lines.append(f"bad rows skipped: {self.skipped:,}{some}")
            lines += [f"skipped {row}" for row in self.bad_rows]
        return list(map(printable, lines))

    def warnings(self) -> list[str]:
        """What was assumed or left out, and could change the figures."""
        lines = [self._line(remark) for remark in self.said if remark in self.doubts]
        assets = [name for key, name in self.names if key == "asset"]
        is_said = self.effects.unnamed_exclusions and not self.effects.has_other_unnamed
        if DEFAULT in assets and len(assets) > 1 and not is_said:
            lines.append(
                f"{self.names['asset', DEFAULT]}: rows that name no asset are of the asset "
                f"{DEFAULT!r}, and not of the others (--column asset=NAME, --fill asset=NAME)"
            )
        lines += [*self.effects.warnings(), *self.survey.warnings()]
        for key in ("asset", "model", "class"):
            lines += self._near_matches(key)
        return list(map(printable, lines))

    def _line(self, remark: str) -> str:
        count = f": {self.counts[remark]:,}" if remark in self.counts else ""
        return f"{_named_files(list(self.said[remark]))}: {remark}{count}"

    def _near_matches(self, key: str) -> list[str]:
        alike = defaultdict(list)
        for name in (name for of, name in self.names if of == key):
            alike[skeleton(name)].append(name)
        groups = [names for names in alike.values() if len(names) > 1]
        lines = []
        for names in groups[:_LISTED_NAMES]:
            places = (f"{name!r} in {self.names[key, name]}" for name in names[:_LISTED_NAMES])
            alias = f"add --alias {f'{names[1]}={names[0]}'!r}"
            mend = alias if key == "asset" else "say so in a source block's `values`"
            lines.append(
                f"{key} names nearly match, but count as different: {', '.join(places)}; "
                f"if they are one, {mend}"
            )
        if len(groups) > _LISTED_NAMES:
            lines.append(f"{len(groups) - _LISTED_NAMES} more groups of {key} names nearly match")
        return lines


def _named_files(files: list[str]) -> str:
    return ", ".join(files) if len(files) <= 2 else f"{files[0]} and {len(files) - 1} more files"
