"""Both commands read all that `replay` reads, and odd input gives an answer or a clear error."""

import json

import pytest

import streameval
from streameval.errors import StreamevalError
from tests.report.made import fault, frames, noisy_fleet, write
from tests.sidecar.process import serve
from tests.support import assert_holds, command, run

GATES = {"min_recall": 0.5, "max_fpr": 0.1, "max_delay_p95": 10, "min_score": 0.5}
FAULTS = [fault("a", t) for t in (10, 50, 90)]
STREAM = frames("a", "m", 120, [(12, 15), (70, 71)])


def test_a_sidecars_journal_gives_what_the_file_gives(tmp_path):
    records, state = noisy_fleet(("a",), length=1500), tmp_path / "state"
    trace = write(tmp_path, records)
    with serve("--state", state, settings='[live]\nidle = "off"') as sidecar:
        sidecar.send(records)
        sidecar.wait_frames(1500)
        sidecar.stop()
    journal, file = (streameval.report(t, out=tmp_path / "out") for t in (state, trace))
    assert journal["models"] == file["models"]
    assert journal["settings_sha256"] == file["settings_sha256"]
    journal, file = (streameval.tune(t, frames=(1, 2)) for t in (state, trace))
    assert journal["models"] == file["models"]


def test_standard_input_is_read_again_for_the_pictures(tmp_path):
    text = "".join(json.dumps(record) + "\n" for record in [STREAM, *FAULTS])
    result = run("report", "-", "--out", tmp_path, "--json", input=text)
    assert_holds(json.loads(result.stdout)["models"]["m"]["events"], {"tp": 1, "fn": 2, "fp": 1})
    assert '<path class="score"' in (tmp_path / "report.html").read_text()


def test_alarms_alone_have_no_threshold_to_show(tmp_path):
    (tmp_path / "alarms.csv").write_text("asset,t,end\na,12,15\n")
    (tmp_path / "faults.csv").write_text("asset,t,end\na,10,20\n")
    files = {kind: tmp_path / f"{kind}.csv" for kind in ("alarms", "faults")}
    assert streameval.report(out=tmp_path, **files)["models"]["default"]["events"]["tp"] == 1
    assert "confirmed on the device" in (tmp_path / "report.html").read_text()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("records", "settings", "options"),
    [
        ([STREAM], {}, {"start": 5000}),
        ([STREAM], {"wait_for_labels": True}, {}),
        ([STREAM, {"type": "exclude", "asset": "*", "t": 0, "open": True}], {}, {}),
        ([frames("b", "m", 50)], {}, {}),
    ],
    ids=["empty range", "no labels yet", "all excluded", "other asset"],
)
def test_with_nothing_judged_the_evidence_is_short(tmp_path, records, settings, options):
    trace = write(tmp_path, [*records, frames("a", "old", 120), *FAULTS])
    settings = settings | {"gates": GATES}
    result = streameval.report(trace, settings, baseline="old", out=tmp_path / "out", **options)
    assert result["verdict"] == "too little evidence"
    assert result["comparisons"]["m"]["differences"]["recall"]["estimate"] is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("scores", "caught"),
    [([1e308, -1e308, None] * 40, 3), ([0.5] * 120, 3), ([s > 0.5 for s in STREAM["score"]], 1)],
    ids=["huge", "constant", "boolean"],
)
def test_odd_scores_are_drawn_and_tuned(tmp_path, scores, caught):
    trace, out = write(tmp_path, [STREAM | {"score": scores}, *FAULTS]), tmp_path / "out"
    assert streameval.report(trace, out=out)["models"]["m"]["events"]["tp"] == caught
    block = streameval.tune(trace)["models"]["m"]
    assert block["earlier"]["cost"]["loss"] <= block["present"]["earlier"]["cost"]["loss"]


@pytest.mark.parametrize(
    ("function", "name"), [(streameval.report, "ledger.csv"), (streameval.tune, "points.csv")]
)
def test_no_input_is_overwritten(tmp_path, function, name):
    (tmp_path / name).write_text(text := "asset,t,end\na,20,30\n")
    trace = write(tmp_path, [frames("a", "m", 100)])
    with pytest.raises(StreamevalError, match="is an input"):
        function(trace, faults=tmp_path / name, out=tmp_path)
    assert (tmp_path / name).read_text() == text


def test_the_flags_that_the_files_were_read_by_are_recorded(capsys, tmp_path):
    trace = write(tmp_path, [frames("a", "m", 100)])
    flags = ("--timezone", "Europe/Berlin", "--json", "--out", tmp_path / "out")
    assert json.loads(command(capsys, "report", trace, *flags)[1])["reading"] == {
        "timezone": "Europe/Berlin"
    }
