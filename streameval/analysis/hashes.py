"""Fingerprints that tie a result to the inputs and settings that it came from."""

import hashlib
import json
import os
from pathlib import Path

from streameval.settings import Settings


def sha256_of(path: str | os.PathLike[str]) -> str:
    """Of a file, what `sha256sum` prints. Of a folder, the hash of its files' hashes and names."""
    path = Path(path)
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        lines = (f"{sha256_of(file)}  {file.relative_to(path).as_posix()}\n" for file in files)
        return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def settings_sha256(settings: Settings) -> str:
    """Of the settings in force, flags included. Comments and the order of keys do not count."""
    text = json.dumps(settings.raw, sort_keys=True, separators=(",", ":"), default=str)
    return hashlib.sha256(text.encode()).hexdigest()
