"""Carries an engine's state over to other settings, and notes what must be derived again.

The new keys hold at once for the frames to come. Labels, intervals and frozen totals stay until
`core.deriving` has something better, so nothing is lost where there are no frames to go back to.
"""

import json
from collections.abc import Iterator
from typing import Any

import msgpack
from msgspec import structs

from streameval.batch import ANY, Ints
from streameval.core import matching as m
from streameval.core.array_bytes import table_from, to_bytes
from streameval.core.assets.arrears import Group
from streameval.core.assets.asset import Asset
from streameval.core.assets.held_labels import held_labels
from streameval.core.assets.intake import Intake
from streameval.core.engine_dump import closed, opened
from streameval.core.frames.adoption import adopt, start_afresh
from streameval.core.frames.bank import FrameBank
from streameval.core.frames.past import TrackKey
from streameval.core.frames.schedule import first_difference
from streameval.core.frames.track import Track
from streameval.core.memoirs import track_key
from streameval.core.reopening import add_again, has_folded_records
from streameval.errors import SettingsError
from streameval.records import Labelled, StreamKey, asset_of
from streameval.settings import Settings
from streameval.times import FOREVER, NEVER

# Parts of `Settings.judging` that frozen totals do not depend on, or that are compared apart.
_NOT_OF_TOTALS = {"confirm", "narrowed", "shadows", "lateness", "assets", "alarm_classes"}
_NOT_OF_TOTALS |= {"match", "classes", "aliases"}
_LIMITS = ("horizon", "lateness", "max_future", "max_intervals", "max_labels")


