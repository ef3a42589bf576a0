"""Reads a results table, in any shape that other files may have."""

import unicodedata
from collections.abc import Iterator

from msgspec import structs

from streameval.analysis.ranking.results import (
    KEYS,
    SAMPLES,
    SHARED_RUNS,
    VERSION,
    Gathered,
    Results,
    Row,
)
from streameval.analysis.ranking.scoring import Scoring
from streameval.analysis.ranking.units import quantity
from streameval.errors import StreamevalError, shown
from streameval.settings import Settings
from streameval.traces.columns.cells import NOTHING
from streameval.traces.headers import plain
from streameval.traces.inputs import Inputs, find_sources
from streameval.traces.notes import ReadNotes
from streameval.traces.options import ReadOptions
from streameval.traces.reading import Reading
from streameval.traces.text_rows import TextRows

_TEXTS = (*KEYS, VERSION, SHARED_RUNS)
_ALIASES = {"model": "model_id", "taskid": "task", "runid": "run"}
_FOR_ANY_TABLE = dict.fromkeys(("encoding", "separator", "decimal", "header_row")) | {"sheets": ()}


def from_table(path: str, options: ReadOptions, scoring: Scoring) -> Gathered:
    """`path` may be a folder or a glob, with a file for each model."""
    if structs.replace(options, **_FOR_ANY_TABLE) != ReadOptions():
        raise StreamevalError(
            "of the flags for files, --results takes only --encoding, --separator, --decimal, "
            "--header-row and --sheet"
        )
    sources, notes = find_sources(Inputs((path,), options=options), Settings()), ReadNotes()
    expected = [*_TEXTS, SAMPLES, *(column.name for column in scoring.columns())]
    header: list[str] = []
    rows: list[tuple[Row, str]] = []
    for source in sources:
        reading = Reading(source, notes)
        reading.expected = expected
        table = TextRows(reading)
        names = _column_names(table.header, expected, reading)
        header += names
        rows += _rows(table, names, scoring, reading)
    results = Results(scoring, dict.fromkeys(filter(None, header)), path)
    for row, place in rows:
        results.add(row, place)
    return Gathered(results, notes.lines(), sources)


def _column_names(header: list[str], expected: list[str], reading: Reading) -> list[str]:
    """`Model ID` is `model_id`, and `Latency (ms) p99` is `latency_ms.p99`."""
    known = {plain(name): name for name in expected}
    present = set(map(plain, header))
    known |= {alias: name for alias, name in _ALIASES.items() if plain(name) not in present}
    # `Recall (%)` is another column than `recall`, though they differ only in punctuation.
    header = [f"{name.rstrip('%()[]_ ')}_pct" if "%" in name else name for name in header]
    names = [name if name in expected else known.get(plain(name), name) for name in header]
    for key in KEYS:
        if key not in names:
            raise reading.error(
                f"a results table needs the columns {', '.join(KEYS)}, and `{key}` is not among: "
                f"{', '.join(filter(None, header)) or 'nothing'}"
            )
    return names


def _rows(
    table: TextRows, names: list[str], scoring: Scoring, reading: Reading
) -> Iterator[tuple[Row, str]]:
    """Only the columns that are used, so that a column of remarks may hold anything."""
    keys = {column.key for column in scoring.columns()}
    measured = {name: quantity(name, scoring.units) for name in names}
    used = {name for name in names if name in (*_TEXTS, SAMPLES) or measured[name].key in keys}
    for name in sorted(used):
        if names.count(name) > 1:
            raise reading.error(f"two columns are {name}; remove or rename one")
    for line, cells in table.rows:
        place = f"{reading.source.name}, {line}"
        texts = {name: cell for name, cell in zip(names, cells, strict=True) if name in used}
        if not any(texts.values()) or cells == table.header:  # as where files were joined
            continue
        # An accent may be one character or two, and both look the same.
        row: dict[str, object] = {k: unicodedata.normalize("NFC", v) for k, v in texts.items()}
        for name in (name for name in texts if name not in _TEXTS):
            text = texts[name].removesuffix("%") if measured[name].unit == "%" else texts[name]
            try:
                row[name] = None if text.casefold() in NOTHING else table.number(text)
            except ValueError as error:
                raise StreamevalError(f"{place}, column {name}: {shown(text)} {error}") from None
        yield row, place
