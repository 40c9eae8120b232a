"""Which road each fix was on, and its limit, from the posterior probabilities of a hidden Markov model.

Time is cut into blocks. The fixes of a block are answered by the forward-backward algorithm over the block and a
margin on either side, and nothing else. So a live feed or a part of the data gives the very answers of the whole.
"""

from typing import NamedTuple

import numpy as np

from cerlab.core.compiled import kernel, row_kernel
from cerlab.core.threads import in_parallel
from cerlab.core.time import MICROS
from cerlab.geo.roads.candidates import MOST_STATES, NEIGHBOR_S, find_states
from cerlab.geo.roads.network import UNKNOWN, Network
from cerlab.geo.roads.routes import LONGEST_STEP_S, find_moves
from cerlab.geo.sphere import Array

BLOCK_S = 90
MARGIN_S = LONGEST_STEP_S
REACH_S = BLOCK_S + MARGIN_S + NEIGHBOR_S  # Fixes further apart do not affect each other's answers.

PLAUSIBLE = 0.25  # Roads with a higher limit, or with none known, count if they are this probable together.
POSSIBLE = 0.08  # the same where a speed is judged, as a false offense is worse than a missed one
MINOR_AT_START = 0.3  # the weight of a minor road for a vehicle whose past is not known

NO_ROAD = -1
MATCH = np.dtype(
    [
        ("road", "i4"),  # the likeliest
        ("aside", "f4"),  # meters to the left of it
        ("plausible_limit", "f8"),  # the highest, or `UNKNOWN` if it is plausible that none is known
        ("limit", "f8"),  # the highest possible one that is known, or else `UNKNOWN`
        ("is_open", "?"),  # whether it is possible that none is known
        ("step_limit", "f8"),  # the same two for the whole route from the fix before
        ("step_is_open", "?"),
        ("step_m", "f8"),  # the expected length of that route, or NaN if the fixes are not joined
    ],
    align=True,
)
_CHUNK = 2**12  # fixes that a thread takes at a time; their moves fill some megabytes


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
        begin, end = earliest(fixes, first, REACH_S), latest(fixes, last, REACH_S) + 1
        matches[first : last + 1] = _match(network, fixes[begin:end])[first - begin : last + 1 - begin]

    in_parallel(match_chunk, range(0, len(fixes), _CHUNK))
    return matches


@row_kernel
def earliest(fixes: Array, row: int, seconds: float) -> int:
    """The first fix of the same vehicle that is at most so many `seconds` before the one in this `row`."""
    since = fixes[row].micros - int(seconds * MICROS)
    while row > 0 and fixes[row].step < np.inf and fixes[row - 1].micros >= since:
        row -= 1
    return row


@row_kernel
def latest(fixes: Array, row: int, seconds: float) -> int:
    """The last such fix after it."""
    until = fixes[row].micros + int(seconds * MICROS)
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
    first = 0
    while first < len(fixes):
        last, block = first, fixes[first].micros // (BLOCK_S * MICROS)
        while _is_joined(lattice, last + 1) and fixes[last + 1].micros // (BLOCK_S * MICROS) == block:
            last += 1
        since, until = earliest(fixes, first, MARGIN_S), latest(fixes, last, MARGIN_S)
        begin, end = _joined_around(lattice, first, last, since, until)
        _run_forward(network.edges, lattice, begin, last)
        _run_backward(lattice, first, end)
        for row in range(first, last + 1):
            _read_road(network.edges, lattice, row, matches[row])
            _read_limit(network.edges, lattice, row, tally, matches[row])
            _read_step(lattice, row, tally, matches[row])
        first = last + 1
    return matches


@row_kernel
def _is_joined(lattice: _Lattice, row: int) -> bool:
    return bool(row + 1 < len(lattice.starts) and lattice.starts[row + 1] > lattice.starts[row])


@row_kernel
def _joined_around(lattice: _Lattice, first: int, last: int, since: int, until: int) -> tuple[int, int]:
    """The first and last of the fixes from `since` to `until` that routes join to those from `first` to `last`."""
    while first > since and _is_joined(lattice, first):
        first -= 1
    while last < until and _is_joined(lattice, last + 1):
        last += 1
    return first, last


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
def _read_road(edges: Array, lattice: _Lattice, row: int, answer: np.record) -> None:
    """Puts the likeliest road of the fix in this `row` into its `answer`."""
    states, firsts, _, _, forward, backward = lattice
    answer.road, answer.aside, most = NO_ROAD, np.nan, forward[firsts[row]] * backward[firsts[row]]
    for state in range(firsts[row] + 1, firsts[row + 1]):
        road, weight, aside = edges[states[state].edge].road, 0.0, 0.0
        for other in range(state, firsts[row + 1]):
            if edges[states[other].edge].road == road:
                weight += forward[other] * backward[other]
                aside += forward[other] * backward[other] * states[other].aside
        if weight > most:
            answer.road, answer.aside, most = road, aside / weight, weight


@row_kernel
def _read_limit(edges: Array, lattice: _Lattice, row: int, tally: Array, answer: np.record) -> None:
    states, firsts, _, _, forward, backward = lattice
    count, total, unknown = 0, 0.0, 0.0
    for state in range(firsts[row], firsts[row + 1]):
        limit = edges[states[state].edge].limit if state > firsts[row] else UNKNOWN
        weight = forward[state] * backward[state]
        count = _add(tally, count, limit, weight)
        total += weight
        unknown += weight * (limit == UNKNOWN)
    answer.plausible_limit = _highest(tally, PLAUSIBLE * total) if unknown < PLAUSIBLE * total else UNKNOWN
    answer.limit, answer.is_open = _highest(tally, POSSIBLE * total), unknown >= POSSIBLE * total


@row_kernel
def _read_step(lattice: _Lattice, row: int, tally: Array, answer: np.record) -> None:
    if not _is_joined(lattice, row):
        answer.step_limit, answer.step_is_open, answer.step_m = answer.limit, answer.is_open, np.nan
        return
    states, firsts, moves, starts, forward, backward = lattice
    count, total, unknown, meters, slot = 0, 0.0, 0.0, 0.0, starts[row]
    for source in range(firsts[row - 1], firsts[row]):
        for target in range(firsts[row], firsts[row + 1]):
            move = moves[slot]
            weight = forward[source] * move.weight * states[target].weight * backward[target]
            count = _add(tally, count, move.limit, weight)
            total += weight
            unknown += weight * move.is_open
            meters += weight * move.meters
            slot += 1
    answer.step_limit, answer.step_is_open = _highest(tally, POSSIBLE * total), unknown >= POSSIBLE * total
    answer.step_m = meters / total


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
def _highest(tally: Array, enough: float) -> float:
    """The highest limit of a `tally` that weighs `enough` together with those above it."""
    slot, weight = 0, tally[0, 1]
    while weight < enough:
        slot += 1
        weight += tally[slot, 1]
    return float(tally[slot, 0])
