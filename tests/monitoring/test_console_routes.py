"""What feeds the console: frames, close-ups, what-if, the queue and the verdict list."""

import csv
import io
import json
import math
import tomllib

import numpy as np
import pytest

from streameval import Evaluator
from streameval.live.console import routes, what_if
from streameval.live.console.thinning import extreme_rows
from streameval.times import SECOND, format_time
from tests.monitoring.served_rig import served_rig
from tests.monitoring.support import START, fault, frames, scores, watched

SETTINGS = {
    "sample": "10s",
    "confirm": {"frames": 3},
    "match": {"deadline": "10s"},
    "models": {"sticky": {"clear_threshold": 0.3}, "low": {"direction": "below"}},
    "shadows": {"keen": {"model": "m", "threshold": 0.4}},
}


def at(second):
    return format_time((START + second) * SECOND)


PUMP = scores(
    900,
    at102=[0.3, 0.47, 0.45, 0.44],
    at202=[0.6, 0.7, 0.1, 0.6],
    at302=[0.9] * 8,
    at412=[0.8] * 6,
    at502=[0.49999],
    at598=[None] * 20,
    at700=[0.45] * 4,
    at800=[0.9] * 5,
)
RECORDS = [
    frames("pump", PUMP),
    *(fault("pump", t, t + 20, id=f"WO-{t}") for t in range(100, 700, 100)),
]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with served_rig(tmp_path_factory.mktemp("console"), SETTINGS) as running:
        running.feed(*RECORDS)
        yield running


def story(served, second, asset="pump", model="m", kind="fault"):
    return " ".join(
        served.get("/close-up", asset=asset, model=model, kind=kind, at=at(second))["words"]
    )


@pytest.mark.parametrize(
    ("second", "text"),
    [
        (
            100,
            "No alarm: the model was running and raised none. The score peaked at 0.47, under 0.5.",
        ),
        (200, "peaked at 0.7, over 0.5. It was over for 2 of 3 frames"),
        (
            300,
            "4s after the onset. The score went over 2s after the onset, and confirming took",
        ),
        (400, "It was raised 14s after the onset, 4s too late."),
        (500, "peaked at 0.49999, under 0.5"),
        (600, "No data: the model had no readings"),
        (50, "no such verdict now"),
    ],
)
def test_a_close_up_says_what_happened(served, second, text):
    assert text in story(served, second)


def test_a_close_up_follows_shadows_direction_and_gaps(served):
    assert "peaked at 0.47, over 0.4" in story(served, 100, model="keen")
    assert "was on for 3s. The score peaked at 0.9" in story(served, 802, kind="alarm")
    served.feed(frames("cold", scores(60, 0.9, at22=[0.53]), "low"), fault("cold", 20, 30))
    assert "fell to 0.53, above 0.5" in story(served, 20, "cold", "low")
    served.feed(
        frames("gappy", scores(22, at20=[0.9, 0.9])),
        frames("gappy", scores(30, at0=[0.9]), start=START + 29),
        fault("gappy", 20, 30),
    )
    assert "over for 2 of 3 frames" in story(served, 20, "gappy")
    assert "readings for 30% of the window" in story(served, 20, "gappy")


def test_close_ups_thresholds_and_what_if_follow_operating_points(served):
    point = {"type": "operating_point", "asset": "moved", "model": "m", "t": START + 10}
    served.feed(point | {"threshold": 0.8}, frames("moved", scores(60, at22=[0.7] * 5)))
    served.feed(fault("moved", 20, 30))
    assert "peaked at 0.7, under 0.8" in story(served, 20, "moved")
    points = served.get("/timeline", asset="moved")["streams"][0]["points"]
    assert [(p["from"] > 0, p["threshold"]) for p in points] == [(False, 0.5), (True, 0.8)]

    answer = served.get("/what-if", asset="moved", model="m", frames=1)
    assert answer["now"] == answer["tried"] == {"detected": 0, "missed": 1, "false_alarms": 0}
    assert served.get("/what-if", asset="moved", model="m", threshold=0.6)["tried"]["detected"] == 1


