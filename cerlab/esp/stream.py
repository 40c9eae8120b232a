"""A pipeline over chunks. A track's watermark promises that no record still to come starts before it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np
import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, did_you_mean
from cerlab.esp.clock import Clock, Ints, Mask, Span, length
from cerlab.esp.engines import Deduplicate, Engine, Join, Or
from cerlab.esp.task import Plan
from cerlab.esp.track import MOMENTS, Track, checked, key_codes, stack, time_columns

LATE_ROWS = 10_000


@dataclass(frozen=True)
class Records:
    """Part of a track. `ranks` break ties of start as a whole run would, whenever the records were released."""

    frame: pl.DataFrame = field(default_factory=pl.DataFrame)
    ranks: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.ranks)

    def only(self, keep: Mask) -> "Records":
        return Records(self.frame.filter(keep), self.ranks[keep]) if len(self) else self

    def plus(self, new: "Records", clock: Clock) -> "Records":
        if not len(self) or not len(new):
            return new if not len(self) and new.frame.width else self
        frame, ranks = stack([self.frame, new.frame], clock), np.concatenate([self.ranks, new.ranks])
        order = np.lexsort((ranks, clock.read(frame[time_columns(frame.columns)["start"]], "A chunk")))
        return Records(frame[order], ranks[order])


class Stream:
    """Made by `Pipeline.stream`. Each call returns, for every task, the records that have just become final.

    A call that fails leaves the stream as it was.
    """

    def __init__(self, plan: Plan, clock: Clock, lateness: Span | None) -> None:
        self._plan, self._engines, self._clock = plan, plan.engines(), clock
        self._lateness = None if lateness is None else length(lateness, "lateness=")
        self._watermarks: dict[str, float] = dict.fromkeys(plan.sources, -math.inf)  # In nanoseconds, or as given.
        self._held: dict[str, list[Records]] = {name: [] for name in plan.tasks}
        self._ranked = 0
        self.closed = False
        self.late = {name: pl.DataFrame() for name in plan.sources}
        """The last `LATE_ROWS` records of each track that started before its watermark, and so were not used."""
        self.late_counts = dict.fromkeys(plan.sources, 0)

    @property
    def pending(self) -> dict[str, pl.DataFrame]:
        """For each task, the records of its first input (for Or, of every input) whose outcome is not final yet."""
        pending = {}
        for name, held in self._held.items():
            waiting = Records()
            for records in held if isinstance(self._engines[name], Or) else held[:1]:
                waiting = waiting.plus(records, self._clock)
            pending[name] = waiting.frame
        return pending

    @property
    def held(self) -> int:
        """The number of records in memory: those pending, and those that may yet be partners."""
        return sum(len(records) for held in self._held.values() for records in held)

    def __repr__(self) -> str:
        pending, late = sum(map(len, self.pending.values())), sum(self.late_counts.values())
        return f"Stream({'closed' if self.closed else 'open'}, {pending:,} pending, {self.held:,} held, {late:,} late)"

    def push(self, tracks: Mapping[str, Frame]) -> dict[str, pl.DataFrame]:
        """Take in new records of some tracks, in any order."""
        chunks, clock, watermarks = {}, self._clock, dict(self._watermarks)
        for name, frame in self._known(self._plan.bind(tracks)).items():
            chunks[name], clock = checked(frame, name, clock)
        arrived, late = {}, {}
        for name, frame in chunks.items():
            track = Track.of(frame, name, clock)
            starts = track.times["start"]
            records = Records(track.frame, self._ranks(len(track))) if frame.width else Records()
            too_late = starts < _ticks(watermarks[name], clock)
            arrived[name] = records.only(~too_late)
            if too_late.any():
                earlier = [self.late[name]] if self.late_counts[name] else []
                late[name] = stack([*earlier, track.frame.filter(too_late)], clock).tail(LATE_ROWS), int(too_late.sum())
            if self._lateness is not None and len(track):
                trailing = int(starts[-1]) - math.ceil(clock.ticks(self._lateness))
                watermarks[name] = max(watermarks[name], trailing * clock.nanos)
        outputs = self._step(arrived, watermarks, clock)
        for name, (frame, count) in late.items():
            self.late[name], self.late_counts[name] = frame, self.late_counts[name] + count
        return outputs

    def advance(self, time: date | timedelta | int, tracks: Iterable[str] | None = None) -> dict[str, pl.DataFrame]:
        """Promise that no record still to come starts before `time`: on all tracks, or on those named."""
        if not isinstance(time, date | timedelta | int | float | np.integer):
            raise DataError(f"A watermark is a time of the tracks' own type; got {time!r}.")
        column = pl.Series("time", [time])
        clock = self._clock.including({"the watermark": column})
        watermark = int(clock.read(column, "The watermark")[0]) * clock.nanos
        names = self._plan.sources if tracks is None else [tracks] if isinstance(tracks, str) else tracks
        moved = self._known(self._plan.bind(dict.fromkeys(names)))
        return self._step(
            {}, self._watermarks | {name: max(self._watermarks[name], watermark) for name in moved}, clock
        )

    def close(self) -> dict[str, pl.DataFrame]:
        """End the stream, which settles everything that is pending."""
        outputs = self._step({}, dict.fromkeys(self._watermarks, math.inf), self._clock)
        self.closed = True
        return outputs

    def _known(self, tracks: dict[str, object]) -> dict[str, object]:
        if self.closed:
            raise DataError("The stream is closed. Start another with pipeline.stream().")
        for name in tracks.keys() - self._watermarks.keys():
            raise DataError(f"No task reads a source track {name!r}.{did_you_mean(name, self._watermarks)}")
        return tracks

    def _ranks(self, count: int) -> Ints:
        self._ranked += count
        return np.arange(self._ranked - count, self._ranked)

    def _step(self, new: dict[str, Records], watermarks: dict[str, float], clock: Clock) -> dict[str, pl.DataFrame]:
        marks, held = {name: _ticks(watermark, clock) for name, watermark in watermarks.items()}, {}
        for name, engine in self._engines.items():
            inputs = self._plan.inputs[name]
            before = self._held[name] or [Records()] * (len(inputs) + isinstance(engine, Deduplicate))
            with self._plan.tasks[name].origin.blamed(name):
                now = [old.plus(new.get(track, Records()), clock) for old, track in zip(before, inputs, strict=False)]
                now += before[len(inputs) :]
                tracks = [Track.of(part.frame, inputs[n % len(inputs)], clock) for n, part in enumerate(now)]
                release = _merge if isinstance(engine, Or) else _release
                new[name], marks[name], held[name] = release(engine, now, tracks, [marks[track] for track in inputs])
            if isinstance(engine, Or):
                new[name] = Records(new[name].frame, self._ranks(len(new[name])))
        self._held, self._watermarks, self._clock = held, watermarks, clock
        return {name: new[name].frame for name in self._engines}


def _ticks(watermark: float, clock: Clock) -> float:
    return watermark if math.isinf(watermark) else watermark // clock.nanos


def _merge(
    engine: Engine, held: list[Records], tracks: Sequence[Track], marks: list[float]
) -> tuple[Records, float, list[Records]]:
    """Or waits for its slowest input, so that its output is in order."""
    due = [track.times["start"] < min(marks) for track in tracks]
    output = engine.apply([track.only(rows) for track, rows in zip(tracks, due, strict=True)])
    return Records(*output), min(marks), [part.only(~rows) for part, rows in zip(held, due, strict=True)]


def _release(
    engine: Engine, held: list[Records], tracks: Sequence[Track], marks: list[float]
) -> tuple[Records, float, list[Records]]:
    """The output that is now final, the output's watermark, and what must still be held."""
    first, clock = tracks[0], tracks[0].clock
    due = first.times["start"] < marks[0]
    if isinstance(engine, Join):
        for other in range(1, len(tracks)):
            window, number = engine.window(other, clock)
            slacks = {moment: window.slack[("start", number), (moment, 0)] for moment in MOMENTS}
            if window.possible:
                due &= np.any([first.times[m] < marks[other] - s for m, s in slacks.items() if s < math.inf], axis=0)
    ready, waiting = held[0].only(due), held[0].only(~due)
    horizon = min([marks[0], *first.times["start"][~due][:1].tolist()])
    if isinstance(engine, Deduplicate):
        settled, both = len(held[1]), held[1].plus(ready, clock)
        track = Track.of(both.frame, first.name, clock)
        frame, rows = engine.apply([track], settled)
        kept = Records(frame, both.ranks[rows])
        recent = kept.only(track.times["start"][rows] >= horizon - engine.gap(clock))
        return kept.only(rows >= settled), horizon, [waiting, recent]
    frame, rows = engine.apply([first.only(due), *tracks[1:]])
    partners = [held[n].only(_needed(engine, n, tracks[n], horizon)) for n in range(1, len(held))]
    return Records(frame, ready.ranks[rows]), horizon, [waiting, *partners]


def _needed(engine: Engine, other: int, track: Track, horizon: float) -> Mask:
    """Which records of input `other` can be the partner of a record that starts at the horizon or later."""
    assert isinstance(engine, Join)
    window, number = engine.window(other, track.clock)
    needed = np.full(len(track), window.possible and horizon < math.inf)
    for moment in MOMENTS:
        if (slack := window.slack[("start", 0), (moment, number)]) < math.inf:
            needed &= track.times[moment] >= horizon - slack
    if engine.latest and not engine.tests[other] and all(moment == "start" for moment, _ in window.terms):
        # Of the records that are early enough for everything to come, only each key's last can be chosen.
        early = np.flatnonzero(track.times["start"] <= horizon + window.slack[("start", 1), ("start", 0)])[::-1]
        (keys,) = key_codes([track], engine.by)
        needed[np.delete(early, np.unique(keys[early], return_index=True)[1])] = False
    elif not window.has_lower_limit(number):
        raise DataError("On a stream, CombineWithLast with a predicate, peak or end needs an age limit, to forget by.")
    return needed