class SettingsMove:
    """Restore `edited` into the new intake; before it is first refreshed, carry the rest."""

    def __init__(self, old: Intake, new: Intake) -> None:
        self._old, self._new = old, new
        self._before, self._after = old.context.settings, new.context.settings
        if taken := sorted({key.model for key in old.streams} & self._after.shadows.keys()):
            raise SettingsError(
                f"shadows.{taken[0]}: a model of this name has sent records; "
                "give the shadow a name of its own"
            )
        self._heir_of = self._heirs_of_assets()

    def _heirs_of_assets(self) -> dict[str, str]:
        """By an old asset's name, the asset that takes over its tracks and totals.

        With an archive, those that aliases touch have none: `core.realiasing` makes them anew.
        """
        touched, heirs = realiased(self._before, self._after), dict[str, str]()
        for name, asset in self._old.assets.items():
            if name not in touched:
                heirs[name] = name
            elif not self._old.context.bank.is_archived and asset.roster:
                if (heir := self._after.aliases.get(name, name)) in heirs.values():
                    raise SettingsError(
                        f"aliases: two assets that have both sent data would become '{heir}'. "
                        "That needs their frames, which a sidecar keeps only with --state"
                    )
                heirs[name] = heir
        return heirs

    def _partner(self, name: str) -> str:
        return _partner(name, self._before, self._after)

    def _heirs(self, name: str) -> list[str]:
        """The models and shadows of the new settings that start from the old engine's `name`."""
        family = self._new.context.with_shadows(self._before.shadows.get(name, name))
        return [heir for heir in family if self._partner(heir) == name]

    def edited(self, dump: bytes) -> bytes:
        """The old engine's dump without its tracks, and with the new shadows in it."""
        state = msgpack.unpackb(dump) | FrameBank(0).dump()
        state["settings"] = self._after.judging()
        state["changes"] = {n: c for n, c in state["changes"].items() if n in self._heirs(n)}
        assets, heirs = state["assets"], self._heir_of
        state["assets"] = {}
        for name in assets.keys() - heirs.keys():  # their labels are about to be taken again
            own = (x for x in held_labels(self._old, name) if asset_of(x) == name)
            state["counts"]["labels"] -= sum(not isinstance(x, Labelled) for x in own)
        arrears = state["arrears"]
        for rows in (state["streams"], arrears["to_reopen"], arrears["outdated"]):
            rows[:] = [[heirs[name], *rest] for name, *rest in rows if name in heirs]
        for name in heirs:
            stored = opened(assets[name])
            framed = self._old.assets[name].signals.frames
            stored["frames"] = stored["heartbeats"] = stored["mixed"] = []
            stored["retires"] = {
                heir: times for n, times in stored["retires"].items() for heir in self._heirs(n)
            }
            for part in ("alarms", "folded_ids"):
                stored[part] = [[h, *rest] for n, *rest in stored[part] for h in self._heirs(n)]
            stored["streams"] = [
                [heir, cls, each if heir == model else _unpublished(each)]
                for model, cls, each in stored["streams"]
                for heir in self._heirs(model)
                if heir == model or (model, cls) not in framed
            ]
            stored["unions"] = {
                heir: each if heir == model else _unpublished(each)
                for model, each in stored["unions"].items()
                for heir in self._heirs(model)
                if heir == model or all(key[0] != model for key in framed)
            }
            state["assets"][heirs[name]] = closed(stored)
        return bytes(msgpack.packb(state))

    def carry_tracks(self) -> None:
        bank, old_bank = self._new.context.bank, self._old.context.bank
        bank.is_archived = old_bank.is_archived
        made = [found for name in self._heir_of for found in self._new_tracks(name)]
        adopt(bank, old_bank, [(track, partner) for track, partner, _ in made])
        for track, partner, _ in made:
            if partner.feed in old_bank.backlogs and track.feed not in bank.backlogs:
                bank.backlogs[track.feed] = old_bank.backlogs[partner.feed].copy()
        for track, partner, kind in made:
            if kind == "new":
                start_afresh(bank, track)
                bank.derive_again(track.feed, NEVER)
                continue
            track.stale = partner.stale
            if kind == "heartbeats" and track.sign != partner.sign:
                bank.held[1][bank.held_by(track.feed)] *= -1  # they must stay on the calm side
            if (since := differs_from(track, partner, has_scores=kind == "frames")) < FOREVER:
                bank.keys_changed(track, since)
            # Even before its first final frame, it may have dropped other duplicates or strays.
            if since == NEVER or bank.least_max_jump < old_bank.least_max_jump:
                bank.derive_again(track.feed, NEVER)

    def withdraw_verdicts(self) -> None:
        """Withdraw the verdicts whose fault, stream or asset was not carried over."""
        for sign, intake in ((1, self._old), (-1, self._new)):
            for stream in (s for asset in intake.assets.values() for s in asset.judging_streams()):
                if stream.model in self._heirs(stream.model):
                    withdraw(self._new.context.changes_of(stream.model), sign * stream.published())

    def carry_labels(self) -> None:
        """Without an archive, take again the labels of the assets that the aliases touch."""
        if not self._old.context.bank.is_archived:
            touched = realiased(self._before, self._after)
            add_again(self._new, (x for x in held_labels(self._old) if asset_of(x) in touched))

    def _new_tracks(self, old_name: str) -> Iterator[tuple[Track, Track, str]]:
        """Each with its partner, and whether it is of frames, of heartbeats or a new shadow's."""
        old, asset = self._old.assets[old_name], self._new.assets[self._heir_of[old_name]]
        signals, before = asset.signals, old.signals
        for model, cls in before.frames:
            if model not in self._before.shadows:
                self._new.feeds[StreamKey(asset.name, model, cls)] = signals.frame_feed(model, cls)
                self._new.reschedule(asset, model, cls=cls)
        for model, cls in before.heartbeats:
            if model not in self._before.shadows:
                for name in asset.context.with_shadows(model):
                    signals.new_heartbeats(name, cls, counted=name == model)
        for _, track in signals.tracks():
            kind, (_, name, cls) = key = track_key(asset, track)
            if (partner := partner_track(old, key, self._after)) is None:
                partner, kind = before.frames[self._partner(name), cls], "new"
            yield track, partner, "heartbeats" if kind == "mixed" else kind

    def note_arrears(self) -> None:
        """Note which frozen totals the change touches. The new engine has been refreshed."""
        context, before, after = self._new.context, self._before, self._after
        arrears, bank = context.arrears, context.bank
        all_differ = _of_totals(before) != _of_totals(after)
        limits = [key for key in _LIMITS if getattr(before.live, key) != getattr(after.live, key)]
        arrears.retakes_labels |= bool(limits) and bank.is_archived
        for asset in self._new.assets.values():
            is_outdated = all_differ or self._matches_otherwise(asset)
            for key, stream in asset.streams.items():
                group = asset.name, after.shadows.get(key[0], key[0])
                is_new = self._partner(key[0]) != key[0] and bank.is_archived
                if is_new and (stream.frozen_before > NEVER or has_folded_records(asset, stream)):
                    arrears.to_reopen.add(group)  # so that it gets its model's old alarm records
                if stream.frozen_before > NEVER:
                    if is_outdated:
                        arrears.outdated.add(group)
                    if bank.is_archived and (is_outdated or limits):
                        arrears.to_reopen.add(group)
        if limits:  # frames that were left out may now be taken
            was_refused = "max_future" in limits and self._new.rejected["future"]
            for feed, late in enumerate(bank.feeds["late"].tolist()):
                if late or was_refused:
                    bank.derive_again(feed, NEVER)

    def _matches_otherwise(self, asset: Asset) -> bool:
        if self._before.largest_early != self._after.largest_early and asset.mark < FOREVER:
            return True  # its cutoff moves, whatever faults it has
        classes = asset.faults.classes
        return any(self._before.match(cls) != self._after.match(cls) for cls in classes)


