"""With an archive, the live figures are those of the rules whatever came late or changed."""

import copy
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from msgspec import structs

from streameval.batch import StreamTable, join
from streameval.core.deriving import Deriving
from streameval.core.engine import Engine
from streameval.core.frames.derivation import past_of
from streameval.parsing import parse_record
from streameval.records import Frame, Heartbeat
from streameval.settings import Settings
from streameval.times import FOREVER, NEVER
from tests.rules.checking import check_both_views, feed, for_all, judged
from tests.rules.scenarios import (
    World,
    confirm_keys,
    interrupted,
    match_keys,
    random_scenario,
    random_settings,
    scenario_of,
)


class Gateway:
    """An engine, and in plain lists all that a state folder would keep for it."""

    def __init__(self, settings, live=True):
        self.engine = Engine(Settings(settings), live=live)
        self.frames, self.others, self.history = defaultdict(list), [], {}
        self.gone_before, self.reads, self.while_reading = NEVER, 0, []
        self.use(self.engine)

    def use(self, engine):
        self.engine, engine.archived = engine, True
        self.deriving = Deriving(engine, self)

    def take(self, raws, way="records"):
        for record in map(parse_record, raws):
            if isinstance(record, Frame):
                self.frames["frames", record.stream].append(record)
            elif isinstance(record, Heartbeat):
                self.frames["heartbeats", record.stream].append(Frame(record.stream, record.t, 0))
            else:
                self.others.append(record)
        feed(self.engine, raws, way)

    def tracks(self):
        return self.engine.tracks().items()

    def checkpoint(self):
        known, self.history = self.history, {}
        for key, track in self.tracks():
            tables = track.tables()[:3]
            if track.kept_from > NEVER:
                if key not in known:
                    continue
                tables = [
                    np.concatenate((old[(old[:, 1] <= track.kept_from) & (old[:, 0] < first)], new))
                    for old, new in zip(known[key], tables, strict=True)
                    for first in [new[:, 0].min(initial=FOREVER)]
                ]
            self.history[key] = [table.copy() for table in tables]
        self.engine.fold()

    def reach(self, stream, kind):
        gone = [frame.t for frame in self.frames[kind, stream] if frame.t < self.gone_before]
        return max(gone) + 1 if gone else NEVER

    def chunks(self, stream, start, end, kind):
        rows = [f for f in self.frames[kind, stream] if max(start, self.gone_before) <= f.t < end]
        self.reads += len(rows)
        if self.while_reading and end < FOREVER:
            self.take([self.while_reading.pop(0)])
        if rows:
            yield join(sorted(rows, key=lambda frame: frame.t), StreamTable())

    def tables(self, keys):
        return {key: self.history[key] for key in keys if key in self.history}

    def is_whole(self, asset):
        return True

    def records(self):
        return self.others

    def catch_up(self):
        while self.engine.is_behind() or self.while_reading:
            self.deriving.catch_up()
            if self.while_reading and not self.engine.is_behind():
                self.take([self.while_reading.pop(0)])

    def play(self, scenario):
        for step in scenario.steps:
            if isinstance(step, dict):
                self.take([step], scenario.feed)
            elif step == "derive":
                self.deriving.catch_up()
            elif step == "snapshot":
                self.engine.snapshot(scenario.windows)
            elif step == "checkpoint":
                self.checkpoint()
            elif step == "prune":
                self.catch_up()
                begun = [track for _, track in self.tracks() if track.started]
                if all(track.final_until >= scenario.also["reach"] for track in begun):
                    self.gone_before = scenario.also["reach"]
            elif step == "restore":
                self.use(Engine.restore(self.engine.settings, self.engine.dump()))
        return self

    def change_to(self, settings):
        self.use(self.engine.changed_to(Settings(settings)))
        self.checkpoint()


def check(gateway, scenario, counts=True):
    gateway.catch_up()
    check_both_views(gateway.engine, scenario)
    assert not {"old_keys", "deriving"} & set(codes(gateway.engine))
    if counts:
        found, expected = gateway.engine.input_counts(), judged(scenario).input
        assert (found.frames, found.duplicates) == (expected["frame"], expected["duplicates"])


def codes(engine):
    return engine.evaluate().summary()["warning_codes"]


def in_any_order(rng):
    scenario = random_scenario(rng, extent=rng.choice([30, 100]), live=True)
    steps = list(scenario.steps)
    if rng.random() < 0.5:
        rng.shuffle(steps)
    else:
        start = rng.randint(0, len(steps))
        backlog, steps[start : start + 40] = steps[start : start + 40], []
        for step in backlog:
            steps.insert(rng.randint(min(start, len(steps)), len(steps)), step)
    scenario = replace(scenario, steps=steps, also={"meanwhile": rng.choice([0, 8])})
    return interrupted(rng, scenario, derive=3, snapshot=2, restore=1)


@for_all(in_any_order, examples=80)
def test_records_count_in_any_order_and_also_while_others_are_derived(scenario):
    cut = max(0, len(scenario.steps) - scenario.also["meanwhile"])
    gateway = Gateway(scenario.settings).play(replace(scenario, steps=scenario.steps[:cut]))
    gateway.while_reading = [step for step in scenario.steps[cut:] if isinstance(step, dict)]
    check(gateway, scenario)


