"""The files of a ranking. Nothing in them depends on the time, or on where they are written."""

import dataclasses
import hashlib
import json
import platform
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from streameval import __version__
from streameval.analysis.hashes import json_sha256, sha256_of
from streameval.analysis.outputs import csv_text, encoded, json_text, save
from streameval.analysis.ranking.leaderboard import Leaderboard
from streameval.analysis.ranking.page import render_page
from streameval.analysis.ranking.results import Row
from streameval.analysis.ranking.scoring import Scoring
from streameval.errors import StreamevalError

NAMES = {
    "leaderboard": "leaderboard.csv",
    "breakdown": "score_breakdown.json",
    "page": "leaderboard.html",
    "results": "results_from_traces.csv",
    "manifest": "export_manifest.json",
}
_PACKAGES = ("numpy", "scipy", "PyYAML", "Jinja2", "matplotlib")


def output_paths(scoring: Scoring, out: Path | None) -> dict[str, Path]:
    """`audit.export` names the files, and `out` replaces their folder."""
    named = {kind: Path(path) for kind, path in scoring.export.items()}
    if out is None and not named:
        raise StreamevalError("say where to write: give --out, or audit.export in the scoring file")
    for path in named.values() if out is None else ():
        if path.anchor or ".." in path.parts:  # scoring files are passed around
            raise StreamevalError(f"audit.export: {path} is outside this folder; give --out")
    folder = out or next(iter(named.values())).parent
    paths = {kind: named.get(kind, folder / name) for kind, name in NAMES.items()}
    if len({path.name.lower() for path in paths.values()}) < len(paths):
        raise StreamevalError("audit.export takes the name of another output; choose another")
    return paths if out is None else {kind: out / path.name for kind, path in paths.items()}


def earlier_outputs(manifest: Path) -> list[Path]:
    """The files beside a manifest that it vouches for, and that nobody has changed since."""
    try:
        listed = {
            one["name"]: one["sha256"] for one in json.loads(manifest.read_bytes())["outputs"]
        }
    except (OSError, ValueError, KeyError, TypeError):  # there is none, or it is not ours
        return []
    named = (path for path in manifest.parent.iterdir() if path.name in listed and path.is_file())
    return [path for path in named if sha256_of(path) == listed[path.name]]


def write(
    board: Leaderboard,
    scoring: Scoring,
    paths: dict[str, Path],
    inputs: list[dict[str, str]],
    options: dict[str, object],
    trace_results: Sequence[Row] | None,
) -> None:
    texts = {
        "leaderboard": csv_text([dataclasses.asdict(row) for row in board.rows]),
        "breakdown": json_text(board.breakdown),
        "page": render_page(board, scoring, inputs),
    }
    if trace_results is not None:
        texts["results"] = csv_text(trace_results)
    weights, anchors = scoring.task_weights, scoring.normalization.anchors
    expert = {"owner": weights.owner, "source": weights.source, "w_i": weights.w_i}
    texts["manifest"] = json_text(
        {
            "inputs": inputs,
            "options": options,
            "anchors": {"scores": anchors, "sha256": json_sha256(anchors)} if anchors else None,
            "outputs": [
                {"name": paths[kind].name, "sha256": hashlib.sha256(encoded(text)).hexdigest()}
                for kind, text in texts.items()
            ],
            "versions": {"streameval": __version__, "python": platform.python_version()}
            | {name: metadata.version(name) for name in _PACKAGES},
            "seed": scoring.gating.seed,
            "baseline": board.baseline,
            "stability_line": scoring.stability_line,
            "expert_weights": expert if weights.scheme == "expert" else None,
            "references": scoring.references,
        }
    )
    for kind, text in texts.items():  # the manifest comes last, so it vouches for whole files
        save(paths[kind], text)