def test_frames_come_whole_or_thinned_with_every_spike(served):
    (whole,) = served.get("/frames", asset="pump", model="m")["streams"]
    assert (whole["t"], whole["score"], whole["bucket"]) == (
        list(range(START, START + 900)),
        PUMP,
        0,
    )
    (part,) = served.get(
        "/frames", asset="pump", model="keen", class_="any", from_=at(102), until=at(104)
    )["streams"]
    assert part["score"] == [0.3, 0.47]
    values = scores(90_000, 0.3, at12345=[0.99], at80000=[0.01], at500=[math.inf])
    served.feed(frames("long", values))
    (thin,) = served.get("/frames", asset="long", model="m", points=100)["streams"]
    found = dict(zip(thin["t"], thin["score"], strict=True))
    assert (len(found) <= 100, thin["frames"]) == (True, 90_000)
    assert (found[START + 12345], found[START + 80000], found[START + 500] > 1e300) == (
        0.99,
        0.01,
        True,
    )


def test_past_its_budget_a_request_unpacks_no_frames(served, monkeypatch):
    monkeypatch.setattr(routes, "MAX_FRAMES", 100)
    monkeypatch.setattr(served.archive, "chunks", None)
    (coarse,) = served.get("/frames", asset="pump", model="m")["streams"]
    assert (coarse["coarse"], coarse["frames"]) == (True, 900)
    assert (min(coarse["score"]), max(coarse["score"])) == pytest.approx((0.1, 0.9))


def test_thinning_keeps_each_buckets_least_and_greatest():
    random = np.random.default_rng(1)
    buckets, score = np.sort(random.integers(0, 300, 1000)), random.integers(0, 9, 1000) / 1
    score[random.random(1000) < 0.3] = np.nan
    rows = extreme_rows(buckets, score)
    for bucket in np.unique(buckets):
        readings = [x for x in score[buckets == bucket] if x == x]
        kept = score[rows[buckets[rows] == bucket]]
        assert 1 <= len(kept) <= 2
        assert {x for x in kept if x == x} == (
            {min(readings), max(readings)} if readings else set()
        )


@pytest.mark.parametrize(
    ("path", "query", "status", "text"),
    [
        ("/frames", {"asset": "pump"}, 400, "give model"),
        ("/frames", {"asset": "PUMP", "model": "m"}, 404, "did you mean 'pump'"),
        ("/frames", {"asset": "pump", "model": "x"}, 404, "no model 'x'"),
        ("/frames", {"asset": "pump", "model": "m", "class": "x"}, 404, "no class 'x'"),
        ("/frames", {"asset": "pump", "model": "m", "points": 10**6}, 400, "from 2 to 20000"),
        ("/timeline", {"asset": "pump", "from": 9, "until": 5}, 400, "not after from"),
        ("/what-if", {"asset": "pump", "model": "m", "threshold": "nan"}, 400, "give a number"),
        ("/what-if", {"asset": "pump", "model": "keen", "frames": 1}, 400, "is a shadow"),
        ("/queue", {"order": "sampel"}, 400, "did you mean 'sample'"),
    ],
)
def test_a_bad_question_says_what_is_wrong(served, path, query, status, text):
    assert text in served.get(path, status, **query)["error"]


@pytest.mark.parametrize(
    "keys", [{"threshold": 0.44}, {"frames": 1}, {"threshold": 0.85, "frames": 2}]
)
def test_what_if_gives_what_its_shadow_gives_and_changes_nothing(served, keys):
    before = served.get("/summary")
    answer = served.get("/what-if", asset="pump", model="m", **keys)
    pasted = Evaluator(SETTINGS | tomllib.loads(answer["shadow"]))
    pasted.add(RECORDS)
    for side, model in (("now", "m"), ("tried", "m-what-if")):
        events = pasted.summary()["models"][model]["events"]
        assert list(answer[side].values()) == [events["tp"], events["fn"], events["fp"]]
    assert answer["now"] != answer["tried"] or keys["threshold"] > 0.5
    assert served.get("/summary") == before


def test_what_if_names_the_faults_that_change_and_keeps_the_clearing_distance(served):
    answer = served.get("/what-if", asset="pump", model="m", threshold=0.44)
    assert [(row["id"], row["would_be"]) for row in answer["changed"]] == [("WO-100", "detected")]
    served.feed(frames("valve", scores(30), "sticky"))
    shadow = served.get("/what-if", asset="valve", model="sticky", threshold=0.4)["shadow"]
    assert shadow.endswith("threshold = 0.4\nclear_threshold = 0.2\n")


