"""The console's overview in Chromium, and `streameval status`."""

import json
import re
import socket

import numpy as np
import pytest
from playwright.sync_api import expect

from streameval.live.monitor import Health
from streameval.live.monitoring.status import shares
from tests.browser import PHONE, browser_page, scrolls_sideways
from tests.monitoring.support import START, frames, watched
from tests.support import command

MARKUP = "<img src=x onerror=alert(1)>[red]\x1b[2J泵"
SETTINGS = """
sample = "10s"
[shadows.deaf]
model = "m"
threshold = 2
[live]
windows = ["1m", "1h", "all"]
settle = "0s"
"""
expect.set_options(timeout=60_000)


def fault(start, end):
    return {"type": "fault", "asset": "pump", "t": START + start, "end": START + end}


@pytest.fixture
def sidecar():
    """On the pump, m detects one fault after 4 s, misses one, and raises one false alarm."""
    scores = [0.0] * 600
    scores[64:120], scores[300:303] = [1.0] * 56, [1.0] * 3
    records = [frames("pump", scores), fault(60, 120), fault(420, 450)]
    records += [frames(MARKUP, [0.0] * 9), {"type": "clock", "asset": MARKUP, "t": START + 99}]
    with watched(records, SETTINGS) as running:
        yield running


def test_spans_become_shares_of_the_width():
    spans = np.array([[-50, 10], [300, 301], [301, 600], [1199, 1500], [2000, 3000]]) * 10**6
    assert shares(spans, 0, 1200 * 10**6) == [[0, 0.0083], [0.25, 0.5], [0.9983, 1]]
    assert shares(np.array([[10**17, 10**17 + 1]]), 0, 2 * 10**17) == [[0.5, 0.5017]]


def test_the_page_shows_figures_streams_timeline_and_verdicts_and_follows_them(sidecar):
    with browser_page(sidecar.url) as page:
        card = page.locator(
            "#models article", has=page.get_by_role("heading", name="m", exact=True)
        )
        recall = card.locator("dl > div", has_text="Recall")
        expect(recall).to_have_text(re.compile("^Recall50%1 of 2 faults"))
        expect(recall).to_contain_text("95%: ")
        expect(card).to_contain_text("Median delay4 s")
        expect(page.locator("#models")).to_contain_text("deaf shadow of m")
        expect(page.locator("#streams tbody tr").first).to_contain_text(f"silent{MARKUP}")
        expect(page.locator("#warnings")).to_contain_text("threshold lies outside every score")
        expect(page.locator("#verdicts")).to_contain_text("raised 4s after the onset")
        expect(page.locator("#verdicts")).to_contain_text("no fault or exclusion accounts for it")
        assert page.locator("img").count() == 0

        page.get_by_label("Find an asset").fill("PUM")
        expect(page.locator("#timeline h3")).to_have_text(["pump"])
        lane, first = (page.locator(s).first.bounding_box() for s in (".lane", ".lane .fault"))
        assert (first["x"] - lane["x"]) / lane["width"] == pytest.approx(0.1, abs=0.005)
        assert first["width"] / lane["width"] == pytest.approx(0.1, abs=0.005)

        page.get_by_label("Kind of verdict").select_option("false_alarm")
        expect(page.locator("#verdicts tbody tr")).to_have_count(1)
        sidecar.feed(fault(298, 305))  # and no click: the page asks again by itself
        expect(recall).to_have_text(re.compile("^Recall66.7%2 of 3 faults"))
        expect(page.locator("#verdicts")).to_have_text("No verdicts.")

        sidecar.condition = Health(problems=("the disk is full",))
        page.get_by_role("button", name="1m").click()
        expect(recall).to_have_text("Recallno data0 of 0 faults")
        expect(page.get_by_role("alert")).to_have_text("the disk is full")

        assert not scrolls_sideways(page)
        page.set_viewport_size(PHONE)
        page.get_by_label("Find an asset").fill("")
        expect(page.locator("#timeline h3")).to_have_count(2)
        assert not scrolls_sideways(page)

        # Figures that are no longer renewed must not pass for live ones.
        page.route("**/status?*", lambda route: route.fulfill(body="a proxy's error page"))
        expect(page.get_by_role("status")).to_have_text("no answer")
        expect(page.locator("body")).to_have_class("stale")


def test_the_terminal_shows_the_same(sidecar, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "121")
    status, out, _ = command(capsys, "status", sidecar.server.address)
    assert status == 0
    for text in ("window 1h", "50.0%", "deaf is a shadow of m", "2 silent", "[red]", "泵"):
        assert text in out
    assert "raised 4s after the onset" in out
    assert "threshold lies outside every score" in out
    assert f"{' ground truth':21}{' ' * 10}{'▓' * 10}{' ' * 50}{'▓' * 5} " in out
    assert "\x1b" not in out

    flags = ["--json", "--window", "1m", "--search", "pump"]
    shown = json.loads(command(capsys, "status", f"{sidecar.url}/metrics", *flags)[1])
    assert shown["models"] == sidecar.json("/summary?window=1m")["models"]
    assert {row["asset"] for row in shown["streams"] + shown["verdicts"]} == {"pump"}


def test_the_terminal_before_the_first_record(capsys):
    with watched() as empty:
        status, out, _ = command(capsys, "status", empty.url)
    assert status == 0
    assert "No model has sent" in out


def test_status_says_why_it_has_no_answer(sidecar, capsys):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for arguments, text in (
            ([f"127.0.0.1:{unused.getsockname()[1]}"], "Connection refused"),
            (["tcp://127.0.0.1:5555"], "give the sidecar's --listen address"),
            ([sidecar.url, "--window", "soon"], "'soon' is not a duration"),
        ):
            status, out, errors = command(capsys, "status", *arguments)
            assert (status, out) == (2, "")
            assert text in errors
