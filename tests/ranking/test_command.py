import hashlib
import json
import shutil

import pytest

from tests.browser import DESKTOP, PHONE, browser_page, scrolls_sideways
from tests.ranking.helpers import CASE, WEIGHTS, read_csv, scoring_file
from tests.support import assert_holds, command, run

RESULTS = (CASE / "results.csv").read_text()
EXPECTED = json.loads((CASE / "expected.json").read_text())["leaderboard"]
FILES = ["export_manifest.json", "leaderboard.csv", "leaderboard.html", "score_breakdown.json"]


@pytest.fixture
def rank(tmp_path, capsys):
    def rank(
        *more, results=CASE / "results.csv", scoring=CASE / "scoring.yaml", out=tmp_path / "o"
    ):
        options = ["--results", results, "--scoring", scoring, *(["--out", out] if out else [])]
        return command(capsys, "rank", *options, *more)

    return rank


def assert_is_the_worked_example(rows):
    for row, expected in zip(rows, EXPECTED, strict=True):
        assert_holds(row, expected)


@pytest.mark.parametrize("name", ["scoring.yaml", "scoring-compact.yaml"])
def test_the_worked_example(rank, tmp_path, name):
    status, out, _ = rank("--baseline", "current", scoring=CASE / name)
    assert status == 0
    assert "cnn is promoted over current" in out
    rows = read_csv(tmp_path / "o" / "leaderboard.csv")
    header = "rank,model_id,score_norm,score_raw,bucket,delta,ci_low,ci_high,p,p_holm,promoted"
    assert ",".join(rows[0]) == header
    assert {row["score_raw"] for row in rows} == {""}  # ratios and milliseconds do not add
    typed = ("rank", "score_norm", "promoted")
    assert_is_the_worked_example([row | {k: json.loads(row[k]) for k in typed} for row in rows])


def test_the_same_inputs_give_the_same_bytes_in_another_process_and_place(rank, tmp_path):
    rank("--baseline", "current")
    moved = shutil.copytree(CASE, tmp_path / "moved")
    arguments = ["--results", "results.csv", "--scoring", "scoring.yaml", "--baseline", "current"]
    assert run("rank", *arguments, cwd=moved).returncode == 0
    assert sorted(path.name for path in (moved / "reports").iterdir()) == FILES
    for name in FILES:
        assert (moved / "reports" / name).read_bytes() == (tmp_path / "o" / name).read_bytes()


def test_the_manifest_vouches_for_inputs_and_outputs(rank, tmp_path):
    expert = {"w_i": {"bearing": 1, "belt": 3}, "source": "FMEA", "owner": "reliability"}
    changes = {
        WEIGHTS: {"scheme": "expert", **expert},
        "scoring.audit.export": ["x/board.csv", "y/steps.json"],
        "references": ["Plant handbook v2.1:alarms"],
    }
    scoring = scoring_file(tmp_path, changes)
    assert rank("--seed", 5, scoring=scoring)[0] == 0
    manifest = json.loads((tmp_path / "o" / "export_manifest.json").read_text())
    files = [scoring, CASE / "results.csv"]
    files += [tmp_path / "o" / name for name in ("board.csv", "steps.json", "leaderboard.html")]
    assert [(one["name"], one["sha256"]) for one in manifest["inputs"] + manifest["outputs"]] == [
        (file.name, hashlib.sha256(file.read_bytes()).hexdigest()) for file in files
    ]
    anchors = json.dumps(manifest["anchors"]["scores"], sort_keys=True, separators=(",", ":"))
    assert manifest["anchors"]["sha256"] == hashlib.sha256(anchors.encode()).hexdigest()
    assert manifest["anchors"]["scores"]["baseline.rf"]["ECE"] == 0.05
    assert (manifest["seed"], manifest["expert_weights"]) == (5, expert)
    assert manifest["references"] == changes["references"]
    assert {"streameval", "numpy", "scipy"} <= set(manifest["versions"])


def test_a_scoring_file_that_fails_lint_ranks_nothing(rank, tmp_path):
    status, out, err = rank(scoring=scoring_file(tmp_path, {"metrology.units": "cgs"}))
    assert (status, out) == (1, "")
    assert "METROLOGY.SI_AND_CHECKDIM" in err
    assert not (tmp_path / "o").exists()


def test_no_input_is_overwritten_and_no_scoring_file_writes_outside(rank, tmp_path, monkeypatch):
    (table := tmp_path / "leaderboard.csv").write_text(RESULTS)
    status, _, err = rank(results=table, out=tmp_path)
    assert (status, table.read_text()) == (2, RESULTS)
    assert "would be overwritten" in err
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    scoring = scoring_file(tmp_path, {"scoring.audit.export": ["../leaderboard.csv"]})
    assert "outside this folder" in rank(scoring=scoring, out=None)[2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["trace.csv"], "does not go with a trace"),
        (["--threshold", 0.4], "does not go with --config or a setting"),
        (["--group", "pumps"], "write it like"),
        (["--model", "cnn", "--baseline", "tiny"], "add --model tiny"),
        (["--model", "cmn"], "did you mean 'cnn'"),
        (["--basline", "cnn"], "--baseline"),
        (["--seed", -1], "from 0 to"),
    ],
)
def test_bad_usage(rank, flags, message):
    status, _, err = rank(*flags)
    assert status == 2
    assert message in err


def test_an_unranked_model_is_named(rank, tmp_path):
    (table := tmp_path / "r.csv").write_text(RESULTS + "half,belt,1,100,0.9,0.01,50\n")
    status, out, err = rank("--baseline", "current", "--json", results=table)
    assert status == 0
    assert "half is unranked: it lacks task bearing" in err
    assert_is_the_worked_example(json.loads(out)["leaderboard"])


def test_names_stay_text_in_the_terminal_the_spreadsheet_and_the_page(rank, tmp_path):
    names = {"cnn": "<script>alert(1)</script>", "lucky": "=1+1", "tiny": "[bold]$x^$\x1b[2J"}
    text = RESULTS.replace("belt", "<script>")
    for old, new in names.items():
        text = text.replace(old, new)
    (table := tmp_path / "r.csv").write_text(text)
    status, out, _ = rank("--baseline", "current", results=table)
    assert status == 0
    assert "[bold]$x^$\\x1b[2J" in out
    assert read_csv(tmp_path / "o" / "leaderboard.csv")[1]["model_id"] == "'=1+1"
    with browser_page(tmp_path / "o" / "leaderboard.html") as page:
        assert page.locator("script").count() == 0
        assert page.inner_text("#outcome") == f"Promoted over current: {names['cnn']}"
        assert page.locator("#ranks .name").first.inner_text() == names["cnn"]
        assert page.locator("h3", has_text="<script>").count() == 1
        assert page.locator("#intervals svg text", has_text="<script>").count() == 1
        assert page.locator('#intervals svg path[style*="stroke: #0b6e46"]').count() > 0
        for viewport in (DESKTOP, PHONE):
            page.set_viewport_size(viewport)
            assert not scrolls_sideways(page)
            assert page.locator("#intervals svg").bounding_box()["width"] > 300
