import json

import pytest

from streameval.analysis.api import report
from streameval.errors import StreamevalError
from tests.report.made import fault, frames, write
from tests.support import CASES, command

CRITICAL, AUXILIARY = (CASES / "rules" / f"{kind}-equipment" for kind in ("critical", "auxiliary"))


def judged(capsys, tmp_path, case, gates, *flags):
    config = tmp_path / "settings.toml"
    config.write_text((case / "settings.toml").read_text() + "\n" + gates)
    trace, out = case / "trace.jsonl", tmp_path / "out"
    status, text, _ = command(capsys, "report", trace, "--config", config, "--out", out, *flags)
    return status, text, json.loads((out / "report.json").read_text())


def one_model(tmp_path, faults, caught, settings, length=None):
    onsets = [20 + 30 * i for i in range(faults)]
    over = [(t + 1, t + 5) for t in onsets[:caught]]
    records = [frames("a", "m", length or 30 * faults + 50, over), *(fault("a", t) for t in onsets)]
    return report(write(tmp_path, records), settings)["models"]["m"]


def test_the_critical_case_scores_0_897_and_without_gates_has_no_verdict(capsys, tmp_path):
    status, text, result = judged(capsys, tmp_path, CRITICAL, "")
    assert (status, result["verdict"]) == (0, None)
    assert "score 0.897" in text
    assert "silence" not in text
    assert "min_recall = " in (tmp_path / "out" / "report.html").read_text()
    assert judged(capsys, tmp_path, CRITICAL, "", "--require-verdict")[0] == 3


def test_the_auxiliary_case_scores_0_948_and_is_worse_than_silence(capsys, tmp_path):
    status, text, _ = judged(capsys, tmp_path, AUXILIARY, "")
    assert status == 0
    assert "score 0.948" in text
    assert "Worse than silence" in text
    assert "Worse than silence" in (tmp_path / "out" / "report.html").read_text()
    status, _, result = judged(capsys, tmp_path, AUXILIARY, "[gates]\nmin_recall = 0.1")
    assert result["models"]["default"]["gates"][0]["status"] == "pass"
    assert (status, result["verdict"]) == (1, "no-go")


@pytest.mark.parametrize(
    ("gates", "status", "verdict"),
    [
        ("min_recall = 0.79\nmax_fpr = 0.09", 0, "go"),
        ("min_recall = 0.80", 3, "too little evidence"),  # 170 of 200: 0.794 to 0.893
        ("min_recall = 0.80\nmax_fpr = 0.02", 1, "no-go"),
    ],
)
def test_the_verdict_is_the_exit_status(capsys, tmp_path, gates, status, verdict):
    found, text, result = judged(capsys, tmp_path, CRITICAL, f"[gates]\n{gates}")
    assert (found, result["verdict"]) == (status, verdict)
    assert text.startswith(f"Verdict: {verdict}\n")


@pytest.mark.parametrize(
    ("gate", "limits"),
    [
        ("min_recall", (0.7, 0.86, 0.9)),
        ("max_fpr", (0.09, 0.049, 0.02)),
        ("max_false_alarms_per_day", (800, 440, 200)),
        ("min_score", (0.85, 0.9, 0.95)),
    ],
)
def test_each_gate_passes_stays_open_and_fails(gate, limits):
    for limit, status in zip(limits, ("pass", "open", "fail"), strict=True):
        settings = {"sample": "10s", "cost": {"miss": 10}, "gates": {gate: limit}}
        [found] = report(CRITICAL / "trace.jsonl", settings)["models"]["default"]["gates"]
        assert found["status"] == status


def test_a_delay_gate_needs_72_detections_to_pass_but_few_to_fail(tmp_path):
    settings = {"gates": {"max_delay_p95": "2s"}}
    [gate] = one_model(tmp_path, 10, 10, settings)["gates"]
    assert (gate["status"], gate["high"], gate["needs"]["faults"]) == ("open", None, 62)
    assert one_model(tmp_path, 72, 72, settings)["verdict"] == "go"
    assert one_model(tmp_path, 10, 10, {"gates": {"max_delay_p95": "500ms"}})["verdict"] == "no-go"


def test_the_faults_asked_for_do_settle_the_gate(tmp_path):
    settings = {"gates": {"min_recall": 0.9}}
    block = one_model(tmp_path, 10, 10, settings)
    more = block["gates"][0]["needs"]["faults"]
    assert f"about {more} more faults would make it pass" in block["reasons"][0]
    assert one_model(tmp_path, 10 + more, 10 + more, settings)["verdict"] == "go"
    assert one_model(tmp_path, 9 + more, 9 + more, settings)["verdict"] == "too little evidence"


