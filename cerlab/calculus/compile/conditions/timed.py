"""Conditions at the time of a rule, or at an earlier one: happensAt and holdsAt."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Literal, Self, TypeAlias

import numpy as np

from cerlab.calculus.columns import searches
from cerlab.calculus.columns.algebra import in_order
from cerlab.calculus.columns.cells import Cells, Mask
from cerlab.calculus.columns.joins import holding
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.goal import Goal, Solving, Words, lacking, reads
from cerlab.calculus.compile.plans import Lookup, Space, Tables
from cerlab.calculus.compile.ranges import Gap, Range, in_the_future
from cerlab.calculus.language.program import fluent_pattern, is_pair
from cerlab.calculus.language.terms import Place, Term, Var, arguments, resolve, show, signature


@dataclass(eq=False)
class Timed(Lookup):
    """A lookup at one time-point, which the rule calls `time`. One that is searched for lies `within` a range."""

    _: KW_ONLY
    time: Term
    within: Range | None = None

    @property
    def written(self) -> tuple[Term, ...]:
        return (*self.args, self.at) if self.is_past else self.args

    def needs(self, bound: set[Var], awaited: set[Var]) -> list[Var]:
        return lacking([self.at], bound) if self.is_past else []

    def _read(self, run: Tables, width: int) -> Table:
        if not self.sources:
            return Table.empty(width)
        return run.recalled(self.sources) if self.is_past else run.merged(self.sources)

    def _when(self, words: Words, passed: bool) -> str:
        return words.when(self.at, None if passed else self.within)

    def _instants(self, rows: Rows) -> Cells:
        """The times at which it is read, where other goals have given them."""
        if self.is_past and TIME in rows and (rows[self.at] > rows[TIME]).any():
            raise in_the_future(f"For some record {self.time}", self.place)
        return rows[self.at]

    def resolved(self, bindings: Mapping[Var, Term]) -> Self:
        return replace(super().resolved(bindings), time=resolve(self.time, bindings))


@dataclass(eq=False)
class Trigger(Timed):
    """A lookup of events, which can give a rule its times.

    With `only_latest`, the last event in its range is enough.
    """

    _: KW_ONLY
    only_latest: bool = False

    verb: ClassVar[str]

    def needs(self, bound: set[Var], awaited: set[Var]) -> list[Var]:
        return []

    @property
    def gaps(self) -> list[Gap]:
        return self.within.gaps if self.within else []

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        table, patterns = rows.opened(*solver.source(self))
        if not table.size:
            return rows.none()
        keys = rows.known_columns(patterns)
        if self.at not in rows:
            return self._searched(rows, solver, table, patterns, keys)
        self._instants(rows)
        if keys[:1] == [0] and isinstance(patterns[0], Var):
            keys = [0]  # The table's own order, by first argument and time, leaves few rows to test.
        return rows.join_on(table, (*patterns, self.at), [*keys, len(patterns)])

    def _searched(self, rows: Rows, solver: Solving, table: Table, patterns: Sequence[Term], keys: list[int]) -> Rows:
        table = table.sorted_by([*keys, len(patterns)])
        probes = [rows.cells(patterns[key]) for key in keys]
        low, high = (self.within or Range()).rows_in(table, probes, rows, solver.timing)
        free = [pattern for column, pattern in enumerate(patterns) if column not in keys]
        if self.only_latest and len(set(free)) == len(free):
            owners = np.flatnonzero(low < high)
            found = high[owners] - 1
        else:
            owners, found = solver.pairs(low, high)
        return rows.joined(owners, table, found, (*patterns, self.at), keys)

    def worded(self, words: Words, passed: bool) -> str:
        subject = words.subject(self.name, self.args, self.space)
        return f"{subject} did {'' if passed else 'not '}{self.verb} {self._when(words, passed)}"


class Happens(Trigger):
    """`happensAt(Event, T)`."""

    verb = "happen"

    @property
    def space(self) -> Space:
        return "event"

    def table(self, run: Tables) -> Table:
        return self._read(run, len(self.args) + 1)


class OnFluent(Timed):
    """A lookup in a fluent's intervals. `edge` is the one of an interval that explains why it succeeds."""

    edge: ClassVar[Literal["start", "end"]] = "start"

    @property
    def space(self) -> Space:
        return "fluent"

    def table(self, run: Tables) -> Table:
        return self._read(run, len(self.args) + 2)

    def fitting(self, intervals: Table, time: int) -> Mask:
        """Whether it succeeds at a time by each of these intervals."""
        return (intervals.start < time) & (time <= intervals.end)


