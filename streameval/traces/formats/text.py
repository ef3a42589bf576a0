"""A text file as blocks of whole lines in UTF-8, whatever its encoding and line ends."""

import codecs
import functools
import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from streameval.traces.files import OpenFile, open_file, open_stored
from streameval.traces.reading import Reading
from streameval.traces.source import Source

HEAD_BYTES = 1 << 18
LONGEST_ROW = 1 << 17  # also the limit of the csv module on one cell
# Limits, in bytes. A JSON document may be one line, so only its single values are held to a line's.
LONGEST_LINE, LONGEST_JSON_LINE, LONGEST_DOCUMENT = 4 << 20, 64 << 20, 1 << 30
_NAMES = {"gb18030": "GBK", "cp1252": "cp1252"}


class Lines(NamedTuple):
    data: bytes
    lines: int
    lines_before: Callable[[], int]  # costly in a part of a file, so asked for only if needed
    position: int  # of its end, in the bytes of the source


class Text:
    def __init__(self, file: OpenFile, reading: Reading) -> None:
        self._file, self._reading = file, reading
        plan = reading.source.plan
        raw = b"" if plan else file.stream.read(HEAD_BYTES)
        told = reading.options.encoding and codecs.lookup(reading.options.encoding).name
        # None while all is ASCII. A byte-order mark is surer than a flag meant for other files.
        self.encoding = plan.encoding if plan else _marked(raw) or told
        self.encoding = self.encoding and self.encoding.removesuffix("-sig")
        self._wide: codecs.IncrementalDecoder | None = None
        if self.encoding and self.encoding.startswith(("utf-16", "utf-32")):
            self._wide = codecs.getincrementaldecoder(self.encoding)()
        self._is_cr, self._before_part = False, None if reading.source.start else 0
        self._start = self._narrow(raw)
        self._is_cr = len(re.findall(rb"\r(?![\r\n])", self._start)) > self._start.count(b"\n")
        self._start = self._start.replace(b"\r", b"\n") if self._is_cr else self._start
        self.is_whole = not plan and len(raw) < HEAD_BYTES
        self.has_long_start = not (plan or self.is_whole or b"\n" in self._start)
        whole_lines = self._start if self.is_whole else self._start.rpartition(b"\n")[0]
        self.head = decode(self._utf8(whole_lines or self._start)).removeprefix("\ufeff")
        name = (self.encoding or "utf-8").upper()
        reading.fact("encoding", _NAMES.get(name.lower(), name))

    def searched_encoding(self) -> str:
        """Of the whole file. If nothing has shown it yet, the file is searched."""
        if self.encoding is None:
            self.encoding = _guessed(self._reading.source)
            if name := _NAMES.get(self.encoding):
                self._reading.say(f"the text is read as {name} (--encoding)")
                self._reading.fact("encoding", name)
        return self.encoding

    @property
    def can_split(self) -> bool:
        return self._wide is None and not self._is_cr and self._file.compression is None

    def blocks(self, size: int, *, quoted: bool = False, cut: bytes = b"\n") -> Iterator[Lines]:
        """The source's lines. With `quoted`, a block does not end inside quotation marks."""
        start = self._reading.source.start
        lines = 0
        for data in self._pieces(size, quoted, cut):
            data = self._utf8(data if lines or start else data.removeprefix(codecs.BOM_UTF8))
            count = _count(data, b"\n") + (not data.endswith(b"\n"))
            before = functools.partial(self._lines_before, lines)
            yield Lines(data, count, before, self._file.stored.tell() - start)
            lines += count - (not data.endswith(b"\n"))

    def _pieces(self, size: int, quoted: bool, cut: bytes) -> Iterator[bytes]:
        stream, part = self._file.stream, self._reading.source.part
        rest, left = bytearray(self._start), 2**63
        if part is not None:
            stream.seek(part[0])
            rest, left = bytearray(), part[1] - part[0]
        may_be_document = cut != b"\n" or not (part or b"\n" in self._start.strip())
        while not self.is_whole and (raw := stream.read(min(size, left))):
            left -= len(raw)
            data = self._narrow(raw)
            end = data.rfind(cut) + 1
            if quoted and (b'"' in data or b'"' in rest):
                end = _outside_quotes(data, end, rest.count(b'"'))
            if end:
                yield b"".join((rest, memoryview(data)[:end]))
                rest, may_be_document = bytearray(), cut != b"\n"
            rest += data[end:]
            self._check_length(rest, quoted, may_be_document)
        if self._wide is not None and self._wide.getstate()[0]:
            raise self._reading.error("the file is cut short, in the middle of a character")
        if rest:
            yield bytes(rest)

    def _check_length(self, unfinished: bytearray, is_csv: bool, may_be_document: bool) -> None:
        what, length = "a line", len(unfinished)
        limit = LONGEST_LINE if is_csv else LONGEST_JSON_LINE
        if may_be_document and not is_csv and length > limit:
            what, limit = "a JSON document", LONGEST_DOCUMENT
            if unfinished.rfind(b",", -LONGEST_JSON_LINE) < 0:
                what, limit = "a JSON value", LONGEST_JSON_LINE
        if length > limit:
            raise self._reading.error(f"{what} is longer than the limit of {limit >> 20:,} MiB")

    def _narrow(self, raw: bytes) -> bytes:
        if self._wide is not None:
            try:
                raw = self._wide.decode(raw).encode()
            except UnicodeError as error:
                message = f"it is not {self.encoding} ({error}); name its encoding with --encoding"
                raise self._reading.error(message) from None
        return raw.replace(b"\r", b"\n") if self._is_cr else raw

    def _utf8(self, data: bytes) -> bytes:
        """Bytes that do not fit the encoding stay, and spoil only the cells that hold them."""
        if self._wide is not None or self.encoding == "utf-8" or data.isascii():
            return data
        return data.decode(self.searched_encoding(), "surrogateescape").encode(
            "utf-8", "surrogateescape"
        )

    def _lines_before(self, in_part: int) -> int:
        if self._before_part is None:
            source = self._reading.source
            with open_stored(source.path) as stream:
                sizes = (min(1 << 22, source.start - at) for at in range(0, source.start, 1 << 22))
                self._before_part = sum(_count(stream.read(size), b"\n") for size in sizes)
        return self._before_part + in_part


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def _count(data: bytes, byte: bytes) -> int:
    """In a long text, several times as fast as bytes.count."""
    if len(data) < 1 << 14:
        return data.count(byte)
    values = np.frombuffer(data, np.uint8)
    steps = range(0, len(values), 1 << 16)
    return sum(int(np.count_nonzero(values[i : i + (1 << 16)] == byte[0])) for i in steps)


