"""A counter never falls, except to zero."""

import signal

from streameval.live.monitoring.counters import Counters
from streameval.live.monitoring.metric_list import METRICS
from streameval.live.monitoring.metrics import all_series
from streameval.live.monitoring.scrape import take_scrape
from streameval.settings import Settings
from tests.monitoring.support import START, frames, parse_samples
from tests.sidecar.process import serve, wait_for
from tests.sidecar.rig import Rig

SETTINGS = '[live]\nsettle = "0s"\nidle = "off"\n[confirm]\nthreshold = {}\n'
ALARMS = ("alarms_raised_total", "m")


class Watch:
    """Checks every counter at every look."""

    def __init__(self):
        self.last = {}

    def look(self, sidecar):
        samples = parse_samples(sidecar.get("/metrics")[1])
        for key, value in samples.items():
            if METRICS[key[0]].kind == "counter":
                least = self.last.get(key, 0)
                assert value >= least or (value == 0 and not METRICS[key[0]].is_lasting), key
                self.last[key] = value
        for verdict, name in (("false_alarm", "false_positives"), ("detected", "true_positives")):
            given, withdrawn = (
                samples.get((f"verdicts_{how}_total", "m", verdict))
                for how in ("given", "withdrawn")
            )
            assert given is None or given - withdrawn == samples[name, "m", "all"]
        return samples

    def until(self, sidecar, false_alarms):
        key = ("false_positives", "m", "all")
        wait_for(
            lambda: self.look(sidecar).get(key) == false_alarms, f"{false_alarms} false alarms"
        )
        return self.last[ALARMS]


def test_through_new_settings_an_operating_point_a_backlog_and_a_kill(tmp_path):
    config, watch = tmp_path / "settings.toml", Watch()
    config.write_text(SETTINGS.format(0.5))
    flags = ("--state", tmp_path / "state", "--config", config)
    block = [0.1] * 4 + [0.6] + [0.1] * 4 + [0.9] + [0.1] * 4
    fault = {"type": "fault", "asset": "a", "id": "1", "t": START + 8, "end": START + 11}
    with serve(*flags) as sidecar:
        sidecar.send(frames("a", block * 10))
        assert watch.until(sidecar, 20) == 20
        config.write_text(SETTINGS.format(0.7))
        sidecar.process.send_signal(signal.SIGHUP)
        assert watch.until(sidecar, 10) == 20
        sidecar.send(frames("a", block, start=START + 280))
        assert watch.until(sidecar, 11) == 21
        point = {"type": "operating_point", "asset": "a", "model": "m", "threshold": 0.95}
        sidecar.send(point | {"t": START + 70})
        assert watch.until(sidecar, 5) == 21
        sidecar.send(frames("a", [0.1, 1.0] + [0.1] * 138, start=START + 140))
        assert watch.until(sidecar, 6) == 22
        sidecar.send(fault)
        watch.until(sidecar, 5)
        sidecar.send(fault | {"rev": 1, "retracted": True})
        watch.until(sidecar, 6)
        sidecar.stop(signal.SIGKILL)
    with serve(*flags) as sidecar:
        watch.look(sidecar)
        assert watch.last["verdicts_withdrawn_total", "m", "detected"] == 1


def test_a_rename_raises_no_alarm_again(tmp_path):
    rig, counters = Rig(tmp_path), Counters()

    def raised():
        series = all_series(take_scrape(rig.sidecar.engine, rig.health()), 0, counters)
        return next(value for name, _, value in series if name == ALARMS[0])

    rig.send(frames("old", [0.1, 0.9, 0.1] * 4), frames("other", [0.1] * 9))
    assert raised() == 4
    rig.change.begin(Settings({"aliases": {"old": "new"}}))
    assert raised() == 4  # its alarms are still to be derived
    rig.change.finish()
    assert raised() == 4
    rig.send(frames("old", [0.1, 0.9, 0.1], start=START + 12))
    assert raised() == 5


def shown(counters, count, taken):
    ((_, _, value),) = counters.steady([[("records_total", ("frame",), count)]], taken)[0]
    counters.save()
    return value


def test_a_scrape_that_was_overtaken_is_no_fall():
    counters = Counters()
    assert [shown(counters, *scrape) for scrape in ((9, 2), (5, 1), (10, 3))] == [9, 9, 10]


def test_what_a_power_cut_takes_is_not_taken_from_a_counter(tmp_path):
    assert shown(Counters(tmp_path / "counters"), 100, 0) == 100
    counters = Counters(tmp_path / "counters")
    assert [shown(counters, 90, 0), shown(counters, 95, 1)] == [100, 105]
    assert shown(Counters(tmp_path / "counters"), 99, 0) == 109


def test_a_flipped_bit_costs_nothing_and_a_failing_disk_stops_no_scrape(tmp_path):
    path = tmp_path / "counters"
    shown(Counters(path), 100, 0)
    data = bytearray(path.read_bytes())
    data[20] ^= 1
    path.write_bytes(data)
    assert shown(Counters(path), 90, 0) == 100
    assert shown(Counters(tmp_path / "gone" / "counters"), 7, 0) == 7
