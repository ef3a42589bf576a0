"""`transitions` on a sidecar give the spans of a file with the same rows."""

import json
import random

import pytest

from streameval.live.blocks import live_pairing
from streameval.replay.overview import with_overview
from streameval.traces.inputs import Inputs, find_sources
from streameval.traces.notes import ReadNotes
from streameval.traces.read import read
from tests.sidecar.blocks_rig import BlocksRig, seconds, standing
from tests.sidecar.rig import T0

LOG = """
[sources.log]
type = "alarm"
topics = "log"
transitions = { column = "state", start = "on", end = "off", ignore = "ack" }
cancelled = { void = true }
"""


def row(at, state, asset="a", **more):
    return {"t": T0 + at, "state": state, "asset": asset, "void": False, **more}


def test_rows_in_any_order_pair_as_in_a_file(tmp_path):
    for seed in range(25):
        draw, rig = random.Random(seed), BlocksRig(LOG)
        keys = [(at, s, a) for at in range(12) for s in ("on", "off", "ack") for a in "ab"]
        rows = [row(*key, id=draw.choice(["x", "y", None])) for key in draw.sample(keys, 24)]
        rows[:2] = [each | {"id": "y", "void": seed % 3 == 0} for each in rows[:2]]
        (tmp_path / "log.json").write_text(json.dumps(rows))
        (source,) = find_sources(Inputs((str(tmp_path / "log.json"),)), rig.settings)
        rows += draw.sample(rows, 5)
        draw.shuffle(rows)
        while rows:
            size = draw.randint(1, 4)
            rig.publish("log", *rows[:size])
            del rows[:size]
        assert standing(rig.items) == standing(read(source, ReadNotes())) != []
        assert not rig.refusals()


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_rows_pair_across_restarts(tmp_path, order):
    rows, items = [row(0, "on"), row(5, "on"), row(9, "off")], []
    for number in order:
        rig = BlocksRig(LOG, tmp_path)
        assert rig.post("log", rows[number]).accepted == 1
        items += rig.items
        if number == 1:
            rig.sidecar.checkpoint()
    assert seconds(standing(items)) == [(T0, T0 + 9)]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_span_ends_under_its_asset_s_new_name(tmp_path, restarts):
    rig, rows = BlocksRig(LOG, tmp_path / "state"), [row(0, "on"), row(9, "off", "b")]
    rig.post("log", rows[0])
    if restarts:
        rig = BlocksRig(LOG + '[aliases]\na = "b"\n', tmp_path / "state")
    else:
        rig.change_to(rig.settings.raw | {"aliases": {"a": "b"}})
        rig.watch()
    rig.post("log", rows[1])
    assert seconds(standing(rig.items)) == [(T0, T0 + 9)]
    (tmp_path / "log.json").write_text(json.dumps(rows))
    sources = find_sources(Inputs((str(tmp_path / "log.json"),)), rig.settings)
    (source,) = with_overview(sources, rig.settings)
    assert seconds(standing(read(source, ReadNotes()))) == [(T0, T0 + 9)]


def test_a_row_from_the_future_is_refused_and_not_remembered():
    rig = BlocksRig(LOG)
    receipt = rig.post("log", [row(0, "on"), row(2 * 10**9, "off")])
    assert (receipt.accepted, receipt.refusals[0].reason) == (1, "future")
    assert len(rig.sidecar.applier.memory.kept) == 2  # the start, and the body's digest


def test_the_oldest_rows_are_forgotten_but_not_an_open_start(tmp_path, monkeypatch):
    monkeypatch.setattr(live_pairing, "MOST_ROWS", 40)
    rig = BlocksRig(LOG, tmp_path)
    rig.publish("log", row(0, "on", "long"))
    for at in range(1, 200, 4):
        rig.publish("log", row(at, "on"), row(at + 1, "on"), row(at + 2, "off"))
        assert len(rig.sidecar.applier.memory.kept) <= 41
    rig.sidecar.sync()
    items, rig = rig.items, BlocksRig(LOG, tmp_path)
    rig.publish("log", row(1, "on"), row(50, "off", "long"))
    assert "cannot be paired" in rig.status("log")["last_refusal"]
    short = [(T0 + at, T0 + at + 2) for at in range(1, 200, 4)]
    assert seconds(standing(items + rig.items)) == [(T0, T0 + 50), *short]
