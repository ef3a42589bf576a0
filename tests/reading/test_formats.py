"""JSON, msgpack, Parquet and workbooks."""

import csv
import gzip
import json
import struct
import sys
from datetime import UTC, datetime
from decimal import Decimal

import msgpack
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streameval.errors import StreamevalError
from streameval.parsing import parse_record
from streameval.records import Frame, FrameBatch
from streameval.traces.formats import decoders
from streameval.traces.parts import split
from tests.reading.helpers import at, faults, read_sources, rows_of, sources_of, traces, write
from tests.support import RULE_CASES

ROWS = [{"asset": "007", "time": 1, "score": 0.5}, {"asset": "B", "time": 2.5, "score": None}]
FRAMES = [("007", "default", 10**9, 0.5), ("B", "default", 2_500_000_000, None)]
COLUMNS = {key: [row[key] for row in ROWS] for key in ROWS[0]}
FRAME = '{"type":"frame","t":1,"score":1}\n'


def lines(maps):
    return "".join(json.dumps(item) + "\n" for item in maps)


@pytest.mark.parametrize("case", RULE_CASES, ids=lambda case: case.name)
def test_records_read_as_on_the_wire_in_every_format(tmp_path, case):
    maps = [json.loads(line) for line in (case / "trace.jsonl").read_text().splitlines()]
    frames, others = [], []
    for record in map(parse_record, maps):
        if isinstance(record, Frame):
            score = record.score if record.score == record.score else None
            frames.append((*record.stream[:2], record.t, score))
        elif isinstance(record, FrameBatch):
            frames += [row[:4] for row in rows_of(record)]
        else:
            others.append(record)
    contents = [lines(maps), json.dumps(maps, indent=1), b"".join(map(msgpack.packb, maps))]
    paths = [write(tmp_path, content, f"{n}.dat") for n, content in enumerate(contents)]
    if not any(isinstance(item.get("t"), list) for item in maps):
        paths.append(tmp_path / "records.csv")
        with paths[-1].open("w", newline="") as file:
            table = csv.DictWriter(file, list({key: 0 for item in maps for key in item}))
            table.writeheader()
            table.writerows(maps)
    for path in paths:
        result = traces(path)
        assert result.others == others
        assert sorted((row[:4] for row in result.frames), key=str) == sorted(frames, key=str)


@pytest.mark.parametrize(
    "content",
    [
        lines(ROWS),
        "\ufeff// scores\n" + lines(ROWS).replace("\n", "\r\n\r\n").replace("null", "NaN"),
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2).encode("utf-16"),
        "".join(json.dumps(row, indent=2) for row in ROWS),
        json.dumps({"exported": "today", "data": ROWS}, indent=2),
        json.dumps(COLUMNS),
        json.dumps({key: dict(enumerate(cells)) for key, cells in COLUMNS.items()}),
        json.dumps({"columns": list(COLUMNS), "data": [list(row.values()) for row in ROWS]}),
        lines({key.upper(): None if v is None else str(v) for key, v in r.items()} for r in ROWS),
        msgpack.packb(ROWS),
        gzip.compress(b"".join(map(msgpack.packb, ROWS))),
    ],
    ids=range(12),
)
def test_shapes_of_json_and_msgpack(tmp_path, content):
    assert traces(write(tmp_path, content, "data")).frames == FRAMES


@pytest.mark.parametrize("form", [lines, json.dumps, msgpack.packb])
def test_many_single_frames_come_whole_through_small_blocks(tmp_path, monkeypatch, form):
    monkeypatch.setattr(decoders, "BLOCK_BYTES", 30_011)
    maps = [{"type": "frame", "asset": f"}}{n % 3}", "t": n, "score": n / 2} for n in range(9000)]
    expected = [(item["asset"], "default", item["t"] * 10**9, item["score"]) for item in maps]
    (source,) = sources_of(write(tmp_path, form(maps)))
    assert read_sources([source]).frames == expected
    assert read_sources(split(source, 100_000)).frames == expected


def test_binary_batches_and_timestamps(tmp_path):
    batch = {"type": "frame", "t": struct.pack("<2q", 5, 6), "score": struct.pack("<2d", 1, 0)}
    single = {"type": "frame", "t": msgpack.Timestamp(1, 7), "score": True}
    result = traces(write(tmp_path, msgpack.packb(batch) + msgpack.packb(single)))
    assert (result.times, result.scores) == ([5, 6, 10**9 + 7], [1, 0, 1])


def test_records_ignore_unknown_keys(tmp_path):
    path = write(tmp_path, '{"type":"frame","t":1,"score":1,"device":"x","label":"hall"}')
    assert traces(path).frames == [("default", "default", 10**9, 1)]


