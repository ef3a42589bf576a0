"""Cuts traces into tasks and paired runs, by ground truth and duty alone, never by alarms."""

import fnmatch
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from streameval.analysis.study import JUDGED, Study
from streameval.core import spans
from streameval.core.results import watched
from streameval.core.results.views import AssetView
from streameval.errors import StreamevalError, first_few
from streameval.records import ANY, Ints
from streameval.times import format_duration, format_time

AUTOMATIC_BLOCKS = 10
_MOST_BLOCKS = 100_000
_MOST_AUTOMATIC = 10_000  # most are empty where recordings lie far apart


@dataclass(frozen=True)
class Needs:
    """What a run must hold for the scoring file's metrics to be defined."""

    faults: bool
    every_class: bool
    runs: int


@dataclass(frozen=True, eq=False)
class Piece:
    """Time on one asset that every model watched."""

    asset: str
    name: str
    spans: Ints
    faults: Counter[str]  # judged ones, by class
    healthy: int  # observed, and outside every zone


@dataclass(eq=False)
class Task:
    name: str
    assets: list[str]
    classes: list[str]  # of the faults that count
    ignored: set[str]  # classes whose faults and streams do not
    runs: list[list[Piece]] = field(default_factory=list)

    def takes_stream(self, cls: str) -> bool:
        """Class `any`, and a class without faults, answer for their false alarms in every task."""
        return cls == ANY or cls not in self.ignored


def run_name(run: list[Piece]) -> str:
    return run[0].name if len(run) == 1 else f"{run[0].name} .. {run[-1].name}"


