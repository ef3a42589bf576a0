import json

from tests.replay.commands import replay
from tests.support import assert_holds, public_data


def test_nab_gives_the_expected_summary():
    nab = public_data("nab")
    summary = replay(
        nab / "scores", "--faults", nab / "faults.csv", "--config", nab / "settings.toml"
    )
    assert_holds(summary, json.loads((nab / "expected.json").read_text()))


def test_nab_by_row_gives_the_counts_that_nab_published():
    nab = public_data("nab")
    summary = replay(
        *(nab / "scores", "--column", "t=row", "--config", nab / "settings.toml", "--jobs", 2),
        *("--faults", nab / "faults-by-row.csv", "--exclusions", nab / "probation-by-row.csv"),
    )
    published = json.loads((nab / "published.json").read_text())
    assert len(published) == 5
    assert_holds({name: model["seconds"] for name, model in summary["models"].items()}, published)


def test_a_nab_result_file_needs_only_a_threshold():
    path = public_data("nab") / "as-published" / "numenta_nyc_taxi.csv"
    threshold = 0.5421876907348634
    rows = [line.split(",") for line in path.read_text().splitlines()[1:]]
    pairs = [(float(row[2]) >= threshold, row[4] == "1") for row in rows]
    cells = {"tp": (True, True), "fn": (False, True), "fp": (True, False), "tn": (False, False)}

    (model,) = replay(path, "--threshold", threshold)["models"].values()

    assert_holds(model["seconds"], {key: 1800 * pairs.count(pair) for key, pair in cells.items()})
    assert model["events"]["tp"] + model["events"]["fn"] == 5


def test_telemanom_gives_the_counts_of_its_result_file():
    data = public_data("telemanom")
    summary = replay(
        *("--alarms", data / "alarms.csv", "--faults", data / "faults.csv"),
        *("--config", data / "settings.toml"),
    )
    assert_holds(summary["models"]["lstm"]["events"], {"tp": 87, "fn": 18, "fp": 13})
