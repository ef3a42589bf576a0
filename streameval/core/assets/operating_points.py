"""Which operating points a track follows (rule 2)."""

from collections.abc import Iterator

from streameval.core.assets.asset import Asset
from streameval.core.assets.revisions import start_of
from streameval.core.frames.confirmation import Points
from streameval.core.frames.schedule import schedule_from
from streameval.core.frames.track import Track
from streameval.times import NEVER


def schedules(
    asset: Asset, model: str, since: int = NEVER, cls: str | None = None
) -> Iterator[tuple[Track, Points]]:
    """Each track of a model and its shadows, with its schedule made anew from `since` on."""
    context, frames = asset.context, asset.signals.frames
    points = [
        point
        for labels in (context.every_asset, asset.labels)
        for point in labels.points.latest.values()
        if not point.retracted and point.model == model and start_of(point) >= since
    ]
    if not points and since == NEVER:
        return
    shadows = context.settings.raw.get("shadows", {})
    for each in [key[1] for key in frames if key[0] == model] if cls is None else [cls]:
        named = [point for point in points if point.cls in (None, each)]
        for name in context.with_shadows(model):
            track = frames[name, each]
            yield track, schedule_from(track, since, named, shadows.get(name, ()))
