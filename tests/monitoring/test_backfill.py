"""`replay --openmetrics`."""

import csv
import gzip
import json
import math
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from streameval.live.monitoring import openmetrics_file
from tests.monitoring.prometheus import prometheus, promtool
from tests.monitoring.support import START, frames, watched, write_trace
from tests.support import command, public_data

SETTINGS = 'sample = "10s"\n[live]\nwindows = ["1m", "all"]\n'
ODD = 'a "b"\\\n泵'


def backfill(capsys, folder, records, step, *more, settings=SETTINGS):
    """{time: samples}. The client's OpenMetrics parser loses a histogram's later points, so its
    text parser reads the file, and takes the seconds for milliseconds.
    """
    (folder / "settings.toml").write_text(settings)
    trace, out = write_trace(folder / "trace.jsonl", records), folder / "line-1.om"
    flags = ["--config", folder / "settings.toml", "--openmetrics", out, "--step", step]
    status, _, errors = command(capsys, "replay", trace, *flags, *more)
    assert status == 0, errors
    scrapes = {}
    for family in text_string_to_metric_families(
        out.read_text().replace("gaugehistogram", "histogram")
    ):
        for sample in family.samples:
            labels = dict(sample.labels)
            assert (labels.pop("job"), labels.pop("instance")) == ("streameval", "line-1")
            key = (sample.name.removeprefix("streameval_"), *(labels[k] for k in sorted(labels)))
            scrapes.setdefault(round(sample.timestamp * 1000), {})[key] = sample.value
    return scrapes


def test_a_listed_asset_that_is_never_heard_misses_its_faults(capsys, tmp_path):
    settings = SETTINGS + 'assets = ["q"]\n[models.m]\nclasses = ["any"]\n'
    alarms = [{"type": "alarm", "asset": "p", "model": "m", "t": START + t} for t in (0, 120)]
    fault = {"type": "fault", "asset": "q", "t": START + 10, "end": START + 20}
    scrapes = backfill(capsys, tmp_path, [*alarms, fault], "1m", settings=settings)
    assert scrapes[START + 120]["false_negatives", "m", "all"] == 1


