"""A large table in which a few rows can be found, removed and added without copying the others.

As in a text editor, rows are only ever appended to a buffer, and a list of pieces of that buffer gives their order. An
edit makes a new list, so the rope that it began from stays as it was. A row's *place* is its number in that order.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from cerlab.calculus.columns import searches
from cerlab.calculus.columns.algebra import OPEN, PAST
from cerlab.calculus.columns.cells import NOTHING, Cells, Mask, filled
from cerlab.calculus.columns.tables import Table
from cerlab.core.compiled import kernel, row_kernel

LONGEST_PIECE = 256  # A search by time alone skips whole pieces, while each edit copies the list of them.
_ROWS_PER_PIECE = 16  # With fewer on average, the pieces are joined up again.
_LEAP = 8  # By which the strides of a search grow.
_SPARE = 256  # Rows and pieces that a small rope may gain before it is copied.

# For each piece: where it begins in the buffer, the place after its last row, that row's entity and time, and the
# least and the greatest of its times.
Pieces: TypeAlias = tuple[Cells, Cells, Cells, Cells, Cells, Cells]
_NO_PIECES: Pieces = (NOTHING,) * 6


@dataclass
class _Buffer:
    """Columns with room after the rows that are `used`. Ropes share one, and none writes over another's rows."""

    columns: tuple[Cells, ...]
    used: int


