"""Ten minutes, however they are written."""

import pandas as pd
import pytest

from streameval.cli.trace_options import TraceOptions
from streameval.errors import StreamevalError
from tests.reading.helpers import at, faults, write

START, END = "2026-03-14 08:30", at("2026-03-14 08:40")
TABLE = pd.DataFrame({"start": pd.to_datetime([START]), "duration": pd.to_timedelta(["10min"])})


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("Duration (m)", "10"),
        ("duration_m", "10"),
        ("DurationInMinutes", "10"),
        ("时长分钟", "10"),
        ("Duration (weeks)", repr(10 / 10080)),
        ("duration_weeks", repr(10 / 10080)),
        ("duration_ns", "600000000000"),
        ("Duration (hh:mm)", "00:10"),
        ("Duration (mm:ss)", "10:00"),
        ("Duration (hh:mm:ss)", "00:10:00"),
        ("Duration (approx.)", "10 Minutes"),
        ("duration", "P0DT0H10M0S"),
        ("duration", "0 days 00:10:00"),
        ("duration", "10分钟"),
        ("duration\n-,[m]", "10"),
    ],
)
def test_a_unit_in_the_header_or_the_cell_wins(tmp_path, name, cell):
    path = write(tmp_path, f"start,{name}\n{START},{cell}\n")
    for result in (faults(path), faults(path, duration_unit="d")):
        assert result.spans[0][3] == END
        assert "seconds" not in result.said


@pytest.mark.parametrize(
    ("text", "unit", "why"),
    [
        ('[{"start":1773477000000,"duration":600000}]', "ms", "--duration-unit ms or"),
        ("start,duration\n1773477000000,600\n", "s", "--duration-unit ms or"),
        ("start,duration,unit\n1773477000000,600000,ms\n", "ms", "--duration-unit ms or"),
        (f"start,duration\n{START},0.006944444444444444\n", "d", "may be days"),
        (f"start,Duration (Minutos)\n{START},10\n", "min", "'Minutos' is no known unit"),
        (f"start,duration_samples\n{START},600\n", "s", "'samples' is no known unit"),
        (f"start,duration\n{START},00:10\n", "h", "hours and minutes"),
        (f"start,duration\n{START},10:00\n", "min", "hours and minutes"),
    ],
)
def test_a_doubtful_unit_is_refused_until_told(tmp_path, text, unit, why):
    path = write(tmp_path, text)
    with pytest.raises(StreamevalError, match=why):
        faults(path, skip_bad_rows=True)
    assert faults(path, duration_unit=unit).spans[0][3] == END
    assert TraceOptions(duration_unit=unit).inputs().options.duration_unit == unit


@pytest.mark.parametrize("length", ["10min", "2D"])
def test_a_timedelta_in_a_sheet_is_days(tmp_path, length):
    path, length = tmp_path / "a.xlsx", pd.Timedelta(length)
    TABLE.assign(duration=length).to_excel(path)
    with pytest.raises(StreamevalError, match="--duration-unit d"):
        faults(path)
    assert faults(path, duration_unit="d").spans[0][3] == at(START) + length.value


def test_a_bare_number_is_seconds_and_that_is_said(tmp_path):
    TABLE.assign(duration=600).to_excel(tmp_path / "a.xlsx")
    texts = (f"start,duration\n{START},600\n", "start,duration\n1773477000,600.0\n")
    paths = [write(tmp_path, text, f"{n}.csv") for n, text in enumerate(texts)]
    for result in (*map(faults, (*paths, tmp_path / "a.xlsx")), faults(paths[0], time_unit="ms")):
        assert result.spans[0][3] == END
        assert "read as seconds" in result.said


def test_a_fraction_that_would_be_years_is_seconds(tmp_path):
    TABLE.assign(duration=600.5).to_excel(tmp_path / "a.xlsx")
    assert faults(tmp_path / "a.xlsx").spans[0][3] == END + 500_000_000


@pytest.mark.parametrize("cell", ["-5", "inf", "1e300", "P1M", "3 months", "P", "soon"])
def test_what_is_no_duration(tmp_path, cell):
    with pytest.raises(StreamevalError, match="is not a duration"):
        faults(write(tmp_path, f"start,duration\n{START},{cell}\n"))
