"""What a checkpoint keeps of a stream: all that its records and intervals do not give again."""

from typing import Any

import numpy as np

from streameval.core import matching as m
from streameval.core.array_bytes import table_from, to_bytes
from streameval.core.assets.stream import ONE_BLOCK, Stream, carry
from streameval.core.assets.targets import carried_rows, fault_keys
from streameval.records import Ints
from streameval.times import NEVER


def dump_stream(stream: Stream) -> dict[str, Any]:
    stored = {
        "frozen_before": stream.frozen_before,
        "buckets": to_bytes(stream.frozen()),
        "counted_from": stream.counted_from,
        "folded_alarms": stream.folded_alarms,
        "published_alarms": stream.published_alarms,
        "published_cutoff": int(stream.state[m.PUBLISHED_CUTOFF]),
        "published_false": int(stream.state[m.PUBLISHED_FALSE]),
        "evidence": to_bytes(stream.evidence),
        "naming": to_bytes(stream.naming),
    }
    names, named = stream.context.classes.names, stream.targets.all_faults[: len(stream.naming)]
    for prefix, rows in (("", stream.targets.faults), ("named_", named)):
        stored[f"{prefix}classes"] = [names[number] for number in rows[:, m.CLASS].tolist()]
        stored[f"{prefix}onsets"] = to_bytes(rows[:, m.ONSET])
    return stored


def load_stream(stream: Stream, stored: dict[str, Any]) -> None:
    """Into a new stream that has its targets."""

    def by_fault(prefix: str, name: str, faults: Ints, absent: Ints) -> Ints:
        classes = map(stream.context.classes.number, stored[f"{prefix}classes"])
        keys = zip(classes, table_from(stored[f"{prefix}onsets"], 1).ravel().tolist(), strict=True)
        rows = table_from(stored[name], absent.shape[1])
        return carry(rows, carried_rows(keys, fault_keys(faults)), absent)

    stored = stored if "buckets" in stored else _from_format_1(stored)
    if stored["frozen_before"] > NEVER:
        frozen = table_from(stored["buckets"], m.SUMS + 2)
        starts = np.append(frozen[:, m.BLOCK_START], stored["frozen_before"])
        if starts[0] != NEVER or (starts[1:] <= starts[:-1]).any():
            raise ValueError("its frozen totals are out of order")  # the kernels rely on it
        stream.set_frozen(stored["frozen_before"], frozen)
    stream.counted_from, stream.folded_alarms = stored["counted_from"], stored["folded_alarms"]
    stream.published_alarms = stored["published_alarms"]
    stream.state[m.PUBLISHED_CUTOFF] = stored["published_cutoff"]
    stream.state[m.PUBLISHED_FALSE] = stored["published_false"]
    stream.evidence = by_fault("", "evidence", stream.targets.faults, m.NO_EVIDENCE)
    stream.evidence[:, m.KNOWN] = 0
    stream.evidence[:, m.PUBLISHED] %= 3  # the kernel uses it as an index
    named = stream.targets.all_faults[: len(stream.naming)]
    stream.naming = by_fault("named_", "naming", named, m.NO_NAMING)


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """It has one frozen total, of the first sums alone, and no naming."""
    total, evidence = ONE_BLOCK.copy(), table_from(stored["evidence"], m.SEEN)
    total[0, : m.FREE_FALSE] = stored["frozen"] or 0
    return stored | {
        "buckets": to_bytes(total),
        "counted_from": stored["frozen_before"],
        "evidence": to_bytes(np.column_stack((evidence, np.ones(len(evidence), np.int64)))),
        "naming": b"",
        "named_classes": [],
        "named_onsets": b"",
    }
