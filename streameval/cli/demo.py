"""streameval demo"""

import contextlib
import secrets
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streameval.cli.key_options import NO_KEYS, KeyOptions
from streameval.errors import StreamevalError

if TYPE_CHECKING:
    from rich.console import Console

    from streameval.demo.feed import Feed

_BUDGET = 24.0  # seconds from the start; a slow start shortens the show
_SHORTEST, _LONGEST = 2.0, 15.0
_PATIENCE = 20.0


def run(
    *,
    forever: bool = False,
    save: Path | None = None,
    to: str | None = None,
    listen: str | None = None,
    fast: bool = False,
    keys: KeyOptions = NO_KEYS,
) -> None:
    """Watch a sidecar judge two models on an hour of a simulated pump fleet.

    Args:
        forever: Go on in real time until Ctrl-C, with the console open for reviews and labels.
        save: Write the trace, its settings and a scoring file to this folder.
        to: Feed this --bind-acked socket, and start no sidecar. With --forever, it starts now.
        listen: The sidecar's HTTP address. Default: a free port, or with --forever 9464 if free.
        fast: Play the hour as fast as possible.
    """
    if forever and save:
        raise StreamevalError("--save writes the demo's one hour, so it cannot go with --forever")
    if to and listen:
        raise StreamevalError("--listen is for the demo's own sidecar, and --to starts none")
    if not to and keys != NO_KEYS:
        raise StreamevalError("--server-key and --key need --to")
    started = time.monotonic()
    from rich.console import Console

    from streameval.client import Producer
    from streameval.demo import terminal
    from streameval.demo.feed import HOUR, Feed
    from streameval.demo.fleet import SETTINGS
    from streameval.demo.saving import open_trace
    from streameval.demo.serving import FREE_PORT, sidecar, usual_port_if_free

    out, screen = Console(highlight=False), Console(stderr=True, highlight=False)
    with contextlib.ExitStack() as stack:
        stack.enter_context(_stop_on_signals(0 if forever else 130))
        trace = stack.enter_context(open_trace(save)) if save else None
        url = None
        token = secrets.token_hex(12) if forever and to is None else None
        if to is None:
            screen.print(terminal.INTRODUCTION)
            listen = listen or (usual_port_if_free() if forever else FREE_PORT)
            with screen.status("Starting the sidecar."):
                to, url = stack.enter_context(sidecar(SETTINGS, listen, token))
        producer = Producer(to, name="demo", server_key=keys.server_key, key=keys.key)
        stack.callback(producer.close, 0.5)
        # A running sidecar may have had that hour from an earlier demo, and would find it late.
        feed = Feed(producer, 0 if forever and url is None else HOUR, trace)
        seconds = min(max(started + _BUDGET - time.monotonic(), _SHORTEST), _LONGEST)
        _show(feed, 0.01 if fast else seconds, forever, url or to, token, screen)
        if not producer.flush(_PATIENCE if url else 5) or producer.rejected:
            producer.close(0)
            raise StreamevalError(f"{to}: {producer.last_error}")
        if url is None:
            print(f"Sent {feed.fleet.frames:,} frames and {feed.fleet.faults} faults to {to}.")
        else:
            out.print(terminal.closing(feed.fleet, _summary(url)))
            out.print(terminal.next_steps(save), soft_wrap=True)


def _show(
    feed: "Feed", seconds: float, forever: bool, address: str, token: str | None, screen: "Console"
) -> None:
    from rich.live import Live

    from streameval.demo import terminal

    own = address.startswith("http")
    place = f"Console: {address}   Metrics: {address}/metrics" if own else f"To {address}"
    place += f"\nToken, for reviews and labels: {token}" if token else ""
    windows = {"Last 15 min": "15m", "All": "all"} if own else {}
    if not screen.is_terminal:
        screen.print(place, markup=False, soft_wrap=True)
    next_line = 0.0
    with Live(console=screen, auto_refresh=False, transient=True) as live:
        for _ in feed.play(seconds, forever):
            if screen.is_terminal:
                summaries = {title: _summary(address, name) for title, name in windows.items()}
                live.update(terminal.live(feed, summaries, place), refresh=True)
            elif time.monotonic() >= next_line:
                next_line = time.monotonic() + (3 if feed.fleet.elapsed < feed.past else 60)
                screen.print(terminal.progress(feed))


def _summary(url: str, window: str | None = None) -> dict[str, Any]:
    from streameval.cli.sidecar_url import fetch

    return fetch(url, "/summary", window=window)


@contextlib.contextmanager
def _stop_on_signals(status: int) -> Iterator[None]:
    """Treat them as Ctrl-C, so that the sidecar is never left behind."""
    names = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {name: signal.signal(name, signal.default_int_handler) for name in names}
    try:
        yield
    except KeyboardInterrupt:
        raise SystemExit(status) from None
    finally:
        for name, handler in before.items():
            signal.signal(name, handler)
