"""Tasks: operators with named inputs, and the order in which they can run."""

import graphlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from cerlab.core.errors import DataError, LimitError, SourceError
from cerlab.esp.engines import Engine
from cerlab.esp.operators import OPERATORS, to_engine


@dataclass(frozen=True)
class Origin:
    """Where a task was written: its file, and the number and text of the line for "task", "script" and each input."""

    source: str = ""
    lines: Mapping[str | int, tuple[int, str]] = field(default_factory=dict)

    def error(self, task: str, problem: str, part: str | int = "task") -> SourceError:
        number, text = self.lines.get(part, self.lines.get("task", (0, "")))
        return SourceError(f"Task {task!r}: {problem}", self.source, number, excerpt=text)

    @contextmanager
    def blamed(self, task: str, part: str | int = "task") -> Iterator[None]:
        """Name the task and its line in every error."""
        try:
            yield
        except SourceError as error:
            raise self.error(task, str(error), "script") from None
        except DataError as error:
            raise self.error(task, str(error), part) from None
        except LimitError as error:
            raise LimitError(str(self.error(task, str(error), part))) from None


class Task:
    """An operator with named inputs and its options: `Task(esp.and_then, "Red", "Plates", within="2s")`."""

    def __init__(self, operator: Callable[..., object], *inputs: str, **options: object) -> None:
        if operator not in OPERATORS or not all(isinstance(name, str) for name in inputs):
            raise DataError("A task takes an operator and names of tracks, as in Task(esp.and_, 'A', 'B').")
        self.kind, self.inputs, self.options, self.origin = operator.__name__, inputs, options, Origin()

    def __repr__(self) -> str:
        options = [f"{name}={value!r}" for name, value in self.options.items()]
        return f"{self.kind}({', '.join([*self.inputs, *options])})"


class Plan:
    """Checked tasks, each after those that it reads. Names ignore case; `Name` and `Name.Output` are one track."""

    def __init__(self, tasks: Mapping[str, Task]) -> None:
        spellings = {f"{name}{suffix}".lower(): name for suffix in (".Output", "") for name in tasks}
        if len({name.lower() for name in tasks}) < len(tasks):
            raise DataError("Two tasks have names that differ only in case.")
        self.inputs = {
            name: [spellings.setdefault(track.lower(), track) for track in task.inputs] for name, task in tasks.items()
        }
        try:
            order = list(graphlib.TopologicalSorter(self.inputs).static_order())
        except graphlib.CycleError as error:
            cycle = error.args[1]
            problem = f"the tasks form a cycle: {' -> '.join(cycle)}."
            raise tasks[cycle[1]].origin.error(cycle[1], problem, self.inputs[cycle[1]].index(cycle[0])) from None
        self.tasks = {name: tasks[name] for name in order if name in tasks}
        self.sources = [name for name in order if name not in tasks]
        self.engines()

    def engines(self) -> dict[str, Engine]:
        """New engines, so that no run sees what a script remembered from another."""
        engines = {}
        for name, task in self.tasks.items():
            with task.origin.blamed(name, "time"):
                engines[name] = to_engine(task.kind, len(task.inputs), task.options)
        return engines

    def bind(self, tracks: object) -> dict[str, object]:
        """The caller's frames under the names that the tasks use."""
        if not isinstance(tracks, Mapping):
            raise DataError(f"Give the tracks as a dict from name to frame, for {', '.join(self.sources)}.")
        spellings = {name.lower(): name for name in self.sources}
        bound = {spellings.get(str(name).lower(), str(name)): frame for name, frame in tracks.items()}
        if len(bound) < len(tracks):
            raise DataError("Two of the given tracks have names that differ only in case.")
        return bound
