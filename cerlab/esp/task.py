"""Tasks: operators with named inputs, and the order in which they can run."""

import copy
import graphlib
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from cerlab.core.errors import DataError, did_you_mean
from cerlab.esp.operators.base import Operator, Output
from cerlab.esp.operators.registry import OPERATORS, Function
from cerlab.esp.origin import Origin
from cerlab.esp.timebase import Timebase
from cerlab.esp.track import Track, to_tracks


class Task:
    """One step of a `Pipeline`, as in `Task(esp.and_then, "Red", "Plates", within="2s")`.

    Args:
        operator: One of the operator functions, such as `esp.filter` or `esp.and_then`.
        *inputs: The names of the tracks that it reads: other tasks of the pipeline, or tracks that the caller gives.
        **options: The keyword arguments of that function, such as `within` and `by`.
    """

    def __init__(self, operator: Function, *inputs: str, **options: object) -> None:
        is_operator = any(operator is function for function in OPERATORS)
        if not is_operator or not all(isinstance(name, str) for name in inputs):
            raise DataError("A task takes an operator and names of tracks, as in Task(esp.and_, 'A', 'B').")
        self.operator = OPERATORS[operator]
        self.inputs = inputs
        self.options = options
        self.origin = Origin()

    def with_options(self, options: Mapping[str, object]) -> "Task":
        """A copy of the task, with these `options` in place of its own."""
        task = copy.copy(self)
        task.options = dict(options)
        return task

    def __repr__(self) -> str:
        options = [f"{name}={value!r}" for name, value in self.options.items()]
        return f"{self.operator.name}({', '.join([*self.inputs, *options])})"


def operator_of(task: Task) -> Operator:
    """A new operator with the task's options."""
    return task.operator.build(len(task.inputs), task.options)


class Plan:
    """Checked tasks, each after those that it reads. Names ignore case; `Name` and `Name.Output` are one track."""

    def __init__(self, tasks: Mapping[str, Task]) -> None:
        if len({name.lower() for name in tasks}) < len(tasks):
            raise DataError("Two tasks have names that differ only in case.")
        spellings = {f"{name}{suffix}".lower(): name for suffix in (".Output", "") for name in tasks}
        self.inputs = {
            name: [spellings.setdefault(track.lower(), track) for track in task.inputs] for name, task in tasks.items()
        }
        try:
            order = list(graphlib.TopologicalSorter(self.inputs).static_order())
        except graphlib.CycleError as error:
            _, cycle = error.args
            producer, reader, *_ = cycle
            problem = f"the tasks form a cycle: {' -> '.join(cycle)}."
            raise tasks[reader].origin.error(reader, problem, self.inputs[reader].index(producer)) from None
        self.tasks = {name: tasks[name] for name in order if name in tasks}
        self.sources = [name for name in order if name not in tasks]
        self.operators()  # Bad options are refused now, not at the first run.

    def operators(self) -> dict[str, Operator]:
        """New operators, so that no run sees what a script remembered from another."""
        operators = {}
        for name, task in self.tasks.items():
            with task.origin.blamed(name, "time"):
                operators[name] = operator_of(task)
        return operators

    def bind(self, tracks: object) -> dict[str, object]:
        """The caller's frames under the names that the tasks use."""
        if not isinstance(tracks, Mapping):
            raise DataError(f"Give the tracks as a dict from name to frame, for {', '.join(self.sources)}.")
        spellings = {name.lower(): name for name in self.sources}
        bound = {spellings.get(str(name).lower(), str(name)): frame for name, frame in tracks.items()}
        if len(bound) < len(tracks):
            raise DataError("Two of the given tracks have names that differ only in case.")
        return bound

    def refuse_unknown_inputs(self, given: Collection[str]) -> None:
        """Raises if a task reads a track that is neither `given` nor made by another."""
        for name, inputs in self.inputs.items():
            for number, track in enumerate(inputs):
                if track not in given and track not in self.tasks:
                    known = did_you_mean(track, [*given, *(f"{task}.Output" for task in self.tasks)])
                    problem = f"unknown track {track!r}: no task makes it, and it was not given.{known}"
                    raise self.tasks[name].origin.error(name, problem, number)


class Step(NamedTuple):
    """The tracks that one task read, and what it gave."""

    inputs: list[Track]
    output: Output


def run_tasks(plan: Plan, given: Mapping[str, object], timebase: Timebase) -> Iterator[tuple[str, Step]]:
    """Runs each task of a `plan` in turn, on whole frames that were `given` under the names that it uses."""
    plan.refuse_unknown_inputs(given)
    frames = dict(given)
    for name, operator in plan.operators().items():
        with plan.tasks[name].origin.blamed(name):
            names = plan.inputs[name]
            inputs = to_tracks([frames[track] for track in names], names, timebase)
            output = operator.apply(inputs)
        frames[name] = output.frame
        yield name, Step(inputs, output)
