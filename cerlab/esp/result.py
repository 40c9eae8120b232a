"""A pipeline's output as the common result: each task is a fluent, and each of its records an episode."""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from functools import cached_property

import numpy as np
import polars as pl

from cerlab.core.errors import DataError, counted
from cerlab.core.explanation import Explanation, shown
from cerlab.core.found import Found
from cerlab.core.intervals import Ints, time_columns, with_duration
from cerlab.core.notes import Note
from cerlab.core.parameters import Params, settled
from cerlab.core.results import BaseResult
from cerlab.core.time import Clock, Time
from cerlab.esp.candidates import MOST_LISTED, described, stretch
from cerlab.esp.keys import key_columns, select
from cerlab.esp.task import Plan, Step, operator_of, run_tasks
from cerlab.esp.taskfile import TaskFile, parse
from cerlab.esp.timebase import OPEN, Timebase
from cerlab.esp.track import Track, accept
from cerlab.esp.tuning import lengths_of, tuned

_RESERVED = ("value", "start", "end", "duration")


class Matches(Found):
    """What `Pipeline.recognize` gives. `result[task]` has a row for each record that the task puts out.

    Attributes:
        tracks: The given tracks, by name.
        outputs: For each task, the frame that `Pipeline.run` gives.
        params: The value of each time limit, in seconds or in the unit of numeric times.
        start, end: The first and the last time in the given tracks.
    """

    def __init__(
        self, plan: Plan, given: Mapping[str, object], timebase: Timebase, params: Params | None, file: TaskFile | None
    ) -> None:
        self._given, self._file = given, file
        plan.refuse_unknown_inputs(given)
        frames, shared = accept([given[name] for name in plan.sources], plan.sources, timebase)
        self._stated, self._timebase, self._clock = plan, timebase, shared.clock or _clock_of_nothing(frames)
        self.tracks, self.fluents = dict(zip(plan.sources, frames, strict=True)), list(plan.tasks)
        lengths = {name: lengths_of(name, task, shared) for name, task in plan.tasks.items()}
        self.parameters = {each.parameter.name: each.parameter for own in lengths.values() for each in own}
        self.params = {name: each.default for name, each in self.parameters.items()} | settled(self.parameters, params)
        self._plan = Plan({name: tuned(task, lengths[name], self.params) for name, task in plan.tasks.items()})
        self._steps = dict(run_tasks(self._plan, self.tracks, shared))
        self.outputs = {name: step.output.frame for name, step in self._steps.items()}
        self.notes = [
            Note("empty", f"The track {name} has no records, so nothing has a partner in it.", place=name)
            for name, frame in self.tracks.items()
            if frame.is_empty()
        ]
        sources = [track for step in self._steps.values() for track in step.inputs if track.name in self.tracks]
        ticks = [track.times[edge] for track in sources for edge in ("start", "end")]
        known = self._times(np.concatenate([np.empty(0, np.int64), *ticks]))
        self.start, self.end = known.min(), known.max()  # type: ignore[assignment]

    def rerun(self, params: Params | None = None) -> "Matches":
        """The result with some time limits changed.

        Args:
            params: Values for some of the `parameters`. The others stay as they are.

        Returns:
            A new result. This one is unchanged.
        """
        values = self.params | settled(self.parameters, params)
        return Matches(self._stated, {**self._given, **self.tracks}, self._timebase, values, self._file)

    def with_tracks(self, tracks: Mapping[str, object]) -> "Matches":
        """The result with some tracks replaced.

        Args:
            tracks: The new frames, by name. The other tracks stay.

        Returns:
            A new result, with these tasks and limits.
        """
        return Matches(self._stated, {**self._given, **self.tracks, **tracks}, self._timebase, self.params, self._file)

    @property
    def text(self) -> str | None:
        """The text of the task file, or None if the tasks were given in Python."""
        return self._file.text if self._file else None

    def edited(self, text: str) -> BaseResult:
        """The result of another task file on the same tracks. Its scripts lie in the same folder.

        Args:
            text: Its whole text.

        Returns:
            A new result, in which a limit keeps its value unless the text changes it.
        """
        if self._file is None:
            return super().edited(text)
        file = self._file._replace(text=text, source="")
        plan = Plan(parse(*file))
        stated = Matches(plan, plan.bind(self._given), self._timebase, None, file)
        params = self._lasting_params(stated.parameters)
        return stated if params == stated.params else stated.rerun(params)

    def matched(self, task: str, keys: Collection[str] | None = None) -> dict[str, pl.DataFrame]:
        """The tracks that a task reads, and the one that it puts out.

        Args:
            task: Its name.
            keys: Values of the task's key, as text. Only the records that have one of them are given. A task with no
                key gives all.

        Returns:
            The inputs by name and in the task's order, and then the output under the task's name. An input that is
            read again gets its number.
        """
        step = self._steps[self._known(task)]
        by = self._plan.tasks[task].options.get("by")
        names = list(keys) if keys is not None and self._first_keys(task).width else None
        tracks: dict[str, pl.DataFrame] = {}
        for number, track in enumerate(step.inputs, 1):
            name = f"{track.name} ({number})" if track.name in tracks else track.name
            is_whole = names is None or not len(track)
            tracks[name] = track.frame if is_whole else _with_any(track.frame, select(track, by), names)
        output = self.outputs[task]
        return tracks | {task: output if names is None else _with_any(output, self._keys(task), names)}

    def __getitem__(self, name: str) -> pl.DataFrame:
        """A task's episodes: its key, `value`, `start`, `end`, `duration`, and then the records' other columns."""
        task = self._known(name)
        keys, frame = self._keys(task), self.outputs[task]
        episodes = with_duration(self._bounds(task).select(pl.repeat("true", pl.len()).alias("value"), "start", "end"))
        times = time_columns(frame.columns)
        repeated = {times["start"], "end", "duration", *keys.columns}
        others = [column for column in frame if column.name not in repeated]
        taken = [*keys.columns, *_RESERVED]
        measures = [column.alias(_free(column.name, taken)) for column in others if not _is_always_true(column)]
        return pl.DataFrame([*keys, *episodes, *measures])

    @cached_property
    def intervals(self) -> pl.DataFrame:
        """All episodes: `fluent`, `args` as a list of text, `value`, `start`, and `end`, which is null while open."""
        parts = [
            self._bounds(task).with_columns(fluent=pl.lit(task), args=_as_args(self._keys(task), len(frame)))
            for task, frame in self.outputs.items()
        ]
        table = pl.concat(parts).select("fluent", "args", pl.repeat("true", pl.len()).alias("value"), "start", "end")
        return table.sort("fluent", "args", "start", maintain_order=True)

    def _times(self, ticks: Ints) -> pl.Series:
        return self._clock.decode(pl.Series(ticks, dtype=pl.Int64).replace(OPEN, None))

    def _output(self, task: str) -> Track:
        step = self._steps[task]
        return Track.of(step.output.frame, task, step.inputs[0].timebase)

    def _bounds(self, task: str) -> pl.DataFrame:
        times = self._output(task).times
        return pl.DataFrame({edge: self._times(times[edge]) for edge in ("start", "end")})

    def _keys(self, task: str) -> pl.DataFrame:
        """The key of each output record. A task with no key gives a frame with no columns."""
        keys = self._first_keys(task)
        return keys[self._steps[task].output.origins] if keys.width else keys

    def _first_keys(self, task: str) -> pl.DataFrame:
        """The key of each record of a task's first input, under the last part of each column's name."""
        columns, first = key_columns(self._plan.tasks[task].options.get("by")), self._steps[task].inputs[0]
        names = list(_RESERVED)
        labels = [_free(_label(column), names) for column in columns]
        if not len(first) and first.frame.width <= 1:  # A track with no records need not have its columns.
            return pl.DataFrame(schema=dict.fromkeys(labels, pl.String))
        return pl.DataFrame(dict(zip(labels, select(first, columns), strict=True)))

    def _explain(self, fluent: str, args: Sequence[object], at: Time) -> Explanation:
        width = self._first_keys(fluent).width
        if len(args) != width:
            raise DataError(f"{fluent} has {counted(width, 'argument')}, one for each column of by=; got {len(args)}.")
        if self.start is None:
            return Explanation(f"{fluent} never holds: the tracks have no records.")
        return self._account(fluent, [_as_text(pl.Series([arg]))[0] for arg in args], self._clock.instant(at, "at"))

    def _account(self, task: str, key: list[str], time: int) -> Explanation:
        """What a task made of the records that cover a time in ticks. An empty `key` stands for any."""
        step, output = self._steps[task], self._output(task)
        term = f"{task}({', '.join(key)})" if key else task
        rule = self._worded(task)
        holding = _covering(output, _having(self._keys(task), key, len(output)), time)
        if len(holding):
            start, end = (int(output.times[edge][holding[-1]]) for edge in ("start", "end"))
            if self._plan.tasks[task].operator.merges:
                reasons = [Explanation(f"{described(output, int(row))}.") for row in holding[:MOST_LISTED]]
            else:
                rows = np.unique(step.output.origins[holding])
                reasons = [self._outcome(task, step, int(row)) for row in rows[:MOST_LISTED]]
            return Explanation(f"{term} holds {stretch(self._clock, start, end)}.", reasons, rule)
        return Explanation(f"{term} does not hold at {shown(self._clock, time)}.", self._misses(task, key, time), rule)

    def _misses(self, task: str, key: list[str], time: int) -> list[Explanation]:
        step = self._steps[task]
        if self._plan.tasks[task].operator.merges:
            return [Explanation(f"None of {', '.join(track.name for track in step.inputs)} has a record then.")]
        first = step.inputs[0]
        rows = _having(self._first_keys(task), key, len(first))
        covering = _covering(first, rows, time)
        if len(covering):
            return [self._outcome(task, step, int(row)) for row in covering[:MOST_LISTED]]
        absent = Explanation(f"{first.name} has no record{' with that key' if key else ''} then.")
        if first.name in self._steps:
            has_same_key = self._first_keys(first.name).columns == self._first_keys(task).columns
            absent.reasons.append(self._account(first.name, key if has_same_key else [], time))
        if not len(rows):
            return [absent]
        distances = np.maximum(first.times["start"][rows] - time, time - first.times["end"][rows])
        return [absent, self._outcome(task, step, int(rows[distances.argmin()]), "The nearest, ")]

    def _outcome(self, task: str, step: Step, row: int, opening: str = "") -> Explanation:
        """Whether one `row` of the task's first input came out, and the operator's reasons."""
        stated = self._plan.tasks[task]
        with stated.origin.blamed(task):
            reasons = operator_of(stated).reasons(step.inputs, row)
        verdict = "is kept" if row in step.output.origins else "is left out"
        text = f"{opening}{described(step.inputs[0], row)}{',' if opening else ''} {verdict}."
        return Explanation(text, [Explanation(reason) for reason in reasons])

    def _worded(self, task: str) -> str:
        """The task as a call, with the limits of this run."""
        stated = self._plan.tasks[task]
        options = {
            name: f"{value.total_seconds():g}s" if isinstance(value, timedelta) else value
            for name, value in stated.options.items()
        }
        return f"{task} = {stated.with_options(options)!r}"


