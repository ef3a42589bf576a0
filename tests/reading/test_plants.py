"""Habits of historians, shift logs and notebooks that would change the figures unnoticed."""

import numpy as np
import pandas as pd
import pytest

from streameval.errors import StreamevalError
from streameval.settings import Settings
from streameval.traces.inputs import Inputs, find_sources
from tests.reading.helpers import at, faults, read_sources, traces, write

TIMES = pd.date_range("2026-03-14 08:00", periods=2, freq="100ms")
NS = [at("2026-03-14 08:00"), at("2026-03-14 08:00:00.100")]


@pytest.mark.parametrize(
    ("head", "hour", "said"),
    [
        ("# Time zone: UTC +01:00\nt", 7, "read in UTC+01:00"),
        ("Timezone,UTC − 5\nt", 13, "read in UTC-05:00"),
        ("Timestamp (UTC+08:00)", 0, "read in UTC+08:00"),
        ("Time [Europe/Berlin]", 6, "read in Europe/Berlin"),
        ("Time (CET)", 7, "read in CET, as the file says: UTC+01:00 all year"),
        ("timestamp_cest", 6, "read in CEST"),
        ("Zeit [MESZ]", 6, "read in MESZ"),
        ("Time (EST)", 13, "read in EST"),
        ("Time (est)", 8, "without a zone are read as UTC"),
        ("Time (CET/CEST)", 6, "read in Europe/Berlin"),
        ("Time (+08:00)", 0, "read in UTC+08:00"),
        ("Time (CST)", 8, "though the file says 'CST'"),
        ("时间（北京时间）", 8, "though the file says '北京时间'"),
        ("# Time zone: GMT Standard Time\nt", 8, "though the file says 'GMT Standard Time'"),
    ],
)
def test_a_zone_that_the_file_states(tmp_path, head, hour, said):
    result = traces(write(tmp_path, f"{head},score\n2026-07-14 08:00,1\n"))
    assert result.times == [at(f"2026-07-14 {hour:02}:00")]
    assert said in result.said


@pytest.mark.parametrize(
    ("header", "end"),
    [("Cost (EST),Start (CET),End", "09:40"), ("x,Start (CET),End (EET)", "10:40")],
)
def test_the_zone_of_a_column_is_its_own_or_that_of_another_time(tmp_path, header, end):
    path = write(tmp_path, f"{header}\n1,2026-03-14 09:30,2026-03-14 {end}\n")
    assert faults(path).spans[0][2:] == (at("2026-03-14 08:30"), at("2026-03-14 08:40"))
    told = faults(path, timezone="UTC")
    assert told.spans[0][2] == at("2026-03-14 09:30")
    assert "though the file says UTC+01:00" in told.said


def test_a_repeated_hour_that_was_sorted_by_local_time(tmp_path):
    clocks = ("01:50", "02:00", "02:00", "02:30", "02:30", "03:00")
    path = write(tmp_path, "t,score\n" + "".join(f"2026-10-25 {clock},1\n" for clock in clocks))
    assert "sorted by local time?): 2" in traces(path, timezone="Europe/Berlin").said


@pytest.mark.parametrize(
    ("text", "t"),
    [
        ("Mar 14 2026 08:05:00:123PM", at("2026-03-14 20:05:00.123")),
        ("1 days 00:00:01.500000", 86_401_500_000_000),
    ],
)
def test_times_of_sql_server_and_pandas(tmp_path, text, t):
    assert traces(write(tmp_path, f"t,score\n{text},1\n")).times == [t]


@pytest.mark.parametrize("date", ["Date", "Start date"])
def test_a_shift_log_has_one_date_for_both_times(tmp_path, date):
    rows = "2026-03-14,10:00,11:00\n2026-03-14,23:30,00:15\n2026-03-16,00:00,\n"
    result = faults(write(tmp_path, f"{date},Start time,End time\n{rows}"))
    ends = [at("2026-03-14 11:00"), at("2026-03-15 00:15"), "open"]
    assert [span[3] for span in result.spans] == ends
    assert "next day: 1" in result.said


@pytest.mark.parametrize(
    "end", ["0", "1970-01-01", "1900-01-01 00:00:00", "30.12.1899", "0001-01-01T00:00", "infinity"]
)
def test_day_zero_of_a_database_is_no_end(tmp_path, end):
    path = write(tmp_path, f"start,end\n1773475500,{end}\n")
    assert faults(path, timezone="Asia/Shanghai").spans[0][3] == "open"


@pytest.mark.parametrize("header", ["Duration (hrs.)", "Duration in hours", "Dauer [Std]"])
def test_the_unit_of_a_duration(tmp_path, header):
    assert faults(write(tmp_path, f"start,{header}\n0,1.5\n")).spans[0][3] == 5400 * 10**9


