"""python -m bench [NAME...]: runs the `run()` of each bench/NAME.py, prints, and writes JSON."""

import argparse
import dataclasses
import importlib
import json
import os
import platform
from pathlib import Path

from bench.harness import Figure, Ratio

DEFAULT = (
    "engine",
    "snapshot",
    "serve",
    "mapped_messages",
    "sidecar",
    "producer",
    "replay",
    "reading",
    "analysis",
    "tuning",
    "measures",
    "console",
)
LONG = (
    "deriving",
    "soak",
    "simulation",
    "storage",
    "months",
    "gates",
    "symptoms",
    "year",
    "busy_scrape",
    "labels",
    "label_limit",
    "fuzz",
    "memory",
    "calibration",
    "false_go",
    "promotion",
)


def describe(result: Ratio | Figure) -> str:
    if isinstance(result, Figure):
        if result.limit is None:
            return f"      {result.work}: {result.value:.4g} {result.unit}"
        mark = "ok   " if result.value <= result.limit else "OVER "
        return f"{mark} {result.work}: {result.value:.4g} {result.unit} (limit {result.limit:g})"
    return (
        f"{'ok   ' if result.reached else 'SHORT'} {result.work}: {result.ratio:.2f}x "
        f"{result.baseline} (reach {result.reach:g}, aim {result.aim:g}) {result.detail}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(DEFAULT)}; also {LONG}")
    parser.add_argument("--json", type=Path, default=Path("build/bench.json"))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*DEFAULT, *LONG}:
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    machine = {"cpus": os.cpu_count(), "platform": platform.platform()}
    results: list[dict[str, object]] = []
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or DEFAULT:
        for result in importlib.import_module(f"bench.{name}").run():
            print(describe(result), flush=True)
            results.append({"benchmark": name, **dataclasses.asdict(result)})
            arguments.json.write_text(
                json.dumps({"machine": machine, "results": results}, indent=1)
            )


if __name__ == "__main__":
    main()
