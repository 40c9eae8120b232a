"""Tasks run together, on whole tables or on a stream."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError
from cerlab.core.feeds import Sink
from cerlab.core.files import FilePath, read_text, to_path
from cerlab.core.parameters import Params
from cerlab.core.time import Duration, Span
from cerlab.esp import taskfile
from cerlab.esp.result import Matches
from cerlab.esp.stream import Stream
from cerlab.esp.task import Plan, Task, run_tasks
from cerlab.esp.timebase import Timebase


class Pipeline:
    """Named tasks that read given tracks and each other's output.

    Args:
        tasks: A dict from name to `Task`, in any order, or the text of a task file. For a path, use `Pipeline.read`.

    Examples:
        >>> import polars as pl
        >>> from cerlab import esp
        >>> pipeline = esp.Pipeline({"Unanswered": esp.Task(esp.and_not_then, "Calls", "Answers", within=5)})
        >>> tracks = {"Calls": pl.DataFrame({"time": [0, 20]}), "Answers": pl.DataFrame({"time": [3]})}
        >>> pipeline.run(tracks)["Unanswered"]["time"].to_list()
        [20]
    """

    def __init__(self, tasks: str | Mapping[str, Task]) -> None:
        self._file: taskfile.TaskFile | None = None
        if isinstance(tasks, str) and "[" in tasks:
            self._file = taskfile.TaskFile(tasks, "", Path())
            tasks = taskfile.parse(*self._file)
        if not isinstance(tasks, Mapping) or not all(isinstance(task, Task) for task in tasks.values()):
            raise DataError("A pipeline takes a task file's text or a dict of esp.Task. For a path, use Pipeline.read.")
        self._plan = Plan(tasks)

    @classmethod
    def read(cls, path: FilePath, *, scripts: FilePath | None = None) -> Self:
        """The pipeline in a task file.

        Args:
            path: A `.cfg` file in UTF-8.
            scripts: The folder of its Lua scripts. By default they lie beside the file.
        """
        file = to_path(path, "path")
        folder = file.parent if scripts is None else to_path(scripts, "scripts")
        written = taskfile.TaskFile(read_text(file), str(path), folder)
        pipeline = cls(taskfile.parse(*written))
        pipeline._file = written
        return pipeline

    @property
    def tasks(self) -> dict[str, Task]:
        """The tasks by name, each after those that it reads."""
        return dict(self._plan.tasks)

    @property
    def sources(self) -> list[str]:
        """The names of the tracks that the caller supplies."""
        return list(self._plan.sources)

    def __repr__(self) -> str:
        return "\n".join(f"{name} = {task!r}" for name, task in self.tasks.items())

    def run(self, tracks: Mapping[str, Frame], *, unit: Duration | None = None) -> dict[str, pl.DataFrame]:
        """Runs every task on whole tracks.

        Args:
            tracks: A frame for each of `sources`, by name, with `start` (or `time`) and maybe `peak` and `end`.
            unit: Where times are numbers, how long 1 is, such as "s" or "40ms". Durations with a unit need it.

        Returns:
            For each task, the frame that its operator gives.
        """
        steps = run_tasks(self._plan, self._plan.bind(tracks), Timebase.with_unit(unit))
        return {name: step.output.frame for name, step in steps}

    def recognize(
        self, tracks: Mapping[str, Frame], *, params: Params | None = None, unit: Duration | None = None
    ) -> Matches:
        """Runs every task, and gives the common result, which the views can draw, compare, score and sweep.

        Args:
            tracks: A frame for each of `sources`, by name, with `start` (or `time`) and maybe `peak` and `end`.
            params: Other values for some of the tasks' time limits, such as `{"Jumped_within": "8s"}`. The result's
                `parameters` lists them. A number is in seconds, or in the times' own unit where the limit has none.
            unit: Where times are numbers, how long 1 is, such as "s" or "40ms". Durations with a unit need it.

        Returns:
            A result whose fluents are the tasks. Each output record is an episode, and its arguments are the task's
            `by`, if it has any.
        """
        return Matches(self._plan, self._plan.bind(tracks), Timebase.with_unit(unit), params, self._file)

    def stream(
        self,
        *,
        lateness: Span | None = None,
        unit: Duration | None = None,
        sink: Sink[dict[str, pl.DataFrame]] | None = None,
    ) -> Stream:
        """Starts a run that takes its tracks in chunks.

        Args:
            lateness: How far each track's watermark trails its latest start: a duration such as "5s", or a number
                where times are numbers. By default only `advance` moves the watermarks.
            unit: Where times are numbers, how long 1 is, such as "s" or "40ms". Durations with a unit need it.
            sink: Also receives the output. It is a function that takes the frames by task, or the path of a JSON Lines
                file, in which each row names its `task`.

        Returns:
            A `Stream`, to which records are pushed.
        """
        return Stream(self._plan, Timebase.with_unit(unit), lateness, sink)
