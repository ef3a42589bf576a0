"""The same data gives the same verdicts by every way in, in small files and large ones."""

import csv
import json
from functools import partial

import msgpack
import numpy as np
import pytest

from streameval import Evaluator, StreamevalError
from streameval.client import Producer
from tests.sidecar.process import serve, wait_for
from tests.sidecar.rig import replayed
from tests.support import command

T0 = 1_773_475_200  # 2026-03-14T08:00:00Z
SETTINGS = '[confirm]\nthreshold = 0.9\n[shadows.strict]\nthreshold = 2\n[live]\nidle = "off"\n'
# In GBK, the second name alone is valid in other encodings too.
ASSETS = ("一号泵", "电A")
ONSET, END = "2026-03-14T08:05.5Z", "2026-03-14T08:06Z"
FAULTS = [{"type": "fault", "asset": asset, "t": ONSET, "end": END} for asset in ASSETS]
SMALL, LARGE = 600, 400_000


def streams(healthy_rows=SMALL):
    """(asset, t, score), with `pump-1` around the first name that is not ASCII.

    Each faulty asset scores the threshold itself, as a float32, from 08:05:40 for ten seconds.
    """
    calm = T0 + np.arange(healthy_rows), np.full(healthy_rows, 0.1, np.float32)
    seconds = np.arange(SMALL)
    faulty = T0 + seconds, np.where(seconds // 10 == 34, 0.9, 0.1).astype(np.float32)
    cut = healthy_rows // 8
    return [
        ("pump-1", *(column[:cut] for column in calm)),
        (ASSETS[0], *faulty),
        ("pump-1", *(column[cut:] for column in calm)),
        (ASSETS[1], *faulty),
    ]


def columns(rows=SMALL):
    parts = streams(rows)
    t, score = (np.concatenate([part[at] for part in parts]) for at in (1, 2))
    return {"t": t, "asset": [p[0] for p in parts for _ in range(len(p[1]))], "score": score}


def single_frames(number=lambda score: score, rows=SMALL):
    for asset, times, scores in streams(rows):
        for t, score in zip(times.tolist(), scores, strict=True):
            yield {"type": "frame", "asset": asset, "t": t, "score": number(score)}


def batches(column=lambda scores: scores):
    for asset, t, score in streams():
        yield {"type": "frame", "asset": asset, "t": t.tolist(), "score": column(score)}


def as_text(score):
    """The number that is left when a float32 has been printed."""
    return 0.9 if score > 0.5 else 0.1


def as_float32(record):
    return msgpack.packb(record, use_single_float=True)


def assert_both_are_detected(summary, rows=SMALL):
    model = summary["models"]["default"]
    assert [model["events"][key] for key in ("tp", "fn", "fp", "unwatched")] == [2, 0, 0, 0]
    assert (model["delay"]["median"], model["delay"]["max"]) == (10, 10)
    assert summary["input"]["frames"] == rows + 2 * SMALL
    assert not any(summary["input"]["rejected"].values())


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "settings.toml").write_text(SETTINGS)
    return tmp_path / "settings.toml"


def add_each(evaluator, column):
    for asset, t, score in streams():
        evaluator.add_frames(t, column(score), asset=asset)


IN_PYTHON = {
    "add, scalars": lambda evaluator: evaluator.add(single_frames()),
    "add, one at a time": lambda evaluator: [evaluator.add(one) for one in single_frames()],
    "add, arrays": lambda evaluator: evaluator.add(batches()),
    "add, lists of scalars": lambda evaluator: evaluator.add(batches(list)),
    "add_frames, arrays": partial(add_each, column=np.asarray),
    "add_frames, lists of scalars": partial(add_each, column=list),
    "add_frames, a column of names": lambda evaluator: evaluator.add_frames(**columns()),
}


@pytest.mark.parametrize("door", IN_PYTHON)
def test_in_python(door, settings):
    evaluator = Evaluator(settings)
    IN_PYTHON[door](evaluator)
    evaluator.add(FAULTS)
    assert_both_are_detected(evaluator.summary())


def through_producer(sidecar, acknowledged):
    endpoint = sidecar.acked if acknowledged else sidecar.pull
    with Producer(endpoint, acknowledged=acknowledged) as producer:
        for frame in single_frames():
            producer.frame(frame["t"], frame["score"], asset=frame["asset"])
        for asset in ASSETS:
            producer.fault(ONSET, END, asset=asset)


ON_THE_WIRE = {
    "Producer": partial(through_producer, acknowledged=True),
    "Producer, unacknowledged": partial(through_producer, acknowledged=False),
    "a frame a message": lambda to: to.send(*map(as_float32, single_frames(float)), FAULTS),
    "a list of frames": lambda to: to.send(as_float32([*single_frames(float), *FAULTS])),
    "batches": lambda to: to.send(*map(as_float32, batches(np.ndarray.tolist)), FAULTS),
}


