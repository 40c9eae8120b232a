"""Where a task was written, so that its errors can name the line."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from cerlab.core.errors import DataError, LimitError, SourceError


class Line(NamedTuple):
    """A line of a task file, counted from 1."""

    number: int
    text: str


@dataclass(frozen=True)
class Origin:
    """A task's file, and the lines of its parts: "task", "script", "time", each key, and each input by its number."""

    source: str = ""
    lines: Mapping[str | int, Line] = field(default_factory=dict)

    def error(self, task: str, problem: str, part: str | int = "task") -> SourceError:
        """An error at the line of that part, or else at the task's heading."""
        line = self.lines.get(part) or self.lines.get("task") or Line(0, "")
        return SourceError(f"Task {task!r}: {problem}", self.source, line.number, excerpt=line.text)

    @contextmanager
    def blamed(self, task: str, part: str | int = "task") -> Iterator[None]:
        """Names the task and its line in every error."""
        try:
            yield
        except SourceError as error:
            raise self.error(task, str(error), "script") from None
        except DataError as error:
            raise self.error(task, str(error), part) from None
        except LimitError as error:
            raise LimitError(str(self.error(task, str(error), part))) from None
