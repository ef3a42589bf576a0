"""Source blocks on live messages."""

import gzip
import json
import random
import subprocess
import sys

import msgpack
import pytest

from streameval.errors import StreamevalError
from streameval.live.blocks import recent_bodies
from streameval.live.topics import Topic, widest
from streameval.times import NO_TIME, SECOND
from tests.sidecar.blocks_rig import BlocksRig, seconds, standing
from tests.sidecar.rig import T0
from tests.support import CASES, ROOT, command

PLANT = """
[sources.vendor]
type = "frame"
topics = ["site/{asset}/out"]
time_unit = "ms"
columns = { t = "meta.ts", score = "out.anomaly.value" }
fill = { model = "vendor" }

[sources.orders]
type = "fault"
timezone = "Asia/Shanghai"
columns = { id = "wo.no", asset = "wo.tag", t = "wo.from", end = "wo.to" }
aliases = { "PU 7" = "p7" }
"""
FROM, TO = "2023-11-15 06:13:20", "2023-11-15 06:14:20"  # T0 and a minute later, in Shanghai


def vendor(at, score=0.5, **more):
    return {"meta": {"ts": (T0 + at) * 1000}, "out": {"anomaly": {"value": score}}, **more}


def order(**keys):
    return {"wo": {"no": 41, "tag": "PU 7", "from": FROM} | keys}


def block(keys):
    return BlocksRig(f'[sources.s]\ntopics = "s/{{asset}}"\n{keys}')


def test_a_message_is_json_or_msgpack_and_its_topic_names_the_asset():
    rig = BlocksRig(PLANT)
    single = msgpack.packb(vendor(1, 0.7), use_single_float=True)
    topics = ["site/p7/out", "site/泵/out", "site/p7/out", "site/p7/out"]
    rig.publish(topics, vendor(0), single, [vendor(2), vendor(3, None)], vendor(4, float("nan")))
    assert rig.frames() == [
        (asset, "vendor", "any", T0 + at, score)
        for asset, at, score in [
            *(("p7", 0, 0.5), ("泵", 1, 0.7), ("p7", 2, 0.5), ("p7", 3, None), ("p7", 4, None))
        ]
    ]
    status = rig.status("vendor")
    assert (status["messages"], status["accepted"], status["last_topic"]) == (4, 5, "site/p7/out")


def test_a_key_of_the_message_wins_over_the_topic_but_a_guess_does_not():
    rig = BlocksRig(PLANT)
    rig.publish("site/p7/out", vendor(0, asset="own"), vendor(1, device="gw", label="bearing"))
    assert [row[0] for row in rig.frames()] == ["own", "p7"]


@pytest.mark.parametrize(
    ("keys", "message", "expected"),
    [
        ('columns = { score = "out.1.p" }', {"out": [{"p": 0.1}, {"p": 0.2}]}, [0.2]),
        ('columns = { score = "out[-1]" }', {"out": [0.1, 0.3]}, [0.3]),
        ('columns = { score = "a.b.c.d.e" }', {"a": {"b": {"c": {"d": {"e": 0.4}}}}}, [0.4]),
        ('columns = { score = "v" }', {"v": 0.5, "blames": [{"time": 1, "score": 9}]}, [0.5]),
        ('columns = { score = "v" }\nvalues = { score = { NG = 1 } }', {"v": "ng"}, [1]),
        ('columns = { score = "v" }\nwhere = { "m.kind" = "ai" }', {"m": {"kind": "x"}}, []),
        ('columns = { score = "v" }\nwhere_not = { test = true }', {"v": 0.6, "test": 0}, [0.6]),
        ('rows = "d.all"\ncolumns = { t = "ts" }', {"d": {"all": [{"score": 0.7}]}}, [0.7]),
        ('class_scores = "r.0.{class}"', {"r": [{"ok": 0.2, "seal": 0.8}]}, [0.8]),
    ],
)
def test_a_message_is_read_as_a_file_of_it_is(keys, message, expected, tmp_path, capsys):
    rig, message = block(keys), {"ts": T0, **message}
    rig.publish("s/a", message)
    assert ([row[3:] for row in rig.frames()], rig.refusals()) == ([(T0, s) for s in expected], [])
    assert rig.status("s")["skipped"] == (not expected)
    if expected:
        (tmp_path / "s.jsonl").write_text(json.dumps(message))
        (tmp_path / "s.toml").write_text(f"[sources.s]\n{keys}")
        flags = "--config", tmp_path / "s.toml", "--threshold", expected[0], "--period", "1s"
        _, out, err = command(capsys, "replay", tmp_path / "s.jsonl", *flags, "--json")
        assert json.loads(out)["models"]["default"]["seconds"]["fp"] == 1, err


