import contextlib
import csv
import json
import os
import pty
import re
import subprocess

import pytest

from streameval.replay.ledger_file import spreadsheet_text
from tests import naive
from tests.replay import fleet
from tests.replay.commands import command, refusal, replay
from tests.support import CASES, RULE_CASES, STREAMEVAL, assert_holds


def case(name):
    folder = CASES / "rules" / name
    return folder / "trace.jsonl", "--config", folder / "settings.toml"


def table(*arguments):
    """Each section's lines, by its title, with single spaces between the cells."""
    result = command("replay", *arguments)
    assert result.status == 0, result.err
    assert max(map(len, result.out.splitlines())) <= 80
    sections = (section.splitlines() for section in result.out.split("\n\n"))
    return {
        lines[0].split("  ")[0]: [" ".join(line.split()) for line in lines] for lines in sections
    }


@pytest.fixture(autouse=True)
def narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)


@pytest.mark.parametrize("folder", RULE_CASES, ids=lambda folder: folder.name)
def test_worked_case(folder, tmp_path):
    expected = json.loads((folder / "expected.json").read_text())
    assert_holds(replay(*case(folder.name)), expected)
    assert "Events" in table(*case(folder.name), "--verdicts", tmp_path / "ledger.csv")


def test_the_table(tmp_path):
    rows = [{"t": t, "score": float(22 <= t < 30 or 70 <= t < 73)} for t in range(100)]
    rows += [{"type": "fault", "t": t, "end": t + 10} for t in (-50, 20, 40, 95)]
    shown = table(fleet.write(tmp_path / "t.jsonl", rows), "--frames", 2, "--sample", "5s")

    assert "Read 100 frames, 4 faults." in shown
    assert shown["Operating point"][-1] == "default 100% score >= 0.5 for 2 frames"
    assert "5s" in shown["Events"][0]
    assert shown["Events"][-1] == "default 1 1 1 14 48"
    assert shown["Event ratios"][-1] == "default 50.0% 50.0% 50.0% 6.67% 50.0% 88.2%"
    assert shown["Time ratios"][-1] == "default 28.0% 77.8% 41.2% 2.67% 72.0% 80.0%"
    assert shown["Delay"][-1] == "default 3s 3s 3s 0s"
    assert shown["Cost score"][-1] == "default 0.88235 0.88235 0.11765 2"
    assert "default 0 0 1 1 1 0" in shown["Faults not detected"]
    assert "default: unwatched before it began" in shown["Faults not detected"]


def test_names_stay_text(tmp_path):
    model = "[red]x[/nope]\x1b[2J" + "long" * 30
    rows = [{"asset": "=1+1", "model": model, "t": t, "score": t % 2} for t in range(9)]
    path, ledger = fleet.write(tmp_path / "t.jsonl", rows), tmp_path / "ledger.csv"
    result = command("replay", path, "--verdicts", ledger)

    assert "[red]x[/nope]" in result.out and "[red]x[/nope]" in result.err
    assert "\x1b" not in result.out + result.err
    assert table(path)["Events"][4].endswith("0 0 4 0 1,600")
    with ledger.open(newline="") as file:
        assert {row["asset"] for row in csv.DictReader(file)} == {"'=1+1"}


@pytest.mark.parametrize("text", ["=A1", "+1", "-1", "@x", "\t1", "\r1", "  =A1"])
def test_formulas_are_defused(text):
    assert spreadsheet_text(text) == f"'{text}"
    assert spreadsheet_text(f"a{text}") == f"a{text}"


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".json"])
def test_the_ledger(tmp_path, suffix):
    rows = [
        {"t": t, "score": float(t in (22, 23, 24, 70, 71)), "received": t + 0.25, "emitted": t + 1}
        for t in range(100)
    ]
    rows += [{"type": "fault", "t": t, "end": t + 10, "id": f"wo-{t}"} for t in (20, 40)]
    path = tmp_path / f"ledger{suffix}"
    replay(fleet.write(tmp_path / "t.jsonl", rows), "--frames", 2, "--verdicts", path)

    lines = path.read_text().splitlines()
    if suffix in (".csv", ".tsv"):
        ledger = list(csv.DictReader(lines, delimiter="," if suffix == ".csv" else "\t"))
    else:
        ledger = json.loads(path.read_text() if suffix == ".json" else f"[{','.join(lines)}]")
    assert [(row["kind"], row["verdict"], row["reason"]) for row in ledger] == [
        ("fault", "detected", None if "json" in suffix else ""),
        ("alarm", "true_alarm", "detected"),
        ("fault", "missed", "silent"),
        ("alarm", "false_alarm", "no_fault"),
    ]
    assert (ledger[0]["id"], ledger[0]["t"]) == ("wo-20", "1970-01-01T00:00:20Z")
    parts = ("delay", "window", "confirmation", "transport", "inference")
    assert [float(ledger[0][part]) for part in parts] == [4, 2, 1, 0.25, 0.75]


