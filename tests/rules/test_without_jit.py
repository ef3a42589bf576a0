"""The kernels give the same figures as plain Python, where an index out of bounds is an error."""

import os
import subprocess
import sys

from tests.support import ROOT


def python(*arguments):
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "STREAMEVAL_EXAMPLES": "0.1"}
    result = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_same_checks_pass_with_the_jit_off():
    assert python("-c", "from streameval.core import jit; print(jit.mode())") == "python\n"
    names = ("cases", "against_naive", "long_histories")
    files = [f"tests/rules/test_{name}.py" for name in names]
    python("-m", "pytest", "-q", "-p", "no:cacheprovider", "-W", "error::RuntimeWarning", *files)
