"""The columns that hold no key, but say which recording a row is of, or whether it counts."""

import re
from typing import NamedTuple

import numpy as np

from streameval.traces import headers
from streameval.traces.columns.cells import are_decimals, is_nothing
from streameval.traces.columns.ends import numbers_in
from streameval.traces.columns.layout import Layout
from streameval.traces.reading import Reading
from streameval.traces.recordings import SERIES
from streameval.traces.table import Coded, Column, Mask, Table, as_coded, cell_text, texts

_RECORDING = re.compile(
    r"(audio|sound|video|wav|source|input|data|begin|original)?"
    r"(file|path|clip|audio|wav|video|recording|run|session|trial|experiment|episode|dataset|series|"
    r"sequence|entity|subject|patient|participant|engine|motor|bearing|vehicle|vin|serial|host|server|"
    r"node|instance|station|site|sensor|chan|channel|tag|kpi|well|meter|inverter|battery|cell|robot|"
    r"datei|文件|录音)(name|id|no|nr|number|path|key|uid|uuid|名)?|fname|ytid"
)
_FILE_NAME = re.compile(
    r"(?i)[^\n]+\.(wav|flac|mp3|ogg|edf|csv|tsv|mat|npy|h5|parquet|mp4|avi|tdms)"
)
_MESSAGE = re.compile("message|msg|code|text|descr|comment|note|remark|attach|report")
_LABEL = re.compile(r"label|truth|^(is)?(anomaly|anomalous|fault|failure)$|^(target|ytrue)$|标签")
_RATING = re.compile(r"rating|class|type$|category|verdict|annotation|^event$|condition$|类别|类型")
_FAULTY = {"anomaly", "anomalous", "abnormal", "fault", "faulty", "failure", "attack"}


class Qualifiers(NamedTuple):
    recordings: list[int]  # unused columns that name a file, a clip, an entity or a series
    ratings: dict[int, bool]  # those that may call a span healthy; True if `0` there surely does
    qualities: dict[int, int]  # the quality column of each score column
    is_joined: bool  # its series were joined on time, so an empty cell is no row
    is_dated: bool  # else its times count from a run's start

    def positions(self) -> list[int]:
        return [*self.recordings, *self.ratings, *self.qualities.values()]


def find_qualifiers(table: Table, layout: Layout, reading: Reading, is_dated: bool) -> Qualifiers:
    if layout.is_records:
        return Qualifiers([], {}, {}, False, is_dated)
    source, cells = reading.source, table.sample.columns
    names = {p: headers.plain(table.header[p]) for p in layout.unused}
    recordings = []
    if source.overview is not None and "asset" not in reading.options.fill:
        recordings = [p for p in names if _names_recordings(table, p, source.kind)][:4]
    if source.kind != "frame":
        is_judged = not reading.options.ignores("label") and "label" not in layout.keys
        found = {p: _rates(name, cells[p]) for p, name in names.items() if is_judged}
        ratings = {p: is_label for p, is_label in found.items() if is_label is not None}
        return Qualifiers(recordings, ratings, {}, False, is_dated)
    scores = [*layout.keys.get("score", ()), *layout.scores.values()]
    qualities: dict[int, int] = {}
    for position in (*scores, *layout.class_scores.values(), *layout.keys.get("predicted", ())):
        own = re.compile(f"{headers.plain(table.header[position])}(data)?(quality|valid|validity)")
        columns = [p for p, name in names.items() if own.fullmatch(name)]
        columns += layout.keys.get("quality", ())
        if columns and not reading.options.ignores("quality"):
            qualities[position] = columns[0]
    filled = [is_filled(cells[position]) for position in scores]
    if len(filled) == 1 and not filled[0].all():  # the other series may be left unread
        others = [np.isfinite(numbers_in(cells[p])) for p in layout.unused[:200]]
        filled += [other for other in others if other.any() and not (other & filled[0]).any()]
    is_joined = not (source.is_live and table.is_maps) and are_joined(filled)
    return Qualifiers(recordings, {}, qualities, is_joined, is_dated)