def settled(sidecar):
    sidecar.wait_frames(3 * SMALL)
    return sidecar.wait(lambda summary: summary["input"]["records"]["fault"] == 2)


@pytest.mark.parametrize("door", ON_THE_WIRE)
def test_on_the_wire_and_from_its_journal(door, settings, tmp_path, capsys):
    with serve("--config", settings, "--state", tmp_path / "state") as sidecar:
        ON_THE_WIRE[door](sidecar)
        assert_both_are_detected(settled(sidecar))
    assert_both_are_detected(replayed(capsys, tmp_path / "state", "--config", settings)[0])


@pytest.mark.parametrize("form", ["msgpack", "json"])
def test_over_mqtt(form, settings, tmp_path):
    from tests.devices.mosquitto import Mosquitto

    if form == "json":
        payloads = map(json.dumps, (list(single_frames(as_text)), FAULTS))
    else:
        payloads = map(as_float32, (list(single_frames(float)), FAULTS))
    broker = Mosquitto(tmp_path)
    broker.start()
    try:
        with serve("--config", settings, "--mqtt", broker.url) as sidecar:
            wait_for(lambda: sidecar.metric("streameval_source_up", source="mqtt"))
            broker.publish("streameval/plant", *payloads)
            assert_both_are_detected(settled(sidecar))
    finally:
        broker.stop()


def table(rows):
    """With the sum that a spreadsheet's user puts under it."""
    yield "t", "asset", "score"
    yield from ((f["t"], f["asset"], f["score"]) for f in single_frames(as_text, rows))
    yield "Total", None, 12.5


def write_csv(path, rows, encoding="utf-8", delimiter=","):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(table(rows))


def write_xlsx(path, rows):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in table(rows):
        book.active.append(row)
    book.save(path)


def write_parquet(path, rows):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    options = {"row_group_size": 50_000, "compression": "none", "use_dictionary": False}
    parquet.write_table(arrow.table(columns(rows)), path, **options)


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(frame) + "\n" for frame in single_frames(as_text, rows)))


def write_json(path, rows):
    path.write_text(json.dumps(list(single_frames(as_text, rows))))


def write_msgpack(path, rows):
    path.write_bytes(b"".join(map(as_float32, single_frames(float, rows))))


FILES = {
    "utf-8.csv": write_csv,
    "gbk.csv": partial(write_csv, encoding="gbk"),
    "utf-16.txt": partial(write_csv, encoding="utf-16", delimiter="\t"),
    "frames.parquet": write_parquet,
    "frames.jsonl": write_jsonl,
    "frames.json": write_json,
    "frames.msgpack": write_msgpack,
    "frames.xlsx": write_xlsx,
}
# The others are read in one way at any size, and are never split among workers.
SPLIT = ("utf-8.csv", "gbk.csv", "utf-16.txt", "frames.parquet", "frames.jsonl")


@pytest.mark.parametrize(
    ("name", "rows"), [*((name, SMALL) for name in FILES), *((name, LARGE) for name in SPLIT)]
)
def test_in_files(name, rows, settings, tmp_path, capsys):
    FILES[name](tmp_path / name, rows)
    faults = tmp_path / "faults.csv"
    faults.write_text("asset,t,end\n" + "".join(f"{a},{ONSET},{END}\n" for a in ASSETS), "utf-8")
    for jobs in (1, 2):
        flags = "--faults", faults, "--config", settings, "--jobs", jobs
        assert_both_are_detected(replayed(capsys, tmp_path / name, *flags)[0], rows)


MISNAMED = [
    FAULTS[0],
    {"type": "frame", "asset": ASSETS[0], "model": "strict", "t": T0, "score": 1},
]


def test_in_python_a_shadows_name_refuses_the_whole_call(settings):
    evaluator = Evaluator(settings)
    untouched = evaluator.summary()
    with pytest.raises(StreamevalError, match="shadow"):
        evaluator.add(MISNAMED)
    with pytest.raises(StreamevalError, match="shadow"):
        evaluator.add_frames([T0, T0], [1, 1], model=["default", "strict"])
    assert evaluator.summary() == untouched


def test_live_a_shadows_name_costs_only_its_frame(settings):
    with serve("--config", settings) as sidecar:
        sidecar.send(MISNAMED)
        counts = sidecar.wait(lambda summary: summary["input"]["records"]["fault"])["input"]
    assert (counts["frames"], counts["rejected"]) == (0, {"bad_name": 1})


def test_in_a_file_a_shadows_name_stops_the_replay(settings, tmp_path, capsys):
    (tmp_path / "trace.jsonl").write_text("".join(json.dumps(one) + "\n" for one in MISNAMED))
    status, out, err = command(capsys, "replay", tmp_path / "trace.jsonl", "--config", settings)
    assert (status, out) == (2, "")
    assert "shadow" in err
