"""CSV and its kin, through the csv module and through pyarrow."""

import bz2
import gzip
import lzma
import pickle
import random
import sys

import pyarrow as pa
import pytest

from streameval.errors import StreamevalError
from streameval.traces.formats import delimited
from streameval.traces.formats import text as text_format
from streameval.traces.parts import split
from tests.reading.helpers import read_sources, sources_of, traces, write

CLEAN = "asset,model,t,score\n007,rms,1.5,0.25\nKühler 2,rms,2,\n007,cnn,3,1250.5\n"
ROWS = [
    ("007", "rms", 1_500_000_000, 0.25),
    ("Kühler 2", "rms", 2_000_000_000, None),
    ("007", "cnn", 3_000_000_000, 1250.5),
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": GERMAN,
    "thousands": GERMAN.replace("1250", "1.250"),
    "quoted thousands": CLEAN.replace("1250.5", '"1,250.5"'),
    "all quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "sep line": "sep=;\n" + GERMAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "lf cr": CLEAN.replace("\n", "\n\r"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "titles": "Scores, hall 2\nExported,2026-03-14,,\nAsset,all\n\n" + CLEAN,
    "comments": '# a 5" pipe, "north\n' + CLEAN.replace("\n007,cnn", "\n# 007,x,9,9\n007,cnn"),
    "commented header": "# " + CLEAN,
    "header twice": CLEAN.replace("\n007,cnn", "\nasset,model,t,score\n007,cnn"),
    "units": CLEAN.replace("\n", "\n,,s,-\n", 1),
    "total": CLEAN + "Total,,,1250.75\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "other names": CLEAN.replace("asset,model,t,score", " Device ID,MODEL,Time [s],anomalyScore"),
    "chinese": CLEAN.replace("asset,model,t,score", "设备,模型,时间,异常分数"),
    "no-break space": CLEAN.replace("r 2", "r\xa02"),
    "kept as text": CLEAN.replace("007", '="007"'),
    "null": CLEAN.replace("2,\n", "2,N/A\n"),
    **{
        name: CLEAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")
    },
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant(tmp_path, variant):
    assert traces(write(tmp_path, VARIANTS[variant])).frames == ROWS


def test_a_clean_file_gives_no_remark(tmp_path):
    assert traces(write(tmp_path, CLEAN)).said == ""


def test_columns_between_spaces(tmp_path):
    assert traces(write(tmp_path, "t   score\n1   0.5\n20  0.75\n")).scores == [0.5, 0.75]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Größe", "cp1252"), ("Süß", "cp1252"), ("é", "cp1252"), ("A泵", "gbk"), ("#1机组", "gbk")],
)
def test_the_encoding_is_found(tmp_path, name, encoding):
    path = write(tmp_path, f"asset,t,score\n{name},1,1\n".encode(encoding))
    assert traces(path).frames[0][0] == name


def test_the_encoding_is_told(tmp_path):
    path = write(tmp_path, "asset,t,score\nНасос,1,1\n".encode("cp1251"))
    assert traces(path, encoding="cp1251").frames[0][0] == "Насос"
    with pytest.raises(StreamevalError, match=r"line 2.*--encoding"):
        traces(path, encoding="utf-8")


def test_the_decimal_mark(tmp_path):
    path = write(tmp_path, 't,score\n1,"1,234"\n')
    with pytest.raises(StreamevalError, match=r"'1,234'.*--decimal"):
        traces(path)
    assert traces(path, decimal=",").scores == [1.234]
    assert traces(path, decimal=".").scores == [1234]
    assert traces(write(tmp_path, "t;score\n1;1.234\n2;0,5\n")).scores == [1234, 0.5]