def test_cells_that_are_no_names(tmp_path):
    path = write(tmp_path, "asset,start,class\n7,1,NULL\n7.0,2,none\n#N/A,3,bearing\n")
    result = faults(path, skip_bad_rows=True)
    assert [span[:2] for span in result.spans] == [("7", "any"), ("7.0", "none")]
    assert "'#N/A' is a spreadsheet's error" in result.said
    assert "asset names nearly match" in result.said


@pytest.mark.parametrize(("name", "is_read"), [("is_anomaly", False), ("label", True)])
def test_a_verdict_column_does_not_join_the_faults_given(tmp_path, name, is_read):
    frames = str(write(tmp_path, f"t,score,{name}\n1,0.9,1\n"))
    truth = str(write(tmp_path, "start\n5\n", "faults.csv"))
    result = read_sources(find_sources(Inputs((frames,), (truth,)), Settings()))
    assert result.frames[0][4:] == (True,) * is_read
    assert ("are faults too" if is_read else "only the faults given count") in result.said
    alone = traces(frames)
    assert alone.frames[0][4:] == (True,)
    assert ("the model's own verdict" in alone.said) != is_read


def test_the_true_class_of_each_row_does_not_split_its_stream(tmp_path):
    path = write(tmp_path, "t,score,label,fault_type\n1,0,0,normal\n2,1,1,bearing\n3,0,,normal\n")
    with pytest.raises(StreamevalError, match="--column class="):
        traces(path)
    result = traces(path, columns={"class": ""})
    assert [frame[4] for frame in result.frames] == [False, True, False]
    assert "no label, read as healthy: 1" in result.said


def test_a_32_bit_score_reaches_the_threshold_that_it_prints_as(tmp_path):
    scores = np.float32([0.7, np.nextafter(np.float32(0.7), 0), 1e-9])
    pd.DataFrame({"t": [1, 2, 3], "score": scores}).to_parquet(tmp_path / "a.parquet")
    assert traces(tmp_path).scores == [0.7, *scores[1:].tolist()]


def test_parquet_durations_and_periods(tmp_path):
    path, lengths = tmp_path / "a.parquet", pd.to_timedelta(["85min", None])
    pd.DataFrame({"start": TIMES, "duration": lengths}).to_parquet(path)
    assert [span[3] for span in faults(path).spans] == [at("2026-03-14 09:25"), "open"]
    pd.DataFrame({"t": TIMES.to_period("h"), "score": 1}).to_parquet(path)
    with pytest.raises(StreamevalError, match="pandas periods"):
        traces(path)


@pytest.mark.parametrize(("column", "told"), [("machine", {}), ("wtg", {"asset": "wtg"})])
def test_partitions_under_any_name_for_the_asset(tmp_path, column, told):
    frame = pd.DataFrame({column: ["a", "b"], "t": 1, "score": 1})
    frame.to_parquet(tmp_path / "scores", partition_cols=[column])
    assert [frame[0] for frame in traces(tmp_path, columns=told).frames] == ["a", "b"]


@pytest.mark.filterwarnings("ignore:.*'epoch' date format")
@pytest.mark.parametrize("dates", ["epoch", "iso"])
@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_json_with_an_index_of_times(tmp_path, orient, dates):
    frame = pd.DataFrame({"asset": "p", "score": [0.5, 1]}, index=TIMES)
    path = write(tmp_path, frame.to_json(orient=orient, date_format=dates))
    assert traces(path).frames == [("p", "default", NS[0], 0.5), ("p", "default", NS[1], 1)]


@pytest.mark.parametrize("rows", [1, 30_000])
def test_joined_exports_whose_columns_differ_in_order(tmp_path, rows):
    path = write(tmp_path, "t,score,x\n" + "1,0.5,0.1\n" * rows + "x,t,score\n0.1,2,0.5\n")
    with pytest.raises(StreamevalError, match=f"line {rows + 2} has the header again"):
        traces(path, skip_bad_rows=True)


def test_a_separator_of_thousands_is_pointed_out(tmp_path):
    result = traces(write(tmp_path, "t;score\n1;0,5\n2;1.234\n"))
    assert result.scores == [0.5, 1234]
    assert "1.234 are read as 1234" in result.said


def test_a_stream_that_begins_in_the_repeated_hour_below_another(tmp_path):
    clocks = ("02:00", "02:30", "02:00", "02:30", "03:00", "23:30")
    rows = "".join(f"{asset},2026-10-25 {clock},1\n" for asset in "ab" for clock in clocks)
    times = traces(write(tmp_path, f"asset,t,score\n{rows}"), timezone="Europe/Berlin").times
    utc = ("00:00", "00:30", "01:00", "01:30", "02:00", "22:30")
    assert times == [at(f"2026-10-25 {clock}") for clock in utc] * 2
