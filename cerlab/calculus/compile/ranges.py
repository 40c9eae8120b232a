"""The stretch of time in which a condition is read, from the comparisons of a rule's times."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cerlab.calculus.columns import searches
from cerlab.calculus.columns.algebra import OPEN, PAST
from cerlab.calculus.columns.arithmetic import number
from cerlab.calculus.columns.cells import Cells, filled, from_floats
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.language.terms import Compound, NoValueError, Place, RuleError, Term, Var, variables
from cerlab.core.compiled import kernel, row_kernel

LONGEST = 2.0**62  # Lengths are cut to this, so that they fit 64 bits. In nanoseconds it is 146 years.
_MOST_PATHS = 200  # Chains of comparisons that are followed. Longer ones are still tested, but narrow no search.


class Instant(Var):
    """The column that holds, in the engine's exact counts, a time other than the rule's own, which is `TIME`."""


class Gap(NamedTuple):
    """That `later` - `earlier` is at most the number `most` or, if `strict`, less than it."""

    later: Var
    earlier: Var
    most: Term
    strict: bool
    place: Place

    def longest(self, rows: Rows, timing: Timing) -> Cells:
        """The greatest difference that it allows, in the engine's counts: a column, or one cell for all rows."""
        lengths = counts(rows, self.most, timing, self.place)
        return np.ceil(lengths).astype(np.int64) - 1 if self.strict else np.floor(lengths).astype(np.int64)


class Bound(NamedTuple):
    """A limit to a time: a time that is known, and the gaps that lead from that to it."""

    origin: Var
    gaps: tuple[Gap, ...]

    def longest(self, rows: Rows, timing: Timing) -> Cells:
        """How far the limit lies from the origin, on its own side of that."""
        return reduce(_added, (gap.longest(rows, timing) for gap in self.gaps))


def _added(lengths: Cells, others: Cells) -> Cells:
    return moved(lengths, others) if len(lengths) >= len(others) else moved(others, lengths)


@dataclass(frozen=True)
class Range:
    """The limits to a time. With `is_complete`, no comparison that is tested later can bring its end forward."""

    lower: tuple[Bound, ...] = ()
    upper: tuple[Bound, ...] = ()
    is_complete: bool = False

    @property
    def gaps(self) -> list[Gap]:
        return [gap for bound in (*self.lower, *self.upper) for gap in bound.gaps]

    @property
    def inputs(self) -> list[Var]:
        """The variables from which its limits are worked out."""
        return variables(*(bound.origin for bound in (*self.lower, *self.upper)), *(gap.most for gap in self.gaps))

    def limits(self, rows: Rows, timing: Timing) -> tuple[Cells, Cells]:
        """For each row, the first time in the range and the last. That is never after the rule's own time."""
        firsts = [moved(rows[bound.origin], -bound.longest(rows, timing)) for bound in self.lower]
        lasts, is_past = [], False
        for bound in self.upper:
            longest = bound.longest(rows, timing)
            lasts.append(moved(rows[bound.origin], longest) if longest.any() else rows[bound.origin])
            is_past |= bound.origin is TIME and bool(longest.max() <= 0)
        if TIME in rows and not is_past:
            if lasts and self.is_complete and (reduce(np.minimum, lasts) - timing.step >= rows[TIME]).any():
                raise in_the_future("This bound", self.upper[0].gaps[0].place)
            lasts.append(rows[TIME])
        first = reduce(np.maximum, firsts) if firsts else filled(rows.size, PAST)
        return first, reduce(np.minimum, lasts) if lasts else filled(rows.size, OPEN)

    def rows_in(self, events: Table, probes: Sequence[Cells], rows: Rows, timing: Timing) -> tuple[Cells, Cells]:
        """For each row, the first of the events in the range, and the first after those.

        The events are sorted by the columns that must equal the `probes`, and then by time.
        """
        low, high = events.seek(probes, rows.size)
        searches.narrow_between(events.time, low, high, *self.limits(rows, timing))
        return low, high


def counts(rows: Rows, length: Term, timing: Timing, place: Place) -> NDArray[np.float64]:
    """A number in a rule as a length of time in the engine's counts, which for integer times may have a fraction."""
    cells = rows.number(length)
    lengths, are_numbers = _counts(cells, timing.per_unit, timing.is_continuous)
    if not are_numbers and not np.isnan(numbers := rows.symbols.floats(cells)).any():  # Some are large integers.
        lengths, are_numbers = _counts(from_floats(numbers), timing.per_unit, timing.is_continuous)
    if not are_numbers:
        raise place.error(
            "This length of time is no number for some record: it is text, or a division by zero.", NoValueError
        )
    return lengths


@kernel
def _counts(cells: Cells, per_unit: int, is_continuous: bool) -> tuple[NDArray[np.float64], bool]:
    lengths, are_numbers = np.empty(len(cells)), True
    for i in range(len(cells)):
        length = number(cells[i]) * per_unit
        are_numbers &= not np.isnan(length)
        lengths[i] = min(max(np.rint(length) if is_continuous else length, -LONGEST), LONGEST)
    return lengths, are_numbers


@kernel
def moved(times: Cells, lengths: Cells) -> Cells:
    """The times plus a column of lengths, or plus one length, without overflow."""
    found = np.empty(len(times), np.int64)
    if len(lengths) == 1:
        for i in range(len(times)):
            found[i] = _moved(times[i], lengths[0])
    else:
        for i in range(len(times)):
            found[i] = _moved(times[i], lengths[i])
    return found


@row_kernel
def _moved(time: int, length: int) -> int:
    return min(max(time, PAST - min(length, 0)), OPEN - max(length, 0)) + length


def bounds(time: Var, gaps: Sequence[Gap], known: Collection[Var], *, upper: bool) -> tuple[Bound, ...]:
    """The limits on one side of a time, also by way of times that are not `known`: T0 < T1 < T gives T0 < T."""

    def onward(near: Var) -> Iterator[tuple[Var, Gap]]:
        for gap in gaps:
            if near is (gap.later if upper else gap.earlier):
                yield (gap.earlier if upper else gap.later), gap

    paths = [Bound(neighbor, (gap,)) for neighbor, gap in onward(time)]
    for path in paths:  # It grows on the way, shortest first.
        if path.origin not in known and len(paths) < _MOST_PATHS:
            passed = {end for gap in path.gaps for end in (gap.later, gap.earlier)}
            paths += [
                Bound(further, (*path.gaps, gap)) for further, gap in onward(path.origin) if further not in passed
            ]
    return tuple(path for path in paths if path.origin in known)


def negated(length: Term) -> Term:
    if isinstance(length, int | float):
        return -length
    if isinstance(length, Compound) and (length.name, len(length.args)) == ("-", 1):
        return length.args[0]
    return Compound("-", [length])


def in_the_future(what: str, place: Place) -> RuleError:
    return place.error(
        f"{what} may lie after the time of the rule, and no rule can look into the future. "
        "Bound an earlier time T0 by T0 =< T. To wait for what follows an event, date the rule later than the "
        "event: happensAt(e(X), T0), T is T0 + 30."
    )
