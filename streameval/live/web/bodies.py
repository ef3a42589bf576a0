"""What a posted body is, going by its headers, and the messages that it holds."""

import email.message
import gzip
import io
import zlib
from typing import Literal

import msgpack

from streameval.errors import StreamevalError, shown
from streameval.live.web.exchange import HttpError, Request
from streameval.live.wire.unpacking import MAX_MESSAGE

Form = Literal["json", "jsonl", "msgpack", "csv"]

MAX_BODY = MAX_MESSAGE
MAX_PARTS = 100_000
_FORMS: dict[str, Form] = {
    # curl and many webhooks send JSON under the last two, and no type counts as text/plain.
    **dict.fromkeys(("json", "plain", "x-www-form-urlencoded"), "json"),
    **dict.fromkeys(("jsonl", "ndjson", "x-ndjson", "jsonlines", "x-jsonlines"), "jsonl"),
    **dict.fromkeys(("msgpack", "x-msgpack", "vnd.msgpack", "octet-stream"), "msgpack"),
    **dict.fromkeys(("csv", "tab-separated-values"), "csv"),
}


def too_large() -> HttpError:
    return HttpError(413, f"the body is larger than {MAX_BODY // 2**20} MiB; send it in parts")


class BodyType:
    """Made from the headers, so that a body which cannot be read is refused before it is sent."""

    def __init__(self, request: Request) -> None:
        header = email.message.Message()
        header["Content-Type"] = request.header("Content-Type")
        form = _FORMS.get(header.get_content_subtype().rpartition("+")[2])
        if form is None:
            raise HttpError(
                415,
                f"Content-Type {shown(header.get_content_type())} cannot be read; send "
                "application/json, application/x-ndjson, application/msgpack or text/csv",
            )
        self.form: Form = form
        self._charset = header.get_content_charset("" if form == "csv" else "utf-8")
        self._coding = request.header("Content-Encoding").strip().lower() or "identity"
        if self._coding not in ("identity", "gzip"):
            raise HttpError(415, f"Content-Encoding {shown(self._coding)} cannot be read; use gzip")

    @property
    def is_zipped(self) -> bool:
        return self._coding == "gzip"

    def plain(self, body: bytes) -> bytes:
        """Unzipped, and JSON in UTF-8.

        CSV stays as it came, for the reader of files. If its encoding was named, it becomes UTF-8
        with a byte order mark, which outranks a block's `encoding`.
        """
        if self.is_zipped:
            try:
                body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY + 1)
            except (OSError, EOFError, zlib.error) as error:
                raise StreamevalError(f"the body is not valid gzip: {error}") from None
        if len(body) > MAX_BODY:
            raise too_large()
        if self.form == "msgpack" or not self._charset:
            return body
        try:
            text = body.decode(self._charset).removeprefix("\ufeff")
            return text.encode("utf-8-sig" if self.form == "csv" else "utf-8")
        except (ValueError, LookupError) as error:
            raise StreamevalError(
                f"the body is not text in {shown(self._charset)} ({error}); send UTF-8, or name "
                "the encoding, as in Content-Type: application/json; charset=gbk"
            ) from None


def split_body(body: bytes, form: Form) -> list[bytes]:
    """Each line of JSON Lines and each value of msgpack is a message, as is all of any other."""
    parts: list[bytes] = []
    if form == "jsonl":
        for line in filter(None, map(bytes.strip, io.BytesIO(body))):
            _add_part(parts, line)
    elif form == "msgpack":
        reader, start = msgpack.Unpacker(io.BytesIO(body)), 0
        while start < len(body):
            try:
                reader.skip()
                end = reader.tell()
            except (ValueError, msgpack.OutOfData):
                end = len(body)  # the decoder refuses the rest, and says why
            _add_part(parts, body[start:end])
            start = end
    return parts or [body]


def _add_part(parts: list[bytes], part: bytes) -> None:
    if len(parts) == MAX_PARTS:
        raise HttpError(413, f"the body has more than {MAX_PARTS:,} messages; send it in parts")
    parts.append(part)
