"""A checkpoint is the engine after one entry of the journal, less the intervals in history."""

import zlib

import msgspec
from msgspec import Struct

from streameval.core.frames.past import TrackKey
from streameval.state.applier import Memory
from streameval.state.blocks import UNREADABLE, pack_twice, read_blocks
from streameval.state.damage import Damage
from streameval.state.folder import CHECKPOINT
from streameval.state.manifest import Manifest
from streameval.state.pinned import FolderView
from streameval.state.track_changes import Starts

UNUSABLE = f"{CHECKPOINT} is damaged or missing; the other files give the figures again"


class Checkpoint(Struct):
    manifest: Manifest
    history_end: int  # the size of the history file
    starts: dict[TrackKey, Starts]  # of the rows in history that the engine has not forgotten
    engine: bytes
    memory: Memory


def pack_checkpoint(checkpoint: Checkpoint) -> bytes:
    body = zlib.compress(msgspec.msgpack.encode(checkpoint), 1)
    return pack_twice(body, checkpoint.manifest.number)


def read_checkpoint(view: FolderView, damage: Damage) -> Checkpoint | None:
    """None if it is not there, or if both copies are damaged."""
    try:
        copies = list(read_blocks(view.read(CHECKPOINT)))
        checkpoint = msgspec.msgpack.decode(zlib.decompress(copies[0].body), type=Checkpoint)
    except FileNotFoundError:
        return None
    except UNREADABLE:
        damage.spared(UNUSABLE)
        return None
    if len(copies) != 2:
        damage.one_copy(CHECKPOINT)
    return checkpoint
