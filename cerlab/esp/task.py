"""Tasks: operators with named inputs, and the order in which they can run."""

import graphlib
from collections.abc import Mapping

from cerlab.core.errors import DataError
from cerlab.esp.operators.base import Operator
from cerlab.esp.operators.registry import OPERATORS, Function
from cerlab.esp.origin import Origin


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

    def __repr__(self) -> str:
        options = [f"{name}={value!r}" for name, value in self.options.items()]
        return f"{self.operator.name}({', '.join([*self.inputs, *options])})"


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
                operators[name] = task.operator.build(len(task.inputs), task.options)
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
