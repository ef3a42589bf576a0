"""The one engine behind `serve`, `replay`, the reports and the Python API."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streameval.core import engine_dump
from streameval.core import matching as m
from streameval.core.assets import horizon
from streameval.core.assets.asset import Asset
from streameval.core.assets.context import Context
from streameval.core.assets.held_labels import held_labels
from streameval.core.assets.intake import Intake
from streameval.core.assets.roster import Roster, declared_roster, merge_rosters
from streameval.core.confidence.live_gates import LiveGates
from streameval.core.frames.past import Past, Tables, TrackKey
from streameval.core.frames.track import Track
from streameval.core.results import describe, ledger, rewritten
from streameval.core.results.activity import Activity, ActivityWatch
from streameval.core.results.evaluation import Evaluation
from streameval.core.results.findings import find
from streameval.core.results.input_counts import InputCounts
from streameval.core.results.judgement import Judgement, Selection
from streameval.core.results.ledger import EVERY_ROW, RowFilter
from streameval.core.results.tally import Tallies
from streameval.core.results.views import AssetStatus, AssetView, Verdict
from streameval.core.settings_move import SettingsMove
from streameval.core.spans import ALL_TIME, Span
from streameval.records import EVERY_ASSET, Amendable, Event, Fault, Floats, Ints, Record, StreamKey
from streameval.settings import Settings


class Snapshot(Struct, frozen=True):
    """The figures as of `settle` before each asset's clock, for /metrics."""

    evaluations: list[Evaluation]  # one for each window; only all of time has warnings
    # Counters, by model and by one of: detected, missed, false_alarm, alarm.
    given: dict[tuple[str, str], int]
    withdrawn: dict[tuple[str, str], int]
    assets: list[AssetStatus]
    input: InputCounts  # the highest so far: a lone frame may count as a stray until the next
    judgement: Judgement  # what the evaluations were summed from


