"""The manual's commands and examples run. docs/contributing.md says how blocks are marked."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from streameval import setting_keys
from streameval.cli import build_app
from streameval.core.results.notices import CODES
from streameval.settings import Settings
from tests.support import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\n+)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


@each_page
def test_examples_run(page, tmp_path):
    shutil.copytree(DOCS / "examples", tmp_path, dirs_exist_ok=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    programs = {"sh": ["bash", "-eo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
    for name, language, text in blocks(page):
        if language == "toml":
            Settings(tomllib.loads(text))
        if name:
            (tmp_path / name).write_text(text, encoding="utf-8")
        elif language in programs:
            result = subprocess.run(
                [*programs[language], text],
                cwd=tmp_path,
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
                timeout=200,
                check=False,
            )
            assert result.returncode == 0, f"{text}\n{result.stdout}\n{result.stderr}"


@each_page
def test_commands_that_cannot_run_here_still_parse(page):
    shown = "".join(text for _, language, text in blocks(page) if language == "console")
    for line in re.findall(r"^\$ (?:\S*/)?streameval (.*)", shown.replace("\\\n", " "), re.M):
        words = shlex.split(re.split(r" [|>&]", line)[0], comments=True)
        build_app().parse_args(words, exit_on_error=False, print_error=False)  # or it raises


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w\- ]", "", h.lower()).replace(" ", "-") for h in headings
            ]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_every_setting_and_warning_is_described():
    tables = ("Confirm", "Match", "Cost", "Gates", "Model", "Live")
    keys = [key for name in tables for key in getattr(setting_keys, name).__struct_fields__]
    for page, names in (("settings.md", keys), ("rules.md", CODES)):
        text = (DOCS / page).read_text("utf-8")
        assert [name for name in names if f"`{name}`" not in text] == []
