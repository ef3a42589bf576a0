"""streameval view"""

import ipaddress
import sys
import threading

from streameval.cli.flags import TraceArgument, refuse_flags
from streameval.cli.replay_options import NO_OPTIONS, ReplayOptions
from streameval.errors import StreamevalError


def run(
    *traces: TraceArgument,
    listen: str = "127.0.0.1:0",
    window: str | None = None,
    jobs: int = 1,
    options: ReplayOptions = NO_OPTIONS,
) -> None:
    """Open the console on recorded traces, or on a copied state folder.

    It prints the console's address, then `ready`, and runs until Ctrl-C. It changes no file.

    Args:
        traces: Files, folders, globs or URIs; - for standard input; or a sidecar's state folder.
        listen: HOST:PORT of the console, on loopback. Default: a free port.
        window: Start with the figures of the last stretch of this length, such as 24h.
        jobs: Read on this many cores.
    """
    from streameval.live.console.viewing import viewed
    from streameval.live.monitoring.status import Recording
    from streameval.live.web.app import WebApp
    from streameval.live.web.server import WebServer, parse_listen

    refuse_flags(traces, run)
    inputs, settings, between = options.load(traces)
    options.window_length(window or None)
    if not inputs.paths:
        raise StreamevalError("name a trace to view, or give --alarms and --faults")
    if jobs < 1:
        raise StreamevalError(f"--jobs {jobs}: it must be 1 or more")
    if not _is_loopback(parse_listen(listen)[0]):
        raise StreamevalError(
            f"--listen {listen}: `view` has no token, so it listens on loopback only; "
            "from another machine, reach it through `ssh -L`"
        )
    with viewed(inputs, settings, jobs) as trace:
        app = WebApp(trace, archive=trace.archive, recording=Recording(window or "all", between))
        server = WebServer(app, listen)
        server.start()
        try:
            print(f"http http://{server.address}", "ready", sep="\n", flush=True)
            print(f"Open http://{server.address}/ in a browser. Ctrl-C ends it.", file=sys.stderr)
            while not threading.Event().wait(1):  # without a limit, Windows would miss Ctrl-C
                pass
        finally:
            server.stop()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
