"""Conditions on the calendar of the data's zone: hour, weekday and the event daily."""

import re
from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from datetime import time

import numpy as np

from cerlab.calculus.columns import calendar
from cerlab.calculus.columns.cells import to_floats
from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.conditions.timed import Trigger, reads_event
from cerlab.calculus.compile.goal import Goal, Solving, Words, reads
from cerlab.calculus.compile.plans import Space, Tables
from cerlab.calculus.language.terms import Place, Term, Var, show
from cerlab.core.time import Clock

EVERY_HOUR = "everyHour"
_FIELDS = {"hour": (calendar.hours, range(24)), "weekday": (calendar.weekdays, range(1, 8))}
_LATEST_SECONDS = 9e9  # The engine's times end at about this many seconds from 1970.


class OnCalendar(Goal):
    """A goal that needs timestamps."""

    def zone(self, clock: Clock) -> str | None:
        """The zone of the clock, if it has a calendar at all."""
        if clock.kind != "timestamp":
            raise self.place.error(
                f"{self.name} needs a calendar, but the data has {clock}. "
                "Give timestamps or dates; pl.from_epoch makes them from seconds since 1970."
            )
        return clock.zone


class Field(OnCalendar):
    """`hour(T, H)` or `weekday(T, D)`."""

    @property
    def supplies(self) -> list[Var]:
        return [self.result] if isinstance(self.result, Var) else []

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        assert self.result is not None
        zone, seconds = self.zone(solver.timing.clock), to_floats(rows.cells(self.args[0]))
        if not (abs(seconds) < _LATEST_SECONDS).all():
            raise self.place.error(f"{show(self.args[0])} is no time here. Write {self.name}(T, X), with a rule's T.")
        read, _ = _FIELDS[self.name]
        return rows.match([self.result], [read(np.rint(seconds * 1e6).astype(np.int64) * 1000, zone)])

    def worded(self, words: Words, passed: bool) -> str:
        assert self.result is not None
        return f"the {self.name} {'was' if passed else 'was not'} {words.text(self.result)}"


@dataclass(eq=False)
class Daily(Trigger, OnCalendar):
    """`happensAt(daily('10:00'), T)`. Without a time `of_day`, it happens whenever the hour changes."""

    _: KW_ONLY
    of_day: time | None

    verb = "happen"
    is_built_in = True

    @property
    def space(self) -> Space:
        return "event"

    @property
    def table_key(self) -> Hashable:
        return super().table_key, repr(self.args)

    def table(self, run: Tables) -> Table:
        zone, first = self.zone(run.timing.clock), run.start if self.is_past else run.floor
        if self.of_day is None:
            times = calendar.each_hour(first, run.end, zone)
        else:
            times = calendar.each_day(self.of_day, first, run.end, zone)
        times = times[times > first]
        return Table([np.full(len(times), run.symbols.cell(self.args[0])), times]).by_time()


@reads("hour", "weekday", arity=2)
def _field(name: str, args: tuple[Term, ...], place: Place) -> Goal:
    moment, value = args
    _, values = _FIELDS[name]
    if not isinstance(value, Var) and not (isinstance(value, int) and value in values):
        first = " for Monday" if name == "weekday" else ""
        raise place.error(f"{name} is a whole number from {values[0]}{first} to {values[-1]}, not {show(value)}.")
    return Field(name, (moment,), value, place=place)


@reads_event("daily")
def _daily(when: Term, moment: Term, place: Place) -> Goal | None:
    """With a variable or another name in it, daily is the user's own event."""
    if when == EVERY_HOUR:
        return Daily("daily", (when,), time=moment, of_day=None, place=place)
    if isinstance(when, Var) or not show(when)[:1].isdigit():
        return None
    return Daily("daily", (when,), time=moment, of_day=time_of_day(show(when), place), place=place)


def time_of_day(text: str, place: Place) -> time:
    """The time that `daily` is given."""
    spelt = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?", text)
    if not spelt:
        raise place.error(f"{text} is no time of day. Write one from '00:00' to '23:59', as in daily('10:00').")
    hour, minute, second = map(int, spelt.groups("0"))
    return time(hour, minute, second)
