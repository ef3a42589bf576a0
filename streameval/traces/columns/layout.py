"""Which of a table's columns holds which key."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streameval.errors import StreamevalError
from streameval.records import RECORD_TYPES, REVIEW_VERDICTS
from streameval.times import UNITS
from streameval.traces import headers
from streameval.traces.columns import ends, rival_times
from streameval.traces.columns.cells import flag
from streameval.traces.columns.time_columns import is_clock_only, is_dates
from streameval.traces.formats.header_row import looks_like_data
from streameval.traces.options import TIME_KEYS
from streameval.traces.reading import Reading
from streameval.traces.table import Table, Wanted, as_coded, cell_text, texts
from streameval.traces.vendors import vendor_table
from streameval.traces.wording import quoted

ROW_NUMBERS = "row"
_QUALIFIERS = {"frame": ("quality",), "fault": ("length",), "alarm": ("length", "confidence")}
_TIME_WORDS = "time|date|stamp|zeit|时间"
_DATE_WORDS = (("uhrzeit", "datum"), ("zeit", "datum"), ("time", "date"), ("时间", "日期"))
_SCORE_NAMES = set().union(*headers.FRAME_NAMES["score"])
_WIDE = re.compile(r"score[\W_]+(.+)|(.+?)[\W_]+score", re.IGNORECASE)


class NoScoreColumn(StreamevalError):
    """A table was given as frames, but may hold something else."""


class Layout(NamedTuple):
    kind: str  # the type of rows that have no `type`
    keys: dict[str, tuple[int, ...]]  # a time may have two columns
    scores: dict[str, int]  # of a wide table, by model
    tested: dict[str, int]  # columns that select rows, as named
    counts_rows: bool  # row numbers stand for time
    is_records: bool  # it has the keys of the wire, and follows its rules
    end_mends: list[str]  # where spans have no end, the flags that might give them one
    named: dict[str, bool]  # whether each column that a flag names is there
    class_scores: dict[str, int]  # a classifier's columns, by class
    marks: dict[str, tuple[str, ...]]  # by tested column: what a vendor's rows that are no data say
    unused: list[int]

    @property
    def is_classifier(self) -> bool:
        return bool(self.class_scores) or "predicted" in self.keys

    def time_columns(self, first: str) -> list[int]:
        """The columns of every time, starting with those of one key."""
        return [position for key in (first, *TIME_KEYS) for position in self.keys.get(key, ())]

    def wanted(self, mapped: Sequence[str]) -> Wanted:
        """With `t` first. Keys in `mapped` have a value map, so their text is needed."""
        wanted: dict[int, str] = {}
        for key in sorted(self.keys, key=lambda key: (key != "t", key != "score")):
            kind = "time" if key in TIME_KEYS else "number" if key == "score" else "text"
            for position in self.keys[key]:
                is_plain = len(self.keys[key]) == 1 and key not in mapped and position not in wanted
                wanted[position] = kind if is_plain else "text"
        scores = (*self.scores.values(), *self.class_scores.values())
        wanted |= dict.fromkeys(scores, "text" if "score" in mapped else "number")
        return wanted | dict.fromkeys(self.tested.values(), "text")  # type: ignore[return-value]


def find_layout(table: Table, reading: Reading) -> Layout:
    return _Finder(table, reading).find()


class _Finder:
    def __init__(self, table: Table, reading: Reading) -> None:
        self.table, self.reading, self.options = table, reading, reading.options
        self.header, self.kind = table.header, reading.source.kind
        self.names = [headers.stem_of(name) for name in table.header]
        self.keys: dict[str, tuple[int, ...]] = {}
        self.scores, self.tested, self.named = dict[str, int](), dict[str, int](), dict[str, bool]()
        self.counts_rows, self.is_records, self.end_mends = False, False, list[str]()
        self.settled: set[str] = set()  # keys that need no search
        self.class_scores, self.vendor = dict[str, int](), vendor_table(table.header)
        self.marks = {k: cells for k, cells in self.vendor.marks.items() if k in self.header}
        self.tested |= {name: self.header.index(name) for name in self.marks}

    def find(self) -> Layout:
        self._told()
        self._type()
        is_typed = "type" in self.keys
        if not is_typed and self._holds_reviews():
            self.kind = "review"
            self.reading.say("the rows have verdicts, so they are read as reviews of alarms")
        self.is_records = is_typed and "t" in self.names
        usual = headers.FRAME_NAMES if self.kind == "frame" else headers.SPAN_NAMES
        own = {*RECORD_TYPES[self.kind].keys, "duration", "label", *_QUALIFIERS.get(self.kind, ())}
        self.settled |= {"quality", "confidence", "length"} - (set() if self.is_records else own)
        for key, tiers in (headers.RECORD_NAMES if is_typed else usual).items():
            if key not in self.settled and (is_typed or key in own):
                self._recognise(key, tiers)
        self._classifier()
        if "end" in self.keys and "duration" not in self.options.columns:
            self.keys.pop("duration", None)
        if not is_typed:
            self._need_scores() if self.kind == "frame" else self._refuse_label_rows()
        if not is_typed or (self.kind != "frame" and not self.table.is_maps):
            self._need_time()
        if not self.is_records and "t" not in self.settled:
            self._rival_times()
        is_wire = self.is_records and self.table.is_maps
        if (is_typed or self.kind != "frame") and not is_wire and not self.options.transitions:
            self._seek_end()
        self.unused = self._free()
        self._say()
        return Layout(*(getattr(self, name) for name in Layout._fields))

    def _told(self) -> None:
        options = self.options
        for name in self.reading.source.required:
            there = [*self.header, *self.reading.source.folder_keys()]
            if not headers.find_columns(there, name) and name != ROW_NUMBERS:
                block = self.reading.source.block
                raise self._error(
                    f"[sources.{block}] names the column {name!r}, which is not there"
                )
        for key, choices in options.columns.items():
            found = next(filter(None, (headers.find_columns(self.header, c) for c in choices)), [])
            if len(found) == 2 and key not in (*TIME_KEYS, "id"):
                raise self._error(f"only a time or an id can be in two columns, and not `{key}`")
            if found:
                self.keys[key] = tuple(self._only(key, positions) for positions in found)
            elif key == "t" and ROW_NUMBERS in choices and self._has_row_for_each_frame():
                self.counts_rows = True
            if found or "" in choices or (key == "t" and self.counts_rows):
                self.settled.add(key)
            if self.kind == "frame" and key in headers.FRAME_NAMES and "" not in choices:
                in_path = any(f"{column}=" in self.reading.source.name for column in choices)
                self.named[choices[0]] = key in self.settled or in_path
        for model, name in options.scores.items():
            if positions := headers.find_column(self.header, name):
                self.scores[model] = self._only("score", positions)
                self.settled |= {"score", "model"}
        template = options.class_scores if self.kind == "frame" else None
        if "predicted" in self.keys or (template and headers.class_columns(self.header, template)):
            self.settled.add("score")
        for name in options.tested_columns():
            if positions := headers.find_column(self.header, name):
                self.tested[name] = self._only("a row filter", positions)

    def _holds_reviews(self) -> bool:
        """Read as faults, the nuisances among them would count as faults too."""
        if self.kind not in ("frame", "fault") or self.settled & {"score", "verdict"}:
            return False
        if self.kind == "frame" and self._free(_SCORE_NAMES):
            return False
        verdicts = {text for position in self._free({"verdict"}) for text in self._texts(position)}
        is_tested = any(self.names[position] == "verdict" for position in self.tested.values())
        return bool(verdicts) and verdicts <= set(REVIEW_VERDICTS) and not is_tested

    def _has_row_for_each_frame(self) -> bool:
        """Whether row numbers could stand for time. Live messages have no such numbers."""
        is_frames = self.kind == "frame" or self.options.names_column("label")
        return is_frames and not self.reading.source.is_live

    def _classifier(self) -> None:
        """A classifier's scores are the columns that fit the template and hold no other key."""
        if self.kind != "frame":
            self.keys.pop("predicted", None)
            return
        template = self.options.class_scores
        fitting = headers.class_columns(self.header, template) if template else {}
        for position, cls in fitting.items():
            if position in self._free() and (template != "{class}" or self._has_numbers(position)):
                self.class_scores[cls] = position
        if self.class_scores or "predicted" in self.keys:
            self.keys.pop("score", None)
            if self.class_scores:
                self.keys.pop("predicted", None)
            # Its rows are of every class, so a column of classes can only be the truth.
            if (classes := self.keys.pop("class", None)) and "label" not in self.settled:
                self.keys.setdefault("label", classes)

    def _has_numbers(self, position: int) -> bool:
        column = self.table.sample.columns[position]
        is_index = self.names[position] in ("", "index")
        return not is_index and bool(np.isfinite(ends.numbers_in(column)).any())

    def _rival_times(self) -> None:
        cells, own = self.table.sample.columns, self.keys.get("t", ())
        named = [p for p in self._free() if re.search(_TIME_WORDS, self.names[p])]
        for rival in named if len(own) == 1 and self.header[own[0]] != "t" else ():
            names = f"{self.header[rival]!r} is read as the time, and not {self.header[own[0]]!r}"
            if self.options.time_unit is None and rival_times.is_serial(
                cells[own[0]], cells[rival]
            ):
                self.reading.say(f"{names}, which counts it in an unknown way (--column t=NAME)")
            elif "end" in self.keys and rival_times.is_range(
                cells[own[0]], cells[self.keys["end"][0]], cells[rival]
            ):
                self.reading.warn(f"{names}, which is the same in every row (--column t=NAME)")
                del self.keys["end"]
            else:
                continue
            self.keys["t"] = (rival,)
            return

    def _type(self) -> None:
        """Many exports have a `Type` or a `Unit` that is not that of a record."""
        for key, values in (("type", RECORD_TYPES), ("unit", UNITS)):
            if key not in self.settled:
                for position in self._free({key}):
                    cells = {text.casefold() for text in self._texts(position)}
                    is_wire = self.table.is_maps and "t" in self.names and self.kind == "frame"
                    if cells & set(values) or (is_wire and "type" in self.header):
                        self.keys[key] = (position,)
                self.settled.add(key)

    def _recognise(self, key: str, tiers: list[set[str]]) -> None:
        if self.is_records and self.table.is_maps:  # the wire ignores unknown keys
            if key == "duration" or (key == "label" and not self._has_flags({"label"})):
                return
            tiers = tiers[:1]
        if key == "t" and "t" not in self.header:  # a `T` beside a `Time` is a temperature
            tiers = tiers[1:] + tiers[:1]
        for tier in [tier for tier in tiers if not tier.isdisjoint(self.names)]:
            if positions := [p for p in self._free(tier) if self._suits(key, p)]:
                is_extra = key in ("quality", "confidence", "length")
                position = positions[0] if is_extra else self._only(key, positions)
                self.keys[key] = self._with_date(position) if key in TIME_KEYS else (position,)
                return

    def _suits(self, key: str, position: int) -> bool:
        name = self.names[position]
        if key == "asset" and name == "unit" and self.kind == "frame":  # not mm/s or °C
            return all(re.search(r"\d", text) and "/" not in text for text in self._texts(position))
        if key == "quality" and name in ("status", "statuscode"):  # rather the machine's, or HTTP's
            return any(text.casefold().startswith("good") for text in self._texts(position))
        if key == "label" and name != "label":
            if self.options.names_classes and name not in headers.TRUTH_OR_VERDICT:
                return True
            return self._has_flags({name}) and self._is_truth(position)
        return True

    def _is_truth(self, position: int) -> bool:
        """Many libraries call their verdict `anomaly`, and a model always agrees with itself."""
        name = self.header[position]
        if self.names[position] not in headers.TRUTH_OR_VERDICT:
            return True
        if self.reading.source.has_other_truth:
            remark = f"{name!r} may be the model's own verdict, so only the faults given count"
            self.reading.say(f"{remark}; to add it to them, say --column label={name}")
            return False
        remark = f"{name!r} is read as ground truth; if it is the model's own verdict"
        self.reading.warn(f"{remark}, give the truth with --faults or --column label=NAME")
        return True

    def _has_flags(self, names: set[str]) -> bool:
        try:
            return bool([flag(text) for p in self._free(names) for text in self._texts(p)])
        except ValueError:
            return False

    def _with_date(self, position: int) -> tuple[int, ...]:
        if is_clock_only(self.table.sample.columns[position]):
            name = self.names[position]
            own = {name.replace(clock, date) for clock, date in _DATE_WORDS} | {f"{name}date"}
            for names in (own - {name}, {"date", "datum", "日期"}):
                if dates := [p for p, other in enumerate(self.names) if other in names]:
                    return dates[0], position
            if len(of_t := self.keys.get("t", ())) == 2:
                return of_t[0], position
        return (position,)

    def _need_scores(self) -> None:
        if self.keys.keys() & {"score", "predicted"} or self.scores or self.class_scores:
            return
        matches = {p: match for p in self._free() if (match := _WIDE.fullmatch(self.header[p]))}
        if len(matches) == 1:
            self.keys["score"] = tuple(matches)
        elif matches and "model" not in self.keys:
            self.scores = {match[1] or match[2]: p for p, match in matches.items()}
        elif self.vendor.score in self.header:
            self.keys["score"] = (self.header.index(self.vendor.score),)
        else:
            likely = [self.header[p] for p in self._free() if self._has_numbers(p)][:5]
            flags = " or ".join(f"--column {quoted(f'score={name}')}" for name in likely)
            error = self._error(
                "no column is known to hold scores; name it with --column score=NAME"
                f"{f' ({flags})' if flags else ''}, several with --score-column, or a classifier's "
                "with --column predicted=NAME or --class-scores. Give other tables with --faults, "
                "--alarms or --exclusions"
            )
            raise NoScoreColumn(*error.args)

    def _refuse_label_rows(self) -> None:
        labels = set().union(*headers.FRAME_NAMES["label"])
        if not self.keys.keys() & {"end", "duration"} and self._has_flags(labels):
            position = self._free(labels)[0]
            if len(self.header) == 1 and "label" not in self.settled:
                self.keys["label"], self.counts_rows = (position,), True
            elif "label" not in self.settled and not all(map(flag, self._texts(position))):
                name = self.header[position]
                raise self.reading.error(
                    f"each row would be one {self.kind}, even where {name!r} is false; read "
                    f"each run of true rows as one with --column {quoted(f'label={name}')}, keep "
                    f"the true rows with --where {name}=1, or ignore it with --column label="
                )

    def _need_time(self) -> None:
        if "t" in self.keys or self.counts_rows or self.reading.arrived:
            return
        dates = [p for p in self._free() if is_dates(self.table.sample.columns[p])]
        starts = [p for p in dates if self._free(ends.counterparts(self.names[p]))]
        if len(starts) == 1 and len(dates) <= 2 and self.kind != "frame":
            dates = starts
        if len(dates) == 1:
            clocks = [p for p in self._free() if is_clock_only(self.table.sample.columns[p])]
            self.keys["t"] = (dates[0], *(p for p in clocks if p == dates[0] + 1))
        elif not dates and self.table.is_maps and (index := self._epoch_index()):
            self.keys["t"] = index
        elif (
            self._has_row_for_each_frame()
            and not dates
            and not any(map(self._may_be_time, self._free()))
        ):
            self.counts_rows = True
        elif self.kind == "frame" or not self.keys.keys() >= {"id", "retracted"}:
            rows = f", or count rows with --column t={ROW_NUMBERS}" * (self.kind == "frame")
            rows = ", or arrival_time = true" if self.reading.source.is_live else rows
            rows += " (`index` names the first column)" * (self.header[0] == "")
            raise self._error(f"no column is known to hold the time; say --column t=NAME{rows}")

    def _seek_end(self) -> None:
        """Without an end each span is an instant, so look beyond the usual names."""
        keys, cells = self.keys, self.table.sample.columns
        if "t" not in keys or "end" in keys or "duration" in self.options.columns.keys() & keys:
            return
        start = [cells[position] for position in keys["t"]]
        later = [p for p in self._free() if ends.follows(start, cells[p])]
        if "end" not in self.settled:
            tiers = [ends.counterparts(self.names[position]) for position in keys["t"][::-1]]
            for tier in tiers + ([] if "duration" in keys else headers.LIKELY_ENDS):
                named = self._free(tier)
                found = [p for p in named if p in later]
                if found := found or [p for p in named if ends.is_empty(cells[p])][:1]:
                    keys["end"] = self._with_date(self._only("end", found))
                    keys.pop("duration", None)
                    return
        if "duration" in keys:
            return
        likely = self._free(headers.LIKELY_DURATIONS)
        lengths = [p for p in likely if ends.holds_lengths(self.header[p], cells[p])]
        if len(lengths) == 1 and not self.settled & {"end", "duration"}:
            keys["duration"] = (lengths[0],)
            return
        if self.options.ignores("end"):  # it may have been meant for another file
            later, likely = self._free(set().union(*headers.SPAN_NAMES["end"])), []
        else:
            likely += [p for p in self._free() if re.search("duration|dauer|时长", self.names[p])]
        flags = ["end=" + "+".join(self.header[p] for p in self._with_date(one)) for one in later]
        flags += [f"duration={self.header[p]}" for p in dict.fromkeys(likely) if p not in later]
        self.end_mends = [f"--column {quoted(flag)}" for flag in flags[:5]]

    def _epoch_index(self) -> tuple[int, ...]:
        """pandas writes an index of times to JSON as milliseconds."""
        found = self._free({"index"})[:1]
        return tuple(p for p in found if all(re.fullmatch(r"\d{12,}", t) for t in self._texts(p)))

    def _may_be_time(self, position: int) -> bool:
        """By its name, or because it never falls and is not just a count of the rows."""
        column = self.table.sample.columns[position]
        if re.search(_TIME_WORDS, self.names[position]) or is_clock_only(column):
            return True
        coded = as_coded(column)
        try:
            values = [float(cell_text(value).replace(",", ".")) for value in coded.values]
        except ValueError:
            return bool(looks_like_data(coded.values[:1]) and is_dates(column))
        steps = np.diff(np.array(values)[coded.codes])
        is_rising = len(values) > 9 and (steps >= 0).all() and (steps != 1).any()
        return bool(is_rising or (values and min(values) > 1e9))

    def _say(self) -> None:
        header = self.header
        read = {
            key: "+".join(header[p] or f"column {p + 1}" for p in ps)
            for key, ps in self.keys.items()
        }
        read |= {f"score of {model}": header[p] for model, p in self.scores.items()}
        read |= {f"score of class {cls}": header[p] for cls, p in self.class_scores.items()}
        unused = ", ".join(header[p] for p in self._free() if header[p])
        pairs = (key if key == name else f"{key} = {name}" for key, name in read.items())
        self.reading.add_to_fact("columns", pairs)
        self.reading.add_to_fact("not used", unused.split(", "))
        guessed = [
            f"{key} = {name}"
            for key, name in read.items()
            if key not in self.settled
            and headers.plain(name) != key
            and not (key.startswith("score of") and (self.options.scores or self.class_scores))
        ]
        if guessed:
            self.reading.say(f"columns are read as {', '.join(guessed)} (--column)")
        if "label" in self.keys and self.reading.source.has_other_truth:
            remark = f"runs of {read['label']!r} are faults too, beside those given"
            self.reading.say(f"{remark} (--column label= leaves them out)")
        if self.counts_rows:
            rate = self.options.sample_rate
            unit = "as seconds" if rate is None else f"at {rate:g} rows a second"
            self.reading.say(f"time is the row's number in its stream, from 0, {unit}")
            self.reading.fact("times", "row numbers")
        unnamed = "asset" not in self.keys and not self.options.fill
        may_matter = guessed or unnamed or self.kind != "frame"
        if unused and may_matter and not self.reading.source.block:
            self.reading.say(f"columns not used: {unused[:300]}")

    def _free(self, names: set[str] | None = None) -> list[int]:
        if names is not None and names.isdisjoint(self.names):
            return []
        taken = {p for positions in self.keys.values() for p in positions}
        taken |= {*self.scores.values(), *self.class_scores.values()}
        taken |= {p for p, name in enumerate(self.header) if name in self.vendor.ignore}
        if names is None or "label" in names:
            taken |= set(self.tested.values())
        return [
            position
            for position, name in enumerate(self.names)
            if position not in taken and (names is None or name in names)
        ]

    def _texts(self, position: int) -> list[str]:
        return texts(self.table.sample.columns[position])

    def _only(self, key: str, positions: list[int]) -> int:
        exact = [position for position in positions if self.header[position] == key]
        if len(exact or positions) > 1:
            names = [self.header[position] for position in exact or positions]
            mend = "rename one" if len(set(names)) == 1 else f"choose with --column {key}=NAME"
            raise self.reading.error(
                f"{' and '.join(map(repr, names))} could each be {key}; {mend}"
            )
        return (exact or positions)[0]

    def _error(self, message: str) -> StreamevalError:
        if self.table.grid and self.header[0] and looks_like_data(self.header) and not self.keys:
            example = "asset,t,score" if self.kind == "frame" else "start,end"
            message = f"the file has no header row; add a first row such as {example}"
        return self.reading.error(f"{message}. Its columns are {headers.listed(self.header)}")