def test_nested_keys(tmp_path):
    path = write(tmp_path, '{"tags":{"pump":"P"},"t":1,"score":1}')
    assert traces(path, columns={"asset": "tags.pump"}).frames[0][0] == "P"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"type":"frame","t":2', "is not JSON"),
        ("7", "a record is a map"),
        ('{"t":2,"score":1}', "has no `type`"),
        ('{"type":"frmae","t":2}', "did you mean 'frame'"),
        ('{"type":"frame","t":2}', "column 'score'"),
        ('{"type":"frame","score":2}', "column 't'"),
        ('{"type":"frame","t":2,"score":[1]}', "is not a number"),
        ('{"type":"frame","t":2,"score":1,"asset":true}', "neither text nor a number"),
        ('{"type":"frame","t":2,"score":1,"emitted":1}', "is before"),
        ('{"type":"frame","t":[2,3],"score":[1]}', "t has 2, score has 1"),
        ('{"type":"fault","t":2,"end":3,"open":true}', "also `open`"),
        ('{"type":"fault"}', "has no `t`"),
        ("[" * 5000, "nests too deeply"),
    ],
    ids=range(13),
)
def test_a_bad_line(tmp_path, line, message):
    path = write(tmp_path, f"{FRAME}{line}\n{FRAME}")
    with pytest.raises(StreamevalError, match=rf"line 2\b.*{message}"):
        traces(path)
    result = traces(path, skip_bad_rows=True)
    assert (len(result.frames), result.others, result.notes.skipped) == (2, [], 1)


@pytest.mark.parametrize(
    "content",
    [json.dumps(ROWS)[:-1], json.dumps(ROWS)[:-6], b"".join(map(msgpack.packb, ROWS))[:-3]],
    ids=range(3),
)
def test_a_file_that_is_cut_short(tmp_path, content):
    with pytest.raises(StreamevalError, match=r"cut short|not JSON"):
        traces(write(tmp_path, content))


def parquet(folder, name="data.parquet", row_group_size=None, **columns):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), folder / name, row_group_size=row_group_size)
    return folder / name


@pytest.mark.parametrize(
    "t",
    [
        pa.array([datetime(2026, 3, 14, tzinfo=UTC)], pa.timestamp("ms", "Asia/Tokyo")),
        pa.array([datetime(2026, 3, 14, 1)], pa.timestamp("ns")),
        pa.array([1773446400], pa.uint32()),
        pa.array([Decimal("1773446400.000")]),
        pa.array(["14.03.2026 01:00"], pa.large_string()),
        pa.array(["2026-03-14 01:00"]),
        pa.array(["2026-03-14T00:00Z"], pa.string_view()),
        pa.array(["2026-03-14T02:00+02:00"]),
    ],
    ids=lambda array: str(array.type),
)
def test_parquet_times(tmp_path, t):
    path = parquet(tmp_path, t=t, score=[True])
    assert traces(path, timezone="Europe/Berlin").times == [at("2026-03-14 00:00")]


def test_parquet_nulls_and_unused_categories(tmp_path):
    asset = pa.DictionaryArray.from_arrays(pa.array([2, None, 2], pa.int8()), ["x", "y", "z"])
    columns = {"score": [1, None, 3], "received": [None, 5, 6], "label": [True, None, False]}
    path = parquet(tmp_path, asset=asset, model=[7, 7, 8], t=[1, 2, 3], **columns)
    assert traces(path).frames == [
        ("z", "7", 10**9, 1, None, True),
        ("default", "7", 2 * 10**9, None, 5 * 10**9, False),
        ("z", "8", 3 * 10**9, 3, 6 * 10**9, False),
    ]


def test_parquet_faults(tmp_path):
    start, ends = datetime(2026, 3, 14), [datetime(2026, 3, 15), datetime(9999, 12, 31), None]
    path = parquet(tmp_path, start=[start] * 3, end=ends)
    write(tmp_path, gzip.compress(path.read_bytes()), path.name)
    assert [span[3] for span in faults(path).spans] == [at("2026-03-15 00:00"), "open", "open"]


def test_parquet_parts_name_the_true_row(tmp_path):
    t = [None if number == 700 else number for number in range(1000)]
    path = parquet(tmp_path, row_group_size=100, t=t, score=[0.5] * 1000)
    (source,) = sources_of(path, skip_bad_rows=True)
    parts = split(source, source.size // 4)
    assert len(parts) > 2
    result = read_sources(parts)
    assert result.times == [number * 10**9 for number in t if number is not None]
    assert "row 701, column 't'" in result.said
    assert result.notes.bytes_read == source.size


def test_a_partitioned_dataset(tmp_path):
    parquet(tmp_path, "asset=P%2F1/part-0.parquet", t=[1], score=[1])
    write(tmp_path, "", "_SUCCESS")
    assert traces(tmp_path).frames[0][0] == "P/1"


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    path = parquet(tmp_path, t=[1], score=[1])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(StreamevalError, match=r"pip install"):
        traces(path)


@pytest.mark.parametrize("in_array", [False, True])
def test_float32_in_msgpack_is_read_as_written(tmp_path, monkeypatch, in_array):
    monkeypatch.setattr(decoders, "BLOCK_BYTES", 101)
    rows = [{"type": "frame", "t": t, "score": 0.9} for t in range(40)]
    values = [rows] if in_array else rows
    data = b"".join(msgpack.packb(value, use_single_float=True) for value in values)
    exact = {"type": "frame", "t": 40, "score": 0.8999999761581421}
    path = write(tmp_path, data + msgpack.packb(exact), "frames.msgpack")
    assert traces(path).scores == [0.9] * 40 + [exact["score"]]
