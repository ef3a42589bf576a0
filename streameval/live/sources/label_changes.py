"""How a snapshot of a labels file differs from what the file has sent."""

import logging
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from msgspec import structs

from streameval.live.sources.future_rows import FutureRows
from streameval.live.sources.label_memory import LabelMemory, Rows, stands
from streameval.live.sources.label_snapshot import LabelSnapshot
from streameval.live.sources.packed_labels import times_of
from streameval.records import Amendable, Event, Labelled, identity, own_identity, renamed

log = logging.getLogger("streameval")

_Unnamed = tuple[type, Hashable, int | None]  # a row's type, identity and time


class _AssetChanges(NamedTuple):
    changed: Rows  # new rows too
    gone: Rows  # as retractions
    lasting: Rows  # gone too, but of a type that cannot be retracted
    sent: Rows  # before this snapshot
    replaced: int  # the number of rows that a later row of the file replaces


class LabelChanges:
    """Of some assets. Each is compared twice, so that only one's rows are objects at a time."""

    def __init__(
        self,
        snapshot: LabelSnapshot,
        memory: LabelMemory,
        aliases: Mapping[str, str],
        assets: list[str],
    ) -> None:
        self._snapshot, self._memory = snapshot, memory
        self._aliases, self._assets = aliases, assets
        self.vanished: list[int] = []  # the hashes of their identities
        self.lasting: dict[str, Rows] = {}  # by asset: those that vanished, and still count
        self.not_new = 0  # the number of changes that do more than add a label
        self.has_final = False  # some change could not be taken back
        self.settled: list[str] = []  # the assets of which `due` has left nothing to send
        for asset in assets:
            changed, gone, lasting, sent, _ = self._of_asset(asset)
            self.vanished += map(hash, gone)
            self.lasting |= {asset: lasting} if lasting else {}
            self.not_new += len(gone) + len(lasting) + len(changed) - len(_only_new(changed, sent))
            self.has_final |= not all(isinstance(row, Amendable) for row in changed.values())

    def due(
        self, future: FutureRows, *, only_new: bool, retracts: bool
    ) -> Iterator[tuple[str, Rows]]:
        """What to send now, by asset."""
        replaced, left = 0, set[_Unnamed]()
        for asset in self._assets:
            changed, gone, lasting, sent, count = self._of_asset(asset)
            due = changed | gone if retracts else _only_new(changed, sent) if only_new else changed
            ripe, replaced = future.ripe(due, sent), replaced + count
            if ripe == changed | gone and not lasting:
                self.settled.append(asset)
            if retracts:
                left.update(map(_but_for_asset, gone.values()))
            yield asset, ripe
        if left:
            yield from self._moved(left)
        if replaced and self.settled:
            log.info("labels: %d rows replace an earlier row with the same id", replaced)

    def _of_asset(self, asset: str) -> _AssetChanges:
        known = self._memory.sent.get(asset)
        if known is not None and known.packed == self._snapshot.packed.get(asset):
            return _AssetChanges({}, {}, {}, {}, 0)
        (rows, replaced), sent = self._snapshot.standing(asset), self._memory.rows(asset)
        changed = Rows()
        for key, row in rows.items():
            before = sent.get(key)
            # At equal `rev` the last record stands, so a change needs no higher one. But a row may
            # come back with a lower one than it had, and the file is what counts.
            if isinstance(before, Amendable) and row.rev < before.rev:
                row = structs.replace(row, rev=before.rev)
            if row != before:
                changed[key] = row
        missing = {key: row for key, row in sent.items() if key not in rows}
        gone, lasting = Rows(), Rows()
        for key, row in (missing and self._not_renamed(asset, missing)).items():
            if stands(row):
                gone[key] = structs.replace(row, retracted=True)
            elif not isinstance(row, Amendable | Labelled):  # a mark is meant to be replaced
                lasting[key] = row
        return _AssetChanges(changed, gone, lasting, sent, replaced)

    def _not_renamed(self, asset: str, gone: Rows) -> Rows:
        """A row that is still there under another name of its asset is the same label."""
        aliases = self._aliases
        name = aliases.get(asset, asset)
        others = {name, *(old for old, new in aliases.items() if new == name)} - {asset}
        rows = (row for other in others for row in self._snapshot.standing(other)[0].values())
        there = {identity(renamed(row, aliases)) for row in rows}
        return {k: row for k, row in gone.items() if identity(renamed(row, aliases)) not in there}

    def _moved(self, left: set[_Unnamed]) -> Iterator[tuple[str, Rows]]:
        """Rows that moved to a new name, and have been sent under it.

        They go again, since their retractions under the old name came later, and would stand once
        an alias joins the two.
        """
        times = {t for _, _, t in left}
        for asset, packed in self._snapshot.packed.items():
            if times.isdisjoint(times_of(packed)):  # much quicker than making the rows
                continue
            sent, (rows, _) = self._memory.rows(asset), self._snapshot.standing(asset)
            kept = {key: row for key, row in rows.items() if row == sent.get(key) and stands(row)}
            yield asset, {key: row for key, row in kept.items() if _but_for_asset(row) in left}


def _but_for_asset(row: Event) -> _Unnamed:
    assert isinstance(row, Amendable)
    return type(row), own_identity(row), row.t


def _only_new(changed: Rows, sent: Rows) -> Rows:
    """Those that add a label that can be amended, and change none."""
    return {
        key: row
        for key, row in changed.items()
        if isinstance(row, Amendable) and not stands(sent.get(key))
    }
