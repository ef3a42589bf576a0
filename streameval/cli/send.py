"""streameval send"""

import math
from contextlib import closing
from pathlib import Path

from streameval.cli.flags import TraceArgument, refuse_flags
from streameval.cli.key_options import NO_KEYS, KeyOptions
from streameval.cli.remarks import remark
from streameval.cli.trace_options import TraceOptions
from streameval.errors import StreamevalError


def run(
    *traces: TraceArgument,
    to: str = "tcp://127.0.0.1:5556",
    speed: float | None = None,
    now: bool = False,
    timeout: float = 10.0,
    config: Path | None = None,
    keys: KeyOptions = NO_KEYS,
    files: TraceOptions | None = None,
) -> None:
    """Play a trace into a sidecar, in time order.

    Args:
        traces: Files, folders or globs, or a sidecar's state folder.
        to: Either socket of the sidecar. Only its --bind-acked socket confirms delivery.
        speed: Play at this many times real time. Default: flat out.
        now: Shift all times, so that the trace ends at the moment when sending does.
        timeout: Give up after this many seconds in which the sidecar takes nothing.
        config: The TOML settings file, for its source blocks and the period of a label column.
    """
    from streameval.live.sending.player import Player, running_span, shift_to_now
    from streameval.live.sending.sender import connect
    from streameval.records import StreamKey
    from streameval.replay.progress import progress_bar
    from streameval.replay.sorted_trace import SortedTrace
    from streameval.replay.trace import Trace
    from streameval.settings import Settings
    from streameval.traces.inputs import find_sources

    refuse_flags(traces, run)
    for flag, value in (("--speed", speed), ("--timeout", timeout)):
        if value is not None and not 0 < value < math.inf:
            raise StreamevalError(f"{flag} {value:g}: it must be a number above zero")
    settings = Settings() if config is None else Settings.load(config)
    sources = find_sources((files or TraceOptions()).inputs(traces), settings)
    if not sources:
        raise StreamevalError("name a trace to send, or give --faults, --alarms or --exclusions")
    trace = Trace(sources, settings, progress=True)
    # Connect first, so that a wrong address shows before a long sort.
    with (
        closing(connect(to, keys.load(), timeout)) as sender,
        SortedTrace(trace.records(), settings) as ordered,
    ):
        trace.notes.survey.check()
        remark("note", trace.notes.remarks())
        remark("warning", trace.notes.warnings())
        max_jump = settings.confirm(StreamKey()).max_jump
        span = running_span(ordered, max_jump) if now or speed else (0, 0)
        player = Player(sender, span, speed, shift_to_now(span, speed) if now else 0)
        with progress_bar("Sending", ordered.frames.rows + len(ordered.others), True) as show:
            player.play(ordered, show)
        refused, reason = sender.finish()
    counts = ", ".join(f"{kind} {count:,}" for kind, count in player.sent.most_common())
    print(f"Sent {player.sent.total():,} records to {to}{f' ({counts})' if counts else ''}.")
    if refused:
        raise StreamevalError(f"the sidecar refused {refused:,} of them; last {reason}")
    if not sender.acknowledged:
        remark(
            "note", ["this socket confirms nothing; `streameval status` shows what was accepted"]
        )
