import json
import struct
from itertools import islice

import msgpack
import numpy as np
import pytest

from bench.mutations import RECORDS, T0, mutated, read_plainly, read_quickly, reading_of
from streameval.batch import FrameBatch, StreamTable
from streameval.errors import RecordError
from streameval.live.wire import scan, unpacking
from streameval.live.wire.decoding import Decoder
from streameval.live.wire.scan import UNUSUAL, Scanner
from streameval.records import Fault, StreamKey
from streameval.state.entries import Entry as JournalEntry
from streameval.state.entries import decode_entry, encode_entry
from streameval.times import NO_TIME, SECOND

FRAME = {"type": "frame", "t": T0, "score": 0.5}
ROW = (StreamKey(), T0 * SECOND, "0.5", NO_TIME, NO_TIME)


def nested(depth):
    return [nested(depth - 1)] if depth else 1


def submitted(*messages):
    ids = {}
    decoder = Decoder(lambda key: ids.setdefault(key, len(ids)))
    for payload, defaults in messages:
        decoder.add([payload], defaults)
    items = decoder.finish()
    return reading_of(items, list(ids))


def test_every_kind_of_good_record_is_taken():
    records, refused = read_quickly([msgpack.packb(record) for record in RECORDS])
    assert not refused
    assert len(records) == len(RECORDS) + 3  # three are batches of two
    assert (records, refused) == read_quickly([msgpack.packb(RECORDS)])


