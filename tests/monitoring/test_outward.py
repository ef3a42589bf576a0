"""Two gateways that only connect outward: to a real Mosquitto, and by agents to a Prometheus."""

import contextlib
import re

import pytest

from streameval import Evaluator
from tests.devices.mosquitto import Mosquitto
from tests.monitoring.prometheus import Prometheus, running, shipped
from tests.monitoring.support import START, frames
from tests.sidecar.process import serve, wait_for
from tests.support import command

SETTINGS = '[live]\nwindows = ["all"]\nsettle = "0s"\nidle = "off"\n'
SCORES = {
    "north": [0.9 if t in (105, 305, 700) else 0.1 for t in range(900)],
    "south": [0.9 if t in (110, 510) else 0.1 for t in range(1500)],
}
COUNTS = {"tp": "true_positives", "fn": "false_negatives", "fp": "false_positives"}
COUNTS["tn"] = "true_negatives"


class Plant:
    """Each gateway has one pump of its own name."""

    def __init__(self, folder, capsys, stack):
        self.folder, self.capsys, self.faults = folder, capsys, []
        self.sidecars = {name: stack.enter_context(contextlib.ExitStack()) for name in SCORES}
        self.agents = {name: stack.enter_context(contextlib.ExitStack()) for name in SCORES}
        (folder / "broker").mkdir()
        self.broker = Mosquitto(folder / "broker")
        self.broker.start()
        stack.callback(self.broker.stop)
        # Minutes become seconds: no alert waits, and a series is soon taken to have ended.
        config, rules = shipped(folder / "centre", "central.yml"), folder / "centre" / "alerts.yml"
        rules.write_text(re.sub(r"for: \w+", "for: 0s", rules.read_text()))
        flags = ["--web.enable-remote-write-receiver", "--query.lookback-delta=6s"]
        centre = running(
            folder / "centre", "prometheus", config, "--storage.tsdb.path=data", *flags
        )
        self.centre = Prometheus(stack.enter_context(centre))

    def switch_on(self, name):
        flags = ["--state", self.folder / name, "--mqtt", self.broker.url, "--mqtt-client-id", name]
        sidecar = self.sidecars[name].enter_context(serve(*flags, settings=SETTINGS))
        folder = self.folder / f"agent-{name}"
        config = shipped(
            folder,
            "agent.yml",
            ("127.0.0.1:9464", sidecar.url.removeprefix("http://")),
            ("gateway-1", name),
            ("https://prometheus.example.com", f"http://{self.centre.address}"),
            ("max_backoff: 30s", "batch_send_deadline: 1s"),
        )
        (folder / "remote-write-password").write_text("checked by a proxy")
        flags = ["--enable-feature=agent", "--storage.agent.path=data"]
        self.agents[name].enter_context(running(folder, "prometheus", config, *flags))
        return sidecar

    def switch_off(self, name):
        self.agents[name].close()
        self.sidecars[name].close()

    def label(self, asset, second):
        t = START + second
        self.faults.append({"type": "fault", "asset": asset, "t": t, "end": t + 20})
        span = ["--asset", asset, "--at", t, "--end", t + 20]
        status, _, errors = command(self.capsys, "label", "add", *span, "--mqtt", self.broker.url)
        assert status == 0, errors

    def assert_shows(self, gateways, alerts):
        """The centre comes to the figures of one evaluation of these gateways' data."""
        evaluator = Evaluator()
        evaluator.add([frames(name, SCORES[name]) for name in gateways])
        evaluator.add([fault for fault in self.faults if fault["asset"] in gateways])
        events = evaluator.summary()["models"]["m"]["events"]
        expected = {f"{name}:sum": [events[key]] for key, name in COUNTS.items()}
        expected |= {"sidecars:count": [len(gateways)], "alerts": alerts}
        expected["recall:ratio"] = [pytest.approx(events["recall"])]

        def shown():
            rows = {name: self.centre.query(f"fleet:streameval_{name}") for name in expected}
            firing = [(a["alertname"], a["instance"]) for a, _ in self.centre.query("ALERTS")]
            found = {name: [value for _, value in row] for name, row in rows.items()}
            return found | {"alerts": sorted(firing)}

        with contextlib.suppress(AssertionError):
            wait_for(lambda: shown() == expected, timeout=60)
            return
        assert shown() == expected


def test_the_fleets_figures_are_right_through_a_broker_outage_and_an_absence(tmp_path, capsys):
    with contextlib.ExitStack() as stack:
        plant = Plant(tmp_path, capsys, stack)
        for name, scores in SCORES.items():
            plant.switch_on(name).send(frames(name, scores))
            plant.label(name, 100)
        plant.label("south", 300)
        plant.assert_shows(SCORES, [])

        plant.broker.stop()
        plant.assert_shows(SCORES, [("StreamevalSourceDown", name) for name in SCORES])
        plant.broker.start()
        plant.label("north", 300)
        plant.switch_off("south")
        plant.label("south", 500)
        plant.assert_shows(["north"], [("StreamevalSidecarMissing", "south")])

        plant.broker.stop()  # the label for the absent gateway has to outlast this too
        plant.broker.start()
        plant.switch_on("south")
        plant.assert_shows(SCORES, [])
