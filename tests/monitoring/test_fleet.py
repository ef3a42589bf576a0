"""Two real sidecars, a real Prometheus, and every query of both dashboards."""

import bisect
import contextlib
import time
from types import SimpleNamespace

import pytest

from streameval.live.monitoring.metric_list import DELAY_BUCKETS
from tests.monitoring.prometheus import prometheus
from tests.monitoring.support import CLASSES, LENGTH, MODELS, SETTINGS, START, plant, write_trace
from tests.replay import commands
from tests.sidecar.process import serve, wait_for

ODD = 'Pumpe "Süd"\\\n泵'
END = START + LENGTH
GATED = f'{SETTINGS}[gates]\nmax_delay_p95 = "1m"\n'


class InBucketOf:
    """Equal to any estimate in the same bucket as an exact delay."""

    def __init__(self, delay):
        self.delay = delay

    def __eq__(self, estimate):
        return bisect.bisect_left(DELAY_BUCKETS, estimate) == bisect.bisect_left(
            DELAY_BUCKETS, self.delay
        )

    def __repr__(self):
        return f"in the bucket of {self.delay}"


def north_records():
    """On pump-1 `old` has a gap in each stream and then dies; on ODD, it ends in alarm."""
    dying, alarming = plant("pump-1", 1), plant(ODD, 2, faults=12)
    for record in dying:
        if record.get("model") == "old":
            for key in ("t", "score"):
                record[key] = record[key][:50] + record[key][100:-100]
    alarming[-1]["score"][-20:] = [0.9] * 20
    unjudged = [
        {"type": "fault", "asset": ODD, "class": "seal", "t": t}
        for t in (START - 900, END + 900, END + 1900)
    ]
    reviews = [
        {
            "type": "review",
            "asset": ODD,
            "t": START + t,
            "end": START + t + 2000,
            "verdict": verdict,
        }
        for t, verdict in ((0, "real"), (4000, "nuisance"))
    ]
    return dying + alarming + unjudged + reviews


def replay(folder, traces, *flags):
    return commands.replay(*traces, "--config", folder / "settings.toml", *flags)["models"]


@pytest.fixture
def fleet(tmp_path):
    folder = tmp_path
    (folder / "settings.toml").write_text(SETTINGS)
    records = north_records(), plant("pump-3", 3, start=START - 600, faults=10)
    with serve(settings=GATED) as north, serve(settings=GATED) as south:
        traces, warnings, assets, parts = {}, {}, {}, {}
        for number, (sidecar, sent) in enumerate(zip((north, south), records, strict=True)):
            name = sidecar.url.removeprefix("http://")
            traces[name] = write_trace(folder / f"{number}.jsonl", sent)
            assets[name] = {record["asset"] for record in sent}
            for asset in assets[name]:
                own = [record for record in sent if record["asset"] == asset]
                parts[name, asset] = write_trace(folder / f"part-{len(parts)}.jsonl", own)
            sidecar.send(*sent, {"type": "gossip"})
            warnings[name] = len(sidecar.wait(lambda s: s["input"]["rejected"])["warnings"])
        with prometheus(folder / "prometheus", traces) as server:
            scraped_twice = "count_over_time(streameval_ready[10m]) >= 2"
            wait_for(lambda: len(server.query(scraped_twice)) == 2, "two scrapes")
            yield SimpleNamespace(
                server=server,
                traces=traces,
                warnings=warnings,
                assets=assets,
                replay=lambda names, *flags: replay(
                    folder, [(traces | parts)[name] for name in names], *flags
                ),
            )


def near(values):
    return {key: pytest.approx(value) for key, value in values.items() if value is not None}


def each(models, *keys, legend="{}"):
    values = {}
    for name, value in models.items():
        for key in keys:
            value = value[key]
        values[legend.format(name)] = value
    return near(values)


def judged(models, legend):
    return {
        legend.format(name): m["events"]["tp"] + m["events"]["fn"] for name, m in models.items()
    }