def test_what_if_says_when_it_leaves_frames_out(served, monkeypatch):
    monkeypatch.setattr(what_if, "MAX_FRAMES", 100)
    answer = served.get("/what-if", asset="pump", model="m", frames=1)
    assert answer["is_cut"]
    assert answer["frames"] <= 100


def test_without_an_archive_there_are_intervals_and_it_says_so():
    with watched(RECORDS, '[confirm]\nframes = 3\n[match]\ndeadline = "10s"') as sidecar:
        (series,) = sidecar.json("/frames?asset=pump&model=m")["streams"]
        assert (series["t"], series["kept_from"]) == ([], None)
        (stream,) = sidecar.json("/timeline?asset=pump")["streams"]
        assert stream["alarms"][0] == [START + 304, START + 310]
        assert stream["gaps"] == [[START + 598, START + 618]]
        words = sidecar.json(f"/close-up?asset=pump&model=m&at={at(100)}")["words"]
        assert "frames are not kept" in words[-1]
        assert sidecar.json("/what-if?asset=pump&model=m&frames=1")["frames"] == 0


def test_the_queue_has_unreviewed_alarms_newest_first(served):
    served.feed(frames("noisy", scores(99, at10=[0.9] * 4, at40=[0.9] * 4, at70=[0.9] * 4)))
    served.feed(fault("noisy", 38, 50))
    queue = served.get("/queue", asset="noisy")
    assert [(row["t"], row["model"]) for row in queue["alarms"]] == [(at(72), "m"), (at(12), "m")]
    served.feed({"type": "review", "asset": "noisy", "t": at(73), "verdict": "unsure"})
    assert served.get("/queue", search="NOISY")["unreviewed"] == 1
    assert served.get("/queue", asset="noisy", model="keen")["alarms"][0]["model"] == "keen"


def test_the_sample_comes_in_the_order_of_its_draw_until_each_has_a_sampled_review(served):
    served.feed(frames("chatty", [0.9, 0.9, 0.9, 0.1] * 200))
    rows = served.get("/verdicts", asset="chatty", model="m", limit=1000)["verdicts"]
    drawn = sorted((row for row in rows if row["drawn"]), key=lambda row: row["draw"])
    assert 5 < len(drawn) < 40
    assert served.get("/queue", asset="chatty", order="sample")["alarms"] == drawn
    for row, sampled in zip(drawn, (False, True), strict=False):
        span = {"asset": "chatty", "t": row["t"], "end": row["end"]}
        served.feed({"type": "review", "verdict": "real", "sampled": sampled} | span)
    left = served.get("/queue", asset="chatty", order="sample")["alarms"]
    assert [row["t"] for row in left] == [row["t"] for row in (drawn[0], *drawn[2:])]


def test_past_the_horizon_the_intervals_come_from_history(tmp_path):
    live = {"idle": "off", "horizon": "1h", "windows": ["10m"]}
    with served_rig(tmp_path, {"live": live}) as served:
        served.feed(frames("old", scores(20_000, at100=[0.9] * 5, at200=[None] * 9, at19990=[0.9])))
        served.loop.call(served.rig.sidecar.checkpoint)
        assert len(served.engine.asset("old").streams[0].alarms) == 1
        (stream,) = served.get("/timeline", asset="old")["streams"]
        assert stream["alarms"] == [[START + 100, START + 105], [START + 19990, START + 19991]]
        assert stream["gaps"] == [[START + 200, START + 209]]


def test_a_renamed_asset_keeps_its_frames(tmp_path):
    with served_rig(tmp_path, {"aliases": {"P7": "pump-7"}}) as served:
        served.feed(frames("P7", [0.1, 0.2]), frames("pump-7", [0.3], start=START + 2))
        (series,) = served.get("/frames", asset="pump-7", model="m")["streams"]
        assert series["score"] == [0.1, 0.2, 0.3]
        assert served.get("/what-if", asset="pump-7", model="m", threshold=0.2)["frames"] == 3


