"""Columns of cells that remember how they are sorted.

An event table is (arguments..., time), sorted by first argument and time.
An interval table is (arguments..., value, start, end), sorted by all of them.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from cerlab.calculus.columns import searches
from cerlab.calculus.columns.cells import NOTHING, Cells, Mask, filled
from cerlab.calculus.columns.sorting import sort
from cerlab.core.errors import LimitError
from cerlab.core.threads import in_parallel

MAX_JOIN_ROWS = 50_000_000
MANY = 300_000  # Rows from which a second thread pays.

Made = TypeVar("Made")


class JoinLimitError(LimitError):
    """A join would give `rows` rows, which is too many."""

    def __init__(self, rows: int) -> None:
        super().__init__(rows)
        self.rows = rows

    def __str__(self) -> str:
        return f"a join would give {self.rows:,} rows or more, past the limit of {MAX_JOIN_ROWS:,}"


class Table:
    """Equally long columns, never changed once made."""

    __slots__ = ("_derived", "columns", "order", "size")

    def __init__(self, columns: Iterable[Cells], order: Iterable[int] = (), size: int = 0) -> None:
        self.columns, self.order = tuple(columns), tuple(order)
        self.size = len(self.columns[0]) if self.columns else size
        self._derived: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Table, (self.columns, self.order, self.size)

    @staticmethod
    def empty(width: int) -> "Table":
        return Table([NOTHING] * width, range(width))

    @staticmethod
    def stack(tables: Iterable["Table"], width: int) -> "Table":
        parts = [table for table in tables if table.size]
        if len(parts) < 2:
            return parts[0] if parts else Table.empty(width)
        size = sum(part.size for part in parts)
        pieces = list(zip(*(part.columns for part in parts), strict=True))
        return Table(in_parallel(np.concatenate, pieces, worthwhile=size > MANY), size=size)

    def __getitem__(self, position: int) -> Cells:
        return self.columns[position]

    @property
    def width(self) -> int:
        return len(self.columns)

    # The columns of an event table, or of the records of an input.

    @property
    def time(self) -> Cells:
        return self.columns[-1]

    @property
    def subject(self) -> tuple[Cells, ...]:
        """What happens or is initiated: all columns but the time."""
        return self.columns[:-1]

    @property
    def until(self) -> Cells:
        """The end of records that last. It stands before their time, which is their start."""
        return self.columns[-2]

    # The columns of an interval table.

    @property
    def pair(self) -> tuple[Cells, ...]:
        """The fluent's arguments and its value."""
        return self.columns[:-2]

    @property
    def start(self) -> Cells:
        return self.columns[-2]

    @property
    def end(self) -> Cells:
        return self.columns[-1]

    def derived(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """Something computed from this table, once."""
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]  # type: ignore[no-any-return]

    @property
    def run_starts(self) -> Cells:
        """Where each value of the first column begins, by which the table must be sorted."""
        return self.derived("run starts", lambda: searches.run_starts(self.columns[0]))

    def rows(self, chosen: Cells | slice) -> "Table":
        """Some of the rows, given in ascending order."""
        return Table([column[chosen] for column in self.columns], self.order)

    def where(self, mask: Mask) -> "Table":
        return self if mask.all() else self.rows(np.flatnonzero(mask))

    def sorted_by(self, positions: Iterable[int]) -> "Table":
        """The table in a stable order of those columns."""
        order = tuple(positions)
        if self.order[: len(order)] == order:
            return self
        return self.derived(order, lambda: self._sorted(order)[0])

    def by_time(self) -> "Table":
        """The table in the order of event tables."""
        return self.sorted_by(event_order(self.width))

    def distinct(self, count: int | None = None) -> "Table":
        """Sorted by all columns, with the first row of those alike in the first `count` columns."""
        table, breaks = self._sorted(tuple(range(self.width)))
        if not self.columns:
            return Table((), size=min(self.size, 1))
        return table.where(breaks if count is None else changes(table.columns[:count], table.size))

    def as_events(self) -> "Table":
        """The distinct rows in the order of event tables. Mostly one sort will do, as few share their time."""
        table = self.by_time()
        is_first = changes([table[at] for at in event_order(self.width)], self.size)
        return table.where(is_first) if self.width <= 2 or is_first.all() else table.distinct().by_time()

    def sorted_if_unique(self, positions: Iterable[int]) -> "Table | None":
        """The table in the order of those columns, unless two rows are alike in them."""
        table, breaks = self._sorted(tuple(positions))
        return table if breaks.all() else None

    def seek(self, probes: Sequence[Cells], size: int) -> tuple[Cells, Cells]:
        """For each row of probes, the range of rows that equal it in the leading columns of the order."""
        low, high = np.zeros(size, np.int64), filled(size, self.size)
        for position, probe in zip(self.order, probes, strict=False):
            searches.narrow(self.columns[position], low, high, probe)
        return low, high

    def contains(self, probes: Sequence[Cells], size: int) -> Mask:
        """Whether each row of probes begins some row of the table."""
        low, high = self.sorted_by(range(len(probes))).seek(probes, size)
        return low < high

    def same(self, other: "Table") -> bool:
        return self is other or (self.size == other.size and all(map(np.array_equal, self.columns, other.columns)))

    def _sorted(self, positions: tuple[int, ...]) -> tuple["Table", Mask]:
        breaks = changes((), self.size)
        return Table(sort(self.columns, positions, breaks), positions, self.size), breaks


def event_order(width: int) -> tuple[int, ...]:
    return (0, width - 1) if width > 1 else (0,)


def changes(columns: Iterable[Cells], size: int) -> Mask:
    """Whether each row differs from the one before."""
    differs = np.zeros(size, np.bool_)
    differs[:1] = True
    for column in columns:
        differs[1:] |= column[1:] != column[:-1]
    return differs


def pairs(low: Cells, high: Cells) -> tuple[Cells | None, Cells]:
    """The (probe, row) pairs of a seek. The probes are None when each found exactly one row."""
    total, longest = searches.measure(low, high)
    if total == len(low) and longest <= 1:
        return None, low
    return all_pairs(low, high)


def all_pairs(low: Cells, high: Cells) -> tuple[Cells, Cells]:
    total, longest = searches.measure(low, high)
    if longest > 1:
        check_join_size(total)
    return searches.unroll(low, high, total)


def check_join_size(rows: int) -> None:
    if rows > MAX_JOIN_ROWS:
        raise JoinLimitError(rows)
