"""A real Prometheus on loopback, and the dashboards' queries put to it as Grafana would."""

import contextlib
import json
import re
import shutil
import socket
import subprocess

import yaml

from streameval.cli.sidecar_url import fetch
from streameval.errors import StreamevalError
from tests.monitoring.support import DEPLOY
from tests.sidecar.process import wait_for
from tests.support import program


def dashboard(name):
    return json.loads((DEPLOY / "grafana" / "dashboards" / f"{name}.json").read_text())


def panels(name):
    return [panel for panel in dashboard(name)["panels"] if panel["type"] != "row"]


def promtool(*arguments, **options):
    command = [program("promtool"), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, check=False, timeout=200, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()


def _filled(text, variables):
    return re.sub(r"\$(\w+)", lambda match: variables[match[1]], text)


class Prometheus:
    def __init__(self, address):
        self.address = address

    def query(self, expression, at=None):
        """[(labels, value)]"""
        data = fetch(self.address, "/api/v1/query", query=expression, time=at)["data"]
        return [(row["metric"], float(row["value"][1])) for row in data["result"]]

    def panels(self, name, variables, at=None):
        """What each panel shows: {title: {legend: value}}."""
        shown = {}
        for panel in panels(name):
            lines = [
                (re.sub(r"{{(\w+)}}", lambda m, x=labels: x[m[1]], target["legendFormat"]), value)
                for target in panel["targets"]
                for labels, value in self.query(_filled(target["expr"], variables), at)
            ]
            assert panel["title"] not in shown
            assert len(dict(lines)) == len(lines), f"{panel['title']} has one legend twice"
            shown[panel["title"]] = dict(lines)
        return shown

    def choices(self, name, variables):
        """What each of a dashboard's variables offers."""
        offered = {}
        for variable in dashboard(name)["templating"]["list"]:
            if variable["type"] == "query":
                series, label = re.fullmatch(
                    r"label_values\((.*), (\w+)\)", variable["query"]
                ).groups()
                match = {"match[]": _filled(series, variables)}
                values = fetch(self.address, f"/api/v1/label/{label}/values", **match)["data"]
                offered[variable["name"]] = set(values)
        return offered


@contextlib.contextmanager
def prometheus(folder, targets=()):
    """The shipped configuration, only quicker. Its blocks are in `folder`/data."""
    shutil.copytree(DEPLOY / "prometheus", folder, dirs_exist_ok=True)
    config = folder / "prometheus.yml"
    config.write_text(config.read_text().replace("15s", "1s"))
    (folder / "sidecars.yml").write_text(yaml.safe_dump([{"targets": list(targets)}]))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = [f"--config.file={config}", f"--web.listen-address={address}"]
    flags += [f"--storage.tsdb.path={folder / 'data'}", "--storage.tsdb.retention.time=100y"]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([program("prometheus"), *flags], stdout=log, stderr=log)
    server = Prometheus(address)

    def answers():
        assert process.poll() is None, (folder / "log").read_text()
        with contextlib.suppress(StreamevalError):
            return server.query("vector(1)")

    try:
        wait_for(answers, "Prometheus")
        yield server
    finally:
        process.kill()
        process.wait()
