"""Rule 11: intervals, `[gates]` on a sidecar, and the alerts that rest on them."""

import numpy as np
import pytest

import streameval
from bench.gates import HOURS, count_waits, share_false_pages, share_risk, share_wait
from bench.year import assert_alerts
from streameval.core.engine import Engine
from streameval.live.monitor import Health
from streameval.live.monitoring.metrics import all_series
from streameval.live.monitoring.scrape import take_scrape
from streameval.parsing import parse_record
from streameval.settings import Settings
from tests import naive
from tests.monitoring.support import START, write_trace
from tests.support import program

HOUR = 3600
FIRING = 'group by (alertname) (ALERTS{alertstate="firing"})'


def pump(outcomes, false_alarms=0, asset="a", cls="any", delay=60, start=START, every=600):
    """A fault every 6 hours, detected where `outcomes` has a 1, and a day of health after."""
    hours = 6 * len(outcomes) + 24
    stream = {"asset": asset, "model": "m"}
    records = [{"type": "heartbeat", "t": start + HOUR * n, **stream} for n in range(hours)]
    for number, is_detected in enumerate(outcomes):
        t = start + (6 * number + 1) * HOUR
        span = {"t": t, "end": t + HOUR, "class": cls}
        records.append({"type": "fault", "asset": asset, "id": f"f{number}", **span})
        if int(is_detected):
            records.append({"type": "alarm", **stream, **span, "t": t + delay})
    last = start + (hours - 1) * HOUR
    alarm = {"type": "alarm", "class": cls, **stream}
    return records + [alarm | {"t": last - every * n} for n in range(false_alarms)]


def fed(records, settings):
    engine = Engine(Settings(settings), live=True)
    for record in records:
        engine.add(parse_record(record))
    return engine


def scraped(engine):
    return all_series(take_scrape(engine, Health()), 0)


def statuses(engine):
    rows = [labels for name, labels, value in scraped(engine) if name == "gate_status" and value]
    return {" ".join(labels[1:3]).strip(): labels[3] for labels in rows}


def test_two_of_two_is_not_shown_as_certain():
    engine = fed(pump("11", false_alarms=1), {})
    summary = engine.evaluate().summary()
    recall = summary["models"]["m"]["plain_intervals"]["recall"]
    assert recall == {"estimate": 1, "low": pytest.approx(0.342, abs=1e-3), "high": 1}
    assert "few_faults" in summary["warning_codes"]
    samples = {(name, *labels): value for name, labels, value in scraped(engine)}
    assert samples["recall_bound_ratio", "m", "all", "low"] == recall["low"]
    assert samples["recall_bound_ratio", "m", "5m", "low"] is None
    assert samples["few_faults", "m", "all"] == 1
    assert "few_faults" not in fed(pump("1" * 10), {}).evaluate().summary()["warning_codes"]


def test_against_the_naive_rule():
    rng, failing = np.random.default_rng(3), set()
    gates = {"min_recall": 0.8, "max_delay_p95": 100, "max_fpr": 0.01, "min_score": 0.99}
    gates["max_false_alarms_per_day"] = 2
    settings = {
        "gates": gates,
        "cost": {"miss": 9},
        "classes": {"x": {"gates": {"min_recall": 0.6}}},
    }
    for _ in range(12):
        records = []
        for asset in "abc":
            outcomes = rng.random(rng.integers(25)) < rng.choice([0.2, 0.9])
            false, delay = int(rng.choice([0, 3, 60])), int(rng.choice([60, 60, 200]))
            start = START + int(rng.choice([0, 0, 5000, 40 * HOUR]))
            cls, every = rng.choice(["x", "any"]).item(), 600 if len(outcomes) < 12 else 5000
            records += pump(outcomes, false, asset, cls, delay, start, every)
        engine = fed(records, settings)
        expected = naive.Judgement(records, settings, live=True, settled=True)
        for gate, status, shortfall in take_scrape(engine, Health()).gates["m"]:
            if gate.name in ("min_recall", "max_delay_p95"):
                right = naive.fault_shortfall(expected, "m", *gate)
            else:
                right = naive.count_shortfall(expected, "m", gate.name, gate.limit)
            assert shortfall == pytest.approx(right, abs=1e-9), gate
            assert (status == "failing") == (right >= 1)
            failing.add((gate.name, status == "failing"))
        block = engine.evaluate().summary()["models"]["m"]
        found = [(each["low"], each["high"]) for each in block["plain_intervals"].values()]
        assert np.allclose(found, naive.intervals(block), rtol=1e-7)
    assert failing >= {(name, True) for name in gates}