def test_each_class_but_the_healthy_one_gets_a_frame():
    rig = block('class_scores = "p.{class}"\nhealthy_class = "idle"')
    rig.publish("s/a", {"t": T0, "p": {"idle": 0.5, "seal": 0.2, "bearing": 0.3}})
    assert [(row[2], row[4]) for row in rig.frames()] == [("seal", 0.2), ("bearing", 0.3)]
    assert not rig.status("s")["notes"]
    rig.publish("s/a", {"t": T0 + 1, "p": {"Idling": 1, "seal": 0}}, {"t": T0 + 2, "p": None})
    assert "the healthy class 'idle' is not among" in rig.status("s")["notes"][0]
    assert rig.refusals() == ["[sources.s] s/a: there is no key 'p.CLASS'"]


def test_a_predicted_class_needs_the_list_of_all():
    keys = 'columns = { predicted = "y" }\nhealthy_class = "ok"\n'
    messages = [{"t": T0 + at, "y": y} for at, y in enumerate(["ok", "seal", "new"])]
    rig = block(keys + 'classes = ["seal", "gear"]')
    for message in messages:
        rig.publish("s/a", message)
    assert [(r[2], r[4]) for r in rig.frames()] == [
        ("seal", 0),
        ("gear", 0),
        ("seal", 1),
        ("gear", 0),
    ]
    assert rig.refusals() == ["[sources.s] s/a: key 'y': 'new' is not in `classes`"]
    rig = block(keys)
    rig.publish("s/a", messages[0])
    assert "needs `classes`" in rig.refusals()[0]


def test_of_several_scores_a_message_gives_those_that_it_has():
    rig = block('scores = { cnn = "s.a", forest = "s.b" }')
    scores = [{"a": 0.1, "b": None}, {"b": 0.2}, {"a": 0.3}, {"c": 1}]
    rig.publish("s/a", *({"t": T0 + at, "s": each} for at, each in enumerate(scores)))
    assert [(row[1], row[4]) for row in rig.frames()] == [
        *(("cnn", 0.1), ("forest", None), ("forest", 0.2), ("cnn", 0.3))
    ]
    assert len(rig.refusals()) == 1


def test_a_score_that_was_never_there_is_a_mistake_and_else_no_reading():
    rig, bare = BlocksRig(PLANT), {"meta": {"ts": T0 * 1000}}
    rig.publish("site/p7/out", bare)
    assert (
        rig.status("vendor")["last_refusal"] == "site/p7/out: there is no key 'out.anomaly.value'"
    )
    rig.publish("site/p7/out", vendor(-1), bare)
    assert [row[4] for row in rig.frames()] == [0.5, None]


def test_a_message_takes_its_arrival_time_only_if_the_block_says_so():
    keys, arrivals = 'columns = { score = "value" }\n', [(T0 + at) * SECOND for at in range(3)]
    messages = b"0.25", {"value": 1, "time": T0 - 9}, {"value": 0, "time": None}, b"1"
    rig = block(keys + "arrival_time = true")
    rig.publish("s/a", *messages, arrivals=[*arrivals, NO_TIME])
    assert [row[3:] for row in rig.frames()] == [(T0 - 9, 1), (T0, 0.25), (T0 + 2, 0)]
    assert len(rig.refusals()) == 1
    rig = block(keys)
    rig.publish("s/a", *messages[:2])
    assert [row[3:] for row in rig.frames()] == [(T0 - 9, 1)]
    assert "or arrival_time = true" in rig.refusals()[0]


def test_the_repeated_hour_is_told_apart_across_messages():
    rig = block('timezone = "Europe/Berlin"')
    for clock in ("01:50", "02:10", "02:50", "02:10", "02:50", "03:10"):
        rig.publish("s/a", {"time": f"2023-10-29 {clock}", "score": 0})
    times = [row[3] for row in rig.frames()]
    assert [(t - times[0]) / 60 for t in times] == [0, 20, 60, 80, 120, 140]


