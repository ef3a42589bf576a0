"""From the paths that the user gave to the files to read, each with its options."""

import fnmatch
import os
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from msgspec import structs

from streameval.errors import StreamevalError
from streameval.settings import Settings
from streameval.traces.columns.layout import ROW_NUMBERS
from streameval.traces.files import is_uri
from streameval.traces.formats.data_frames import is_data_frame
from streameval.traces.formats.detect import header_of
from streameval.traces.headers import find_columns, listed
from streameval.traces.options import ReadOptions
from streameval.traces.path_search import expand
from streameval.traces.source import STATE_COLUMNS, Source
from streameval.traces.source_block import SourceBlock, read_block
from streameval.traces.wording import printable


@dataclass(frozen=True)
class Inputs:
    """Each is a path, or from Python an Arrow table."""

    traces: tuple[Any, ...] = ()
    faults: tuple[Any, ...] = ()
    alarms: tuple[Any, ...] = ()
    exclusions: tuple[Any, ...] = ()
    options: ReadOptions = field(default_factory=ReadOptions)

    @property
    def paths(self) -> tuple[str, ...]:
        given = (*self.traces, *self.faults, *self.alarms, *self.exclusions)
        return tuple(each for each in given if not is_data_frame(each))


def find_sources(inputs: Inputs, settings: Settings) -> list[Source]:
    """Every file once: traces, then faults, alarms and exclusions, each in the order given."""
    blocks = {name: read_block(name, table) for name, table in settings.sources.items()}
    given = {"frame": "traces", "fault": "faults", "alarm": "alarms", "exclude": "exclusions"}
    found: dict[tuple[str, str, str | None], Source] = {}
    for kind, role in given.items():
        for number, argument in enumerate(getattr(inputs, role), 1):
            if is_data_frame(argument) or isinstance(argument, dict):
                block, name = None, role if number == 1 else f"{role}.{number}"
                named = [Source(path="", name=name, size=0, table=argument)]
            else:
                block, path = _split_block(os.fspath(argument), blocks)
                named = expand(path)
            for source in named:
                source = structs.replace(source, kind=kind, options=inputs.options)
                source = _with_block(source, block or _block_for(source, blocks))
                is_local = source.path and not is_uri(source.path)
                real = os.path.realpath(source.path) if is_local else source.path or source.name
                if kind != "frame":  # a folder of traces may hold the faults file too
                    found.pop((real, "frame", None), None)
                    found.pop((real, "frame", source.block), None)
                found.setdefault((real, source.kind, source.block), source)
    sources = list(found.values())
    if any(source.kind == "fault" for source in sources):
        sources = [structs.replace(s, has_other_truth=s.kind == "frame") for s in sources]
    _check_flags(sources, inputs.options)
    return _join_journals(sources)


def _split_block(argument: str, blocks: dict[str, SourceBlock]) -> tuple[SourceBlock | None, str]:
    """`NAME:PATH` reads PATH as [sources.NAME] says."""
    name, colon, path = argument.partition(":")
    if colon and name in blocks and not is_uri(argument) and not os.path.exists(argument):
        return blocks[name], path
    return None, argument


def _block_for(source: Source, blocks: dict[str, SourceBlock]) -> SourceBlock | None:
    if source.is_state:
        return None
    fitting = [block for block in blocks.values() if _fits(block, source)]
    fitting = [block for block in fitting if block.files] or fitting
    if len(fitting) > 1:
        names = " and ".join(f"[sources.{block.name}]" for block in fitting)
        raise StreamevalError(
            f"{source.name}: {names} both fit; narrow their `files`, "
            f"or choose by writing {fitting[0].name}:{source.name}"
        )
    return fitting[0] if fitting else None


def _fits(block: SourceBlock, source: Source) -> bool:
    """By its `files`; with none, by the columns that it names, or else by the file's name."""
    if block.type is not None and source.kind not in ("frame", block.type):
        return False
    path = source.name if is_uri(source.name) else Path(source.name).absolute().as_posix()
    if block.files:
        patterns = [pattern.lower().removeprefix("./") for pattern in block.files]
        return any(
            PurePath(path.lower()).match(pattern) or fnmatch.fnmatchcase(path.lower(), pattern)
            for pattern in patterns
            if pattern
        )
    if PurePath(path).name.partition(".")[0] == block.name:
        return True
    named = [name for name in block.options.named_columns() if name != ROW_NUMBERS]
    try:
        return bool(named) and not _lacking(_with_block(source, block), named)
    except StreamevalError:  # not readable in the way that this block says
        return False


def _with_block(source: Source, block: SourceBlock | None) -> Source:
    if block is None:
        return source
    kind = block.type if block.type and source.kind == "frame" else source.kind
    options = block.options.over(source.options)
    required = tuple(block.options.named_columns())
    return structs.replace(source, kind=kind, options=options, block=block.name, required=required)


def _lacking(source: Source, names: list[str], *, whole: bool = False) -> list[str]:
    """Those of `names` that are no column of the source."""
    header = STATE_COLUMNS if source.is_state else header_of(source, whole=whole)
    header = [*header, *source.folder_keys()]
    return [name for name in names if name != ROW_NUMBERS and not find_columns(header, name)]


def _check_flags(sources: list[Source], flags: ReadOptions) -> None:
    """A flag holds for the files that have its column. If none has, it is a typing slip."""
    files = [source for source in sources if not source.is_state]
    names = flags.named_columns() if files else [*flags.where, *flags.where_not]
    for whole in (False, True):  # in JSON, a key may first occur far into the file
        for source in sources:
            names = names and _lacking(source, names, whole=whole)
    if names and sources:
        first = (files or sources)[0]
        header = listed(header_of(first) if files else STATE_COLUMNS) or "none"
        lack = f"no file has the column {names[0]!r} that a flag names"
        raise StreamevalError(printable(f"{lack}; {first.name} has {header}"))


def _join_journals(sources: list[Source]) -> list[Source]:
    journals: dict[tuple[str | None, str], list[int]] = {}
    for index, source in enumerate(sources):
        if source.options.transitions is not None:
            journals.setdefault((source.block, source.kind), []).append(index)
    for first, *others in journals.values():
        rest = tuple(sources[index] for index in others)
        sources[first] = structs.replace(sources[first], continued_in=rest)
        for index in others:
            sources[index] = structs.replace(sources[index], is_continuation=True)
    return sources
