"""Which rows of a table of faults or alarms are events, and what the others still tell."""

import numpy as np

from streameval.records import StreamKey
from streameval.settings import Settings
from streameval.traces.columns import cells
from streameval.traces.columns.classes import HEALTHY, class_name, is_healthy
from streameval.traces.columns.durations import Durations
from streameval.traces.columns.keys import KeyReader
from streameval.traces.headers import plain
from streameval.traces.options import NAME_KEYS
from streameval.traces.reading import BadRows
from streameval.traces.recordings import Origin
from streameval.traces.table import Chunk, Coded, Mask, as_coded, as_texts, cell_text
from streameval.traces.wording import quoted

# Under `Type` or `Class`, these may be a grade of work order or a code, and not its health.
_MAY_BE_HEALTHY = {"normal", "ok", "good", "none", "正常"}
_MAY_BE_HEALTHY |= {"0", "false", "no", "n", "negative", "neg", "否"}
_SURELY_HEALTHY = HEALTHY - _MAY_BE_HEALTHY | {
    *("benign", "noanomaly", "notanomaly", "nonanomaly", "nonanomalous", "notanomalous", "noevent"),
    *("faultfree", "normaloperation", "nonseizure", "falsepositive", "falsealarm", "无故障"),
}


class SpanSifter:
    def __init__(self, keys: KeyReader) -> None:
        self._keys, self._layout, self._reading = keys, keys.layout, keys.reading
        self._kind, self._survey = keys.reading.source.kind, keys.reading.notes.survey

    def events(self, chunk: Chunk) -> Mask:
        """Which rows are events. All rows of the chunk must be of the source's own type."""
        ignored = BadRows(self._keys.table, chunk)  # they are found again when the rows are read
        names = [self._keys.names(chunk, key, ignored) for key in NAME_KEYS]
        no_event = self._without_event(chunk) | self._healthy(chunk, names[2])
        if self._kind != "exclude" and self._reading.source.overview is not None:
            self._survey_recordings(chunk, names)
            unsure = self._unsure(chunk, names, ~no_event, self._reading.source.overview.settings)
            if self._kind == "alarm":
                # A model whose rows are all left out has still watched, and missed the faults.
                is_silent = no_event.all() and "class" not in self._layout.keys
                left_out = no_event if is_silent else unsure & ~no_event
                self._survey.unsure.update((m, cls) for _, m, cls in _distinct(names, left_out))
            no_event |= unsure
        return ~no_event

    def _without_event(self, chunk: Chunk) -> Mask:
        """Data sets of clips list one with no event by its name alone."""
        keys, qualifiers = self._layout.keys, self._keys.qualifiers
        named = [*keys.get("asset", ()), *qualifiers.recordings]
        if qualifiers.is_dated or not named or "t" not in keys:
            return np.zeros(chunk.size, np.bool_)
        own = [p for key in ("t", "end", "duration", "id") for p in keys.get(key, ())]
        empty = {p: as_coded(chunk.columns[p]).where(cells.is_nothing) for p in (*own, *named)}
        rows: Mask = np.all([empty[p] for p in own], 0) & ~np.all([empty[p] for p in named], 0)
        self._reading.count("recordings listed without an event, read as healthy", rows.sum())
        return rows

    def _healthy(self, chunk: Chunk, classes: Coded) -> Mask:
        reading, kind, healthy = self._reading, self._kind, np.zeros(chunk.size, np.bool_)
        if "label" in self._layout.keys:
            healthy |= as_coded(self._keys.column(chunk, "label")).where(self._is_false)
        if "class" in self._layout.keys and reading.options.names_classes:
            healthy |= classes.where(lambda cls: is_healthy(cls, reading))
        reading.count("rows left out, since their label or class is healthy", healthy.sum())
        if kind == "exclude":
            return healthy
        for position, is_label in self._keys.qualifiers.ratings.items():
            healthy |= self._rated_healthy(chunk, position, is_label)
        for cls in classes.values:
            if plain(cls) in HEALTHY:
                remark = f"rows of the class {cls!r}, counted as {kind}s (--healthy-class)"
                reading.warn(remark, (classes.where(cls.__eq__) & ~healthy).sum())
        return healthy

    def _rated_healthy(self, chunk: Chunk, position: int, is_label: bool) -> Mask:
        """The rows that an unused column surely calls healthy. Doubtful words get a warning."""
        reading, kind, healthy = self._reading, self._kind, np.zeros(chunk.size, np.bool_)
        name, (values, codes) = self._keys.table.header[position], as_texts(chunk.columns[position])
        words = Coded([text.removesuffix(".0") for text in values], codes)
        self._survey_labels(name, words)
        for text in sorted(set(words.values)):
            is_sure = plain(text) in _SURELY_HEALTHY or text == reading.options.healthy_class
            may_be = plain(text) in _MAY_BE_HEALTHY and text[:1] != "-"
            flag = f"--where {quoted(f'{name}!={text}')}"
            if "quality" in plain(name):
                if not text.casefold().startswith("bad"):
                    continue
                remark = f"counted as {kind}s ({flag})"
            elif is_sure or (may_be and is_label):
                healthy |= words.where(text.__eq__)
                remark = f"left out as healthy ({flag} confirms it, --column label= keeps them)"
            elif may_be:
                remark = f"counted as {kind}s (if they are healthy, say {flag})"
            else:
                continue
            count = words.where(text.__eq__).sum()
            reading.warn(f"rows whose {name!r} is {text!r}, {remark}", count)
        return healthy

    def _survey_labels(self, name: str, words: Coded) -> None:
        """A column of classes that goes unused lets an alarm detect a fault of another class."""
        if "label" in plain(name) and "class" not in self._layout.keys:
            healthy = _SURELY_HEALTHY | _MAY_BE_HEALTHY
            named = {word for word in words.values[:100] if word and plain(word) not in healthy}
            if self._reading.source.overview and "class" not in self._reading.options.columns:
                self._survey.classes.setdefault((self._kind, name), set()).update(named)

    def _is_false(self, value: object) -> bool:
        """Of a label column that the user named. An empty cell there is no verdict."""
        try:
            if self._reading.options.healthy_class is not None:
                return is_healthy(class_name(value), self._reading) or value is False
            return plain(cell_text(value)) in _SURELY_HEALTHY or not (
                cells.is_nothing(value) or cells.flag(value)
            )
        except ValueError:
            return False

    def _unsure(self, chunk: Chunk, names: list[Coded], is_event: Mask, settings: Settings) -> Mask:
        """The alarms whose confidence does not reach a threshold that was given."""
        if self._kind != "alarm" or "confidence" not in self._layout.keys:
            return np.zeros(chunk.size, np.bool_)
        name = self._keys.table.header[self._layout.keys["confidence"][0]]
        column = self._keys.column(chunk, "confidence")
        values = cells.scores(column, self._keys.numbers, lambda rows, why: None)
        streams = list(zip(*(np.array(c.values, object)[c.codes] for c in names), strict=True))
        limits = {s: settings.given_threshold(StreamKey(*s)) for s in set(streams)}
        signs = {
            s: -1 if settings.confirm(StreamKey(*s)).direction == "below" else 1 for s in limits
        }
        limit = np.array([limits[stream] for stream in streams], np.float64)
        sign = np.array([signs[stream] for stream in streams])
        under: Mask = sign * values < sign * limit
        overview = self._reading.source.overview
        # Beside frames, the threshold may have been meant for those.
        tell = (
            self._reading.warn if overview and overview.kinds.get("frame") else self._reading.count
        )
        tell(f"alarms left out, since their {name!r} does not reach the threshold", under.sum())
        remark = f"alarms whose {name!r} is no number, counted whatever the threshold"
        self._reading.warn(remark, (np.isnan(values) & ~np.isnan(limit) & is_event).sum())
        if (np.isnan(limit) & ~np.isnan(values) & (values != 1)).any():
            remark = (
                f"every alarm counts, whatever its {name!r}; --threshold leaves out those under it"
            )
            self._reading.warn(f"{remark} (--column confidence= ignores the column)")
        return under

    def _survey_recordings(self, chunk: Chunk, names: list[Coded]) -> None:
        survey, keys, assets = self._survey, self._keys, names[0]
        every, is_dated = np.ones(chunk.size, np.bool_), keys.qualifiers.is_dated
        for asset, model, _ in _distinct(names, every):
            keys.survey_file(self._kind, StreamKey(asset, model))
            survey.alarming.update([model] if self._kind == "alarm" else [])
            if not is_dated:
                survey.extents.setdefault(asset, 0)
        for position in keys.qualifiers.recordings:
            for asset, value in _distinct([assets, as_texts(chunk.columns[position])], every):
                origin = Origin(self._kind, asset, (), keys.table.header[position], is_dated)
                survey.recordings.add(origin, value)
        if "length" in self._layout.keys and not is_dated:
            bad = BadRows(keys.table, chunk)
            lengths = Durations(keys, "length").read(chunk, keys.fail(bad, "length", "bad_value"))
            bad.report(self._reading)
            for code, length in set(zip(assets.codes.tolist(), lengths.tolist(), strict=True)):
                if length > survey.lengths.get(asset := assets.values[code], 0):
                    survey.lengths[asset] = length
        elif "length" in self._layout.keys:
            self._reading.warn(
                "the length of a recording is not used, since dates do not tell when it began; "
                "give heartbeats, or times from its start"
            )


def _distinct(columns: list[Coded], rows: Mask) -> list[tuple[str, ...]]:
    codes = dict.fromkeys(zip(*(column.codes[rows].tolist() for column in columns), strict=True))
    return [tuple(str(c.values[n]) for c, n in zip(columns, row, strict=True)) for row in codes]
