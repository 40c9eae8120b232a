"""Tasks run together, on whole tables or on a stream."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Self

import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.time import Duration, to_micros
from cerlab.esp import taskfile
from cerlab.esp.clock import Clock, Span
from cerlab.esp.stream import Stream
from cerlab.esp.task import Plan, Task
from cerlab.esp.track import to_tracks


class Pipeline:
    """Named tasks that read given tracks and each other's output: the text of a task file, or a dict of `Task`s."""

    def __init__(self, tasks: str | Mapping[str, Task]) -> None:
        if isinstance(tasks, str) and "[" in tasks:
            tasks = taskfile.parse(tasks, "", Path())
        if not isinstance(tasks, Mapping) or not all(isinstance(task, Task) for task in tasks.values()):
            raise DataError("A pipeline takes a task file's text or a dict of esp.Task. For a path, use Pipeline.read.")
        self._plan = Plan(tasks)

    @classmethod
    def read(cls, path: str | PathLike[str], *, scripts: str | PathLike[str] | None = None) -> Self:
        """The pipeline in a `.cfg` file. Its Lua scripts are in the folder `scripts`, by default beside it."""
        file = Path(path).expanduser()
        return cls(taskfile.parse(taskfile.read_text(file), str(path), Path(scripts or file.parent)))

    @property
    def tasks(self) -> dict[str, Task]:
        return dict(self._plan.tasks)

    @property
    def sources(self) -> list[str]:
        """The names of the tracks that the caller supplies."""
        return list(self._plan.sources)

    def __repr__(self) -> str:
        return "\n".join(f"{name} = {task!r}" for name, task in self.tasks.items())

    def run(self, tracks: Mapping[str, Frame], *, unit: Duration | None = None) -> dict[str, pl.DataFrame]:
        """Each task's output. `unit`, such as "s" or "40ms", is the length of one step if times are integers."""
        plan, clock = self._plan, _clock(unit)
        frames = plan.bind(tracks)
        for name, inputs in plan.inputs.items():
            for number, track in enumerate(inputs):
                if track not in frames and track not in plan.tasks:
                    known = did_you_mean(track, [*frames, *(f"{task}.Output" for task in plan.tasks)])
                    problem = f"unknown track {track!r}: no task makes it, and it was not given.{known}"
                    raise plan.tasks[name].origin.error(name, problem, number)
        outputs = {}
        for name, engine in plan.engines().items():
            with plan.tasks[name].origin.blamed(name):
                inputs = plan.inputs[name]
                frames[name] = outputs[name] = engine.apply(to_tracks([frames[n] for n in inputs], inputs, clock)).frame
        return outputs

    def stream(self, *, lateness: Span | None = None, unit: Duration | None = None) -> Stream:
        """A new run that takes its tracks in chunks.

        With `lateness`, each track's watermark trails its latest start by that much. Without, only `advance` moves it.
        """
        return Stream(self._plan, _clock(unit), lateness)


def _clock(unit: Duration | None) -> Clock:
    if unit is None:
        return Clock()
    micros = to_micros(f"1{unit}" if isinstance(unit, str) and unit.isalpha() else unit, "unit=")
    if micros <= 0:
        raise DataError(f"unit= must be a microsecond or more; got {unit!r}.")
    return Clock(unit=micros)
