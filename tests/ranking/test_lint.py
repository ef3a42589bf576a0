import json

import pytest

from streameval.analysis.ranking import compact_yaml
from streameval.analysis.ranking.api import lint
from streameval.analysis.ranking.lint import check
from streameval.errors import StreamevalError
from tests.ranking.helpers import (
    ANCHORS,
    CASE,
    F1,
    GATING,
    METRICS,
    NORM,
    RANKING,
    WEIGHTS,
    metrics,
    scoring_file,
)
from tests.support import ROOT, command

TEST = f"{GATING}.significance"
RAW = {f"{RANKING}.objective": "score_raw", f"{RANKING}.reason": "the contract says so"}
EXPERT = {"scheme": "expert", "w_i": {"t": 1}, "source": "FMEA", "owner": "reliability"}
PATH = {"delta_form": "general", "path": "gamma(ell)", "measure": "d ell"}

# For each rule: the changes that break it, and where lint must point (None: at the last change).
BROKEN = {
    "SCORE.METRICS_DIRECTIONS": [
        ({f"{METRICS}.directions.ECE": None}, None),
        ({f"{METRICS}.directions.ECE": "low"}, None),
        ({f"{METRICS}.directions.QPS": "max"}, None),
        (F1 | {f"{METRICS}.directions": None, f"{METRICS}.include": []}, f"{METRICS}.include"),
        (F1 | {f"{METRICS}.include": ["F1_macro", "f1_macro"]}, f"{METRICS}.include"),
    ],
    "SCORE.COMBINE_ALLOWED": [
        ({f"{METRICS}.combine": "median"}, None),
        ({f"{NORM}.scheme": "zscore", f"{METRICS}.combine": "geomean"}, None),
        ({f"{NORM}.scheme": "zscore", f"{METRICS}.combine": "harmonic"}, None),
        (metrics({"ECE": "min"}) | RAW | {f"{METRICS}.combine": "geomean"}, f"{RANKING}.objective"),
    ],
    "SCORE.WEIGHTS": [
        ({f"{WEIGHTS}.scheme": "equal"}, None),
        ({WEIGHTS: EXPERT | {"owner": None}}, f"{WEIGHTS}.owner"),
        ({WEIGHTS: EXPERT | {"source": " "}}, f"{WEIGHTS}.source"),
        ({WEIGHTS: EXPERT | {"w_i": None}}, f"{WEIGHTS}.w_i"),
        ({WEIGHTS: EXPERT | {"w_i": {"t": -1}}}, f"{WEIGHTS}.w_i.t"),
        ({f"{WEIGHTS}.w_i": {"t": 1}}, None),
        (F1 | {f"{METRICS}.weights": {"F1_macro": 0}}, None),
        ({f"{METRICS}.weights": {"F1_macro": 1, "latency_s.p99": 1}}, f"{METRICS}.weights.ECE"),
    ],
    "NORM.SCHEME_ALLOWED": [
        ({f"{NORM}.scheme": "robust"}, None),
        ({f"{NORM}.scheme": None}, None),
        ({f"{NORM}.scheme": "zscore", f"{NORM}.params.zscore.σ_ref": "all"}, None),
    ],
    "NORM.ANCHORS_REQUIRED": [
        ({f"{ANCHORS}.anchors": []}, None),
        (F1 | {f"{ANCHORS}.anchor_scores.a.F1_macro": None}, None),
        *((F1 | {f"{ANCHORS}.anchor_scores.a.F1_macro": x}, None) for x in ("nan", 1e308, 1e-320)),
        (F1 | {f"{ANCHORS}.anchors": ["a", "b"]}, f"{ANCHORS}.anchor_scores.b.F1_macro"),
        (metrics({"ECE": "min"}, {"ECE": 0}), f"{ANCHORS}.anchor_scores"),
        (
            {NORM: {"scheme": "minmax", "params": {"minmax": {"max_ref": "anchors"}}}},
            f"{ANCHORS}.anchors",
        ),
    ],
    "RANK.OBJECTIVE_ALLOWED": [
        ({f"{RANKING}.objective": "accuracy"}, None),
        (F1 | {f"{RANKING}.objective": "score_raw"}, f"{RANKING}.reason"),
    ],
    "RANK.BUCKETS": [
        ({f"{RANKING}.buckets.gold": bad}, None) for bad in ("top0%", "top101%", "5%")
    ],
    "STABILITY.BOOTSTRAP_PARAMS": [
        *(({f"{TEST}.{key}": None}, None) for key in ("method", "B", "alpha")),
        ({f"{TEST}.B": 9999}, None),
        ({f"{TEST}.alpha": 5}, None),
        ({f"{TEST}.method": "t-test"}, None),
        ({f"{TEST}.correction": "none"}, None),
    ],
    "METROLOGY.SI_AND_CHECKDIM": [
        ({"metrology.units": "imperial"}, None),
        ({"metrology.check_dim": False}, None),
        ({"metrology.check_dim": None}, None),
        (RAW, f"{RANKING}.objective"),
        (metrics({"T_arr": "min"}), "metrology.metrics.T_arr"),
        (
            metrics({"T_arr": "min"}) | {"metrology.metrics.T_arr": PATH | {"measure": None}},
            None,
        ),
        ({"metrology.metrics.wait_ms.unit": "s"}, None),
    ],
    "AUDIT.EXPORT_AND_REFERENCES": [
        ({"scoring.audit.export": ["a.csv", "b.csv"]}, None),
        ({"scoring.audit.export": ["a.pdf"]}, None),
        ({"references": ["the handbook"]}, None),
    ],
    "FILE.SCHEMA": [
        ({f"{GATING}.min_run": 30}, None),
        ({f"{GATING}.min_runs": 2.5}, None),
        ({f"{GATING}.require_ci": "maybe"}, None),
        ({"scoring.aggregation.levels": ["suite"]}, None),
    ],
}


