"""Filter: the records of one track that meet some conditions."""

from collections.abc import Iterator, Sequence
from typing import Never

import numpy as np
import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.intervals import Ints
from cerlab.core.time import Span
from cerlab.esp.buffers import Buffer, Records, Release
from cerlab.esp.fields import fields
from cerlab.esp.keys import select
from cerlab.esp.limits import Limit, Term, TimeLimits
from cerlab.esp.operators.base import Operator, Output
from cerlab.esp.operators.registry import register
from cerlab.esp.predicates import Where, to_predicate
from cerlab.esp.section import SCRIPT_KEYS, Section
from cerlab.esp.timebase import length
from cerlab.esp.track import Track


class Filter(Operator):
    """Judges each record alone, so a stream holds one only until the watermark has passed it."""

    name = "filter"
    task_type = "Filter"
    task_keys = (
        "RequiredString",
        "RequiredSubstring",
        "IgnoreCase",
        "Column",
        "MinDuration",
        "MaxDuration",
        *SCRIPT_KEYS,
    )
    takes_one_track = True

    def __init__(
        self,
        inputs: int,
        *,
        where: Where = None,
        equals: str | None = None,
        contains: str | None = None,
        ignore_case: bool = False,
        column: str | None = None,
        min_duration: Span | None = None,
        max_duration: Span | None = None,
    ) -> None:
        super().__init__(inputs)
        self.test = to_predicate(where)
        self.equals, self.contains, self.column = equals, contains, column
        self.ignore_case = ignore_case
        if ignore_case and equals is None and contains is None:
            raise DataError("ignore_case= (IgnoreCase) applies only to a required text or part of one.")
        start, end = Term("start", 0), Term("end", 0)
        self.limits = []
        if min_duration is not None:
            self.limits.append(Limit(start, end, -length(min_duration, "min_duration=")))
        if max_duration is not None:
            self.limits.append(Limit(end, start, length(max_duration, "max_duration=")))
        if not TimeLimits.as_written(self.limits, 1).possible:
            raise DataError("The least duration is above the greatest.")

    @classmethod
    def options_from(cls, section: Section, inputs: int) -> dict[str, object]:
        return {
            "equals": section.text("RequiredString"),
            "contains": section.text("RequiredSubstring"),
            "ignore_case": section.flag("IgnoreCase"),
            "column": section.value("Column"),
            "min_duration": section.duration("MinDuration"),
            "max_duration": section.duration("MaxDuration"),
            "where": section.script(),
        }

    def apply(self, tracks: Sequence[Track]) -> Output:
        (track,) = tracks
        *_, (_, rows) = self._sieve(track)
        return Output(track.frame[rows], rows)

    def reasons(self, tracks: Sequence[Track], row: int) -> list[str]:
        (track,) = tracks
        return [next((fault for fault, rows in self._sieve(track) if row not in rows), "It meets every condition.")]

    def _sieve(self, track: Track) -> Iterator[tuple[str, Ints]]:
        """For each condition in turn, what is wrong with a record that fails it, and the rows that are still in."""
        rows = np.flatnonzero(TimeLimits.on(track.timebase, self.limits, 1).eligible(0, track))
        yield "Its duration is outside the limits.", rows
        if len(rows) and self.equals is not None:
            text, wanted = self._compared(self._text(track)[rows], self.equals)
            rows = rows[(text == wanted).fill_null(False).to_numpy()]
            yield f"Its text is not {self.equals!r}.", rows
        if len(rows) and self.contains is not None:
            text, wanted = self._compared(self._text(track)[rows], self.contains)
            rows = rows[text.str.contains(wanted, literal=True).fill_null(False).to_numpy()]
            yield f"Its text does not contain {self.contains!r}.", rows
        if len(rows) and self.test:
            yield "It does not pass the predicate.", rows[self.test([track], [rows])]

    def _compared(self, text: pl.Series, wanted: object) -> tuple[pl.Series, str]:
        if self.ignore_case:
            return _caseless(text), _caseless(pl.Series([str(wanted)])).item()
        return text, str(wanted)

    def release(self, buffers: Sequence[Buffer], remembered: Records) -> Release:
        (buffer,) = buffers
        due = buffer.passed
        output = self.apply([buffer.track.only(due)])
        ranks = buffer.records.ranks[due][output.origins]
        return Release(output.frame, ranks, buffer.watermark, held=[buffer.records.only(~due)])

    def _text(self, track: Track) -> pl.Series:
        column = self.column or _text_column(track)
        text = select(track, column).to_series()
        if text.dtype.is_nested():
            raise DataError(f"The column {column!r} of {track.name} holds {text.dtype}, not text.")
        return text.cast(pl.String)


def _caseless(text: pl.Series) -> pl.Series:
    """Lower case alone would keep "ß" apart from "ss", and a final Greek sigma from any other."""
    return text.str.to_lowercase().str.to_uppercase()


def _text_column(track: Track) -> str:
    """The column called `text`, or else the only such field of a struct, or else the only column of text."""
    known = fields(track.frame.schema)
    if "text" in known:
        return "text"
    types = track.frame.clear().select(**known).schema
    texts = [path for path, dtype in types.items() if dtype in (pl.String, pl.Categorical, pl.Enum)]
    choices = [path for path in texts if path.endswith(".text")] or texts
    if len(choices) != 1:
        raise DataError(f"Name the text column of {track.name} with column= (Column).{did_you_mean('', texts)}")
    return choices[0]


@register(Filter)
def filter(
    track: Frame,
    where: Where = None,
    *,
    equals: str | None = None,
    contains: str | None = None,
    ignore_case: bool = False,
    column: str | None = None,
    min_duration: Span | None = None,
    max_duration: Span | None = None,
    **unknown: Never,
) -> pl.DataFrame:
    """The records that meet every given condition.

    Args:
        track: A frame with `start` (or `time`), and maybe `peak` and `end`.
        where: A Polars expression over its columns, or a `Lua` script.
        equals: The text that a record must have, exactly.
        contains: Text that must be part of the record's, taken literally.
        ignore_case: Whether `equals` and `contains` take upper and lower case as the same, in any alphabet.
        column: The column of that text. By default it is the one called `text`, or the only text column.
        min_duration: The least time from start to end: a duration such as "2s", or a number where times are numbers.
        max_duration: The greatest such time. A record that lasts exactly as long as either limit passes.
        **unknown: Any other keyword is refused.

    Returns:
        Those records with the track's own columns, in order of start.

    Examples:
        >>> import polars as pl
        >>> from cerlab import esp
        >>> lights = pl.DataFrame({"start": [0, 30], "end": [30, 60], "text": ["green", "red"]})
        >>> esp.filter(lights, equals="red").rows()
        [(30, 60, 'red')]
    """
    text = {"equals": equals, "contains": contains, "ignore_case": ignore_case, "column": column}
    durations = {"min_duration": min_duration, "max_duration": max_duration}
    return Filter.run([track], {"where": where, **text, **durations, **unknown})
