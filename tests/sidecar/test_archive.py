"""The archive and its blocks, without a sidecar."""

import threading
from itertools import pairwise

import numpy as np
import pytest

from streameval.batch import FrameBatch, StreamKey, StreamTable, join
from streameval.frame_parsing import as_written
from streameval.records import Heartbeat
from streameval.state import archive_upkeep as upkeep
from streameval.state import store
from streameval.state.archive import Archive
from streameval.state.damage import Damage
from streameval.state.frame_blocks import pack_rows, unpack_rows
from streameval.state.manifest import Manifest
from streameval.state.pinned import FolderView
from streameval.times import DAY, HOUR, MAX_TIME, NEVER, NO_TIME, SECOND
from tests.sidecar.rig import Rig, frames

T0 = 1_700_000_000 * SECOND
A, B = StreamKey("a"), StreamKey("b")


def jittered(rng, count):
    return T0 + np.arange(count) * SECOND + rng.integers(-10_000, 10_001, count) * 1000


def new_archive(folder, like=None):
    manifest = Manifest()
    if like is not None:
        manifest = Manifest(seals=(like.seals.start, like.seals.stop), reaches=like.reaches)
    archive = Archive(FolderView(folder), Damage(), manifest)
    archive.max_future = DAY
    return archive


def add(archive, stream, seconds, wall=T0 + 10**6 * SECOND):
    t = T0 + np.array(seconds, np.int64) * SECOND
    archive.add(FrameBatch((stream,), t, np.array(seconds, float)), wall)


def read_rows(archive, stream, *between, **kind):
    parts = list(archive.chunks(stream, *between, **kind))
    return join(parts, StreamTable()) if parts else FrameBatch([stream], *np.empty((2, 0)))


def seconds_in(archive, stream, *between):
    return read_rows(archive, stream, *between).score.astype(int).tolist()


@pytest.mark.parametrize("seed", range(20))
def test_a_block_gives_back_every_bit(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([1, 2, 40, 700]))
    t = np.sort(rng.integers(-MAX_TIME, MAX_TIME, count)) if seed % 2 else jittered(rng, count)
    t[0], t[-1] = (-MAX_TIME, MAX_TIME) if seed % 3 == 0 else (t[0], t[-1])
    score = rng.integers(0, 2**64, count, np.uint64).view(np.float64)
    if seed % 4:
        score = rng.choice([np.nan, np.inf, -0.0, 1e300 if seed % 5 else 0.5, 0.1, 0.25], count)
    received = np.where(rng.random(count) < 0.3, NO_TIME, rng.integers(t, MAX_TIME + 1))
    rows = {"t": t, "score": score, "received": received, "emitted": t + 7}
    back = unpack_rows(pack_rows(rows))
    assert {k: c.tobytes() for k, c in back.items()} == {k: c.tobytes() for k, c in rows.items()}


@pytest.mark.parametrize(
    "widen",
    [lambda s: s.astype(float), as_written, lambda s: np.array([float(str(x)) for x in s])],
    ids=["exact", "as written", "through JSON"],
)
def test_a_float32_frame_takes_at_most_six_bytes_however_it_came(tmp_path, widen):
    rng, archive, table = np.random.default_rng(1), new_archive(tmp_path), StreamTable()
    index = np.array([table.number(StreamKey(f"pump-{n}")) for n in range(40)], np.int32)
    t = np.column_stack([jittered(rng, 600) for _ in index])
    score = widen(rng.random(t.size, np.float32)).reshape(t.shape)
    for step in rng.permutation(600):
        archive.add(FrameBatch(table, t[step], score[step], index), T0)
    upkeep.seal(archive)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 6 * t.size
    read = read_rows(new_archive(tmp_path, archive), table[7])
    assert (read.t.tolist(), read.score.tolist()) == (t[:, 7].tolist(), score[:, 7].tolist())


