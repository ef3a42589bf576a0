"""The pages in a real browser."""

import pytest

from streameval.analysis.api import report, tune
from tests.browser import DESKTOP, PHONE, browser_page, scrolls_sideways
from tests.report.made import fault, frames, noisy_fleet, write

HOSTILE = "<script>alert(1)</script>$\\x$ & 泵"
SETTINGS = {"sample": "10s", "cost": {"miss": 10}, "gates": {"min_recall": 0.5}}


@pytest.fixture
def trace(tmp_path):
    records = noisy_fleet(("<script>", "x" * 200), (HOSTILE, "old"), length=3000)
    records += [fault("<script>", 40, cls=HOSTILE)]
    records += [{"type": "regime", "asset": "<script>", "t": 500, "name": HOSTILE}]
    return write(tmp_path, records)


def test_the_report_puts_the_verdict_first_and_shows_names_as_text(trace, tmp_path):
    report(trace, SETTINGS, baseline="old", out=tmp_path / "out")
    with browser_page(tmp_path / "out" / "report.html") as page:
        assert page.locator("#verdict .word").inner_text() == "Go"
        assert page.locator("script").count() == 0
        assert "<script>" in page.locator(".asset summary").all_inner_texts()
        assert HOSTILE in page.locator("#overview").inner_text()
        assert page.locator("svg.chart").count() == 4
        for viewport in (DESKTOP, PHONE):
            page.set_viewport_size(viewport)
            assert page.locator("#verdict").bounding_box()["y"] < 250
            assert not scrolls_sideways(page)
        page.set_viewport_size({"width": 688, "height": 1000})  # A4 less its margins
        page.emulate_media(media="print")
        assert not scrolls_sideways(page)
        assert page.pdf(format="A4").startswith(b"%PDF")


def test_the_tuning_page(trace, tmp_path):
    result = tune(trace, SETTINGS, models=HOSTILE, out=tmp_path / "out")
    with browser_page(tmp_path / "out" / "tune.html", PHONE) as page:
        assert page.locator("h2").first.inner_text() == HOSTILE
        assert page.locator("pre").text_content() == result["models"][HOSTILE]["settings"]
        assert page.locator("svg.chart").count() == 2
        assert not scrolls_sideways(page)


def test_a_timeline_draws_things_where_they_happened(tmp_path):
    records = [frames("a", "m", 400, [(102, 110), (200, 204)]), fault("a", 100), fault("a", 300)]
    report(write(tmp_path, records), out=tmp_path / "out")
    with browser_page(tmp_path / "out" / "report.html") as page:

        def box(kind):
            found = page.locator(f".asset path.{kind}").evaluate("path => path.getBBox().x")
            return found, page.locator(f".asset path.{kind}").evaluate("p => p.getBBox().width")

        # 400 s on 400 columns.
        kinds = ("detected", "missed", "alarm", "false")
        assert [box(kind) for kind in kinds] == [(100, 10), (300, 10), (102, 8), (200, 4)]
        on_line = "(path, [x, y]) => path.isPointInStroke(new DOMPoint(x, y))"
        score = page.locator(".asset path.score")
        assert [score.evaluate(on_line, [x, 3]) for x in (105, 202, 305)] == [True, True, False]
        assert page.locator("figure.miss").count() == 1


def test_a_page_says_what_it_left_out(tmp_path):
    records = [frames(f"a{i}", "m", 100) for i in range(7)]
    records += [fault(f"a{i}", 10 + 12 * k) for i in range(7) for k in range(i)]
    report(write(tmp_path, records), out=tmp_path / "out", max_pictures=2)
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.count('class="asset"') == page.count('class="miss"') == 2
    assert "<summary>a6</summary>" in page
    assert "the timelines of 5 assets" in page
    assert "19 of 21 misses" in page
