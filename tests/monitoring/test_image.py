"""The Dockerfile's own steps, run in a scratch folder that stands for the image's root."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.monitoring.support import DEPLOY, frames
from tests.sidecar.process import serve
from tests.support import ROOT

pytestmark = [
    pytest.mark.skipif(
        not os.environ.get("STREAMEVAL_TEST_IMAGE"),
        reason="downloads packages and needs root; set STREAMEVAL_TEST_IMAGE=1",
    ),
    pytest.mark.timeout(900),
]
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"  # a Python that every user may run


def copy_from_context(sources, target):
    allowed = (ROOT / ".dockerignore").read_text().split()
    for source in sources:
        assert f"!{source}" in allowed
        if (ROOT / source).is_dir():
            shutil.copytree(ROOT / source, target, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            Path(target).mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / source, target)


def build(root):
    """The last stage's environment, and its other instructions."""
    pip_settings = {
        k: v for k, v in os.environ.items() if re.match("PIP_|HOME|SSL_|.*_(?i:proxy)", k)
    }
    text = re.sub(r"/(src|opt/streameval|var/lib|tmp/kernels)\b", rf"{root}/\1", DOCKERFILE)
    others = {}
    for instruction, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
        if instruction == "FROM":
            shutil.rmtree(root / "src", ignore_errors=True)
            environment = {"PATH": SYSTEM_PATH}
        elif instruction in ("ARG", "ENV"):
            pairs = rest.replace("$PATH", environment["PATH"]).split()
            environment |= dict(pair.split("=") for pair in pairs)
        elif instruction == "RUN":
            subprocess.run(rest, shell=True, check=True, cwd=root, env=pip_settings | environment)
        elif instruction == "COPY" and not rest.startswith("--from"):
            copy_from_context(rest.split()[:-1], rest.split()[-1])
        else:
            others[instruction] = rest
    return environment, others


def test_the_steps_give_a_sidecar_that_needs_neither_root_nor_a_compiler():
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        root.chmod(0o755)
        (root / "tmp").mkdir()
        (root / "tmp").chmod(0o1777)
        environment, image = build(root)
        user, group = map(int, image["USER"].split(":"))
        options = {"user": user, "group": group, "extra_groups": [], "cwd": root}
        options |= {"command": json.loads(image["ENTRYPOINT"]), "env": environment}
        with serve("--state", image["VOLUME"], **options) as sidecar:
            sidecar.send(frames("a", [0.1, 0.9, 0.1], start=1000))
            assert sidecar.wait_frames(3)["models"]["m"]["events"]["fp"] == 1
            assert sidecar.metric("streameval_build_info", kernels="compiled") == 1
            assert sidecar.get("/")[0] == sidecar.get("/page/status.js")[0] == 200
            check = image["HEALTHCHECK"].partition(" CMD ")[2]
            port = sidecar.url.rpartition(":")[2]
            subprocess.run(json.loads(check.replace("9464", port)), env=environment, check=True)
        built, used = (
            sorted(path.name for path in (root / folder).rglob("*.nbc"))
            for folder in ("opt/streameval/kernels", "tmp/kernels")
        )
        assert built
        assert used == built, "a kernel was compiled at run time"
        assert not [p for p in (root / "opt").rglob("*") if p.lstat().st_uid == user]


def test_every_dependency_has_a_wheel_for_arm64(tmp_path):
    extras = re.search("^ARG EXTRAS=(.*)", DOCKERFILE, re.MULTILINE)[1]
    copy_from_context(["pyproject.toml", "README.md"], tmp_path)
    copy_from_context(["streameval"], tmp_path / "streameval")
    platforms = [
        f"--platform=manylinux{tag}_aarch64" for tag in ("2014", "_2_17", "_2_26", "_2_27", "_2_28")
    ]
    command = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--dry-run",
        "--only-binary=:all:",
        *platforms,
    ]
    command += ["--python-version=3.11", "--target", tmp_path / "target", "--report=-", "--quiet"]
    command += ["-c", ROOT / "constraints.txt", f"{tmp_path}[{extras}]"]
    found = json.loads(subprocess.check_output(command))["install"]
    wheels = {each["metadata"]["name"].lower(): each["download_info"]["url"] for each in found}
    assert all("aarch64" in wheels[name] for name in ("numba", "numpy", "pyzmq", "msgspec"))