def _outside_quotes(data: bytes, end: int, earlier: int) -> int:
    quotes = earlier + _count(data, b'"') - data.count(b'"', end)
    place = end
    while quotes % 2 and place and end - place < LONGEST_ROW:
        above = data.rfind(b"\n", 0, place - 1) + 1
        quotes -= data.count(b'"', above, place)
        place = above
    return end if quotes % 2 else place  # if it stays odd, it is a stray mark, as in 5" pipe


def _marked(raw: bytes) -> str | None:
    if (encoding := json.detect_encoding(raw)) in ("utf-8-sig", "utf-16", "utf-32"):
        return encoding
    even, odd = raw[0:400:2].count(0), raw[1:400:2].count(0)
    if max(even, odd) > max(len(raw[:400]) // 5, 4 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _guessed(source: Source) -> str:
    """What the first bytes that are not ASCII show, wherever in the file they stand."""
    if not source.guessed:
        with open_file(source) as file:
            before = b""
            while (data := file.stream.read(HEAD_BYTES)) and data.isascii():
                before = data[-1:]
            data += file.stream.read(HEAD_BYTES)
        source.guessed.append(guess_encoding(before + data) if data else "utf-8")
    return source.guessed[0]


def guess_encoding(data: bytes) -> str:
    """Most Western text is valid GBK too. But its high bytes stand alone, among ASCII letters."""
    first = re.search(rb"[\x80-\xff]", data)
    data = data[max(0, first.start() - 1) if first else 0 :][:HEAD_BYTES]
    text = data.decode("utf-8", "replace")
    invalid = (
        text.rstrip("\ufffd").count("\ufffd") if len(data) == HEAD_BYTES else text.count("\ufffd")
    )
    if len(re.findall(r"[^\x00-\x7f\ufffd]", text)) > 3 * invalid:
        return "utf-8"
    chinese = western = 0
    for run in re.finditer(rb"[\x80-\xff]+", data):
        around = data[max(0, run.start() - 1) : run.start()] + data[run.end() : run.end() + 1]
        letters = run[0].decode("cp1252", "replace")
        in_word = len(letters) == 2 and letters.isalpha() and re.search(rb"[A-Za-z]", around)
        if len(letters) == 1 or (
            in_word and (letters.islower() or letters in ("Öß", "Üß", "ÇÃ", "ÇÕ"))
        ):
            western += 1
        else:
            chinese += len(letters) // 2
    is_gbk = "\ufffd" not in data.decode("gb18030", "replace")[:-1]
    return "gb18030" if is_gbk and chinese > western else "cp1252"