def _clock_of_nothing(frames: Sequence[pl.DataFrame]) -> Clock:
    """The clock of tracks with no records, by the type of their times."""
    starts = [frame[time_columns(frame.columns)["start"]] for frame in frames if frame.width]
    typed = [column for column in starts if column.dtype.is_temporal() or column.dtype.is_numeric()]
    return Clock.of(typed[0], "The start of a track") if typed else Clock()


def _label(column: object) -> str:
    if isinstance(column, pl.Expr):
        return column.meta.output_name(raise_if_undetermined=False) or "key"
    return str(column).rpartition(".")[-1]


def _free(name: str, taken: list[str]) -> str:
    """The name, with underscores added until it is not `taken`. It is taken from then on."""
    while name in taken:
        name += "_"
    taken.append(name)
    return name


def _is_always_true(column: pl.Series) -> bool:
    """Whether a column is the `value` of episodes that were given as a track, and so says nothing new."""
    return column.name == "value" and _as_text(column).unique().to_list() in ([], ["true"])


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype == pl.Duration:
        return pl.Series(column.name, [str(value) for value in column.to_list()], pl.String)
    return column.cast(pl.String).fill_null("none")


def _as_args(keys: pl.DataFrame, size: int) -> pl.Series:
    if not keys.width:
        return pl.select(pl.repeat(pl.lit([], pl.List(pl.String)), size)).to_series()
    return pl.select(pl.concat_list(_as_text(column) for column in keys)).to_series()


def _with_any(frame: pl.DataFrame, keys: pl.DataFrame, names: list[str] | None) -> pl.DataFrame:
    """The rows of a frame in which a column of its keys has one of the names."""
    return frame.filter(pl.any_horizontal(_as_text(column).is_in(names or []) for column in keys))


def _having(keys: pl.DataFrame, key: list[str], size: int) -> Ints:
    """The rows with a key, or all of them if it is empty."""
    has_key = np.ones(size, np.bool_)
    for column, text in zip(keys, key, strict=False):
        has_key &= (_as_text(column) == text).to_numpy()
    return np.flatnonzero(has_key)


def _covering(track: Track, rows: Ints, time: int) -> Ints:
    """Those of the rows whose episode holds at a time: it excludes its end, unless it is an instant."""
    start, end = track.times["start"][rows], track.times["end"][rows]
    return rows[(start <= time) & ((time < end) | (time == start))]
