"""The worked example's results, as users save them."""

import re

import pandas as pd
import pytest

from streameval.analysis.ranking.api import rank
from streameval.errors import StreamevalError
from tests.ranking.helpers import CASE
from tests.support import command

TEXT = (CASE / "results.csv").read_text()
HEADER, BODY = TEXT.split("\n", 1)
FRAME = pd.read_csv(CASE / "results.csv")


def rows(results):
    return rank(results=results, scoring=CASE / "scoring.yaml", baseline="current").rows


def german(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";"))


def in_other_units(suffix):
    frame = FRAME.drop(columns=["F1_macro", "latency_ms.p99"])
    frame["F1_macro (%)"] = [f"{100 * value:g}{suffix}" for value in FRAME["F1_macro"]]
    frame["latency_s.p99"] = FRAME["latency_ms.p99"] / 1000
    return frame.to_csv(index=False)


SHAPES = {
    "semicolons and decimal commas": german(TEXT).encode("cp1252"),
    "Excel's Unicode text": TEXT.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "a title and empty rows": f"Results, März\n\n{TEXT},,,,,,\n".encode("cp1252"),
    "typed headers": f"Model,Task,Run,Samples,F1 macro,ece,Latency (ms) p99\n{BODY}".encode(),
    "joined files": TEXT.replace("\ntiny,", f"\n{HEADER}\ntiny,", 1).encode(),
    "an index and remarks": FRAME.assign(note="see 1,5 above").to_csv().encode(),
    "other units": in_other_units("").encode(),
    "percent signs": in_other_units("%").encode(),
    "JSON Lines": FRAME.to_json(orient="records", lines=True).encode(),
    "Parquet": FRAME.to_parquet(),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_leaderboard(tmp_path, shape):
    (path := tmp_path / "results").write_bytes(SHAPES[shape])
    for found, expected in zip(rows(path), rows(CASE / "results.csv"), strict=True):
        assert vars(found) == pytest.approx(vars(expected), abs=1e-9)


def test_a_workbook_a_file_for_each_model_and_rows_from_python(tmp_path):
    FRAME.to_excel(tmp_path / "results.xlsx", index=False, startrow=2)
    for model, part in FRAME.groupby("model_id"):
        part.to_csv(tmp_path / f"{model}.csv", index=False)
    expected = rows(CASE / "results.csv")
    assert rows(tmp_path / "results.xlsx") == rows(tmp_path / "*.csv") == expected
    assert rows(FRAME.to_dict("records")) == expected


def test_an_accent_written_in_two_ways_is_one_name(tmp_path):
    text = TEXT.replace("tiny", "tine\u0301", 1).replace("tiny", "tin\xe9")
    (path := tmp_path / "results.csv").write_text(text, "utf-8")
    assert [row.model_id for row in rows(path)] == ["cnn", "lucky", "current", "tin\xe9"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("0.89", "high"), "line 3, column F1_macro: 'high' is not a number"),
        (TEXT.replace(",300,", ',"1,300",').replace("0.", ""), "--decimal"),
        (TEXT.replace("0.89", "inf"), "line 3: F1_macro = inf is too large"),
        (TEXT.replace("cnn,bearing,2", "cnn,bearing,1"), "line 3: run 1 .* is also at .*line 2"),
        (TEXT.replace("task", "job"), "`task` is not among: model_id, job"),
        (TEXT.replace("ECE", "ECE2"), "names ECE, .* did you mean ECE2"),
        (TEXT.replace("samples", "f1 macro"), "two columns are F1_macro"),
        (FRAME.assign(version="v2.0").to_csv(), "line 2: version 'v2.0' is outside"),
        (TEXT.replace("bearing", "Bearing", 1), r"lacks task Bearing \(only cnn has it"),
        (HEADER, "no rows"),
        ("", "needs the columns"),
    ],
    ids=range(11),
)
def test_a_bad_table_names_the_cause_and_the_place(tmp_path, text, message):
    (path := tmp_path / "results.csv").write_text(text)
    with pytest.raises(StreamevalError, match=message):
        rows(path)


def test_a_flag_that_a_results_table_cannot_take_is_not_ignored(tmp_path, capsys):
    files = ["--results", CASE / "results.csv", "--scoring", CASE / "scoring.yaml"]
    assert command(capsys, "rank", *files, "--out", tmp_path, "--where", "task=belt")[0] == 2
    assert command(capsys, "rank", *files, "--out", tmp_path, "--separator", "comma")[0] == 0