@pytest.mark.parametrize(
    ("rule", "changes", "path"), [(rule, *case) for rule in BROKEN for case in BROKEN[rule]]
)
def test_each_rule_fails_with_its_id_its_path_and_a_mend(tmp_path, rule, changes, path):
    (finding,) = lint(scoring_file(tmp_path, changes))
    assert (finding.id, finding.path) == (rule, path or list(changes)[-1])
    assert finding.severity == "error"
    assert finding.mend


@pytest.mark.parametrize(
    "changes",
    [
        {},
        F1 | RAW,
        {WEIGHTS: EXPERT},
        {NORM: {"scheme": "zscore"}},
        metrics({"T_arr": "min"}) | {"metrology.metrics.T_arr": PATH},
        metrics({"latency_ms.p99": "min", "delay.p95": "min"}) | RAW,
        metrics({"ram": "min", "flash_kB": "min"}) | RAW | {"metrology.metrics.ram.unit": "MB"},
        {f"{TEST}.B": "1e4", f"{TEST}.alpha": "5e-2"},
    ],
)
def test_sound_files_pass(tmp_path, changes):
    assert lint(scoring_file(tmp_path, changes)) == []


def test_a_metric_of_unknown_dimension_is_never_added(tmp_path):
    unknown = metrics({"F1_macro": "max", "wobble": "min"})
    assert [finding.severity for finding in lint(scoring_file(tmp_path, unknown))] == ["warning"]
    assert "unlike dimensions" in str(lint(scoring_file(tmp_path, unknown, RAW)))


def test_a_value_of_the_wrong_shape_anywhere_is_a_finding_not_a_crash(tmp_path):
    def paths(block, prefix=""):
        for key, value in block.items():
            if "." not in key:
                yield prefix + key
                yield from paths(value, f"{prefix}{key}.") if isinstance(value, dict) else ()

    for path in paths(compact_yaml.load(CASE / "scoring.yaml")):
        for value in ([["x"]], {"x": {"y": 1}}):
            assert check(scoring_file(tmp_path, {path: value}))[0] is None, path


