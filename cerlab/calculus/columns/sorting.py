"""A stable sort of columns by one key at a time. `breaks` mark the rows at which the keys so far change."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cerlab.calculus.columns.cells import Cells, Mask
from cerlab.core.compiled import kernel

_SHORT_RUN = 64  # Rows up to which comparing sorts faster than counting.
_SPREAD = 4  # Counting pays up to so many possible values for each row, and tiles from so many rows for each value.
_TILE = 1 << 18  # Rows whose cells stay in the processor's cache.
_STRETCH = 1 << 12  # Rows that are tested at once for being in order.


def sort(columns: Sequence[Cells], positions: Sequence[int], breaks: Mask) -> list[Cells]:
    """The columns in the order of those at the `positions`. `breaks` are added where any of those changes."""
    columns = list(columns)
    for done, position in enumerate(positions):
        key = columns[position]
        if _ascends(key, breaks):
            continue
        unsettled = [at for at in range(len(columns)) if at not in positions[:done]]
        values = _close_values(key) if len(key) > _TILE and not breaks[1:].any() else None
        if values:
            moved = _counted_in_tiles(key, *values, [columns[at] for at in unsettled])
        else:
            order = np.empty_like(key)  # NumPy asks the system for large pages, which a kernel would not.
            _order_runs(key, breaks, order)
            moved = [columns[at].take(order) for at in unsettled]
        for at, column in zip(unsettled, moved, strict=True):
            columns[at] = column
        _ascends(columns[position], breaks)
    return columns


def _close_values(key: Cells) -> tuple[int, int] | None:
    """The least and the greatest value, if there are several rows for each value between them."""
    least, most = int(key.min()), int(key.max())
    return (least, most) if _SPREAD * (most - least) < len(key) else None


def _counted_in_tiles(key: Cells, least: int, most: int, columns: Sequence[Cells]) -> list[Cells]:
    """Long columns in the order of a key whose values lie close together.

    The rows move a tile at a time, each tile in sorted order. So they are read from the cache and written in
    stretches, which is three times faster than to jump about a long column for every cell.
    """
    next_place = _starts(key, least, most)
    sorted_key = np.repeat(least + np.arange(most - least + 1), np.diff(next_place))
    moved = [sorted_key if column is key else np.empty_like(column) for column in columns]
    tile_size = max(_TILE, _SPREAD * (most - least))
    rows, places = np.empty(tile_size, np.uint32), np.empty(tile_size, np.int64)
    for begin in range(0, len(key), tile_size):
        tile = slice(begin, begin + tile_size)
        _plan_tile(key[tile], least, most, next_place, rows, places)
        for column, target in zip(columns, moved, strict=True):
            if column is not key:
                _move(column[tile], rows, places, target)
    return moved


@kernel
def _plan_tile(key: Cells, least: int, most: int, next_place: Cells, rows: NDArray[np.uint32], places: Cells) -> None:
    """Fills `rows` with the tile's order, and `places` with where each belongs: at the `next_place` for its value."""
    next_turn = _starts(key, least, most)
    for value in range(most - least + 1):
        first, count = next_turn[value], next_turn[value + 1] - next_turn[value]
        for ahead in range(count):
            places[np.uint64(first + ahead)] = next_place[value] + ahead
        next_place[value] += count
    for row in range(len(key)):
        slot = np.uint64(key[row] - least)
        rows[np.uint64(next_turn[slot])] = row
        next_turn[slot] += 1


@kernel
def _move(tile: Cells, rows: NDArray[np.uint32], places: Cells, target: Cells) -> None:
    for turn in range(len(tile)):
        target[np.uint64(places[turn])] = tile[rows[turn]]


@kernel
def _ascends(key: Cells, breaks: Mask) -> bool:
    """Whether the key is sorted between the breaks. If so, breaks are added where it rises."""
    before, after, is_break = key[:-1], key[1:], breaks[1:]  # One index for all, so that the loops vectorize.
    for begin in range(0, len(after), _STRETCH):
        falls = False
        for i in range(np.uint64(begin), np.uint64(min(begin + _STRETCH, len(after)))):
            falls |= (after[i] < before[i]) & ~is_break[i]
        if falls:
            return False
    for i in range(len(after)):
        is_break[i] |= after[i] != before[i]
    return True


@kernel
def _order_runs(key: Cells, breaks: Mask, order: Cells) -> None:
    """Fills `order` with the rows of each run between the breaks, in the order of their keys."""
    begin = 0
    for end in range(1, len(key) + 1):
        if end == len(key) or breaks[end]:
            if end - begin <= _SHORT_RUN or not _order_by_counting(key, order, begin, end):
                _order_by_comparing(key, order, begin, end)
            begin = end


@kernel
def _order_by_counting(key: Cells, order: Cells, begin: int, end: int) -> bool:
    """Whether the run's values lie close enough together to be counted. If so, its order is filled in."""
    least = most = key[begin]
    for row in range(begin, end):
        least, most = min(least, key[row]), max(most, key[row])
    if not 0 <= most - least < _SPREAD * (end - begin):
        return False
    next_turn = _starts(key[begin:end], least, most)
    for row in range(begin, end):
        slot = np.uint64(key[row] - least)
        order[np.uint64(begin + next_turn[slot])] = row
        next_turn[slot] += 1
    return True


@kernel
def _starts(key: Cells, least: int, most: int) -> Cells:
    """Where each value from `least` to `most` would begin if the key were sorted, and where the last would end."""
    starts = np.zeros(most - least + 2, np.int64)
    for cell in key:
        starts[np.uint64(cell - least + 1)] += 1
    for i in range(1, len(starts)):
        starts[i] += starts[i - 1]
    return starts


@kernel
def _order_by_comparing(key: Cells, order: Cells, begin: int, end: int) -> None:
    # Insertion wins on short and on nearly sorted runs; it gives up once it has cost as much as merging.
    budget = 24 * (end - begin)
    for i in range(begin, end):
        slot = i
        while slot > begin and key[order[slot - 1]] > key[i]:
            order[slot] = order[slot - 1]
            slot -= 1
        order[slot] = i
        budget -= i - slot
        if budget < 0:
            merged = np.argsort(key[begin:end], kind="mergesort")
            for j in range(end - begin):
                order[begin + j] = begin + merged[j]
            return
