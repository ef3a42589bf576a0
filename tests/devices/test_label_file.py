import contextlib
import gzip
import io
import itertools
import json
import operator
import signal
import sys
import time

import msgpack
import pytest

from streameval.errors import StreamevalError
from streameval.live.door import Receipt
from streameval.live.sources import label_file
from streameval.live.sources.label_file import LabelFile
from streameval.live.sources.label_memory import LabelMemory
from streameval.parsing import parse_record
from streameval.records import SpanRecord
from streameval.settings import Settings
from streameval.times import SECOND
from streameval.traces.inputs import Inputs
from tests.devices.test_label import T, events, watch
from tests.sidecar.process import serve, wait_for

HEADER = "id,asset,t,end\n"
ROWS = ["a,p,100,110\n", "b,p,200,210\n", "c,p,300,3100\n"]
ALL = {"a": 110, "b": 210, "c": 3100}


class Receiver:
    """Keeps the standing records by rule 3."""

    def __init__(self):
        self.records, self.storing = [], True

    def submit(self, message):
        if self.storing:
            self.records += map(parse_record, msgpack.unpackb(*message.payloads))
            message.reply(Receipt())

    def ends(self):
        spans = [record for record in self.records if isinstance(record, SpanRecord)]
        standing = {r.id or r.t // SECOND: r for r in sorted(spans, key=lambda r: r.rev)}
        return {key: r.end and r.end // SECOND for key, r in standing.items() if not r.retracted}

    def reaches(self, ends):
        wait_for(lambda: self.ends() == ends, f"the labels {ends}", timeout=30)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    for name, seconds in {"POLL": 0.01, "QUIET": 0.1, "RETRY": 0.05}.items():
        monkeypatch.setattr(label_file, name, seconds)


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "faults.csv"
    path.write_text(HEADER + "".join(ROWS))
    return path


@contextlib.contextmanager
def following(path, receiver, state=None):
    source = LabelFile(Inputs(faults=(str(path),)), Settings(), receiver.submit, LabelMemory(state))
    source.start()
    try:
        yield source
    finally:
        source.stop()


def test_rows_change_vanish_and_return(table):
    with following(table, receiver := Receiver()):
        receiver.reaches(ALL)
        table.write_text(HEADER + "a,p,100,\n" + ROWS[2] + ",p,400,410\n")
        receiver.reaches({"a": None, "c": 3100, 400: 410})
        table.write_text(HEADER)
        receiver.reaches({})
        table.write_text(HEADER + "".join(ROWS))
        receiver.reaches(ALL)
    assert len(receiver.records) == 3 + 3 + 3 + 3  # only what changed


def test_planned_rows_wait_until_the_sidecar_would_take_them(table, monkeypatch):
    day, now = 86400, [0]
    monkeypatch.setattr(time, "time_ns", lambda: now[0] * SECOND)
    begun = f"begun,p,100,{9 * day}\n"
    table.write_text(f"{HEADER}{begun}next,p,{5 * day},{5 * day + 10}\nput-off,p,300,310\n")
    with following(table, receiver := Receiver()):
        receiver.reaches({"begun": None, "put-off": 310})
        table.write_text(table.read_text().replace("300,310", f"{7 * day},{7 * day + 10}"))
        receiver.reaches({"begun": None})
        now[0] = 5 * day
        receiver.reaches({"begun": None, "next": 5 * day + 10})
        now[0] = 8 * day
        receiver.reaches({"begun": 9 * day, "next": 5 * day + 10, "put-off": 7 * day + 10})
    assert [r.open for r in receiver.records if r.id == "begun"] == [True, False]


def test_a_fault_in_the_future_is_named_while_it_waits(tmp_path):
    table, far = tmp_path / "labels.jsonl", 4_102_444_800

    def write(onset):
        stop = {"type": "exclude", "asset": "p", "t": far, "end": far + 1}
        fault = {"type": "fault", "asset": "p", "id": "W2", "t": onset}
        table.write_text(f"{json.dumps(stop)}\n{json.dumps(fault)}\n")

    def notes():
        return [text for text in served.summary()["warnings"] if text.startswith("--labels")]

    write(far)
    with serve("--labels", table) as served:
        assert wait_for(notes) == [
            "--labels: check the dates past `max_future`: the fault 'W2' of asset 'p' is dated "
            "2100-01-01T00:00:00Z and does not count yet"
        ]
        write(T)
        wait_for(lambda: not notes())


def test_a_bad_row_is_not_met_with_a_flag_that_serve_lacks(table):
    said = "Mend that row, which holds up the whole file"
    with following(table, receiver := Receiver()) as source:
        receiver.reaches(ALL)
        table.write_text(table.read_text() + "d,p,500,400\ne,p,600,610\n")
        assert wait_for(lambda: source.problem).endswith(f"{said}; the labels stay as they were")
        assert receiver.ends() == ALL
    with pytest.raises(StreamevalError, match=f"{said}$"), following(table, receiver):
        pass


def test_rows_that_were_read_before_still_count_in_their_order(table):
    first, second = "a,p,100,150\n", "a,p,100,120\n"
    with following(table, receiver := Receiver()):
        for rows, end in [(first + second, 120), (second + first, 150), (second, 120)] * 2:
            table.write_text(HEADER + rows + "z,q,1,2\n")
            receiver.reaches({"a": end, "z": 2})
    assert [record.id for record in receiver.records if record.asset == "q"] == ["z"]


def test_a_change_of_any_one_cell_is_noticed(tmp_path):
    table = tmp_path / "labels.jsonl"
    review = {"type": "review", "verdict": "real", "by": "a", "note": "b", "t": 1, "end": 9}
    point = {"type": "operating_point", "t": 1, "threshold": -1}
    changes = [{"t": 2}, {"end": 8}, {"by": "b", "note": "a"}, {"note": "None"}, {"note": None}]
    changes += [{"sampled": True}, {"verdict": "unsure"}, {"rev": 1}, {"asset": "q"}]
    rows = list(itertools.accumulate([review | {"id": "1"}, *changes], operator.or_))
    rows += [point, point | {"threshold": -2}]  # Python's hashes of these two numbers are equal
    table.write_text(json.dumps(rows[0]))
    with following(table, receiver := Receiver()):
        for row in rows:
            table.write_text(json.dumps(row))
            wait_for(lambda row=row: parse_record(row) in receiver.records, row, timeout=30)


def test_a_row_that_cannot_be_retracted_is_named_when_it_leaves_the_file(tmp_path):
    table = tmp_path / "labels.csv"

    def write(off, mark):
        table.write_text(f"type,asset,t,name\nregime,p,{off},off\nlabelled,p,{mark},\n")
        wait_for(lambda: {off, mark} <= {row.t // SECOND for row in receiver.records}, timeout=30)

    table.write_text("type,asset,t,name\n")
    with following(table, receiver := Receiver()) as source:
        write(100, 500)
        write(100, 600)
        time.sleep(3 * label_file.QUIET)
        assert source.warning is None  # a mark is meant to be replaced
        write(200, 600)
        assert wait_for(lambda: source.warning, timeout=10) == (
            "--labels: a regime or a retire cannot be retracted, so 1 that left the file still "
            "count, such as the regime of asset 'p' at 1970-01-01T00:01:40Z"
        )
        write(200, 700)
        wait_for(lambda: source.warning is None, timeout=10)


def test_half_a_row_that_could_not_be_taken_back_is_not_sent(tmp_path, monkeypatch):
    monkeypatch.setattr(label_file, "QUIET", 60)
    (table := tmp_path / "labels.csv").write_text(start := "type,asset,name,t\n")
    with following(table, receiver := Receiver()):
        table.write_text(f"{start}fault,p,,50\nregime,p,off,17")
        receiver.reaches({50: None})
        table.write_text(f"{start}fault,p,,50\nregime,p,off,1700\n")
        wait_for(lambda: receiver.records[-1].t == 1700 * SECOND, timeout=30)
    assert [record.t // SECOND for record in receiver.records] == [50, 1700]


def test_an_asset_with_many_rows_sends_each_once_and_then_only_the_amended_one(table):
    table.write_text(HEADER + "".join(f"w{n},p,{n},{n + 1}\n" for n in range(300)))
    with following(table, receiver := Receiver()):
        receiver.reaches(ends := {f"w{n}": n + 1 for n in range(300)})
        table.write_text(table.read_text().replace("w7,p,7,8", "w7,p,7,9"))
        receiver.reaches(ends | {"w7": 9})
    assert len(receiver.records) == 301


def test_an_unchanged_row_follows_what_the_rest_of_the_file_says_of_its_date(table):
    row, day = "a,p,01/02/1970 00:00,01/02/1970 01:00\n", 86400
    table.write_text(HEADER + row + "b,p,13/01/1970 00:00,13/01/1970 01:00\n")
    with following(table, receiver := Receiver()):
        receiver.reaches({"a": 31 * day + 3600, "b": 12 * day + 3600})
        table.write_text(HEADER + row + "b,p,01/13/1970 00:00,01/13/1970 01:00\n")
        receiver.reaches({"a": day + 3600, "b": 12 * day + 3600})


def test_a_row_that_returns_with_a_lower_revision_counts(table):
    table.write_text("id,asset,t,end,rev\na,p,100,150,5\na,p,100,110,4\n")
    with following(table, receiver := Receiver()):
        receiver.reaches({"a": 150})
        table.write_text(HEADER)
        receiver.reaches({})
        table.write_text(HEADER + ROWS[0])
        receiver.reaches({"a": 110})


@pytest.mark.parametrize("keep", [0, 5, 14, 18, 23, 24, 26, 32, 38, 47, 50])
def test_a_half_written_file_changes_nothing_that_stood(table, keep):
    whole = table.read_text()
    with following(table, receiver := Receiver()) as source:
        receiver.reaches(ALL)
        table.write_text(whole[:keep])
        wait_for(lambda: source.problem, "a complaint", timeout=30)
        assert receiver.ends().items() >= ALL.items()
        table.write_text(whole)
        wait_for(lambda: source.problem is None)
        receiver.reaches(ALL)
    assert not any(record.retracted for record in receiver.records if record.id in ALL)


@pytest.mark.skipif(sys.platform != "linux", reason="needs file leases")
def test_a_writer_that_pauses_between_rows_retracts_nothing(table):
    with following(table, receiver := Receiver()) as source:
        receiver.reaches(ALL)
        with table.open("w") as file:
            print(HEADER + ROWS[0] + "d,p,500,510", file=file, flush=True)
            wait_for(lambda: "open for writing" in (source.problem or ""), timeout=30)
            assert receiver.ends() == ALL | {"d": 510}
        receiver.reaches({"a": 110, "d": 510})  # closing it changes nothing that stat shows


def test_a_file_that_is_rewritten_all_the_time_still_retracts(table):
    def rewrite():
        table.with_suffix(".new").write_text(HEADER + ROWS[0])
        table.with_suffix(".new").replace(table)
        return receiver.ends() == {"a": 110}

    with following(table, receiver := Receiver()):
        receiver.reaches(ALL)
        wait_for(rewrite, timeout=30)


@pytest.mark.parametrize("ending", [".csv.gz", ".parquet", ".jsonl"])
def test_other_formats_whole_and_cut(tmp_path, ending):
    def content(count):
        rows = [{"id": str(n), "t": n, "end": n + 1} for n in range(1, count + 1)]
        if ending == ".jsonl":
            return "\n".join(map(json.dumps, rows)).encode()
        if ending == ".csv.gz":
            lines = "".join("{id},{t},{end}\n".format(**row) for row in rows)
            return gzip.compress(f"id,t,end\n{lines}".encode())
        parquet, buffer = pytest.importorskip("pyarrow.parquet"), io.BytesIO()
        parquet.write_table(pytest.importorskip("pyarrow").Table.from_pylist(rows), buffer)
        return buffer.getvalue()

    (path := tmp_path / f"faults{ending}").write_bytes(content(50))
    with following(path, receiver := Receiver()) as source:
        wait_for(lambda: len(receiver.ends()) == 50)
        path.write_bytes(content(50)[:-20])
        wait_for(lambda: source.problem, timeout=30)
        assert len(receiver.ends()) == 50
        path.write_bytes(content(1))
        receiver.reaches({"1": 2})


def test_a_missing_file_retracts_nothing(table):
    with following(table, receiver := Receiver()) as source:
        receiver.reaches(ALL)
        table.unlink()
        assert "no such file" in wait_for(lambda: source.problem).lower()
        assert receiver.ends() == ALL


def test_restarts(table, tmp_path):
    receiver = Receiver()
    with following(table, receiver, tmp_path):
        receiver.reaches(ALL)
    with following(table, receiver, tmp_path):
        time.sleep(0.2)
    assert len(receiver.records) == 3

    receiver.storing = False  # it stops with a retraction sent and not stored
    table.write_text(HEADER + ROWS[0] + ROWS[1])
    with following(table, receiver, tmp_path) as source:
        wait_for(lambda: source._memory.unstored)
    receiver.storing = True
    table.write_bytes(b"\0" * 40)  # as a power cut may leave it
    with following(table, receiver, tmp_path) as source:
        receiver.reaches({"a": 110, "b": 210})
        wait_for(lambda: source.problem)
        table.write_text(HEADER + ROWS[1] + ROWS[2])
        receiver.reaches({"b": 210, "c": 3100})


def test_an_unusable_file_stops_the_first_start(table, tmp_path):
    frames = tmp_path / "frames.jsonl"
    frames.write_text('{"type": "frame", "t": 1, "score": 1}\n')
    (tmp_path / "label-file.msgpack").write_bytes(b"\x93")
    for path, state, said in [
        (tmp_path / "absent.csv", None, "no such file"),
        (tmp_path, None, "takes a file"),
        (frames, None, "not a label"),
        (table, tmp_path, "Delete it"),
    ]:
        with pytest.raises(StreamevalError, match=said), following(path, Receiver(), state):
            pass


def test_a_row_that_vanishes_while_the_sidecar_is_down(tmp_path):
    table, flags = tmp_path / "faults.csv", {"settings": '[live]\nidle = "off"\n'}
    found, missed = f"1,p,{T + 95},{T + 120}\n", f"2,p,{T + 500},{T + 510}\n"
    table.write_text(HEADER + found + missed)
    arguments = ("--labels", table, "--state", tmp_path / "state")
    with serve(*arguments, **flags) as served:
        watch(served, "p")
        wait_for(lambda: events(served, "p") == {"tp": 1, "fn": 1})
        served.stop(signal.SIGKILL)
    table.write_text(HEADER + missed)
    with serve(*arguments, **flags) as served:
        wait_for(lambda: events(served, "p") == {"fp": 1, "fn": 1})
        table.write_text(HEADER + found)
        wait_for(lambda: events(served, "p") == {"tp": 1})


def test_rows_that_new_settings_read_differently_do_not_count_twice(tmp_path):
    table, config = tmp_path / "faults.csv", tmp_path / "settings.toml"
    table.write_text(f"asset,reported,began\np,{T + 500},{T + 95}\n")

    def take_onsets_from(column):
        block = f'type = "fault"\nfiles = "*faults.csv"\ncolumns = {{ t = "{column}" }}\n'
        config.write_text(f'[live]\nidle = "off"\n[sources.orders]\n{block}')

    take_onsets_from("reported")
    with serve("--labels", table, "--config", config) as served:
        watch(served, "p")
        wait_for(lambda: events(served, "p") == {"fp": 1, "fn": 1})
        take_onsets_from("began")
        served.process.send_signal(signal.SIGHUP)
        wait_for(lambda: events(served, "p") == {"tp": 1}, "one fault", timeout=30)