def withdraw(changes: Ints, published: Ints) -> None:
    """Take a stream's verdicts off its model's counters or, if negative, put them back."""
    changes[m.WITHDRAWN, :-1] += published[:-1]
    changes[m.GIVEN, -1] -= published[-1]  # alarms that come back are not raised again


def realiased(before: Settings, after: Settings) -> set[str]:
    """The names of the assets whose records are others under the new aliases."""
    names = before.aliases.keys() | after.aliases.keys()
    pairs = [{settings.aliases.get(name, name) for settings in (before, after)} for name in names]
    return {name for pair in pairs if len(pair) == 2 for name in pair}


def _partner(name: str, before: Settings, after: Settings) -> str:
    """The name under which the old engine has what a model or shadow starts from."""
    model = after.shadows.get(name, name)
    return name if before.shadows.get(name) == model else model


def partner_track(old: Asset, key: TrackKey, after: Settings) -> Track | None:
    """The old asset's track whose intervals a new one goes on from. A new shadow has no alarms."""
    (kind, (_, name, cls)), signals = key, old.signals
    model = _partner(name, old.context.settings, after)
    if kind == "frames":
        return signals.frames.get((name, cls)) if model == name else None
    if kind == "mixed" and (model, cls) in signals.mixed:
        return signals.mixed[model, cls]
    if kind == "mixed":
        return signals.standing_for(model, cls) if (model, ANY) in signals.heartbeats else None
    return signals.heartbeats.get((model, cls))


def rejudged(before: Settings, intake: Intake) -> set[Group]:
    """The assets and models whose verdicts the intake's settings may give otherwise."""
    after = intake.context.settings
    old, new = (json.loads(each.judging()) for each in (before, after))
    differing = {key for key in old | new if old.get(key) != new.get(key)}
    is_of_all = bool(differing - {"confirm", "narrowed", "shadows", "lateness", "assets"})
    keys = (StreamKey(name, *key) for name, asset in intake.assets.items() for key in asset.streams)
    return {key[:2] for key in keys if is_of_all or before.confirm(key) != after.confirm(key)}


def _unpublished(stream: dict[str, Any]) -> dict[str, Any]:
    """For a new shadow of a stream without frames, which has counted no verdict yet."""
    evidence = table_from(stream["evidence"], m.NO_EVIDENCE.shape[1])
    evidence[:, m.PUBLISHED] = 0
    return stream | {"published_alarms": 0, "published_false": 0, "evidence": to_bytes(evidence)}


def _of_totals(settings: Settings) -> dict[str, Any]:
    return {k: v for k, v in json.loads(settings.judging()).items() if k not in _NOT_OF_TOTALS}


def differs_from(track: Track, old: Track, *, has_scores: bool) -> int:
    """The time from which the two would make other intervals of the same frames, or FOREVER."""
    keys = ("period", "max_gap", "max_jump", *["direction"] * has_scores)
    ours, theirs = structs.asdict(track.confirm), structs.asdict(old.confirm)
    if any(ours[key] != theirs[key] for key in keys):
        return NEVER
    return first_difference(old.points(), track.points()) if has_scores else FOREVER
