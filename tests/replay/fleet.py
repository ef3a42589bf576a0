"""A small simulated fleet with every kind of record, and ways to write it to files."""

import json
import random
import tomllib

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

START = 1_760_000_000
LENGTH = 400
ASSETS = [f"pump-{number}" for number in range(6)]
SETTINGS = """
sample = "10s"
[match]
grace = "3s"
[models.cnn]
frames = 2
[live]
idle = "off"
"""


def settings():
    return tomllib.loads(SETTINGS)


def frames():
    """In time order. One stream has a gap, one has duplicates, and one model is retired."""
    chance, rows = random.Random(1), []
    for step in range(LENGTH):
        for number, asset in enumerate(ASSETS):
            for model in ("cnn", "rms"):
                if (number, model) == (1, "cnn") and 90 < step < 150:
                    continue
                if (number, model) == (2, "rms") and 200 <= step < 330:
                    continue
                faulty = (step - 7 * number) % 100 in range(22, 35)
                over = chance.random() < (0.6 if faulty else 0.03)
                row = {"asset": asset, "model": model, "t": START + step}
                rows.append(row | {"score": round(chance.random() / 2.1 + over / 2, 3)})
                if number == 3 and step % 50 == 0:
                    rows.append(row | {"score": 0.9})
    return rows


def others():
    """Their order matters: at equal `rev`, the last version stands."""
    records = [
        {"type": "fault", "asset": asset, "t": START + onset, "end": START + onset + 12}
        for number, asset in enumerate([*ASSETS, "pump-unseen"])
        for onset in range(20 + 7 * number, LENGTH + 100, 100)
    ]
    order = {"type": "fault", "asset": "pump-0", "id": "wo-1"}
    return [
        *records,
        order | {"t": START + 270, "end": START + 280},
        order | {"t": START + 70, "end": START + 75},
        order | {"id": "wo-2", "t": START + 170},
        order | {"id": "wo-2", "retracted": True},
        {"type": "retire", "asset": "pump-2", "model": "rms", "t": START + 200},
        {"type": "exclude", "asset": "*", "t": START + 110, "end": START + 125},
        {"type": "labelled", "asset": "*", "t": START + 350},
        {"type": "regime", "asset": "pump-0", "t": START, "name": "full load"},
        # Silent on all assets but one, where it has a stream all the same (rule 4).
        {"type": "alarm", "asset": "pump-4", "model": "plc", "t": START + 50, "end": START + 55},
        {"type": "alarm", "asset": "pump-5", "model": "edge", "t": START + 58},
        *(
            {"type": "heartbeat", "asset": "pump-5", "model": "edge", "t": START + step}
            for step in range(0, 300, 10)
        ),
    ]


def records():
    return [row | {"type": "frame"} for row in frames()] + others()


def shuffled(rows):
    return random.Random(2).sample(rows, len(rows))


def write(path, rows):
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps({"type": "frame"} | row) + "\n" for row in rows))
    elif path.suffix == ".csv":
        options = pa.csv.WriteOptions(quoting_style="none", quoting_header="none")
        pa.csv.write_csv(pa.Table.from_pylist(rows), path, options)
    else:
        pa.parquet.write_table(pa.Table.from_pylist(rows), path, row_group_size=500)
    return path


def arguments(folder, rows=None, suffix=".csv", files=1):
    """Writes the fleet, its frames cut into `files` files, and gives the arguments to read it."""
    rows = frames() if rows is None else rows
    (folder / "frames").mkdir(parents=True)
    for number in range(files):
        part = rows[number * len(rows) // files : (number + 1) * len(rows) // files]
        write(folder / "frames" / f"day-{number:02}{suffix}", part)
    (folder / "settings.toml").write_text(SETTINGS)
    rest = write(folder / "others.jsonl", others())
    return [folder / "frames", rest, "--config", folder / "settings.toml"]
