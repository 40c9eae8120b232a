"""Which road each fix was on, and its limit, from the posterior probabilities of a hidden Markov model.

Time is cut into blocks. The fixes of a block are answered by the forward-backward algorithm over the block and a
margin on either side, and nothing else. So a live feed or a part of the data gives the very answers of the whole.
"""

from typing import NamedTuple

import numpy as np

from cerlab.core.compiled import kernel, row_kernel
from cerlab.core.threads import in_parallel
from cerlab.geo.roads.candidates import MOST_STATES, NEIGHBOR_S, find_states
from cerlab.geo.roads.network import UNKNOWN, Network
from cerlab.geo.roads.routes import LONGEST_STEP_S, find_moves
from cerlab.geo.sphere import Array

BLOCK_S = 90
MARGIN_S = LONGEST_STEP_S
REACH_S = BLOCK_S + MARGIN_S + NEIGHBOR_S  # Fixes further apart do not affect each other's answers.

PLAUSIBLE = 0.2  # Roads with a higher limit, or with none known, count if they are this probable together.
SPEED_SPAN_S = 4  # A speed from dense positions is measured over about this long on either side of its fix.
SLOW_STEP_S = 30  # A tracker that is quicker than this has not measured a speed across the gap before it.
MINOR_AT_START = 0.3  # the weight of a minor road for a vehicle whose past is not known

NO_ROAD = -1
# A limit is `UNKNOWN` where a plausible road has none. The `way` is that over which the fix's speed was measured,
# and its `floor` is the highest known limit that is plausible on it.
MATCH = np.dtype([("road", "i4"), ("limit", "f8"), ("way_limit", "f8"), ("way_floor", "f8")], align=True)
_CHUNK = 2**12  # fixes that a thread takes at a time; their moves fill some megabytes
_MICROS = 10**6


class _Lattice(NamedTuple):
    """The states and moves of some fixes, where those of each fix begin, and each state's forward and backward sums."""

    states: Array
    firsts: Array
    moves: Array
    starts: Array
    forward: Array
    backward: Array


def match(network: Network, fixes: Array) -> Array:
    """A `MATCH` for each of the `fixes`, which are an array of `FIX` in order of vehicle and time."""
    matches = np.empty(len(fixes), MATCH)

    def match_chunk(first: int) -> None:
        last = min(first + _CHUNK, len(fixes)) - 1
        begin, end = _earliest(fixes, first, REACH_S), _latest(fixes, last, REACH_S) + 1
        matches[first : last + 1] = _match(network, fixes[begin:end])[first - begin : last + 1 - begin]

    in_parallel(match_chunk, range(0, len(fixes), _CHUNK))
    return matches


@row_kernel
def _earliest(fixes: Array, row: int, seconds: float) -> int:
    """The first fix of the same vehicle that is at most so many `seconds` before the one in this `row`."""
    since = fixes[row].micros - int(seconds * _MICROS)
    while row > 0 and fixes[row].step < np.inf and fixes[row - 1].micros >= since:
        row -= 1
    return row


@row_kernel
def _latest(fixes: Array, row: int, seconds: float) -> int:
    until = fixes[row].micros + int(seconds * _MICROS)
    while row + 1 < len(fixes) and fixes[row + 1].step < np.inf and fixes[row + 1].micros <= until:
        row += 1
    return row


@kernel
def _match(network: Network, fixes: Array) -> Array:
    points, states, firsts = find_states(network, fixes)
    moves, starts = find_moves(network, fixes, points, states, firsts)
    lattice = _Lattice(states, firsts, moves, starts, np.empty(len(states)), np.empty(len(states)))
    matches = np.empty(len(fixes), MATCH)
    tally = np.empty((MOST_STATES**2, 2))
    # For the step to each fix, the highest plausible limit that is known, and whether an unknown one is plausible.
    floors, are_open = np.empty(len(fixes)), np.empty(len(fixes), np.bool_)
    first = 0
    while first < len(fixes):
        last, block = first, fixes[first].micros // (BLOCK_S * _MICROS)
        while _is_joined(lattice, last + 1) and fixes[last + 1].micros // (BLOCK_S * _MICROS) == block:
            last += 1
        begin, end = _joined_around(
            lattice, first, last, _earliest(fixes, first, MARGIN_S), _latest(fixes, last, MARGIN_S)
        )
        first_step, last_step = _way(fixes, first, begin, end)[0], _way(fixes, last, begin, end)[1]
        _run_forward(network.edges, lattice, begin, max(last_step, last))
        _run_backward(lattice, min(first_step, first), end)
        for row in range(first_step, last_step + 1):
            floors[row], are_open[row] = _limit_of_step(lattice, row, tally)
        for row in range(first, last + 1):
            answer = matches[row]
            answer.road = _likeliest_road(network.edges, lattice, row)
            floor, is_open = _limit_at_fix(network.edges, lattice, row, tally)
            answer.limit = UNKNOWN if is_open else floor
            is_read = not np.isnan(fixes[row].speed)
            if not is_read or answer.road == NO_ROAD:
                low, high = _way(fixes, row, begin, end)
                for step in range(low, high + 1):
                    floor, is_open = max(floor, floors[step]), is_open or are_open[step]
            if not is_read and row == begin:  # Its speed may be that of a step with no route.
                is_open = is_open or row == end or fixes[row + 1].step > SLOW_STEP_S
            answer.way_limit, answer.way_floor = UNKNOWN if is_open else floor, floor
        first = last + 1
    return matches


@row_kernel
def _is_joined(lattice: _Lattice, row: int) -> bool:
    return bool(row + 1 < len(lattice.starts) and lattice.starts[row + 1] > lattice.starts[row])