def test_a_gate_fails_recovers_and_follows_revised_truth():
    settings = {"gates": {"min_recall": 0.8}}
    for outcomes, status in (
        ("11", "undecided"),
        ("1" * 16, "passing"),
        ("00000", "undecided"),
        ("1" * 200 + "0" * 7, "failing"),  # the whole interval would pass
        ("0" * 40 + "1" * 70, "undecided"),
    ):
        assert statuses(fed(pump(outcomes), settings)) == {"min_recall": status}
    engine = fed(pump("0" * 7), settings)
    assert statuses(engine) == {"min_recall": "failing"}
    retraction = {"type": "fault", "asset": "a", "id": "f2", "rev": 1, "retracted": True}
    engine.add(parse_record(retraction))
    assert statuses(engine) == {"min_recall": "undecided"}


def test_passing_is_the_reports_rule(tmp_path):
    """Where one asset has all the misses, an interval for independent faults would pass."""
    settings = {"gates": {"min_recall": 0.8, "max_false_alarms_per_day": 1, "max_fpr": 1e-5}}
    alike = [r for n in range(8) for r in pump(np.arange(12) != n, asset=f"p{n}")]
    unlike = [r for n in range(8) for r in pump(["1" * 12, "001001001001"][n == 0], asset=f"p{n}")]
    for records, recall in ((alike, "passing"), (unlike, "undecided")):
        report = streameval.report(write_trace(tmp_path / "t.jsonl", records), settings=settings)
        words = {"pass": "passing", "open": "undecided"}
        expected = {g["gate"]: words[g["status"]] for g in report["models"]["m"]["gates"]}
        assert statuses(fed(records, settings)) == expected
        assert expected["min_recall"] == recall


def test_a_short_run_of_the_simulation():
    assert share_risk(0.2, 0.2) <= 5 and share_risk(0.3, 0.3) <= 5
    assert share_false_pages(0.2, 0.23, runs=400) == pytest.approx(share_risk(0.2, 0.23), abs=4)
    assert share_wait(0.2, 0.1, 0.6, runs=400) <= 16
    assert np.isfinite(count_waits(1, np.ones(HOURS), (3, 0), runs=60)).sum() <= 3
    assert np.median(count_waits(1, np.full(HOURS, 3), (1, 0), runs=20)) <= 14


@pytest.mark.parametrize("gate", [{"max_false_alarms_per_day": 1}, {"max_fpr": 1 / 288}])
def test_one_burst_of_false_alarms_fails_no_gate_but_a_lasting_excess_or_a_flood_does(gate):
    for count, every, status in ((20, 600, "undecided"), (40, 4300, "failing"), (60, 9, "failing")):
        records = pump("1" * 8, false_alarms=count, every=every)
        assert [*statuses(fed(records, {"gates": gate})).values()] == [status]


@pytest.mark.parametrize("settings", [{}, {"gates": {"min_recall": 0.9}}])
def test_a_fleet_that_misses_two_faults_on_each_of_nine_gateways_pages(settings):
    program("promtool")
    fleet = {f"g{n}": [scraped(fed(pump("00", asset=f"p{n}"), settings))] * 2 for n in range(9)}
    assert_alerts(fleet, FIRING, ['{alertname="StreamevalFleetRecallLow"}'])


def test_false_alarms_over_their_gate_page_until_the_model_is_retired():
    program("promtool")
    engine = fed(pump("0" * 8, false_alarms=60), {"gates": {"max_false_alarms_per_day": 1}})
    names = [f'{{alertname="Streameval{name}"}}' for name in ("GateFailing", "RecallLow")]
    assert_alerts({"g": [scraped(engine)] * 2}, FIRING, names)
    engine.add(parse_record({"type": "retire", "asset": "a", "model": "m", "t": START + 72 * HOUR}))
    engine.add(parse_record({"type": "clock", "asset": "a", "t": START + 80 * HOUR}))
    assert_alerts({"g": [scraped(engine)] * 2}, FIRING, [])


@pytest.mark.parametrize(
    ("why", "alerts"),
    [
        ({"type": "regime", "name": "running"}, ['{alertname="StreamevalModelSilent"}']),
        ({"type": "regime", "name": "off"}, []),
        ({"type": "exclude", "open": True}, []),
    ],
)
def test_a_silent_model_pages_unless_its_machine_is_off_or_in_maintenance(why, alerts):
    program("promtool")
    stop = [why | {"asset": "a", "t": START + 24 * HOUR}]
    stop.append({"type": "clock", "asset": "a", "t": START + 60 * HOUR})
    engine = fed(pump("") + stop, {"exclude_regimes": ["off"]})
    assert_alerts({"g": [scraped(engine)] * 2}, FIRING, alerts)
