"""One flipped bit, anywhere, costs at most its block, and is always told."""

import logging
import random
import shutil

import pytest

from streameval.live.sources.label_memory import LabelMemory
from streameval.parsing import parse_record
from streameval.records import identity
from streameval.state import backup
from streameval.state.blocks import is_torn, pack_block, read_blocks
from streameval.state.folder import CHECKPOINT, HISTORY, LABEL_MEMORY, MARKER
from tests.sidecar.rig import T0, Rig, events, fault, frames, replayed
from tests.sidecar.test_state import CAP, overfill
from tests.support import command


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A folder whose oldest frames are gone, with three acknowledged entries in its journal."""
    folder = tmp_path_factory.mktemp("whole")
    rig = Rig(folder, cap=CAP)
    overfill(rig, 130)
    assert rig.sidecar.store.archive.reaches
    rig.sidecar.checkpoint()
    for seq in (1, 2, 3):
        rig.send_acked((seq, seq, frames(130_000 + 10 * seq - 10, 10)))
    row = parse_record(fault(5, 6, id="from-file", asset="elsewhere"))
    LabelMemory(folder).note([(row.asset, {identity(row): row})], 1, None)
    return folder, rig.summary()


def flip(path, bit):
    data = bytearray(path.read_bytes())
    data[bit // 8] ^= 1 << bit % 8
    path.write_bytes(data)


def test_every_bit_of_a_last_block_is_damage_and_every_cut_is_torn():
    block = pack_block(7, b"\x00\x01 some entry \x00")
    for bit in range(8 * len(block)):
        flipped = bytearray(block)
        flipped[bit // 8] ^= 1 << bit % 8
        assert not list(read_blocks(bytes(flipped)))
        assert not is_torn(bytes(flipped)), bit
    for cut in range(len(block)):
        assert is_torn(block[:cut])
        assert is_torn(block[:cut] + bytes(len(block) - cut))
        assert is_torn(block[:cut] + bytes(4096))


@pytest.mark.parametrize("pattern", [HISTORY, CHECKPOINT, LABEL_MEMORY, "*.frames", "*.journal"])
def test_a_flip_costs_at_most_its_block_and_is_told(tmp_path, caplog, whole, pattern):
    source, summary = whole
    rng, original = random.Random(pattern), sorted(source.glob(pattern))[-1]
    bits = 8 * original.stat().st_size
    for bit in (0, 8 * 17, bits - 1, bits - 8 * 4, *(rng.randrange(bits) for _ in range(6))):
        folder = shutil.copytree(source, tmp_path / str(bit))
        flip(folder / original.name, bit)
        found = backup.check(folder).notes
        assert any("damaged" in note and original.name in note for note in found), bit
        caplog.clear()
        with caplog.at_level(logging.WARNING):
            rig = Rig(folder, cap=2 * CAP)
        assert any("damaged" in note for note in rig.health().notes), bit
        assert "damaged" in caplog.text
        if pattern == "*.journal":
            assert rig.summary()["input"]["frames"] >= summary["input"]["frames"] - 10
            assert events(rig.summary()) == events(summary)
        else:
            assert rig.summary() == summary
            assert len(rig.sidecar.store.tiers.damage.losses) <= (pattern == "*.frames")
        memory = LabelMemory(folder)
        assert memory.load()
        assert [row.id for row in memory.rows("elsewhere").values()] == ["from-file"]


def test_a_replay_says_damaged_in_its_summary_and_loses_one_block(tmp_path, capsys, whole):
    folder = shutil.copytree(whole[0], tmp_path / "state")
    before = replayed(capsys, folder)[0]["input"]["frames"]
    flip(max(folder.glob("*.frames")), 8 * 100)
    summary, _ = replayed(capsys, folder)
    assert 0 < before - summary["input"]["frames"] <= 4096
    assert any("damaged" in text for text in summary["warnings"])


def test_a_damaged_marker_is_mended_or_named(tmp_path, capsys, whole):
    source, summary = whole
    folder = shutil.copytree(source, tmp_path / "state")
    for bit in range(8 * len("format 2\n")):
        shutil.copy(source / MARKER, folder / MARKER)
        flip(folder / MARKER, bit)
        _, out, err = command(capsys, "state", "info", folder)
        assert "damaged" in out + err, (folder / MARKER).read_bytes()
    rig = Rig(folder, cap=CAP)
    assert (rig.summary(), (folder / MARKER).read_text()) == (summary, "format 2\n")


@pytest.mark.parametrize("name", [HISTORY, CHECKPOINT, "*.frames"])
def test_a_file_that_is_gone_takes_no_other_with_it(tmp_path, whole, name):
    folder = shutil.copytree(whole[0], tmp_path / "state")
    sorted(folder.glob(name))[0].unlink()
    frames_before = sum(path.stat().st_size for path in folder.glob("*.frames"))
    rig = Rig(folder, cap=2 * CAP)
    assert any("damaged" in note for note in rig.health().notes)
    assert sum(path.stat().st_size for path in folder.glob("*.frames")) > 0.98 * frames_before
    rig.send({"type": "frame", "t": T0 + 130_030, "score": 0.1})
    assert Rig(folder, cap=2 * CAP).summary() == rig.summary()