def test_a_stray_first_message_decides_nothing():
    rig = block("")
    rig.publish("s/a", {"time": 0, "score": 0})
    rig.publish("s/a", {"time": T0 * 1000, "score": 0})
    assert rig.frames()[1][3] == T0


def test_a_bad_message_costs_only_itself_whatever_comes_with_it():
    bad = [b"{nope", b"", b"\x81\xa1", 7, vendor(0, "high"), {"meta": 5}, [[]], b"[" * 9000]
    bad += [vendor(0) | {"meta": {"ts": "03/04/2023 10:00"}}, dict.fromkeys(range(3000))]
    odd = [{}, {"seq": 1}, {"type": "result"}, {"unit": "mm/s"}, {"raw": [1, 2]}, {"x": {"y": 1}}]
    draw = random.Random(1)
    messages = [vendor(at, at / 100, **draw.choice(odd)) for at in range(100)]
    for each in bad:
        messages.insert(draw.randrange(100), each)
    for size in (1, 7, 200):
        rig = BlocksRig(PLANT)
        for start in range(0, len(messages), size):
            rig.publish("site/p7/out", *messages[start : start + size])
        assert [row[3:] for row in rig.frames()] == [(T0 + at, at / 100) for at in range(100)]
        rejected = rig.summary()["input"]["rejected"]
        assert sum(rejected.values()) == rig.status("vendor")["rejected"] == len(bad)
        assert "internal_error" not in rejected


def test_rows_that_share_no_keys_are_refused_before_they_are_a_table():
    rig = BlocksRig(PLANT)
    rig.publish("site/p7/out", [{f"k{n}": 1} for n in range(5000)], vendor(0))
    assert (rig.summary()["input"]["rejected"], len(rig.frames())) == ({"batch_too_long": 5000}, 1)


def test_a_stream_too_many_costs_only_its_frames():
    rig = BlocksRig(PLANT + "[live]\nmax_streams = 1")
    rig.publish(["site/a/out", "site/b/out", "site/a/out"], vendor(0), vendor(1), vendor(2))
    assert rig.summary()["input"]["rejected"] == {"too_many_streams": 1}
    assert [row[0] for row in rig.frames()] == ["a", "a"]


def test_what_no_block_matches_is_our_records_or_its_topic_is_named():
    rig = BlocksRig(PLANT + '[sources.all]\ntopics = "+/x"\nwhere = { a = 1 }')
    own = {"type": "frame", "t": T0, "score": 0.5}
    rig.publish(["a", "streameval/x", "site/p7/out", "site/p7/put"], own, own, *[vendor(0)] * 2)
    assert (len(rig.frames()), rig.blocks.unmatched()) == (3, ["site/p7/put"])
    for number in range(30):
        rig.publish(f"t/{number}", msgpack.packb([vendor(number)]))
    assert rig.blocks.unmatched() == [f"t/{number}" for number in range(20, 30)]


def test_every_block_of_a_topic_gets_the_message():
    faults = '[sources.f]\ntopics = "s/#"\ntype = "fault"\nwhere = { kind = "trip" }'
    rig = block('where = { kind = "score" }\n' + faults)
    rig.publish("s/a", {"kind": "score", "t": T0, "score": 1}, {"kind": "trip", "t": T0})
    assert (len(rig.frames()), seconds(standing(rig.items)), rig.refusals()) == (
        1,
        [(T0, None)],
        [],
    )


def test_an_id_amends_in_the_order_of_arrival_and_a_cancellation_retracts():
    rig = BlocksRig(PLANT + 'cancelled = { "wo.state" = "void" }\ntopics = "wo"')
    rig.publish("wo", order(no=1, to=TO), order(to=None, note=""), order(to=TO))
    assert seconds(standing(rig.items)) == [(T0, T0 + 60)] * 2
    for body, expected in [
        ({"wo": {"no": 1, "tag": "PU 7", "state": "void"}}, (T0, T0 + 60)),
        (order(**{"from": TO}, to=""), (T0 + 60, "open")),
        (order(), (T0, None)),
    ]:
        assert rig.post("orders", body).accepted == 1
        assert seconds(standing(rig.items)) == [expected]
    assert {span.asset for span in standing(rig.items)} == {"p7"}