def test_no_false_alarm_in_an_hour_does_not_show_under_one_a_day(tmp_path):
    block = one_model(tmp_path, 1, 1, {"gates": {"max_false_alarms_per_day": 1}}, length=3610)
    assert block["verdict"] == "too little evidence"
    assert block["gates"][0]["needs"]["hours"] == pytest.approx(3.689 * 24 - 1, rel=1e-3)


def test_perfection_cannot_be_shown(tmp_path):
    [gate] = one_model(tmp_path, 50, 50, {"gates": {"min_recall": 1}})["gates"]
    assert (gate["status"], gate["needs"]) == ("open", None)
    assert "loosen" in gate["note"]


def test_silence_itself_is_a_no_go_and_without_faults_nothing_goes(tmp_path):
    settings = {"sample": "1s", "gates": {"max_fpr": 0.5}}
    assert one_model(tmp_path, 5, 0, settings)["verdict"] == "no-go"
    block = one_model(tmp_path, 0, 0, settings)
    assert (block["gates"][0]["status"], block["verdict"]) == ("pass", "too little evidence")


def test_accuracy_is_refused_as_a_gate():
    with pytest.raises(StreamevalError, match="accuracy is refused"):
        report(CRITICAL / "trace.jsonl", {"gates": {"min_accuracy": 0.9}})


def test_class_gates_of_a_model_that_names_no_class(tmp_path):
    faults = [fault("a", 100 * i, cls=("belt", "seal")[i % 2]) for i in range(1, 41)]
    over = [(f["t"], f["t"] + 2) for f in faults if f["class"] == "seal"] + [(50, 51)]
    classes = {
        "belt": {"gates": {"min_recall": 0.5}},
        "seal": {"gates": {"min_recall": 0.5, "max_fpr": 0.0001}},
        "sael": {"gates": {"min_recall": 0.5}},
    }
    trace = write(tmp_path, [frames("a", "m", 4200, over), *faults])
    block = report(trace, {"sample": "100s", "classes": classes})["models"]["m"]
    belt, seal, seal_fpr, slip = block["gates"]
    assert [g["status"] for g in block["gates"]] == ["fail", "pass", "fail", "open"]
    assert (belt["estimate"], seal["estimate"]) == (0, 1)
    assert seal_fpr["estimate"] == block["events"]["fpr"] == pytest.approx(1 / 38)
    assert "No fault or stream has this class" in slip["note"]


def test_an_asset_day_is_not_counted_once_for_each_class(tmp_path):
    streams = [frames("a", "m", 864, [(5, 6)], cls=cls) for cls in ("belt", "seal", "shaft")]
    block = report(write(tmp_path, streams))["models"]["m"]
    assert block["intervals"]["false_alarms_per_day"]["estimate"] == pytest.approx(300)


def test_with_several_models_the_worst_candidate_decides(tmp_path):
    faults = [fault("a", 50 * i) for i in range(1, 21)]
    over = [(f["t"], f["t"] + 2) for f in faults]
    trace = write(tmp_path, [frames("a", "new", 1100, over), frames("a", "old", 1100), *faults])
    settings = {"gates": {"min_recall": 0.5}}
    assert report(trace, settings)["verdict"] == "no-go"
    assert list(report(trace, settings, models="new")["models"]) == ["new"]
    result = report(trace, settings, baseline="old")
    assert (result["verdict"], result["models"]["old"]["verdict"]) == ("go", "no-go")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--baseline", "defualt"], "did you mean 'default'"),
        (["--basline", "x"], "--baseline"),
        (["--model", "x"], "--model: there is no model 'x'"),
        (["--delay-weight", "0.5"], "from 0.05 to 0.25"),
        (["--max-pictures", "-1"], "--max-pictures"),
        (["--from", "yesterday"], "--from"),
        (["--from", "20260303"], "write 2026-03-03, or 20260303.0"),
    ],
)
def test_mistakes_exit_with_2_and_write_nothing(capsys, tmp_path, flags, message):
    out = tmp_path / "out"
    status, _, error = command(capsys, "report", CRITICAL / "trace.jsonl", "--out", out, *flags)
    assert (status, out.exists()) == (2, False)
    assert message in error


def test_faults_alone_hold_no_model(tmp_path):
    with pytest.raises(StreamevalError, match="no model to judge"):
        report(write(tmp_path, [fault("a", 1)]))


