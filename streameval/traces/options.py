"""What the user says about files, by flag or in a `[sources.NAME]` block of the settings."""

import codecs
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, timedelta, timezone, tzinfo
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from msgspec import Meta, Struct, structs

from streameval.errors import SettingsError, shown, suggest
from streameval.records import RECORD_TYPES
from streameval.setting_keys import Count, read_keys
from streameval.times import parse_duration

NAME_KEYS = ("asset", "model", "class")
FORMS = {name: key.form for kind in RECORD_TYPES.values() for name, key in kind.keys.items()}
TIME_KEYS = ("t", "end", "received", "emitted")
KEYS = ("type", "unit", "duration", "label", "predicted", "quality", "confidence", "length", *FORMS)

DateOrder = Literal["dmy", "mdy", "ymd"]
TimeUnit = Literal["s", "ms", "us", "ns", "excel", "samples"]
DurationUnit = Literal["ns", "us", "ms", "s", "min", "h", "d", "w"]
RepeatedHour = Literal["first", "second"]
Cells = dict[str, tuple[str, ...]]  # for each column, the values that select a row

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])([01]?\d)(?::?([0-5]\d))?", re.IGNORECASE)


class Transitions(Struct, frozen=True):
    """A journal with one row when a span starts and another when it ends."""

    column: str
    start: tuple[str, ...]
    end: tuple[str, ...]
    ignore: tuple[str, ...] = ()


class ReadOptions(Struct, frozen=True, kw_only=True):
    """How to read a file. What is not said is worked out from the file."""

    # For each key, the columns to take it from: the first that a file has. "a+b" joins two.
    columns: dict[str, tuple[str, ...]] = {}
    scores: dict[str, str] = {}  # a wide table: each model's score column
    class_scores: str | None = None  # the names of a classifier's columns, such as p_{class}
    healthy_class: str | None = None
    classes: tuple[str, ...] = ()  # all that `predicted` can name
    rows: str | None = None  # the key of a JSON object's list of rows
    sample_rate: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    warm_up: int | None = None  # nanoseconds
    where: Cells = {}
    where_not: Cells = {}
    cancelled: Cells = {}
    transitions: Transitions | None = None
    values: dict[str, dict[str, str]] = {}  # for each key, what a cell's text stands for
    aliases: dict[str, str] = {}
    fill: dict[str, str] = {}
    from_name: str | None = None
    timezone: str | None = None
    date_order: DateOrder | None = None
    time_unit: TimeUnit | None = None
    duration_unit: DurationUnit | None = None
    repeated_hour: RepeatedHour | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    header_row: Count | None = None
    sheets: tuple[str, ...] = ()
    skip_bad_rows: bool = False

    @property
    def names_classes(self) -> bool:
        """Whether a label column may hold classes."""
        is_told = self.class_scores is not None or self.healthy_class is not None
        return is_told or self.names_column("predicted")

    def names_column(self, key: str) -> bool:
        return any(self.columns.get(key, ()))

    def ignores(self, key: str) -> bool:
        """Whether `--column KEY=` says to read no column for it."""
        return "" in self.columns.get(key, ())

    def filters(self) -> list[tuple[str, tuple[str, ...], bool]]:
        """Each has a column, values, and whether rows with those are kept or left out."""
        kinds = ((self.where, True), (self.where_not, False))
        return [(name, values, keeps) for tests, keeps in kinds for name, values in tests.items()]

    def tested_columns(self) -> list[str]:
        """Those whose cells select rows."""
        transitions = [self.transitions.column] if self.transitions else []
        return [*self.where, *self.where_not, *self.cancelled, *transitions]

    def named_columns(self) -> list[str]:
        """Every column that these options speak of."""
        names = [name for choices in self.columns.values() for name in choices]
        names += [*self.scores.values(), *self.tested_columns(), self.class_scores or ""]
        return list(filter(None, names))

    def over(self, flags: "ReadOptions") -> "ReadOptions":
        """These options, with `flags` wherever they say nothing."""
        merged = {}
        for key, own in structs.asdict(self).items():
            other = getattr(flags, key)
            merged[key] = other | own if isinstance(own, dict) else own or other
        return ReadOptions(**merged)


def read_options(
    table: Mapping[str, Any], path: str = "", also: tuple[str, ...] = ()
) -> ReadOptions:
    """Check options that are shaped like a source block."""
    prefix = f"{path}." if path else ""
    shaped = {key: _shaped(key, value, prefix + key) for key, value in table.items()}
    options = ReadOptions(**read_keys(shaped, path, ReadOptions, also=also))
    _check_keys(options.columns, KEYS, f"{prefix}columns")
    _check_keys(options.values, KEYS, f"{prefix}values")
    _check_keys(options.fill, NAME_KEYS, f"{prefix}fill")
    try:
        if options.timezone is not None:
            find_zone(options.timezone)
        if options.from_name is not None:
            name_pattern(options.from_name)
        if options.class_scores is not None and options.class_scores.count("{class}") != 1:
            raise ValueError(
                "class_scores (--class-scores) must hold {class} once, as p_{class} does"
            )
        if options.time_unit == "samples" and options.sample_rate is None:
            raise ValueError("times that count samples need a sample_rate (--sample-rate)")
        _check_text_options(options)
    except ValueError as error:
        raise SettingsError(f"{path}: {error}" if path else str(error)) from None
    return options


