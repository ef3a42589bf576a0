"""Topic filters, as MQTT has them. They serve ZeroMQ's SUB messages too."""

import re
from collections.abc import Iterable
from itertools import zip_longest

from streameval.errors import StreamevalError, shown, suggest

OWN_TOPICS = "streameval/"
_KEYS = ("{asset}", "{model}", "{class}", "{type}")


class Topic:
    """A topic filter in which a level such as `{asset}` is a `+` that fills a record's key."""

    def __init__(self, pattern: str, place: str = "MQTT topic") -> None:
        self.pattern, levels = pattern, pattern.split("/")
        place = f"{place} {shown(pattern)}"
        if not pattern or levels[0] == "$share":
            raise StreamevalError(f"{place}: a sidecar needs every message of a named topic")
        for at, level in enumerate(levels, 1):
            if level in _KEYS:
                if levels.count(level) > 1:
                    raise StreamevalError(f"{place}: {level} stands twice")
            elif "{" in level or "}" in level:
                hint = suggest(level, _KEYS)
                raise StreamevalError(f"{place}: {shown(level)} is not a key's level; {hint}")
            elif "+" in level and level != "+":
                raise StreamevalError(f"{place}: + must be a whole level")
            elif "#" in level and (level != "#" or at != len(levels)):
                raise StreamevalError(f"{place}: # must be the whole last level")
        self.filter = "/".join("+" if level in _KEYS else level for level in levels)
        self.starts_wild = self.filter[0] in "+#"
        wild = {"+": "[^/]*", "#": ".*"} | {key: f"(?P<{key[1:-1]}>[^/]*)" for key in _KEYS}
        expression = "/".join(wild.get(level) or re.escape(level) for level in levels)
        if expression.endswith("/.*"):  # a/# matches a too
            expression = f"{expression[:-3]}(?:/.*)?"
        self._match = re.compile(r"(?!\$)" * self.starts_wild + expression, re.DOTALL).fullmatch

    def keys(self, topic: str) -> dict[str, str] | None:
        """The keys that a topic gives; None if it does not match."""
        return None if (match := self._match(topic)) is None else match.groupdict()


def widest(filters: Iterable[str]) -> list[str]:
    """The filters that no other covers. A broker may send a message once for each that matches."""
    given = list(dict.fromkeys(filters))
    return [one for one in given if not any(_covers(o, one) for o in given if o != one)]


def _covers(wide: str, narrow: str) -> bool:
    if wide[0] in "+#" and narrow[0] == "$":
        return False
    for own, other in zip_longest(wide.split("/"), narrow.split("/")):
        if own == "#":
            return True
        if own != other and (own != "+" or other in ("#", None)):
            return False
    return True
