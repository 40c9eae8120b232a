"""Conditions on signals, which are events `name(Entity, Value)`, and on the form in which an input is given."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from cerlab.calculus.columns import calendar, readings
from cerlab.calculus.columns.algebra import OPEN, PAST
from cerlab.calculus.columns.cells import Cells, from_floats, to_floats
from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.columns.timing import Timing
from cerlab.calculus.compile.conditions.calendar import OnCalendar
from cerlab.calculus.compile.conditions.timed import Timed, Trigger, reads_event
from cerlab.calculus.compile.conditions.times import instants
from cerlab.calculus.compile.goal import Goal, Solving, Words, lacking, reads
from cerlab.calculus.compile.plans import Lookup, Space, Tables
from cerlab.calculus.compile.ranges import counts, moved
from cerlab.calculus.language.program import is_pair
from cerlab.calculus.language.terms import Compound, Place, Term, Var, arguments, resolve, show, signature, variables
from cerlab.core.time import PATIENCE

INPUT_FORMS = ("signal", "event", "fluent")
FIRST_PATIENCE = 25 * calendar.HOUR  # A first reading shows no rhythm, so it may be a daily one, on the longest day.
MOST_DAYS = 400  # That usualAt looks at.
SECONDS_A_DAY = 86_400


class OnSignal(Lookup):
    """A lookup of readings, of which a monitor keeps the latest beyond its window."""

    @property
    def space(self) -> Space:
        return "event"

    @property
    def recalls(self) -> bool:
        return True

    def table(self, run: Tables) -> Table:
        return run.readings(self.sources)


class Latest(OnSignal, Timed):
    """`latest(flow(E, X), T)`: the last reading up to T, however old."""

    def needs(self, bound: set[Var], awaited: set[Var]) -> list[Var]:
        return lacking([self.args[0], *instants(self.at)], bound)

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        table, (entity, value) = solver.source(self)
        found, is_there = readings.latest(table, rows.cells(entity), self._instants(rows))
        return rows.where(is_there).match([value], [table[1][found[is_there]]])

    def worded(self, words: Words, passed: bool) -> str:
        subject = words.subject(self.name, self.args)
        return f"the latest reading was {subject}" if passed else f"the latest reading was not {subject}"


class Silent(OnSignal, Trigger):
    """`happensAt(silent(flow(E)), T)`: the next reading is overdue by the signal's own rhythm."""

    verb = "fall silent"

    def _times(self, table: Table, timing: Timing, since: int) -> Cells:
        return _silences(table, timing, since)

    def table(self, run: Tables) -> Table:
        table = super().table(run)
        ends = self._times(table, run.timing, PAST if self.is_past else run.floor)
        return Table([*table.subject, ends], table.order).where(ends <= run.end if self.is_past else run.covers(ends))


class Due(Silent):
    """`happensAt(readingDue(flow(E)), T)`: one usual step has passed with no reading, or a first reading has."""

    verb = "miss a reading"

    def _times(self, table: Table, timing: Timing, since: int) -> Cells:
        return readings.deadlines(table, 1.0, timing.step, timing.step, since)