def test_a_window_and_a_range(tmp_path):
    arguments, rules = fleet.arguments(tmp_path), naive.Judgement(fleet.records(), fleet.settings())
    window = replay(*arguments, "--window", "2m")
    assert_holds(window["models"], rules.summary(120 * naive.SECOND)["models"])

    between = [(fleet.START + t) * naive.SECOND for t in (100, 250)]
    flags = ("--from", "2025-10-09T10:55+02:00", "--until", fleet.START + 250)
    ranged = replay(*arguments, *flags, "--verdicts", tmp_path / "ledger.json")
    assert_holds(ranged["models"], rules.summary(between=between)["models"])
    times = [row["t"] for row in json.loads((tmp_path / "ledger.json").read_text())]
    assert "2025-10-09T08:55:00Z" <= min(times) < max(times) < "2025-10-09T08:57:30Z"


def test_a_range_without_an_offset_is_in_the_zone_of_the_files(tmp_path):
    frames, faults = tmp_path / "frames.csv", tmp_path / "faults.csv"
    hours = [f"2026-07-{day} {hour:02}:00" for day in (10, 11) for hour in range(24)]
    frames.write_text("t,score\n" + "".join(f"{hour},0\n" for hour in hours))
    faults.write_text("t,end\n2026-07-11 01:00,2026-07-11 01:30\n")
    flags = frames, "--faults", faults, "--timezone", "Europe/Berlin"

    def missed(*between):
        return replay(*flags, *between)["models"]["default"]["events"]["fn"]

    assert [missed("--from", "2026-07-11"), missed("--until", "2026-07-11")] == [1, 0]
    assert [missed("--from", f"2026-07-11 01:0{minute}") for minute in (0, 1)] == [1, 0]
    assert missed("--from", "2026-07-11T00:00Z") == 0
    for unclear in ("2026-03-29 02:30", "2026-10-25 02:30"):
        assert "skip or repeat" in refusal("replay", *flags, "--until", unclear)


def test_openmetrics(tmp_path):
    path = tmp_path / "history.om"
    replay(*fleet.arguments(tmp_path), "--openmetrics", path, "--step", "100s")
    lines = path.read_text().splitlines()
    times = {float(line.split()[-1]) for line in lines if line.startswith("streameval_recall")}
    assert times >= {fleet.START + 100, fleet.START + 200}
    assert {t % 100 for t in times} == {0}
    assert lines[-1] == "# EOF"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--window soon", "not a duration"),
        ("--window 1h --from 5", "not both"),
        ("--from yesterday", "--from: 'yesterday' is not a time"),
        ("--from 9 --until 5", "is not after"),
        ("--thresold 3", "unknown option --thresold; did you mean '--threshold'?"),
        ("--jobs 0", "--jobs 0"),
        ("--jobs 2 --scheduler tcp://127.0.0.1:1", "does not go with"),
        ("--step 1m", "goes with --openmetrics"),
        ("--openmetrics m.om --step 0", "--step"),
        ("--verdicts absent/ledger.csv", "no folder"),
        ("--verdicts ledger.xlsx", ".csv"),
        ("--verdicts traces/t.csv", "one of the inputs"),
    ],
)
def test_bad_usage(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "traces").mkdir()
    fleet.write(tmp_path / "traces" / "t.csv", [{"t": 1, "score": 0}])
    assert message in refusal("replay", "traces", *flags.split())


def test_no_input():
    assert "name a trace" in refusal("replay")


def test_a_terminal_gets_progress_and_a_pipe_gets_only_the_result(tmp_path):
    trace = fleet.write(tmp_path / "t.csv", fleet.frames()[::-1]).read_bytes()
    screen, terminal = pty.openpty()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": terminal}
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([*STREAMEVAL, "replay", "-", "--json"], env=environment, **pipes) as run:
        os.close(terminal)
        run.stdin.write(trace)
        run.stdin.close()
        shown = b""
        with contextlib.suppress(OSError):  # how Linux says that the terminal is closed
            while data := os.read(screen, 65536):
                shown += data
        assert json.load(run.stdout)["input"]["frames"] == len(fleet.frames()) - 16
    os.close(screen)
    assert re.search(rb"Reading.*Sorting.*warning:", shown, re.DOTALL)


def test_times_that_lost_their_seconds_are_pointed_out(tmp_path):
    path = tmp_path / "saved-by-excel.csv"
    path.write_text("t,score\n" + "".join(f"3/14/2026 8:{s // 60:02},0\n" for s in range(120)))
    assert "duplicates" in replay(path)["warning_codes"]