class Change(Trigger, OnFluent):
    """The beginning or the end of an interval, as an event."""

    def _times(self, intervals: Table) -> Cells:
        return intervals.start if self.edge == "start" else intervals.end

    def table(self, run: Tables) -> Table:
        intervals = super().table(run)
        times = self._times(intervals)
        counts = (times >= run.start) & (times <= run.end) if self.is_past else run.covers(times)
        return Table([*intervals.pair, times]).where(counts).by_time()

    def fitting(self, intervals: Table, time: int) -> Mask:
        return np.equal(self._times(intervals), time)


class Starts(Change):
    """`happensAt(start(F=V), T)`."""

    verb = edge = "start"


class Ends(Change):
    """`happensAt(end(F=V), T)`."""

    verb = edge = "end"


class HoldsAt(OnFluent):
    """`holdsAt(F=V, T)`."""

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        instants = self._instants(rows)
        table, patterns = rows.opened(*solver.source(self))
        if not table.size:
            return rows.none()
        keys = rows.known_columns(patterns)
        probes = [rows.cells(patterns[key]) for key in keys]
        if len(keys) == len(patterns):
            table = in_order(table)
            low, high = table.seek(probes, rows.size)
            found = searches.first_at_least(table.end, low, high, instants)
            return rows.where((found < high) & (table.start.take(found, mode="clip") < instants))
        owners, table, found = holding(table, keys, probes, instants)
        return rows.joined(owners, table, found, patterns, keys)

    def worded(self, words: Words, passed: bool) -> str:
        told = f"{words.subject(self.name, self.args, 'fluent')} {'held' if passed else 'did not hold'}"
        return f"{told} {self._when(words, passed)}" if self.is_past else told


EventReader: TypeAlias = Callable[[Term, Term, Place], Goal | None]
_EVENT_READERS: dict[str, EventReader] = {}


def reads_event(name: str) -> Callable[[EventReader], EventReader]:
    """Registers the function that makes a goal from the argument, time and place of an event that is built in.

    If it gives None, the event is one of the user's that has the same name.
    """
    return lambda reader: _EVENT_READERS.setdefault(name, reader)


@reads("happensAt", arity=2, form="happensAt(Event, T)")
def _happens_at(_: str, args: tuple[Term, ...], place: Place) -> Goal:
    event, time = args
    name, arity = signature(event)
    if name in ("start", "end") and arity == 1:
        (changed,) = arguments(event)
        if is_pair(changed):
            change = Starts if name == "start" else Ends
            return change(*fluent_pattern(changed, place), time=time, place=place)
        if arguments(changed):
            raise place.error(f"A fluent needs a value. Write {name}({show(changed, quoted=True)}=true).")
    if name in _EVENT_READERS and arity == 1 and (built_in := _EVENT_READERS[name](arguments(event)[0], time, place)):
        return built_in
    if is_pair(event) or not name:
        raise place.error("happensAt needs an event, as in moving(V, S), start(f(X)=true) or end(f(X)=true).")
    return Happens(name, arguments(event), time=time, place=place)


@reads("holdsAt", arity=2, form="holdsAt(F=V, T)")
def _holds_at(_: str, args: tuple[Term, ...], place: Place) -> Goal:
    pair, time = args
    return HoldsAt(*fluent_pattern(pair, place), time=time, place=place)