@dataclass(eq=False)
class Usual(OnSignal, Timed, OnCalendar):
    """`usualAt(flow(E, X), Length, T)`: the median of what it read at this time of day, on the days within Length.

    A reading holds until the signal falls silent or, with `usualAt(flow(E, X), Length, Limit, T)`, for up to Limit.
    """

    _: KW_ONLY
    length: Term
    limit: tuple[Term, ...] = ()  # None or one.

    @property
    def written(self) -> tuple[Term, ...]:
        return *super().written, self.length, *self.limit

    def needs(self, bound: set[Var], awaited: set[Var]) -> list[Var]:
        return lacking([self.args[0], self.length, *self.limit, *instants(self.at)], bound)

    def resolved(self, bindings: Mapping[Var, Term]) -> Self:
        limit = tuple(resolve(term, bindings) for term in self.limit)
        return replace(super().resolved(bindings), length=resolve(self.length, bindings), limit=limit)

    @staticmethod
    def reach(length: float) -> float:
        """The seconds that it reads back, which allow for any change of the clocks."""
        return min(length, MOST_DAYS * SECONDS_A_DAY) + SECONDS_A_DAY

    def _ends(self, table: Table, found: Cells, rows: Rows, timing: Timing) -> Cells:
        """When each of the readings that were `found` stops holding, unless the next comes first."""
        if self.limit:
            return moved(table.time[found], counts(rows, self.limit[0], timing, self.place).astype(np.int64))
        return table.derived("silences", lambda: _silences(table, timing, PAST))[found]

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        table, (entity, value) = solver.source(self)
        zone, days = self.zone(solver.timing.clock), to_floats(rows.cells(self.length)) // SECONDS_A_DAY
        if not (days <= MOST_DAYS).all():
            raise self.place.error(f"usual looks back over a duration of at most {MOST_DAYS} days.")
        if not table.size:
            return rows.none()
        numbers = table.derived("numbers", lambda: rows.symbols.floats(table[1]))
        earlier = np.full((rows.size, max(int(days.max()), 0)), np.nan)
        for day in range(earlier.shape[1]):
            times = calendar.days_before(self._instants(rows), day + 1, zone)
            found, is_there = readings.latest(table, rows.cells(entity), times)
            holds = is_there & (times < self._ends(table, found, rows, solver.timing))
            earlier[:, day] = np.where(holds & (day < days), numbers[found], np.nan)
        sizes = (~np.isnan(earlier)).sum(axis=1)
        known = np.flatnonzero(sizes)
        earlier.sort(axis=1)  # NaN goes last.
        medians = (earlier[known, (sizes[known] - 1) // 2] + earlier[known, sizes[known] // 2]) / 2
        return rows.take(known).match([value], [from_floats(medians)])

    def worded(self, words: Words, passed: bool) -> str:
        subject = words.subject(self.name, self.args)
        return f"the usual reading was {subject}" if passed else f"the days before had no usual {subject}"


class GivenAs(Goal):
    """`givenAs(Name, Form)`: whether the input's frame is a signal, a fluent by intervals, or any other event."""

    is_test = True

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        name, form = self.args
        return rows if solver.form_of(show(name)) == form else rows.none()

    def worded(self, words: Words, passed: bool) -> str:
        name, form = map(show, self.args)
        return "" if passed else f"{name} is no {form}"


def _silences(table: Table, timing: Timing, since: int) -> Cells:
    first_patience = OPEN if timing.clock.is_numeric else FIRST_PATIENCE
    return readings.deadlines(table, PATIENCE, first_patience, timing.step, since)


def _reading(term: Term, form: str, place: Place) -> tuple[str, tuple[Term, ...]]:
    name, arity = signature(term)
    if arity != 2 or is_pair(term):
        raise place.error(f"A signal has an entity and a value. Write {form}.")
    return name, arguments(term)


@reads("latest", arity=2)
def _latest(_: str, args: tuple[Term, ...], place: Place) -> Goal:
    reading, time = args
    return Latest(*_reading(reading, "latest(flow(E, X), T)", place), time=time, place=place)


@reads("usualAt", arity=4)
@reads("usualAt", arity=3)
def _usual(_: str, args: tuple[Term, ...], place: Place) -> Goal:
    reading, length, *limit, time = args
    return Usual(
        *_reading(reading, "usualAt(flow(E, X), 7d, T)", place), length=length, limit=(*limit,), time=time, place=place
    )


def _about_signal(kind: type[Silent], signal: Term, time: Term, place: Place) -> Goal | None:
    """With anything but name(Entity) in it, the event is the user's own."""
    if not isinstance(signal, Compound) or len(signal.args) != 1:
        return None
    return kind(signal.name, (*signal.args, Var()), time=time, place=place)


reads_event("silent")(partial(_about_signal, Silent))
reads_event("readingDue")(partial(_about_signal, Due))


@reads("givenAs", arity=2)
def _given_as(name: str, args: tuple[Term, ...], place: Place) -> Goal:
    if variables(*args) or args[1] not in INPUT_FORMS:
        raise place.error("Write givenAs(Name, Form), where Form is signal, event or fluent.")
    return GivenAs(name, args, place=place)
