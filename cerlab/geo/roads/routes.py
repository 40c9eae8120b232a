"""The transitions of the hidden Markov model: how likely a vehicle is to get from each state to each of the next fix.

A route costs its turns and its detour, which is how much longer it is than a straight line. Costs are minus the
logarithms of weights, and the cheapest route is found by an A* search that gives up where a route would not matter.
"""

import math
from typing import NamedTuple

import numpy as np

from cerlab.core.compiled import kernel, row_kernel
from cerlab.geo.roads.network import UNKNOWN, Network
from cerlab.geo.sphere import Array, Vector
from cerlab.geo.vectors import distance, vector

LONGEST_STEP_S = 150  # Fixes further apart are not joined by a route.
FASTEST = 100.0  # m/s
JITTER_M = 200.0  # by which noise can lengthen a step

DETOUR_M, DETOUR_POWER = 6.0, 0.7  # A detour costs 1 for so many meters times the step's seconds to this power.
BACKING_M = 20.0  # the deviation by which noise makes a vehicle seem to move back along its edge
LEAVING = 6.0  # the cost of leaving the network, and that of returning
ROAMING_PER_S, MOST_ROAMING = 0.1, 3.5  # and of staying off it, to match the usual cost of a route
NO_ROUTE = 14.0  # of a move that the map does not allow, as it may lack a link or have a one-way street wrong
MARGIN = 5.0  # A route that costs this much more than the best from the same state does not matter.

# The `meters`, `limit` and `is_open` of these are those of a `_Route`.
MOVE = np.dtype([("weight", "f8"), ("meters", "f4"), ("is_open", "?"), ("limit", "f8")], align=True)
# A route up to the start of an `edge`. Its `hope` is the least that it can cost in the end, and orders the queue.
_QUEUED = np.dtype(
    [("hope", "f8"), ("cost", "f8"), ("meters", "f8"), ("limit", "f8"), ("edge", "i4"), ("is_open", "?")], align=True
)
_QUEUE_SIZE = 2**16  # more than a search of the longest step in the densest city needs


class _Route(NamedTuple):
    """`limit` is the highest known one on the route, and `is_open` says whether some part of it has none."""

    cost: float
    meters: float
    limit: float
    is_open: bool


class _Scratch(NamedTuple):
    """A heap and, for each edge, the last search that `reached` it and the target that is `wanted` on it, or 0."""

    queue: Array
    reached: Array
    wanted: Array


class _Step(NamedTuple):
    """The way to a fix: its point, how far from that its states are at most, and the cost of a meter."""

    goal: Vector
    radius: float
    per_meter: float


@row_kernel
def _is_joined(fixes: Array, points: Array, row: int) -> bool:
    """Whether a route can lead to the fix in this `row` from the one before."""
    seconds = fixes[row].step
    if row == 0 or seconds > LONGEST_STEP_S:
        return False
    return bool(distance(vector(points[row]), vector(points[row - 1])) <= JITTER_M + FASTEST * seconds)


@kernel
def find_moves(network: Network, fixes: Array, points: Array, states: Array, firsts: Array) -> tuple[Array, Array]:
    """The moves that lead to each fix, by the state before and then by its own, and where each fix's moves begin.

    A fix that is not joined to the one before has none.
    """
    starts = np.zeros(len(fixes) + 1, np.int64)
    for row in range(len(fixes)):
        starts[row + 1] = starts[row]
        if _is_joined(fixes, points, row):
            starts[row + 1] += (firsts[row] - firsts[row - 1]) * (firsts[row + 1] - firsts[row])
    moves, count = np.empty(starts[-1], MOVE), len(network.edges)
    scratch = _Scratch(np.empty(_QUEUE_SIZE, _QUEUED), np.zeros(count, np.int32), np.zeros(count, np.int8))
    for row in range(1, len(fixes)):
        if starts[row + 1] > starts[row]:
            sources, targets = states[firsts[row - 1] : firsts[row]], states[firsts[row] : firsts[row + 1]]
            table, seconds = moves[starts[row] : starts[row + 1]], fixes[row].step
            _without_routes(network.edges, sources, targets, seconds, table)
            _with_routes(network, sources, targets, seconds, vector(points[row]), scratch, firsts[row - 1], table)
    return moves, starts


@row_kernel
def _with_routes(
    network: Network,
    sources: Array,
    targets: Array,
    seconds: float,
    goal: Vector,
    scratch: _Scratch,
    first_search: int,
    moves: Array,
) -> None:
    """Improves the `moves` of a step of so many `seconds` to the fix at `goal` by a search from each source."""
    if len(targets) == 1:
        return
    radius = 0.0
    for target in range(1, len(targets)):
        scratch.wanted[targets[target].edge] = target
        radius = max(radius, distance(goal, vector(targets[target].spot)))
    step = _Step(goal, radius, 1 / (DETOUR_M * max(seconds, 1.0) ** DETOUR_POWER))
    for source in range(1, len(sources)):
        own = moves[source * len(targets) : (source + 1) * len(targets)]
        _search(network, sources[source], targets, step, scratch, first_search + source, own)
    for target in range(1, len(targets)):
        scratch.wanted[targets[target].edge] = 0


