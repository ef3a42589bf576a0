"""`inspect`, and public files through `replay`."""

import functools
import json

import pytest

from tests import support
from tests.reading.helpers import write
from tests.support import CASES, public_data, run

FRAMES = "Device,Time,Score\n" + "".join(f"P-07,{t},0\n" for t in (0, 2, 2, 4, 6, 100, 102))
FAULTS = "asset,t,end\nP-07,3,5\nP-07,50,60\np-07,1,2\n"


@pytest.fixture
def command(capsys):
    return functools.partial(support.command, capsys)


def test_inspect_as_json(tmp_path, command):
    paths = write(tmp_path, FRAMES), write(tmp_path, FAULTS, "faults.csv")
    status, out, _ = command("inspect", *paths, "--json")
    found = json.loads(out)
    assert status == 0
    assert [file["records"] for file in found["files"]] == [{"frame": 7}, {"fault": 3}]
    assert found["files"][0]["columns"] == "asset = Device, t = Time, score = Score"
    assert found["files"][0]["last"] == "1970-01-01T00:01:42Z"
    assert [(s["period"], s["gaps"], s["covered"]) for s in found["streams"]] == [(2, 1, 12)]
    assert found["duplicates"] == 1
    assert [found["faults"][key] for key in ("during", "outside", "elsewhere")] == [1, 1, 1]
    assert "nearly match" in found["notes"][-1]


def test_inspect_goes_on_past_a_file_that_it_cannot_read(tmp_path, command):
    exports = CASES / "exports"
    status, out, err = command(
        *("inspect", write(tmp_path, FRAMES), "--timezone", "Asia/Shanghai"),
        *("--faults", exports / "ambiguous-dates.csv", "--faults", exports / "gbk.csv"),
    )
    assert status == 2
    assert "--date-order" in err
    for text in ("GBK", "Asia/Shanghai", "2026-03-14T08:05:00Z to", "frames do not overlap"):
        assert text in out


def test_standard_input_and_an_ascii_terminal(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    result = run("inspect", "-", input=FRAMES.replace("P-07", "Süd"), encoding="utf-8")
    assert result.returncode == 0
    assert "7 frames" in result.stdout


def test_a_published_result_file_needs_only_a_threshold(command):
    path = public_data("nab") / "as-published" / "numenta_nyc_taxi.csv"
    _, out, _ = command("replay", path, "--threshold", 0.5421876907348634, "--json")
    summary = json.loads(out)
    events = summary["models"]["default"]["events"]
    assert (summary["input"]["frames"], events["tp"] + events["fn"]) == (10320, 5)


def test_nab_by_row_gives_the_published_counts(command):
    nab = public_data("nab")
    _, out, _ = command(
        *("replay", nab / "scores", "--column", "t=row", "--config", nab / "settings.toml"),
        *("--faults", nab / "faults-by-row.csv", "--exclusions", nab / "probation-by-row.csv"),
        "--json",
    )
    models = json.loads(out)["models"]
    for model, counts in json.loads((nab / "published.json").read_text()).items():
        assert {key: models[model]["seconds"][key] for key in counts} == counts
