"""Small simulated traces whose right answers can be worked out by eye."""

import json

import numpy as np


def frames(asset, model, length, over=(), *, start=0, cls="any", gaps=()):
    """A frame each second: 0.9 in the spans `over`, else 0.1, and none in `gaps`."""
    t = [s for s in range(start, length) if not any(a <= s < b for a, b in gaps)]
    score = [0.9 if any(a <= s < b for a, b in over) else 0.1 for s in t]
    return {"type": "frame", "asset": asset, "model": model, "class": cls, "t": t, "score": score}


def fault(asset, t, length=10, cls="any"):
    return {"type": "fault", "asset": asset, "class": cls, "t": t, "end": t + length}


def write(folder, records, name="trace.jsonl"):
    path = folder / name
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def noisy_fleet(assets=("a", "b", "c"), models=("m",), length=6000, seed=3):
    """Noise, one-frame spikes, and a fault of 20 s every 200 s that lifts the score."""
    rng, records = np.random.default_rng(seed), []
    for asset in assets:
        onsets = range(100, length - 50, 200)
        records += [fault(asset, t, 20, ("bearing", "belt")[t // 200 % 2]) for t in onsets]
        for model in models:
            score = rng.normal(0.2, 0.06, length)
            score[rng.random(length) < 0.004] = 0.95
            for t in onsets:
                score[t + 2 : t + 20] += rng.uniform(0.25, 0.6)
            records.append(frames(asset, model, length) | {"score": score.round(4).tolist()})
    return records
