"""Which filters, aliases and exclusions met nothing. That shows only once every file is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from streameval.records import DEFAULT, EVERY_ASSET

_LISTED = 10


@dataclass
class Effects:
    values: dict[tuple[str, str], bool] = field(default_factory=dict)  # of filters: has a row it?
    aliases: dict[str, bool] = field(default_factory=dict)  # has a row that name?
    columns: dict[tuple[str, str], bool] = field(default_factory=dict)  # has a file of frames it?
    watched: set[str] = field(default_factory=set)  # assets with frames, alarms or heartbeats
    excluded: dict[str, str] = field(default_factory=dict)  # each asset's first file
    has_other_unnamed: bool = False  # rows with no asset that `*` would be refused for

    def record(self, file: str, kind: str, asset: str) -> None:
        if kind in ("frame", "alarm", "heartbeat"):
            self.watched.add(asset)
        if kind == "exclude":
            self.excluded.setdefault(asset, file)
        elif asset == DEFAULT:
            self.has_other_unnamed = True

    def column(self, file: str, name: str, is_there: bool) -> None:
        self.columns[name, file] = is_there or self.columns.get((name, file), False)

    def merge(self, other: "Effects") -> None:
        self.values |= {k: met or self.values.get(k, False) for k, met in other.values.items()}
        self.aliases |= {k: met or self.aliases.get(k, False) for k, met in other.aliases.items()}
        for (name, file), is_there in other.columns.items():
            self.column(file, name, is_there)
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

    def lines(self) -> Iterator[str]:
        for column in dict.fromkeys(column for column, _ in self.values):
            if unmet := [v for (of, v), met in self.values.items() if of == column and not met]:
                yield f"a filter (--where) names {_some(unmet)}, which no row has in {column!r}"
        if unmet := [name for name, met in self.aliases.items() if not met]:
            yield f"an alias (--alias) renames {_some(unmet)}, which is the asset of no row read"
        found = {name for (name, _), is_there in self.columns.items() if is_there}
        for name in sorted(found):
            if lack := [f for (of, f), there in self.columns.items() if of == name and not there]:
                yield f"--column names {name!r}, which some frames have, but not {_some(lack)}"
        if self.unnamed_exclusions:
            yield self.unnamed_exclusions
        idle = [
            a for a in self.excluded if a not in self.watched and a not in (EVERY_ASSET, DEFAULT)
        ]
        if idle and self.watched:  # labels may be read alone, to be sent to a sidecar
            yield (
                f"{self.excluded[idle[0]]}: exclusions of {_some(idle)} leave nothing out, since "
                "no file has frames, alarms or heartbeats of such an asset (--alias)"
            )


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" * (len(names) > _LISTED)
    return ", ".join(map(repr, names[:_LISTED])) + more
