"""Whether the label columns of two files say the same of an asset."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from streameval.records import FrameBatch, Ints
from streameval.times import format_time

_MOST_RUNS = 1_000_000  # only rows in no order make more runs than this, and those tell little


@dataclass
class LabelAgreement:
    # By asset and class, then by file: rows of (first time, last time, label) for runs of rows.
    runs: dict[tuple[str, str], dict[str, list[Ints]]] = field(default_factory=dict)
    size: int = 0

    def add(self, file: str, batch: FrameBatch) -> None:
        if batch.label is None or not len(batch.t) or self.size > _MOST_RUNS:
            return
        index, t, label = batch.row_index(), batch.t, batch.label
        if len(batch.streams) > 1 or (t[1:] < t[:-1]).any():
            order = np.lexsort((t, index))
            index, t, label = index[order], t[order], label[order]
        steps = np.diff(t)
        is_gap = steps > 5 * steps[steps > 0].min(initial=2**60)
        starts = np.flatnonzero(
            np.r_[True, is_gap | (label[1:] != label[:-1]) | (np.diff(index) > 0)]
        )
        runs = np.c_[t[starts], t[np.r_[starts[1:], len(t)] - 1], label[starts]]
        self.size += len(runs)
        numbers, firsts = np.unique(index[starts], return_index=True)
        for number, own in zip(numbers.tolist(), np.split(runs, firsts[1:]), strict=True):
            asset, _, cls = batch.streams[number]
            self.runs.setdefault((asset, cls), {}).setdefault(file, []).append(own)

    def merge(self, other: "LabelAgreement") -> None:
        for key, files in other.runs.items():
            for file, runs in files.items():
                self.runs.setdefault(key, {}).setdefault(file, []).extend(runs)

    def warnings(self) -> Iterator[str]:
        found = [(key[0], *at) for key, f in sorted(self.runs.items()) if (at := _disagreement(f))]
        for asset, true, false, t in found[:1]:
            more = f", and so for {len(found) - 1:,} more assets or classes" * (len(found) > 1)
            yield (
                f"{true} labels {format_time(t)} on {asset!r} as a fault, and {false} as healthy"
                f"{more}. Every model is judged against the faults of both; to use one truth, "
                "give it with --faults, and say --column label="
            )


def _disagreement(files: dict[str, list[Ints]]) -> tuple[str, str, int] | None:
    """The file that says true, the one that says false, and the time."""
    if len(files) < 2:
        return None
    runs = {file: np.concatenate(parts).tolist() for file, parts in files.items()}
    rows = [(run[0], run[1], run[2], file) for file in runs for run in runs[file]]
    reaches: tuple[dict[str, int], dict[str, int]] = ({}, {})  # by label: each file's runs so far
    for first, last, label, file in sorted(rows):
        for other, end in list(reaches[not label].items()):
            if end < first:
                del reaches[not label][other]
            elif other != file:
                return (file, other, first) if label else (other, file, first)
        reaches[label][file] = max(last, reaches[label].get(file, last))
    return None
