"""A labels file that loses most of its rows."""

import pytest

from streameval.live.inquiries import GuardInquiry
from streameval.live.sources.label_file import LabelFile
from streameval.live.sources.label_memory import LabelMemory
from streameval.settings import Settings
from streameval.traces.inputs import Inputs
from tests.devices.test_label import T, events, watch
from tests.devices.test_label_file import HEADER, Receiver, quick  # noqa: F401
from tests.sidecar.process import serve, wait_for
from tests.sidecar.rig import T0, Rig, frames
from tests.support import ROOT


def write(path, numbers):
    rows = [f"w{n},p,{T + 200 + 10 * n},{T + 201 + 10 * n}\n" for n in numbers]
    path.with_suffix(".new").write_text(HEADER + "".join(rows))
    path.with_suffix(".new").replace(path)


@pytest.fixture
def follow(tmp_path):
    """Starts a labels file, or starts it again on the same state folder."""
    receiver, sources = Receiver(), []

    def start(numbers, guard):
        for source in sources:
            source.stop()
        write(tmp_path / "faults.csv", numbers)
        inputs = Inputs(faults=(str(tmp_path / "faults.csv"),))
        sources[:] = [
            LabelFile(inputs, Settings(), receiver.submit, LabelMemory(tmp_path), guard=guard)
        ]
        sources[0].start()
        return sources[0]

    start.stand = lambda count: wait_for(lambda: len(receiver.ends()) == count, timeout=30)
    yield start
    sources[0].stop()


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [(10, [], "10 of 10"), (10, range(4), "6 of 10"), (10, range(5), None), (9, [], None)],
)
def test_it_warns_when_more_than_half_of_ten_or_more_go(follow, caplog, before, after, said):
    follow(range(before), guard=False)
    follow.stand(before)
    source = follow(after, guard=False)
    follow.stand(len(after))
    if said is None:
        assert source.warning is None
    else:
        assert f"{said} labels have left the file, and were retracted" in source.warning
        assert source.warning in caplog.text


def test_the_guard_holds_across_restarts_however_many_rows_are_added(follow):
    follow(range(10), guard=True)
    follow.stand(10)
    for _ in range(2):
        source = follow(range(20, 50), guard=True)
        wait_for(lambda s=source: "10 of 10 labels have left" in (s.problem or ""))
        follow.stand(40)
    assert source.answer(GuardInquiry(confirm=True))["waiting"] == 10
    follow.stand(30)
    wait_for(lambda: source.problem is None)
    assert source.warning is None


def test_the_guard_lets_go_when_most_rows_return(follow, tmp_path):
    follow(range(10), guard=True)
    follow.stand(10)
    source = follow([], guard=True)
    wait_for(lambda: source.problem)
    write(tmp_path / "faults.csv", range(9))
    follow.stand(9)
    wait_for(lambda: source.problem is None)


def test_label_confirm(tmp_path, command):
    write(path := tmp_path / "faults.csv", range(10))
    flags = "--state", tmp_path / "state", "--labels", path, "--labels-guard"
    with serve(*flags, settings='[live]\nidle = "off"\n') as served:
        watch(served, "p")
        served.wait(lambda summary: summary["models"]["p"]["events"]["fn"] == 10)
        confirm = "label", "confirm", "--to", served.acked, "--timeout", "60s"
        assert command(*confirm)[1].endswith(": nothing was waiting\n")
        write(path, [])
        served.wait(lambda summary: "label confirm" in str(summary["warnings"]))
        assert served.metric("streameval_source_up", source="labels") == 0
        assert events(served, "p") == {"fn": 10, "fp": 1}
        assert command(*confirm)[:2] == (0, f"{served.acked}: 10 labels retracted\n")
        assert events(served, "p") == {"fp": 1}


@pytest.mark.parametrize(
    "name", ["Dockerfile", "compose.yml", "kubernetes/sidecar.yml", "systemd/streameval.service"]
)
def test_the_shipped_deployments_set_it(name):
    assert "--labels-guard" in (ROOT / "deploy" / name).read_text()


@pytest.mark.parametrize("is_known", [True, False])
@pytest.mark.parametrize("moved", [10, 4])
def test_an_export_that_takes_up_a_new_name_loses_no_label(tmp_path, is_known, moved):
    path, renamed = tmp_path / "faults.csv", {"aliases": {"old": "new"}}
    rig = Rig(tmp_path / "state", renamed if is_known else {})
    rig.send(frames(0, 200, range(0, 100, 10), asset="old"))

    def put(message):
        rig.send(*message.payloads)
        message.reply(None)

    source = LabelFile(
        Inputs(faults=(str(path),)), rig.settings, put, LabelMemory(None), guard=is_known
    )
    for names in (["old"] * 10, ["new"] * moved + ["old"] * (10 - moved)):
        rows = [f"w{n},{names[n]},{T0 + 10 * n},{T0 + 10 * n + 2}\n" for n in range(10)]
        path.write_text(HEADER + "".join(rows))
        source.deliver_once()
    rig.change_to(renamed)
    assert (rig.summary()["models"]["default"]["events"]["tp"], source.problem) == (10, None)
