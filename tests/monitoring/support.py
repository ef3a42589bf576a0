"""A simulated plant, and a real engine behind the real HTTP server, both held to WSGI's rules."""

import contextlib
import http.client
import json
import threading
import tomllib
from wsgiref.validate import validator

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from streameval.core.engine import Engine
from streameval.live.monitor import Health
from streameval.live.web.app import WebApp
from streameval.live.web.server import WebServer
from streameval.parsing import parse_record
from streameval.settings import Settings
from tests.support import ROOT

DEPLOY = ROOT / "deploy"
START = 1_767_225_600  # 2026-01-01
LENGTH = 7200
CLASSES = ("bearing", "seal")
MODELS = ("new", "old", "strict")

# Nothing is held back and no clock runs on, so /metrics must equal a replay.
SETTINGS = """
sample = "70s"
[confirm]
frames = 2
[match]
deadline = "40s"
[classes.bearing]
miss = 20
[shadows.strict]
model = "new"
threshold = 0.8
[live]
windows = ["10s", "1h", "all"]
settle = "0s"
lateness = "0s"
idle = "off"
"""


def plant(asset, seed, start=START, faults=8):
    """Two hours of an asset at 1 Hz, as wire records. `old` is slower and noisier than `new`."""
    random = np.random.default_rng(seed)
    onsets = np.linspace(200, LENGTH - 700, faults).astype(int).tolist()
    kinds = [CLASSES[number % 2] for number in range(faults)]
    records = [
        {"type": "fault", "asset": asset, "class": cls, "t": start + t, "end": start + t + 90}
        for t, cls in zip(onsets, kinds, strict=True)
    ]
    for model, slowest, noise in (("new", 25, 1), ("old", 60, 4)):
        for cls in CLASSES:
            score = np.full(LENGTH, 0.1)
            for t, kind in zip(onsets, kinds, strict=True):
                if kind == cls and random.random() < 0.85:
                    score[t + random.integers(slowest) : t + 90] = random.choice([0.7, 0.9])
            for t in random.choice(onsets, noise + seed % 3, replace=False):
                score[t + 150 : t + 155] = 0.7
            columns = {"t": list(range(start, start + LENGTH)), "score": score.tolist()}
            records.append(
                {"type": "frame", "asset": asset, "model": model, "class": cls} | columns
            )
    return records


def frames(asset, scores, model="m", start=START):
    t = list(range(start, start + len(scores)))
    return {"type": "frame", "asset": asset, "model": model, "t": t, "score": scores}


def scores(length, base=0.1, **runs):
    """`at100=[0.6, 0.7]` puts those scores from second 100 on."""
    values = [base] * length
    for name, run in runs.items():
        values[int(name[2:]) : int(name[2:]) + len(run)] = run
    return values


def fault(asset, start, end, **keys):
    return {"type": "fault", "asset": asset, "t": START + start, "end": START + end, **keys}


def write_trace(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def parse_samples(text):
    """{(name, label values in the order of their names): value}"""
    found = [s for family in text_string_to_metric_families(text) for s in family.samples]
    samples = {
        (s.name.removeprefix("streameval_"), *(s.labels[key] for key in sorted(s.labels))): s.value
        for s in found
    }
    assert len(samples) == len(found), "a series appears twice"
    return samples


class Watched:
    """What the HTTP side sees of a sidecar, fed directly."""

    version = 0

    def __init__(self, settings):
        self.lock = threading.Lock()
        self.engine = Engine(Settings(tomllib.loads(settings)), live=True)
        self.condition = Health()
        self.server = WebServer(validator(WebApp(self)), "127.0.0.1:0")
        self.url = f"http://{self.server.address}"

    def health(self):
        return self.condition

    def feed(self, *records):
        with self.lock:
            for record in records:
                self.engine.add(parse_record(record))

    def request(self, path, method="GET", **headers):
        with contextlib.closing(
            http.client.HTTPConnection(self.server.address, timeout=90)
        ) as link:
            link.request(method, path, headers=headers)
            response = link.getresponse()
            return response.status, response.read(), response.headers

    def json(self, path, status=200):
        answered, body, _ = self.request(path)
        assert answered == status, body
        return json.loads(body)

    def samples(self):
        return parse_samples(self.request("/metrics")[1].decode())


@contextlib.contextmanager
def watched(records=(), settings=SETTINGS):
    sidecar = Watched(settings)
    sidecar.feed(*records)
    sidecar.server.start()
    try:
        yield sidecar
    finally:
        sidecar.server.stop()