def test_scores_as_people_write_them(tmp_path):
    path = write(tmp_path, "t,score\n1,TRUE\n2,false\n3,7%\n4,1E-3\n5,2.5-\n6,−1\n7,inf\n")
    assert traces(path).scores == [1, 0, 0.07, 0.001, -2.5, -1, float("inf")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("A,2,high,0", "line 4, column 'score': 'high' is not a number"),
        ("A,2,1_0,0", "line 4, column 'score': '1_0' is not a number"),
        ("A,,1,0", "line 4, column 't': '' is not a time"),
        ("A,2,1,2", "line 4, column 'label': '2' is neither true nor false"),
        ("*,2,1,0", "line 4, column 'asset': '*' is for exclude"),
        ("A,2,0,5,0", "line 4: ['A', '2', '0', '5', '0'] has 5 cells, and the header 4"),
        ("A,2", "line 4, column 'score': the row has no such value"),
        ('"A,2,1,0', "line 4: '\"A,2,1,0': a quotation mark is not closed"),
    ],
)
def test_a_bad_row_stops_the_run_or_is_listed(tmp_path, row, message):
    path = write(tmp_path, f"asset,t,score,label\nB,1,1,0\n\n{row}\nB,3,1,0\n")
    with pytest.raises(StreamevalError) as error:
        traces(path)
    assert f"data.csv, {message}" in str(error.value)
    result = traces(path, skip_bad_rows=True)
    assert result.times == [10**9, 3 * 10**9]
    assert result.notes.skipped == 1
    assert message in result.said


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,0.5\n2,0.7\n", "no header row"),
        ("t,value\n1,2\n", "--column score=NAME"),
        ("t,score,score\n1,2,3\n", "rename one"),
        ("t,score,device,machine\n1,2,a,b\n", "--column asset=NAME"),
        (random.Random(1).randbytes(2000), "not CSV, JSON"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged or cut short"),
        (b"PAR1 and no more", "damaged or cut short"),
        (b"PK\x03\x04 and no more", "not a workbook"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_read(tmp_path, content, message):
    with pytest.raises(StreamevalError, match=rf"data\.csv: .*{message}"):
        traces(write(tmp_path, content))


def test_predictions_of_minus_one_and_one_are_pointed_out(tmp_path):
    assert "direction" in traces(write(tmp_path, "t,prediction\n1,1\n2,-1\n")).said


def test_a_temperature_is_not_the_time(tmp_path):
    assert traces(write(tmp_path, "T,Time,score\n80,1,1\n")).times == [10**9]


def long_file(oddities):
    """Long enough for pyarrow, with the rows that it gives."""
    rng, lines, rows = random.Random(2), ["Title", "asset,model,t,score,remark"], []
    for number in range(14_000):
        asset, model = rng.choice(["007", "7", "NA", "a,b"]), rng.choice("xy")
        score, remark = rng.choice([None, rng.random()]), "-"
        if number > 9000 and number % 2000 == 1:
            lines += [oddities.pop()] if oddities else []
            remark = '"two\nlines"' if oddities else remark
        cell = f'"{asset}"' if "," in asset else asset
        lines.append(f"{cell},{model},{number},{'' if score is None else score},{remark}")
        rows.append((asset, model, number * 10**9, score))
    return "\n".join(lines), rows


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 20_011)


@pytest.mark.parametrize(
    "odd", ["", ",,,,", "# 7,x,1,1,1", "#,,,,", "asset,model,t,score,remark", "Total,,,5,"]
)
def test_odd_rows_deep_in_a_long_file(tmp_path, small_blocks, odd):
    text, rows = long_file([odd] * 2)
    result = traces(path := write(tmp_path, text))
    assert result.frames == rows
    assert result.notes.bytes_read == path.stat().st_size


def test_a_regular_file_is_never_split_in_python(tmp_path, small_blocks, monkeypatch):
    text, rows = long_file([])
    monkeypatch.setattr(delimited, "decode", lambda data: pytest.fail("a block went the slow way"))
    assert traces(write(tmp_path, text)).frames == rows


def test_a_long_file_needs_no_pyarrow(tmp_path, small_blocks, monkeypatch):
    text, rows = long_file([])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert traces(write(tmp_path, text)).frames == rows


@pytest.mark.parametrize("bad", ["7,x,1,high,-", "7,x,1e30,1,-", "7,x,1,1,-,9", "*,x,1,1,-"])
@pytest.mark.parametrize("part_size", [10**9, 30_000])
def test_the_line_of_a_bad_row_deep_in_a_long_file(tmp_path, small_blocks, bad, part_size):
    text, _ = long_file([bad])
    (source,) = sources_of(write(tmp_path, text))
    with pytest.raises(StreamevalError, match=rf"line {text.split(chr(10)).index(bad) + 1}\b"):
        read_sources(split(source, part_size))


def test_text_after_a_long_run_of_ascii(tmp_path, small_blocks):
    text, _ = long_file([])
    result = traces(write(tmp_path, f"{text}\nKühler,x,1.5,0.5,-\n".encode("cp1252")))
    assert result.frames[-1] == ("Kühler", "x", 1_500_000_000, 0.5)


@pytest.mark.parametrize("oddities", [[], ["", "", ""]])
def test_parts_give_what_the_whole_file_gives(tmp_path, oddities):
    (source,) = sources_of(write(tmp_path, long_file(oddities[:])[0]))
    parts = split(source, 30_000)
    assert len(parts) > 1 or oddities
    assert sum(part.size for part in parts) == source.size
    whole, joined = read_sources([source]), read_sources(parts)
    assert (joined.frames, joined.said) == (whole.frames, whole.said)


@pytest.mark.parametrize("options", [{"columns": {"t": "row"}}, {"timezone": "Europe/Berlin"}])
def test_a_file_whose_order_matters_is_not_split(tmp_path, options):
    (source,) = sources_of(write(tmp_path, long_file([])[0]), **options)
    assert split(source, 30_000) == [source]


def test_seconds_of_a_long_run_are_not_excel_dates_in_any_part(tmp_path):
    rows = "".join(f"{number + 0.123456},0.5\n" for number in range(45_000))
    (source,) = sources_of(write(tmp_path, f"t,score\n{rows}"))
    assert read_sources(split(source, 100_000)).times[-1] == 44_999_123_456_000


@pytest.mark.parametrize("header", ["t,asset,score", "asset,t,score", "note,t,score,asset"])
@pytest.mark.parametrize("rows", [50, 30_000])
@pytest.mark.parametrize(
    "last", ["Total,,12.5", "Total,7,", "Summe:,7,", ",gesamt,3", "(9 rows),,", "----,----,----"]
)
def test_the_last_row_is_judged_alike_in_small_and_large_files(tmp_path, header, rows, last):
    names = header.split(",")
    row = ",".join({"t": "{0}", "score": "0.25"}.get(name, "pump") for name in names)
    body = "\n".join(row.format(t) for t in range(rows))
    path = write(tmp_path, f"{header}\n{body}\n{last}{',' * (len(names) - 3)}\n")
    (source,) = sources_of(path)
    for sources in ([source], split(source, 100_000)):
        assert len(read_sources(sources).frames) == rows


def test_the_encoding_is_guessed_once_for_all_parts(tmp_path, monkeypatch):
    guesses, guess = [], text_format.guess_encoding
    monkeypatch.setattr(text_format, "guess_encoding", lambda b: guesses.append(1) or guess(b))
    assets = ["pump-1"] * 30_000 + ["一号泵"] + ["pump-1"] * 60_000 + ["电A"] * 100
    text = "asset,t,score\n" + "".join(f"{name},{t},0\n" for t, name in enumerate(assets))
    (source,) = sources_of(write(tmp_path, text.encode("gbk")), columns={"t": "t"})
    parts = pickle.loads(pickle.dumps(split(source, 100_000)))
    assert len(parts) > 5
    for sources in (parts, [source]):
        result = read_sources(sources)
        assert [frame[0] for frame in result.frames] == assets
        assert "read as GBK" in result.said
    assert len(guesses) == 1


def test_threads_search_for_the_encoding_only_when_a_part_needs_it(tmp_path):
    assets = ["pump-1"] * 30_000 + ["一号泵"] + ["pump-1"] * 30_000 + ["电A"] * 100
    text = "asset,t,score\n" + "".join(f"{name},{t},0\n" for t, name in enumerate(assets))
    (source,) = sources_of(write(tmp_path, text.encode("gbk")), columns={"t": "t"})
    parts = split(source, 100_000, for_threads=True)
    assert not source.guessed
    assert read_sources(parts[-1:]).frames[-1][0] == "电A"
    assert [frame[0] for frame in read_sources(parts).frames] == assets


def test_no_part_decides_again(tmp_path, monkeypatch):
    rows = "".join(f"03/04/2026 08:00:{n / 1000:06.3f};1,250\n" for n in range(20_000))
    (source,) = sources_of(write(tmp_path, f"Time;score\n{rows}13/04/2026 08:00:00;0,5\n"))
    whole, parts = read_sources([source]), split(source, 100_000)
    for decider in ("mapper.make_plan", "formats.delimited._find_separator", "plan.find_layout"):
        monkeypatch.delattr(f"streameval.traces.{decider}")
    joined = read_sources(parts)
    assert len(parts) > 2
    assert (joined.frames, joined.said) == (whole.frames, whole.said)
