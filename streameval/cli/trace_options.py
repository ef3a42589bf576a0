"""The flags that say which files to read, and how."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from streameval.cli.flags import DashedText, Texts
from streameval.errors import StreamevalError, shown

if TYPE_CHECKING:
    from streameval.traces.inputs import Inputs

Paths = Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True, json_list=False)]
_PLAIN = (
    *("from_name", "timezone", "date_order", "time_unit", "duration_unit", "repeated_hour"),
    *("encoding", "separator", "decimal", "header_row", "skip_bad_rows"),
    *("class_scores", "healthy_class", "sample_rate", "warm_up"),
)


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """How to read one table of labels. Traces take these flags too."""

    column: Texts = ()
    "KEY=COLUMN, as in t=Started, predicted=y_pred or t=Date+Time. KEY= reads no column."
    where: Texts = ()
    "COLUMN=VALUE keeps only such rows; COLUMN!=VALUE leaves them out."
    alias: Texts = ()
    "NAME=ASSET: a file's name for an asset, and the name to use."
    timezone: DashedText = None
    "The zone of times that have none, such as Europe/Berlin or +08:00. Default UTC."
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    "Whether 03/04/2026 is in April (dmy) or in March (mdy)."
    duration_unit: Literal["ns", "us", "ms", "s", "min", "h", "d", "w"] | None = None
    "What a number in a duration column counts, where its header does not say."

    def given(self) -> dict[str, Any]:
        keys = (field.name for field in fields(TableOptions))
        return {key: value for key in keys if (value := getattr(self, key))}

    def inputs_of(self, path: str) -> "Inputs":
        return TraceOptions(faults=(path,), **self.given()).inputs()


@dataclass(frozen=True, kw_only=True)
class _Roles:
    """A base of its own, so that --help lists these flags first."""

    faults: Paths = ()
    "A file, folder or glob of ground truth. May be repeated."
    alarms: Paths = ()
    "The same, of alarms that a device has confirmed."
    exclusions: Paths = ()
    "The same, of time that is not scored."


@Parameter(name="*", group="Files")
@dataclass(frozen=True, kw_only=True)
class TraceOptions(TableOptions, _Roles):
    score_column: Texts = ()
    "COLUMN or MODEL=COLUMN, once for each model of a wide table."
    class_scores: str | None = None
    "A classifier's columns, one for each class, as in 'p_{class}'."
    healthy_class: DashedText = None
    "The class that is no fault, in predictions, labels and faults."
    fill: Texts = ()
    "KEY=NAME: the asset, model or class of rows that name none."
    from_name: str | None = None
    "Take names from the file's name, as in '{model}_{asset}.csv'."
    time_unit: Literal["s", "ms", "us", "ns", "excel", "samples"] | None = None
    "What a number in a time column counts. Default: going by its size."
    sample_rate: float | None = None
    "Rows in a second, where row numbers are the time. Default 1."
    warm_up: str | None = None
    "Leave out each stream's frames for this long from its first, such as 10m."
    repeated_hour: Literal["first", "second"] | None = None
    "Which is meant by a time that occurs twice, when summer time ends."
    encoding: str | None = None
    "The encoding of text files. Default: UTF-8, UTF-16, GBK or cp1252, as found."
    separator: str | None = None
    "The character between cells, or tab, or space. Default: as found."
    decimal: Literal[".", ","] | None = None
    "The decimal mark, where 1,234 could be read in two ways."
    header_row: int | None = None
    "The line or sheet row that names the columns. Default: as found."
    sheet: Texts = ()
    "A sheet of a workbook to read, or * for all. May be repeated."
    skip_bad_rows: bool = False
    "Count and list unreadable rows, instead of stopping at the first."

    def inputs(self, traces: Iterable[str | os.PathLike[str]] = ()) -> "Inputs":
        from streameval.traces.inputs import Inputs
        from streameval.traces.options import read_options

        table: dict[str, Any] = {k: v for k in _PLAIN if (v := getattr(self, k)) is not None}
        tests = _grouped(self.where, "--where", "Status=Stop")
        scores = (text if "=" in text else f"{text}={text}" for text in self.score_column)
        table |= {
            "columns": _grouped(self.column, "--column", "t=timestamp"),
            "scores": dict(_pairs(scores, "--score-column", "cnn=score_1")),
            "where": {column: cells for column, cells in tests.items() if column[-1] != "!"},
            "where_not": {
                column[:-1]: cells for column, cells in tests.items() if column[-1] == "!"
            },
            "aliases": dict(_pairs(self.alias, "--alias", "p-07=P-07")),
            "fill": dict(_pairs(self.fill, "--fill", "asset=P-07")),
            "sheets": self.sheet,
        }
        paths = tuple(os.fspath(path) for path in traces)
        return Inputs(paths, self.faults, self.alarms, self.exclusions, read_options(table))


def _pairs(texts: Iterable[str], flag: str, example: str) -> list[tuple[str, str]]:
    pairs = []
    for text in texts:
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise StreamevalError(f"{flag} {shown(text)}: write it like {flag} {example}")
        pairs.append((key, value))
    return pairs


def _grouped(texts: Iterable[str], flag: str, example: str) -> dict[str, tuple[str, ...]]:
    groups: dict[str, tuple[str, ...]] = {}
    for key, value in _pairs(texts, flag, example):
        groups[key] = (*groups.get(key, ()), value)
    return groups
