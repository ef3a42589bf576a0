"""One asset: its clock, its merged faults, and its streams (rule 4)."""

import numpy as np

from streameval.core import matching as m
from streameval.core.assets.context import Context
from streameval.core.assets.exclusions import review_layers, time_in_regimes, time_of
from streameval.core.assets.faults import MergedFaults
from streameval.core.assets.joined_alarms import JoinedAlarms
from streameval.core.assets.revisions import Labels, start_of
from streameval.core.assets.roster import Roster
from streameval.core.assets.signals import Key, Signals
from streameval.core.assets.stream import Stream
from streameval.core.assets.targets import Difference, Layers, Role, Targets
from streameval.core.assets.union_stream import UnionStream
from streameval.core.frames.confirmation import START
from streameval.core.frames.track import NO_ALARMS, Track
from streameval.core.spans import NO_SPANS, contains, rows_of, union
from streameval.records import ANY, Ints, StreamKey
from streameval.times import FOREVER, NEVER, clamp

_NONE_JUDGED = rows_of([], m.JUDGED_WIDTH)


class Asset:
    def __init__(self, name: str, context: Context) -> None:
        self.name, self.context, self.number = name, context, context.assets.number(name)
        # What was received.
        self.signals = Signals(name, context)
        self.labels = Labels()
        self.regimes: dict[int, str] = {}
        self.clock_record: int | None = None  # the latest that is not idle
        self.idle_clock: tuple[int, int] | None = None  # the highest (rev, t)
        self.frozen_before = NEVER  # truth about earlier times can no longer be taken
        self.labels_changed = True
        # What follows from it, as of the last `refresh`.
        self.roster: Roster = {}  # the models that were heard from on this asset
        self.judged = False
        self.begins = self.clock = NEVER
        self.faults = MergedFaults((), context)
        self.exclusions = NO_SPANS  # with the time in `exclude_regimes`
        self.streams: dict[Key, Stream] = {}
        self.by_model: dict[str, list[Stream]] = {}
        self.unions: dict[str, UnionStream] = {}  # of the models that need one
        self.has_classed_fault = False
        self.excluded_by_regime: list[int] = []  # the onsets of faults that only a regime excludes
        self.unmet = _NONE_JUDGED  # judged rows: the faults that no stream of a model meets
        self.stray_faults, self._strays_before = 0, NEVER
        self._layers: Layers = {}
        self._by_record = self._by_regime = NO_SPANS  # the two parts of `exclusions`
        self._onsets_in_regimes: list[int] = []
        self._targets: dict[Role, Targets] = {}
        self._all_models: Roster = {}  # the whole roster, as `unmet` was made for it
        self._joined: dict[Key, JoinedAlarms] = {}

    @property
    def told_clock(self) -> int:
        """The latest of its `clock` records that count, or NEVER."""
        sent = NEVER if self.clock_record is None else self.clock_record
        return sent if self.idle_clock is None else max(sent, self.idle_clock[1])

    @property
    def given_mark(self) -> int | None:
        own, common = self.labels.mark, self.context.every_asset.mark
        return common if own is None else own if common is None else max(own, common)

    @property
    def mark(self) -> int:
        return self.mark_at(self.clock)

    def mark_at(self, clock: int) -> int:
        mark, settings = self.given_mark, self.context.settings
        if settings.label_delay is not None:
            return max(NEVER if mark is None else mark, clock - settings.label_delay)
        if mark is None:
            return NEVER if settings.wait_for_labels else FOREVER
        return mark

    def judging_streams(self) -> list[Stream]:
        return [*self.streams.values(), *self.unions.values()]

    def cutoff(self, *, settled: bool = False) -> int:
        settings = self.context.settings
        if settled:
            return clamp(min(self.clock - settings.live.settle, self.mark) - settings.largest_early)
        if (mark := self.mark) == FOREVER:
            return self.clock
        return clamp(min(self.clock, mark - settings.largest_early))

    def view(self, *, settled: bool = False) -> tuple[int, ...]:
        """Its times as the matching kernel takes them. `settled`: as /metrics sees it."""
        clock = clamp(self.clock - self.context.settings.live.settle) if settled else self.clock
        times = (clock, clock if settled else FOREVER, self.mark, self.cutoff(settled=settled))
        return (self.number, *times, settled)

    def refresh(self, roster: Roster) -> bool:
        """Follow what changed. `signals.refresh` has run, and `roster` takes it into account.

        Returns whether the change reaches into frozen time, whose totals cannot follow it.
        """
        heard = bool(self.roster)
        if self.context.live and not heard and self.name not in self.context.settings.live.assets:
            self.judged = False
            self._keep_streams({})
            self.labels.pack()
            return False
        labels_changed = self.labels_changed or self._strays_before != self.signals.strays_before
        if labels_changed:
            self._merge_labels()
        if self.context.live:
            self.labels.pack()
        self.judged = heard or bool(self.faults)
        tracks = self.signals.streams(roster) if self.judged else {}
        streams_changed = tracks.keys() != self.streams.keys()
        if streams_changed:
            self._keep_streams(tracks)
        if labels_changed or streams_changed or roster is not self._all_models:
            self._find_unmet(roster)
        clock, mark = self.clock, self.mark
        self._set_clock(tracks)
        outdated = [(self._exclude_faults(labels_changed) or streams_changed) and self._retarget()]
        outdated += [self._update_stream(key, track) for key, track in tracks.items()]
        outdated += [each.follow(self.by_model[model]) for model, each in self.unions.items()]
        for _, track in self.signals.tracks():
            track.changed_from = FOREVER
        if self.clock < clock and self.frozen_before > NEVER:
            settle = self.context.settings.live.settle
            outdated.append(self.falls_into_frozen(clock - settle, self.clock - settle))
            outdated.append(self.falls_into_frozen(mark, self.mark))
        return any(outdated)

    def follow_alarms(self, model: str) -> None:
        """As `refresh`, where nothing changed but the alarms of this model's tracks."""
        streams = self.by_model.get(model, [])
        for stream in streams:
            if stream.has_frames and (track := stream.track):
                joined, own = self._joined_alarms((model, stream.cls)), track.alarms
                stream.replace_alarms(joined.with_confirmed(own, self.clock) if joined else own)
        if model in self.unions:
            self.unions[model].follow(streams)

    def falls_into_frozen(self, old: int, new: int) -> bool:
        """Whether a clock or mark that moves back takes the cutoff or a window into frozen time."""
        early, longest = self.context.settings.largest_early, self.context.longest_window
        return any(
            new - reach < stream.frozen_before <= old - reach
            for stream in self.streams.values()
            for reach in (early, early + longest)
            if stream.frozen_before > NEVER
        )

    def _merge_labels(self) -> None:
        context, self.labels_changed = self.context, False
        records = self.labels.exclusions.standing() + context.every_asset.exclusions.standing()
        self._by_record = time_of(records)
        self._by_regime = time_in_regimes(self.regimes, context.settings.exclude_regimes)
        self.exclusions = union(self._by_record, self._by_regime)
        standing, self._strays_before = self.labels.faults.standing(), self.signals.strays_before
        faults = [fault for fault in standing if start_of(fault) >= self._strays_before]
        self.stray_faults = len(standing) - len(faults)
        self.faults = MergedFaults(faults, context)
        self.has_classed_fault = any(cls != ANY for cls in self.faults.classes)
        layers = {m.EXCLUDED_TIME: self.exclusions, m.ANY_ZONE: union(self.faults.rows)}
        layers |= review_layers(self.labels.reviews.standing())
        self._layers = {flag: spans for flag, spans in layers.items() if len(spans)}
        self._onsets_in_regimes = []
        if len(self._by_regime):
            onsets = self.faults.rows[:, m.ONSET]
            only_regime = contains(self._by_regime, onsets) & ~contains(self._by_record, onsets)
            self._onsets_in_regimes = onsets[only_regime].tolist()

    def _exclude_faults(self, labels_changed: bool) -> bool:
        """Whether the faults' rows are new. The last regime reaches only as far as the clock."""
        onsets = self._onsets_in_regimes
        if onsets:
            last_regime = max(self.regimes)
            onsets = [t for t in onsets if t < last_regime or t < self.clock]
        if not labels_changed and onsets == self.excluded_by_regime:
            return False
        rows, self.excluded_by_regime = self.faults.rows.copy(), onsets
        rows[:, m.IS_EXCLUDED] = contains(self._by_record, rows[:, m.ONSET])
        if onsets:
            rows[np.isin(rows[:, m.ONSET], onsets), m.IS_EXCLUDED] = 1
        self.faults.rows, self._targets = rows, {}
        return True

    def _judges_unclassed(self, model: str) -> bool:
        """Whether the union of its class streams stands in for a stream of class `any`."""
        is_wanted = self.context.settings.judges_unclassed
        return is_wanted and model in self.by_model and (model, ANY) not in self.streams

    def _role(self, stream: Stream) -> Role:
        number = self.context.classes.number
        unclassed = number(ANY) if self._judges_unclassed(stream.model) else -1
        if isinstance(stream, UnionStream):
            return Role(unclassed)
        return Role(None) if stream.cls == ANY else Role(number(stream.cls), unclassed)

    def _retarget(self) -> bool:
        """Whether frozen totals were summed against other faults than a stream now has."""
        changes: dict[tuple[Targets, Targets], Difference] = {}
        outdated = False
        for stream in self.judging_streams():
            if (role := self._role(stream)) not in self._targets:
                self._targets[role] = Targets(self.faults.rows, role, self._layers)
            old, new = stream.targets, self._targets[role]
            if old is not new:
                if (old, new) not in changes:
                    changes[old, new] = new.since(old)
                stream.retarget(new, changes[old, new])
                if old.role != role and stream.frozen_before > NEVER:
                    starts = (fault.window_start for fault in self.faults if fault.cls == ANY)
                    outdated |= min(starts, default=FOREVER) < stream.frozen_before
        return outdated

    def unmet_faults(self, model: str) -> list[int]:
        """The rows of the faults that no stream of the model is judged against."""
        if (model, ANY) in self.streams:
            return []
        met = {stream.cls for stream in self.by_model.get(model, ())}
        met |= {ANY} if self._judges_unclassed(model) else set()
        names, classes = self.context.classes.names, self.faults.rows[:, m.CLASS].tolist()
        return [row for row, number in enumerate(classes) if names[number] not in met]

    def _keep_streams(self, tracks: dict[Key, Track | None]) -> None:
        before, name, context = self.judging_streams(), self.name, self.context
        self.streams = {
            key: self.streams.get(key) or Stream(StreamKey(name, *key), context)
            for key in sorted(tracks)
        }
        self.by_model = {}
        for stream in self.streams.values():
            self.by_model.setdefault(stream.model, []).append(stream)
        self.unions = {
            model: self.unions.get(model) or UnionStream(name, model, context)
            for model, streams in self.by_model.items()
            if len(streams) > 1 or self._judges_unclassed(model)
        }
        for stream in set(before) - set(self.judging_streams()):
            stream.close()

    def _find_unmet(self, roster: Roster) -> None:
        self._all_models, parts = roster, [_NONE_JUDGED]
        for model in roster if self.faults else ():
            if unmet := self.unmet_faults(model):
                faults = self.faults.rows[unmet]
                rows = np.zeros((len(unmet), m.JUDGED_WIDTH), np.int64)
                rows[:, m.OF_MODEL] = self.context.models.number(model)
                rows[:, m.OF_CLASS], rows[:, m.AT_ONSET] = faults[:, m.CLASS], faults[:, m.ONSET]
                rows[:, m.OF_ASSET] = self.number
                rows[:, m.VERDICT] = m.OTHER_CLASS if model in self.by_model else m.OTHER_ASSET
                parts.append(rows)
        self.unmet = np.concatenate(parts)

    def _joined_alarms(self, key: Key) -> JoinedAlarms | None:
        """None for a stream with neither alarm records nor retirements, as most are."""
        stored, retires = self.signals.alarms.get(key), self.signals.retires.get(key[0], [])
        if stored is None and not retires:
            return None
        records, known = NO_ALARMS if stored is None else stored.rows, self._joined.get(key)
        if known is None or known.records is not records or known.retires != retires:
            known = self._joined[key] = JoinedAlarms(records, retires)
        return known

    def alarms_reach(self) -> int:
        """How far its alarm records move the clock."""
        joined = filter(None, map(self._joined_alarms, self.signals.alarms))
        return max((each.clock for each in joined), default=NEVER)

    def _set_clock(self, tracks: dict[Key, Track | None]) -> None:
        begins, clock = FOREVER, self.told_clock
        for key, track in tracks.items():
            if track is not None:
                begins, clock = min(begins, track.first), max(clock, track.covered_until)
            if (joined := self._joined_alarms(key)) and len(joined.records):
                begins, clock = min(begins, joined.records.item(0, START)), max(clock, joined.clock)
        if self.faults and not self.signals.started:
            begins = min(begins, int(self.faults.rows[:, m.WINDOW_START].min()))
            if self.told_clock == NEVER:
                clock = max(clock, self.faults.reach)
        self.begins, self.clock = begins, max(begins, clock)

    def _update_stream(self, key: Key, track: Track | None) -> bool:
        stream, off_duty = self.streams[key], NO_SPANS
        stream.has_frames = track is not None and track is self.signals.frames.get(key)
        start, alarms = (self.begins, NO_ALARMS) if track is None else (track.first, track.alarms)
        if joined := self._joined_alarms(key):
            start = min([start, *joined.records[:1, START].tolist()])
            alarms = joined.with_confirmed(alarms, self.clock)
            if joined.retires:
                off_duty = self._off_duty(track, joined.records, joined.retires)
        return stream.update(track, start, alarms, off_duty)

    def _off_duty(self, track: Track | None, records: Ints, retires: list[int]) -> Ints:
        starts = np.append(records[:, START], FOREVER)
        spans = []
        for t in retires:
            frame = None if track is None else self.context.bank.resume(track, t)
            alarm = int(starts[np.searchsorted(starts, t, "right")])
            spans.append((t, alarm if frame is None else min(frame, alarm)))
        return union(rows_of(spans, 2))
