"""Time off duty ends at a stream's next frame, which has to be noted before it is forgotten."""

from typing import Any

import numpy as np

from streameval.core.frames.ordering import BEGIN, SPLIT
from streameval.core.frames.past import Past
from streameval.core.frames.track import Track
from streameval.records import Ints
from streameval.times import NO_TIME


class Resumes:
    def __init__(self) -> None:
        # By feed and time of a `retire`: the first final frame after it, once there is one.
        self.by_feed: dict[int, dict[int, int | None]] = {}
        self._recalled: dict[tuple[int, int], int] = {}  # the same, as pasts gave them

    def recall(self, track: Track, past: Past) -> None:
        """Take the frames that are gone from a past, so that `watch` need not estimate them."""
        for retired, frame in past.resumes.items():
            if (
                frame is not None
                and past.first <= retired
                and frame < min(past.last + 1, past.reach)
            ):
                self._recalled[track.feed, retired] = frame

    def watch(self, track: Track, row: Any, retired: int, seen_until: int) -> bool:
        """False if the next frame is already forgotten, and was estimated.

        The frames from `seen_until` on are still to come.
        """
        resumes = self.by_feed.setdefault(track.feed, {})
        if (track.feed, retired) in self._recalled:
            resumes.setdefault(retired, self._recalled[track.feed, retired])
        if retired in resumes or retired >= seen_until:
            resumes.setdefault(retired, None)
            return True
        resumes[retired], exact = _forgotten_resume(track, row, retired)
        return exact

    def see(self, t: Ints, ranges: Ints) -> None:
        """Look for the awaited frames among the final ones of a pass."""
        for feed, resumes in self.by_feed.items():
            for retired in [retired for retired, resume in resumes.items() if resume is None]:
                final = t[ranges[feed, BEGIN] : ranges[feed, SPLIT]]
                resumes[retired] = first_after(final, retired)


def first_after(times: Ints, t: int) -> int | None:
    at = int(np.searchsorted(times, t, "right"))
    return int(times[at]) if at < len(times) else None


def _forgotten_resume(track: Track, row: Any, retired: int) -> tuple[int, bool]:
    """The first frame after `retired` by the track's coverage, and whether that is sure."""
    if retired < row["first"]:
        return int(row["first"]), True
    period, last = int(row["period"]), int(row["last"])
    runs = track.final_cover.rows
    at = int(np.searchsorted(runs[:, 0], retired, "right"))
    following = int(runs[at, 0]) if at < len(runs) else int(row["covered_from"])
    if following == NO_TIME or following <= retired:
        start, following = int(row["first"]) if following == NO_TIME else following, last
    elif at and retired >= _last_frame(track, row, int(runs[at - 1, 1])):  # in the gap after it
        return following, bool(row["blind"] == 0 and row["max_gap"] >= period)
    else:
        start = int(runs[at - 1, 0]) if at else int(row["first"])
    return min(following, retired + period - (retired - start) % period), False


def _last_frame(track: Track, row: Any, end: int) -> int:
    """The last frame of a covered span that a gap ended at `end`."""
    return end - int(track.periods_at(np.array([end - 1]), row["first_period"])[0])
