"""A sidecar whose kernels are not compiled yet, and systems on which they never will be."""

import os
import subprocess
import sys
import threading
import time
import tomllib

import pytest
from packaging.requirements import Requirement

from streameval.client import Producer
from streameval.core import jit
from streameval.live import kernels
from tests.sidecar.rig import T0, Rig, events
from tests.support import ROOT, STREAMEVAL, command

needs_numba = pytest.mark.skipif(jit.mode() == "python", reason="needs numba")


@needs_numba
def test_records_are_stored_and_judged_before_the_kernels_are_compiled(tmp_path):
    from tests.sidecar.process import _HTTP

    flags = "--bind-acked", "tcp://127.0.0.1:*", "--listen", "127.0.0.1:0"
    process = subprocess.Popen(
        [*STREAMEVAL, "serve", *flags, "--state", tmp_path / "state"],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "empty")},
        stdout=subprocess.PIPE,
        text=True,
    )
    try:
        acked, url = (process.stdout.readline().split()[1] for _ in range(2))
        with Producer(acked) as producer:
            for second in range(100):
                producer.frame(T0 + second, 40 <= second < 50)
            producer.fault(T0 + 39, T0 + 50)
            producer.fault(time.time() + 30 * 86400)
            assert producer.flush(60)
        with pytest.raises(OSError, match="503") as refusal:
            _HTTP.open(f"{url}/readyz")
        assert b"compiling the kernels" in refusal.value.read()
        process.terminate()
        assert (process.communicate(timeout=60)[0], process.returncode) == ("", 0)
    finally:
        process.kill()
    assert (producer.delivered, producer.rejected) == (102, 1)
    assert events(Rig(tmp_path / "state").summary()) == (1, 0, 0)


@needs_numba
def test_only_the_compiling_thread_compiles_and_its_kernels_then_take_over(monkeypatch):
    import numba

    module = type(sys)("streameval.example")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec("def inner(x): return x + 1\ndef outer(x): return 2 * inner(x)", vars(module))
    module.inner = numba.njit(module.inner)
    module.outer = outer = numba.njit(module.outer)
    results = []
    compiler = threading.Thread(target=lambda: results.append(module.outer(2)))
    restore = kernels._stand_in_for_kernels(compiler)
    try:
        assert (module.outer(1), outer.signatures) == (4, [])
        compiler.start()
        compiler.join()
    finally:
        restore()
    assert (results, len(outer.signatures), module.outer) == ([6], 1, outer)


@pytest.mark.parametrize(
    ("system", "machine", "python", "versions"),
    [
        ("linux", "x86_64", "3.14", [">=0.61"]),
        ("linux", "aarch64", "3.11", [">=0.61"]),
        ("linux", "armv7l", "3.11", []),
        ("darwin", "arm64", "3.14", [">=0.61"]),
        ("darwin", "x86_64", "3.13", ["<0.63,>=0.61"]),
        ("darwin", "x86_64", "3.14", []),
        ("win32", "AMD64", "3.12", [">=0.61"]),
        ("win32", "x86", "3.12", []),
        ("freebsd14", "arm64", "3.11", []),
    ],
)
def test_numba_is_required_only_where_it_has_wheels(system, machine, python, versions):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    numba = [r for r in map(Requirement, project["dependencies"]) if r.name == "numba"]
    where = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    assert [str(r.specifier) for r in numba if r.marker.evaluate(where)] == versions


def test_the_manual_installs_every_other_dependency_on_musl():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    names = sorted({Requirement(text).name for text in project["dependencies"]} - {"numba"})
    assert f"pip install {' '.join(names)}\n" in (ROOT / "docs" / "deployment.md").read_text()


def test_a_state_folder_is_refused_where_it_cannot_be_locked(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(sys.modules, "fcntl", None)
    status, _, said = command(capsys, "serve", "--state", tmp_path)
    assert (status, "--state needs Linux or another Unix" in said) == (2, True)
