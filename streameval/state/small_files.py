"""Files that other parts of the sidecar keep in the folder: each is one body, stored twice."""

from pathlib import Path

import msgspec

from streameval.state.blocks import UNREADABLE, pack_twice, read_blocks
from streameval.state.damage import Damage
from streameval.state.folder import COUNTERS, LABEL_MEMORY, replace_file
from streameval.state.pinned import FolderView


def write_small_file(path: Path, body: bytes) -> None:
    replace_file(path, pack_twice(body))


def read_small_file(path: Path) -> bytes:
    """Without a whole copy, the bytes as they are: format 1 had no blocks here."""
    data = path.read_bytes()
    return next((bytes(block.body) for block in read_blocks(data)), data)


def check_small_files(view: FolderView, damage: Damage) -> dict[str, bytes]:
    """Returns the bodies of those that should be written again."""
    to_mend = {}
    for name in view.sizes().keys() & {LABEL_MEMORY, COUNTERS}:
        copies = list(read_blocks(data := view.read(name)))
        if sum(copy.end - copy.start for copy in copies) == len(data) > 0:
            continue
        if copies:
            damage.one_copy(name)
            to_mend[name] = bytes(copies[0].body)
            continue
        try:
            msgspec.msgpack.decode(data, type=dict)
            to_mend[name] = data
        except UNREADABLE:
            damage.spared(f"{name} is damaged, and cannot be read")
    return to_mend
