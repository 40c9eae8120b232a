"""Task files: the INI syntax in which Media Server configures event stream processing."""

import re
from pathlib import Path
from typing import NamedTuple

from cerlab.core.errors import SourceError, did_you_mean, nearest
from cerlab.esp.operators.registry import OPERATORS, Function
from cerlab.esp.origin import Origin
from cerlab.esp.section import Section, read_sections
from cerlab.esp.task import Task


class TaskFile(NamedTuple):
    """The `text` of a task file, the `source` that errors name, and the folder of its `scripts`."""

    text: str
    source: str
    scripts: Path


def parse(text: str, source: str, scripts: Path) -> dict[str, Task]:
    """The stream tasks that the file lists, or all of them if it has no list. Tasks of other types are sources."""
    sections = read_sections(text, source, scripts)
    types = {operator.task_type: function for function, operator in OPERATORS.items()}
    functions = {}
    for name, section in sections.items():
        task_type = _task_type(section, list(types))
        if task_type:
            functions[name] = types[task_type]
    listed = _listed(sections, list(functions))
    active = [name for name in listed or functions if name in functions]
    if not active:
        raise SourceError(f"There is no task to run. A task has a Type, one of {', '.join(sorted(types))}.", source)
    for name in active:
        section = sections[name]
        for key in _input_keys(section):
            producer, _, track = section.values[key].lower().partition(".")
            if producer in functions and producer not in active:
                raise section.error(f"unknown track: [Session] does not list {sections[producer].name}.", key)
            if producer in functions and track not in ("", "output"):
                raise section.error(f"unknown track. Did you mean {sections[producer].name}.Output?", key)
    return {sections[name].name: _task(sections[name], functions[name]) for name in active}


def _task_type(section: Section, types: list[str]) -> str | None:
    """The section's type if it is one of ours. What reads like a stream task is never passed over in silence."""
    stated = section.value("Type") or ""
    meant = nearest(stated, types)
    if meant and meant.lower() == stated.lower():
        return meant
    is_misspelt = meant and len(stated) > 3
    is_missing = not stated and _input_keys(section)
    if is_misspelt or is_missing:
        raise section.error(f"unknown Type {stated!r}.{did_you_mean(stated, types)}", "Type")
    return None


def _listed(sections: dict[str, Section], tasks: list[str]) -> list[str]:
    """The sections that `[Session]` and `[EventProcessing]` list, in lower case."""
    listed = []
    for section in [sections[name] for name in ("session", "eventprocessing") if name in sections]:
        for key, name in section.values.items():
            if re.fullmatch(r"(eventprocessing)?engine\d+", key):
                if name.lower() not in sections:
                    known = did_you_mean(name, (other.name for other in sections.values()))
                    raise section.error(f"there is no section [{name}].{known}", key)
                listed.append(name.lower())
            elif name.lower() in tasks:
                raise section.error("unknown key. Tasks are listed as Engine0, Engine1...", key)
    return listed


def _input_keys(section: Section) -> list[str]:
    return sorted((key for key in section.values if re.fullmatch(r"input\d{0,4}", key)), key=_input_number)


def _input_number(key: str) -> int:
    return int(key.removeprefix("input") or 0)


def _task(section: Section, function: Function) -> Task:
    operator, inputs = OPERATORS[function], _input_keys(section)
    for number, key in enumerate(inputs):
        if _input_number(key) != number or not section.values[key]:
            raise section.error(f"expected Input{number} and the name of a track here.", key)
    known = ["Type", *operator.task_keys]
    for key in section.values:
        if key not in inputs and key not in map(str.lower, known):
            advice = did_you_mean(key, [*known, "Input0", "Input1"])
            raise section.error(f"unknown key for {operator.task_type}.{advice}", key)
    options = operator.options_from(section, len(inputs))
    stated = {name: value for name, value in options.items() if value is not None}
    task = Task(function, *(section.values[key] for key in inputs), **stated)
    task.origin = _origin(section, inputs)
    return task


def _origin(section: Section, inputs: list[str]) -> Origin:
    """The section's lines, with those to blame for an input, for the script and for the time limits."""
    lines = dict(section.lines)
    for number, key in enumerate(inputs):
        lines[number] = section.lines[key]
    for key in section.values:
        if key.startswith("lua"):
            lines["script"] = section.lines[key]
        elif "time" in key or "duration" in key or key == "overlap":
            lines["time"] = section.lines[key]
    return Origin(section.source, lines)
