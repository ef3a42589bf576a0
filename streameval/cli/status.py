"""streameval status"""

import json
from pathlib import Path

from streameval.cli.flags import AsJson
from streameval.errors import StreamevalError

_VERDICTS = 10


def run(
    url: str = "http://127.0.0.1:9464",
    /,
    *,
    window: str | None = None,
    search: str | None = None,
    token_file: Path | None = None,
    as_json: AsJson = False,
) -> None:
    """Show a running sidecar's figures, stream health, timeline, latest verdicts and sources.

    Args:
        url: The sidecar's --listen address.
        window: A duration such as 1h, or all. Default: the sidecar's longest rolling window.
        search: Show the assets whose names hold this text. An exact name comes first.
        token_file: A file with the token to send, for a sidecar that has --read-token-file.
        as_json: Print JSON instead.
    """
    from streameval.cli.sidecar_url import fetch
    from streameval.live.web.tokens import first_token

    token = None if token_file is None else first_token(token_file)
    status = fetch(url, "/status", token, window=window, search=search)
    if "timeline" not in status:
        raise StreamevalError(f"{url} answers, but not as a streameval sidecar does")
    # A sidecar of 0.1 knows no `search` of verdicts, and does not say which asset was found.
    where = {"search": search} if "asset" in status else {}
    status["verdicts"] = fetch(url, "/verdicts", token, limit=_VERDICTS, **where)["verdicts"]
    if "asset" in status:
        status |= fetch(url, "/sources", token)
    if as_json:
        print(json.dumps(status, indent=1))
        return

    from rich.console import Console

    from streameval.cli.status_screen import status_screen

    console = Console()
    console.print(status_screen(status, console.width, console.options.ascii_only))
