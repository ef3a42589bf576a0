"""One stream's intervals, and the caches of its matching."""

import zlib

import numpy as np

from streameval.core import matching as m
from streameval.core.assets.buckets import Bucketing
from streameval.core.assets.context import Context
from streameval.core.assets.targets import NO_TARGETS, Difference, Targets
from streameval.core.frames.track import NO_ALARMS, Track
from streameval.core.spans import NO_SPANS, Span, difference, rows_of
from streameval.records import ANY, Ints, StreamKey
from streameval.times import FOREVER, NEVER

_BLOCK_ROWS = 32  # intervals and steps in one block of time
ONE_BLOCK = rows_of([(*[0] * m.SUMS, NEVER, 0)], m.SUMS + 2)
_ALWAYS = rows_of([(NEVER, FOREVER)], 2)


class Stream:
    """Its asset tells it what changed; `judge` then works out only that."""

    __slots__ = (
        *("model", "cls", "track", "has_frames", "start", "cover", "alarms", "off_duty", "targets"),
        *("evidence", "blocks", "state", "changes", "folded_alarms", "published_alarms"),
        *("context", "naming", "counted_from", "changed_from", "_own_alarms", "_split_at"),
    )

    def __init__(self, key: StreamKey, context: Context) -> None:
        self.model, self.cls, self.context = key.model, key.cls, context
        self.targets, self.changes = NO_TARGETS, context.changes_of(key.model)
        self.track: Track | None = None  # of its frames, or else its heartbeats; None: assumed
        self.has_frames = self._own_alarms = False
        self.start = NEVER
        self.cover, self.alarms, self.off_duty = _ALWAYS, NO_ALARMS, NO_SPANS
        self.evidence, self.naming = m.NO_EVIDENCE[:0], m.NO_NAMING[:0]
        self.blocks = ONE_BLOCK.copy()
        self.state = state = np.zeros(m.IS_UNION + 1, np.int64)
        state[[m.STARTS, m.FROZEN_BEFORE, m.PUBLISHED_CUTOFF]] = NEVER
        state[m.MODEL] = context.models.number(key.model)
        state[m.OWN_CLASS] = context.classes.number(key.cls)
        state[m.SAMPLE] = context.settings.sample
        state[m.SALT] = zlib.crc32("\0".join(key).encode())
        state[m.DRAW_BELOW] = round(context.settings.review_sample * m.HASHES)
        self.folded_alarms = self.published_alarms = 0
        self.counted_from = NEVER  # earlier totals are of 0.1.0, and lack the newer sums
        self.changed_from = NEVER  # since its model's union last followed it
        self._split_at = 2 * _BLOCK_ROWS

    @property
    def intervals(self) -> m.Intervals:
        return self.cover, self.alarms, self.off_duty

    @property
    def frozen_before(self) -> int:
        return int(self.state.item(m.FROZEN_BEFORE))

    @property
    def is_retired(self) -> bool:
        return len(self.off_duty) > 0 and self.off_duty.item(-1, 1) == FOREVER

    @property
    def alarms_raised(self) -> int:
        return self.folded_alarms + len(self.alarms)

    def update(self, track: Track | None, start: int, alarms: Ints, off_duty: Ints) -> bool:
        """`alarms` is the track's own table, or one that the caller never changes.

        Returns whether this changes frozen time, in a way that its totals cannot follow.
        """
        outdated = False
        if (track, start) != (self.track, self.start) and self.frozen_before > NEVER:
            outdated = not self._revise_frozen(track, start)
        own_alarms = track is not None and alarms is track.alarms
        same_duty = off_duty is self.off_duty or np.array_equal(off_duty, self.off_duty)
        changed = []
        same_source = (track, start, own_alarms) == (self.track, self.start, self._own_alarms)
        if not (same_source and same_duty):
            changed.append((NEVER, FOREVER))
            self.state[m.STARTS] = start
        else:
            if track is not None and track.changed_from < FOREVER:
                changed.append((track.changed_from, FOREVER))
            if not own_alarms and alarms is not self.alarms:
                changed += filter(None, [difference(self.alarms, alarms)])
        self.track, self.start, self.alarms, self.off_duty = track, start, alarms, off_duty
        self.cover, self._own_alarms = _ALWAYS if track is None else track.cover, own_alarms
        if track is not None and self.has_frames:
            self.state[m.TIME_TO_CONFIRM] = min(FOREVER, track.confirm_frames * track.period)
        self._invalidate(changed)
        return outdated

    def replace_alarms(self, alarms: Ints) -> None:
        """Its cover and all else stay as they are. None of its time is frozen."""
        self.alarms, self.changed_from = alarms, NEVER
        m.invalidate(alarms, self.targets.faults, self.evidence, self.blocks, NEVER, NEVER, FOREVER)

    def _revise_frozen(self, track: Track | None, start: int) -> bool:
        """Whether the frozen totals are, or could be made, right for this track and start."""
        frozen = self.frozen_before
        if track is None and self.track is None:
            # Its asset begins at another time, as when a lone first frame proves to be a stray.
            # The time between is covered and has no alarms, so nothing of it was forgotten.
            first, last = min(start, self.start), min(max(start, self.start), frozen)
            sums = self._quiet_sums(first, last)
            self.blocks[0, : m.SUMS] += sums if start < self.start else -sums
            return not len(self.alarms) or self.alarms.item(0, 0) >= last
        if track is None or start != self.start or (track.alarms[:, 0] < frozen).any():
            return False
        old, new = (np.minimum(c[c[:, 0] < frozen], frozen) for c in (self.cover, track.cover))
        return np.array_equal(old, new)

    def _quiet_sums(self, start: int, end: int) -> Ints:
        """The sums of a span that is all covered, and has no alarms."""
        sums, state = np.zeros((1, m.SUMS), np.int64), self.state.copy()
        state[m.STARTS] = start
        quiet = (_ALWAYS, NO_ALARMS, self.off_duty)
        m.sum_spans(quiet, self.targets.tables, state, np.array([start, end]), sums)
        return sums.ravel()

    def retarget(self, targets: Targets, change: Difference) -> None:
        """Move to other targets, keeping what is known of the faults that stay."""
        old, kept = self.targets, change.carried >= 0
        if len(self.evidence):
            gone = np.delete(self.evidence, change.carried[kept], axis=0)
            self.changes[m.WITHDRAWN, :2] += _published_faults(gone)
        self.targets, self.evidence = targets, carry(self.evidence, change.carried, m.NO_EVIDENCE)
        if self.cls != ANY:
            self.naming = carry(self.naming, change.all_carried, m.NO_NAMING)
        if self.frozen_before > NEVER:
            # A window that grows into frozen time may have had an alarm there.
            rows, ended = np.flatnonzero(kept), old.faults[change.carried[kept], m.WINDOW_END]
            grown = ended < np.minimum(targets.faults[rows, m.WINDOW_END], self.frozen_before)
            self.evidence[rows[grown & (self.evidence[rows, m.FIRST_RAISED] >= ended)], m.SEEN] = 0
        self._invalidate(change.spans)

    def close(self) -> None:
        """The stream no longer exists, and neither do its verdicts."""
        self.changes[m.WITHDRAWN] += self.published()

    def published(self) -> Ints:
        """How many verdicts of each kind the counters have from it."""
        faults = _published_faults(self.evidence)
        return np.append(faults, (self.state[m.PUBLISHED_FALSE], self.published_alarms))

    def publish_alarms(self) -> None:
        if more := self.alarms_raised - self.published_alarms:
            self.changes[m.GIVEN if more > 0 else m.WITHDRAWN, 3] += abs(more)
            self.published_alarms += more

    def _invalidate(self, spans: list[Span]) -> None:
        frozen, faults = self.state.item(m.FROZEN_BEFORE), self.targets.faults
        for start, end in spans:
            self.changed_from = min(self.changed_from, start)
            m.invalidate(self.alarms, faults, self.evidence, self.blocks, frozen, start, end)

    def judge(self, view: Ints, ranges: Ints, sums: Ints, columns: Ints, first: int) -> None:
        truth = self.targets.tables
        if len(self.cover) + len(self.alarms) + len(truth[1]) >= self._split_at:
            self._split_last_block()
        caches = (self.evidence, self.blocks, self.state)
        m.judge(self.intervals, truth, *caches, view, ranges, sums, columns, first, self.changes)

    def diagnose(self, columns: Ints, first: int, diagnosed: Ints) -> None:
        """Add its verdicts, and its alarms in each fault's window, to its model's diagnosis."""
        faults, rows = self.targets.all_faults, self.targets.rows
        m.name_class(self.alarms, faults, self.naming, self.state, rows, columns, first, diagnosed)

    def verdicts(self, view: Ints) -> Ints:
        """A judged row for each fault."""
        columns = np.empty((m.JUDGED_WIDTH, len(self.evidence)), np.int64)
        self.judge(view, NO_SPANS, np.zeros((0, m.SUMS), np.int64), columns, 0)
        return columns.T

    def _split_last_block(self) -> None:
        tables, last = (self.cover, self.alarms, self.targets.tables[1]), self.blocks[-1]
        self._split_at = sum(map(len, tables)) + _BLOCK_ROWS // 2
        starts = np.concatenate([rows[rows[:, 0] > last[m.BLOCK_START], 0] for rows in tables])
        # A far-off fault must not put an edge beyond the intervals that are still to come.
        reached = self.alarms[-1:, 0] if self.track is None else [self.track.last]
        starts = np.sort(starts[starts <= max(reached, default=FOREVER)])
        edges = np.unique(starts[_BLOCK_ROWS // 2 :: _BLOCK_ROWS])
        if len(edges):
            last[m.BLOCK_KNOWN] = 0
            more = ONE_BLOCK.repeat(len(edges), axis=0)
            more[:, m.BLOCK_START] = edges
            self.blocks = np.concatenate((self.blocks, more))

    def frozen(self) -> Ints:
        """The blocks of its frozen time."""
        return self.blocks[self.blocks[:, m.BLOCK_START] < self.frozen_before]

    def sums_between(self, edges: list[int]) -> Ints:
        """As frozen blocks, of time that is not yet frozen."""
        blocks = ONE_BLOCK.repeat(len(edges) - 1, axis=0)
        m.sum_spans(self.intervals, self.targets.tables, self.state, np.array(edges), blocks)
        blocks[:, m.BLOCK_START], blocks[:, m.BLOCK_KNOWN] = edges[:-1], 1
        return blocks

    def freeze(self, before: int, view: Ints, bucketing: Bucketing) -> None:
        """Sum up the time before `before` for good, so that its intervals can be dropped."""
        judged = self.verdicts(view)  # so that each fault has its evidence
        if len(self.naming):
            self.diagnose(judged.T, 0, m.NOT_DIAGNOSED.repeat(len(self.naming), axis=0))
        inner = bucketing.edges(max(self.frozen_before, self.start), before)
        new = self.sums_between([self.frozen_before, *inner, before])
        self.set_frozen(before, bucketing.merged(np.concatenate((self.frozen(), new))))

    def thaw(self) -> None:
        """Give up the frozen totals. Its track and its alarm records are whole again."""
        self.blocks, self.state[m.FROZEN_BEFORE] = ONE_BLOCK.copy(), NEVER
        self.evidence[:, m.KNOWN] = self.folded_alarms = self._split_at = 0
        self.naming[:], self.counted_from, self.changed_from = m.NO_NAMING, NEVER, NEVER

    def set_frozen(self, before: int, frozen: Ints) -> None:
        later = self.blocks[self.blocks[:, m.BLOCK_START] > before]
        self.blocks = np.concatenate((frozen, ONE_BLOCK, later))
        self.blocks[len(frozen), m.BLOCK_START] = self.state[m.FROZEN_BEFORE] = before
        self._split_at = 0


def _published_faults(evidence: Ints) -> Ints:
    """How many were published as detected, and as missed."""
    return np.bincount(evidence[:, m.PUBLISHED], minlength=3)[1:]


def carry(rows: Ints, carried: Ints, absent: Ints) -> Ints:
    """The rows at `carried`, with the row `absent` for each -1."""
    return np.concatenate((rows, absent))[carried]