@dataclass(frozen=True)
class Rope:
    """Rows in the order of their entity, which is the first column, and of their time, which is at `time_at`."""

    _buffer: _Buffer
    _pieces: Pieces
    time_at: int

    @staticmethod
    def of(table: Table, time_at: int = -1) -> "Rope":
        """The rows of a table, which are not copied if they are in order already."""
        time_at %= table.width
        table = table.sorted_by(_order(time_at))
        return Rope._whole(_Buffer(table.columns, table.size), time_at)

    @staticmethod
    def _whole(buffer: _Buffer, time_at: int) -> "Rope":
        keys = buffer.columns[0], buffer.columns[time_at]
        return Rope(buffer, _edited(_NO_PIECES, *keys, NOTHING, np.zeros(buffer.used, np.int64), 0), time_at)

    @property
    def size(self) -> int:
        stops = self._pieces[1]
        return int(stops[-1]) if len(stops) else 0

    @cached_property
    def latest(self) -> int:
        return int(self._pieces[-1].max(initial=PAST))

    @property
    def _keys(self) -> tuple[Cells, Cells]:
        return self._buffer.columns[0], self._buffer.columns[self.time_at]

    def entities(self) -> Cells:
        """Each entity once, in order."""
        return _entities(self._pieces, self._buffer.columns[0])

    def after(self, entities: Cells, times: Cells) -> Cells:
        """The place of the first row after each of these, which must be in order."""
        return _after(self._pieces, *self._keys, entities, times)

    def within(self, stretches: Table, earlier: int = 0) -> "Excerpt":
        """The rows in stretches (entity, start, end], which are in order and apart.

        With `earlier`, also those at so many times before each stretch. An entity may then have only one.
        """
        entities, start, end = stretches.columns
        return self.at(_places_within(self._pieces, *self._keys, entities, start, end, earlier))

    def rows(self, stretches: Table) -> Table:
        """The rows of `within`, for reading alone."""
        return Table(self._copied(*_runs(self._pieces, *self._keys, *stretches.columns)).columns, _order(self.time_at))

    def overlapping(self, stretches: Table) -> "Excerpt":
        """Of intervals, those that hold in some stretch or just after it."""
        starts = self._buffer.columns[self.time_at - 1]
        return self.at(_places_overlapping(self._pieces, *self._keys, starts, *stretches.columns))

    def between(self, start: int = PAST - 1, end: int = OPEN) -> "Excerpt":
        """The rows of all entities in (start, end]."""
        return self.at(_places_between(self._pieces, *self._keys, start, end))

    def at(self, places: Cells) -> "Excerpt":
        """The rows at these places, which must be in order."""
        addresses = _addresses(self._pieces, places)
        columns = [column.take(addresses) for column in self._buffer.columns]
        return Excerpt(self, places, Table(columns, _order(self.time_at)))

    def edited(self, removed: Cells, added: Table) -> "Rope":
        """Without the rows at the places `removed`, and with the rows `added`, each after those that it ties with."""
        if not len(removed) and not added.size:
            return self
        added, rope = added.sorted_by(_order(self.time_at)), self
        is_full = self._buffer.used + added.size > len(self._buffer.columns[0])
        if is_full or len(self._pieces[0]) > self.size // _ROWS_PER_PIECE + _SPARE:
            room = self.size + 2 * added.size + _SPARE
            rope = Rope._whole(self._copied(*self._pieces[:2], room), self.time_at)
        buffer, first = rope._buffer, rope._buffer.used
        buffer.used += added.size
        for column, cells in zip(buffer.columns, added.columns, strict=True):
            column[first : first + added.size] = cells
        places = rope.after(added[0], added[self.time_at])
        return Rope(buffer, _edited(rope._pieces, *rope._keys, removed, places, first), self.time_at)

    def since(self, time: int) -> "Rope":
        """The rows after a time, in a buffer of their own that has room for more."""
        firsts, stops = _runs(self._pieces, *self._keys, *onward(self.entities(), time).columns)
        return Rope._whole(self._copied(firsts, stops, room=self.size * 3 // 4), self.time_at)

    def _copied(self, firsts: Cells, stops: Cells, room: int = 0) -> _Buffer:
        """A new buffer with these pieces one after another."""
        size = int(stops[-1]) if len(stops) else 0
        columns = tuple(np.empty(size + room, np.int64) for _ in self._buffer.columns)
        for old, new in zip(self._buffer.columns, columns, strict=True):
            _copy(firsts, stops, old, new)
        return _Buffer(columns, size)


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


@row_kernel
def _beyond(entity: Cells, time: Cells, low: int, high: int, own_entity: int, own_time: int) -> int:
    """The first row in [low, high) that comes after this entity and time."""
    stride = 1
    while low + stride <= high and _is_passed(entity, time, low + stride - 1, own_entity, own_time):
        low += stride
        stride *= _LEAP
    count = min(high - low, stride - 1)
    while count:  # No branch depends on the rows, as a processor would guess half of those wrong.
        half = (count + 1) >> 1
        low += half * _is_passed(entity, time, low + half - 1, own_entity, own_time)
        count -= half
    return low


@row_kernel
def _is_passed(entity: Cells, time: Cells, row: int, own_entity: int, own_time: int) -> bool:
    at = np.uint64(row)
    return bool((entity[at] < own_entity) | ((entity[at] == own_entity) & (time[at] <= own_time)))


@kernel
def _after(pieces: Pieces, entity: Cells, time: Cells, entities: Cells, times: Cells) -> Cells:
    firsts, stops, last_entity, last_time, _, _ = pieces
    places = np.empty(len(times), np.int64)
    piece = row = i = 0
    while i < len(times):
        found = _beyond(last_entity, last_time, piece, len(stops), entities[i], times[i])
        begin = stops[found - 1] if found else 0
        if found == len(stops):
            places[i:] = begin
            break
        first = firsts[found]
        low = row if i and found == piece else first
        piece, row = found, _beyond(entity, time, low, first + stops[found] - begin, entities[i], times[i])
        alike = _beyond(entities, times, i + 1, len(times), entity[row], time[row] - 1)  # They precede the same row.
        while i < alike:
            places[i] = begin + row - first
            i += 1
    return places


@kernel
def _ranges(
    pieces: Pieces, entity: Cells, time: Cells, entities: Cells, start: Cells, end: Cells
) -> tuple[Cells, Cells]:
    """Each stretch's first place, and the one after its last. Both are sought in one pass, while the cache has them."""
    owners, times = np.empty(2 * len(start), np.int64), np.empty(2 * len(start), np.int64)
    for i in range(len(start)):
        owners[2 * i], owners[2 * i + 1], times[2 * i], times[2 * i + 1] = entities[i], entities[i], start[i], end[i]
    edges = _after(pieces, entity, time, owners, times)
    return edges[::2], edges[1::2]


@kernel
def _runs(pieces: Pieces, entity: Cells, time: Cells, entities: Cells, start: Cells, end: Cells) -> Cells:
    """The rows in stretches as pieces: where each begins in the buffer, and the place after it among these rows."""
    low, high = _ranges(pieces, entity, time, entities, start, end)
    firsts, stops = pieces[:2]
    runs = np.empty((2, len(low) + len(stops)), np.int64)
    piece = count = total = 0
    for i in range(len(low)):
        place = low[i]
        while place < high[i]:
            piece = searches.gallop(stops, piece, len(stops), place + 1)
            length = min(stops[piece], high[i]) - place
            runs[0, count] = firsts[piece] + place - (stops[piece - 1] if piece else 0)
            place, total = place + length, total + length
            runs[1, count] = total
            count += 1
    return runs[:, :count].copy()


@kernel
def _places_within(
    pieces: Pieces, entity: Cells, time: Cells, entities: Cells, start: Cells, end: Cells, earlier: int
) -> Cells:
    low, high = _ranges(pieces, entity, time, entities, start, end)
    firsts, stops = pieces[:2]
    for i in range(len(low) if earlier else 0):
        piece, passed, last_time = np.searchsorted(stops, low[i]), 0, OPEN
        while low[i]:
            if piece and low[i] == stops[piece - 1]:
                piece -= 1
            row = firsts[piece] + low[i] - 1 - (stops[piece - 1] if piece else 0)
            passed += time[row] != last_time
            if entity[row] != entities[i] or passed > earlier:
                break
            low[i], last_time = low[i] - 1, time[row]
    places, count = np.empty((high - low).sum(), np.int64), 0
    for i in range(len(low)):
        for place in range(low[i], high[i]):
            places[count] = place
            count += 1
    return places


@kernel
def _places_overlapping(
    pieces: Pieces, entity: Cells, end: Cells, start: Cells, owner: Cells, after: Cells, until: Cells
) -> Cells:
    """Any interval that ends after its entity's first stretch begins may reach back into one, so all are read."""
    firsts, stops = pieces[:2]
    own = np.append(searches.run_starts(owner), len(owner))
    low, high = _ranges(pieces, entity, end, owner[own[:-1]], after[own[:-1]], np.full(len(own) - 1, OPEN))
    places = np.empty((high - low).sum() + 1, np.int64)
    piece = stop = offset = count = 0
    for i in range(len(low)):
        stretch = own[i]
        for place in range(low[i], high[i]):
            if place >= stop:
                piece = searches.gallop(stops, piece, len(stops), place + 1)
                stop, offset = stops[piece], firsts[piece] - (stops[piece - 1] if piece else 0)
            while stretch + 1 < own[i + 1] and after[stretch + 1] < end[place + offset]:
                stretch += 1
            places[count] = place
            count += start[place + offset] <= until[stretch]
    return places[:count]


@kernel
def _places_between(pieces: Pieces, entity: Cells, time: Cells, start: int, end: int) -> Cells:
    firsts, stops, _, _, earliest, latest = pieces
    touched = np.flatnonzero((latest > start) & (earliest <= end))
    places, count = np.empty(min(len(touched) * LONGEST_PIECE, stops[-1] if len(stops) else 0), np.int64), 0
    for piece in touched:
        begin = stops[piece - 1] if piece else 0
        row, stop = firsts[piece], firsts[piece] + stops[piece] - begin
        while row < stop:
            own = entity[row]
            low = _beyond(entity, time, row, stop, own, start)
            high = _beyond(entity, time, low, stop, own, end)
            for found in range(low, high):
                places[count] = begin + found - firsts[piece]
                count += 1
            row = searches.gallop(entity, high, stop, own + 1)
    return places[:count]


@kernel
def _addresses(pieces: Pieces, places: Cells) -> Cells:
    """Where in the buffer the row at each place lies."""
    firsts, stops = pieces[:2]
    addresses = np.empty(len(places), np.int64)
    piece = stop = offset = 0
    for i in range(len(places)):
        if places[i] >= stop:
            piece = searches.gallop(stops, piece, len(stops), places[i] + 1)
            stop, offset = stops[piece], firsts[piece] - (stops[piece - 1] if piece else 0)
        addresses[i] = places[i] + offset
    return addresses


@kernel
def _entities(pieces: Pieces, entity: Cells) -> Cells:
    firsts, stops, last_entity = pieces[:3]
    found = [np.int64(each) for each in range(0)]
    for piece in range(len(stops)):
        if piece and last_entity[piece] == last_entity[piece - 1]:
            continue
        row = firsts[piece]
        high = row + stops[piece] - (stops[piece - 1] if piece else 0)
        while row < high:
            if not found or found[-1] != entity[row]:
                found.append(entity[row])
            row = searches.gallop(entity, row, high, entity[row] + 1)
    return np.array(found, np.int64)


@kernel
def _copy(firsts: Cells, stops: Cells, column: Cells, joined: Cells) -> None:
    """Writes pieces of a column one after another."""
    begin = np.uint64(0)  # Unsigned indexes spare the test for negative ones, so the copies vectorize.
    for piece in range(len(stops)):
        first, stop = np.uint64(firsts[piece]), np.uint64(stops[piece])
        for ahead in range(stop - begin):
            joined[begin + ahead] = column[first + ahead]
        begin = stop


@kernel
def _edited(pieces: Pieces, entity: Cells, time: Cells, removed: Cells, places: Cells, appended: int) -> Pieces:
    """Without the rows at `removed`, and with those from `appended` on in the buffer, each before its old place."""
    old_firsts, old_stops, old_entity, old_time, old_earliest, old_latest = pieces
    size = old_stops[-1] if len(old_stops) else 0
    gaps = len(searches.run_starts(places))
    edited = np.empty((6, len(old_stops) + len(removed) + 2 * gaps + len(places) // LONGEST_PIECE), np.int64)
    firsts, stops, last_entity, last_time = edited[0], edited[1], edited[2], edited[3]
    earliest, latest = edited[4], edited[5]
    place = piece = gone = come = count = total = 0
    while place < size or come < len(places):
        if gone < len(removed) and removed[gone] == place:
            place, gone = place + 1, gone + 1
            continue
        is_intact = False
        if come < len(places) and places[come] <= place:
            length = searches.gallop(places, come, min(come + LONGEST_PIECE, len(places)), place + 1) - come
            first, come = appended + come, come + length
        else:
            while old_stops[piece] <= place:
                piece += 1
            begin, stop = old_stops[piece - 1] if piece else 0, old_stops[piece]
            stop = min(stop, removed[gone] if gone < len(removed) else size)
            stop = min(stop, places[come] if come < len(places) else size)
            is_intact = place == begin and stop == old_stops[piece]
            first, length, place = old_firsts[piece] + place - begin, stop - place, stop
        total += length
        firsts[count], stops[count] = first, total
        if is_intact:
            last_entity[count], last_time[count] = old_entity[piece], old_time[piece]
            earliest[count], latest[count] = old_earliest[piece], old_latest[piece]
        else:
            last_entity[count], last_time[count] = entity[first + length - 1], time[first + length - 1]
            earliest[count], latest[count] = _extent(entity, time, first, first + length)
        count += 1
    return firsts[:count], stops[:count], last_entity[:count], last_time[:count], earliest[:count], latest[:count]


@row_kernel
def _extent(entity: Cells, time: Cells, low: int, high: int) -> tuple[int, int]:
    if entity[low] == entity[high - 1]:
        return time[low], time[high - 1]
    least = most = time[low]
    for row in range(np.uint64(low), np.uint64(high)):
        least, most = min(least, time[row]), max(most, time[row])
    return least, most
