"""The flags that name a labels file, and say how to read it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cyclopts import Parameter

from streameval.cli.trace_options import TableOptions
from streameval.errors import StreamevalError

if TYPE_CHECKING:
    from streameval.traces.inputs import Inputs


LABELS_FILE = Parameter(name="*", group="Labels file (the settings can say more, under sources)")


@LABELS_FILE
@dataclass(frozen=True, kw_only=True)
class LabelsFileOptions(TableOptions):
    labels: str | None = None
    "A fault table, read again whenever it changes. Rows that vanish are retracted."
    labels_guard: bool = False
    "If more than half of ten or more labels vanish, wait for `streameval label confirm`."

    def inputs(self) -> "Inputs | None":
        if self.labels is not None:
            return self.inputs_of(self.labels)
        if how := self.given():
            raise StreamevalError(f"--{next(iter(how)).replace('_', '-')} needs --labels FILE")
        return None
