"""Tables of the settings that name a model, class or asset which the data does not have."""

import difflib
from collections.abc import Collection, Iterator

from streameval.core.results.findings import Findings
from streameval.core.results.tally import Tallies
from streameval.settings import Settings


def unused_settings(
    settings: Settings, tallies: Tallies, findings: Findings
) -> Iterator[tuple[str, str | None]]:
    """Each such table, with the name in the data that it was probably meant for."""
    models = {model for model, _ in tallies}
    classes = {cls for _, cls in tallies}
    for name, near in _absent(settings.models, models):
        yield f"models.{name}", near
    for name, near in _absent(settings.raw.get("classes", {}), classes):
        yield f"classes.{name}", near
    for shadow, followed in sorted(settings.shadows.items()):
        for _, near in _absent([followed], models):
            yield f"shadows.{shadow}", near
    for model in sorted(models & settings.models.keys()):
        own = {cls for name, cls in tallies if name == model}
        for name, near in _absent(settings.narrowed_classes(model), own):
            yield f"models.{model}.by_class.{name}", near
        for name in sorted(settings.narrowed_assets(model)):
            alike = findings.seen("named_asset", model, name).examples
            if name not in alike:
                yield f"models.{model}.by_asset.{name}", next(iter(alike), None)


def _absent(given: Collection[str], seen: set[str]) -> Iterator[tuple[str, str | None]]:
    named = set(map(str, given))
    folded = {name.casefold(): name for name in sorted(seen - named)}
    for name in sorted(named - seen):
        plain = name.casefold()
        near = difflib.get_close_matches(plain, folded, n=1, cutoff=0.8)
        near += [other for other in folded if len(plain) > 3 and plain in other]
        yield name, folded[near[0]] if near else None
