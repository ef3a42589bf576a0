"""What a command uses, and what a running sidecar does, which takes Linux's /proc."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from tests.sidecar.process import Served
from tests.support import STREAMEVAL

# A child's ru_maxrss starts at its parent's size, so a small process stands in between.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak if sys.platform == "darwin" else peak * 1024, file=sys.stderr)
"""


def json_and_peak(*arguments: object) -> tuple[Any, int]:
    """What a command prints with --json, and its highest RSS in bytes."""
    command = [sys.executable, "-c", _PEAK, *STREAMEVAL, *map(str, arguments), "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise AssertionError(result.stderr)
    return json.loads(result.stdout), int(result.stderr.split()[-1])


def take_peak(served: Served) -> int:
    """The highest RSS since the last call, in bytes."""
    status = Path(f"/proc/{served.process.pid}/status").read_text()
    Path(f"/proc/{served.process.pid}/clear_refs").write_text("5")
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


def cpu_seconds(served: Served) -> float:
    fields = Path(f"/proc/{served.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
