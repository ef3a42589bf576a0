import subprocess
import sys

from bench.fuzz import ROOT, UNCOMPILED, mutated_messages


def test_good_frames_among_mutated_messages_all_count():
    good, refused = mutated_messages(10_000, seed=2)
    assert (good, refused > 5000) == (1000, True)


def test_no_decoder_crashes_on_damaged_input():
    command = [sys.executable, "-m", "bench.fuzz", "--seeded", "40"]
    done = subprocess.run(command, cwd=ROOT, env=UNCOMPILED, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {"messages", "entries", "traces"} < set(done.stdout.splitlines())
