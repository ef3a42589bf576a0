"""The files of a state folder, and writing to them so that a power cut loses nothing synced."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from streameval.errors import StreamevalError
from streameval.state.damage import Damage

FORMAT = 2
MARKER = "streameval-state"
HISTORY = "history"
CHECKPOINT = "checkpoint-2"
LABEL_MEMORY = "label-file.msgpack"  # what `serve --labels` has sent
COUNTERS = "counters"  # what /metrics has shown
OLD_LABELS, OLD_CHECKPOINT, OLD_PREVIOUS = FORMAT_1_FILES = (
    "labels",
    "checkpoint",
    "checkpoint.previous",
)
_NAMES = (MARKER, HISTORY, CHECKPOINT, LABEL_MEMORY, COUNTERS, *FORMAT_1_FILES)
_SEGMENT = re.compile(r"(\d{20})\.journal", re.ASCII)
_ARCHIVE = re.compile(r"(\d{10})-(\d{10})\.frames", re.ASCII)
UNFINISHED = ".tmp"


def segment_name(first: int) -> str:
    return f"{first:020d}.journal"


def segment_number(name: str) -> int | None:
    """The number of a segment's first entry. None for any other file."""
    return int(match[1]) if (match := _SEGMENT.fullmatch(name)) else None


def segments_among(names: Iterable[str]) -> list[int]:
    return sorted(first for first in map(segment_number, names) if first is not None)


def archive_name(seals: tuple[int, int]) -> str:
    return f"{seals[0]:010d}-{seals[1]:010d}.frames"


def archive_seals(name: str) -> tuple[int, int] | None:
    return (int(match[1]), int(match[2])) if (match := _ARCHIVE.fullmatch(name)) else None


def own_sizes(folder: Path, *, unfinished: bool = True) -> dict[str, int]:
    """Of the sidecar's own files: a log that someone keeps there must not cost it its frames."""
    sizes = {}
    with os.scandir(folder) as files:
        for file in files:
            name = file.name.removesuffix(UNFINISHED) if unfinished else file.name
            if name in _NAMES or _SEGMENT.fullmatch(name) or _ARCHIVE.fullmatch(name):
                with contextlib.suppress(FileNotFoundError):
                    sizes[file.name] = file.stat().st_size
    return sizes


def folder_size(folder: Path) -> int:
    return sum(own_sizes(folder).values())


def read_format(folder: Path, damage: Damage | None = None) -> int:
    """Raises StreamevalError unless it is a state folder that this release can read."""
    text = (folder / MARKER).read_bytes() if (folder / MARKER).is_file() else b""
    match = re.fullmatch(rb"format ([1-9]\d{0,8})[ \r\n]*", text)
    if match is not None and int(match[1]) > FORMAT:
        raise StreamevalError(
            f"{folder} is in format {int(match[1])}, and this version of streameval reads "
            f"formats 1 and {FORMAT}; upgrade it. If no newer version has used the folder, its "
            f"file {MARKER} is damaged: write 'format {FORMAT}' into it"
        )
    if match is not None:
        return int(match[1])
    if not text or not (folder / HISTORY).exists():
        raise StreamevalError(
            f"{folder} is not a sidecar's state folder: its file {MARKER} is missing or "
            "damaged, and does not name a format"
        )
    if damage is not None:
        damage.spared(f"{MARKER} is damaged, but the other files show the format")
    return FORMAT


def write_marker(folder: Path) -> None:
    replace_file(folder / MARKER, f"format {FORMAT}\n".encode())


@contextlib.contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Make the folder if need be, and keep other sidecars out of it."""
    try:
        import fcntl
    except ImportError:
        raise StreamevalError("--state needs Linux or another Unix") from None
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # The kernel drops this lock when the process ends, however it ends.
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.access(folder, os.W_OK):
                raise StreamevalError(f"--state {folder}: the folder cannot be written")
            if not (folder / MARKER).exists():
                if taken := sorted(own_sizes(folder).keys() - {MARKER + UNFINISHED}):
                    raise StreamevalError(
                        f"--state {folder}: this is no state folder, and the sidecar would "
                        f"overwrite its '{taken[0]}'; name a new folder"
                    )
                write_marker(folder)
                with contextlib.suppress(PermissionError):
                    sync_path(folder.resolve().parent)
        except BlockingIOError:
            raise StreamevalError(
                f"--state {folder}: another sidecar is using this folder; give each its own"
            ) from None
        except FileExistsError:
            raise StreamevalError(f"--state {folder}: this is a file, not a folder") from None
        except OSError as error:
            raise StreamevalError(f"--state {folder}: {error.strerror}") from None
        read_format(folder)
        yield


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_at(descriptor: int, data: bytes, offset: int) -> None:
    view = memoryview(data)
    while view:
        written = os.pwrite(descriptor, view, offset)
        view, offset = view[written:], offset + written


def write_from(path: Path, offset: int, data: bytes) -> None:
    """Durably make `data` all that the file holds after `offset`."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        os.ftruncate(descriptor, offset)
        write_at(descriptor, data, offset)
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def unfinished_path(path: Path) -> Path:
    return path.with_name(path.name + UNFINISHED)


def finish_file(path: Path) -> None:
    """Give a file that is whole and synced its own name."""
    os.replace(unfinished_path(path), path)
    sync_path(path.parent)


def replace_file(path: Path, data: bytes) -> None:
    """Whenever the power fails, the file is either all old or all new."""
    try:
        write_from(unfinished_path(path), 0, data)
        finish_file(path)
    finally:
        unfinished_path(path).unlink(missing_ok=True)
