"""Writing the files of a report, a tuning or a ranking."""

import csv
import functools
import io
import itertools
import json
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from streameval.errors import StreamevalError
from streameval.replay.ledger_file import spreadsheet_text


def at_path(data: Mapping[str, Any], path: str) -> Any:
    """The value at a path such as `delay.p95`."""
    return functools.reduce(operator.getitem, path.split("."), data)


def json_text(data: object) -> str:
    return json.dumps(data, indent=1, ensure_ascii=False, allow_nan=False, default=str) + "\n"


def csv_text(rows: Sequence[Mapping[str, object]]) -> str:
    def cell(value: object) -> object:
        if isinstance(value, bool):
            return str(value).lower()
        return spreadsheet_text(value) if isinstance(value, str) else value

    header = list(dict.fromkeys(key for row in rows for key in row))
    out = io.StringIO()
    csv.writer(out).writerows([header, *([cell(row.get(key)) for key in header] for row in rows)])
    return out.getvalue()


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # a file's name need not be valid Unicode


def refuse_overwriting(paths: Iterable[Path], inputs: Sequence[str | os.PathLike[str]]) -> None:
    for path in paths:
        if path.exists() and any(os.path.exists(one) and path.samefile(one) for one in inputs):
            raise StreamevalError(
                f"{path} is an input, and would be overwritten; give an --out apart from the inputs"
            )


def refuse_writing_among(paths: Iterable[Path], inputs: Sequence[str]) -> None:
    """No output may lie in a folder of inputs, where the next run would take it for a trace."""
    folders = [Path(one) for one in inputs if os.path.isdir(one)]
    for path, folder in itertools.product(paths, folders):
        if path.resolve().is_relative_to(folder.resolve()):
            raise StreamevalError(
                f"{path} would lie among the inputs in {folder}; give an --out apart from them"
            )


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StreamevalError(f"--out {path}: cannot make this folder: {error.strerror}") from None


def save(path: Path, text: str) -> None:
    make_folder(path.parent)
    path.write_bytes(encoded(text))
