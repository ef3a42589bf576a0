"""The console in Chromium."""

import csv
import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.browser import PHONE, browser_page, scrolls_sideways
from tests.monitoring.served_rig import READ, WRITE, ask, served_rig
from tests.monitoring.support import START, fault, frames, scores, watched, write_trace
from tests.sidecar.process import serve
from tests.support import STREAMEVAL, command

SETTINGS = """
sample = "10s"
[confirm]
frames = 3
[live]
windows = ["1m", "all"]
settle = "0s"
idle = "off"
"""
expect.set_options(timeout=60_000)


def troubled(asset):
    """A near miss at 100 s, and false alarms at 302 s and 502 s."""
    values = scores(600, at105=[0.3, 0.47, 0.45, 0.44], at300=[0.9] * 6, at500=[0.8] * 6)
    return [frames(asset, values), fault(asset, 100, 120, id="WO-9")]


def figure(page, name):
    return page.locator("#models dl > div", has_text=name).first


def drag(page, lane, start, end):
    """Across a row of the timeline, from one share of its width to another."""
    ground = page.locator(f"{lane} .ground").first
    ground.scroll_into_view_if_needed()
    box = ground.bounding_box()
    y = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + start * box["width"], y)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], y, steps=3)
    page.mouse.up()


def test_a_miss_is_found_and_explained_and_corrections_outlast_a_restart(tmp_path):
    (tmp_path / "token").write_text(WRITE)
    flags = ["--state", tmp_path / "state", "--token-file", tmp_path / "token"]
    records = troubled("pump-137")
    for name in (f"pump-{n}" for n in range(200) if n != 137):
        records += [frames(name, scores(600, at400=[0.9] * 9)), fault(name, 400, 410)]
    with (
        serve(*flags, settings=SETTINGS) as first,
        browser_page(first.url, expected=["401", "ERR_"]) as page,
    ):
        address = first.url.removeprefix("http://")
        assert ask(address, "/records", json.dumps(records))[1]["rejected"] == 0
        page.get_by_role("button", name="all").click()
        expect(figure(page, "Recall")).to_contain_text("199 of 200 faults")

        page.get_by_role("link", name="Verdicts", exact=True).click()
        page.get_by_label("Verdict").select_option("missed")
        expect(page.locator("#verdicts tbody tr")).to_have_count(1)
        page.get_by_title("Close-up").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("pump-137")
        expect(page.locator("#close-up")).to_contain_text("peaked at 0.47, under 0.5")
        page.get_by_role("spinbutton", name="Threshold").fill("0.44")
        expect(page.locator("#what-if")).to_contain_text("WO-9: missed → detected")
        expect(page.locator("#what-if pre")).to_contain_text("threshold = 0.44")
        page.go_back()
        expect(page.get_by_role("spinbutton", name="Threshold")).to_have_value("0.5")
        page.go_back()
        expect(page.get_by_label("Verdict")).to_have_value("missed")

        page.get_by_role("link", name="Review").click()
        expect(page.locator(".close-up")).to_contain_text("00:08:22")
        page.get_by_label("Note").fill("seal ran dry")
        page.keyboard.press("Enter")
        page.keyboard.press("n")
        for token in ("a-wrong-token", WRITE):
            page.get_by_role("textbox", name="Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.locator("body")).to_contain_text(re.compile("did not accept|Marked pump"))
        expect(page.locator("main")).to_contain_text("00:08:22 as nuisance")
        expect(page.locator(".close-up")).to_contain_text("00:05:02")
        page.keyboard.press("z")
        expect(page.locator(".close-up")).to_contain_text("00:08:22")
        page.get_by_role("button", name="Real").click()
        expect(page.get_by_role("heading", name="1 alarm to review")).to_be_visible()

        page.goto(f"{first.url}/?view=asset&asset=pump-137")
        drag(page, "[data-lane=fault]", 295 / 600, 315 / 600)
        page.get_by_role("button", name="Save").click()
        expect(page.locator("main")).to_contain_text("Added the fault.")
        page.get_by_role("link", name="Overview").click()
        page.get_by_role("button", name="all").click()
        expect(figure(page, "Recall")).to_contain_text("200 of 201 faults")
        expect(figure(page, "False alarms")).to_contain_text("0 in all")
        assert WRITE not in page.url
        assert not page.context.cookies()

        first.stop()
        expect(page.get_by_role("status")).to_contain_text("no answer")
        with serve(*flags, "--listen", address, settings=SETTINGS):
            page.reload()
            expect(figure(page, "Recall")).to_contain_text("200 of 201 faults")
            expect(page.locator("#models")).to_contain_text("1 real, 0 nuisance")
            page.goto(f"{first.url}/?view=asset&asset=pump-137")
            expect(page.locator("#labels")).to_contain_text("seal ran dry")
            expect(page.locator(".stream .score")).to_be_visible()


def test_labels_are_amended_and_retracted_and_the_timeline_moves(tmp_path):
    settings = {"confirm": {"frames": 3}}
    with served_rig(tmp_path, settings, guard_reading=True) as served:
        nameless = {"type": "fault", "asset": "p", "t": "2026-01-01T00:03:20.000000007Z"}
        served.feed(*troubled("p"), nameless | {"end": START + 260, "rev": 2**62 + 1})

        def labels():
            return {row.get("id"): row for row in served.get("/timeline", asset="p")["labels"]}

        url = f"{served.url}/?view=asset&asset=p"
        with browser_page(url, expected=["401"], timezone_id="Europe/Berlin") as page:
            for token in (READ, WRITE):
                page.get_by_role("textbox", name="Token").fill(token)
                page.keyboard.press("Enter")
                if token == READ:
                    drag(page, "[data-lane=fault]", 259 / 600, 330 / 600)
                    page.get_by_role("button", name="Save").click()
            expect(page.locator("main")).to_contain_text("Amended the fault.")
            amended = labels()[None]
            assert (amended["t"], amended["rev"]) == (nameless["t"], str(2**62 + 2))
            assert amended["span"][1] - START == pytest.approx(330, abs=1)

            page.get_by_label("Time zone").select_option("Europe/Berlin")
            expect(page.locator(".chart")).to_contain_text("01:10:00 Europe/Berlin")
            page.get_by_role("button", name="Add an exclusion").click()
            for start, text in (
                ("2026-02-30 01:00", "write a time like"),
                ("2025-10-26 02:30", "add an offset"),
            ):
                page.get_by_label("Start").fill(start)
                page.keyboard.press("Enter")
                expect(page.get_by_role("dialog")).to_contain_text(text)
            for name, text in (
                ("Start", "2026-01-01 01:08"),
                ("End", "2026-01-01 01:09"),
                ("Id", "stop"),
            ):
                page.get_by_role("dialog").get_by_label(name, exact=True).fill(text)
            page.keyboard.press("Enter")
            expect(page.locator("#verdicts")).to_contain_text("excused")
            assert labels()["stop"]["span"] == [START + 480, START + 540]

            edit = page.locator("#labels tr", has_text="WO-9").get_by_role("button")
            edit.click()
            served.feed(fault("p", 100, 125, id="WO-9", rev=1))
            page.get_by_role("button", name="Retract").click()
            expect(page.get_by_role("dialog")).to_contain_text("changed this label meanwhile")
            page.keyboard.press("Escape")
            expect(page.locator("#labels")).to_contain_text("01:02:05")
            edit.click()
            page.get_by_role("button", name="Retract").click()
            expect(page.locator("#labels")).not_to_contain_text("WO-9")
            assert set(labels()) == {None, "stop"}

            page.get_by_label("Frames in a row").fill("7")
            page.get_by_role("button", name="Try it on every asset").click()
            expect(page.locator("#what-if")).to_contain_text("1 of 1 asset")
            expect(page.locator("#what-if table").last).to_contain_text("Faults detected10−1")

            page.locator(".canvas").focus()
            for key in "+++++":
                page.keyboard.press(key)
            expect(page.locator("circle.frame").first).to_be_attached()
            page.keyboard.press(".")
            expect(page.locator(".readout")).to_contain_text("01:05:01 Europe/Berlin · m: 0.9")
            assert "from=2026-01-01T00%3A04%3A50" in page.url
            page.go_back()
            expect(page.locator(".chart")).to_contain_text("01:00:00 to")
            drag(page, ".stream", 0.6, 0.5)
            page.wait_for_url(re.compile("from=2026-01-01T00%3A0(0%3A59|1%3A00)"))
            page.locator("a.mark").click()
            expect(page.locator("#close-up")).to_contain_text("The score went over")
            page.get_by_role("link", name="Overview").click()
            page.get_by_label("Find an asset").fill("P")
            page.keyboard.press("Enter")
            expect(page.get_by_role("heading", level=1)).to_have_text("p")


def test_long_names_and_markup_stay_text_and_fit_a_phone(tmp_path):
    name, model = "<img src=x onerror=alert(1)>".ljust(256, "W"), "=1+" + "M" * 253
    settings = {"confirm": {"frames": 3}, "shadows": {"S" * 256: {"model": model}}}
    settings["sources"] = {"orders": {"type": "fault", "columns": {"t": "from"}}}
    with served_rig(tmp_path, settings) as served:
        assert served.ask("/sources/orders", json.dumps({"from": name}))[0] == 400
        stream, miss = troubled(name)
        served.feed(
            stream | {"model": model, "class": "C" * 256}, miss | {"id": name, "class": "C" * 256}
        )
        served.feed({"type": "regime", "asset": name, "t": START, "name": name})
        with browser_page(served.url, PHONE) as page:
            for step, sign in (
                (lambda: None, "#verdicts tbody"),
                (page.get_by_role("link", name="Sources").click, "article :text('Last refusal')"),
                (page.get_by_role("link", name="Review", exact=True).click, ".close-up"),
                (page.get_by_role("link", name="Verdicts", exact=True).click, "#verdicts tbody"),
                (
                    page.locator("tr", has_text="missed").last.get_by_title("Close-up").click,
                    ".story",
                ),
                (lambda: page.get_by_label("Frames in a row").fill("1"), "#what-if pre"),
                (page.get_by_role("button", name="Edit").click, "dialog"),
            ):
                step()
                expect(page.locator(sign)).to_be_visible()
                assert not scrolls_sideways(page), sign
                assert page.locator("img").count() == 0
            page.goto(f"{served.url}/?view=verdicts")
            with page.expect_download() as download:
                page.get_by_role("button", name="Download CSV").click()
            rows = list(csv.DictReader(download.value.path().open(encoding="utf-8-sig")))
            assert (len(rows), {row["model"] for row in rows}) == (6, {f"'{model}", "S" * 256})


def test_focus_outlasts_refreshes_and_a_hang_shows_the_figures_age():
    noisy = frames("a", [0.9, 0.9, 0.9, 0.1] * 70)
    with watched([noisy], SETTINGS) as sidecar, browser_page(sidecar.url) as page:
        page.clock.install()
        page.reload()
        button = page.get_by_role("button", name="all")
        button.press("Enter")
        expect(button).to_have_attribute("aria-pressed", "true")
        expect(button).to_be_focused()
        for number, name in enumerate(("newer", "newest")):
            older = page.get_by_role("link", name="Older verdicts")
            older.focus()
            sidecar.feed(frames(name, [0.9] * 4, start=START + 900 + number))
            expect(page.locator("#verdicts tbody tr").first).to_contain_text(name)
            expect(older).to_be_focused()
            page.keyboard.press("Enter")
            expect(page.locator("#verdicts tbody tr")).to_have_count((50, 22)[number])

        page.get_by_role("link", name="Review").click()
        expect(page.locator("main")).to_contain_text("start streameval serve with --token-file")
        expect(page.locator(".stream")).to_contain_text("only its intervals are drawn")
        expect(page.get_by_role("button", name="Real")).to_be_disabled()
        expect(page.locator("#connection")).to_have_text("live")
        with sidecar.lock:
            page.clock.fast_forward(11_000)
            expect(page.locator("#connection")).to_have_text(re.compile(r"1\d s old"))
        expect(page.locator("#connection")).to_have_text("live")


def test_view_shows_a_replay_of_files_or_a_state_folder_and_changes_nothing(tmp_path, capsys):
    with served_rig(tmp_path) as served:
        served.feed(*troubled("p"))
    trace = write_trace(tmp_path / "trace.jsonl", troubled("p")[::-1])

    def contents():
        return {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    before = contents()
    for source in (trace, served.state):
        flags = [str(source), "--frames", "3", "--until", str(START + 400)]
        with subprocess.Popen(
            [*STREAMEVAL, "view", *flags], stdout=subprocess.PIPE, text=True
        ) as view:
            try:
                address = view.stdout.readline().split("//")[1].strip()
                replayed = json.loads(command(capsys, "replay", *flags, "--json")[1])
                assert ask(address, "/status")[1]["models"] == replayed["models"]
                assert len(ask(address, "/verdicts")[1]["verdicts"]) == 2
                words = ask(address, f"/close-up?asset=p&model=m&at={START + 100}")[1]["words"]
                assert words[-1] == "The score peaked at 0.47, under 0.5."
                assert ask(address, "/records", "{}")[0] == 405
            finally:
                view.terminate()
    assert contents() == before
    status, _, errors = command(capsys, "view", trace, "--listen", "*:0")
    assert (status, "loopback only" in errors) == (2, True)