@row_kernel
def _joined_around(lattice: _Lattice, first: int, last: int, earliest: int, latest: int) -> tuple[int, int]:
    """The first and last of the fixes from `earliest` to `latest` that routes join to those from `first` to `last`."""
    while first > earliest and _is_joined(lattice, first):
        first -= 1
    while last < latest and _is_joined(lattice, last + 1):
        last += 1
    return first, last


@row_kernel
def _way(fixes: Array, row: int, begin: int, end: int) -> tuple[int, int]:
    """The first and last step over which a speed from positions is measured, among the fixes from `begin` to `end`.

    A step has the row of the fix that it leads to.
    """
    low = max(min(_earliest(fixes, row, SPEED_SPAN_S) + 1, row), begin + 1)
    return low, min(max(_latest(fixes, row, SPEED_SPAN_S), low), end)


@row_kernel
def _run_forward(edges: Array, lattice: _Lattice, begin: int, end: int) -> None:
    states, firsts, moves, starts, forward, _ = lattice
    forward[firsts[begin]] = states[firsts[begin]].weight
    for state in range(firsts[begin] + 1, firsts[begin + 1]):
        forward[state] = states[state].weight * (MINOR_AT_START if edges[states[state].edge].is_minor else 1.0)
    for row in range(begin + 1, end + 1):
        before, sums = forward[firsts[row - 1] : firsts[row]], forward[firsts[row] : firsts[row + 1]]
        table, own = moves[starts[row] : starts[row + 1]], states[firsts[row] : firsts[row + 1]]
        for target in range(len(sums)):
            total = 0.0
            for source in range(len(before)):
                total += before[source] * table[source * len(sums) + target].weight
            sums[target] = total * own[target].weight
        _normalize(sums)


@row_kernel
def _run_backward(lattice: _Lattice, begin: int, end: int) -> None:
    states, firsts, moves, starts, _, backward = lattice
    for state in range(firsts[end], firsts[end + 1]):
        backward[state] = 1.0
    for row in range(end, begin, -1):
        sums, after = backward[firsts[row - 1] : firsts[row]], backward[firsts[row] : firsts[row + 1]]
        table, own = moves[starts[row] : starts[row + 1]], states[firsts[row] : firsts[row + 1]]
        for source in range(len(sums)):
            total = 0.0
            for target in range(len(after)):
                total += table[source * len(after) + target].weight * own[target].weight * after[target]
            sums[source] = total
        _normalize(sums)


@row_kernel
def _normalize(weights: Array) -> None:
    total = 0.0
    for weight in weights:
        total += weight
    for slot in range(len(weights)):
        weights[slot] /= total


@row_kernel
def _likeliest_road(edges: Array, lattice: _Lattice, row: int) -> int:
    states, firsts, _, _, forward, backward = lattice
    best, most = NO_ROAD, forward[firsts[row]] * backward[firsts[row]]
    road, weight = NO_ROAD, 0.0
    for state in range(firsts[row] + 1, firsts[row + 1]):
        road, weight = edges[states[state].edge].road, 0.0
        for other in range(state, firsts[row + 1]):
            if edges[states[other].edge].road == road:
                weight += forward[other] * backward[other]
        if weight > most:
            best, most = road, weight
    return best


@row_kernel
def _limit_at_fix(edges: Array, lattice: _Lattice, row: int, tally: Array) -> tuple[float, bool]:
    """The highest plausible limit that is known at a fix, and whether an unknown one is plausible."""
    states, firsts, _, _, forward, backward = lattice
    count, unknown = 0, 0.0
    for state in range(firsts[row], firsts[row + 1]):
        limit = edges[states[state].edge].limit if state > firsts[row] else UNKNOWN
        weight = forward[state] * backward[state]
        count = _add(tally, count, limit, weight)
        unknown += weight * (limit == UNKNOWN)
    return _plausible(tally[:count], unknown)


@row_kernel
def _limit_of_step(lattice: _Lattice, row: int, tally: Array) -> tuple[float, bool]:
    """The same on the whole route to a fix from the one before."""
    states, firsts, moves, starts, forward, backward = lattice
    count, unknown, slot = 0, 0.0, starts[row]
    for source in range(firsts[row - 1], firsts[row]):
        for target in range(firsts[row], firsts[row + 1]):
            weight = forward[source] * moves[slot].weight * states[target].weight * backward[target]
            count = _add(tally, count, moves[slot].limit, weight)
            unknown += weight * moves[slot].is_open
            slot += 1
    return _plausible(tally[:count], unknown)


@row_kernel
def _add(tally: Array, count: int, limit: float, weight: float) -> int:
    """Adds to a `tally` of `count` limits with their weights, the highest limit first, and gives the new count."""
    slot = 0
    while slot < count and tally[slot, 0] > limit:
        slot += 1
    if slot < count and tally[slot, 0] == limit:
        tally[slot, 1] += weight
        return count
    for later in range(count, slot, -1):
        tally[later, 0], tally[later, 1] = tally[later - 1, 0], tally[later - 1, 1]
    tally[slot, 0], tally[slot, 1] = limit, weight
    return count + 1


@row_kernel
def _plausible(tally: Array, unknown: float) -> tuple[float, bool]:
    """The highest limit that is plausibly reached, and whether the weight of the `unknown` ones is plausible."""
    enough = 0.0
    for slot in range(len(tally)):
        enough += PLAUSIBLE * tally[slot, 1]
    slot, higher = 0, tally[0, 1]
    while higher < enough:
        slot += 1
        higher += tally[slot, 1]
    return tally[slot, 0], unknown >= enough
