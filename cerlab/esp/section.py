"""The sections of an INI file, and the kinds of value that their keys may have."""

import re
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from cerlab.core.errors import SourceError
from cerlab.core.files import read_text
from cerlab.core.time import to_timedelta
from cerlab.esp.lua import Lua
from cerlab.esp.origin import Line, Origin

SCRIPT_KEYS = ("LuaScript", "LuaLine")

_FLAGS = {"true": True, "false": False}
_COMMENT = r"\s*(?:(?:#|//|;).*)?"


@dataclass
class Section:
    """One `[Name]` of a task file. Keys ignore case, and each way to read one gives None if it is absent."""

    name: str
    source: str
    scripts: Path  # The folder of the Lua scripts.
    values: dict[str, str] = field(default_factory=dict)  # By key in lower case, as are the lines.
    lines: dict[str | int, Line] = field(default_factory=dict)

    def error(self, problem: str, key: str = "task") -> SourceError:
        """An error at the line of that key, or else at the heading."""
        return Origin(self.source, self.lines).error(self.name, problem, key.lower())

    def blamed(self, key: str) -> AbstractContextManager[None]:
        """Places every error at the line of that key."""
        return Origin(self.source, self.lines).blamed(self.name, key.lower())

    def value(self, key: str) -> str | None:
        """The value without its quotes and its comment."""
        return self.values.get(key.lower())

    def text(self, key: str) -> str | None:
        """Free text, in which what looks like a comment may have been meant as text."""
        value = self.value(key)
        if value is None:
            return None
        written = self.lines[key.lower()].text.partition("=")[-1].strip()
        if written != value and not written.startswith(f'"{value}"'):
            raise self.error("put the text in double quotes, to show whether it ends in a comment.", key)
        return value

    def duration(self, key: str) -> timedelta | None:
        """A duration with a unit, such as "2s"."""
        value = self.value(key)
        with self.blamed(key):
            return None if value is None else to_timedelta(value, key)

    def flag(self, key: str) -> bool | None:
        """True or false."""
        value = self.value(key)
        if value is not None and value.lower() not in _FLAGS:
            raise self.error(f"{key} must be true or false.", key)
        return None if value is None else _FLAGS[value.lower()]

    def flag_or_duration(self, key: str) -> bool | timedelta | None:
        """True, false, or a duration with a unit."""
        return self.flag(key) if (self.value(key) or "").lower() in _FLAGS else self.duration(key)

    def names(self, key: str) -> list[str] | None:
        """Names with commas between them."""
        value = self.value(key)
        return None if value is None else [name.strip() for name in value.split(",")]

    def whole_number(self, key: str) -> int | None:
        """A number of up to 15 digits."""
        value = self.value(key)
        if value is None:
            return None
        if not re.fullmatch("[0-9]{1,15}", value):
            raise self.error(f"{key} must be a whole number.", key)
        return int(value)

    def script(self) -> Lua | None:
        """The script that one of the SCRIPT_KEYS gives."""
        file, line = self.value("LuaScript"), self.value("LuaLine")
        if file is not None and line is not None:
            raise self.error("give either LuaScript or LuaLine, not both.", "LuaLine")
        if file is not None:
            with self.blamed("LuaScript"):
                return Lua(read_text(self.scripts / file.replace("\\", "/")), name=file)
        if line is None:
            return None
        is_quoted = line.startswith('"') and line.endswith('"')
        return Lua(line[1:-1] if is_quoted else line, name="LuaLine")


def read_sections(text: str, source: str, scripts: Path) -> dict[str, Section]:
    """The sections by their names in lower case. `source` is what errors call the file."""
    sections: dict[str, Section] = {}
    section = None
    for number, written in enumerate(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")), 1):
        line = written.strip()
        if re.fullmatch(_COMMENT, line):
            continue
        heading = re.fullmatch(rf"\[(?P<name>[^\]]+)\]{_COMMENT}", line)
        if heading:
            name = heading["name"].strip()
            if name.lower() in sections:
                raise SourceError(f"There are two sections [{name}].", source, number, excerpt=line)
            section = Section(name, source, scripts, lines={"task": Line(number, line)})
            sections[name.lower()] = section
        elif section is not None and "=" in line:
            _add_key(section, Line(number, line))
        else:
            raise SourceError("Expected [Name] or, under one, Key=Value.", source, number, excerpt=line)
    return sections


def _add_key(section: Section, line: Line) -> None:
    spelling, value = (part.strip() for part in line.text.split("=", 1))
    key = spelling.lower()
    section.lines[key] = line
    if key in section.values:
        raise section.error(f"{spelling} is given twice.", key)
    # The signs that begin a comment are operators in Lua.
    section.values[key] = value if key == "lualine" else _uncommented(value)


def _uncommented(value: str) -> str:
    quoted = re.fullmatch(rf'"(?P<text>[^"]*)"{_COMMENT}', value)
    if quoted:
        return quoted["text"]
    return re.split(r"\s(?:#|//|;)", value, maxsplit=1)[0].strip()