def other_settings(rng, settings):
    other, fresh = copy.deepcopy(settings), random_settings(rng)
    keys = ["confirm", "match", "classes", "models", "shadows", "sample"]
    other |= {key: fresh[key] for key in rng.sample(keys, rng.choice([1, 1, 2, 6]))}
    return other


def with_a_change(rng):
    scenario = random_scenario(rng, extent=rng.choice([30, 100]), live=True)
    scenario = interrupted(rng, scenario, snapshot=2, derive=1, restore=1)
    also = {"first": other_settings(rng, scenario.settings), "at": rng.random()}
    return replace(scenario, also=also)


@for_all(with_a_change, examples=80)
def test_after_any_change_of_settings_the_figures_are_those_of_the_new_ones(scenario):
    at = round(scenario.also["at"] * len(scenario.steps))
    gateway = Gateway(scenario.also["first"]).play(replace(scenario, steps=scenario.steps[:at]))
    gateway.change_to(scenario.settings)
    check(gateway.play(replace(scenario, steps=scenario.steps[at:])), scenario)


def long_history(rng):
    """Most of it is frozen by the end."""
    settings, world = random_settings(rng), World(rng, 300, strays=False)
    for table in (settings["confirm"], *settings["models"].values(), *settings["shadows"].values()):
        for inner in (
            table,
            *(t for by in ("by_class", "by_asset") for t in table.get(by, {}).values()),
        ):
            inner.pop("max_jump", None)
    settings["live"] |= {"horizon": "80ns", "windows": ["10ns"], "lateness": "2ns"}
    settings["wait_for_labels"] = False
    records = [r for r in world.records(events=8) if r["type"] != "labelled"]
    scenario = scenario_of(rng, world, settings, records, truth_delay=5, live=True)
    scenario = replace(scenario, windows=(None, 10))
    return interrupted(rng, scenario, checkpoint=4, snapshot=1, restore=1)


def frozen_then_changed(rng):
    scenario = long_history(rng)
    later = copy.deepcopy(scenario.settings)
    match rng.choice(["match", "confirm", "shadow", "horizon"]):
        case "match":
            later["match"] |= match_keys(rng, 0.7)
        case "confirm":
            later["confirm"] |= confirm_keys(rng, 0.7) | {"max_jump": "365d"}
        case "shadow":
            later["shadows"]["new"] = {"model": "rms", "frames": 2}
        case "horizon":
            later["live"]["horizon"] = "1d"
    return replace(scenario, also={"later": later})


@for_all(frozen_then_changed, examples=40)
def test_a_change_reaches_into_frozen_history(scenario):
    gateway = Gateway(scenario.settings).play(scenario)
    gateway.catch_up()
    gateway.checkpoint()
    gateway.change_to(scenario.also["later"])
    gateway.catch_up()
    if not gateway.engine.input_counts().past_horizon and not gateway.engine.input_counts().late:
        check(gateway, replace(scenario, settings=scenario.also["later"]))


def _series(record):
    return tuple(record[key] for key in ("type", "asset", "model", "class"))


def with_frames_gone(rng, margin=20):
    scenario = long_history(rng)
    settings = copy.deepcopy(scenario.settings)
    settings["live"]["horizon"] = "1d"
    times = [r["t"] for r in scenario.records if r["type"] == "frame"] or [0]
    reach, steps, backlog = rng.choice(times), [], []
    seen = Counter()
    for step in scenario.steps:
        is_frame = isinstance(step, dict) and step["type"] in ("frame", "heartbeat")
        # A seam is sure only with some frames between the archive's edge and the backlog.
        seen[key := is_frame and step["t"] > reach and _series(step)] += 1
        is_late = key and margin < seen[key] < margin + 30
        (backlog if is_late else steps).append(step)
    return replace(
        scenario, settings=settings, steps=[*steps, "prune", *backlog], also={"reach": reach}
    )


@for_all(with_frames_gone, examples=60)
def test_a_backlog_is_exact_when_the_oldest_frames_are_gone(scenario):
    check(Gateway(scenario.settings).play(scenario), scenario)


@for_all(lambda rng: with_frames_gone(rng, margin=rng.randrange(3)), examples=40)
def test_a_backlog_right_at_the_cut_is_exact_or_warned_of(scenario):
    gateway = Gateway(scenario.settings).play(scenario)
    gateway.catch_up()
    if "old_keys" not in codes(gateway.engine):
        check(gateway, scenario)


@for_all(with_frames_gone, examples=60)
def test_pasts_and_the_frames_after_them_give_what_all_frames_gave(scenario):
    gateway = Gateway(scenario.settings).play(scenario)
    gateway.catch_up()
    reach, settings = scenario.also["reach"], gateway.engine.settings
    engine = Engine(settings, live=True)
    for record in gateway.others:
        engine.add(record)
    for (kind, stream), track in gateway.tracks():
        if track.started and track.first < reach:
            names = {"kind": kind, "stream": stream, "follows": settings.shadows.get(stream.model)}
            engine.add(structs.replace(past_of(track, reach), **names))
    kept = [r for r in scenario.records if r["type"] in ("frame", "heartbeat") and r["t"] >= reach]
    feed(engine, sorted(kept, key=lambda raw: raw["t"]), scenario.feed)
    if not any(record["type"] == "retire" and record["t"] < reach for record in scenario.records):
        check_both_views(Engine.restore(settings, engine.dump()), scenario)
