"""Long batches take shortcuts, a block or a piece at a time. They must change nothing."""

import numpy as np
import pytest

from streameval import Evaluator
from streameval.core.engine import Engine
from streameval.core.frames.samples import SLOT
from streameval.records import StreamKey
from streameval.settings import Settings
from streameval.times import SECOND


@pytest.mark.parametrize("longest", [1, 40, 70, 129, 700])
def test_runs_of_any_length_reach_their_streams(longest):
    rng, keys = np.random.default_rng(longest), [StreamKey(name) for name in "abc"]
    ids = rng.integers(0, 3, 6000).repeat(rng.integers(1, longest + 1, 6000))[:6000]
    t, score = np.arange(len(ids)) * 7 * SECOND, rng.random(len(ids))
    score[rng.random(len(ids)) < 0.1] = np.nan
    mixed, apart = (Engine(Settings(), live=True) for _ in range(2))
    feeds = np.array([mixed.stream_id(key) for key in keys], np.int32)
    mixed.add_frames(feeds[ids], t, score)
    for number, key in enumerate(keys):
        apart.add_frames(apart.stream_id(key), t[ids == number], score[ids == number])
        apart.input_counts()
    assert mixed.evaluate().summary() == apart.evaluate().summary()
    for number, key in enumerate(keys):
        read = np.flatnonzero((ids == number) & ~np.isnan(score))
        firsts = read[np.unique(t[read] // SLOT, return_index=True)[1]]
        for engine in (mixed, apart):
            assert engine.intake.samples.by_stream[key]["t"].tolist() == t[firsts].tolist()


@pytest.mark.parametrize("stream", [-1, 1])
def test_an_id_that_was_never_given_out_is_refused(stream):
    engine = Engine(Settings())
    engine.stream_id(StreamKey())
    engine.add_frames(np.array([0, stream], np.int32), np.arange(2), np.zeros(2))
    with pytest.raises(IndexError, match="never given out"):
        engine.evaluate()


@pytest.mark.parametrize("dtype", ["i8", ">i8", "u4", "f8", "f4", "M8[s]", ">M8[s]"])
def test_one_step_back_between_two_pieces_is_sorted(dtype):
    t = np.arange(2**16 + 10)
    summaries = []
    for times in (t, np.roll(t, 2**16)):
        evaluator = Evaluator()
        evaluator.add_frames(times.astype(dtype), times % 1000 == 5)
        summaries.append(evaluator.summary())
    assert summaries[0] == summaries[1]
    assert summaries[0]["models"]["default"]["events"]["fp"] == 66
    assert summaries[0]["input"]["frames"] == len(t)


@pytest.mark.parametrize(("row", "bad"), [(0, -5e9), (70_000, np.nan), (99_999, 5e9)])
def test_a_bad_time_in_any_piece_takes_nothing(row, bad):
    t, evaluator = np.arange(100_000.0), Evaluator()
    t[row] = bad
    with pytest.raises(ValueError, match=f"item {row} of the batch"):
        evaluator.add_frames(t, np.zeros(len(t)))
    assert evaluator.summary()["input"]["frames"] == 0
