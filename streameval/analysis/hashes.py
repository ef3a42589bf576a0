"""Fingerprints that tie a result to the inputs and settings that it came from."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from streameval.settings import Settings
from streameval.traces.files import open_stored
from streameval.traces.source import Source


def sha256_of(path: str | os.PathLike[str]) -> str:
    """Of a file, what `sha256sum` prints. Of a folder, the hash of its files' hashes and names."""
    digest = hashlib.sha256()
    if os.path.isdir(path):
        for file in sorted(file for file in Path(path).rglob("*") if file.is_file()):
            with suppress(FileNotFoundError):  # a running sidecar replaces its files
                name = file.relative_to(path).as_posix()
                digest.update(os.fsencode(f"{sha256_of(file)}  {name}\n"))
    else:
        with open_stored(os.fspath(path)) as stream:
            while chunk := stream.read(1 << 20):
                digest.update(chunk)
    return digest.hexdigest()


def source_hashes(sources: Iterable[Source]) -> list[dict[str, str | int]]:
    return [{"name": s.name, "bytes": s.size, "sha256": sha256_of(s.path)} for s in sources]


def settings_sha256(settings: Settings) -> str:
    """Of the settings in force, flags included. Comments and the order of keys do not count."""
    text = json.dumps(settings.raw, sort_keys=True, separators=(",", ":"), default=str)
    return hashlib.sha256(text.encode()).hexdigest()