def quality(models):
    return {
        "Recall": each(models, "events", "recall"),
        "Faults judged": judged(models, "{} judged")
        | each(models, "events", "fn", legend="{} missed"),
        "False positive rate": each(models, "events", "fpr"),
        "False alarms per hour": each(models, "false_alarms_per_hour"),
        "Cost score": each(models, "cost", "score")
        | each(models, "cost", "score_never", legend="{} never"),
        "Recall, 95% interval": bounds(models, "recall", 1e-6),
        "False alarms per hour, 95% interval": bounds(models, "false_alarms_per_hour", 0.01),
        "Too few faults to go by": {k: n for k, n in judged(models, "{}").items() if n < 10},
    }


def bounds(models, figure, tolerance):
    """To within a share of the upper end."""
    return {
        f"{name} {end}": pytest.approx(interval[end], abs=tolerance * interval["high"])
        for name, model in models.items()
        if (interval := model["plain_intervals"][figure])["estimate"] is not None
        for end in ("low", "high")
    }


def check_details(fleet, shown, names, window, legend):
    """Takes the panels by asset, review and gate out of `shown`."""
    blocks = {
        legend.format(instance=name, asset=asset, model=model): block["events"]
        for name in names
        for asset in fleet.assets[name]
        for model, block in fleet.replay([(name, asset)], "--window", window).items()
    }
    for title, key in (("Faults missed", "fn"), ("False alarms", "fp"), ("Faults detected", "tp")):
        expected = {name: events[key] for name, events in blocks.items() if events[key]}
        assert shown.pop(f"{title}, by asset") == expected
    models = fleet.replay(names, "--window", window)
    alarms = {name: model["alarms"] for name, model in models.items()}
    assert shown.pop("Alarms, by review") == {
        f"{name} {kind}": counts[kind]
        for name, counts in alarms.items()
        for kind in ("explained", "real", "nuisance", "unsure", "unreviewed")
        if counts[kind]
    }
    least, most = (
        each(alarms, "worth_raising", end, legend=f"{{}} at {word}")
        for end, word in (("low", "least"), ("high", "most"))
    )
    assert shown.pop("Share worth raising") == least | most
    assert shown.pop("Share worth raising, by the sample") == {}
    assert shown.pop("Faults, by the class named") == {
        f"{name} {cls} as {named}": count
        for name, model in models.items()
        for cls, row in model["diagnosis"]["confusion"].items()
        for named, count in row.items()
    }
    assert shown.pop("Symptoms") == {}
    assert shown.pop("Gates") == {
        f"undecided: {model} max_delay_p95": len(names) for model in MODELS
    }


def health(reach, warnings, sidecars):
    return {
        "Silent assets": {"assets": 1},
        "Assets in alarm": {"assets": 1},
        "Verdicts reach": {"oldest": pytest.approx(reach * 1000, abs=1000)},
        "Pending faults": {"faults": 2},
        "Unwatched faults": {"faults": 1},
        "Warnings": {"warnings": warnings},
        "Records left out": {"rejected: unknown_type": sidecars}
        | dict.fromkeys(("late frames", "past the horizon", "lost messages"), 0),
    }


def behind(now, end):
    return pytest.approx(now - end, abs=1)


def variables(**chosen):
    everything = dict.fromkeys(("instance", "model", "class"), ".*")
    return everything | {"window": "all", "incumbent": "old", "candidate": "new"} | chosen


def check_model_dashboard(fleet, window):
    north, now = next(iter(fleet.traces)), time.time()
    models = fleet.replay([north], "--window", window)
    pair = {"incumbent: old": models["old"], "candidate: new": models["new"]}
    shown = fleet.server.panels("model-quality", variables(instance=north, window=window), now)
    check_details(fleet, shown, [north], window, "{asset} {model}")
    assert shown == health(END, fleet.warnings[north], 1) | quality(models) | {
        "Silent now": {"pump-1 old": 1},
        "In alarm now": {f"{ODD} old": 1},
        "Most gaps": {"pump-1": 2},
        "Furthest behind": {"pump-1": behind(now, END), ODD: behind(now, END)},
        "Coverage": each(models, "coverage"),
        "Alarms raised in 10 minutes": dict.fromkeys(MODELS, 0),
        "Delay": each(models, "delay", "median", legend="{} median")
        | each(models, "delay", "p95", legend="{} P95"),
        "Recall, side by side": each(pair, "events", "recall"),
        "Faults judged, side by side": judged(pair, "{}"),
        "P95 delay, side by side": each(pair, "delay", "p95"),
        "False positive rate, side by side": each(pair, "events", "fpr"),
        "False alarms per hour, side by side": each(pair, "false_alarms_per_hour"),
        "Cost score, side by side": each(pair, "cost", "score"),
    }
    return shown


