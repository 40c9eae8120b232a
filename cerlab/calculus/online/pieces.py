"""The kernels of a rope, whose rows lie in a buffer in the order in which they came.

A row has an *address* in the buffer, and a *place* in the rope's order. A *piece* is some rows that are neighbors in
both. The rows that a search finds are given as *runs* of such neighbors: a first place, its address and a length.
"""

import numpy as np

from cerlab.calculus.columns import searches
from cerlab.calculus.columns.algebra import OPEN
from cerlab.calculus.columns.cells import Cells
from cerlab.core.compiled import kernel, row_kernel

# The columns of the list of pieces: what takes a place to its address, the place after the last row, that row's entity
# and time, and bounds on all of the piece's times.
OFFSET, STOP, ENTITY, TIME, EARLIEST, LATEST = range(6)
PLACE, ADDRESS, LENGTH = range(3)

_LONGEST = 256  # Rows of a piece. A search by time alone skips whole pieces, while each edit copies the list of them.
_SHORTEST = 32  # Rows from which a piece ends with its entity. Most then have only one, and are quicker to search.
_LEAP = 32  # Pieces that a search passes at once.
_TOGETHER = 32  # Searches that take their steps in turn, so that they wait for memory at the same time.


@row_kernel
def _is_passed(entity: int, time: int, own_entity: int, own_time: int) -> bool:
    return (entity < own_entity) | ((entity == own_entity) & (time <= own_time))


@row_kernel
def _begin(pieces: Cells, piece: int) -> int:
    return pieces[piece - 1, STOP] if piece else 0


@row_kernel
def _piece_after(pieces: Cells, piece: int, entity: int, time: int) -> int:
    """The first piece from this one on whose last row comes after the entity and time."""
    at, count = np.uint64(piece), np.uint64(len(pieces))  # Unsigned indexes spare the test for negative ones.
    leap, one = np.uint64(_LEAP), np.uint64(1)
    while at + leap < count and _is_passed(pieces[at + leap, ENTITY], pieces[at + leap, TIME], entity, time):
        at += leap
    while at < count and _is_passed(pieces[at, ENTITY], pieces[at, TIME], entity, time):
        at += one
    return np.int64(at)  # type: ignore[return-value]


@row_kernel
def _piece_at(pieces: Cells, piece: int, place: int) -> int:
    return searches.gallop(pieces[:, STOP], piece, len(pieces), place + 1)


@kernel
def _after(pieces: Cells, entity: Cells, time: Cells, entities: Cells, times: Cells) -> tuple[Cells, Cells]:
    """The piece and the place of the first row after each of these, which must be in order."""
    found, low, high = np.empty(len(times), np.int64), np.empty(len(times), np.int64), np.empty(len(times), np.int64)
    piece = inside = 0
    for i, own in enumerate(entities):
        piece = found[i] = _piece_after(pieces, piece, own, times[i])
        first = stop = _begin(pieces, piece)
        if piece < len(pieces):
            first, stop = first + pieces[piece, OFFSET], pieces[piece, STOP] + pieces[piece, OFFSET]
            if not piece or pieces[piece - 1, ENTITY] != own:
                first = searches.gallop(entity, first, stop, own)
            if pieces[piece, ENTITY] != own:
                stop = searches.gallop(entity, first, stop, own + 1)
            if times[i] < pieces[piece, EARLIEST]:
                stop = first
            inside += 1
        low[i], high[i] = first, stop
    for first in range(0, inside, _TOGETHER):
        some = slice(first, min(first + _TOGETHER, inside))
        _pass_times(time, low[some], high[some], times[some])
    for i in range(inside):
        low[i] -= pieces[found[i], OFFSET]
    return found, low


@row_kernel
def _pass_times(time: Cells, low: Cells, high: Cells, times: Cells) -> None:
    """Moves each `low` past the rows up to its time. No branch depends on the rows, as half would be guessed wrong."""
    stride = 1
    for i in range(len(low)):
        while 2 * stride <= high[i] - low[i]:
            stride *= 2
    while stride:
        for i in range(np.uint64(len(low))):
            row = low[i] + stride - 1
            low[i] += stride * ((row < high[i]) & (time[np.uint64(max(min(row, high[i] - 1), 0))] <= times[i]))
        stride >>= 1


@row_kernel
def _add_run(runs: Cells, count: int, place: int, address: int, length: int) -> int:
    """Adds a run to the `count` that are there, unless it is empty, and gives the new count."""
    runs[count, PLACE], runs[count, ADDRESS], runs[count, LENGTH] = place, address, length
    return count + (length > 0)


@kernel
def times_ahead(pieces: Cells, entity: Cells, time: Cells, entities: Cells, times: Cells, count: int) -> Cells:
    """The time of each entity's `count`-th row after its time. It is open if there are fewer."""
    found, places = _after(pieces, entity, time, entities, times)
    ahead = np.full(len(times), OPEN)
    for i in range(len(times)):
        piece = _piece_at(pieces, found[i], places[i] + count - 1)
        if piece < len(pieces):
            row = places[i] + count - 1 + pieces[piece, OFFSET]
            ahead[i] = time[row] if entity[row] == entities[i] else OPEN
    return ahead


