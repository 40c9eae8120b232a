"""What a user should know about a run, as sentences that keep their counts as data."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from cerlab.core.errors import counted


class Count(NamedTuple):
    """A number in a note, which adds up over the parts of some data. It prints with its noun, if it has one."""

    number: int
    noun: str = ""

    def __str__(self) -> str:
        return counted(self.number, self.noun) if self.noun else f"{self.number:,}"


class Note(str):
    """A sentence about a run, which reads as any other text.

    `code` says what kind of note it is, and `place` what it is about: a rule's file and line, a fluent, or nothing.
    `count` is the first number that it counts, or None.

        Note("ignored", "Records ignored: ", Count(12), ".")
    """

    code: str
    place: str
    count: int | None  # type: ignore[assignment]
    parts: tuple[str | Count, ...]

    def __new__(cls, code: str, *parts: str | Count, place: str = "") -> "Note":
        note = super().__new__(cls, "".join(map(str, parts)))
        note.code, note.place, note.parts = code, place, parts
        note.count = next((part.number for part in parts if isinstance(part, Count)), None)
        return note

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Note, place=self.place), (self.code, *self.parts)

    def plus(self, other: "Note") -> "Note":
        """This note, with the counts of another of its kind added."""
        parts = [
            Count(mine.number + theirs.number, mine.noun)
            if isinstance(mine, Count) and isinstance(theirs, Count)
            else mine
            for mine, theirs in zip(self.parts, other.parts, strict=True)
        ]
        return Note(self.code, *parts, place=self.place)


def summed(notes: Iterable[Note]) -> list[Note]:
    """Each note once, in order. Counting notes with one code and place become one, with the totals."""
    totals: dict[object, Note] = {}
    for note in notes:
        if note.count is None:
            totals.setdefault(note, note)
        else:
            key = note.code, note.place
            totals[key] = totals[key].plus(note) if key in totals else note
    return list(totals.values())
