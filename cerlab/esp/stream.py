"""A pipeline over chunks. A track's watermark promises that no record still to come starts before it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.feeds import refuse_if_closed
from cerlab.core.intervals import Ints
from cerlab.core.time import Span, Time, moment
from cerlab.esp.buffers import Buffer, Records
from cerlab.esp.task import Plan
from cerlab.esp.timebase import Timebase, length
from cerlab.esp.track import Track, accept, stack

LATE_ROWS = 10_000

# In seconds, or in the user's own numbers, since a later chunk may bring finer ticks. Only infinity is a float.
Watermark: TypeAlias = Fraction | float


class Kept(NamedTuple):
    """What a task keeps from one step to the next; `Release` describes both."""

    held: Sequence[Records]
    remembered: Records


class Stream:
    """A pipeline that takes its tracks in chunks. `Pipeline.stream` makes one.

    `push`, `advance` and `close` each return, for every task, the records that have just become final. A call that
    fails leaves the stream as it was.

    Args:
        plan: The pipeline's tasks.
        timebase: What is known of the times so far, which is their unit at most.
        lateness: As in `Pipeline.stream`.

    Attributes:
        late: For each source, its last 10,000 records that started before its watermark, and so were not used.
        late_counts: For each source, the number of all such records.
        closed: Whether `close` has ended the stream.
    """

    def __init__(self, plan: Plan, timebase: Timebase, lateness: Span | None) -> None:
        self._plan = plan
        self._operators = plan.operators()
        self._timebase = timebase
        self._lateness = None if lateness is None else length(lateness, "lateness=")
        self._watermarks: dict[str, Watermark] = dict.fromkeys(plan.sources, -math.inf)
        self._kept = {name: Kept([Records() for _ in plan.inputs[name]], Records()) for name in plan.tasks}
        self._next_rank = 0
        self.closed = False
        self.late = {name: pl.DataFrame() for name in plan.sources}
        self.late_counts = dict.fromkeys(plan.sources, 0)

    @property
    def late_count(self) -> int:
        """How many records of all sources came too late."""
        return sum(self.late_counts.values())

    @property
    def pending(self) -> dict[str, pl.DataFrame]:
        """For each task, the records of its first input (for Or, of every input) whose outcome is not final yet."""
        pending = {}
        for name, operator in self._operators.items():
            waiting = Records()
            for records in operator.pending(self._kept[name].held):
                waiting = waiting.plus(records, self._timebase)
            pending[name] = waiting.frame
        return pending

    @property
    def held(self) -> int:
        """The number of records in memory: those pending, and those that may yet be partners."""
        return sum(len(records) for kept in self._kept.values() for records in (*kept.held, kept.remembered))

    def __repr__(self) -> str:
        state = "closed" if self.closed else "open"
        pending = sum(len(frame) for frame in self.pending.values())
        return f"Stream({state}, {pending:,} pending, {self.held:,} held, {self.late_count:,} late)"

    def push(self, tracks: Mapping[str, Frame]) -> dict[str, pl.DataFrame]:
        """Takes in new records. Those that start before their track's watermark go to `late`.

        Args:
            tracks: Frames for some of the pipeline's sources, by name. Their rows may be in any order.

        Returns:
            For each task, the output that has become final.
        """
        chunks = self._sources(tracks)
        frames, timebase = accept(list(chunks.values()), list(chunks), self._timebase)
        watermarks, late, late_counts = dict(self._watermarks), dict(self.late), dict(self.late_counts)
        arrived = {}
        for name, frame in zip(chunks, frames, strict=True):
            if not frame.width:
                continue
            track = Track.of(frame, name, timebase)
            starts = track.times["start"]
            is_late = starts < _in_ticks(watermarks[name], timebase)
            arrived[name] = Records(track.frame, self._new_ranks(len(track))).only(~is_late)
            if is_late.any():
                earlier = [late[name]] if late_counts[name] else []
                late[name] = stack([*earlier, track.frame.filter(is_late)], timebase).tail(LATE_ROWS)
                late_counts[name] += int(is_late.sum())
            if self._lateness is not None and len(track):
                trailing = int(starts[-1]) - math.ceil(timebase.ticks(self._lateness))
                watermarks[name] = max(watermarks[name], Fraction(trailing, timebase.per_unit))
        outputs = self._step(arrived, watermarks, timebase)
        self.late.update(late)
        self.late_counts.update(late_counts)
        return outputs

    def advance(self, time: Time, tracks: Iterable[str] | None = None) -> dict[str, pl.DataFrame]:
        """Promises that no record still to come starts before a time. A watermark never moves back.

        Args:
            time: A time of the tracks' own kind: a number, a datetime, a timedelta, or text like "2026-01-31 08:00".
            tracks: The names of the sources that the promise is about. By default it is about all.

        Returns:
            For each task, the output that has become final.
        """
        names = [tracks] if isinstance(tracks, str) else tracks
        moved = self._sources(dict.fromkeys(self._plan.sources if names is None else names))
        clock, what = self._timebase.clock, "The watermark"
        # A decimal watermark may follow integer times, as a decimal record may.
        column = moment(time, what) if clock is None or clock.is_numeric else clock.moment(time, what)
        timebase = self._timebase.including({what: column})
        watermark = Fraction(timebase.encode(column, what).item(), timebase.per_unit)
        watermarks = self._watermarks | {name: max(self._watermarks[name], watermark) for name in moved}
        return self._step({}, watermarks, timebase)

    def close(self) -> dict[str, pl.DataFrame]:
        """Ends the stream, which settles everything that is pending. It takes no more records then.

        Returns:
            For each task, the rest of its output.
        """
        outputs = self._step({}, dict.fromkeys(self._watermarks, math.inf), self._timebase)
        self.closed = True
        return outputs

    def _sources(self, tracks: object) -> dict[str, object]:
        """The caller's dict under the names of the sources, if the stream is open and has them all."""
        refuse_if_closed(self.closed, "stream")
        bound = self._plan.bind(tracks)
        for name in bound:
            if name not in self._plan.sources:
                raise DataError(f"No task reads a source track {name!r}.{did_you_mean(name, self._plan.sources)}")
        return bound

    def _new_ranks(self, count: int) -> Ints:
        first = self._next_rank
        self._next_rank += count
        return np.arange(first, first + count)

    def _step(
        self, arrived: dict[str, Records], watermarks: dict[str, Watermark], timebase: Timebase
    ) -> dict[str, pl.DataFrame]:
        """Passes new records through every task. The stream changes only if none of them fails."""
        new, kept = dict(arrived), {}
        marks = {name: _in_ticks(watermark, timebase) for name, watermark in watermarks.items()}
        for name, operator in self._operators.items():
            before = self._kept[name]
            with self._plan.tasks[name].origin.blamed(name):
                buffers = []
                for track, held in zip(self._plan.inputs[name], before.held, strict=True):
                    records = held.plus(new[track], timebase) if track in new else held
                    buffers.append(Buffer(records, Track.of(records.frame, track, timebase), marks[track]))
                release = operator.release(buffers, before.remembered)
            ranks = self._new_ranks(len(release.frame)) if release.ranks is None else release.ranks
            new[name] = Records(release.frame, ranks)
            marks[name] = release.watermark
            kept[name] = Kept(release.held, release.remembered)
        self._kept, self._watermarks, self._timebase = kept, watermarks, timebase
        return {name: new[name].frame for name in self._operators}


def _in_ticks(watermark: Watermark, timebase: Timebase) -> float:
    return watermark if isinstance(watermark, float) else math.floor(watermark * timebase.per_unit)