@kernel
def within(pieces: Cells, entity: Cells, time: Cells, entities: Cells, start: Cells, end: Cells, earlier: int) -> Cells:
    """The runs in stretches, with the rows at so many `earlier` times."""
    found, places = _after(pieces, entity, time, entities, start)
    runs, count = np.empty((len(start) + len(pieces) + 1, 3), np.int64), 0
    for i in range(len(start)):
        piece, place = found[i], places[i]
        if earlier:
            piece, place = _stepped_back(pieces, entity, time, piece, place, entities[i], earlier)
        while piece < len(pieces):
            row, stop = place + pieces[piece, OFFSET], pieces[piece, STOP]
            if not _is_passed(pieces[piece, ENTITY], pieces[piece, TIME], entities[i], end[i]):
                beyond = row
                while _is_passed(entity[beyond], time[beyond], entities[i], end[i]):
                    beyond += 1
                count = _add_run(runs, count, place, row, beyond - row)
                break
            count = _add_run(runs, count, place, row, stop - place)
            piece, place = piece + 1, stop
    return runs[:count]


@row_kernel
def _stepped_back(
    pieces: Cells, entity: Cells, time: Cells, piece: int, place: int, own_entity: int, times: int
) -> tuple[int, int]:
    """The piece and place of the entity's first row among those at so many `times` before this place."""
    passed, last_time = 0, OPEN
    while place:
        before = piece - (place == _begin(pieces, piece))
        row = place - 1 + pieces[before, OFFSET]
        passed += time[row] != last_time
        if entity[row] != own_entity or passed > times:
            break
        piece, place, last_time = before, place - 1, time[row]
    return piece, place


@kernel
def overlapping(
    pieces: Cells, entity: Cells, end: Cells, start: Cells, owner: Cells, after: Cells, until: Cells
) -> Cells:
    """Any interval that ends after its entity's first stretch begins may reach back into one, so all are read."""
    firsts = searches.run_starts(owner)
    onward = within(pieces, entity, end, owner[firsts], after[firsts], np.full(len(firsts), OPEN), 0)
    runs = np.empty((onward[:, LENGTH].sum() + 1, 3), np.int64)
    stretch = count = 0
    for run in range(len(onward)):
        offset = onward[run, ADDRESS] - onward[run, PLACE]
        for row in range(onward[run, ADDRESS], onward[run, ADDRESS] + onward[run, LENGTH]):
            while stretch + 1 < len(owner) and _is_passed(
                owner[stretch + 1], after[stretch + 1] + 1, entity[row], end[row]
            ):
                stretch += 1
            count = _add_run(runs, count, row - offset, row, int(start[row] <= until[stretch]))
    return runs[:count]


@kernel
def between(pieces: Cells, entity: Cells, time: Cells, start: int, end: int) -> Cells:
    """The runs of all entities in (start, end]."""
    touched = np.flatnonzero((pieces[:, LATEST] > start) & (pieces[:, EARLIEST] <= end))
    runs, count = np.empty((min(len(touched) * _LONGEST, _begin(pieces, len(pieces))) + 1, 3), np.int64), 0
    for each in touched:
        piece = int(each)
        offset = pieces[piece, OFFSET]
        row, stop = _begin(pieces, piece) + offset, pieces[piece, STOP] + offset
        while row < stop:
            own = entity[row]
            own_stop = stop if own == pieces[piece, ENTITY] else searches.gallop(entity, row, stop, own + 1)
            low = high = own_stop if time[own_stop - 1] <= end else searches.gallop(time, row, own_stop, end + 1)
            while low > row and time[low - 1] > start:
                low -= 1
            count = _add_run(runs, count, low - offset, low, high - low)
            row = own_stop
    return runs[:count]


@kernel
def at(pieces: Cells, places: Cells) -> Cells:
    """The runs of the rows at these places, which must be in order."""
    runs, piece = np.empty((len(places), 3), np.int64), 0
    for i, place in enumerate(places):
        piece = _piece_at(pieces, piece, place)
        _add_run(runs, i, place, place + pieces[piece, OFFSET], 1)
    return runs


@kernel
def everything(pieces: Cells) -> Cells:
    """A run for each piece."""
    runs = np.empty((len(pieces), 3), np.int64)
    for piece in range(len(pieces)):
        place = _begin(pieces, piece)
        _add_run(runs, piece, place, place + pieces[piece, OFFSET], pieces[piece, STOP] - place)
    return runs


