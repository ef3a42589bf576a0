"""The work on a sidecar's frozen history that a change of settings has left to do."""

from msgspec import Struct

Group = tuple[str, str]  # an asset and a model, which stands for its shadows too


class Arrears(Struct):
    to_reopen: set[Group] = set()  # their frozen time is to be judged again, from history
    outdated: set[Group] = set()  # their frozen totals were summed under other settings
    retakes_labels: bool = False  # a limit has changed, so what it refused may now be taken
    is_reopening: bool = False  # while history is taken again, nothing is past the horizon
