"""A classifier's columns: the class that it names for each row, and the class that is true."""

import re

import numpy as np

from streameval.records import ANY, Floats
from streameval.traces.columns import cells
from streameval.traces.columns.keys import KeyReader
from streameval.traces.headers import plain
from streameval.traces.reading import BadRows, Reading
from streameval.traces.table import Chunk, Coded, Mask, as_coded, texts

HEALTHY = frozenset({"ok", "normal", "healthy", "good", "nominal", "nofault", "nofailure", "正常"})
HEALTHY |= {"bckg", "background"}
MOST_CLASSES = 256
_BINARY = {"0", "1", "true", "false"}


def class_name(value: object) -> str:
    """Empty if there is none. pandas writes the class 2 as 2.0 in a column with empty cells."""
    text = str(value).lower() if isinstance(value, bool) else cells.name(value, trim=True)
    is_empty = text.casefold() in cells.NOTHING - {"none"}
    return "" if is_empty else re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def is_healthy(cls: str, reading: Reading) -> bool:
    if (told := reading.options.healthy_class) is not None:
        return cls.casefold() == class_name(told).casefold()
    if cls == "0":
        reading.warn("the class '0' is taken for the healthy one (--healthy-class)")
    return cls.casefold() in ("0", "false", "none") or plain(cls) in HEALTHY


class ClassColumns:
    def __init__(self, keys: KeyReader) -> None:
        self._keys, self._reading = keys, keys.reading
        overview = keys.reading.source.overview
        self._classes = dict.fromkeys(
            [*keys.reading.options.classes, *(overview.classes if overview else ())]
        )
        self.has_true_classes = "label" in keys.layout.keys and self._labels_are_classes()

    def _labels_are_classes(self) -> bool:
        """Beside classes with names, a column of 0 and 1 says only whether there is a fault."""
        options, layout = self._reading.options, self._keys.layout
        if not layout.is_classifier and options.healthy_class is None:
            return False
        sample = self._keys.table.sample
        labels = {class_name(text).lower() for text in texts(self._keys.column(sample, "label"))}
        named = {options.healthy_class} if options.healthy_class else set(layout.class_scores)
        if not named and "predicted" in layout.keys:
            named = set(texts(self._keys.column(sample, "predicted")))
        is_numbered = any(re.fullmatch(r"(?i)-?[\d.]+|true|false", name) for name in named)
        return is_numbered or not labels or not labels <= _BINARY

    def predicted(self, chunk: Chunk, bad: BadRows) -> dict[str, Floats]:
        """For each class, 1 where it is named, 0 where another is, and NaN where none is."""
        named = self._named(chunk, "predicted", bad)
        others = np.where(named.where(bool), 0.0, np.nan)
        # If every row of a run is healthy, there is no class, but the model did watch.
        classes = self._known() or [ANY] * (self._reading.source.overview is not None)
        return {cls: others + named.where(cls.__eq__) for cls in classes}

    def true(self, chunk: Chunk, bad: BadRows) -> dict[str, Mask]:
        named = self._named(chunk, "label", bad)
        return {cls: named.where(cls.__eq__) for cls in self._known()}

    def _known(self) -> list[str]:
        return [cls for cls in self._classes if not is_healthy(cls, self._reading)]

    def _named(self, chunk: Chunk, key: str, bad: BadRows) -> Coded:
        column, reading = as_coded(self._keys.column(chunk, key)), self._reading
        names = cells.convert(column, class_name, "", self._keys.fail(bad, key, "bad_name"))
        if reading.source.is_live:  # a class that is new would have no frames for all time before
            new = {n for n in names if n and n not in self._classes and not is_healthy(n, reading)}
            fail = self._keys.fail(bad, key, "bad_name")
            fail(Coded(names, column.codes).where(new.__contains__), "is not in `classes`")
        else:
            self._classes |= dict.fromkeys(filter(None, names))
        for name in filter(None, names):  # so that names which nearly match are pointed out
            reading.met("", {"class": name})
        if len(self._classes) > MOST_CLASSES:
            name = self._keys.table.header[self._keys.layout.keys[key][0]]
            raise reading.error(
                f"with column {name!r} there are more than {MOST_CLASSES} classes, the limit; "
                "if it holds scores, name it with --column score=NAME"
            )
        healthy, told = reading.notes.survey.healthy, reading.options.healthy_class or ""
        healthy[told] = healthy.get(told, False) or any(is_healthy(n, reading) for n in names)
        return Coded(names, column.codes)