@kernel
def entities_of(pieces: Cells, entity: Cells) -> Cells:
    """Each entity once, in order."""
    found = [np.int64(each) for each in range(0)]
    for piece in range(len(pieces)):
        if piece and pieces[piece, ENTITY] == pieces[piece - 1, ENTITY]:
            continue
        row, stop = _begin(pieces, piece) + pieces[piece, OFFSET], pieces[piece, STOP] + pieces[piece, OFFSET]
        while row < stop:
            if not found or found[-1] != entity[row]:
                found.append(entity[row])
            row = searches.gallop(entity, row, stop, entity[row] + 1)
    return np.array(found, np.int64)


@kernel
def copy(runs: Cells, buffer: Cells, joined: Cells) -> None:
    """Writes the runs of each of the buffer's columns one after another."""
    for column in range(len(buffer)):
        old, new = buffer[column], joined[column]
        count = np.uint64(0)  # Unsigned indexes spare the test for negative ones, so the copies vectorize.
        for run in range(len(runs)):
            first, length = np.uint64(runs[run, ADDRESS]), np.uint64(runs[run, LENGTH])
            for ahead in range(length):
                new[count + ahead] = old[first + ahead]
            count += length


@kernel
def cells(runs: Cells, buffer: Cells) -> Cells:
    """The columns of the rows in these runs."""
    joined = np.empty((len(buffer), runs[:, LENGTH].sum()), np.int64)
    copy(runs, buffer, joined)
    return joined


@kernel
def places_of(runs: Cells) -> Cells:
    places, count = np.empty(runs[:, LENGTH].sum(), np.int64), 0
    for run in range(len(runs)):
        for ahead in range(runs[run, LENGTH]):
            places[count + ahead] = runs[run, PLACE] + ahead
        count += runs[run, LENGTH]
    return places


@kernel
def leading(entity: Cells, time: Cells, last: int) -> Cells:
    """The rows up to the `last` time, and each entity's first after it."""
    rows, row, count = np.empty(len(time), np.int64), 0, 0
    while row < len(time):
        rows[count] = row
        count += 1
        row = row + 1 if time[row] <= last else searches.gallop(entity, row, len(entity), entity[row] + 1)
    return rows[:count]


@kernel
def edited(pieces: Cells, entity: Cells, time: Cells, removed: Cells, first: int, stop: int, latest: int) -> Cells:
    """Without the rows at the places `removed`, and with those from the address `first` to before `stop`.

    No old row is later than `latest`, so an entity's new rows after that time stay together.
    """
    heads = first + leading(entity[first:stop], time[first:stop], latest)
    _, places = _after(pieces, entity, time, entity[heads], time[heads])
    new = np.empty((len(pieces) + len(removed) + 2 * len(heads) + (stop - first) // _SHORTEST, 6), np.int64)
    size = _begin(pieces, len(pieces))
    place = piece = gone = come = count = shift = 0
    while True:
        cut = min(removed[gone] if gone < len(removed) else size, places[come] if come < len(places) else size)
        while place < cut:
            piece += pieces[piece, STOP] <= place
            place = _keep(pieces, piece, entity, time, cut, shift, new, count)
            count += 1
        if come < len(places) and places[come] == place:
            low, come = heads[come], searches.gallop(places, come, len(places), place + 1)
            high = heads[come] if come < len(heads) else stop
            while low < high:
                length = _describe(entity, time, low, high, place + shift, new, count)
                low, shift, count = low + length, shift + length, count + 1
        elif gone < len(removed):
            piece += pieces[piece, STOP] <= place
            place, gone, shift = place + 1, gone + 1, shift - 1
        else:
            return new[:count]


@row_kernel
def _keep(pieces: Cells, piece: int, entity: Cells, time: Cells, cut: int, shift: int, new: Cells, at: int) -> int:
    """Writes a piece as far as the `cut`, with its places shifted, and gives the old place after it."""
    old, kept = np.uint64(piece), np.uint64(at)
    for column in range(6):
        new[kept, column] = pieces[old, column]
    stop = min(pieces[old, STOP], cut)
    new[kept, OFFSET], new[kept, STOP] = pieces[old, OFFSET] - shift, stop + shift
    if stop < pieces[old, STOP]:
        last = stop - 1 + pieces[old, OFFSET]
        new[kept, ENTITY], new[kept, TIME] = entity[last], time[last]
    return stop


@row_kernel
def _describe(entity: Cells, time: Cells, low: int, stop: int, place: int, new: Cells, at: int) -> int:
    """Writes a piece that begins at a place, of rows from the address `low` to before `stop`, and gives its length."""
    stop = min(stop, low + _LONGEST)
    least = min(stop, low + _SHORTEST)
    high = searches.gallop(entity, least, stop, entity[least - 1] + 1)
    earliest, latest = time[low], time[high - 1]
    if entity[low] != entity[high - 1]:
        for row in range(np.uint64(low), np.uint64(high)):
            earliest, latest = min(earliest, time[row]), max(latest, time[row])
    new[at, OFFSET], new[at, STOP] = low - place, place + high - low
    new[at, ENTITY], new[at, TIME] = entity[high - 1], time[high - 1]
    new[at, EARLIEST], new[at, LATEST] = earliest, latest
    return high - low
