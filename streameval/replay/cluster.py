"""Runs the steps of `shards` on a Dask cluster. Only tallies and verdicts come back."""

# Dask has few type annotations.
# mypy: disable-error-code="no-untyped-call"

import asyncio
import dataclasses
import heapq
import importlib.metadata
import os
from collections import Counter
from functools import partial
from typing import Any

from msgspec import structs

from streameval import __version__
from streameval.core.results.evaluation import merge_evaluations
from streameval.errors import StreamevalError, require_extra
from streameval.replay import shards
from streameval.replay.loading import Answer, Query
from streameval.replay.overview import with_overview
from streameval.replay.progress import progress_bar
from streameval.replay.read_ahead import grouped
from streameval.replay.trace import split_all
from streameval.settings import Settings
from streameval.traces.files import is_uri
from streameval.traces.inputs import Inputs, find_sources
from streameval.traces.source import Source

TASK_BYTES = 128 << 20  # of text, read by one task; its rows are held in memory
CONNECT_SECONDS = 10
WORKER_SECONDS = 60


def replay_on_cluster(
    address: str, inputs: Inputs, settings: Settings, query: Query, *, progress: bool = False
) -> Answer:
    require_extra("dask", "--scheduler", "dask", "distributed")
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    inputs = _for_workers(inputs, settings)
    with _connect(address) as client:
        try:
            threads = _check_workers(client, address)
            return _run(client, inputs, settings, query, threads, progress)
        except KilledWorker as error:
            raise StreamevalError(f"workers keep dying, perhaps short of memory: {error}") from None
        except FutureCancelledError as error:
            raise StreamevalError(f"the cluster at {address} gave up: {error}") from None


def _connect(address: str) -> Any:
    from distributed import Client, Security
    from distributed.core import rpc

    async def greet() -> None:
        # A Client would wait for ever on a port that takes the connection and says nothing.
        secrets = Security().get_connection_args("client")
        async with rpc(address, connection_args=secrets) as scheduler:
            await asyncio.wait_for(scheduler.identity(), CONNECT_SECONDS)

    try:
        asyncio.run(greet())
        return Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        why = str(error) or f"nothing within {CONNECT_SECONDS:g} s"
        raise StreamevalError(f"no Dask scheduler answers at {address}: {why}") from None


def _for_workers(inputs: Inputs, settings: Settings) -> Inputs:
    """Workers have another working directory, and not our standard input."""

    def absolute(argument: str) -> str:
        block, colon, path = argument.partition(":")
        if colon and block in settings.sources and not is_uri(argument):
            return f"{block}:{absolute(path)}"
        if argument == "-" or argument.startswith(("/dev/stdin", "/dev/fd/")):
            raise StreamevalError("workers cannot read a pipe; with --scheduler, name files")
        return argument if is_uri(argument) else os.path.abspath(os.path.expanduser(argument))

    kinds = ("traces", "faults", "alarms", "exclusions")
    paths: dict[str, Any] = {kind: tuple(map(absolute, getattr(inputs, kind))) for kind in kinds}
    return dataclasses.replace(inputs, **paths)


def _check_workers(client: Any, address: str) -> int:
    """Gives the number of their threads. Another version might judge by other rules."""
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise StreamevalError(f"no worker joined {address} within {WORKER_SECONDS} s") from None
    found = client.run(importlib.metadata.version, "streameval", on_error="return")
    for worker, version in found.items():
        if version != __version__ and not isinstance(version, OSError):  # OSError: it just died
            has = f"version {version}" if isinstance(version, str) else "none"
            raise StreamevalError(f"worker {worker} needs streameval {__version__}, and has {has}")
    return max(1, sum(client.nthreads().values()))


def _find_parts(
    inputs: Inputs, settings: Settings, threads: int, task_bytes: int
) -> tuple[list[Source], list[list[Source]]]:
    """Runs on a worker, since the client may have no access to the files."""
    sources = find_sources(inputs, settings)
    for source in sources:
        if source.is_state:
            raise StreamevalError(f"{source.name}: replay a state folder without --scheduler")
    overviewed = with_overview(sources, settings)
    share = sum(source.size for source in sources) // threads + 1
    parts = split_all(overviewed, min(task_bytes, max(share, task_bytes // 16)))
    # Small files may be compressed, so a task that they share takes fewer bytes.
    return sources, list(grouped(parts, min(share, task_bytes // 8)))


def _run(
    client: Any, inputs: Inputs, settings: Settings, query: Query, count: int, progress: bool
) -> Answer:
    from distributed import as_completed

    search = partial(_find_parts, inputs, settings, count, TASK_BYTES)
    sources, groups = client.submit(search, pure=False).result()
    futures = client.compute(_graph(sources, groups, settings, query, count))
    with progress_bar("Reading", len(futures), progress) as show:
        for done, future in enumerate(as_completed(futures, loop=client.loop), 1):
            if future.status == "error":
                future.result()
            show(done)
    results = client.gather(futures)
    return _answer(results[-count - 1], results[-count:])


def _graph(
    sources: list[Source],
    groups: list[list[Source]],
    settings: Settings,
    query: Query,
    count: int,
) -> list[Any]:
    """What each group's reading noted, then what each shard judged."""
    from dask.delayed import delayed

    def task(step: Any, *constants: Any) -> Any:
        return delayed(partial(step, *constants), pure=False)  # Dask does not look into a partial

    dealt = [task(shards.deal, group, count)() for group in groups]
    dealt.append(task(shards.deal_last, settings, count)(*(pieces[0] for pieces in dealt)))
    finished = []
    for shard in range(count):
        state = task(shards.begin, settings)()
        for pieces in dealt:
            state = task(shards.advance)(state, pieces[1 + shard])
        finished.append(task(shards.finish, sources, settings, shard, count)(state))
    rosters = [shard[0] for shard in finished]
    judged = [task(shards.judge, query)(shard[1], dealt[-1][0], *rosters) for shard in finished]
    return [pieces[0] for pieces in dealt] + judged


def _answer(dealt: shards.Dealt, judged: list[Answer]) -> Answer:
    notes, shared = dealt.notes, Counter(dealt.shared)
    evaluation = merge_evaluations([shard.evaluation for shard in judged])
    for kind, count in shared.items():
        evaluation.input.records[kind] -= count * (len(judged) - 1)
    evaluation.input.rejected = dict(
        sorted((notes.rejected + Counter(evaluation.input.rejected)).items())
    )
    verdicts = heapq.merge(*(shard.verdicts for shard in judged), key=lambda v: (v.t, v.asset))
    evaluation = structs.replace(evaluation, reading_warnings=tuple(notes.warnings()))
    return Answer(evaluation, verdicts, notes.remarks())