def _rates(name: str, column: Column) -> bool | None:
    """Whether `0` or `normal` in it surely means healthy. None if it does not rate its rows."""
    if _LABEL.search(name):
        return not (numbers_in(column) > 1).any()
    words = {headers.plain(text) for text in texts(column)}
    if _RATING.search(name):
        return bool(words & _FAULTY) and words <= _FAULTY | {"normal", "ok"}
    is_state = re.search("(state|status|quality|health)$", name)
    return False if is_state and words & {"normal", "healthy", "nofault", "bad"} else None


def _names_recordings(table: Table, position: int, kind: str) -> bool:
    name, cells = table.header[position], texts(table.sample.columns[position])
    if kind == "frame" and 2 * len(cells) > table.sample.size > 20:  # such as each frame's image
        return False
    if _RECORDING.fullmatch(headers.plain(name)) or SERIES.match(name):
        return not any(re.fullmatch(r"-?\d+\.\d+", text) for text in cells[:20])  # a measurement
    is_files = bool(cells) and all(map(_FILE_NAME.fullmatch, cells))
    return is_files and not _MESSAGE.search(name.lower())


def is_filled(column: Column) -> Mask:
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        return ~np.isnan(column)
    if isinstance(column, Coded) and are_decimals(column.values):
        return np.ones(len(column.codes), np.bool_)
    # Grafana writes `undefined` where a join found no row.
    return ~as_coded(column).where(lambda value: is_nothing(value) or value == "undefined")


def are_joined(filled: list[Mask]) -> bool:
    """Whether columns are filled on different rows, and not just short of a reading at times."""
    if len(filled := [column for column in filled if column.any()]) < 2:
        return False
    rows = np.array(filled)
    count = rows.sum(axis=0)
    if count.max() == 1 and rows.sum(axis=1).min() > 1:
        return True
    # A slower series has, after most of its rows, a row of the others alone.
    lone = (rows[:, :-1] & ~rows[:, 1:] & (count[1:] > 0)).sum(axis=1)
    return bool(((lone > 2) & (3 * lone >= 2 * rows.sum(axis=1))).any())


def bad_quality(column: Column, name: str, reading: Reading) -> Mask:
    """The rows that a quality column calls bad. Codes that have two readings get a warning."""
    coded = as_coded(column)
    numbers = set(numbers_in(coded._replace(codes=np.arange(len(coded.values), dtype=np.int32))))
    codes = {int(n) for n in numbers if n.is_integer()}
    is_flag = re.search("valid|good", name.lower()) is not None
    is_classic = any(192 <= code <= 219 for code in codes) and max(codes) < 256  # of OPC DA

    def is_bad(value: object) -> bool:
        text = cell_text(value).casefold().removesuffix(".0")
        if re.fullmatch(r"\d{1,10}|0x[0-9a-f]{1,8}", text):
            code = int(text, 16 if "x" in text else 10)
            is_ua_bad = code >> 31 == 1
            return is_ua_bad or (is_flag and code == 0) or (is_classic and code < 64)
        return (
            text.startswith(("bad", "invalid", "false", "schlecht", "ungültig", "坏"))
            or text == "no"
        )

    bad = coded.where(is_bad)
    mend = "--column quality= keeps them"
    reading.warn(f"frames whose {name!r} is bad, read as having no reading ({mend})", bad.sum())
    doubted = coded.where(lambda v: cell_text(v).casefold().startswith(("uncertain", "question")))
    if is_classic:
        doubted |= (numbers_in(coded) >= 64) & (numbers_in(coded) < 192)
    reading.warn(f"frames whose {name!r} is uncertain, read as they are (--where)", doubted.sum())
    is_unknown = (
        not (is_flag or is_classic or bad.any())
        and len(codes) > (not reading.source.is_live)
        and max(codes) < 2**30
    )
    if is_unknown and len(codes) == np.isfinite(list(numbers)).sum() <= 8:
        reading.warn(
            f"column {name!r} holds codes that may mark bad readings, and all count; say which "
            'do in a source block, as in values = { quality = { "0" = "bad" } }, or use --where'
        )
    return bad
