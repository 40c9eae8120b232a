"""Tasks run together, on whole tables or on a stream."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Self

import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.files import FilePath, read_text, to_path
from cerlab.core.time import Duration, Span
from cerlab.esp import taskfile
from cerlab.esp.stream import Stream
from cerlab.esp.task import Plan, Task
from cerlab.esp.timebase import Timebase
from cerlab.esp.track import to_tracks


class Pipeline:
    """Named tasks that read given tracks and each other's output.

    Args:
        tasks: A dict from name to `Task`, in any order, or the text of a task file. For a path, use `Pipeline.read`.
    """

    def __init__(self, tasks: str | Mapping[str, Task]) -> None:
        if isinstance(tasks, str) and "[" in tasks:
            tasks = taskfile.parse(tasks, "", Path())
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
        return cls(taskfile.parse(read_text(file), str(path), folder))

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
        plan, timebase = self._plan, Timebase.with_unit(unit)
        frames = plan.bind(tracks)
        self._refuse_unknown_inputs(frames)
        outputs = {}
        for name, operator in plan.operators().items():
            with plan.tasks[name].origin.blamed(name):
                names = plan.inputs[name]
                inputs = to_tracks([frames[track] for track in names], names, timebase)
                frames[name] = outputs[name] = operator.apply(inputs).frame
        return outputs

    def _refuse_unknown_inputs(self, given: Collection[str]) -> None:
        plan = self._plan
        for name, inputs in plan.inputs.items():
            for number, track in enumerate(inputs):
                if track not in given and track not in plan.tasks:
                    known = did_you_mean(track, [*given, *(f"{task}.Output" for task in plan.tasks)])
                    problem = f"unknown track {track!r}: no task makes it, and it was not given.{known}"
                    raise plan.tasks[name].origin.error(name, problem, number)

    def stream(self, *, lateness: Span | None = None, unit: Duration | None = None) -> Stream:
        """Starts a run that takes its tracks in chunks.

        Args:
            lateness: How far each track's watermark trails its latest start: a duration such as "5s", or a number
                where times are numbers. By default only `advance` moves the watermarks.
            unit: Where times are numbers, how long 1 is, such as "s" or "40ms". Durations with a unit need it.

        Returns:
            A `Stream`, to which records are pushed.
        """
        return Stream(self._plan, Timebase.with_unit(unit), lateness)
