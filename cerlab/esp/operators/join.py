"""What the operators that look for partners share: their options, and what a stream must wait for and hold."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import ClassVar, NamedTuple, TypedDict

import numpy as np
import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.intervals import time_columns
from cerlab.core.time import Clock
from cerlab.esp.buffers import Buffer, Records, Release
from cerlab.esp.candidates import Candidates
from cerlab.esp.kernels import Mask
from cerlab.esp.keys import By, key_codes
from cerlab.esp.limits import (
    Limit,
    Overlap,
    Term,
    TimeLimits,
    Within,
    for_pair,
    from_overlap,
    from_when,
    from_within,
    start_of,
)
from cerlab.esp.matching import MAX_ROWS, Matcher, row_limit
from cerlab.esp.operators.base import Operator
from cerlab.esp.predicates import Predicate, Where, to_predicate
from cerlab.esp.section import SCRIPT_KEYS, Section
from cerlab.esp.timebase import Timebase
from cerlab.esp.track import MOMENTS, Track


class Options(TypedDict, total=False):
    """What makes a record a partner; `and_` describes each."""

    within: Within
    overlap: Overlap
    when: str | None
    by: By
    where: Where | Mapping[int, Where]
    max_rows: int


class Binding(NamedTuple):
    """The time limits that bind one input to input 0, and the number that the input has in them."""

    limits: TimeLimits
    number: int


class Join(Operator):
    """Looks for partners of the records of input 0, in each other input on its own unless it `forms_groups`."""

    task_keys = ("MinTimeInterval", "MaxTimeInterval", "TimestampCondition", "Overlap", "By", "MaxRows", *SCRIPT_KEYS)
    fewest_tracks = 2
    forms_groups: ClassVar[bool] = False  # Whether it matches one record of every input at once.
    in_order: ClassVar[bool] = False  # Whether a partner may not start earlier.
    needs_lower_limit: ClassVar[bool] = True

    def __init__(
        self,
        inputs: int,
        *,
        within: Within = None,
        overlap: Overlap = False,
        when: str | None = None,
        by: By = None,
        where: Where | Mapping[int, Where] = None,
        max_rows: int = MAX_ROWS,
    ) -> None:
        super().__init__(inputs)
        if within is not None and when is not None:
            raise DataError("Give the time limits either as within= or as when=, not both.")
        overlaps = overlap is not False and overlap is not None
        if overlaps and (within is not None or when is not None):
            raise DataError("overlap= is a time limit of its own, so give no other beside it.")
        self.others = range(1, inputs)
        self.by = by
        self.max_rows = row_limit(max_rows)
        stated = from_overlap(overlap, inputs) if overlaps else self.stated_limits(within, when)
        self.limits = stated + self.own_limits()
        self._time_limits: dict[tuple[int, Timebase | None], TimeLimits] = {}
        self._check_limits()
        self.tests = self._tests(where)

    @classmethod
    def options_from(cls, section: Section, inputs: int) -> dict[str, object]:
        least, most = section.duration("MinTimeInterval"), section.duration("MaxTimeInterval")
        within: Within = None
        if least is not None or most is not None:
            most = most or timedelta()
            is_symmetric = least is None and most >= timedelta()
            within = most if is_symmetric else (-most if least is None else least, most)
        when = section.value("TimestampCondition")
        if when is not None:
            with section.blamed("TimestampCondition"):
                if within is not None:
                    raise DataError("give either TimestampCondition or MinTimeInterval and MaxTimeInterval, not both.")
                for limit in from_when(when, max(inputs, 2)):
                    Timebase(Clock(pl.Duration())).ticks(limit.slack)  # Refuses a number with no unit.
        return {
            "when": when,
            "overlap": section.flag_or_duration("Overlap"),
            "by": section.names("By"),
            "max_rows": section.whole_number("MaxRows"),
            "where": section.script(),
            "within": within,
        }

    def stated_limits(self, within: Within, when: str | None) -> list[Limit]:
        """The limits in the user's options."""
        return from_within(within, self.inputs) if when is None else from_when(when, self.inputs)

    def own_limits(self) -> list[Limit]:
        """The limits that the operator adds to those."""
        if not self.in_order:
            return []
        return [Limit(start_of(other - 1 if self.forms_groups else 0), start_of(other)) for other in self.others]

    def _check_limits(self) -> None:
        if not self.forms_groups and any(len(limit.inputs - {0}) > 1 for limit in self.limits):
            raise DataError("Only And and AndThen can relate two inputs other than input 0.")
        for other in self.others:
            limits, number = self.binding(other, None)
            if not limits.possible:
                raise DataError(f"The time limits contradict each other: input {other} can never match.")
            if not limits.has_upper_limit(number):
                raise DataError(f"Input {other} needs an upper time limit, such as 'start{other} <= end0'.")
            if self.needs_lower_limit and not limits.has_lower_limit(number):
                raise DataError(f"Input {other} needs a lower time limit, such as 'end{other} >= start0'.")

    def _tests(self, where: Where | Mapping[int, Where]) -> dict[int, Predicate | None]:
        """The predicate for each other input."""
        if not isinstance(where, Mapping):
            return dict.fromkeys(self.others, to_predicate(where))
        if self.forms_groups or not set(where) <= set(self.others):
            raise DataError(
                f"A mapping as where= needs numbers of inputs from 1 to {self.inputs - 1}, and is not for groups."
            )
        return {other: to_predicate(where.get(other)) for other in self.others}

    def binding(self, other: int, timebase: Timebase | None) -> Binding:
        """The limits on input `other`, in ticks of the timebase or, with none, as they were written."""
        key = (0 if self.forms_groups else other, timebase)  # The inputs of a group share their limits.
        if key not in self._time_limits:
            limits, inputs = (self.limits, self.inputs) if self.forms_groups else (for_pair(self.limits, other), 2)
            if timebase is None:
                self._time_limits[key] = TimeLimits.as_written(limits, inputs)
            else:
                self._time_limits[key] = TimeLimits.on(timebase, limits, inputs)
        return Binding(self._time_limits[key], other if self.forms_groups else 1)

    def matchers(self, tracks: Sequence[Track]) -> Iterator[Matcher]:
        """For each other input in turn, the search for partners of input 0 in it."""
        first, keys = tracks[0], key_codes(tracks, self.by)
        for other in self.others:
            limits = self.binding(other, first.timebase).limits
            yield Matcher([first, tracks[other]], [keys[0], keys[other]], limits, self.tests[other], self.max_rows)

    def reasons(self, tracks: Sequence[Track], row: int) -> list[str]:
        return [line for other in self.others for line in self.candidates(tracks, row, other).sentences()]

    def candidates(self, tracks: Sequence[Track], row: int, other: int) -> Candidates:
        """How the records of input `other` stand to one `row` of input 0. A group's predicate is not tried."""
        first, keys = tracks[0], key_codes(tracks, self.by)
        limits, number = self.binding(other, first.timebase)
        has_key = (keys[other] == keys[0][row]) & (keys[other] >= 0)
        test = None if self.forms_groups else self.tests[other]
        return Candidates(first, row, tracks[other], has_key, limits, number, test)

    def release(self, buffers: Sequence[Buffer], remembered: Records) -> Release:
        first, *others = buffers
        due = first.passed
        for other in self.others:
            due &= self._is_complete(first.track, other, buffers[other].watermark)
        output = self.apply([first.track.only(due), *(buffer.track for buffer in others)])
        waiting = first.track.times["start"][~due]
        horizon = min(first.watermark, int(waiting[0])) if len(waiting) else first.watermark
        held = [first.records.only(~due)]
        for other in self.others:
            held.append(buffers[other].records.only(self.still_needed(other, buffers[other].track, horizon)))
        return Release(output.frame, first.records.ranks[due][output.origins], horizon, held)

    def _is_complete(self, first: Track, other: int, watermark: float) -> Mask:
        """Which records of input 0 can have no further partner in input `other`, whose watermark that is."""
        limits, number = self.binding(other, first.timebase)
        complete = np.full(len(first), not limits.possible)
        for moment in MOMENTS:
            slack = limits.slack[start_of(number), Term(moment, 0)]
            if limits.possible and slack < math.inf:
                complete |= first.times[moment] < watermark - slack
        return complete

    def still_needed(self, other: int, track: Track, horizon: float) -> Mask:
        """Which records of input `other` can be the partner of a record that starts at the horizon or later."""
        limits, number = self.binding(other, track.timebase)
        needed = np.full(len(track), limits.possible and horizon < math.inf)
        for moment in MOMENTS:
            slack = limits.slack[start_of(0), Term(moment, number)]
            if slack < math.inf:
                needed &= track.times[moment] >= horizon - slack
        return needed


def grouped(members: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Aligned frames as one frame of groups, which have the times of the first."""
    columns = time_columns(members[0].columns)
    columns.setdefault("end", columns["start"])
    times = members[0].select(**columns)
    return times.with_columns(member.to_struct(f"record{number}") for number, member in enumerate(members))
