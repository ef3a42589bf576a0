"""Finding files, and what flags and source blocks say about them."""

import pickle
import re

import pytest

from streameval.cli.trace_options import TraceOptions
from streameval.errors import StreamevalError
from streameval.settings import Settings
from streameval.traces.inputs import Inputs, find_sources
from streameval.traces.notes import ReadNotes
from tests.reading.helpers import faults, read_sources, sources_of, traces, write

ONE = "t,score\n1,1\n"


def names(result):
    return [frame[:2] for frame in result.frames]


@pytest.mark.parametrize("prefix", ["", "file://"])
def test_folders_and_globs(tmp_path, prefix):
    for name in ("a.csv", "day 2/b.csv", ".hidden.csv", "~$lock.xlsx", "plot.png", "README.txt"):
        write(tmp_path, ONE, name)

    def found(pattern):
        sources = pickle.loads(pickle.dumps(sources_of(f"{prefix}{tmp_path}{pattern}")))
        assert len(read_sources(sources).frames) == len(sources)
        return [source.name.rpartition("/")[2] for source in sources]

    assert found("") == found("/**/*.csv") == ["a.csv", "b.csv"]
    assert found("/*.csv") == found("/a.csv") == ["a.csv"]
    assert "README.txt, plot.png" in traces(f"{prefix}{tmp_path}").said
    for pattern, message in (("/*.tsv", "no file matches"), ("/c.csv", "no such file")):
        with pytest.raises(StreamevalError, match=message):
            found(pattern)


def test_each_file_is_read_once_and_as_its_flag_says(tmp_path):
    frames, labels = str(write(tmp_path, ONE)), str(write(tmp_path, "t\n1\n", "faults.csv"))
    sources = find_sources(Inputs((str(tmp_path), frames), faults=(labels,)), Settings())
    assert [(source.path, source.kind) for source in sources] == [
        (frames, "frame"),
        (labels, "fault"),
    ]


def test_a_state_folder_is_one_source(tmp_path):
    write(tmp_path, "", "state/streameval-state")
    assert [source.is_state for source in sources_of(tmp_path)] == [True]


def test_names_from_the_file_name(tmp_path):
    paths = [write(tmp_path, ONE, name) for name in ("cnn_pump_1.csv", "rms_v1.5.csv.gz")]
    result = traces(*paths, from_name="{model}_{asset}")
    assert names(result) == [("pump_1", "cnn"), ("v1.5", "rms")]
    assert names(traces(paths[0], from_name="{asset}/*_1.csv"))[0][0] == tmp_path.name
    assert "--from-name" in traces(*paths).said
    with pytest.raises(StreamevalError, match="does not fit the pattern"):
        traces(*paths, from_name="{model}-{asset}.csv")


def test_wide_tables(tmp_path):
    path = write(tmp_path, "t,score_a,b_score,c\n1,0.1,0.2,0.3\n")
    assert [(f[1], f[3]) for f in traces(path).frames] == [("a", 0.1), ("b", 0.2)]
    assert [(f[1], f[3]) for f in traces(path, scores={"cnn": "c"}).frames] == [("cnn", 0.3)]


def test_value_maps_aliases_and_fill(tmp_path):
    path = write(tmp_path, "asset,t,score,label\npump 7,1,-1,Attack\nP-07,2,1,0\n,3,Bad,0\n")
    values = {"score": {"-1": 1, "1": 0, "Bad": ""}, "label": {"attack": True}}
    result = traces(path, values=values, aliases={"pump 7": "P-07"}, fill={"asset": "P-12"})
    assert [(f[0], *f[3:]) for f in result.frames] == [
        ("P-07", 1, True),
        ("P-07", 0, False),
        ("P-12", None, False),
    ]


def test_flags_become_options(tmp_path):
    path = write(tmp_path, "Tag,D,Z,p,State\nx,2026-03-14,00:01,1,run\nx,2026-03-14,00:02,1,idle\n")
    flags = TraceOptions(
        column=("asset=tag", "t=D+Z"), score_column=("p",), where=("State!=idle",), alias=("x=X",)
    )
    assert names(read_sources(find_sources(flags.inputs([path]), Settings()))) == [("X", "p")]
    with pytest.raises(StreamevalError, match="like --column t=timestamp"):
        TraceOptions(column=("t",)).inputs()


@pytest.mark.parametrize("options", [{"columns": {"t": "rwo"}}, {"where": {"rwo": "1"}}])
def test_a_flag_for_a_column_that_no_file_has(tmp_path, options):
    with pytest.raises(StreamevalError, match=r"no file has the column 'rwo'.*'t', 'score'"):
        traces(write(tmp_path, ONE), **options)


def test_which_block_applies(tmp_path):
    path = write(tmp_path, "t,score,Tag\n1,1,x\n", "north.csv")
    fill = {"fill": {"asset": "filled"}}

    def asset(argument=path, **blocks):
        return traces(argument, blocks=blocks, fill={"asset": "flag"}).frames[0][0]

    assert asset(a=fill | {"files": "N*.csv"}) == asset(north=fill) == "filled"
    assert asset(f"a:{path}", a=fill) == "filled"
    assert asset(a={"columns": {"asset": "Tag"}}, b={"columns": {"asset": "Other"}}) == "x"
    assert asset(a=fill | {"files": "south*"}, b=fill) == "flag"
    with pytest.raises(StreamevalError, match="both fit"):
        asset(a={"files": "*.csv"}, b={"files": "north*"})
    with pytest.raises(StreamevalError, match=r"\[sources.a\] names the column 'Other'"):
        asset(a={"files": "*.csv", "where": {"Other": 1}})


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"colums": {}}, "sources.a.colums; did you mean 'columns'?"),
        ({"columns": {"scor": "x"}}, "did you mean 'score'?"),
        ({"columns": "x"}, "sources.a.columns must be a table"),
        ({"type": "faults"}, "did you mean 'fault'?"),
        ({"timezone": "Berlin"}, "did you mean 'Europe/Berlin'?"),
        ({"date_order": "day"}, "use one of: dmy mdy ymd"),
        ({"encoding": "ansi?"}, "the encoding 'ansi?' is unknown"),
        ({"separator": ";;"}, "must be one character"),
        ({"from_name": "{pump}"}, "must hold {asset}"),
        ({"transitions": {"column": "x", "start": 0}}, "`end`"),
        ({"transitions": {"colum": "x"}}, "did you mean 'column'?"),
    ],
)
def test_a_wrong_block(block, message):
    with pytest.raises(StreamevalError, match=re.escape(message)):
        sources_of(blocks={"a": block})


@pytest.mark.parametrize("other", ["p-07 ", "P07", "P_7", "Ｐ-07"])
def test_names_that_nearly_match_are_pointed_out_after_merging(tmp_path, other):
    notes = ReadNotes()
    notes.merge(traces(write(tmp_path, "asset,t,score\nP-07,1,1\nP-70,1,1\n")).notes)
    assert not notes.lines()
    notes.merge(
        pickle.loads(pickle.dumps(faults(write(tmp_path, f"asset,t\n{other},1\n", "f")).notes))
    )
    assert f"--alias '{other.strip()}=P-07'" in notes.lines()[-1]


def test_rows_without_an_asset_among_others_are_pointed_out(tmp_path):
    assert "rows that name no asset" in faults(write(tmp_path, "asset,t\nP,1\n,2\n")).said


def test_notes_hold_nothing_that_a_terminal_acts_on(tmp_path):
    said = faults(write(tmp_path, "t,\x1b[2Jx\n1,1\n")).said
    assert "\\x1b[2Jx" in said
    assert "\x1b" not in said
