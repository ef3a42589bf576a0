"""The files of a state folder, and writing to them so that a power cut loses nothing synced."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from streameval.errors import StreamevalError

FORMAT = 1
MARKER = "streameval-state"
LABELS = "labels"  # what is kept of the segments that made room
CHECKPOINT = "checkpoint"
PREVIOUS = "checkpoint.previous"  # from before a change of settings that lost history
LABEL_MEMORY = "label-file.msgpack"  # what `serve --labels` has sent
_NAMES = (MARKER, LABELS, CHECKPOINT, PREVIOUS, LABEL_MEMORY)
_SEGMENT = re.compile(r"\d{20}\.journal", re.ASCII)
_UNFINISHED = ".tmp"
_NEW_MARKER = MARKER + _UNFINISHED


def segment_path(folder: Path, first: int) -> Path:
    return folder / f"{first:020d}.journal"


def list_segments(folder: Path) -> list[int]:
    """The number of each segment's first entry, oldest first."""
    return sorted(int(name[:20]) for name in os.listdir(folder) if _SEGMENT.fullmatch(name))


def _is_own(name: str) -> bool:
    return name.removesuffix(_UNFINISHED) in _NAMES or _SEGMENT.fullmatch(name) is not None


def read_if_there(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def check_format(folder: Path) -> None:
    match = re.fullmatch(rb"format (\d{1,9})\s*", read_if_there(folder / MARKER))
    if match is None:
        raise StreamevalError(
            f"{folder} is not a sidecar's state folder: it has no file {MARKER} "
            f"that reads 'format {FORMAT}'"
        )
    if int(match[1]) != FORMAT:
        raise StreamevalError(
            f"{folder} is in format {int(match[1])}, and this version of streameval reads "
            f"format {FORMAT}; upgrade it"
        )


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
                if taken := sorted(filter(_is_own, set(os.listdir(folder)) - {_NEW_MARKER})):
                    raise StreamevalError(
                        f"--state {folder}: this is no state folder, and the sidecar would "
                        f"overwrite its '{taken[0]}'; name a new folder"
                    )
                replace_file(folder / MARKER, f"format {FORMAT}\n".encode())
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
        check_format(folder)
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


def replace_file(path: Path, data: bytes) -> None:
    """Whenever the power fails, the file is either all old or all new."""
    unfinished = path.with_name(path.name + _UNFINISHED)
    try:
        write_from(unfinished, 0, data)
        os.replace(unfinished, path)
    finally:
        unfinished.unlink(missing_ok=True)
    sync_path(path.parent)


def folder_size(folder: Path) -> int:
    """Of the sidecar's own files: a log that someone keeps there must not cost it its journal."""
    size = 0
    with os.scandir(folder) as files:
        for file in files:
            with contextlib.suppress(FileNotFoundError):
                size += file.stat().st_size if _is_own(file.name) else 0
    return size
