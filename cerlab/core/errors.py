"""The errors and warnings that a user can cause."""

import difflib
import inspect
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class CerlabError(Exception):
    """The base of every error that a user can cause."""


class DataError(CerlabError):
    """A file, frame or argument cannot be used as it is."""


class SinkError(DataError):
    """A sink cannot be written to. The feed still has what it was to send."""


class PassedTimeError(DataError):
    """A feed is asked to go back to a time that it has passed."""


class LimitError(CerlabError):
    """The input is past a stated limit."""


class SourceError(CerlabError):
    """A fault at a place in a text that the user wrote: rules, a task file, a query."""

    def __init__(self, problem: str, source: str = "", line: int = 0, column: int = 0, excerpt: str = "") -> None:
        super().__init__(problem, source, line, column, excerpt)
        self.problem, self.source, self.line, self.column, self.excerpt = problem, source, line, column, excerpt

    def __str__(self) -> str:
        parts = [self.source, self.line and f"line {self.line}", self.column and f"column {self.column}"]
        place = ", ".join(part for part in parts if part)
        message = f"{place}: {self.problem}" if place else self.problem
        if self.excerpt:
            skipped = max(0, self.column - 80)
            message += "\n    " + self.excerpt.replace("\t", " ")[skipped : skipped + 160]
            if self.column:
                message += "\n    " + "^".rjust(self.column - skipped)
        return message


class CerlabWarning(UserWarning):
    """The run goes on, but probably not as the user meant."""


class CerlabNote(CerlabWarning):
    """A harmless notice: it tells what was decided, and nothing is lost or in doubt."""


def warn(message: str) -> None:
    """Issues a `CerlabWarning`, from the line outside cerlab that has led to it."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "cerlab":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, CerlabWarning, stacklevel=level)


@contextmanager
def unheard() -> Iterator[None]:
    """Silences cerlab's warnings, as for a part of the data, whose doubts may not be those of the whole."""
    with warnings.catch_warnings(action="ignore", category=CerlabWarning):
        yield


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is probably a misspelling of."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.75)
    # In a short name, two swapped letters leave too little in common.
    matches += [candidate for candidate in by_lower_case if sorted(candidate) == sorted(name.lower())]
    return by_lower_case[matches[0]] if matches else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message: the nearest known name, or else the first few."""
    names = sorted(set(known))
    if match := nearest(name, names):
        return f" Did you mean {match!r}?"
    return f" Known: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}." if names else ""


def counted(number: int, noun: str) -> str:
    """As in "1 argument" and "2,000 arguments"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def in_words(names: Sequence[str], word: str = "and") -> str:
    """One or more `names` as a sentence lists them, with a `word` before the last."""
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else names[0]
