"""The end of a span is found, or its lack is said."""

import re

import pytest

from streameval.errors import StreamevalError
from tests.reading.helpers import at, faults, traces, write

START, END = "2026-03-14 08:30", "2026-03-14 08:40"
SPAN = (at(START), at(END))


@pytest.mark.parametrize("given", ["faults", "exclusions"])
@pytest.mark.parametrize(
    "text",
    [
        *(
            f"{header}\n{START},{END}"
            for header in (
                *("failure_start,failure_end", "Failure Start Time,Failure End Time"),
                *("Start,Completed", "onset,offset", "故障时间,修复时间", "报警时间,消除时间"),
                *("Outage start,Outage end", "Störungsbeginn,Störungsende", "Von,Bis"),
                *("停机开始时间,停机结束时间", "start,restored_at_utc"),
            )
        ),
        f"start,downtime_min\n{START},10",
        f"start,Downtime\n{START},00:10:00",
        "onset,offset\n1773477000,1773477600",
        "Start,Completed\n14.03.2026 08:30,14.03.2026 08:40",
        "Date,Start,Restored\n2026-03-14,08:30,08:40",
        "Trip start date,Trip start time,Trip end date,Trip end time\n"
        "2026-03-14,08:30,2026-03-14,08:40",
        f"start,Completed,Restored\n{START},2026-03-20 10:00,{END}",
        f"start,Completed,Duration (min)\n{START},2026-03-20 10:00,10",
        f"start,end,Restored,downtime_min\n{START},{END},2026-03-20 10:00,99",
        f'[{{"failure_start":"{START}","failure_end":"{END}"}}]',
    ],
)
def test_ends_by_other_names(tmp_path, text, given):
    result = traces(write(tmp_path, f"{text}\n"), given=given)
    assert [(span.t, span.end) for span in result.others] == [SPAN]
    assert "onset alone" not in result.said


def test_such_an_end_may_be_open(tmp_path):
    rows = f"Start,Completed,Type\n{START},,Fault\n"
    assert faults(write(tmp_path, rows)).spans[0][3] == "open"
    spans = faults(write(tmp_path, f"{rows}{START},open,Fault\n{START},{END},Fault\n")).spans
    assert [span[3] for span in spans] == ["open", "open", at(END)]


@pytest.mark.parametrize(
    ("name", "cell", "mend"),
    [
        ("Completed", "yes", "--column end=NAME"),
        ("修复时间", "2.5", "--column end=NAME"),
        ("offset", "17", "--column end=NAME"),
        ("Installed", "2026-03-14 08:00", "--column end=NAME"),
        ("Back up", END, "--column 'end=Back up'"),
        ("Downtime", "10", "--column duration=Downtime"),
    ],
)
def test_onsets_alone_are_said_and_refused_as_exclusions(tmp_path, name, cell, mend):
    path = write(tmp_path, f"start,{name}\n{START},{cell}\n")
    for given in ("faults", "alarms"):
        result = traces(path, given=given)
        assert [(span.end, span.open) for span in result.others] == [(None, False)]
        assert f"is an onset alone; if they have ends, say {mend} (" in result.said
        assert "onset alone" not in traces(path, given=given, columns={"end": ""}).said
    with pytest.raises(StreamevalError, match=re.escape(f"an instant; say {mend}")):
        traces(path, given="exclusions", skip_bad_rows=True)


def test_the_mend_for_a_time_of_day_names_its_date(tmp_path):
    path = write(tmp_path, "Date,Start,Up\n2026-03-14,08:30,08:40\n")
    assert "--column end=Date+Up" in faults(path).said
    assert faults(path, columns={"end": "Date+Up"}).spans[0][2:] == SPAN


def test_no_end_for_one_file_does_not_silently_drop_that_of_another(tmp_path):
    path = write(tmp_path, f"start,Finish\n{START},{END}\n")
    assert "add --column end=Finish" in faults(path, columns={"end": ""}).said
    assert faults(path, columns={"end": ("", "Finish")}).spans[0][2:] == SPAN


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("start,open\n5,true", ""),
        ("start", ""),
        ("id,retracted\n7,true", ""),
        ('{"type":"exclude","t":5}', "exclude only an instant: 1"),
    ],
)
def test_exclusions_that_need_no_end_column(tmp_path, text, said):
    notes = traces(write(tmp_path, f"{text}\n"), given="exclusions").said
    assert said in notes
    assert ("only an instant" in notes) == bool(said)


def test_json_rows_that_lack_the_key_of_their_end(tmp_path):
    assert "alone: 1" in faults(write(tmp_path, '[{"start":1,"end":2},{"start":5}]')).said
    assert not faults(write(tmp_path, '{"type":"fault","t":5}\n')).said
