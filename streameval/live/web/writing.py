"""POST: takes a body through the door, and answers once it is durable."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future

from msgspec import structs

from streameval.errors import StreamevalError, shown, suggest
from streameval.live.blocks.routing import LiveBlocks
from streameval.live.door import Message, Receipt
from streameval.live.web.bodies import MAX_BODY, BodyType, Form, split_body, too_large
from streameval.live.web.exchange import HttpError, Request, Response, json_response
from streameval.live.web.turns import place_in

MAX_WRITERS = 128
SMALL_BODY = 64 * 1024  # larger ones take turns, which bounds the memory of all together
PATIENCE = 30.0  # seconds
MAX_REASONS = 5


class Writer:
    def __init__(self, put: Callable[[Message], None], blocks: LiveBlocks) -> None:
        self._put, self.blocks = put, blocks
        self._writers = threading.Semaphore(MAX_WRITERS)
        self._large = threading.Semaphore()

    def post(self, request: Request, source: str | None) -> Response:
        """To a block or, with no `source`, as our own records. The token has been checked."""
        request.query(())
        names = self.blocks.names()
        if source is not None and source not in names:
            hint = suggest(source[:40], names) if names else "the settings have no [sources] block"
            raise HttpError(404, f"there is no source {shown(source)}; {hint}")
        kind = BodyType(request)
        if (request.length or 0) > MAX_BODY:
            raise too_large()
        with contextlib.ExitStack() as held:
            held.enter_context(place_in(self._writers, 0))
            body = request.read(SMALL_BODY)
            if len(body) == SMALL_BODY or kind.is_zipped:
                held.enter_context(place_in(self._large, PATIENCE))
                body += request.read(MAX_BODY + 1 - len(body))
            if len(body) > MAX_BODY:
                raise too_large()
            if not (body := kind.plain(body)).strip():
                raise StreamevalError("the body is empty")
            return _reply(self._store(self._message(source, body, kind.form)))

    def _message(self, source: str | None, body: bytes, form: Form) -> Message:
        if source is None and form != "csv":
            return Message(split_body(body, form))
        return self.blocks.message(source, body, form)

    def _store(self, message: Message) -> Receipt:
        done: Future[Receipt] = Future()
        self._put(structs.replace(message, reply=done.set_result, is_answered=True))
        try:
            receipt = done.result(PATIENCE)
        except TimeoutError:
            raise HttpError(503, "the sidecar has not stored it yet; send it again") from None
        if receipt.error is not None:
            raise HttpError(503, f"not stored: {receipt.error}; send it again")
        return receipt


def _reply(receipt: Receipt) -> Response:
    reasons = list(dict.fromkeys(refusal.text for refusal in receipt.refusals))[:MAX_REASONS]
    content = {"accepted": receipt.accepted, "rejected": receipt.rejected, "errors": reasons}
    content["repeated"] = receipt.is_repeat
    if receipt.rejected and not receipt.accepted:  # a sender that reads only the status must know
        return json_response(content | {"error": reasons[0]}, 400)
    return json_response(content)
