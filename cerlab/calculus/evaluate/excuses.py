"""Cases for which a rule has no value, and which a monitor passes over because no new record is to blame."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from cerlab.calculus.columns.cells import Cells
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.compile.goal import Goal
from cerlab.calculus.language.terms import NoValueError, show
from cerlab.core.feeds import Unreadable, as_text


class Excuses:
    """In a case that has been `reported`, the condition just fails. `new` has further ones, with reasons."""

    def __init__(self, reported: Sequence[Unreadable] = ()) -> None:
        self._reported = reported
        self._accepts_new = False
        self.new: dict[str, str] = {}

    @cached_property
    def _known(self) -> set[str]:
        return {case.text for case in self._reported}

    @contextmanager
    def accepting(self) -> Iterator[None]:
        """Meanwhile every case is excused, and joins the `new` ones."""
        self._accepts_new = True
        try:
            yield
        finally:
            self._accepts_new = False

    def others(self, goal: Goal, rows: Rows, solve: Callable[[Rows], object], time_of: Callable[[int], object]) -> Rows:
        """The rows for which a `goal` has a value. It raises unless all the rest are excused."""

        def solvable(places: Cells) -> list[Cells]:
            part = rows.take(places)
            try:
                solve(part)
            except NoValueError as error:
                if len(places) > 1:
                    return [found for half in np.array_split(places, 2) for found in solvable(half)]
                self._excuse(_case(goal, part, time_of), error)
                return [places[:0]]
            return [places]

        return rows.take(np.concatenate(solvable(np.arange(rows.size))))

    def _excuse(self, case: str, error: NoValueError) -> None:
        if case not in self._known and case not in self.new:
            if not self._accepts_new:
                raise error
            self.new[case] = f"No new record is to blame, so the condition counts as false. {error}"


def _case(goal: Goal, row: Rows, time_of: Callable[[int], object]) -> str:
    time = {"time": time_of(int(row[TIME][0]))} if TIME in row else {}
    bound = [var for var in goal.variables if var is not TIME and row.is_cells(var)]
    values = {var.name: show(row.symbols.term(int(row[var][0]))) for var in bound}
    return as_text({"rule": str(goal.place), **time, **values})
