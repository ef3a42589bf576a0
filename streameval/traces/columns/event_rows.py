"""Rows of faults, alarms, exclusions and the other records that are not frames."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from streameval.errors import RecordError
from streameval.parsing import parse_record
from streameval.records import (
    ANY,
    CONFIRM_KEYS,
    RECORD_TYPES,
    Alarm,
    Heartbeat,
    Ints,
    Record,
    SpanRecord,
    asset_of,
    identity,
)
from streameval.times import NO_TIME
from streameval.traces import headers
from streameval.traces.columns import cells
from streameval.traces.columns.durations import Durations
from streameval.traces.columns.keys import KeyReader
from streameval.traces.columns.pairing import Pairing
from streameval.traces.columns.time_columns import PLACEHOLDER
from streameval.traces.notes import KeyColumns
from streameval.traces.options import FORMS, NAME_KEYS, TIME_KEYS
from streameval.traces.reading import BadRows
from streameval.traces.table import (
    ABSENT,
    Chunk,
    Coded,
    Mask,
    Rows,
    as_coded,
    cell_text,
    code,
    combinations,
    constant,
)

_READ_APART = (*TIME_KEYS, "open", "retracted", "score")
_POINT_KEYS = {key.name for key in CONFIRM_KEYS}


class EventRows:
    def __init__(self, keys: KeyReader, pairing: Pairing | None) -> None:
        self._keys, self._layout, self._reading = keys, keys.layout, keys.reading
        self._pairing = pairing
        self._by_id: dict[Hashable, SpanRecord] = {}
        self._noted: set[tuple[Any, ...]] = set()  # by `_note_names`
        has, options = self._layout.keys, keys.reading.options
        self._is_export = not (self._layout.is_records or "rev" in has or pairing)
        self._merges = (
            self._is_export and "retracted" not in has and bool(keys.reading.source.overview)
        )
        self._has_codes = not (options.cancelled or options.columns.get("id"))
        given = (key for key in self._layout.keys if key in FORMS and key not in _READ_APART)
        self._further = list(dict.fromkeys([*NAME_KEYS, "id", *given]))

    def records(self, chunk: Chunk, kinds: Coded, cancelled: Mask) -> Iterator[Record]:
        bad = BadRows(self._keys.table, chunk)
        columns = self._columns(chunk, kinds, cancelled, bad)
        is_start = self._transitions(chunk, bad)
        keeper = self._reading.notes.keeper if self._pairing is None else None
        rows = np.flatnonzero(bad.good() if keeper is None else bad.good() & keeper.lacks(columns))
        cells_of, records = {key: _cells(each, rows) for key, each in columns.items()}, []
        for row, *values in zip(rows.tolist(), *cells_of.values(), strict=True):
            try:
                records.append((row, parse_record(dict(zip(columns, values, strict=True)))))
            except RecordError as error:
                bad.add(row, error.reason, (), str(error))
        bad.report(self._reading)
        self._note_names(columns, np.flatnonzero(bad.good()))
        if keeper is not None:
            keeper.keep(bad.good(), records)
            return
        for row, record in records:
            self._survey(record)
            if self._pairing is None:
                yield self._identified(record)
            else:
                self._pairing.add(record, bool(is_start[row]))

    def _columns(self, chunk: Chunk, kinds: Coded, cancelled: Mask, bad: BadRows) -> KeyColumns:
        keys = self._keys
        coded = {key: self._values(chunk, key, kinds, bad) for key in self._further}
        coded["type"] = kinds
        if "class" not in keys.file.given_names:
            coded["class"] = self._stated_classes(chunk, coded["class"])
        retracted = keys.flags(chunk, "retracted", bad) | cancelled
        t = keys.times(chunk, "t", bad)
        if "t" in self._layout.keys and (lacks_t := t == NO_TIME).any():
            lacks_t &= ~(retracted & coded["id"].where(bool))
            keys.fail(bad, "t", "missing_key")(lacks_t, "is not a time")
        is_span = kinds.where(lambda kind: kind in RECORD_TYPES and RECORD_TYPES[kind].is_span)
        end, is_open = self._ends(chunk, t, is_span & ~retracted, bad)
        if self._pairing is None:
            alone = is_span & ~retracted & (end == NO_TIME) & ~is_open & bad.good()
            for number in np.unique(kinds.codes[alone]).tolist():
                self._onsets_alone(kinds.values[number], (alone & (kinds.codes == number)).sum())
        times = {"t": t, "end": end, "emitted": keys.times(chunk, "emitted", bad, after=t)}
        flags = {"open": _coded_flags(is_open), "retracted": _coded_flags(retracted)}
        return {**coded, **times, **flags, "unit": constant("ns", chunk.size)}

    def _stated_classes(self, chunk: Chunk, classes: Coded) -> Coded:
        """None where a row names none: an operating point is then of every class, not of `any`."""
        if "class" not in self._layout.keys:
            return classes._replace(values=[None])
        says_any = as_coded(self._keys.column(chunk, "class")).where(lambda v: ANY in cell_text(v))
        is_stated = says_any | classes.where(ANY.__ne__)
        codes = np.where(is_stated, classes.codes, np.int32(len(classes.values)))
        return Coded([*classes.values, None], codes)

    def _ends(self, chunk: Chunk, t: Ints, stands: Mask, bad: BadRows) -> tuple[Ints, Mask]:
        keys, has = self._keys, self._layout.keys
        end = keys.times(chunk, "end", bad, after=t)
        if "duration" in has:
            lengths = Durations(keys).read(chunk, keys.fail(bad, "duration", "bad_value"))
            end = np.where((end == NO_TIME) & (lengths >= 0) & (t != NO_TIME), t + lengths, end)
        is_open, placeholder = keys.flags(chunk, "open", bad), end == PLACEHOLDER
        end = np.where(placeholder, NO_TIME, end)
        unsaid = stands & (end == NO_TIME) & ~is_open
        if "open" in has:
            unsaid &= ~as_coded(keys.column(chunk, "open")).where(cell_text)
        # In a record an empty cell is an absent key. In an export it means "not yet".
        is_record = self._layout.is_records or "open" in has
        if is_record or self._pairing is not None or not has.keys() & {"end", "duration"}:
            if not keys.table.is_maps and "open" not in has and "end" in has:
                remark = "rows with a `type` and an empty end, read as an onset alone (add `open`)"
                self._reading.warn(remark, (unsaid & ~placeholder).sum())
            unsaid &= placeholder
        elif keys.table.is_maps:
            column = as_coded(keys.column(chunk, "end" if "end" in has else "duration"))
            unsaid &= column.where(lambda value: value is not ABSENT)
        self._reading.count(
            "rows whose end is empty or a placeholder, read as still open", unsaid.sum()
        )
        return end, is_open | unsaid

    def _onsets_alone(self, kind: str, count: int) -> None:
        """An end column that went unrecognised must not pass for a list of onsets."""
        layout, reading = self._layout, self._reading
        has_ends = bool(layout.keys.keys() & {"end", "duration"})
        mends = " or ".join(layout.end_mends)
        if kind == "exclude":
            if not has_ends and not layout.is_records and "open" not in layout.keys:
                raise reading.error(
                    "no column is read as the end of these exclusions, so each would exclude only "
                    f"an instant; say {mends or '--column end=NAME or --column duration=NAME'}. "
                    f"Its columns are {headers.listed(self._keys.table.header)}"
                )
            reading.warn("exclusions with no end, which exclude only an instant", count)
        elif layout.is_records and self._keys.table.is_maps:
            return
        elif has_ends:
            if self._keys.table.is_maps and "open" not in layout.keys:
                reading.count(f"{kind}s with no key for their end, read as an onset alone", count)
        elif not reading.options.ignores("end"):
            (reading.warn if mends else reading.say)(
                f"no column is known to hold an end, so each {kind} is an onset alone; if they "
                f"have ends, say {mends or '--column end=NAME'} (--column end= says they have none)"
            )
        elif mends:
            reading.say(f"each {kind} is an onset alone, as told; to read its end, add {mends}")

    def _values(self, chunk: Chunk, key: str, kinds: Coded, bad: BadRows) -> Coded:
        """Numbers that cannot be read are left to `parse_record`, which knows who needs them."""
        if FORMS[key] in ("name", "text", "choice"):
            return self._keys.names(chunk, key, bad)
        if FORMS[key] == "flag":
            return _coded_flags(self._keys.flags(chunk, key, bad))
        column = self._keys.column(chunk, key)
        is_setting = key in _POINT_KEYS
        if is_setting and self._keys.table.is_maps:
            # JSON has null for a key that is not given, so NaN is refused, as on the wire.
            if isinstance(column, np.ndarray):
                column = code(column.tolist())
            values, codes = as_coded(column)
            return Coded([v if _is_word_for_nothing(v) else self._number(v) for v in values], codes)
        column = as_coded(column)
        for number, word in enumerate(column.values if is_setting else ()):
            if not _is_word_for_nothing(word):
                continue
            rows = (column.codes == number) & kinds.where("operating_point".__eq__)
            remark = f"operating points whose {key!r} is {word!r}, read as not giving it"
            self._reading.warn(remark, rows.sum())
        return Coded(list(map(self._number, column.values)), column.codes)

    def _number(self, value: object) -> object:
        try:
            return None if cells.is_nothing(value) else self._keys.numbers.of(value)
        except ValueError:
            return value

    def _transitions(self, chunk: Chunk, bad: BadRows) -> Mask:
        """Which rows start a span."""
        rule = self._reading.options.transitions
        if rule is None:
            return np.ones(chunk.size, np.bool_)
        starts, ends = (self._keys.selected(chunk, rule.column, v) for v in (rule.start, rule.end))
        fail = bad.of([self._layout.tested[rule.column]], "bad_value")
        fail(~starts & ~ends, "is not in `start`, `end` or `ignore` of the block's transitions")
        return starts

    def _note_names(self, columns: KeyColumns, good: Rows) -> None:
        named = [key for key in NAME_KEYS if key == "asset" or key in self._layout.keys]
        coded = [as_coded(columns[key]) for key in ("type", "retracted", *named)]
        firsts = good[np.sort(np.unique(combinations(coded)[1][good], return_index=True)[1])]
        found = zip(*(_cells(column, firsts) for column in coded), strict=True)
        self._noted.update(new := [each for each in found if each not in self._noted])
        for kind, is_retracted, *names in new:
            is_retracted &= "retracted" in RECORD_TYPES[kind].keys
            stated = {key: name for key, name in zip(named, names, strict=True) if name}
            self._reading.met("" if is_retracted else kind, stated)

    def _survey(self, record: Record) -> None:
        survey = self._reading.notes.survey
        if isinstance(record, Heartbeat):
            survey.covering.add(record.stream.model)
        elif isinstance(record, SpanRecord) and (asset := asset_of(record)) in survey.extents:
            survey.extents[asset] = max(survey.extents[asset], record.end or record.t or 0)

    def _identified(self, record: Any) -> Any:
        if not (self._is_export and isinstance(record, SpanRecord)) or record.retracted:
            return record
        is_code = isinstance(record, Alarm) and self._has_codes
        if self._merges and (record.id is None or is_code):
            return self._keys.file.spans.add(record)
        if record.id is not None:
            earlier = self._by_id.get(own := identity(record), record)
            remark = "rows that replace an earlier row with the same id (--column id= keeps both)"
            self._reading.warn(remark, earlier != record)
            self._by_id[own] = record
        return record


def _is_word_for_nothing(value: object) -> bool:
    """Such as NaN or n/a, which a failed computation leaves. An empty cell is none."""
    return cells.is_nothing(value) and (isinstance(value, float) or bool(cell_text(value)))


def _coded_flags(flags: Mask) -> Coded:
    return Coded([False, True], flags.astype(np.int32))


def _cells(column: Coded | Ints, rows: Rows) -> list[Any]:
    if isinstance(column, Coded):
        return list(map(column.values.__getitem__, column.codes[rows].tolist()))
    return [None if t == NO_TIME else t for t in column[rows].tolist()]
