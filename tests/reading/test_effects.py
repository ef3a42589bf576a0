"""Filters, aliases and exclusions that meet nothing are said once, for all files together."""

import pickle

import pytest

from streameval.settings import Settings
from streameval.traces.inputs import Inputs, find_sources
from streameval.traces.notes import ReadNotes
from streameval.traces.options import read_options
from streameval.traces.parts import split
from tests.reading.helpers import read_sources, write

FRAMES = "asset,t,score\npump-1,1,1\n"


@pytest.fixture
def said(tmp_path):
    def call(*traces, faults=(), alarms=(), exclusions=(), **options):
        paths = [
            tuple(str(write(tmp_path, text, f"{kind}{n}.csv")) for n, text in enumerate(texts))
            for kind, texts in zip("tfae", (traces, faults, alarms, exclusions), strict=True)
        ]
        sources = find_sources(Inputs(*paths, options=read_options(options)), Settings())
        merged = ReadNotes()  # as jobs and Dask gather them
        for part in (part for source in sources for part in split(source, 1 << 20)):
            merged.merge(pickle.loads(pickle.dumps(read_sources([part]).notes)))
        assert merged.lines() == read_sources(sources).notes.lines()
        return "\n".join(merged.lines()).replace(f"{tmp_path}/", "")

    return call


def test_exclusions_of_an_asset_with_no_data(said):
    rows = "asset,t,end\n" + "".join(f"{asset},1,2\n" for asset in ("pump-1", "*", "a", "h", "x"))
    beats, alarms = '{"type":"heartbeat","asset":"h","t":1}\n', ["asset,t,end\na,1,2\n"]
    notes = said(FRAMES, beats, alarms=alarms, faults=["asset,t,end\nx,1,2\n"], exclusions=[rows])
    assert notes.startswith("e0.csv: exclusions of 'x' leave nothing out")
    assert not said(FRAMES, beats, alarms=alarms, exclusions=[rows], aliases={"x": "pump-1"})
    assert not said(exclusions=[rows])


def test_exclusions_that_name_no_asset(said):
    unnamed = ["t,end\n1,2\n"]
    assert said(FRAMES, exclusions=unnamed).endswith("for every asset use --fill 'asset=*'")
    assert "--fill asset=NAME" not in said(FRAMES, exclusions=unnamed)
    assert not said(FRAMES, exclusions=unnamed, fill={"asset": "*"})
    assert not said("t,score\n1,1\n", exclusions=unnamed)
    notes = said(FRAMES, faults=unnamed, exclusions=unnamed)
    assert "in a source block" in notes
    assert "asset=*" not in notes


def test_filters_and_aliases_that_meet_nothing(said):
    head, rows = "asset,t,score,Status\n", "pump-1,1,1,Run\n" * 200_000
    files = f"{head}{rows}p1,2,1,Idle\np1,3,1,Test\n{rows}", FRAMES
    notes = said(
        *files,
        where={"Status": ["Run", "Idle", "Sotp"]},
        where_not={"Status": ["Tset", "test"]},
        aliases={"pmp": "pump-1", "p1": "pump-1"},
    ).splitlines()
    assert notes[1:] == [
        "a filter (--where) names 'Sotp', 'Tset', which no row has in 'Status'",
        "an alias (--alias) renames 'pmp', which is the asset of no row read",
    ]


def test_a_column_of_the_faults_is_not_missed_among_the_frames(said):
    faults = ["asset,t,end,Category\npump-1,1,2,seal\n"]
    assert not said(FRAMES, faults=faults, columns={"class": "Category"})
    notes = said("asset,t,score,p\npump-1,1,1,0\n", FRAMES, columns={"score": "p"})
    assert notes == "--column names 'p', which some frames have, but not 't1.csv'"