class Engine:
    """Records go in, in order of arrival; figures can be asked for at any time.

    Times are integer nanoseconds. With `live`, rule 9 applies: only the assets that were heard
    from are judged, and the horizon and the limits hold. One thread at a time may use it.
    """

    def __init__(self, settings: Settings, *, live: bool = False) -> None:
        self.settings = settings
        self._context = Context(settings, live=live)
        self._intake = Intake(self._context)
        self.gates, self._activity = LiveGates(), ActivityWatch(self._intake.samples)
        self._given_roster = declared_roster(settings)
        self._roster: Roster | None = None
        self._judged: list[Asset] = []
        self._evicted = 0
        self._highest_counts = InputCounts()

    # Records in.

    def add(self, record: Record | Past) -> None:
        """Raises RecordError past a limit; the caller counts that with `reject`."""
        self._intake.add(record)

    def check(self, record: Record) -> None:
        """Raises what `add` would in an engine that is not live, and takes nothing."""
        self._intake.check(record)

    def stream_id(self, key: StreamKey) -> int:
        """The id for `add_frames`. It makes no stream until a frame uses it."""
        return self._intake.feed(key)

    def add_frames(
        self,
        stream: int | NDArray[np.int32],
        t: Ints,
        score: Floats,
        received: Ints | None = None,
        emitted: Ints | None = None,
    ) -> None:
        """Columns of frames of one stream, or of any mix, with no `bad_rows` among them."""
        self._intake.add_frames(stream, t, score, received, emitted)

    def reject(self, reason: str, count: int = 1) -> None:
        """Count a refusal that was made outside the engine."""
        if count:
            self._intake.rejected[reason] += count

    @property
    def intake(self) -> Intake:
        """For `core.deriving`, which works on its assets and its bank."""
        return self._intake

    @property
    def archived(self) -> bool:
        """Its frames are kept elsewhere, so what comes late waits for `core.deriving`."""
        return self._context.bank.is_archived

    @archived.setter
    def archived(self, value: bool) -> None:
        self._context.bank.is_archived = value

    def is_behind(self) -> bool:
        """Whether anything waits for `core.deriving`."""
        bank, arrears = self._context.bank, self._context.arrears
        bank.flush()
        return bool(bank.backlogs or arrears.to_reopen or arrears.retakes_labels)

    def roster(self) -> Roster:
        return dict(self._refresh())

    def set_roster(self, roster: Roster) -> None:
        """Tell a shard of the models on other shards, before or after it is fed."""
        self._given_roster = merge_rosters((declared_roster(self.settings), roster))
        self._roster = None

    # Figures out.

    def evaluate(self, window: int | None = None, *, between: Span = ALL_TIME) -> Evaluation:
        """`between` takes faults by onset, false pieces by start, and time where it passes."""
        counts = self.input_counts()
        judgement = Judgement(self._context, self._judged, [Selection(*between, window)])
        findings = find(judgement, 0, self._intake.assets.values())
        return Evaluation(self.settings, judgement.tallies()[0], counts, findings)

    def snapshot(self, windows: Sequence[int | None]) -> Snapshot:
        counts = self.input_counts()
        selections = [Selection(window=window) for window in windows]
        judgement = Judgement(self._context, self._judged, selections, settled=True)
        known = self._intake.assets.values()
        evaluations = [
            Evaluation(self.settings, tallies, counts, None if span else find(judgement, at, known))
            for at, (span, tallies) in enumerate(zip(windows, judgement.tallies(), strict=True))
        ]
        for _, stream in judgement.streams:
            stream.publish_alarms()
        given, withdrawn = (
            {
                (model, kind): count
                for model, changes in sorted(self._context.changes.items())
                for kind, count in zip(m.KINDS, changes[row].tolist(), strict=True)
            }
            for row in (m.GIVEN, m.WITHDRAWN)
        )
        self._highest_counts = self._highest_counts.combined(counts, max)
        assets = [describe.asset_status(asset) for asset in self._judged]
        return Snapshot(evaluations, given, withdrawn, assets, self._highest_counts, judgement)

    def activity(self) -> dict[str, Activity]:
        """Of each asset. Only a live engine keeps the scores that symptoms need."""
        return self._activity.of(self._select(None))

    def tally_spans(
        self, asset: str | None, spans: Sequence[Span], model: str | None = None
    ) -> list[Tallies]:
        """The tallies of one asset, or with None of all, in each span, counted as by `between`."""
        selections = [Selection(int(start), int(end)) for start, end in spans]
        return Judgement(self._context, self._select(asset), selections, model=model).tallies()

    def judge_assets(
        self, assets: Sequence[str], spans: Sequence[Span], model: str, *, apart: bool = False
    ) -> Judgement:
        """Of some of those in `assets()`. With `apart`, its tallies are by (asset, class)."""
        self._refresh()
        chosen = [self._intake.assets[name] for name in assets]
        selections = [Selection(int(start), int(end)) for start, end in spans]
        return Judgement(self._context, chosen, selections, model=model, by_asset=apart)

    def ledger(
        self,
        *,
        asset: str | None = None,
        model: str | None = None,
        between: Span = ALL_TIME,
        newest_first: bool = False,
        only: RowFilter = EVERY_ROW,
    ) -> Iterator[Verdict]:
        """Rows whose `t` is in `between`, made as they are read: read them before adding more."""
        return ledger.ledger(self._select(asset), model, between, only, newest_first=newest_first)

    def to_review(
        self, asset: str | None, model: str | None, between: Span, only: RowFilter, most: int
    ) -> tuple[list[Verdict], int]:
        """The first of the alarms that wait for a review, and their number in all."""
        return ledger.to_review(self._select(asset), model, between, only, most)

    def assets(self) -> list[str]:
        """The names of those that are judged, in order."""
        return [asset.name for asset in self._select(None)]

    def asset(self, name: str) -> AssetView:
        if not (found := self._select(name)):
            raise KeyError(name)
        return describe.asset_view(found[0])

    def asset_status(self, name: str) -> AssetStatus | None:
        return next(map(describe.asset_status, self._select(name)), None)

    def revisable_from(self, name: str) -> int | None:
        """Live, truth about earlier times is past the horizon. None unless the asset is judged."""
        return next(map(horizon.revisable_from, self._select(name)), None)

    def standing(self, asset: str, kind: str, id: Hashable) -> Amendable | None:
        """The highest revision of a label, which may be a retraction."""
        known = self._intake.assets.get(self.settings.aliases.get(asset, asset))
        labels = self._context.every_asset if asset == EVERY_ASSET else known and known.labels
        return labels.by_type[kind].latest.get(id) if labels else None

    def labels(self, asset: str | None = None) -> Iterator[Event]:
        """The highest revision of each label, even a retraction; with `asset`, of its labels."""
        return held_labels(self._intake, asset)

    def late_count(self) -> int:
        """The `late` of `input_counts`, for which no asset has to be brought up to date."""
        bank = self._context.bank
        self._intake.touched |= bank.preview()
        late = bank.counts()["late"]
        # Heartbeats of two classes can be late only where they are mixed, which is a copy.
        counted = max(int(late[bank.feeds["counted"]].sum()), int(late.max(initial=0)))
        return counted + self._intake.late

    def input_counts(self) -> InputCounts:
        self._refresh()
        intake, by_feed = self._intake, self._context.bank.counts()
        counted = self._context.bank.feeds["counted"]
        sums = {name: int(column[counted].sum()) for name, column in by_feed.items()}
        rejected = Counter(stray=sums["stray"])
        rejected["stray"] += sum(a.signals.stray_alarms + a.stray_faults for a in self._judged)
        frame_feeds = np.fromiter(intake.feeds.values(), np.int64, len(intake.feeds))
        return InputCounts(
            frames=int(by_feed["frames"][frame_feeds].sum()),
            duplicates=sums["duplicates"],
            late=self.late_count(),
            past_horizon=intake.past_horizon,
            evicted=self._evicted,
            records=dict(sorted(intake.records.items())),
            rejected=dict(sorted((rejected + intake.rejected).items())),
        )

    # History.

    def fold(self) -> None:
        """Freeze history that is past `horizon` or `max_intervals` into totals. Live only."""
        if not self._context.live:
            return
        for asset in self._select(None):
            if horizon.awaits_deriving(asset):
                continue
            raised = {key: stream.alarms_raised for key, stream in asset.streams.items()}
            self._evicted += horizon.fold(asset)
            asset.signals.refresh()
            asset.refresh(self._refresh())
            for key, stream in asset.streams.items():
                stream.folded_alarms = raised[key] - len(stream.alarms)

    def tracks(self) -> dict[TrackKey, Track]:
        self._refresh()
        return {
            (kind, StreamKey(name, *key)): track
            for name, asset in self._intake.assets.items()
            for kind in engine_dump.TRACK_KINDS
            for key, track in getattr(asset.signals, kind).items()
        }

    def dump(self, *, tables: bool = True) -> bytes:
        """The whole state, for `restore`. Without `tables`, the tracks' final rows are left out."""
        self._refresh()
        return engine_dump.dump(self._intake, self._evicted, tables=tables)

    @classmethod
    def restore(
        cls,
        settings: Settings,
        data: bytes,
        *,
        live: bool = True,
        tables: Mapping[TrackKey, Tables] | None = None,
    ) -> "Engine":
        """Raises StreamevalError unless `settings` judge as those of the dump did."""
        engine = cls(settings, live=live)
        engine._evicted = engine_dump.restore(data, engine._intake, engine._refresh, tables or {})
        return engine

    def changed_to(self, settings: Settings) -> "Engine":
        """A new engine that goes on from this one; `core.deriving` then mends its past."""
        engine = Engine(settings, live=self._context.live)
        move = SettingsMove(self.intake, engine.intake)

        def refresh() -> None:
            move.carry_tracks()
            move.carry_labels()
            engine._refresh()

        engine._evicted = engine_dump.restore(move.edited(self.dump()), engine.intake, refresh, {})
        move.withdraw_verdicts()
        move.note_arrears()
        return engine

    def verdicts_so_far(
        self, earlier: rewritten.GivenVerdicts | None = None
    ) -> rewritten.GivenVerdicts:
        """For `rewritten`. With `earlier`, only as far as that reached."""
        return rewritten.standing(self._select(None), earlier.cutoffs if earlier else {})

    def _select(self, name: str | None) -> list[Asset]:
        self._refresh()
        if name is None:
            return self._judged
        asset = self._intake.assets.get(self.settings.aliases.get(name, name))
        return [asset] if asset is not None and asset.judged else []

    def _refresh(self) -> Roster:
        """Bring the assets that changed up to date."""
        intake = self._intake
        names, intake.touched = self._context.bank.preview() | intake.touched, set()
        changed = [intake.assets[name] for name in sorted(names)]
        roster, parts_changed = self._roster, False
        for asset in changed:
            before, asset.roster = asset.roster, asset.signals.refresh()
            parts_changed |= asset.roster != before
        if roster is None or parts_changed:
            parts = (asset.roster for asset in intake.assets.values())
            merged = merge_rosters((self._given_roster, *parts))
            if merged != roster:
                self._roster, changed = merged, list(intake.assets.values())
        assert self._roster is not None
        was_judged = [asset.judged for asset in changed]
        for asset in changed:
            intake.past_horizon += asset.refresh(self._roster)
        if was_judged != [asset.judged for asset in changed]:
            self._judged = [asset for _, asset in sorted(intake.assets.items()) if asset.judged]
        return self._roster


def warm_up() -> None:
    """Compile every kernel, or load it from the cache, so that no record has to wait for that."""
    engine = Engine(Settings(), live=True)
    engine.add(Fault(asset="default", cls="a", t=0))
    for cls in ("a", "b"):
        engine.add_frames(engine.stream_id(StreamKey(cls=cls)), np.arange(3), np.ones(3))
    engine.snapshot([None])
    list(engine.ledger())
    engine._judged[0].unions["default"].sums_between([0, 1])
