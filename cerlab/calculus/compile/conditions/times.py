"""Conditions on how a rule's times lie to each other. They work on `Instant` columns, and so are exact."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from cerlab.calculus.columns.cells import Cells, is_integer
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.compile.conditions.comparisons import Arithmetic, Now
from cerlab.calculus.compile.goal import Goal, Solving, Words, lacking
from cerlab.calculus.compile.ranges import Gap, counts, in_the_future, moved, negated
from cerlab.calculus.language.terms import Term, Var

_MICROSECONDS = 10**6  # In a unit of time. A timestamp as a number is no more exact than this.
_RELATIONS = {"<": "less than", "=<": "at most", "=:=": "exactly"}
_OPPOSITES = {"<": "more than", "=<": "at least", "=:=": "exactly"}


def instants(*times: Var) -> list[Var]:
    """Those of the times that some goal has to bind. Every row has the rule's own."""
    return [time for time in times if time is not TIME]


@dataclass(eq=False)
class Apart(Arithmetic):
    """`later - earlier < Length`, or with =< or =:=. The length is its one argument."""

    _: KW_ONLY
    later: Var
    earlier: Var

    is_test = True

    @property
    def written(self) -> tuple[Term, ...]:
        return *self.args, *instants(self.later, self.earlier)

    def needs(self, bound: set[Var], awaited: set[Var]) -> list[Var]:
        return lacking(self.written, bound)

    @property
    def gaps(self) -> list[Gap]:
        (length,) = self.args
        gap = Gap(self.later, self.earlier, length, self.name == "<", self.place)
        if self.name != "=:=":
            return [gap]
        return [gap, Gap(self.earlier, self.later, negated(length), False, self.place)]

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        for gap in self.gaps:
            if rows.size:
                rows = rows.where(rows[gap.later] <= moved(rows[gap.earlier], gap.longest(rows, solver.timing)))
        return rows

    def worded(self, words: Words, passed: bool) -> str:
        (length,) = self.args
        was, number = "was" if passed else "was not", words.number(length)
        later, earlier = words.moment(self.later), words.moment(self.earlier)
        if number == 0:
            relation = {"<": "before", "=<": "at or before", "=:=": "the same time as"}[self.name]
            return f"{later} {was} {relation} {earlier}"
        if number < 0:
            return f"{later} {was} {_OPPOSITES[self.name]} {words.length(-number)} before {earlier}"
        return f"{later} {was} {_RELATIONS[self.name]} {words.length(number)} after {earlier}"


class Shifted(Apart):
    """`T0 is T - Length`, where no event gives T0: it binds `later`, whether or not that is the later time."""

    is_test = False

    def needs(self, bound: set[Var], awaited: set[Var]) -> list[Var]:
        return lacking([*self.args, *instants(self.earlier)], bound)

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        step = solver.timing.step
        ticks = np.floor(counts(rows, self.args[0], solver.timing, self.place)).astype(np.int64) // step
        return rows.match([self.later], [moved(rows[self.earlier], ticks * step)])

    def worded(self, words: Words, passed: bool) -> str:
        return ""


class Delay(Shifted):
    """`T is T0 + Length`, which gives a delayed rule its own time. One between ticks moves on to the next."""

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        times = self.due(rows, solver)
        is_covered = solver.covers(times)
        return rows.where(is_covered).match([TIME], [times[is_covered]])

    def due(self, rows: Rows, solver: Solving) -> Cells:
        """The time of each row, also where the run does not cover that."""
        step = solver.timing.step
        lengths = np.ceil(counts(rows, self.args[0], solver.timing, self.place)).astype(np.int64)
        if (lengths < 0).any():
            raise in_the_future("With a negative delay, the event", self.place)
        return moved(rows[self.earlier], -(-lengths // step) * step)

    def worded(self, words: Words, passed: bool) -> str:
        length = words.length(words.number(self.args[0]))
        return f"{length} {'passed' if passed else 'had not passed'} after {words.moment(self.earlier)}"


class AsNumber(Now):
    """An earlier time as a number, for a rule that computes with it. Its one argument is the `Instant`."""

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        assert self.result is not None
        return rows.match([self.result], [solver.timing.numbers(rows.cells(self.args[0]), rows.symbols)])


class AsTime(Goal):
    """A number from the data or from arithmetic, as the time at which a condition is read."""

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        assert self.result is not None
        timing = solver.timing
        times = np.floor(counts(rows, self.args[0], timing, self.place)).astype(np.int64)
        if not timing.is_continuous and not is_integer(times).all():
            raise self.place.error("An integer this large cannot be made a time. Give the times as timestamps.")
        grain = timing.per_unit // _MICROSECONDS if timing.is_continuous else timing.step
        nearest = times + grain // 2 if timing.is_continuous else times
        return rows.match([self.result], [nearest // grain * grain])

    def worded(self, words: Words, passed: bool) -> str:
        return "" if passed else "the time did not match"
