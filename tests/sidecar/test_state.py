import errno
import json
import os
import random
import shutil
import threading

import numpy as np
import pytest

from streameval.errors import StreamevalError
from streameval.settings import Settings
from streameval.state import checkpointer, store
from streameval.state.blocks import read_blocks
from streameval.state.folder import CHECKPOINT, MARKER, folder_size
from streameval.state.replay import read_state
from streameval.times import SECOND
from tests.sidecar.process import wait_for
from tests.sidecar.rig import T0, Rig, events, fault, frames, replayed
from tests.support import command

CAP = 10**6


def run_of(start, count, alarms=(), **keys):
    """Its scores are noise, which takes some 7 bytes a frame in the archive."""
    at = np.arange(start, start + count)
    t, score = (T0 + at) * SECOND, np.random.default_rng(start).random(count) / 4
    score += np.isin(at, alarms) * 0.75
    return {"type": "frame", "t": t.tobytes(), "score": score.tobytes(), **keys}


def overfill(rig, rounds=200, first=0):
    """Twice what the cap holds. Each round has a detected fault and a false alarm."""
    for start in range(1000 * first, 1000 * (first + rounds), 1000):
        rig.send(run_of(start, 1000, [start + 11, start + 500]), fault(start + 10, start + 20))
        assert folder_size(rig.sidecar.store.folder) <= CAP


def last_segment(folder):
    return max(folder.glob("*.journal"))


