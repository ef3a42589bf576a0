"""What came in, and what became of it."""

import operator
from collections.abc import Callable

from msgspec import Struct, field


class InputCounts(Struct):
    frames: int = 0  # accepted: not late, rejected or a duplicate
    duplicates: int = 0
    late: int = 0
    past_horizon: int = 0
    evicted: int = 0  # intervals that were frozen early, to stay under `max_intervals`
    records: dict[str, int] = field(default_factory=dict)  # by type; a batch counts each frame
    rejected: dict[str, int] = field(default_factory=dict)  # by reason

    def combined(
        self, other: "InputCounts", how: Callable[[int, int], int] = operator.add
    ) -> "InputCounts":
        values = {}
        for name in self.__struct_fields__:
            ours, theirs = getattr(self, name), getattr(other, name)
            values[name] = (
                {key: how(ours.get(key, 0), theirs.get(key, 0)) for key in sorted(ours | theirs)}
                if isinstance(ours, dict)
                else how(ours, theirs)
            )
        return InputCounts(**values)  # type: ignore[arg-type]