@pytest.mark.parametrize(
    ("form", "body"),
    [
        ("json", json.dumps([order(to=TO), order(no=2, tag=None, to="soon")], indent=1).encode()),
        ("json", json.dumps({"data": [order(to=TO), {"wo": {"from": FROM}}]}).encode()),
        ("jsonl", b"%s\r\n\r\n{nope" % json.dumps(order(to=TO)).encode()),
        ("msgpack", msgpack.packb(order(to=TO)) + msgpack.packb(order(no=2, to="soon"))),
        ("csv", f"工单\nwo.no;wo.tag;wo.from;wo.to\n41;PU 7;{FROM};{TO}\n2;泵;x;\n".encode("gbk")),
    ],
)
def test_a_body_has_any_form_and_a_bad_row_is_named(form, body):
    rig = BlocksRig(PLANT)
    receipt = rig.post("orders", body, form)
    (span,) = standing(rig.items)
    assert (span.id, span.asset, *seconds([span])) == ("41", "p7", (T0, T0 + 60))
    assert (receipt.accepted, receipt.rejected) == (1, 1)
    assert any(place in receipt.refusals[0].text for place in ("row 2", "message 2", "line 4"))


def test_a_row_whose_named_asset_is_empty_is_refused_and_not_of_the_default_asset():
    rig = BlocksRig(PLANT)
    table = f"wo.no,wo.tag,wo.from,wo.to\n1,,{FROM},{TO}\n".encode()
    for receipt in (rig.post("orders", order(tag=None)), rig.post("orders", table, "csv")):
        assert (receipt.accepted, "'wo.tag': '' is empty" in receipt.refusals[0].text) == (0, True)
    rig.reload(PLANT + 'fill = { asset = "p1" }')
    assert rig.post("orders", order(tag=None)).accepted == 1


def test_posted_frames_are_sorted_and_csv_needs_no_block():
    rig = BlocksRig("")
    rows = "".join(f"a,{T0 + 1000 - at},0.5\n" for at in range(1000))
    assert rig.post(None, f"asset,t,score\n{rows}".encode(), "csv").accepted == 1000
    assert rig.summary()["input"]["late"] == 0
    for body, said in [
        (b"t,score,label\n1,0.5,1\n", "labels is read in files only"),
        (b"score\n0.5\n", "no column is known to hold the time"),
        (gzip.compress(b"t,score\n1,1\n"), "Content-Encoding: gzip"),
    ]:
        assert said in rig.post(None, body, "csv").refusals[0].text


def test_a_posted_export_gives_the_faults_of_its_file():
    rig = BlocksRig('[sources.s]\ntype = "fault"\ntimezone = "Asia/Shanghai"')
    assert rig.post("s", (CASES / "exports/gbk.csv").read_bytes(), "csv").accepted == 3


def test_a_body_delivered_twice_counts_once_across_restarts(tmp_path, monkeypatch):
    monkeypatch.setattr(recent_bodies, "REMEMBERED", 3)
    opened, closed = order(to=None), order(to=TO)
    rig = BlocksRig(PLANT, tmp_path)
    assert [rig.post("orders", b).is_repeat for b in (opened, closed, opened)] == [0, 0, 1]
    assert seconds(standing(rig.items)) == [(T0, T0 + 60)]
    assert [rig.status("orders")[key] for key in ("messages", "accepted", "repeated")] == [3, 2, 1]
    assert not rig.post("vendor", opened).is_repeat
    for _ in range(2):  # from the journal's tail, then from the checkpoint
        rig = BlocksRig(PLANT, tmp_path)
        assert rig.post("orders", opened).is_repeat
        rig.sidecar.checkpoint()
    assert not any(rig.post("orders", order(no=n)).is_repeat for n in (1, 2))
    assert [rig.post("orders", body).is_repeat for body in (opened, closed)] == [True, False]
    assert len(rig.sidecar.applier.memory.kept) == 3


