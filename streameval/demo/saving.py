"""`demo --save`: the simulated trace, and the files that the other commands need beside it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from streameval.demo.fleet import SETTINGS
from streameval.errors import StreamevalError

SCORING = """\
# For `streameval rank` on the simulated pump fleet of `streameval demo`.
scoring:
  aggregation:
    levels: [task, suite]
    weights: {scheme: uniform}
    metrics:
      include: [events.recall, events.precision]
      directions: {events.recall: max, events.precision: max}
      combine: weighted_mean
  normalization:
    scheme: fixed-anchor
    params:
      fixed_anchor:
        anchors: [target]
        anchor_scores:
          target: {events.recall: 0.9, events.precision: 0.9}
  ranking:
    objective: score_norm
    tie_break: [events.recall, model_id]
  stability:
    gating:
      require_ci: true
      min_runs: 3
      significance: {method: bootstrap, B: 10000, alpha: 0.05, correction: Holm-Bonferroni}
metrology: {units: SI, check_dim: true}
"""
_FILES = {"settings.toml": SETTINGS, "scoring.yaml": SCORING}


@contextlib.contextmanager
def open_trace(folder: Path) -> Iterator[TextIO]:
    """Write the small files and open the trace. Only an earlier demo's files are replaced."""
    trace = folder / "trace.jsonl"
    there = [name for name in _FILES if (folder / name).exists()]
    foreign = [name for name in there if (folder / name).read_bytes() != _FILES[name].encode()]
    if foreign or (trace.exists() and not there):
        name = foreign[0] if foreign else trace.name
        raise StreamevalError(f"--save would overwrite {folder / name}; name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in _FILES.items():
        (folder / name).write_bytes(text.encode())
    unfinished = folder / ".trace.jsonl.tmp"  # cut short, it would lack its late labels
    try:
        with unfinished.open("w", encoding="utf-8") as file:
            yield file
        unfinished.replace(trace)
    finally:
        unfinished.unlink(missing_ok=True)