def check_fleet_dashboard(fleet, window):
    (north, south), now = fleet.traces, time.time()
    both = fleet.replay(fleet.traces, "--window", window)
    apart = {
        f"{name} {model}": block
        for name in fleet.traces
        for model, block in fleet.replay([name], "--window", window).items()
    }
    shown = fleet.server.panels("fleet", variables(window=window), now)
    check_details(fleet, shown, fleet.traces, window, "{instance} {asset} {model}")
    assert shown == health(END - 600, sum(fleet.warnings.values()), 2) | quality(both) | {
        "Sidecars reporting": {"sidecars": 2},
        "Sidecars down": {"sidecars": 0},
        "Sidecars not ready": {"sidecars": 0},
        "Series dropped": {"series": 0},
        "Delay": {
            f"{name} {key.replace('p', 'P')}": InBucketOf(model["delay"][key])
            for name, model in both.items()
            for key in ("median", "p95")
            if model["delay"]["count"]
        },
        "Lowest recall": each(apart, "events", "recall"),
        "Most faults missed": each(apart, "events", "fn"),
        "Most false alarms per hour": each(apart, "false_alarms_per_hour"),
        "Longest P95 delay": each(apart, "delay", "p95"),
        "Most silent assets": {f"{north} old": 1},
        "Furthest behind": {
            f"{north} pump-1": behind(now, END),
            f"{north} {ODD}": behind(now, END),
            f"{south} pump-3": behind(now, END - 600),
        },
    }
    return shown


def check_class_variable(fleet):
    both = fleet.replay(fleet.traces)
    for cls in CLASSES:
        expected = quality({name: model["classes"][cls] for name, model in both.items()})
        shown = fleet.server.panels("fleet", variables(**{"class": cls}))
        assert {title: shown[title] for title in expected} == expected


def check_recording_rules(fleet):
    def recorded(name):
        rows = fleet.server.query(f'fleet:streameval_{name}{{window="all"}}')
        return {labels["model"]: value for labels, value in rows}

    both = fleet.replay(fleet.traces)
    expected = {
        "true_positives:sum": each(both, "events", "tp"),
        "true_negatives:sum": each(both, "events", "tn"),
        "recall:ratio": each(both, "events", "recall"),
        "precision:ratio": each(both, "events", "precision"),
        "false_positive:ratio": each(both, "events", "fpr"),
        "false_alarms:per_hour": each(both, "false_alarms_per_hour"),
        "cost_score:ratio": each(both, "cost", "score"),
        "delay_seconds:p95": {name: InBucketOf(m["delay"]["p95"]) for name, m in both.items()},
    }
    # The rules may last have run when only one sidecar had been scraped.
    with contextlib.suppress(AssertionError):
        wait_for(lambda: {name: recorded(name) for name in expected} == expected, timeout=30)
    assert {name: recorded(name) for name in expected} == expected


# One test, so that parallel workers do not each start a fleet.
def test_every_panel_and_recording_rule_equals_the_replay(fleet):
    for check in (check_model_dashboard, check_fleet_dashboard):
        assert all(0 < recall < 1 for recall in check(fleet, "all")["Recall"].values())
        assert len(check(fleet, "1h")["Recall"]) == 3
        no_faults = check(fleet, "10s")
        assert no_faults["Recall"] == no_faults["Delay"] == {}
    check_class_variable(fleet)
    check_recording_rules(fleet)
    assert fleet.server.choices("model-quality", variables(instance=next(iter(fleet.traces)))) == {
        "instance": set(fleet.traces),
        "class": set(CLASSES),
        "window": {"10s", "1h", "all"},
        **{name: set(MODELS) for name in ("model", "incumbent")},
        "candidate": set(MODELS) - {"old"},
    }
    faults, alarms = (
        fleet.server.annotations("fleet", variables())[n] for n in ("Faults", "Alarms")
    )
    assert faults == {"pump-1": END - 700, ODD: END + 1900, "pump-3": END - 1300}
    assert alarms[f"{ODD} old"] == END - 19