@pytest.mark.parametrize("at_once", [1, 7, 500])
def test_the_quick_path_accepts_and_refuses_what_the_plain_one_does(at_once):
    messages = mutated(seed=at_once)
    taken = refused = 0
    for _ in range(5000 // at_once):
        payloads = list(islice(messages, at_once))
        plain = read_plainly(payloads)
        assert read_quickly(payloads) == plain, payloads
        taken, refused = taken + len(plain[0]), refused + plain[1].total()
    assert min(taken, refused) > 2000


def test_the_journal_gives_back_what_was_decoded():
    ids = {}
    decoder = Decoder(lambda key: ids.setdefault(key, len(ids)))
    items = decoder.decode(list(islice(mutated(seed=3), 3000)))
    keys = dict(enumerate(decoder.keys))
    entry, _ = decode_entry(encode_entry(JournalEntry(5, items)))
    assert reading_of(entry.items, keys) == reading_of(items, list(ids))


def test_one_frame_messages_become_one_set_of_columns_between_other_records():
    fault = {"type": "fault", "t": T0}
    payloads = [msgpack.packb(raw) for raw in [FRAME] * 50 + [fault, b"junk", FRAME]]
    decoder = Decoder(lambda key: 0)
    for items in (decoder.decode(payloads), decoder.decode(payloads)):  # first met, then known
        assert [type(item) for item in items[:3]] == [FrameBatch, Fault, FrameBatch]
        assert [len(items[0].t), len(items[2].t), items[3].message] == [50, 1, payloads[51]]


@pytest.mark.parametrize("streams", [3, 300, 1000])
def test_many_first_frames_of_new_streams_keep_their_order(streams):
    frames = [FRAME | {"asset": n % streams and f"p{n % streams}", "t": n} for n in range(1000)]
    payloads = list(map(msgpack.packb, frames))
    plain = read_plainly(payloads)
    assert len(plain[0]) == 1000
    assert read_quickly(payloads) == read_quickly([msgpack.packb(frames)]) == plain


def test_the_kernel_takes_the_usual_frames_of_many_streams_by_itself():
    keys = [StreamKey(f"泵{n // 7}", "m" * (n % 7 + 30), "any") for n in range(3000)]
    keys += [StreamKey("ab", "c"), StreamKey("a", "bc")]
    payloads = [msgpack.packb(RECORDS[2] | {"asset": k.asset, "model": k.model}) for k in keys]
    streams = StreamTable()
    scanner = Scanner(streams)
    for known in range(0, len(keys), 1501):
        for stream in range(known, known + 1501):
            streams.number(keys[stream])
        expected = [stream if stream < known + 1501 else UNUSUAL for stream in range(len(keys))]
        assert scanner.scan(payloads).index.tolist() == expected


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (FRAME | {"t": T0 * 1000}, "bad_time"),
        (FRAME | {"emitted": T0 - 1}, "before_t"),
        (FRAME | {"emitted": float("nan")}, "bad_time"),
        (FRAME | {"asset": "x" * 257}, "name_too_long"),
        (FRAME | {"asset": "*"}, "bad_name"),
        (FRAME | {"asset": "\udcff"}, "bad_name"),
        (FRAME | {"t": msgpack.ExtType(1, b"a"), "score": [1, 2]}, "bad_time"),
        (FRAME | {"t": b"12345678", "score": b""}, "bad_batch"),
        (FRAME | {"note": nested(unpacking.MAX_NESTING)}, "too_deep"),
        (FRAME | {"note": [0] * (unpacking.MAX_ARRAY + 1)}, "batch_too_long"),
        (FRAME | {"note": [[0] * 90_000] * 6}, "batch_too_long"),
        ([FRAME], "not_a_record"),
    ],
)
def test_a_bad_record_costs_only_itself(bad, reason):
    payload = msgpack.packb([FRAME, bad, FRAME], unicode_errors="surrogateescape")
    assert read_quickly([payload]) == ([ROW, ROW], {reason: 1})


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "undecodable"),
        (msgpack.packb([FRAME, FRAME])[:-1], "undecodable"),
        (msgpack.packb(FRAME) * 2, "undecodable"),
        (json.dumps(FRAME).encode()[:-1], "undecodable"),
        (b"\xdd\xff\xff\xff\xff", "undecodable"),
        (b"\x91" * 100_000, "too_deep"),
        (b"\x81\x01" * 100_000, "too_deep"),
        (msgpack.packb([{}] * (unpacking.MAX_ARRAY + 1)), "batch_too_long"),
        (bytes(unpacking.MAX_MESSAGE + 1), "message_too_large"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_a_bad_message_costs_only_itself(payload, reason):
    good = msgpack.packb(FRAME)
    assert read_quickly([good, payload, good]) == ([ROW, ROW], {reason: 1})


def test_json_is_read_in_its_turn_among_msgpack():
    records = [FRAME | {"t": T0 + at} for at in range(9)]
    mixed = [json.dumps(r).encode() if r["t"] % 3 else msgpack.packb(r) for r in records]
    expected = read_quickly([msgpack.packb(records)])
    assert read_quickly(mixed) == read_quickly([json.dumps(records).encode()]) == expected
    assert len(expected[0]) == 9


def test_what_is_at_a_limit_is_taken():
    count = unpacking.MAX_ARRAY
    batch = FRAME | {"t": [T0] * count, "score": [0.5] * count, "asset": "泵" * 256}
    deep = FRAME | {"note": nested(unpacking.MAX_NESTING - 1)}
    records, refused = read_quickly([msgpack.packb(batch), msgpack.packb(deep)])
    assert (len(records), refused) == (count + 1, {})


def test_a_bad_row_of_bin_columns_costs_only_itself():
    times = struct.pack("<3q", T0 * SECOND, 2**63 - 1, T0 * SECOND)
    run = FRAME | {"t": times, "score": struct.pack("<3d", 0.5, 0.5, 0.5)}
    assert read_quickly([msgpack.packb(run)] * 2) == ([ROW] * 4, {"bad_time": 2})


def test_frames_of_a_stream_past_the_limit_are_counted():
    def stream_id(key):
        if key.asset != "default":
            raise RecordError("too_many_streams", "no room")
        return 0

    extra = [FRAME | {"asset": "b"}, FRAME | {"asset": "b", "t": [1, 2, 3], "score": [0, 0, 0]}]
    items = Decoder(stream_id).decode([msgpack.packb(raw) for raw in [FRAME, *extra, FRAME]])
    assert reading_of(items, [StreamKey()]) == ([ROW, ROW], {"too_many_streams": 4})


def test_submitted_messages_may_be_json_and_leave_keys_out():
    defaults = {"type": "frame", "asset": "from-topic"}
    text = json.dumps([{"t": T0, "score": 0.5, "asset": None}, FRAME | {"asset": "own"}, 5])
    records, refused = submitted(
        (b"\xef\xbb\xbf " + text.encode(), defaults),
        (msgpack.packb({"t": T0, "score": 0.5}), defaults),
        (b"{nope", None),
        (b"[" * 100_000, None),
    )
    assert [row[0].asset for row in records] == ["from-topic", "own", "from-topic"]
    assert refused == {"not_a_record": 1, "undecodable": 1, "too_deep": 1}


def test_the_compiled_kernel_checks_its_indexes():
    empty = np.frombuffer(b"", np.uint8)
    with pytest.raises(IndexError):
        scan._big_endian(empty, 0, 8)
