"""What `streameval label` may ask a sidecar, and the answers. See docs/protocol.md."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from streameval.core.engine import Engine
from streameval.records import (
    AMENDABLE_LABELS,
    EVERY_ASSET,
    MAX_NAME,
    Event,
    asset_of,
    to_map,
    type_of,
)

Name = Annotated[str, Meta(max_length=MAX_NAME)]


class StandingInquiry(Struct):
    """Which record stands under this id?"""

    type: Name
    asset: Name
    id: Name

    def __post_init__(self) -> None:
        if self.type not in AMENDABLE_LABELS:
            raise ValueError(f"`type` is one of {', '.join(AMENDABLE_LABELS)}")

    def answer(self, engine: Engine) -> dict[str, Any]:
        record = engine.standing(self.asset, self.type, self.id)
        status = engine.asset_status(self.asset)
        return {
            "standing": None if record is None else to_map(record),
            "watched": status is not None,
            "models": sorted({stream.model for stream in status.streams}) if status else [],
            "revisable_from": engine.revisable_from(self.asset),
        }


class LabelsInquiry(Struct):
    """Which labels are there? Retractions too, since they outrank another sidecar's label."""

    asset: Name | None = None
    types: list[Name] = field(default_factory=list)

    def takes(self, label: Event) -> bool:
        is_of_asset = self.asset is None or asset_of(label) in (self.asset, EVERY_ASSET)
        return is_of_asset and (not self.types or type_of(label).name in self.types)

    def answer(self, engine: Engine) -> dict[str, Any]:
        asked = LabelsInquiry(engine.settings.aliases.get(self.asset or "", self.asset), self.types)
        return {"labels": list(map(to_map, filter(asked.takes, engine.labels(asked.asset))))}


class AssetsInquiry(Struct):
    """On which assets does this model have a stream?"""

    model: Name

    def answer(self, engine: Engine) -> dict[str, Any]:
        statuses = filter(None, map(engine.asset_status, engine.assets()))
        models = {status.name: {stream.model for stream in status.streams} for status in statuses}
        return {
            "assets": [asset for asset, names in models.items() if self.model in names],
            "models": sorted(set().union(*models.values())),
        }


class GuardInquiry(Struct):
    """How many retractions does `--labels-guard` hold? With `confirm`, let them through."""

    confirm: bool = False

    def answer(self, engine: Engine) -> dict[str, Any]:
        """For a sidecar without a labels file. With one, `LabelFile.answer` is asked."""
        return {"waiting": 0, "problem": None}


Inquiry = StandingInquiry | LabelsInquiry | AssetsInquiry | GuardInquiry
INQUIRIES: dict[str, type[Inquiry]] = {
    "standing": StandingInquiry,
    "labels": LabelsInquiry,
    "assets": AssetsInquiry,
    "guard": GuardInquiry,
}
