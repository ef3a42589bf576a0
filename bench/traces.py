"""Simulated traces of any size, written in flat memory, whose right answer is known."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from bench.harness import check

ASSETS, MODELS = 50, ("cnn", "rms")
STREAMS = ASSETS * len(MODELS)
START_MS, PERIOD_MS = 1_760_000_000_000, 100
CYCLE = 10_000  # frames of a stream; each cycle has one fault and one false alarm
ROWS_PER_CYCLE = CYCLE * STREAMS


@dataclass(frozen=True)
class Fleet:
    """100 interleaved 10 Hz streams with jittered times. The rms model misses every other fault."""

    rows: int

    @property
    def cycles(self) -> int:
        return self.rows // ROWS_PER_CYCLE

    def write(self, path: Path, shuffled: bool = False) -> Path:
        """Parquet or CSV, by the name. `shuffled` mixes the cycles, and the rows in each."""
        tables = self._tables(shuffled)
        first = next(tables)
        kind = pq.ParquetWriter if path.suffix == ".parquet" else pyarrow.csv.CSVWriter
        with kind(path, first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)
        return path

    def write_faults(self, path: Path) -> Path:
        lines = ["asset,t,end"]
        for cycle in range(self.cycles):
            onset = (START_MS + (cycle * CYCLE + 2000) * PERIOD_MS) // 1000
            lines += [f"pump-{asset:02},{onset},{onset + 30}" for asset in range(ASSETS)]
        path.write_text("\n".join(lines) + "\n")
        return path

    def check(self, summary: dict) -> None:
        check("frames", summary["input"]["frames"], self.rows)
        for model, found in (("cnn", self.cycles), ("rms", (self.cycles + 1) // 2)):
            events = summary["models"][model]["events"]
            right = [ASSETS * n for n in (found, self.cycles - found, self.cycles)]
            check(f"{model}: TP, FN, FP", [events[key] for key in ("tp", "fn", "fp")], right)

    def _tables(self, shuffled: bool) -> Iterator[pa.Table]:
        random = np.random.default_rng(7)
        assets = pa.array([f"pump-{asset:02}" for asset in range(ASSETS)])
        for cycle in random.permutation(self.cycles) if shuffled else range(self.cycles):
            rows = random.permutation(ROWS_PER_CYCLE) if shuffled else np.arange(ROWS_PER_CYCLE)
            frame, stream = np.divmod(rows, STREAMS)
            asset, model = np.divmod(stream, len(MODELS))
            ms = START_MS + (cycle * CYCLE + frame) * PERIOD_MS + random.integers(0, 20, len(rows))
            detects = (frame >= 2020) & (frame < 2290) & ((model == 0) | (cycle % 2 == 0))
            over = detects | ((frame >= 7000) & (frame < 7020))
            yield pa.table(
                {
                    "asset": assets.take(asset),
                    "model": pa.array(MODELS).take(model),
                    "t": pa.array(ms, pa.timestamp("ms", "UTC")),
                    "score": np.round(0.4 * random.random(len(rows)) + 0.6 * over, 4),
                }
            )
