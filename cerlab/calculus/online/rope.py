"""A large table in which a few rows can be found, removed and added without copying the others.

As in a text editor, rows are only ever appended to a buffer, and a list of pieces of that buffer gives their order. An
edit makes a new list, so the rope that it began from stays as it was. A row's *place* is its number in that order.
"""

from dataclasses import dataclass

import numpy as np

from cerlab.calculus.columns.algebra import OPEN, PAST
from cerlab.calculus.columns.cells import NOTHING, Cells, Mask, filled
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.online import pieces

_ROWS_PER_PIECE = 16  # With fewer on average, the pieces are joined up again.
_SPARE = 256  # Rows and pieces that a small rope may gain before it is copied.


class _Buffer:
    """Columns with room after the rows that are `used`. Ropes share one, and none writes over another's rows."""

    def __init__(self, width: int, room: int, time_at: int) -> None:
        self.columns, self.used = np.empty((width, room), np.int64), 0
        self.keys: tuple[Cells, Cells] = self.columns[0], self.columns[time_at]

    def append(self, table: Table) -> None:
        first, self.used = self.used, self.used + table.size
        for at, column in enumerate(table.columns):
            self.columns[at, first : self.used] = column


@dataclass(frozen=True)
class Rope:
    """Rows in the order of their entity, which is the first column, and of their time, which is at `time_at`.

    No row's time is after `latest`.
    """

    _buffer: _Buffer
    _pieces: Cells
    time_at: int
    size: int
    latest: int

    @staticmethod
    def of(table: Table, time_at: int = -1) -> "Rope":
        """The rows of a table."""
        time_at %= table.width
        buffer = _Buffer(table.width, _room_for(table.size), time_at)
        buffer.append(table.sorted_by(_order(time_at)))
        return Rope._whole(buffer, time_at)

    @staticmethod
    def _whole(buffer: _Buffer, time_at: int) -> "Rope":
        whole = pieces.edited(np.empty((0, 6), np.int64), *buffer.keys, NOTHING, 0, buffer.used, PAST)
        return Rope(buffer, whole, time_at, buffer.used, int(whole[:, pieces.LATEST].max(initial=PAST)))

    def entities(self) -> Cells:
        """Each entity once, in order."""
        return pieces.entities_of(self._pieces, self._buffer.keys[0])

    def times_ahead(self, entities: Cells, times: Cells, count: int) -> Cells:
        """The time of each entity's `count`-th row after its time, or else `OPEN`. They must be in order."""
        return pieces.times_ahead(self._pieces, *self._buffer.keys, entities, times, count)

    def within(self, stretches: Table, earlier: int = 0) -> "Excerpt":
        """The rows in stretches (entity, start, end], which are in order and apart.

        With `earlier`, also those at so many times before each stretch. An entity may then have only one.
        """
        return self._excerpt(self._runs_within(stretches, earlier))

    def rows(self, stretches: Table) -> Table:
        """The rows of `within`, for reading alone."""
        return self._table(self._runs_within(stretches))

    def overlapping(self, stretches: Table) -> "Excerpt":
        """Of intervals, those that hold in some stretch or just after it."""
        if not self.size:
            return self._excerpt(NOTHING)
        starts = self._buffer.columns[self.time_at - 1]
        return self._excerpt(pieces.overlapping(self._pieces, *self._buffer.keys, starts, *stretches.columns))

    def between(self, start: int = PAST - 1, end: int = OPEN) -> "Excerpt":
        """The rows of all entities in (start, end]."""
        return self._excerpt(pieces.between(self._pieces, *self._buffer.keys, start, end))

    def at(self, places: Cells) -> Table:
        """The rows at these places, which must be in order."""
        return self._table(pieces.at(self._pieces, places))

    def edited(self, removed: Cells, added: Table) -> "Rope":
        """Without the rows at the places `removed`, and with the rows `added`, each after those that it ties with."""
        if not len(removed) and not added.size:
            return self
        rope = self
        if self._buffer.used + added.size > len(self._buffer.keys[0]):
            rope = self._joined_up(pieces.everything(self._pieces), added.size)
        buffer, first = rope._buffer, rope._buffer.used
        buffer.append(added.sorted_by(_order(self.time_at)))
        new = pieces.edited(rope._pieces, *buffer.keys, removed, first, buffer.used, self.latest)
        size, latest = self.size - len(removed) + added.size, int(added[self.time_at].max(initial=self.latest))
        rope = Rope(buffer, new, self.time_at, size, latest)
        return rope._joined_up(pieces.everything(new)) if len(new) > size // _ROWS_PER_PIECE + _SPARE else rope

    def since(self, time: int) -> "Rope":
        """The rows after a time, in a buffer of their own."""
        return self._joined_up(self._runs_within(onward(self.entities(), time)))

    def _runs_within(self, stretches: Table, earlier: int = 0) -> Cells:
        entities, start, end = stretches.columns
        return pieces.within(self._pieces, *self._buffer.keys, entities, start, end, earlier)

    def _table(self, runs: Cells) -> Table:
        return Table(pieces.cells(runs, self._buffer.columns), _order(self.time_at))

    def _excerpt(self, runs: Cells) -> "Excerpt":
        if not len(runs):
            return Excerpt(self, NOTHING, Table.empty(len(self._buffer.columns)))
        return Excerpt(self, pieces.places_of(runs), self._table(runs))

    def _joined_up(self, runs: Cells, coming: int = 0) -> "Rope":
        """These runs one after another in a new buffer, with ample room for them and so many more rows."""
        size = int(runs[:, pieces.LENGTH].sum())
        buffer = _Buffer(len(self._buffer.columns), _room_for(size + coming), self.time_at)
        pieces.copy(runs, self._buffer.columns, buffer.columns)
        buffer.used = size
        return Rope._whole(buffer, self.time_at)


@dataclass(frozen=True)
class Excerpt:
    """Some `rows` of a rope, and their places in it."""

    rope: Rope
    places: Cells
    rows: Table

    def where(self, mask: Mask) -> "Excerpt":
        chosen = np.flatnonzero(mask)
        return Excerpt(self.rope, self.places[chosen], self.rows.rows(chosen))

    def in_order(self) -> "Excerpt":
        """Of intervals, sorted as an interval table is."""
        *columns, places = Table([*self.rows.columns, self.places]).sorted_by(order := range(self.rope.time_at)).columns
        return Excerpt(self.rope, places, Table(columns, order))

    def replaced(self, rows: Table) -> Rope:
        """The rope with other rows in place of these."""
        return self.rope.edited(np.sort(self.places), rows)


def onward(entities: Cells, time: Cells | int) -> Table:
    """For each entity, the stretch of all times after this one."""
    return Table([entities, np.full(len(entities), time), filled(len(entities), OPEN)], range(2))


def around(entities: Cells, times: Cells) -> Table:
    """The stretches that hold just these times of these entities."""
    points = Table([entities, times]).distinct()
    return Table([points[0], points.time - 1, points.time], range(2))


def _order(time_at: int) -> tuple[int, ...]:
    return (0, time_at) if time_at else (0,)


def _room_for(size: int) -> int:
    """A ledger is renewed when it has about doubled, and should not fill a buffer just before."""
    return 3 * size + _SPARE
