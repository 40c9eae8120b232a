"""Task files: the INI syntax in which Media Server configures event stream processing."""

import re
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import polars as pl

from cerlab.core.errors import DataError, SourceError, did_you_mean, nearest
from cerlab.core.time import to_timedelta
from cerlab.esp.clock import Clock
from cerlab.esp.limits import from_when
from cerlab.esp.lua import Lua
from cerlab.esp.operators import OPERATORS
from cerlab.esp.task import Origin, Task

_TYPES = {operator.__name__.title().replace("_", ""): operator for operator in OPERATORS}
_SCRIPT_KEYS = ["LuaScript", "LuaLine"]
_JOIN_KEYS = ["MinTimeInterval", "MaxTimeInterval", "TimestampCondition", "By", "MaxRows", *_SCRIPT_KEYS]
_KEYS = {
    "Filter": ["RequiredString", "RequiredSubstring", "Column", "MinDuration", "MaxDuration", *_SCRIPT_KEYS],
    "Deduplicate": ["MinTimeInterval", "PredicateType", "By", "MaxRows", *_SCRIPT_KEYS],
    "Or": [],
}


@dataclass
class Section:
    name: str
    source: str
    values: dict[str, str] = field(default_factory=dict)  # By key in lower case, as are the lines.
    lines: dict[str | int, tuple[int, str]] = field(default_factory=dict)

    def error(self, problem: str, key: str = "task") -> SourceError:
        return Origin(self.source, self.lines).error(self.name, problem, key)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse(text: str, source: str, scripts: Path) -> dict[str, Task]:
    """The stream tasks that the file lists, or all of them if it has no list. Tasks of other types are sources."""
    sections = _sections(text, source)
    kinds = {key: kind for key, section in sections.items() if (kind := _kind(section))}
    listed = []
    for section in (sections[key] for key in ("session", "eventprocessing") if key in sections):
        for key, name in section.values.items():
            if re.fullmatch(r"(eventprocessing)?engine\d+", key):
                if name.lower() not in sections:
                    known = did_you_mean(name, (other.name for other in sections.values()))
                    raise section.error(f"there is no section [{name}].{known}", key)
                listed.append(name.lower())
            elif name.lower() in kinds:
                raise section.error("unknown key. Tasks are listed as Engine0, Engine1...", key)
    active = [key for key in listed or kinds if key in kinds]
    if not active:
        raise SourceError(f"There is no task to run. A task has a Type, one of {', '.join(_TYPES)}.", source)
    for section in (sections[key] for key in active):
        for key in _input_keys(section):
            producer, _, track = section.values[key].lower().partition(".")
            if producer in kinds and producer not in active:
                raise section.error(f"unknown track: [Session] does not list {sections[producer].name}.", key)
            if producer in kinds and track not in ("", "output"):
                raise section.error(f"unknown track. Did you mean {sections[producer].name}.Output?", key)
    return {sections[key].name: _task(sections[key], kinds[key], scripts) for key in active}


def _sections(text: str, source: str) -> dict[str, Section]:
    sections: dict[str, Section] = {}
    section = None
    for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))), 1):
        if not line or line.startswith(("#", "//", ";")):
            continue
        if heading := re.fullmatch(r"\[([^\]]+)\]\s*(?:(?:#|//|;).*)?", line):
            name = heading[1].strip()
            if name.lower() in sections:
                raise SourceError(f"There are two sections [{name}].", source, number, excerpt=line)
            section = sections[name.lower()] = Section(name, source, lines={"task": (number, line)})
            continue
        key, equals, value = map(str.strip, line.partition("="))
        if section is None or not equals:
            raise SourceError("Expected [Name] or, under one, Key=Value.", source, number, excerpt=line)
        section.lines[key.lower()] = number, line
        if key.lower() in section.values:
            raise section.error(f"{key} is given twice.", key.lower())
        section.values[key.lower()] = value if key.lower() == "lualine" else _uncommented(value, section, key.lower())
    return sections


def _uncommented(value: str, section: Section, key: str) -> str:
    if quoted := re.fullmatch(r'"([^"]*)"\s*(?:(?:#|//|;).*)?', value):
        return quoted[1]
    text, *comment = re.split(r"\s(?:#|//|;)", value, maxsplit=1)
    if comment and key in ("requiredstring", "requiredsubstring"):
        raise section.error("put the text in double quotes, to show whether it ends in a comment.", key)
    return text.strip()