def test_each_step_is_what_a_sidecar_exports_at_that_time(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(openmetrics_file, "POINTS_IN_MEMORY", 300)
    scores = [float(t % 100 in range(58, 70)) for t in range(301)]
    faults = [
        {"type": "fault", "asset": ODD, "t": START + t, "end": START + t + 20} for t in (55, 200)
    ]
    scrapes = backfill(capsys, tmp_path, [frames(ODD, scores), *faults], "1m")
    promtool("tsdb", "create-blocks-from", "openmetrics", tmp_path / "line-1.om", tmp_path / "data")
    assert sorted(scrapes) == list(range(START, START + 301, 60))
    with watched(settings=SETTINGS) as sidecar:
        for step in range(0, 301, 60):
            first = max(0, step - 59)
            sidecar.feed(frames(ODD, scores[first : step + 1], start=START + first))
            sidecar.feed(*(f for f in faults if first <= f["t"] - START <= step))
            by_wall_clock = {("label_age_seconds",): 0, ("start_time_seconds",): 0}
            assert scrapes[START + step] | by_wall_clock == pytest.approx(
                sidecar.samples() | by_wall_clock, nan_ok=True
            )
    assert math.isnan(scrapes[START]["recall_ratio", "events", "m", "all"])
    assert scrapes[START + 300]["recall_ratio", "events", "m", "all"] == 0.5
    assert scrapes[START + 300]["label_age_seconds",] == 100


def test_a_dead_model_goes_silent_and_misses_its_faults(capsys, tmp_path):
    fault = {"type": "fault", "asset": "dead", "t": START + 100}
    records = [frames("alive", [0.0] * 301), frames("dead", [0.0] * 50), fault]
    scrapes = backfill(capsys, tmp_path, records, "1m")
    silent = [scrape["asset_model_silent", "dead", "m"] for _, scrape in sorted(scrapes.items())]
    assert silent == [0, 0, 1, 1, 1, 1]
    assert scrapes[START + 300]["missed_faults", "m", "no_data"] == 1


def test_a_range_chooses_scrapes_and_earlier_data_still_counts(capsys, tmp_path):
    records = [frames("a", [0.0] * 9 + [1.0] + [0.0] * 300)]
    scrapes = backfill(
        capsys, tmp_path, records, "1m", "--from", START + 100, "--until", START + 240
    )
    assert sorted(scrapes) == [START + 120, START + 180]
    assert scrapes[START + 120]["false_positives", "m", "all"] == 1


def test_wrong_years_and_far_labels_do_not_stretch_the_file(capsys, tmp_path):
    records = [frames("a", [0.0] * 100), frames("a", [0.0], start=0)]
    records += [frames("a", [0.0], start=4_100_000_000)]
    records += [{"type": "fault", "asset": "a", "t": START + days * 86400} for days in (-90, 90)]
    scrapes = backfill(capsys, tmp_path, records, "6h")
    assert sorted(scrapes) == [0, 21600, 43200, 64800, START, START + 21600]
    assert scrapes[START + 21600]["records_rejected_total", "future"] == 1


def test_a_planned_stop_is_not_rejected_as_future(capsys, tmp_path):
    soon = time.time() + 30 * 86_400
    ahead = [
        {"type": kind, "asset": "a", "t": soon, "end": soon + 9} for kind in ("exclude", "fault")
    ]
    scrapes = backfill(capsys, tmp_path, [frames("a", [0.1] * 60), *ahead], "30s")
    assert scrapes[max(scrapes)]["records_rejected_total", "future"] == 1


def test_a_trace_with_no_model_leaves_no_file(capsys, tmp_path):
    trace = write_trace(tmp_path / "trace.jsonl", [{"type": "fault", "t": 5}])
    status, _, errors = command(capsys, "replay", trace, "--openmetrics", tmp_path / "out.om")
    assert status == 2
    assert "no frame, heartbeat or alarm to make a series from" in errors
    assert list(tmp_path.iterdir()) == [trace]


def test_a_backfilled_nab_trace_answers_the_dashboards(capsys, tmp_path):
    nab, asset = public_data("nab"), "realKnownCause/ec2_request_latency_system_failure"
    for name in ("numenta", "ARTime"):
        with gzip.open(nab / "scores" / f"{name}.csv.gz", "rt") as source:
            rows = csv.DictReader(source)
            with (tmp_path / f"{name}.csv").open("w", newline="") as part:
                writer = csv.DictWriter(part, rows.fieldnames)
                writer.writeheader()
                writer.writerows(row for row in rows if row["asset"] == asset)
    faults = (nab / "faults.csv").read_text().splitlines()
    (tmp_path / "faults.csv").write_text("\n".join([faults[0], *(f for f in faults if asset in f)]))
    # The last scrape then sees the whole trace and no more, as the replay does.
    live = '\n[live]\nsettle = "0s"\nidle = "off"\nwindows = ["24h", "30d"]\n'
    (tmp_path / "settings.toml").write_text((nab / "settings.toml").read_text() + live)
    out = tmp_path / "nab.om"
    arguments = [
        tmp_path / "numenta.csv",
        tmp_path / "ARTime.csv",
        "--faults",
        tmp_path / "faults.csv",
    ]
    arguments += ["--config", tmp_path / "settings.toml", "--openmetrics", out, "--step", "2h"]
    status, printed, errors = command(capsys, "replay", *arguments, "--json")
    assert status == 0, errors
    models, end = json.loads(printed)["models"], float(out.read_text().split()[-3])

    blocks = ["--max-block-duration=1000h", out, tmp_path / "prometheus" / "data"]
    promtool("tsdb", "create-blocks-from", "openmetrics", *blocks)
    chosen = {"instance": "nab", "model": ".*", "class": ".*", "window": "30d"}
    chosen |= {"incumbent": "numenta", "candidate": "ARTime"}
    with prometheus(tmp_path / "prometheus") as server:
        boards = {name: server.panels(name, chosen, end + 1) for name in ("model-quality", "fleet")}
        first_day = server.panels("model-quality", chosen, end - 13 * 86400 + 1)
        assert server.choices("fleet", chosen)["model"] == set(models)
    for shown in boards.values():
        for name, model in models.items():
            events = model["events"]
            assert shown["Faults judged"][f"{name} judged"] == events["tp"] + events["fn"] == 3
            assert shown["Recall"][name] == pytest.approx(events["recall"])
            assert shown["False positive rate"][name] == pytest.approx(events["fpr"])
            assert shown["Cost score"][name] == pytest.approx(model["cost"]["score"])
            assert shown["False alarms per hour"][name] == pytest.approx(
                model["false_alarms_per_hour"]
            )
    assert boards["model-quality"]["Delay"]["numenta P95"] == models["numenta"]["delay"]["p95"]
    empty = {title for shown in boards.values() for title, lines in shown.items() if not lines}
    # An increase over 10 minutes needs a shorter step. The others list troubles that it had not.
    assert empty <= {
        "Alarms raised in 10 minutes",
        "Silent now",
        "In alarm now",
        "Most gaps",
        "Most silent assets",
        *("Symptoms", "Gates", "Faults missed, by asset", "Faults, by the class named"),
        "Share worth raising, by the sample",
    }
    missed = boards["fleet"]["Faults missed, by asset"]
    assert sum(missed.values()) == sum(model["events"]["fn"] for model in models.values())
    assert first_day["Recall"] == {}
    assert first_day["Faults judged"]["numenta judged"] == 0
