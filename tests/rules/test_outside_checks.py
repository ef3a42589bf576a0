"""Where the rules meet those of other libraries, so do the figures."""

import numpy as np
import pytest
from sklearn import metrics
from timescoring.annotations import Annotation
from timescoring.scoring import EventScoring

from streameval.core.engine import Engine
from streameval.records import Fault, StreamKey
from streameval.settings import Settings

PERIOD = 100_000_000  # 10 Hz, the rate at which timescoring works
FRAMES = 3000


def events(rng, longest, spacing):
    """Sorted, disjoint (first frame, last frame + 1)."""
    edges = np.cumsum(rng.integers(1, [spacing, longest], (FRAMES, 2))).reshape(-1, 2)
    return edges[edges[:, 1] < FRAMES].tolist()


def mask(spans):
    result = np.zeros(FRAMES, bool)
    for start, end in spans:
        result[start:end] = True
    return result


def figures(scores, faults, settings):
    engine = Engine(Settings(settings))
    engine.add_frames(engine.stream_id(StreamKey()), np.arange(FRAMES) * PERIOD, scores)
    for start, end in faults:
        engine.add(Fault(asset="default", t=start * PERIOD, end=end * PERIOD))
    return engine.evaluate().summary()["models"]["default"]


@pytest.mark.parametrize("seed", range(10))
def test_the_seconds_matrix_is_scikit_learns_per_frame_matrix(seed):
    rng = np.random.default_rng(seed)
    faults, threshold = events(rng, longest=60, spacing=200), rng.uniform(0.3, 0.9)
    truth = mask(faults)
    scores = rng.random(FRAMES) + 0.3 * truth
    seconds = figures(scores, faults, {"confirm": {"threshold": threshold}})["seconds"]

    alarms = scores >= threshold
    frames = [seconds[key] * 10 for key in ("tn", "fp", "fn", "tp")]
    assert frames == pytest.approx(metrics.confusion_matrix(truth, alarms).ravel().tolist())
    for key in ("accuracy", "recall", "precision", "f1"):
        assert seconds[key] == pytest.approx(getattr(metrics, f"{key}_score")(truth, alarms))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("early", "grace"), [(0, 0), (0.5, 0), (1, 2.5)])
def test_the_event_counts_are_timescorings(seed, early, grace):
    rng = np.random.default_rng(seed)
    faults, alarms = events(rng, longest=30, spacing=200), events(rng, longest=20, spacing=150)
    settings = {"sample": "5s", "match": {"early": early, "grace": grace}}
    # Without a later clock, a last window that outlasts the frames would be pending.
    faults = [(start, end) for start, end in faults if end + 10 * grace <= FRAMES]
    ours = figures(mask(alarms).astype(float), faults, settings)["events"]

    tolerances = EventScoring.Parameters(
        toleranceStart=early, toleranceEnd=grace, maxEventDuration=600, minDurationBetweenEvents=0
    )
    theirs = EventScoring(Annotation(mask(faults), 10), Annotation(mask(alarms), 10), tolerances)
    assert min(theirs.tp, theirs.fp, theirs.refTrue - theirs.tp) > 0
    assert (ours["tp"], ours["fp"], ours["fn"]) == (
        theirs.tp,
        theirs.fp,
        theirs.refTrue - theirs.tp,
    )
    assert (ours["recall"], ours["precision"], ours["f1"]) == pytest.approx(
        (theirs.sensitivity, theirs.precision, theirs.f1)
    )