def test_misses_that_gather_on_some_assets_widen_the_recall(tmp_path):
    def block(caught):
        records = []
        for asset, hits in zip("abcdef", caught, strict=True):
            records += [fault(asset, 20 * i) for i in range(1, 11)]
            records.append(frames(asset, "m", 250, [(20 * i, 20 * i + 2) for i in hits]))
        return report(write(tmp_path, records), {"gates": {"min_recall": 0.7}})["models"]["m"]

    spread = block([[i for i in range(1, 11) if i != k] for k in range(1, 7)])
    blind = block([range(1, 11)] * 5 + [range(1, 5)])
    assert spread["events"]["recall"] == blind["events"]["recall"] == 0.9
    assert spread["intervals"]["recall"] == blind["validity"]["recall_if_independent"]
    assert (spread["verdict"], blind["verdict"]) == ("go", "too little evidence")
    assert "on further assets" in blind["reasons"][0]


def test_misses_that_gather_in_time_are_pointed_out():
    [warning] = report(CRITICAL / "trace.jsonl", CRITICAL / "settings.toml")["models"]["default"][
        "warnings"
    ]
    assert "may be drifting" in warning


def test_a_go_says_when_faults_were_not_judged(tmp_path):
    faults = [fault("a", 20 * i, cls=("belt", "seal")[i % 2]) for i in range(1, 21)]
    stream = frames("a", "m", 450, [(40 * i, 40 * i + 2) for i in range(1, 11)], cls="belt")
    block = report(write(tmp_path, [stream, *faults]), {"gates": {"min_recall": 0.5}})["models"][
        "m"
    ]
    assert block["verdict"] == "go"
    assert "10 of 20 faults were not judged" in block["reasons"][0]


def test_a_fault_that_two_streams_judge_is_the_evidence_of_one(tmp_path):
    onsets = range(20, 20 + 30 * 19, 30)
    over, gates = [(t, t + 5) for t in onsets], {"gates": {"min_recall": 0.9}}
    records = [frames("a", "m", 600, over, cls=cls) for cls in ("any", "belt")]
    records += [fault("a", t, cls="belt") for t in onsets]
    block = report(write(tmp_path, records), gates)["models"]["m"]
    assert (block["events"]["tp"], block["verdict"]) == (38, "too little evidence")
    assert block["gates"][0]["low"] == pytest.approx(19 / (19 + 1.959964**2))  # Wilson, 19 of 19
    assert block["gates"][0]["needs"]["faults"] == 35 - 19
    assert any("19 faults count twice" in text for text in block["warnings"])


def test_a_go_for_a_model_that_is_stuck_on_says_so(tmp_path):
    records = [frames("a", "m", 6000, [(0, 6000)])]
    records += [fault("a", t) for t in range(100, 3900, 100)]
    settings = {"cost": {"miss": 10}, "gates": {"min_recall": 0.8}}
    block = report(write(tmp_path, records), settings)["models"]["m"]
    assert block["verdict"] == "go"
    assert block["reasons"][1:] == ["Its alarm is on for 100% of the healthy time."]


def test_more_faults_are_not_asked_for_where_the_model_watches_none(tmp_path):
    records = [frames("a", "m", 100, cls="belt"), fault("a", 20, cls="seal")]
    settings = {"classes": {"seal": {"gates": {"min_recall": 0.5}}}}
    [gate] = report(write(tmp_path, records), settings)["models"]["m"]["gates"]
    assert (gate["status"], gate["needs"]) == ("open", None)
    assert "watched none" in gate["note"]


def test_settings_that_apply_to_nothing_are_named(tmp_path):
    trace = write(tmp_path, [frames("a", "m", 100), fault("a", 50, cls="seal")])
    models = {"other": {"trained_until": 99}, "m": {"by_asset": {"a": {}, "b": {}}}}
    result = report(trace, {"classes": {"belt": {"deadline": 1}, "seal": {}}, "models": models})
    tables = "[models.other], [classes.belt], [models.m.by_asset.b]"
    assert f"The settings under {tables} apply to nothing in this data." in result["warnings"]


def test_a_training_period_is_in_the_zone_of_the_files(capsys, tmp_path):
    trace, config = tmp_path / "frames.csv", tmp_path / "settings.toml"
    trace.write_text("t,score\n" + "".join(f"2026-03-14 09:{m:02},0\n" for m in range(30)))
    flags = ("--config", config, "--timezone", "America/Chicago", "--out", tmp_path / "out")
    for until, status in (("10:00:00", 2), ("09:00:00", 0), ("10:00:00Z", 0)):
        config.write_text(f"[models.default]\ntrained_until = 2026-03-14T{until}")
        assert command(capsys, "report", trace, *flags)[0] == status


def test_a_report_is_not_written_among_its_traces(tmp_path):
    write(tmp_path, [frames("a", "m", 100)])
    with pytest.raises(StreamevalError, match="among the inputs"):
        report(tmp_path, out=tmp_path / "report")
    assert not (tmp_path / "report").exists()