def test_a_refused_body_can_be_sent_again_once_the_cause_is_mended():
    rig, half = BlocksRig(PLANT), [order(), order(no=2, **{"from": "03/04/2023 10:00"})]
    future = order(**{"from": "2099-01-01 00:00"})
    assert [rig.post("orders", future).is_repeat for _ in range(2)] == [False, False]
    assert 'say date_order = "dmy"' in rig.post("orders", half).refusals[0].text
    assert rig.post("orders", half).is_repeat
    rig.reload(PLANT + 'date_order = "dmy"')
    assert rig.post("orders", half).accepted == 2
    assert rig.status("orders")["messages"] == 5


def test_equal_readings_without_a_time_are_no_repeats_but_an_equal_fault_is():
    rig = block('arrival_time = true\n[sources.f]\ntype = "fault"\narrival_time = true')
    assert [rig.post("s", {"score": 0}).accepted for _ in range(2)] == [1, 1]
    assert [rig.post("f", {"asset": "a"}).accepted for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('topics = "a/{aset}"', "sources.s.topics: 'a/{aset}'.*did you mean '{asset}'"),
        ('topic = "a"', "did you mean 'topics'"),
        ('arrival_time = "yes"', "write true or false"),
        ('preset = "telegraph"', "did you mean 'telegraf'"),
        ('preset = "edge-impulse"', "needs `healthy_class`"),
    ],
)
def test_a_mistake_in_a_block_is_named(keys, said):
    with pytest.raises(StreamevalError, match=said):
        BlocksRig(f"[sources.s]\n{keys}")


def test_topics_match_as_in_paho():
    from paho.mqtt.client import topic_matches_sub

    filters = ["#", "+", "a", "a/#", "a/+", "+/b", "a/+/#", "$SYS/#", "a.", "+/+/#", "/#"]
    topics = ["a", "a/", "a/b", "a/b/c", "/b", "$SYS/b", "ab", "b/b", "a\nb/b"]
    reach = {f: {t for t in topics if Topic(f).keys(t) is not None} for f in filters}
    assert reach == {f: {t for t in topics if topic_matches_sub(f, t)} for f in filters}
    assert widest(filters) == ["#", "$SYS/#"]
    assert widest(["a/+", "a/b", "a/+", "+/b", "a/+/c", "a"]) == ["a/+", "+/b", "a/+/c", "a"]


def test_inspect_shows_what_a_block_makes_of_a_sample(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plant.toml").write_text(PLANT)
    (tmp_path / "out.json").write_text(json.dumps(vendor(0), indent=2))
    (tmp_path / "wo.json").write_text(json.dumps({"wo": {"no": 1, "from": FROM}}))

    def inspect(*words):
        return command(capsys, "inspect", "--config", "plant.toml", *words)

    status, out, _ = inspect("out.json", "--topic", "site/p7/out")
    assert (status, out.splitlines()[0]) == (0, "Read by [sources.vendor]. Records: 1.")
    names = {"type": "frame", "asset": "p7", "model": "vendor", "class": "any"}
    assert json.loads(out.splitlines()[1]) == names | {"t": "2023-11-14T22:13:20Z", "score": 0.5}
    status, out, err = inspect("out.json", "--topic", "site/p7")
    assert (status, "No block has this topic" in out, "no `type`" in err) == (2, True, True)
    status, out, _ = inspect("wo.json", "--source", "orders", "--json")
    assert json.loads(out)["errors"] == ["[sources.orders] there is no key 'wo.tag'"]
    assert "did you mean 'orders'" in inspect("wo.json", "--source", "order")[2]


def test_blocks_need_neither_the_files_extra_nor_the_system_s_zones():
    program = f"""
import sys, zoneinfo
zoneinfo.reset_tzpath([])
sys.modules.update(dict.fromkeys(["pyarrow", "python_calamine", "pandas", "paho"]))
from streameval.live.blocks.routing import LiveBlocks
import tomllib
from streameval.traces.message_mapper import MessageMapper
from streameval.traces.source_block import read_block
mapper = MessageMapper(read_block("orders", tomllib.loads({PLANT!r})["sources"]["orders"]))
rows = b"wo.no,wo.tag,wo.from,wo.to\\n" + b"1,PU 7,{FROM},{TO}\\n" * 6000
print(mapper.table(rows, 0).records[-1].t)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT)
    assert done.stdout.strip() == str(T0 * SECOND), done.stderr
    base = (ROOT / "pyproject.toml").read_text().partition("optional-dependencies")[0]
    assert '"tzdata"' in base