def _kind(section: Section) -> str | None:
    """The section's type if it is one of ours. What reads like a stream task is never passed over in silence."""
    stated = section.values.get("type", "")
    kind = nearest(stated, _TYPES)
    if kind and kind.lower() == stated.lower():
        return kind
    if (kind and len(stated) > 3) or (not stated and _input_keys(section)):
        raise section.error(f"unknown Type {stated!r}.{did_you_mean(stated, _TYPES)}", "type")
    return None


def _input_keys(section: Section) -> list[str]:
    numbers = {key: int(found[1] or 0) for key in section.values if (found := re.fullmatch(r"input(\d{0,4})", key))}
    return sorted(numbers, key=numbers.__getitem__)


def _task(section: Section, kind: str, scripts: Path) -> Task:
    values, inputs = section.values, _input_keys(section)
    for number, key in enumerate(inputs):
        if int(key.removeprefix("input") or 0) != number or not values[key]:
            raise section.error(f"expected Input{number} and the name of a track here.", key)
    known = ["Type", *_KEYS.get(kind, _JOIN_KEYS)]
    for key in values:
        if key not in inputs and key not in map(str.lower, known):
            raise section.error(f"unknown key for {kind}.{did_you_mean(key, [*known, 'Input0', 'Input1'])}", key)
    parts: dict[str | int, str] = dict(enumerate(inputs))
    for key in values:
        if key.startswith("lua"):
            parts["script"] = key
        elif "time" in key or "duration" in key:
            parts["time"] = key
    origin = Origin(section.source, section.lines | {part: section.lines[key] for part, key in parts.items()})
    options: dict[str, object] = {}
    for key in known[1:]:
        if key.lower() in values:
            with origin.blamed(section.name, key.lower()):
                options |= _option(key, values, options, len(inputs), scripts)
    if kind == "Deduplicate":
        options["within"] = options.pop("least", 0)
    elif "least" in options or "most" in options:
        most = options.pop("most", timedelta())
        assert isinstance(most, timedelta)
        options["within"] = options.pop("least", -most), most
    task = Task(_TYPES[kind], *(values[key] for key in inputs), **options)
    task.origin = origin
    return task


def _option(
    key: str, values: dict[str, str], so_far: dict[str, object], inputs: int, scripts: Path
) -> dict[str, object]:
    """The operator's keyword arguments for one key."""
    value = values[key.lower()]
    match key:
        case "RequiredString" | "RequiredSubstring" | "Column":
            return {{"RequiredString": "equals", "RequiredSubstring": "contains"}.get(key, "column"): value}
        case "MinDuration" | "MaxDuration":
            return {f"{key[:3].lower()}_duration": to_timedelta(value, key)}
        case "MinTimeInterval" | "MaxTimeInterval":
            return {"least" if key.startswith("Min") else "most": to_timedelta(value, key)}
        case "TimestampCondition":
            if "least" in so_far or "most" in so_far:
                raise DataError("give either TimestampCondition or MinTimeInterval and MaxTimeInterval, not both.")
            for limit in from_when(value, max(inputs, 2)):
                Clock(pl.Duration()).ticks(limit.slack)  # Refuses a number with no unit.
            return {"when": value}
        case "By":
            return {"by": [column.strip() for column in value.split(",")]}
        case "MaxRows":
            if not re.fullmatch("[0-9]{1,15}", value):
                raise DataError("MaxRows must be a whole number.")
            return {"max_rows": int(value)}
        case "PredicateType":
            allowed = ["lua"] if values.keys() & {"luascript", "lualine"} else ["always", "default"]
            if value.lower() not in allowed:
                raise DataError("PredicateType is lua if there is a script, and always or default if there is none.")
            return {"by": []} if value.lower() == "always" else {}
    if "where" in so_far:
        raise DataError("give either LuaScript or LuaLine, not both.")
    if key == "LuaLine":
        return {"where": Lua(value[1:-1] if value[:1] == value[-1:] == '"' else value, name="LuaLine")}
    return {"where": Lua(read_text(scripts / value.replace("\\", "/")), name=value)}
