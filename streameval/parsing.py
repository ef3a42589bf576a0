"""Maps and columns become records. All input is validated here, once, at the edge."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np

from streameval.errors import RecordError, shown, suggest
from streameval.float32 import one_as_written
from streameval.frame_parsing import OnBadRow, given, later_time, parse_frames
from streameval.records import (
    ANY,
    CONFIRM_KEYS,
    DEFAULT,
    EVERY_ASSET,
    MAX_NAME,
    RECORD_TYPES,
    Record,
    RecordType,
    StreamKey,
)
from streameval.times import SECOND, UNITS, parse_time

# The built-in types come first, as abstract ones are slow to check.
_MAP, _INTEGER = (dict, Mapping), (int, Integral)


def parse_record(raw: object, on_bad_row: OnBadRow | None = None) -> Record:
    """Validate one map from the wire, a JSON line or a table row. Raises RecordError.

    With `on_bad_row`, a bad row of a batch of frames is handed to it and costs only itself.
    """
    if not isinstance(raw, _MAP):
        raise RecordError("not_a_record", f"a record is a map, not {shown(raw)}")
    kind, unit = parse_type(given(raw, "type")), parse_unit(given(raw, "unit"))
    asset = parse_name(raw.get("asset"), "asset") or DEFAULT
    if asset == EVERY_ASSET and not kind.takes_every_asset:
        *some, last = (name for name, each in RECORD_TYPES.items() if each.takes_every_asset)
        text = f"asset = '*' is for {', '.join(some)} and {last}, not for {kind.name}"
        raise RecordError("bad_name", text)
    if kind.stored == "as_columns":
        return parse_frames(raw, _stream(raw, asset), unit, on_bad_row)
    fields: dict[str, Any] = {"t": None}
    if (t := given(raw, "t")) is not None:
        fields["t"] = parse_time(t, unit)
    for field, (name, form, is_required, choices) in _FURTHER_KEYS[kind.name]:
        value = raw.get(name)
        if value is None or (isinstance(value, str) and not value):
            if is_required and not fields.get("retracted"):
                raise _missing(name)
        elif form == "later_time":
            fields[field] = later_time(value, fields["t"], unit, name)
        elif form == "choice":
            fields[field] = _choice(value, name, choices)
        else:
            fields[field] = _READERS[form](value, name)
    if t is None and not (fields.get("retracted") and "id" in fields):
        raise _missing("t")
    if "end" in fields and fields.get("open"):
        raise RecordError("end_and_open", "the record has an `end` and is also `open`")
    if kind.name == "operating_point" and not fields.get("retracted"):
        names = [key.name for key in CONFIRM_KEYS]
        if not fields.keys() & names:
            text = f"an operating_point needs one of: {', '.join(names)}"
            raise RecordError("missing_key", text)
    if kind.is_of_stream:
        fields["stream"] = _stream(raw, asset)
    else:
        fields["asset"] = _shared(asset)
    if "cls" in fields:
        fields["cls"] = _shared(fields["cls"])
    record: Record = kind.struct(**fields)
    return record


def parse_type(value: object) -> RecordType:
    if value is None:
        raise _missing("type")
    if not isinstance(value, str) or value not in RECORD_TYPES:
        hint = suggest(value[:30] if isinstance(value, str) else "", set(RECORD_TYPES))
        raise RecordError("unknown_type", f"type = {shown(value)} is unknown; {hint}")
    return RECORD_TYPES[value]


def parse_name(value: object, key: str) -> str | None:
    """A name or id; None when it is absent."""
    if value is None:
        return None
    if isinstance(value, str):
        if len(value) > MAX_NAME:
            raise RecordError("name_too_long", f"{key} is longer than {MAX_NAME} characters")
        if not value.isascii() and any("\ud800" <= char <= "\udfff" for char in value):
            raise RecordError("bad_name", f"{key} = {shown(value)} is not valid Unicode")
        return str(value) or None
    if isinstance(value, Integral) and not isinstance(value, bool):
        return parse_name(str(value), key)
    raise RecordError("bad_name", f"{key} = {shown(value)} is neither text nor an integer")


def parse_unit(value: object) -> int:
    """Nanoseconds in one of a record's time units."""
    if value is None:
        return SECOND
    if not isinstance(value, str) or value not in UNITS:
        raise RecordError("bad_value", f"unit = {shown(value)}; use one of: s, ms, us, ns")
    return UNITS[value]


@lru_cache(maxsize=4096)
def _shared(name: str) -> str:
    """One object for a name that many records have."""
    return name


def _missing(key: str) -> RecordError:
    return RecordError("missing_key", f"the record has no `{key}`")


def _stream(raw: Mapping[Any, Any], asset: str) -> StreamKey:
    model = parse_name(raw.get("model"), "model") or DEFAULT
    return StreamKey(asset, model, parse_name(raw.get("class"), "class") or ANY)


def _text(value: object, key: str) -> str | None:
    return parse_name(value[:MAX_NAME] if isinstance(value, str) else value, key)


def _choice(value: object, key: str, choices: tuple[str, ...]) -> str:
    word = value.strip().casefold() if isinstance(value, str) else ""
    if word not in choices:
        raise RecordError("bad_value", f"{key} = {shown(value)}; use one of: {', '.join(choices)}")
    return word


def _flag(value: object, key: str) -> bool:
    if not (isinstance(value, int | Integral | np.bool_) and value in (0, 1)):
        raise RecordError("bad_value", f"{key} = {shown(value)} is neither true nor false")
    return bool(value)


def _integer(value: Any, key: str) -> int:
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    if isinstance(value, bool) or not isinstance(value, _INTEGER) or abs(int(value)) >= 2**63:
        raise RecordError("bad_value", f"{key} = {shown(value)} is not a 64-bit integer")
    return int(value)


def _count(value: object, key: str) -> int:
    if not 1 <= (count := _integer(value, key)) <= 2**31:
        raise RecordError("bad_value", f"{key} = {shown(value)} is not a count from 1 to 2^31")
    return count


def _number(value: object, key: str) -> float:
    is_finite = isinstance(value, int) and abs(value) < 2**1023
    is_finite |= isinstance(value, float | np.number) and bool(np.isfinite(value))
    if isinstance(value, bool) or not isinstance(value, Real) or not is_finite:
        raise RecordError("bad_value", f"{key} = {shown(value)} is not a finite number")
    return one_as_written(float(value)) if isinstance(value, np.float32) else float(value)


_READERS: dict[str, Callable[[Any, str], object]] = {
    "name": parse_name,
    "text": _text,
    "flag": _flag,
    "integer": _integer,
    "count": _count,
    "number": _number,
}
# Each type's keys beside `t` and the names of its asset or stream.
_FURTHER_KEYS = {
    kind.name: [
        (key.field, key)
        for key in kind.keys.values()
        if key.name not in ("t", "asset", *("model", "class") * kind.is_of_stream)
    ]
    for kind in RECORD_TYPES.values()
}
