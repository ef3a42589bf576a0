"""The peak memory of `replay` for 10 M and for 100 M frames. BENCH_ROWS changes the larger."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Figure
from bench.traces import ROWS_PER_CYCLE, Fleet
from bench.usage import json_and_peak

ROWS = int(os.environ.get("BENCH_ROWS", 100_000_000))
CASES = {
    "Parquet in order": ("frames.parquet", False),
    "CSV in order": ("frames.csv", False),
    "Parquet shuffled": ("frames.parquet", True),
}


def peak_megabytes(fleet: Fleet, name: str, shuffled: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        frames = fleet.write(Path(folder, name), shuffled)
        faults = fleet.write_faults(Path(folder, "faults.csv"))
        summary, peak = json_and_peak("replay", frames, "--faults", faults)
    fleet.check(summary)
    return peak / 1e6


def run() -> Iterator[Figure]:
    peak_megabytes(Fleet(ROWS_PER_CYCLE), "frames.parquet", True)  # fills the kernel cache
    for case, arguments in CASES.items():
        peaks = []
        for rows in (ROWS // 10, ROWS):
            peaks.append(peak_megabytes(Fleet(rows), *arguments))
            yield Figure(
                f"peak RSS of replay, {rows / 1e6:g} M frames, {case}", peaks[-1], "MB", 500
            )
        yield Figure(f"growth with ten times the frames, {case}", peaks[1] / peaks[0], "x", 1.2)
