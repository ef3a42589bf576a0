"""What holds for all tables of one file, such as the names that its path gives."""

from collections.abc import Hashable

from streameval.records import ANY, DEFAULT
from streameval.traces import headers
from streameval.traces.columns.zones import RepeatedHours
from streameval.traces.files import COMPRESSED_ENDINGS
from streameval.traces.options import NAME_KEYS, name_pattern
from streameval.traces.plan import date_order_of
from streameval.traces.reading import Reading
from streameval.traces.same_start import SameStart


class FileState:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.date_order = date_order_of(reading)
        self.spans = SameStart()
        self.repeated_hours = RepeatedHours(reading)
        self.rows_counted: dict[Hashable, int] = {}  # by stream, where row numbers are the time
        self.given_names = reading.options.fill | _names_in_path(reading)
        for name in reading.options.aliases:
            reading.notes.effects.aliases.setdefault(name, False)

    def name(self, key: str, written: str) -> str:
        """The asset, model or class of a row in which `written` stands."""
        name = written or self.given_names.get(key) or (ANY if key == "class" else DEFAULT)
        aliases = self.reading.options.aliases if key == "asset" else {}
        for spelled in (name, name.strip()):
            if alias := aliases.get(spelled):
                self.reading.notes.effects.aliases[spelled] = True
                return alias
        return name


def _names_in_path(reading: Reading) -> dict[str, str]:
    path, template = reading.source.name.replace("\\", "/"), reading.options.from_name
    names = {
        key: name
        for column, name in reading.source.folder_keys().items()
        for key in NAME_KEYS
        if name and _is_column_of(key, column, reading)
    }
    if names:
        reading.say(f"folders such as KEY=NAME give the {' and '.join(names)} where rows name none")
    if template is None:
        return names
    unpacked = path.rpartition(".")[0] if path.lower().endswith(COMPRESSED_ENDINGS) else path
    for attempt in (unpacked.rpartition(".")[0], unpacked, path):
        if match := name_pattern(template).search(attempt):
            found = match.groupdict()
            if (folder := found.pop("folder", None)) is not None:
                found["asset"] = "/".join(filter(None, (folder, found.get("asset"))))
            return names | found
    return names


def _is_column_of(key: str, column: str, reading: Reading) -> bool:
    if told := reading.options.columns.get(key):
        return any(headers.find_column([column], name) for name in told)
    return any(headers.plain(column) in tier for tier in headers.FRAME_NAMES[key])
