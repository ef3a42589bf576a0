"""Numbers in rows other than frames: thresholds, durations, confidences and emitted times."""

import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streameval.errors import StreamevalError
from tests.reading.helpers import TRUTH, faults, judged, traces, write
from tests.replay.commands import replay

POINT = {"type": "operating_point", "t": 5, "frames": 3}


@pytest.mark.parametrize("word", ["NaN", "n/a", "#N/A"])
@pytest.mark.parametrize("key", ["threshold", "clear_threshold", "clear_frames"])
def test_a_word_for_no_number_in_an_operating_point_is_warned_of(tmp_path, key, word):
    rows = f"operating_point,5,3,{word}\noperating_point,6,3,\nheartbeat,7,,{word}\n"
    result = traces(write(tmp_path, f"type,t,frames,{key}\n{rows}"))
    assert getattr(result.others[0], key) is None
    (warning,) = result.notes.warnings()
    assert f"operating points whose {key!r} is {word!r}" in warning
    assert warning.endswith(": 1")


@pytest.mark.parametrize("value", [float("nan"), "n/a"])
@pytest.mark.parametrize("other", [{"threshold": 0.5}, {"threshold": None}, {}])
def test_in_json_such_a_point_is_refused_as_on_the_wire(tmp_path, value, other):
    lines = (json.dumps(POINT | row) for row in (other, {"t": 6, "threshold": value}))
    with pytest.raises(StreamevalError, match=r"line 2: threshold = .* is not a finite number"):
        traces(write(tmp_path, "\n".join(lines), "points.jsonl"))


def test_a_number_that_is_no_text_has_no_decimal_mark(tmp_path):
    path = write(tmp_path, json.dumps(POINT | {"threshold": 1.234}), "points.jsonl")
    assert traces(path, decimal=",").others[0].threshold == 1.234
    path = write(tmp_path, json.dumps({"start": 0, "duration": 1.234}), "faults.jsonl")
    assert faults(path, decimal=",").others[0].end == 1_234_000_000
    pq.write_table(
        pa.table({"t": [1], "score": [Decimal("1.234")]}), path := tmp_path / "a.parquet"
    )
    assert traces(path, decimal=",").scores == [1.234]


@pytest.mark.parametrize("cell", ["low", "n/a", ""])
def test_an_alarm_that_cannot_be_held_to_the_threshold_is_warned_of(put, cell):
    alarms = put("a.csv", f"start,end,confidence\n10,15,0.9\n26,27,{cell}\n")
    counts, warnings = judged(
        "--alarms", alarms, "--faults", put("f.csv", TRUTH), "--threshold", 0.5
    )
    assert counts == (2, 0, 0)
    assert "alarms whose 'confidence' is no number, counted whatever the threshold: 1" in warnings


def test_of_two_alarms_with_one_start_the_one_emitted_at_zero_is_first(put):
    alarms = put("a.csv", "start,end,emitted\n0,9,0\n0,8,5\n")
    summary = replay("--alarms", alarms, "--faults", put("f.csv", "start,end\n0,9\n"))
    assert summary["models"]["default"]["delay"]["max"] == 0


@pytest.mark.parametrize(
    ("cell", "cls"), [("", None), ("NaN", None), ("-", None), ("any", "any"), ("seal", "seal")]
)
def test_an_operating_point_that_names_no_class_is_of_every_class(tmp_path, cell, cls):
    result = traces(write(tmp_path, f"type,t,class,frames\noperating_point,5,{cell},3\n"))
    assert result.others[0].cls == cls
