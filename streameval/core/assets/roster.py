"""All that one asset's figures need to know of the other assets (rule 4)."""

from collections.abc import Iterable

from msgspec import Struct

from streameval.settings import Settings


class Listing(Struct, frozen=True, gc=False):
    alarm_classes: frozenset[str] = frozenset()
    has_coverage: bool = False  # frames or heartbeats, on any asset


Roster = dict[str, Listing]  # by model


def merge_rosters(rosters: Iterable[Roster]) -> Roster:
    merged: Roster = {}
    for roster in rosters:
        for model, listing in roster.items():
            known = merged.setdefault(model, listing)
            if known != listing:
                classes = known.alarm_classes | listing.alarm_classes
                merged[model] = Listing(classes, known.has_coverage or listing.has_coverage)
    return dict(sorted(merged.items()))


def declared_roster(settings: Settings) -> Roster:
    """The models whose `classes` are in the settings."""
    classes = {name: settings.model(name).classes for name in (*settings.models, *settings.shadows)}
    return {name: Listing(frozenset(each)) for name, each in classes.items() if each}