class RunPlan:
    """The tasks and their runs. `left_out` names the models that lack a task."""

    def __init__(
        self, study: Study, models: Sequence[str], groups: Mapping[str, Sequence[str]]
    ) -> None:
        self.engine, self.between = study.engine, study.between
        self.views = {name: view for name, view in sorted(study.views.items()) if view.streams}
        self.warnings: list[str] = []
        # By asset: the classes of judged faults, and (model, class, onset) of those that are not.
        self._judged: dict[str, set[str]] = defaultdict(set)
        self._unjudged: dict[str, set[tuple[str, str, int]]] = defaultdict(set)
        self._read_ledger(set(models))
        self.tasks = self._by_group(groups) if groups else self._by_class()
        self.left_out = {}
        for model in models:
            if lacking := [f"task {t.name}" for t in self.tasks if not self._has(model, t)]:
                self.left_out[model] = f"lacks {', '.join(lacking)}"
        self.models = [model for model in models if model not in self.left_out]

    def cut(self, block: int | None, needs: Needs) -> None:
        for task in self.tasks:
            self._drop_unshared_classes(task)
            shared = {asset: self._watched_by_all(task, asset) for asset in task.assets}
            self._say_what_is_lost(task, shared)
            shared = {asset: rows for asset, rows in shared.items() if len(rows)}
            if not shared:
                raise StreamevalError(
                    f"task {task.name}: there is no time that all of {', '.join(self.models)} "
                    "watched; choose with --model, or check the asset names, --from and --until"
                )
            task.runs = self._pool(task, shared, block, needs)
            if block is None and len(task.runs) < needs.runs:
                self._cut_into_blocks(task, shared, needs)

    def _read_ledger(self, models: set[str]) -> None:
        for verdict in self.engine.ledger(between=self.between):
            if verdict.kind != "fault" or verdict.model not in models:
                continue
            if verdict.verdict in JUDGED:
                self._judged[verdict.asset].add(verdict.cls)
            elif verdict.verdict != "excluded":
                self._unjudged[verdict.asset].add((verdict.model, verdict.cls, verdict.t))

    def _fault_classes(self, assets: Sequence[str]) -> list[str]:
        """The classes that some model was judged on. A year of work orders holds many others."""
        return sorted({cls for asset in assets for cls in self._judged[asset]})

    def _by_class(self) -> list[Task]:
        assets, classes = list(self.views), self._fault_classes(list(self.views))
        if not classes:
            return [Task(ANY, assets, [], set())]
        return [Task(cls, assets, [cls], set(classes) - {cls}) for cls in classes]

    def _by_group(self, groups: Mapping[str, Sequence[str]]) -> list[Task]:
        tasks = []
        for name, patterns in sorted(groups.items()):
            assets = [
                asset
                for asset in self.views
                if any(asset == one or fnmatch.fnmatchcase(asset, one) for one in patterns)
            ]
            if not assets:
                raise StreamevalError(
                    f"group {name}: no asset matches {' or '.join(patterns)}; "
                    f"the assets are {first_few(self.views, 5)}"
                )
            tasks.append(Task(name, assets, self._fault_classes(assets), set()))
        if outside := sorted(set(self.views) - {asset for t in tasks for asset in t.assets}):
            self.warnings.append(f"In no group, and left out: {first_few(outside, 5)}.")
        return tasks

    def _stream_classes(self, model: str, assets: Sequence[str]) -> set[str]:
        return {s.cls for asset in assets for s in self.views[asset].streams if s.model == model}

    def _meets(self, stream_cls: str, fault_cls: str) -> bool:
        """Whether such a stream has a part in the verdict on such a fault."""
        unclassed = fault_cls == ANY and self.engine.settings.judges_unclassed
        return unclassed or stream_cls in (ANY, fault_cls)

    def _watched_classes(self, model: str, task: Task) -> set[str]:
        own = self._stream_classes(model, task.assets)
        return {cls for cls in task.classes if any(self._meets(each, cls) for each in own)}

    def _has(self, model: str, task: Task) -> bool:
        if task.classes:
            return bool(self._watched_classes(model, task))
        return bool(self._stream_classes(model, task.assets))

    def _drop_unshared_classes(self, task: Task) -> None:
        for model in self.models:
            for cls in sorted(set(task.classes) - self._watched_classes(model, task)):
                task.classes.remove(cls)
                task.ignored.add(cls)
                self.warnings.append(
                    f"{task.name}: {model} does not watch for {cls}, so no model is judged on it."
                )

    def _streams_duty(self, task: Task, view: AssetView) -> Iterator[tuple[str, Ints]]:
        """Each deciding stream's model, and the time from its start on, less time off duty.

        An outage stays in: a dead model misses its faults, and must not be spared them.
        """
        for stream in view.streams:
            deciding = not task.classes or any(self._meets(stream.cls, c) for c in task.classes)
            if stream.model in self.models and deciding:
                rows = spans.clipped(np.array([[stream.start, view.clock]]), self.between)
                yield stream.model, spans.subtract(rows, stream.off_duty)

    def _watched_by_all(self, task: Task, asset: str) -> Ints:
        duty = list(self._streams_duty(task, self.views[asset]))
        if {model for model, _ in duty} != set(self.models):
            return spans.NO_SPANS
        # A fault that is still pending for one model is taken from all: the instant of its onset.
        unjudged = self._unjudged[asset]
        onsets = [t for model, cls, t in unjudged if model in self.models and cls in task.classes]
        holes = spans.rows_of([(t, t + 1) for t in onsets], 2)
        return spans.complement(spans.union(holes, *(spans.complement(r) for _, r in duty)))

    def _say_what_is_lost(self, task: Task, shared: dict[str, Ints]) -> None:
        lost_time = lost_faults = 0
        assets = []
        for asset, common in shared.items():
            view = self.views[asset]
            by_any = spans.union(*(rows for _, rows in self._streams_duty(task, view)))
            if len(lost := spans.subtract(by_any, common)):
                lost_time += spans.length(lost)
                lost_faults += self._faults(task, view, lost).total()
                assets.append(asset)
        if assets:
            # A fault that is taken out alone takes only the nanosecond of its onset.
            time = f" and {format_duration(lost_time)}" * (lost_time > lost_faults)
            self.warnings.append(
                f"{task.name}: {lost_faults} fault(s){time} on {first_few(assets, 5)} are left "
                "out for every model, as not all were on duty or have a verdict yet. --model "
                "narrows the field."
            )

    @staticmethod
    def _faults(task: Task, view: AssetView, rows: Ints) -> Counter[str]:
        faults = [f for f in view.faults if f.cls in task.classes and not f.excluded]
        inside = spans.contains(rows, np.array([fault.onset for fault in faults], np.int64))
        return Counter(fault.cls for fault, held in zip(faults, inside, strict=True) if held)

    def _observed(self, asset: str, rows: Ints) -> Ints:
        """Those of `rows` that any model observed. A shutdown between campaigns makes no run."""
        observed = watched.observed(self.views[asset], self.models, self.between)
        return spans.subtract(rows, spans.complement(observed))

    def _pieces(self, task: Task, asset: str, rows: Ints, block: int | None) -> Iterator[Piece]:
        view = self.views[asset]
        healthy = spans.subtract(self._observed(asset, rows), watched.zones(view.faults))
        start, end = int(rows[0, 0]), int(rows[-1, 1])
        if block and (end - start) // block > _MOST_BLOCKS:
            raise StreamevalError(f"--block cuts {asset} into over {_MOST_BLOCKS}; make it longer")
        for low, high in pairwise([*range(start, end, block or end - start), end]):
            if len(inside := spans.clipped(rows, (low, high))):
                name = f"{asset} from {format_time(low)}" if block else asset
                quiet = spans.length(spans.clipped(healthy, (low, high)))
                yield Piece(asset, name, inside, self._faults(task, view, inside), quiet)

    def _pool(
        self, task: Task, shared: dict[str, Ints], block: int | None, needs: Needs
    ) -> list[list[Piece]]:
        """Neighbours join until they hold a fault and a negative. The rest joins the last run."""
        pieces = [
            p for asset, rows in shared.items() for p in self._pieces(task, asset, rows, block)
        ]
        classes = {cls for piece in pieces for cls in piece.faults}
        if needs.faults and not classes:
            raise StreamevalError(
                f"task {task.name} has no fault that every model was judged on, so its metrics are "
                "undefined. Give --faults and check their asset names, choose with --model, or "
                "set the tasks with --group (one task for everything: --group 'all=*')"
            )
        runs: list[list[Piece]] = []
        run, seen, healthy = [], set[str](), 0
        for piece in pieces:
            run.append(piece)
            seen, healthy = seen | set(piece.faults), healthy + piece.healthy
            enough = seen == classes if needs.every_class else seen or not needs.faults
            if enough and healthy >= self.engine.settings.sample:
                runs.append(run)
                run, seen, healthy = [], set(), 0
        return [*runs[:-1], (runs[-1] if runs else []) + run]

    def _cut_into_blocks(self, task: Task, shared: dict[str, Ints], needs: Needs) -> None:
        observed = sum(spans.length(self._observed(asset, rows)) for asset, rows in shared.items())
        block = math.ceil(observed / max(AUTOMATIC_BLOCKS, 2 * needs.runs)) + 1
        elapsed = sum(int(rows[-1, 1] - rows[0, 0]) for rows in shared.values())
        block = max(block, elapsed // _MOST_AUTOMATIC + 1)
        runs = self._pool(task, shared, block, needs)
        if len(runs) > len(task.runs):
            self.warnings.append(
                f"{task.name}: its assets make only {len(task.runs)} run(s), so runs are blocks of "
                f"{format_duration(block)}, taken to be independent. --block sets their length."
            )
            task.runs = runs
