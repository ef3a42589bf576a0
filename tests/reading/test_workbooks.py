"""Sheets, as people keep them and as programs write them."""

import re
import zipfile
from datetime import date, datetime, time

import openpyxl
import pandas as pd
import pytest

from streameval.errors import StreamevalError
from tests.reading.helpers import at, faults, traces


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "data.xlsx")
    return folder / "data.xlsx"


def test_a_workbook_as_people_keep_it(tmp_path):
    rows = [
        [],
        [None, "Work orders"],
        [None, "Equipment", "Start date", "Start time", "End"],
        [None, 1207, date(2026, 3, 14), time(8, 5), datetime(2026, 3, 14, 9, 30)],
        [],
        [None, "007", "15.03.2026", "08:05", None],
        [None, "007", date(2026, 3, 16), time(8, 5), "soon"],
    ]
    path = workbook(tmp_path, Notes=[["Ask the night shift"]], Empty=[], Orders=rows)
    result = faults(path, skip_bad_rows=True)
    assert result.spans == [
        ("1207", "any", at("2026-03-14 08:05"), at("2026-03-14 09:30")),
        ("007", "any", at("2026-03-15 08:05"), "open"),
    ]
    assert "sheet 'Orders', row 7, column 'End': 'soon'" in result.said
    assert "and not 'Notes'" in result.said


def test_an_error_cell_is_not_an_empty_one(tmp_path):
    rows = [[], [None, "t", "score"], [None, 1, "#N/A"], [None, 2, "#DIV/0!"]]
    result = traces(workbook(tmp_path, Notes=[], Scores=rows), skip_bad_rows=True)
    assert result.scores == [None]
    assert "row 4, column 'score': '#DIV/0!' is not a number" in result.said


def test_several_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path, A=[["t", "score"], [1, 1]], B=[["t", "score"], [2, 0]])
    with pytest.raises(StreamevalError, match="--sheet"):
        traces(path)
    assert traces(path, sheets="b").scores == [0]
    assert traces(path, sheets="*").scores == [1, 0]
    with pytest.raises(StreamevalError, match="no sheet 'C'"):
        traces(path, sheets="C")


def rewritten(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(re.search(old, content) for content in members.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, re.sub(old, new, content))
    return path


FORMULAS = [["start", "end", "hours"], [10, "=A2+5", None], [20, 30, "=B3-A3"], ["=A3+20", "=A4+5"]]


@pytest.mark.parametrize("stored", [b"<v/>", b"<v>0</v>"], ids=["openpyxl", "XlsxWriter"])
def test_a_formula_without_its_value_is_not_an_open_end(tmp_path, stored):
    path = rewritten(workbook(tmp_path, Faults=FORMULAS), rb"<v ?/>|<v></v>", stored)
    with pytest.raises(StreamevalError, match=r"row 2: column 'end' has the formula '=A2\+5'"):
        faults(path)
    result = faults(path, skip_bad_rows=True)
    assert [span[2:] for span in result.spans] == [(20 * 10**9, 30 * 10**9)]
    assert result.notes.skipped == 2


def test_a_formula_whose_value_is_empty_text_is_an_open_end(tmp_path):
    path = workbook(tmp_path, Faults=[["start", "end"], [10, '=IF(A2,"")']])
    assert faults(rewritten(path, b'r="B2"', b'r="B2" t="str"')).spans[0][3] == "open"


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    frame = pd.DataFrame({"asset": list("aaab"), "t": [1, 2, 3, 1], "score": 1})
    frame.set_index(["asset", "t"]).to_excel(tmp_path / "a.xlsx", startcol=2, startrow=1)
    assert [frame[0] for frame in traces(tmp_path).frames] == list("aaab")


def test_errors_and_merged_cells_of_an_ods(tmp_path):
    def text(value, more=""):
        start = f'<table:table-cell office:value-type="string" {more}>'
        return f"{start}<text:p>{value}</text:p></table:table-cell>"

    covered = "<table:covered-table-cell/>"
    rows = [
        text("asset") + text("start") + text("end"),
        text("p", 'table:number-rows-spanned="4"') + text(1) + text(2),
        covered + text(3) + text(4),
        covered + text(5) + text("#REF!", 'office:string-value="" calcext:value-type="error"'),
        covered + text(7) + '<table:table-cell table:formula="of:=[.B5]+1"/>',
    ]
    spaces = [
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    ]
    spaces.append(
        'xmlns:calcext="urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"'
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {' '.join(spaces)}>"
            f'<table:table table:name="A">{body}</table:table></office:document-content>',
        )
    result = faults(tmp_path, skip_bad_rows=True)
    assert result.spans == [("p", "any", t * 10**9, (t + 1) * 10**9) for t in (1, 3)]
    assert "row 4, column 'end': '#REF!'" in result.said
    assert "row 5: column 'end' has the formula" in result.said