def test_a_fault_without_a_class_is_explained_by_each_class(tmp_path):
    with served_rig(tmp_path, {"match": {"unclassed": "any_class"}}) as served:
        for cls, peak in (("seal", 0.2), ("bearing", 0.4)):
            served.feed(frames("pump", scores(60, at22=[peak])) | {"class": cls})
        served.feed(fault("pump", 20, 30))
        assert "bearing: The score peaked at 0.4, under 0.5. Class seal:" in story(served, 20)
        answer = served.get("/what-if", asset="pump", model="m", threshold=0.3)
        assert [row["would_be"] for row in answer["changed"]] == ["detected"]


def test_a_label_keeps_its_nanoseconds_and_its_revision(served):
    t, rev = "2026-01-01T00:00:05.000000001Z", 2**62 + 1
    served.feed(
        frames("exact", scores(20)), {"type": "fault", "asset": "exact", "t": t, "rev": rev}
    )
    (label,) = served.get("/timeline", asset="exact")["labels"]
    assert (label["t"], label["rev"]) == (t, str(rev))
    assert served.get("/label", asset="exact", type="fault", t=t)["label"]["rev"] == str(rev)


def test_one_request_finds_the_only_miss_behind_thousands_of_false_alarms():
    records = [frames("a", [0.1] * 100 + [0.9, 0.1] * 5000), fault("a", 10, 20, id="=WO-1")]
    with watched(records, "") as sidecar:
        page = sidecar.json("/verdicts?verdict=missed")
        assert ([row["id"] for row in page["verdicts"]], page["next"]) == (["=WO-1"], None)
        _, text, headers = sidecar.request("/verdicts?format=csv&limit=4999")
        following = headers["Link"].partition(">")[0][1:]
        rest = list(csv.DictReader(io.StringIO(sidecar.request(f"/{following}")[1].decode())))
        assert (len(text.splitlines()), [row["id"] for row in rest]) == (5000, ["", "'=WO-1"])


def test_an_exact_name_wins_and_a_listed_asset_that_never_reported_is_silent():
    loud = [frames(f"pump-{n}", [0.9] * 20) for n in range(70, 80)]
    quiet = frames("pump-7", scores(20, at3=[0.9]))
    with watched([*loud, quiet], '[live]\nassets = ["pump-7", "pump-8"]') as sidecar:
        for search in ("pump-7", "PUMP-7"):
            status = sidecar.json(f"/status?search={search}")
            assert status["streams"][0]["asset"] == status["timeline"][0]["asset"] == "pump-7"
            rows = sidecar.json(f"/verdicts?search={search}")["verdicts"]
            assert {row["asset"] for row in rows} == {"pump-7"}
        assert len(sidecar.json("/verdicts?search=p-7")["verdicts"]) == 11
        status = sidecar.json("/status")
        assert (status["assets"], status["states"]["silent"]) == (12, 1)
        assert [
            json.dumps([s["asset"], s["model"]])
            for s in status["streams"]
            if s["state"] == "silent"
        ] == ['["pump-8", "m"]']
        assert sidecar.json("/timeline?asset=pump-8")["clock"] is None


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("/frames", {"asset": "old", "model": "m"}),
        ("/timeline", {"asset": "old"}),
        ("/timeline", {"asset": "old-unheard"}),
        ("/close-up", {"asset": "old", "model": "m", "at": at(100)}),
        ("/what-if", {"asset": "old", "model": "m", "threshold": 0.4}),
        ("/label", {"asset": "old", "type": "fault", "id": "WO-100"}),
        *((path, {key: "old"}) for path in ("/queue", "/verdicts") for key in ("asset", "search")),
        ("/status", {"search": "old"}),
    ],
)
def test_a_former_name_means_the_renamed_asset(renamed, path, query):
    present = {key: ALIASES.get(value, value) for key, value in query.items()}
    assert renamed.get(path, **query) == renamed.get(path, **present)


ALIASES = {"old": "pump", "old-unheard": "unheard"}


@pytest.fixture(scope="module")
def renamed(tmp_path_factory):
    settings = SETTINGS | {"aliases": ALIASES, "live": {"idle": "off", "assets": ["unheard"]}}
    with served_rig(tmp_path_factory.mktemp("renamed"), settings) as running:
        running.feed(*RECORDS)
        assert running.get("/frames", asset="pump", model="m")["streams"][0]["frames"] == len(PUMP)
        yield running
