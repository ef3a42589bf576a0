"""Scoring files and results for the tests."""

import copy
import csv

import yaml

from tests.support import CASES

CASE = CASES / "ranking"
METRICS = "scoring.aggregation.metrics"
WEIGHTS = "scoring.aggregation.weights"
NORM = "scoring.normalization"
ANCHORS = "scoring.normalization.params.fixed_anchor"
RANKING = "scoring.ranking"
GATING = "scoring.stability.gating"


def scoring_file(folder, *changes):
    """The worked example's file with `changes`: values by dotted path. None removes a key."""
    document = yaml.safe_load((CASE / "scoring.yaml").read_text())
    for path, value in (item for change in changes for item in change.items()):
        *parents, key = path.split(".")
        block = document
        for parent in parents:
            block = block.setdefault(parent, {})
        block[key] = copy.deepcopy(value)
        if value is None:
            del block[key]
    path = folder / "scoring.yaml"
    path.write_text(yaml.safe_dump(document, allow_unicode=True, sort_keys=False), "utf-8")
    return path


def metrics(directions, anchor=None):
    """Changes that score these metrics against one anchor, by default 1: score_norm is then x."""
    return {
        f"{METRICS}.include": list(directions),
        f"{METRICS}.directions": directions,
        f"{ANCHORS}.anchors": ["a"],
        f"{ANCHORS}.anchor_scores": {"a": anchor or dict.fromkeys(directions, 1)},
        f"{RANKING}.tie_break": [],
    }


F1 = metrics({"F1_macro": "max"})


def row(model, task="t", run=1, samples=1, **values):
    return {"model_id": model, "task": task, "run": run, "samples": samples, **values}


def f1_rows(task="t", **models):
    """Each model's F1_macro, run by run."""
    return [
        row(model, task, run, F1_macro=value)
        for model, values in models.items()
        for run, value in enumerate(values, 1)
    ]


def by_name(board, field="score_norm"):
    return {one.model_id: getattr(one, field) for one in board.rows}


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
