"""Notes and warnings go to standard error, a line each, after the result."""

import sys
from collections.abc import Iterable

from streameval.traces.wording import printable


def remark(kind: str, texts: Iterable[str]) -> None:
    sys.stdout.flush()  # where both go to one file, the result comes first
    sys.stderr.writelines(f"{kind}: {printable(text)}\n" for text in texts)