def full(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_restart_at_any_point_comes_back_to_the_same_figures(tmp_path, capsys):
    rng, steady, rig = random.Random(1), Rig(), Rig(tmp_path)
    for start in range(0, 600, 20):
        asset = f"pump-{rng.randrange(4)}"
        records = [
            *frames(start, 20, [start + rng.randrange(20)], asset=asset),
            fault(start, start + 9, asset=asset, id=rng.randrange(9)),
            {"type": "heartbeat", "t": T0 + start, "model": "plc", "asset": asset},
            {"type": "frame", "t": 4_000_000_000, "score": 1, "asset": asset},
            b"\xc1",
        ]
        steady.send(*records)
        rig.send(*records)
        if rng.random() < 0.3:
            rig.sidecar.checkpoint()
        if rng.random() < 0.5:
            rig = Rig(tmp_path)
        assert rig.summary() == steady.summary()
    assert steady.summary()["input"]["rejected"] == {"future": 30, "undecodable": 30}
    assert replayed(capsys, tmp_path)[0] == steady.summary()
    assert rig.health().last_label is not None


def test_a_write_torn_at_any_byte_costs_only_its_own_entry(tmp_path):
    rig = Rig(tmp_path / "whole")
    rig.send(*frames(0, 10))
    whole = last_segment(tmp_path / "whole").stat().st_size
    rig.send(*frames(10, 2))
    data = last_segment(tmp_path / "whole").read_bytes()
    for cut in range(whole, len(data), 3):
        folder = shutil.copytree(tmp_path / "whole", tmp_path / str(cut))
        # Some file systems leave zeros where the data never landed.
        last_segment(folder).write_bytes(data[:cut] + bytes(cut % 2 * 200))
        if last_segment(folder).read_bytes().startswith(data):
            continue
        Rig(folder).send(*frames(20, 5))
        again = Rig(folder)
        assert (again.summary()["input"]["frames"], again.health().notes) == (15, ())


def test_damage_inside_the_journal_is_stepped_over_and_told(tmp_path, capsys):
    rig = Rig(tmp_path)
    for start in (0, 10, 20):
        rig.send(*frames(start, 10))
    data = bytearray(last_segment(tmp_path).read_bytes())
    data[list(read_blocks(bytes(data)))[-2].end - 9] ^= 1
    last_segment(tmp_path).write_bytes(data)
    for _ in range(2):  # and it is not forgotten
        summary, said = replayed(capsys, tmp_path)
        assert summary["input"]["frames"] == 20
        assert "1 of the journal's entries are damaged" in said
        (note,) = Rig(tmp_path).health().notes
        assert "1 of the journal's entries are damaged" in note


def test_a_lost_checkpoint_is_made_again_from_the_other_tiers(tmp_path):
    rig = Rig(tmp_path)
    rig.send_acked((1, 1, [*frames(0, 50, [11]), fault(10, 20)]))
    rig.sidecar.checkpoint()
    rig.send(*frames(50, 10, [55]))
    (tmp_path / CHECKPOINT).write_bytes(b"nothing of use")
    again = Rig(tmp_path)
    assert again.summary() == rig.summary()
    assert again.sidecar.applier.memory.sequences == {("p", "b"): 1}
    assert ["checkpoint-2 is damaged" in note for note in again.health().notes] == [True]
    assert Rig(tmp_path).health().notes == ()


def test_what_is_kept_outlasts_a_restart_with_its_entry(tmp_path):
    rig = Rig(tmp_path)
    rig.sidecar.keep("test/a", b"1")
    rig.sidecar.keep("test/b", b"2")
    rig.send(*frames(0, 1))
    rig = Rig(tmp_path)
    assert rig.sidecar.applier.memory.kept == {"test/a": b"1", "test/b": b"2"}
    rig.sidecar.keep("test/a", None)
    rig.sidecar.tick()
    assert Rig(tmp_path).sidecar.applier.memory.kept == {"test/b": b"2"}


def test_a_restart_reads_the_tail_and_not_the_length(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_TAIL_ENTRIES", 50)
    rig = Rig(tmp_path)
    for at in range(520):
        rig.send(*frames(at, 1))
    again = Rig(tmp_path)
    assert 0 < again.entries_read < 50
    assert again.summary()["input"]["frames"] == 520


def test_under_the_cap_frames_go_and_history_stays(tmp_path, capsys):
    rig = Rig(tmp_path, cap=CAP)
    overfill(rig)
    assert events(rig.summary()) == (200, 0, 200)
    assert rig.health().journal_bytes == folder_size(tmp_path)
    assert Rig(tmp_path, cap=CAP).summary() == rig.summary()
    summary, said = replayed(capsys, tmp_path)
    assert "start is gone" in said
    assert summary["input"]["records"]["fault"] == 200
    assert summary["models"] == rig.summary()["models"]
    assert 90_000 < summary["input"]["frames"] < 140_000


def test_a_backlog_that_joins_coverage_from_before_the_reach_is_so_in_a_replay(tmp_path, capsys):
    rig = Rig(tmp_path, cap=CAP // 5)
    overfill(rig, 30)
    overfill(rig, 8, first=31)
    rig.sidecar.checkpoint()
    rig.sidecar.store.cap = CAP  # so that no more frames go
    overfill(rig, 1, first=30)
    rig.deriver.catch_up()
    rig.sidecar.checkpoint()
    assert events(rig.summary()) == (39, 0, 39)
    summary, said = replayed(capsys, tmp_path)
    assert "start is gone" in said
    assert summary["models"] == rig.summary()["models"]


def test_tuning_compares_points_and_the_present_settings_where_there_are_frames(tmp_path, capsys):
    overfill(Rig(tmp_path / "state", cap=CAP // 5), 100)
    flags = ("--try-thresholds", "0.4,0.5,0.6", "--try-frames", "1", "--out", tmp_path / "out")
    assert command(capsys, "tune", tmp_path / "state", *flags)[0] == 0
    tuned = json.loads((tmp_path / "out" / "tune.json").read_text())["models"]["default"]
    for part in ("earlier", "held_out"):
        assert tuned[part]["events"]["tp"] > 0
        assert tuned[part]["events"] == tuned["present"][part]["events"]


def test_every_reader_takes_a_folder_whose_oldest_frames_are_gone(tmp_path, capsys):
    overfill(Rig(folder := tmp_path / "state", cap=CAP // 5), 40)
    for arguments in (
        ("inspect", folder),
        ("replay", folder, "--openmetrics", tmp_path / "past.txt", "--step", "3h"),
        ("report", folder, "--out", tmp_path / "report"),
    ):
        status, out, err = command(capsys, *arguments)
        assert status == 0, err
    assert "caught 40 of 40" in out


def test_a_model_of_alarms_alone_keeps_them_when_the_frames_go(tmp_path, capsys):
    rig = Rig(tmp_path, cap=CAP)
    for start in range(0, 200_000, 1000):
        alarm = {"type": "alarm", "asset": "fan", "model": "plc", "t": T0 + start + 11}
        rig.send(run_of(start, 1000), alarm, fault(start + 10, start + 20, asset="fan"))
    assert events(replayed(capsys, tmp_path)[0], "plc") == (200, 0, 0)


def test_a_reader_that_is_overtaken_by_pruning_misses_nothing(tmp_path):
    rig, notes = Rig(tmp_path, cap=CAP), []
    overfill(rig, 40)
    records = read_state(tmp_path, Settings(), notes=notes)
    read = [next(records)]
    overfill(rig, 200, first=40)
    read += records
    assert sum(hasattr(record, "cls") for record in read) == 40
    assert sum(len(record.t) for record in read if hasattr(record, "score")) == 40_000
    assert notes == []


def test_changed_settings_evaluate_the_journal_again(tmp_path):
    records = [*frames(0, 100, [11, 12, 50]), fault(10, 20)]
    Rig(tmp_path).send(*records)
    assert events(Rig(tmp_path).summary()) == (1, 0, 1)
    stricter = Rig(tmp_path, {"confirm": {"frames": 2}})
    assert (events(stricter.summary()), stricter.health().notes) == ((1, 0, 0), ())
    dearer = Rig(tmp_path, {"confirm": {"frames": 2}, "cost": {"miss": 9}})
    assert (dearer.entries_read, events(dearer.summary())) == (0, (1, 0, 0))


def test_a_raised_max_future_lets_in_what_was_refused(tmp_path):
    Rig(tmp_path).send({"type": "frame", "t": 4_000_000_000, "score": 0})
    assert Rig(tmp_path).summary()["input"]["rejected"] == {"future": 1}
    assert Rig(tmp_path, {"live": {"max_future": "36500d"}}).summary()["input"]["frames"] == 1


def test_changed_settings_remember_a_producer_whose_messages_are_gone(tmp_path):
    rig, first = Rig(tmp_path, cap=CAP), (1, 1, frames(0, 10, asset="slow"))
    rig.send_acked(first)
    overfill(rig)
    changed = Rig(tmp_path, {"confirm": {"threshold": 0.7}}, cap=CAP)
    changed.send_acked((2, 2, frames(10, 10, asset="slow")), first)
    assert (changed.health().sequence_gaps, changed.health().duplicate_messages) == (0, 1)


@pytest.mark.parametrize("name", ["checkpoint", "labels", "history"])
def test_another_program_s_file_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("precious")
    with pytest.raises(StreamevalError, match=f"would overwrite its '{name}'"):
        Rig(tmp_path)
    assert os.listdir(tmp_path) == [name]


def test_another_program_s_file_costs_no_journal(tmp_path, capsys):
    (tmp_path / "sidecar.log").write_bytes(bytes(2 * CAP))
    overfill(Rig(tmp_path, cap=CAP), 20)
    assert events(replayed(capsys, tmp_path)[0]) == (20, 0, 20)


def test_a_lower_cap_makes_room_on_a_disk_too_full_for_a_checkpoint(tmp_path, monkeypatch):
    rig = Rig(tmp_path, cap=10 * CAP)
    for start in range(0, 200_000, 1000):
        rig.send(run_of(start, 1000))
    rig.sidecar.checkpoint()
    real = checkpointer.replace_file
    monkeypatch.setattr(
        checkpointer, "replace_file", lambda *a: (full if folder_size(tmp_path) > CAP else real)(*a)
    )
    again = Rig(tmp_path, cap=CAP)
    assert folder_size(tmp_path) <= CAP
    again.sidecar.tend_store()
    assert (again.summary(), again.health().ready) == (rig.summary(), True)
    assert Rig(tmp_path, cap=CAP).health().notes == ()


def test_a_reader_that_keeps_the_lock_does_not_hold_up_the_sync(tmp_path):
    rig = Rig(tmp_path)
    rig.send(*frames(0, 1))
    loop = threading.Thread(target=rig.sidecar.tick)
    with rig.sidecar.lock:
        loop.start()
        wait_for(lambda: not rig.sidecar.store.journal.unsynced_bytes, "the sync")
    loop.join()


def test_unacknowledged_records_are_synced_within_a_second(tmp_path, monkeypatch):
    rig, now, synced = Rig(tmp_path), [5000.0], []
    monkeypatch.setattr(store.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(store, "_TAIL_SECONDS", 10**9)
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(now[0]))
    for at in range(8):
        rig.send(*frames(at, 1))
        now[0] += 0.25
    assert set(synced) == {5000.75, 5001.75}


@pytest.mark.parametrize("call", ["pwrite", "fsync"])
def test_on_a_full_disk_nothing_is_acknowledged_and_nothing_doubled(tmp_path, monkeypatch, call):
    def half_full(*arguments):
        if call == "pwrite":  # some of it lands
            real(arguments[0], arguments[1][:30], arguments[2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    rig, real = Rig(tmp_path), getattr(os, call)
    first, second = (1, 1, frames(0, 10)), (2, 1, frames(10, 10))
    with monkeypatch.context() as patch:
        patch.setattr(os, call, half_full)
        for reply in rig.send_acked(first) + rig.send_acked(first, second):
            assert "No space left" in reply["error"]
        rig.send(*frames(0, 5, asset="other"))
        assert (rig.health().disk_full, rig.health().ready) == (True, False)
        assert rig.summary()["input"]["frames"] == 15
    assert rig.sidecar.sync()
    assert [reply.get("error") for reply in rig.send_acked(first, second)] == [None, None]
    assert rig.health().ready
    assert rig.summary()["input"]["frames"] == 25
    assert Rig(tmp_path).summary() == rig.summary()


def test_a_disk_that_stays_full_costs_bounded_memory_and_no_label(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(store, "BACKLOG", 100_000)
    rig = Rig(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", full)
        overfill(rig, 50)
        assert rig.sidecar.store.journal.unsynced_bytes < 130_000
    assert rig.sidecar.sync()
    rig.sidecar.tend_store()
    assert events(Rig(tmp_path).summary()) == (50, 0, 50)
    summary, said = replayed(capsys, tmp_path)
    assert summary["input"]["records"]["fault"] == 50
    assert "while it could not be written" in said


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    (tmp_path / MARKER).write_text("format 3\n")
    with pytest.raises(StreamevalError, match="is in format 3"):
        Rig(tmp_path)
    with pytest.raises(StreamevalError, match="is in format 3"):
        list(read_state(tmp_path, Settings()))
    assert os.listdir(tmp_path) == [MARKER]
