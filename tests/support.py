"""What tests in every folder share."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from streameval.cli import main

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
PUBLIC_DATA = Path(os.environ.get("STREAMEVAL_DATA", ROOT.parent / "shared" / "data"))
RULE_CASES = sorted((CASES / "rules").iterdir())
STREAMEVAL = [sys.executable, "-m", "streameval"]


def run(*arguments, **options):
    """Run the real command. No input may ever give a traceback."""
    options = {"capture_output": True, "text": True, "timeout": 200} | options
    result = subprocess.run([*STREAMEVAL, *map(str, arguments)], check=False, **options)
    assert "Traceback" not in str(result.stderr), result.stderr
    return result


def command(capsys, *arguments):
    """The exit status, standard output and standard error of a command run in this process."""
    capsys.readouterr()
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code or 0, *capsys.readouterr()


def program(name):
    """The path of a program that the test needs. Without it: skip, or in CI fail."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    if path is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"this test needs {name}; install it with your system's package manager")
    return path


def public_data(name):
    """A public data set, which the project does not ship. Without it the test skips."""
    folder = PUBLIC_DATA / name
    if not folder.exists():
        pytest.skip(f"this test needs the {name} data; set STREAMEVAL_DATA to its parent folder")
    return folder


def assert_holds(actual, expected, path="summary"):
    """Every value of `expected` is in `actual`, to 1e-6."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path} has no {key}"
            assert_holds(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, int | float) and not isinstance(expected, bool):
        assert actual == pytest.approx(expected, abs=1e-6, rel=1e-12), path
    else:
        assert actual == expected, path
