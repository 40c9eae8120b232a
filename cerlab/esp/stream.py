"""A pipeline over chunks. A track's watermark promises that no record still to come starts before it."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Protocol, Self

import numpy as np
import polars as pl

from cerlab.core import feeds
from cerlab.core.columns import Frame
from cerlab.core.errors import CerlabError, DataError, LimitError, did_you_mean
from cerlab.core.feeds import KEPT_RECORDS, Front, Lock, Outlet, Sink, Traits, checkpoints, locked
from cerlab.core.files import FilePath
from cerlab.core.intervals import Ints, time_columns
from cerlab.core.time import Span, Time, is_whole, moment
from cerlab.esp.buffers import Buffer, Records
from cerlab.esp.keys import key_columns
from cerlab.esp.progress import Kept, Outputs, Progress, Watermark, changed_tasks, outline
from cerlab.esp.task import Plan, Task
from cerlab.esp.timebase import Timebase, length
from cerlab.esp.track import Track, accept, stack

_ALL_TRACKS = ""  # The name of the front that the tracks with a key bear out together.


class HasTasks(Protocol):
    """A `Pipeline`."""

    @property
    def tasks(self) -> dict[str, Task]: ...


class Stream:
    """A pipeline that takes its tracks in chunks. `Pipeline.stream` makes one.

    `push`, `advance` and `close` each return, for every task, the records that have just become final. If one of them
    fails, the stream is as it was.

    Args:
        plan: The pipeline's tasks.
        timebase: What is known of the times so far, which is their unit at most.
        lateness, sink: As in `Pipeline.stream`.

    Attributes:
        lock: Every method holds it. `with stream.lock:` keeps other threads out between several calls.
        extra: Frames of your own, such as a position in the source. `save` stores them and `load` restores them.
        accepted: How many of its records the last `take` accepted.
    """

    def __init__(
        self, plan: Plan, timebase: Timebase, lateness: Span | None, sink: Sink[Outputs] | None = None
    ) -> None:
        self._plan = plan
        self._operators = plan.operators()
        self._keys = _key_columns(plan)
        self._asked_lateness = lateness
        self._lateness = None if lateness is None else length(lateness, "lateness=")
        self._progress = Progress.fresh(plan, timebase)
        self._sink = Outlet(sink, feeds.json_lines)
        self.lock = Lock()
        self.extra: dict[str, pl.DataFrame] = {}
        self.accepted = 0

    @property
    def traits(self) -> Traits:
        """What `cerlab.follow` must know of it."""
        return Traits(needs_clock=self._lateness is None)

    @property
    def closed(self) -> bool:
        """Whether `close` has ended the stream."""
        return self._progress.closed

    @property
    def late(self) -> dict[str, pl.DataFrame]:
        """For each source, its last 10,000 records that started before its watermark, and so were not used."""
        return dict(self._progress.late)

    @property
    def late_counts(self) -> dict[str, int]:
        """For each source, how many records came too late."""
        return dict(self._progress.late_counts)

    @property
    def late_count(self) -> int:
        """How many records of all sources came too late."""
        return sum(self.late_counts.values())

    @property
    def set_aside(self) -> pl.DataFrame:
        """The records that could not be used, and those `held` until their time comes: `record`, `reason`, `held`."""
        progress = self._progress
        by_track = Counter(record for name in self._plan.sources for record in progress.fronts[name].records)
        together = Counter(progress.fronts.get(_ALL_TRACKS, Front()).records)
        return progress.aside.table((by_track | together).elements())

    @property
    def pending(self) -> dict[str, pl.DataFrame]:
        """For each task, the records of its first input (for Or, of every input) whose outcome is not final yet."""
        pending, progress = {}, self._progress
        for name, operator in self._operators.items():
            waiting = Records()
            for records in operator.pending(progress.kept[name].held):
                waiting = waiting.plus(records, progress.timebase)
            pending[name] = waiting.frame
        return pending

    @property
    def held(self) -> int:
        """The number of records in memory: those pending, and those that may yet be partners."""
        return sum(len(records) for kept in self._progress.kept.values() for records in (*kept.held, kept.remembered))

    def __repr__(self) -> str:
        state = "closed" if self.closed else "open"
        pending = sum(len(frame) for frame in self.pending.values())
        return f"Stream({state}, {pending:,} pending, {self.held:,} held, {self.late_count:,} late)"

    @locked
    def push(self, tracks: Mapping[str, Frame]) -> Outputs:
        """Takes in new records. Those that start before their track's watermark go to `late`.

        Args:
            tracks: Frames for some of the pipeline's sources, by name. Their rows may be in any order.

        Returns:
            For each task, the output that has become final.
        """
        progress, arrived = self._admitted(self._progress, tracks)
        return self._adopt(self._step_past_culprits(self._trailing(progress), arrived))

    @locked
    def take(self, records: feeds.Records) -> Outputs:
        """Pushes a live source's records, and sets the bad ones aside. If the sink fails, the stream has the records.

        Args:
            records: A list of dicts or a frame, in order of arrival. Unless the pipeline has just one source, each
                record names its `track`.

        Returns:
            For each task, the output that has become final.
        """
        feeds.refuse_if_closed(self.closed, "stream")
        progress = self._progress

        def push(batch: list[feeds.Record]) -> None:
            nonlocal progress
            by_track = feeds.split_by(batch, "track", self._plan.sources)
            tracks = {name: feeds.to_table(feeds.with_ends(own)) for name, own in by_track.items()}
            progress = self._step(*self._admitted(progress, tracks, is_raw=True))

        accepted, refused = feeds.sift(records, push)
        self.accepted = len(accepted)
        before, self._progress = self._progress, replace(progress, aside=progress.aside.plus(refused))
        _warn(self._progress, before)
        return self._adopt(self._step_past_culprits(self._trailing(self._progress), {}))

    @locked
    def advance(self, time: Time, tracks: Iterable[str] | None = None) -> Outputs:
        """Promises that no record still to come starts before a time. A watermark never moves back.

        Args:
            time: A time of the tracks' own kind: a number, a datetime, a timedelta, or text like "2026-01-31 08:00".
            tracks: The names of the sources that the promise is about. By default it is about all.

        Returns:
            For each task, the output that has become final.
        """
        names, progress = [tracks] if isinstance(tracks, str) else tracks, self._progress
        moved = self._sources(dict.fromkeys(self._plan.sources if names is None else names))
        clock, what = progress.timebase.clock, "The watermark"
        # A decimal watermark may follow integer times, as a decimal record may.
        column = moment(time, what) if clock is None or clock.is_numeric else clock.moment(time, what)
        timebase = progress.timebase.including({what: column})
        assert timebase.clock is not None
        ticks = timebase.encode(column, what).item()
        watermarks, fronts = dict(progress.watermarks), dict(progress.fronts)
        for name in moved:
            watermarks[name] = max(watermarks[name], Fraction(ticks, timebase.per_unit))
            fronts[name] = fronts[name].reaching(ticks, timebase.clock)
        if _ALL_TRACKS in fronts:
            fronts[_ALL_TRACKS] = fronts[_ALL_TRACKS].reaching(ticks, timebase.clock)
        progress = replace(progress, timebase=timebase, watermarks=watermarks, fronts=fronts)
        return self._adopt(self._step_past_culprits(progress, {}))

    @locked
    def close(self) -> Outputs:
        """Ends the stream, which settles everything that is pending. It takes no more records then.

        Returns:
            For each task, the rest of its output.
        """
        watermarks, fronts = dict.fromkeys(self._plan.sources, math.inf), dict.fromkeys(self._plan.sources, Front())
        progress = replace(self._progress, watermarks=watermarks, fronts=fronts, closed=True)
        rest = self._adopt(self._step_past_culprits(progress, {}))
        self._sink.release()
        return rest

    @locked
    def save(self, path: FilePath, extra: Mapping[str, Frame] | None = None) -> None:
        """Writes a checkpoint, from which `load` resumes. The file is replaced atomically.

        Args:
            path: The file.
            extra: Frames of your own, such as a position in the source. They come back in the loaded stream's `extra`.
        """
        about, frames = self._progress.stored()
        lateness = None if self._asked_lateness is None else checkpoints.span_as_json(self._asked_lateness)
        about |= {**outline(self._plan), "lateness": lateness, "sink": self._sink.position}
        checkpoints.write(path, "stream", about, frames, checkpoints.all_extra(self.extra, extra))

    @classmethod
    def load(cls, path: FilePath, pipeline: HasTasks, *, sink: Sink[Outputs] | None = None) -> Self:
        """The stream as it was saved. What a Lua script keeps in variables of its own starts afresh.

        Args:
            path: The checkpoint.
            pipeline: Tasks may hold code, which a checkpoint does not, so give the same `Pipeline` again.
            sink: The sink, likewise. A file goes on from where it had got to.

        Returns:
            A stream that goes on where the saved one was.
        """
        if not isinstance(getattr(pipeline, "tasks", None), dict):
            raise DataError(f"pipeline must be the esp.Pipeline that made the stream; got {type(pipeline).__name__}.")
        saved, plan = checkpoints.read(path, "stream"), Plan(pipeline.tasks)
        with checkpoints.reading(path):
            if changed := changed_tasks(saved, plan):
                raise DataError(f"{path} was saved from another pipeline. These tasks differ: {', '.join(changed)}.")
            stream = cls(plan, Timebase(), saved.about["lateness"])
            stream._progress, stream.extra = Progress.restored(saved, plan), saved.extra
            stream._sink = Outlet(sink, feeds.json_lines, saved.about["sink"])
        return stream

    def _sources(self, tracks: object) -> dict[str, object]:
        """The caller's dict under the names of the sources, if the stream is open and has them all."""
        feeds.refuse_if_closed(self.closed, "stream")
        bound = self._plan.bind(tracks)
        for name in bound:
            if name not in self._plan.sources:
                raise DataError(f"No task reads a source track {name!r}.{did_you_mean(name, self._plan.sources)}")
        return bound

    def _admitted(
        self, progress: Progress, tracks: object, *, is_raw: bool = False
    ) -> tuple[Progress, dict[str, Records]]:
        """The progress that has heard of some chunks, and their timely records."""
        chunks = self._sources(tracks)
        frames, timebase = accept(list(chunks.values()), list(chunks), progress.timebase)
        kinds = dict(progress.key_kinds)
        frames = [self._respelled(frame, name, kinds) for name, frame in zip(chunks, frames, strict=True)]
        progress, arrived = replace(progress, timebase=timebase, key_kinds=kinds), {}
        for name, frame in zip(chunks, frames, strict=True):
            if not frame.width:
                continue
            track = Track.of(frame, name, timebase)
            is_late = track.times["start"] < _in_ticks(progress.watermarks[name], timebase)
            arrived[name] = Records(track.frame, _ranks(progress.next_rank, len(track)))
            if is_late.any():
                arrived[name] = arrived[name].only(~is_late)
                progress = _with_late(progress, name, track.frame.filter(is_late))
            progress = replace(
                progress,
                next_rank=progress.next_rank + len(track),
                fronts=self._heard(progress.fronts, name, frame, timebase, is_raw),
            )
        return progress, arrived

    def _respelled(self, frame: pl.DataFrame, track: str, kinds: dict[str, str]) -> pl.DataFrame:
        """A chunk with its keys of the `kinds` that the track's had before, which the first chunk adds there."""
        for key in self._keys:
            if key in frame.columns and frame[key].count():
                dtype = frame[key].dtype
                own = "integers" if dtype.is_integer() else "decimals" if dtype.is_numeric() else "text"
                known = kinds.setdefault(f"{track}.{key}", own)
                if own != known and "text" in (own, known):  # The key 7.0 would never meet "7".
                    raise DataError(f"The key {key!r} of {track} holds {own}, but it held {known} before.")
                if (known, own) == ("integers", "decimals") and is_whole(frame[key]):
                    frame = frame.cast({key: pl.Int64}, strict=False)
        return frame

    def _heard(
        self, fronts: Mapping[str, Front], track: str, frame: pl.DataFrame, timebase: Timebase, is_raw: bool
    ) -> Mapping[str, Front]:
        """The fronts after a chunk. In a sparse track, only the other tracks may show that a sender is ahead."""
        if self._lateness is None or timebase.clock is None or frame.is_empty():
            return fronts
        starts = timebase.encode(frame[time_columns(frame.columns)["start"]], "A chunk")
        tolerance = math.ceil(timebase.ticks(self._lateness))
        keys = [frame[key] for key in self._keys if key in frame.columns and not frame[key].dtype.is_nested()]
        has_witnesses = len(self._plan.sources) > 1 and keys
        after = dict(fronts)
        for name in [track, _ALL_TRACKS] if has_witnesses else [track]:
            after[name] = after.get(name, Front()).heard(
                starts,
                timebase.clock,
                tolerance,
                lambda row: frame.row(row, named=True),
                keys[0] if keys else None,
                trusts_first=False,
                calls_roll=is_raw,
            )
        return after

    def _trailing(self, progress: Progress) -> Progress:
        """With each watermark `lateness` behind the latest start that the records bear out."""
        if self._lateness is None:
            return progress
        timebase, watermarks = progress.timebase, dict(progress.watermarks)
        for name in self._plan.sources:
            reached = _reached(progress.fronts[name])
            if _ALL_TRACKS in progress.fronts and any(key.startswith(f"{name}.") for key in progress.key_kinds):
                reached = min(reached, _reached(progress.fronts[_ALL_TRACKS]))
            lateness = Fraction(math.ceil(timebase.ticks(self._lateness)), timebase.per_unit)
            watermarks[name] = max(watermarks[name], reached - lateness)
        return replace(progress, watermarks=watermarks)

    def _step(self, progress: Progress, arrived: Mapping[str, Records]) -> Progress:
        """Passes new records through every task."""
        new, kept, timebase, next_rank = dict(arrived), {}, progress.timebase, progress.next_rank
        marks = {name: _in_ticks(watermark, timebase) for name, watermark in progress.watermarks.items()}
        for name, operator in self._operators.items():
            before = progress.kept[name]
            with self._plan.tasks[name].origin.blamed(name):
                buffers = []
                for track, held in zip(self._plan.inputs[name], before.held, strict=True):
                    records = held.plus(new[track], timebase) if track in new else held
                    buffers.append(Buffer(records, Track.of(records.frame, track, timebase), marks[track]))
                release = operator.release(buffers, before.remembered)
            ranks = _ranks(next_rank, len(release.frame)) if release.ranks is None else release.ranks
            next_rank += len(ranks)
            new[name] = Records(release.frame, ranks)
            marks[name] = release.watermark
            kept[name] = Kept(release.held, release.remembered)
        unsent = {name: _joined(progress.unsent.get(name), new[name].frame, timebase) for name in self._operators}
        return replace(progress, kept=kept, unsent=unsent, next_rank=next_rank)

    def _step_past_culprits(self, progress: Progress, arrived: Mapping[str, Records]) -> Progress:
        """A record on which a predicate fails only once it is final would block the stream, so it is set aside."""
        try:
            return self._step(progress, arrived)
        except LimitError:
            raise
        except CerlabError:
            waiting = progress.waiting()
            ranks = np.array(sorted(waiting), np.int64)
            found = feeds.culprits(len(ranks), lambda kept: self._step(progress.without(ranks[~kept]), {}), CerlabError)
            if not found:
                raise
        refused = [feeds.Unreadable(feeds.as_text(waiting[ranks[row]]), reason) for row, reason in found.items()]
        return self._step(replace(progress.without(ranks[list(found)]), aside=progress.aside.plus(refused)), arrived)

    def _adopt(self, progress: Progress) -> Outputs:
        """Ends a call that has succeeded so far, once the sink has the output."""
        outputs = dict(progress.unsent)
        _warn(progress, self._progress)
        if any(len(frame) for frame in outputs.values()):
            self._sink.send(outputs)
        self._progress = replace(progress, unsent={})
        return outputs


