"""For explanations: records in words, and why those of another track are a record's partners or are not."""

import itertools
import math

import numpy as np

from cerlab.core.explanation import shown, shown_length
from cerlab.core.intervals import Ints, time_columns
from cerlab.core.time import Clock
from cerlab.esp.kernels import Mask
from cerlab.esp.limits import Term, TimeLimits
from cerlab.esp.predicates import Predicate
from cerlab.esp.timebase import OPEN
from cerlab.esp.track import MOMENTS, Track

MOST_LISTED = 5
_MOST_COLUMNS = 4


def described(track: Track, row: int) -> str:
    """A record's track, its times and its first few plain columns."""
    skipped = {*time_columns(track.frame.columns).values(), "duration"}
    plain = [column for column in track.frame if column.name not in skipped and not column.dtype.is_nested()]
    values = ", ".join(f"{column.name} = {column[row]}" for column in plain[:_MOST_COLUMNS])
    start, end = (int(track.times[moment][row]) for moment in ("start", "end"))
    when = stretch(track.timebase.clock or Clock(), start, end)
    return f"{track.name} {when} ({values})" if values else f"{track.name} {when}"


def stretch(clock: Clock, start: int, end: int) -> str:
    """The time of a record, from its ticks."""
    if end == start:
        return f"at {shown(clock, start)}"
    return f"from {shown(clock, start)} " + ("on" if end == OPEN else f"to {shown(clock, end)}")


def listed(heading: str, track: Track, rows: Ints) -> list[str]:
    """A sentence for each of the first few `rows`, and one that counts the rest."""
    lines = [f"{heading}: {described(track, int(row))}." for row in rows[:MOST_LISTED]]
    return lines + [f"And {len(rows) - MOST_LISTED:,} more of {track.name}."] * (len(rows) > MOST_LISTED)


def partners(track: Track, rows: Ints) -> list[str]:
    """The sentences that name some partners."""
    return listed("Partner", track, rows)


class Candidates:
    """The records of a `track`, which is input `number` of the `limits`, as partners for one `row` of the `first`.

    Attributes:
        timely: The rows that have the key and meet the time limits.
    """

    def __init__(
        self,
        first: Track,
        row: int,
        track: Track,
        has_key: Mask,
        limits: TimeLimits,
        number: int,
        test: Predicate | None,
    ) -> None:
        self.first, self.row, self.track, self._test = first, row, track, test
        self._is_eligible = bool(limits.eligible(0, first)[row])
        self._rows = np.flatnonzero(limits.eligible(number, track) & has_key)
        self._has_key = has_key
        self._misses = self._missed_by(limits, number)
        self.timely = self._rows[(self._misses <= 0) & self._is_eligible]

    def _missed_by(self, limits: TimeLimits, number: int) -> Ints:
        """For each candidate, the most ticks by which it is past a limit. It is at most 0 for one that meets all."""
        misses = np.zeros(len(self._rows), np.int64)
        for own, other in itertools.product(MOMENTS, repeat=2):
            later_by = self.track.times[other][self._rows] - self.first.times[own][self.row]
            terms = Term(other, number), Term(own, 0)
            for gap, slack in [(later_by, limits.slack[terms]), (-later_by, limits.slack[terms[::-1]])]:
                if limits.possible and slack < math.inf:
                    misses = np.maximum(misses, gap - int(slack))
        return misses

    def sentences(self, latest: bool = False) -> list[str]:
        """The partners, or only the `latest`; or else that there is none, and what came nearest."""
        passing = self._passing(self.timely)
        if len(passing):
            return partners(self.track, passing[-1:] if latest else passing)
        return [f"It has no partner in {self.track.name}.", *self._near_misses()]

    def _passing(self, rows: Ints) -> Ints:
        if self._test is None or not len(rows):
            return rows
        return rows[self._test([self.first, self.track], [np.full(len(rows), self.row), rows])]

    def _near_misses(self) -> list[str]:
        if not len(self.track):
            return [f"{self.track.name} has no records."]
        if not self._has_key.any():
            return [f"No record of {self.track.name} has its key."]
        if not self._is_eligible or not len(self._rows):
            return ["The limits on a record's own times rule it out, or all that could be its partners."]
        lines = listed("In time, but failing the predicate", self.track, self.timely)
        untimely = np.flatnonzero(self._misses > 0)
        if len(untimely):
            nearest = untimely[self._misses[untimely].argmin()]
            miss = int(self._misses[nearest])
            amount = shown_length(self.track.timebase.clock or Clock(), miss) if miss < OPEN // 4 else "an open end"
            record = described(self.track, int(self._rows[nearest]))
            lines.append(f"The nearest outside the time limits misses them by {amount}: {record}.")
        return lines
