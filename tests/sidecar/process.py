"""A real `streameval serve` process on free ports."""

import contextlib
import json
import signal
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

import msgpack
import zmq
from prometheus_client.parser import text_string_to_metric_families

from tests.support import ROOT, STREAMEVAL

FREE = {"--bind": "tcp://127.0.0.1:*", "--bind-acked": "tcp://127.0.0.1:*"}
FREE |= {"--listen": "127.0.0.1:0"}
_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_for(condition, what="the condition", timeout=90):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.03)
    return value


class Served:
    """`pull` and `acked` are its ZeroMQ endpoints, and `url` is where it answers HTTP."""

    def __init__(self, process, log_path):
        self.process, self._log_path, self._push = process, log_path, None
        addresses = {}
        while (line := process.stdout.readline().strip()) != "ready":
            assert line, f"serve did not start:\n{self.log()}"
            name, address = line.split(maxsplit=1)
            addresses[name] = address
        self.pull, self.acked = addresses.get("pull"), addresses.get("acked")
        self.url = addresses["http"]

    def log(self):
        return self._log_path.read_text()

    def send(self, *messages):
        """Each is a record, a list of records, or bytes that go as they are."""
        if self._push is None:
            self._push = zmq.Context.instance().socket(zmq.PUSH)
            self._push.sndtimeo = 60_000
            self._push.connect(self.pull)
        for message in messages:
            self._push.send(message if isinstance(message, bytes) else msgpack.packb(message))

    def get(self, path):
        """The status and the text of an answer."""
        try:
            with _HTTP.open(self.url + path, timeout=90) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def summary(self, query=""):
        status, text = self.get(f"/summary{query}")
        assert status == 200, text
        return json.loads(text)

    def metric(self, name, **labels):
        """The sum of the samples that have these labels, or None if there are none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def wait(self, condition, timeout=90):
        """Poll /summary until `condition(summary)`, and return that summary."""
        seen = [None]

        def holds():
            seen[0] = self.summary()
            with contextlib.suppress(KeyError):  # a model or count that is yet to appear
                return condition(seen[0])

        try:
            wait_for(holds, "the summary", timeout)
        except AssertionError as error:
            raise AssertionError(f"{error}: {seen[0]}\n{self.log()}") from None
        return seen[0]

    def wait_frames(self, count):
        return self.wait(lambda summary: summary["input"]["frames"] >= count)

    def stop(self, how=signal.SIGTERM):
        """End it, and return its exit status."""
        if self._push is not None:
            self._push.close(linger=0)
            self._push = None
        self.process.send_signal(how)
        return self.process.wait(90)


@contextlib.contextmanager
def serve(*arguments, settings=None, command=STREAMEVAL, **options):
    """Run `serve` with these flags, and with `settings` as the text of its settings file.

    Both sockets and HTTP take free ports unless the flags name them. `options` go to Popen.
    """
    arguments = [str(argument) for argument in arguments]
    for flag, address in FREE.items():
        arguments += [] if flag in arguments else [flag, address]
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        if settings is not None:
            Path(scratch, "settings.toml").write_text(settings)
            arguments += ["--config", str(Path(scratch, "settings.toml"))]
        with log.open("w") as stderr:
            options = {"stdout": subprocess.PIPE, "stderr": stderr, "cwd": ROOT} | options
            process = subprocess.Popen([*command, "serve", *arguments], text=True, **options)
        try:
            served = Served(process, log)
            try:
                yield served
            finally:
                served.stop()
            assert "Traceback" not in served.log(), served.log()
        finally:
            process.kill()
            process.wait()
            process.stdout.close()