def _key_columns(plan: Plan) -> list[str]:
    """The plain columns that the tasks' `by` name."""
    keys = (key for task in plan.tasks.values() for key in key_columns(task.options.get("by")))
    return list(dict.fromkeys(key for key in keys if isinstance(key, str)))


def _with_late(progress: Progress, name: str, rows: pl.DataFrame) -> Progress:
    earlier = [progress.late[name]] if progress.late_counts[name] else []
    return replace(
        progress,
        late={**progress.late, name: stack([*earlier, rows], progress.timebase).tail(KEPT_RECORDS)},
        late_counts={**progress.late_counts, name: progress.late_counts[name] + len(rows)},
    )


def _joined(earlier: pl.DataFrame | None, later: pl.DataFrame, timebase: Timebase) -> pl.DataFrame:
    if earlier is None or earlier.is_empty():
        return later
    return stack([earlier, later], timebase) if len(later) else earlier


def _warn(progress: Progress, earlier: Progress) -> None:
    progress.aside.warn_since(earlier.aside)
    for name in progress.watermarks:
        progress.fronts[name].warn_since(earlier.fronts[name])


def _reached(front: Front) -> Watermark:
    return -math.inf if front.time is None else Fraction(front.time, front.per_unit)


def _ranks(first: int, count: int) -> Ints:
    return np.arange(first, first + count)


def _in_ticks(watermark: Watermark, timebase: Timebase) -> float:
    return watermark if isinstance(watermark, float) else math.floor(watermark * timebase.per_unit)
