"""A simulated power cut. A kill leaves the page cache intact; this discards what was not synced.

A file keeps the bytes that it had at its last fsync, and a folder the names that it had at its own.
"""

import json
import os
import random
import stat
from pathlib import Path


def record_syncs(disk: Path) -> None:
    """Note every fsync of this process in the folder `disk`, on the same file system."""
    real = os.fsync
    notes = os.open(disk / "syncs", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def fsync(descriptor: int) -> None:
        status = os.fstat(descriptor)
        real(descriptor)
        names = None
        if stat.S_ISDIR(status.st_mode):
            names = {file.name: file.inode() for file in os.scandir(descriptor) if file.is_file()}
            for name, inode in names.items():  # a link keeps what is later replaced or deleted
                if not (disk / str(inode)).exists():
                    os.link(name, disk / str(inode), src_dir_fd=descriptor)
        os.write(notes, json.dumps([status.st_ino, status.st_size, names]).encode() + b"\n")

    os.fsync = fsync


def cut_power(disk: Path, folder: Path, rng: random.Random) -> int:
    """After the process has ended. Half the time a torn write stays. Returns the bytes lost."""
    notes = [json.loads(line) for line in (disk / "syncs").read_text().splitlines()]
    sizes = {inode: size for inode, size, _ in notes}
    listings = [names for inode, _, names in notes if inode == folder.stat().st_ino]
    lost = 0
    for path in list(folder.iterdir()):
        lost += path.stat().st_size - min(path.stat().st_size, sizes.get(path.stat().st_ino, 0))
        path.unlink()
    for name, inode in (listings[-1] if listings else {}).items():
        path = folder / name
        os.link(disk / str(inode), path)
        synced, size = sizes.get(inode, 0), path.stat().st_size
        if synced < size:
            torn = rng.randrange(size - synced) if rng.random() < 0.5 else 0
            os.truncate(path, synced + torn)
    return lost