def test_the_compact_file_means_the_same_as_the_spaced_one():
    compact, spaced = check(CASE / "scoring-compact.yaml"), check(CASE / "scoring.yaml")
    assert compact == spaced
    assert compact[0].normalization.anchors["baseline.rf"]["latency_ms.p99"] == 170


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ('{a:1,b:"x, y: z"}', {"a": "1", "b": "x, y: z"}),
        ("{c:{d:-2},e:[f:g]}", {"c": {"d": "-2"}, "e": ["f:g"]}),
        ("{org:model: 1, url:http://x/y}", {"org:model": "1", "url": "http://x/y"}),
        ("{a: b:c, μ_ref:task, 'q:r': '{s:t}'}", {"a": "b:c", "μ_ref": "task", "q:r": "{s:t}"}),
        ("{a:1,  # b:2\n  no:1.10,\n  010:x}", {"a": "1", "no": "1.10", "010": "x"}),
        ("a: &w {x:1}\nb: {<<: *w, y:2}", {"a": {"x": "1"}, "b": {"x": "1", "y": "2"}}),
    ],
)
def test_only_keys_in_braces_are_split(tmp_path, text, meant):
    (path := tmp_path / "s.yaml").write_text(text, "utf-8")
    assert compact_yaml.load(path) == meant


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_pasted_from_a_page_and_saved_on_windows(tmp_path, encoding):
    text = f"```yaml\n{(CASE / 'scoring.yaml').read_text()}```\n".replace("\n", " \t\r\n")
    (path := tmp_path / "s.yaml").write_bytes(text.encode(encoding))
    assert check(path) == check(CASE / "scoring.yaml")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "one YAML map"),
        (b"a: 1\nb: 2\na: 3", "line 3: 'a' is given twice"),
        (b"a:\n\tb: 1", "line 2.*spaces, not tabs"),
        (b"a: 1\nb:2\nc: 3", "needs a space"),
        (b"a: 1\n# \xfc", "line 2 is not UTF-8"),
        (b"a: !!python/name:os.getcwd ''", "line 1"),
        (b"[" * 5000, "not YAML"),
        (b"a: \x00", "not YAML"),
    ],
    ids=range(8),
)
def test_unreadable_files_name_the_cause(tmp_path, data, message):
    (path := tmp_path / "s.yaml").write_bytes(data)
    with pytest.raises(StreamevalError, match=message):
        lint(path)


def test_a_decimal_comma_does_not_cut_a_number_short(tmp_path):
    text = (CASE / "scoring.yaml").read_text().replace("p99: 180", "p99: 180,5")
    (path := tmp_path / "s.yaml").write_text(text)
    assert [finding.problem for finding in lint(path)] == ["a decimal comma has split a number"]


def test_the_command_lists_every_error_with_its_line(tmp_path, capsys):
    text = (CASE / "scoring.yaml").read_text().replace("B: 10000", "B: 100").replace("SI", "cgs")
    (path := tmp_path / "s.yaml").write_text(text)
    status, out, _ = command(capsys, "lint", path)
    assert status == 1
    assert f"s.yaml:26: error STABILITY.BOOTSTRAP_PARAMS at {TEST}.B: it is '100'; write" in out
    assert "s.yaml:29: error METROLOGY.SI_AND_CHECKDIM at metrology.units" in out
    assert [f["line"] for f in json.loads(command(capsys, "lint", path, "--json")[1])] == [26, 29]
    assert command(capsys, "lint", ROOT / "docs/examples/scoring.yaml")[0] == 0
    assert command(capsys, "lint", tmp_path / "absent.yaml")[0] == 2


@pytest.mark.parametrize(
    ("change", "mend"),
    [
        (metrics({"events.fpr": "max"}), "write min"),
        (metrics({"F1_macro": "min"}), "write max"),
        (metrics({"latency_ms.p99": "max"}), "write min"),
        ({f"{TEST}.alpha": 0.95}, "write 0.05"),
    ],
)
def test_a_likely_slip_is_a_warning(tmp_path, change, mend):
    [finding] = [f for f in lint(scoring_file(tmp_path, change)) if mend in f.mend]
    assert finding.severity == "warning"