def find_zone(name: str) -> tzinfo:
    """A zone by its IANA name, in any letter case, or a fixed offset such as +08:00."""
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    if match := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        zones = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() in zones:
        return ZoneInfo(zones[name.lower()])
    city = name.lower().replace(" ", "_").rpartition("/")[2]
    near = sorted(zone for key, zone in zones.items() if key.endswith(f"/{city}"))
    hint = f"did you mean '{near[0]}'?" if near else "write Europe/Berlin, Asia/Shanghai or +08:00"
    raise SettingsError(f"the time zone {shown(name)} is unknown; {hint}")


def name_pattern(template: str) -> re.Pattern[str]:
    """What `{model}_{asset}.csv` matches at the end of a path. `*` stands for any text."""
    parts = re.split(r"(\{[^{}]*\}|\*)", template)
    keys = [part[1:-1] for part in parts[1::2] if part != "*"]
    if not keys or not set(keys) <= {*NAME_KEYS, "folder"} or len(set(keys)) < len(keys):
        raise SettingsError(
            f"the name pattern {shown(template)} must hold {{asset}}, {{model}} or {{class}}, "
            "each at most once, as in {model}_{asset}.csv"
        )
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = ["[^/]*?" if p == "*" else f"(?P<{p[1:-1]}>[^/]+?)" for p in parts[1::2]]
    return re.compile(f"(?:^|/){''.join(parts)}$")


def _check_text_options(options: ReadOptions) -> None:
    separator = options.separator
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"the separator {shown(separator)} must be one character, tab or space")
    if options.encoding is not None:
        try:
            "a".encode(codecs.lookup(options.encoding).name)
        except (LookupError, UnicodeError):
            hint = "write utf-8, utf-16, gbk, cp1252 or the like"
            raise ValueError(f"the encoding {shown(options.encoding)} is unknown; {hint}") from None


def _check_keys(given: Iterable[str], known: tuple[str, ...], place: str) -> None:
    for key in given:
        if key not in known:
            raise SettingsError(f"{place}: {shown(key)} is not a key here; {suggest(key, known)}")


def _shaped(key: str, value: Any, place: str) -> Any:
    """TOML allows one value for a list, and numbers for text. ReadOptions has one form of each."""
    if key == "columns":
        return {k: _column_choices(v, f"{place}.{k}") for k, v in _items(value, place)}
    if key in ("where", "where_not", "cancelled"):
        return {k: one_or_more(v, f"{place}.{k}") for k, v in _items(value, place)}
    if key == "scores" and not isinstance(value, Mapping):
        return {column: column for column in one_or_more(value, place)}
    if key in ("scores", "aliases", "fill"):
        return {k: _text(v, f"{place}.{k}") for k, v in _items(value, place)}
    if key == "values":
        return {k: _shaped("aliases", v, f"{place}.{k}") for k, v in _items(value, place)}
    if key == "transitions":
        rows = {
            k: v if k == "column" else one_or_more(v, f"{place}.{k}")
            for k, v in _items(value, place)
        }
        return read_keys(rows, place, Transitions)
    if key == "healthy_class":
        return _text(value, place)
    if key == "warm_up":
        try:
            return parse_duration(value)
        except ValueError as error:
            raise SettingsError(f"{place}: {error}") from None
    if key in ("sheets", "classes"):
        return one_or_more(value, place)
    if key == "separator" and isinstance(value, str):
        return _SEPARATOR_NAMES.get(value.lower(), value)
    if key in ("date_order", "time_unit", "duration_unit", "repeated_hour", "decimal"):
        kinds = {field.name: field.type for field in structs.fields(ReadOptions)}
        choices = kinds[key].__args__[0].__args__
        if value not in choices:
            raise SettingsError(f"{place} = {shown(value)}; use one of: {' '.join(choices)}")
    return value


def _column_choices(value: Any, place: str) -> tuple[str, ...]:
    # A TOML list names a date and a time column; flags hand over a tuple of alternatives.
    return value if isinstance(value, tuple) else ("+".join(one_or_more(value, place)),)


def _items(value: Any, place: str) -> Iterable[tuple[str, Any]]:
    if not isinstance(value, Mapping):
        raise SettingsError(f'{place} must be a table, such as {{ name = "value" }}')
    return value.items()


def one_or_more(value: Any, place: str) -> tuple[str, ...]:
    return tuple(
        _text(item, place) for item in (value if isinstance(value, list | tuple) else [value])
    )


def _text(value: Any, place: str) -> str:
    if not isinstance(value, str | int | float):
        raise SettingsError(f"{place} is {shown(value)}, not text or a number")
    return str(value).lower() if isinstance(value, bool) else str(value)
