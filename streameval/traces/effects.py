"""Filters, aliases and exclusions that had no effect, which shows once every file is read."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from streameval.records import DEFAULT, EVERY_ASSET
from streameval.traces.wording import some


@dataclass
class Effects:
    # How often each was found: (column, value) of a filter, an alias, and (column, file) of a flag.
    values: Counter[tuple[str, str]] = field(default_factory=Counter)
    aliases: Counter[str] = field(default_factory=Counter)
    columns: Counter[tuple[str, str]] = field(default_factory=Counter)
    flags: Counter[str] = field(default_factory=Counter)  # how many tables each applied to
    watched: set[str] = field(default_factory=set)  # assets with frames, alarms or heartbeats
    excluded: dict[str, str] = field(default_factory=dict)  # each asset's first file
    has_other_unnamed: bool = False  # rows other than exclusions name no asset either

    def record(self, file: str, kind: str, asset: str) -> None:
        if kind in ("frame", "alarm", "heartbeat"):
            self.watched.add(asset)
        if kind == "exclude":
            self.excluded.setdefault(asset, file)
        elif asset == DEFAULT:
            self.has_other_unnamed = True

    def merge(self, other: "Effects") -> None:
        self.values.update(other.values)
        self.aliases.update(other.aliases)
        self.flags.update(other.flags)
        self.columns.update(other.columns)
        self.watched |= other.watched
        self.excluded |= {a: file for a, file in other.excluded.items() if a not in self.excluded}
        self.has_other_unnamed |= other.has_other_unnamed

    @property
    def unnamed_exclusions(self) -> str | None:
        """What to say if exclusions name no asset, and there are assets that they miss."""
        if DEFAULT not in self.excluded or not self.watched - {DEFAULT}:
            return None
        every = "--fill 'asset=*'"
        if self.has_other_unnamed:  # the flag would reach those rows too
            every = 'an asset column of *, or fill = { asset = "*" } in a source block'
        return (
            f"{self.excluded[DEFAULT]}: exclusions that name no asset are of the asset "
            f"{DEFAULT!r}, and not of the others; name it with --column asset=NAME, "
            f"or for every asset use {every}"
        )

    def remarks(self) -> Iterator[str]:
        for column in dict.fromkeys(column for column, _ in self.values):
            if unmet := [v for (of, v), met in self.values.items() if of == column and not met]:
                yield f"a filter (--where) names {some(unmet)}, which no row has in {column!r}"
        yield from (f"{flag} applies to no file" for flag, met in self.flags.items() if not met)
        if unmet := [name for name, met in self.aliases.items() if not met]:
            yield f"an alias (--alias) renames {some(unmet)}, which is the asset of no row read"

    def warnings(self) -> Iterator[str]:
        found = {name for (name, _), is_there in self.columns.items() if is_there}
        for name in sorted(found):
            if lack := [f for (of, f), there in self.columns.items() if of == name and not there]:
                yield f"--column names {name!r}, which some frames have, but not {some(lack)}"
        if self.unnamed_exclusions:
            yield self.unnamed_exclusions
        idle = [
            a for a in self.excluded if a not in self.watched and a not in (EVERY_ASSET, DEFAULT)
        ]
        if idle and self.watched:  # labels may be read alone, to be sent to a sidecar
            yield (
                f"{self.excluded[idle[0]]}: exclusions of {some(idle)} leave nothing out, since "
                "no file has frames, alarms or heartbeats of such an asset (--alias)"
            )
