"""The report's first page, and what it says of classes and reviews."""

import re

import pytest

from streameval.analysis.api import report
from streameval.analysis.pages import with_code
from tests.browser import PHONE, browser_page, scrolls_sideways
from tests.report.made import fault, frames, write
from tests.support import CASES, assert_holds, command

RULES = CASES / "rules"


def two_models(tmp_path):
    faults = [fault("a", 50 * i) for i in range(1, 21)]
    over = [(f["t"] + 2, f["t"] + 4) for f in faults] + [(30, 31)]
    return write(tmp_path, [frames("a", "new", 1100, over), frames("a", "old", 1100), *faults])


def test_the_first_page_is_enough_to_decide_from(capsys, tmp_path):
    (tmp_path / "s.toml").write_text("[gates]\nmin_recall = 0.5")
    flags = "--config", tmp_path / "s.toml", "--out", tmp_path / "out"
    status, text, _ = command(capsys, "report", two_models(tmp_path), *flags)
    assert status == 1
    assert "1 of 2 may go live" in text
    with browser_page(tmp_path / "out" / "report.html") as page:
        assert page.locator("#verdict .word").inner_text() == "1 of 2 may go live"
        row = " ".join(page.locator("#decision tbody tr").first.inner_text().split())
        # One false alarm in 900 healthy seconds is 672 a week.
        assert re.fullmatch(
            r"new go 20 of 20 672 on each .* 2 s longest 2 s 1 doing nothing: 20", row
        )
        assert "new: Reviews of 1 alarm" in page.locator("#missing").inner_text()
        page.set_viewport_size(PHONE)
        assert not scrolls_sideways(page)
        page.set_viewport_size({"width": 688, "height": 1016})  # A4 less its margins
        page.emulate_media(media="print")
        opening = page.locator("#opening")
        assert opening.bounding_box()["height"] < 1016
        assert opening.evaluate("one => getComputedStyle(one).breakAfter") == "page"


def test_missing_evidence_says_how_much_more_is_needed(tmp_path):
    block = report(two_models(tmp_path), {"gates": {"min_recall": 0.9}})["models"]["new"]
    assert block["missing_evidence"][0] == "About 15 more faults, to settle its gates."


def test_a_harmless_reading_note_is_no_warning(tmp_path):
    trace = tmp_path / "frames.csv"
    trace.write_text("t,score\n" + "".join(f"2026-03-14 09:{m:02},0\n" for m in range(30)))
    result = report(trace, out=tmp_path / "out")
    assert any("UTC" in note for note in result["notes"])
    assert not any("UTC" in warning for warning in result["warnings"])


def test_a_setting_in_a_warning_is_code_and_a_name_stays_text():
    assert with_code("<b>: set `max_gap`, or `[live] idle`") == (
        "&lt;b&gt;: set <code>max_gap</code>, or <code>[live] idle</code>"
    )


def test_the_page_shows_no_tags_as_text(tmp_path):
    case = RULES / "any-model-by-class"
    result = report(case / "trace.jsonl", case / "settings.toml", out=tmp_path)
    assert any("`" in text for text in result["models"]["default"]["warnings"])
    assert "&lt;code&gt;" not in (tmp_path / "report.html").read_text()


def cells(page, table):
    rows = re.findall(r"<tr>.*?</tr>", page.split(f'class="{table}"')[1].split("</table>")[0], re.S)
    return [re.sub(r"<[^>]*>", " ", row).split() for row in rows]


def test_the_page_draws_which_class_was_taken_for_which(tmp_path):
    records = [fault("a", t, cls=cls) for t, cls in enumerate(["belt"] * 3 + ["seal"], 1)]
    records = [each | {"t": each["t"] * 100, "end": each["t"] * 100 + 10} for each in records]
    records.append(frames("a", "m", 500, [(100, 110)], cls="belt"))
    records.append(frames("a", "m", 500, [(200, 210), (400, 410)], cls="seal"))
    settings = {"classes": {"belt": {"miss": 10}}}
    block = report(write(tmp_path, records), settings, out=tmp_path / "out")["models"]["m"]
    macro = {"recall": (1 / 3 + 1) / 2, "precision": (1 + 1 / 2) / 2, "f1": (1 / 2 + 2 / 3) / 2}
    assert_holds(block["over_classes"], {"macro": macro, "losses": {"belt": 20, "seal": 1}})
    assert block["over_classes"]["loss"] == block["cost"]["loss"] == 21
    assert cells((tmp_path / "out" / "report.html").read_text(), "confusion")[1:] == [
        ["belt", "seal", "none"],
        ["belt", "1", "1", "1"],
        ["seal", "·", "1", "·"],
    ]


def test_the_page_gives_the_share_worth_raising(tmp_path):
    case = RULES / "reviewed-alarms"
    report(case / "trace.jsonl", case / "settings.toml", out=tmp_path)
    assert cells((tmp_path / "report.html").read_text(), "reviews")[1][-3:] == [
        "66.7%",
        "to",
        "83.3%",
    ]


def test_a_threshold_that_was_changed_on_the_device_is_drawn_and_listed(tmp_path):
    point = {"type": "operating_point", "asset": "a", "model": "m", "t": 100, "threshold": 0.9}
    trace = write(tmp_path, [frames("a", "m", 400, [(10, 20)]), point])
    for start, thresholds in ((200, [0.9]), (None, [0.5, 0.9])):
        block = report(trace, start=start, out=tmp_path / "out")["models"]["m"]
        assert [each["threshold"] for each in block["operating_points"]] == thresholds
    assert 'class="threshold" d="M0 30H100V3H400"' in (tmp_path / "out" / "report.html").read_text()


def test_the_composite_by_cost_does_not_follow_the_length_of_the_recording(tmp_path):
    def scenario(length):
        records = [frames("a", "m", length, [(100, 105)]), fault("a", 100, cls="belt")]
        records += [fault("a", 300, cls="seal")]
        settings = {"sample": "1s", "cost": {"miss": 10}, "classes": {"seal": {"miss": 4}}}
        return report(write(tmp_path, records), settings)["models"]["m"]["scenarios"][0]

    short, long = scenario(400), scenario(20_000)
    weights = {"recall": 0.85 * 7 / 8, "fpr": 0.85 / 8, "delay": 0.15}
    assert long["weights_by_cost"] == pytest.approx(weights)
    expected = weights["recall"] / 2 + weights["fpr"] + 0.15 / 2
    assert [each["composite_by_cost"] for each in (short, long)] == pytest.approx([expected] * 2)
    assert long["weights"]["recall"] < 0.001


def test_each_reason_for_a_miss_is_named_on_its_close_up(tmp_path):
    ringing_and_late = frames("a", "m", 500, [(90, 110), (208, 210)], gaps=[(290, 330)])
    trace = write(tmp_path, [ringing_and_late, *(fault("a", t) for t in (100, 200, 300, 400))])
    result = report(trace, {"match": {"fresh": True, "deadline": 5}}, out=tmp_path)
    assert set(result["models"]["m"]["missed"].values()) == {1}
    page = (tmp_path / "report.html").read_text()
    for words in ("alarm already on", "alarm too late", "no data", "no alarm"):
        assert f"· {words}</figcaption>" in page