@row_kernel
def _without_routes(edges: Array, sources: Array, targets: Array, seconds: float, moves: Array) -> None:
    """Fills in the `moves` as they are where no route is found."""
    leaving, no_route = math.exp(-LEAVING), math.exp(-NO_ROUTE)
    for source in range(len(sources)):
        before = edges[sources[source].edge].limit if source else UNKNOWN
        for target in range(len(targets)):
            move = moves[source * len(targets) + target]
            move.weight = no_route if source and target else leaving
            move.limit = max(before, edges[targets[target].edge].limit if target else UNKNOWN)
            move.meters, move.is_open = 0.0, True
    moves[0].weight = math.exp(-min(ROAMING_PER_S * seconds, MOST_ROAMING))


@row_kernel
def _search(
    network: Network, source: np.record, targets: Array, step: _Step, scratch: _Scratch, search: int, moves: Array
) -> None:
    """Improves the `moves` from a `source` to the `targets`. `search` is a number that no other search has."""
    queue, reached, wanted = scratch
    spot, edge = vector(source.spot), network.edges[source.edge]
    # A route's cost includes that of the straight line, which is taken off at each target.
    longest_straight = (distance(spot, step.goal) + step.radius) * step.per_meter
    bound, missing = longest_straight + NO_ROUTE, len(targets) - 1
    route = _Route(0.0, 0.0, UNKNOWN, False)
    same = wanted[source.edge]
    if same:
        ahead = targets[same].offset - source.offset
        detour = max(ahead - distance(spot, vector(targets[same].spot)), 0.0)
        cost = detour * step.per_meter if ahead >= 0 else (ahead / BACKING_M) ** 2 / 2
        _offer(moves[same], cost, _driven(route, edge, ahead, step))
        if cost < MARGIN:  # No way around the block is cheaper.
            reached[source.edge] = search
            bound, missing = min(bound, longest_straight + cost + MARGIN), missing - 1
    size = _turn(network.turns, edge, _driven(route, edge, edge.length - source.offset, step), step, bound, queue, 0)
    while size and missing and queue[0].hope <= bound:
        number, route = queue[0].edge, _Route(queue[0].cost, queue[0].meters, queue[0].limit, queue[0].is_open)
        size = _pop(queue, size)
        if reached[number] == search:
            continue
        reached[number], edge, target = search, network.edges[number], wanted[number]
        if target:
            whole = _driven(route, edge, targets[target].offset, step)
            cost = max(whole.cost - distance(spot, vector(targets[target].spot)) * step.per_meter, 0.0)
            _offer(moves[target], cost, whole)
            bound, missing = min(bound, longest_straight + cost + MARGIN), missing - 1
        size = _turn(network.turns, edge, _driven(route, edge, edge.length, step), step, bound, queue, size)


@row_kernel
def _driven(route: _Route, edge: np.record, meters: float, step: _Step) -> _Route:
    """The `route` after so many more `meters` on an `edge`."""
    is_open = route.is_open or edge.limit == UNKNOWN
    return _Route(route.cost + meters * step.per_meter, route.meters + meters, max(route.limit, edge.limit), is_open)


@row_kernel
def _offer(move: np.record, cost: float, route: _Route) -> None:
    weight = math.exp(-cost)
    if weight > move.weight:
        move.weight, move.meters, move.limit, move.is_open = weight, route.meters, route.limit, route.is_open


@row_kernel
def _turn(turns: Array, edge: np.record, route: _Route, step: _Step, bound: float, queue: Array, size: int) -> int:
    """Queues the ways on from the end of an `edge` that may cost at most `bound`, and gives the queue's new size."""
    rest = max(distance(vector(edge.end), step.goal) - step.radius, 0.0) * step.per_meter
    for number in range(edge.first_turn, edge.last_turn):
        turn = turns[number]
        hope = route.cost + turn.cost + rest
        if hope > bound or size == len(queue):
            continue
        slot = size
        while slot and queue[(slot - 1) // 2].hope > hope:
            queue[slot] = queue[(slot - 1) // 2]
            slot = (slot - 1) // 2
        queued = queue[slot]
        queued.hope, queued.cost, queued.edge = hope, route.cost + turn.cost, turn.onto
        queued.meters, queued.limit, queued.is_open = route.meters, route.limit, route.is_open
        size += 1
    return size


@row_kernel
def _pop(queue: Array, size: int) -> int:
    """Takes the first route out of the binary heap, and gives its new size."""
    last, slot = size - 1, 0
    while 2 * slot + 1 < last:
        child = 2 * slot + 1
        if child + 1 < last and queue[child + 1].hope < queue[child].hope:
            child += 1
        if queue[child].hope >= queue[last].hope:
            break
        queue[slot] = queue[child]
        slot = child
    queue[slot] = queue[last]
    return last
