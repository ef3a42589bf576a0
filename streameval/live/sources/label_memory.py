"""What a label file has sent, kept across restarts: a row can vanish while the sidecar is down."""

import zlib
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from streameval.errors import StreamevalError
from streameval.live.sources.packed_labels import pack_labels, unpack_labels
from streameval.parsing import parse_record
from streameval.records import Amendable, Event, Labelled, asset_of, identity
from streameval.state.folder import LABEL_MEMORY
from streameval.state.small_files import read_small_file, write_small_file

Rows = dict[Hashable, Event]  # of one asset, by identity
Loss = tuple[int, int]  # how many labels are missing from the file, and of how many that stood
FORMAT = 2


class Sent(NamedTuple):
    """An asset's rows as they were last sent, retractions too."""

    packed: bytes
    standing: int  # those that could be retracted

    @classmethod
    def of(cls, rows: Rows) -> "Sent":
        return cls(pack_labels(rows.values()), sum(map(stands, rows.values())))


def stands(row: Event | None) -> bool:
    return isinstance(row, Amendable) and not row.retracted


class LabelMemory:
    """Changes are written down before they are sent. Sending one twice does no harm."""

    def __init__(self, state_dir: Path | None) -> None:
        self.sent: dict[str, Sent] = {}  # by asset
        self.unstored: list[bytes] = []  # packed
        self.size = 0  # of the file, when it was last taken whole
        self.loss: Loss | None = None  # while most labels are missing from the file
        self._path = None if state_dir is None else Path(state_dir, LABEL_MEMORY)

    def rows(self, asset: str) -> Rows:
        labels = unpack_labels(self.sent[asset].packed) if asset in self.sent else ()
        return {identity(label): label for label in labels}

    def remember(self, labels: Iterable[Event]) -> None:
        """Note that these were sent."""
        by_asset: dict[str, Rows] = {}
        for label in labels:
            by_asset.setdefault(asset_of(label), {})[identity(label)] = label
        for asset, rows in by_asset.items():
            self.sent[asset] = Sent.of(self.rows(asset) | rows)

    def forget(self, asset: str, rows: Rows) -> None:
        """It is written down with the next change."""
        self.sent[asset] = Sent.of({k: row for k, row in self.rows(asset).items() if k not in rows})

    def mass_loss(self, vanished: int) -> Loss | None:
        """The loss, if more than half of ten or more labels have vanished.

        Rows that were added since a loss began do not make it look smaller.
        """
        standing = sum(sent.standing for sent in self.sent.values())
        for base in (standing, *(self.loss or ())[1:]):
            if base >= 10 and 2 * vanished > base:
                return vanished, max(base, vanished)
        return None

    def load(self) -> bool:
        """False if nothing was kept."""
        if self._path is None or not self._path.exists():
            return False
        try:
            kept = msgpack.unpackb(read_small_file(self._path))
            if kept["format"] == 1:  # plain maps, and `rows` holds the unstored ones too
                rows: list[Any] = list(map(parse_record, kept["rows"] + kept["unstored"]))
                self.remember(rows)
                self.unstored = [pack_labels(rows[len(kept["rows"]) :])] * bool(kept["unstored"])
            elif kept["format"] == FORMAT:
                self.sent = {asset: _checked(packed) for asset, packed in kept["rows"].items()}
                self.unstored = [_checked(packed).packed for packed in kept["unstored"]]
            else:
                raise ValueError(f"it has format {kept['format']}")
            self.size = kept["size"]
            if loss := kept.get("loss"):
                self.loss = int(loss[0]), int(loss[1])
        except (ValueError, LookupError, TypeError, AttributeError, zlib.error) as error:
            raise StreamevalError(
                f"{self._path} is damaged ({error}). Delete it to go on; rows that have "
                "left the label file since the last run will then not be retracted"
            ) from None
        return True

    def note(self, changes: Iterable[tuple[str, Rows]], size: int, loss: Loss | None) -> None:
        """Write down what is about to be sent. It comes by asset, so that few rows are objects."""
        sent, unstored, marks = dict(self.sent), list(self.unstored), list[bytes]()
        for asset, rows in changes:
            if not rows:
                continue
            sent[asset] = Sent.of(self.rows(asset) | rows)
            others = [row for row in rows.values() if not isinstance(row, Labelled)]
            if len(others) < len(rows):  # a mark goes last: it speaks for the rows before it
                marks.append(pack_labels(r for r in rows.values() if isinstance(r, Labelled)))
            elif asset not in self.sent:
                unstored.append(sent[asset].packed)
                continue
            unstored.append(pack_labels(others))
        unstored += marks
        if (unstored, size, loss) != (self.unstored, self.size, self.loss):
            self._write(sent, unstored, size, loss)
        self.sent, self.unstored, self.size, self.loss = sent, unstored, size, loss

    def confirm(self) -> None:
        """The sidecar has stored all of `unstored`."""
        self._write(self.sent, [], self.size, self.loss)
        self.unstored = []

    def _write(
        self, sent: dict[str, Sent], unstored: list[bytes], size: int, loss: Loss | None
    ) -> None:
        if self._path is None:
            return
        kept = {"rows": {asset: each.packed for asset, each in sent.items()}, "unstored": unstored}
        write_small_file(
            self._path, msgpack.packb(kept | {"format": FORMAT, "size": size, "loss": loss})
        )


def _checked(packed: bytes) -> Sent:
    return Sent(packed, sum(map(stands, unpack_labels(packed))))