def test_any_range_is_read_in_time_order_across_files_and_the_tail(tmp_path):
    rng, archive, sent = np.random.default_rng(2), new_archive(tmp_path), []
    for round in range(9):
        seconds = [*range(round * 20_000, (round + 1) * 20_000), *rng.integers(0, 180_000, 50)]
        add(archive, A, seconds)
        add(archive, B, [round])
        sent += seconds
        if round < 8:
            upkeep.seal(archive)
        if round == 5:
            list(upkeep.merge(archive, archive.files[1:5]))
    assert len(list(tmp_path.iterdir())) == len(archive.files) == 5
    for start, end in [(0, 180_000), (5, 5), *np.sort(rng.integers(0, 180_000, (5, 2))).tolist()]:
        wanted = sorted(s for s in sent if start <= s < end)
        assert seconds_in(archive, A, T0 + start * SECOND, T0 + end * SECOND) == wanted
    chunks = list(archive.chunks(A))
    assert len(chunks) > 1
    assert all(a.t[-1] < b.t[0] for a, b in pairwise(chunks))
    assert (archive.streams(), seconds_in(archive, B)) == ([A, B], list(range(9)))
    assert archive.span(B) == (T0, T0 + 8 * SECOND)
    outline = archive.outline(A)
    assert (outline["count"].sum(), outline["high"].max()) == (len(sent), 179_999)


def test_a_reader_that_is_overtaken_by_a_merge_reads_each_frame_once(tmp_path):
    archive = new_archive(tmp_path)
    for start in range(0, 200_000, 50_000):
        add(archive, A, range(start, start + 50_000))
        upkeep.seal(archive)
    chunks = archive.chunks(A)
    read = [next(chunks)]
    merging = threading.Thread(target=lambda: list(upkeep.merge(archive, archive.files)))
    merging.start()
    merging.join()
    assert np.concatenate([c.score for c in [*read, *chunks]]).tolist() == list(range(200_000))
    assert archive.damage.notes == []


def test_frames_dated_ahead_do_not_take_later_frames_with_them(tmp_path):
    archive, ahead = new_archive(tmp_path), [20 * 3600, 20 * 3600 + 1]
    for seconds in ([*range(100), *ahead], range(100, 200)):
        add(archive, A, seconds)
        upkeep.seal(archive)
    upkeep.drop_oldest(archive)
    assert (archive.reach(A), archive.reach(B)) == (T0 + 99 * SECOND + 1, NEVER)
    assert seconds_in(archive, A) == [*range(100, 200), *ahead]


def test_rows_refused_as_future_are_kept_for_a_higher_limit(tmp_path):
    archive = new_archive(tmp_path)
    add(archive, A, [1, 2 * 86_400, 2], wall=T0)
    archive.add(Heartbeat(B, T0 + 3 * DAY), T0)
    upkeep.seal(archive)
    archive = new_archive(tmp_path, archive)
    assert (seconds_in(archive, A), archive.count_future()) == ([1, 2], 2)
    archive.max_future = 2 * DAY + HOUR
    assert (seconds_in(archive, A), archive.count_future()) == ([1, 2, 2 * 86_400], 1)
    archive.max_future = 3 * DAY
    assert read_rows(archive, B, kind="heartbeats").t.tolist() == [T0 + 3 * DAY]


def test_a_damaged_block_costs_itself_and_leaves_a_hole(tmp_path):
    archive = new_archive(tmp_path)
    add(archive, A, range(3 * 4096))
    upkeep.seal(archive)
    (path,) = tmp_path.iterdir()
    data = bytearray(path.read_bytes())
    data[archive.files[0].index["offset"][1] + 30] ^= 4
    path.write_bytes(data)
    assert seconds_in(archive, A) == [*range(4096), *range(8192, 3 * 4096)]
    assert archive.whole_from(A) == T0 + 8191 * SECOND + 1
    (note,) = archive.damage.losses
    assert "damaged, and its 4,096 frames are lost (asset a" in note


def test_seals_between_checkpoints_are_neither_lost_nor_doubled_by_a_kill(tmp_path, monkeypatch):
    for name, value in {"_TAIL_ROWS": 50, "_TAIL_ROWS_A_SERIES": 1, "_BULK": 3600}.items():
        monkeypatch.setattr(store, name, value)
    rig = Rig(tmp_path)
    for start in range(0, 800, 100):
        if start == 200:
            rig.sidecar.checkpoint()
        rig.sidecar.store._may_merge = True
        rig.send(frames(start, 100))
    assert len(rig.sidecar.store.archive.seals) == 8
    again = Rig(tmp_path)
    assert again.health().notes == ()
    assert len(read_rows(again.sidecar.store.archive, StreamKey()).t) == 800
