"""The kernel that applies ground rules and deadlines in time order.

Atoms are numbered: 0 is true, and pair p has 3p + 1 (it holds), 3p + 2 (it starts) and 3p + 3 (it ends).
Events and negated conditions follow. A condition is an atom, or ~atom for its negation.
"""

import heapq

import numpy as np

from cerlab.calculus.columns.algebra import OPEN, PAST
from cerlab.calculus.columns.cells import Cells, Mask
from cerlab.core.compiled import kernel

MARK, INITIATE, TERMINATE, CLEAR = range(4)
NONE, CONFLICT = -1, -2
ATOM_OFFSETS = {"holdsAt": 1, "start": 2, "end": 3}
MAX_DEADLINES = 20_000_000


@kernel
def sweep(
    rules: Cells, pairs: Cells, levels: Cells, atom_count: int, last_time: int
) -> tuple[Cells, Cells, Mask, bool]:
    """Intervals (pair, start, end), the (pair, time) at which deadlines were set, which rules fired, and success.

    `rules` has rows (time, level, action, target, conditions...) in time and level order.
    `pairs` has rows (fluent, delay, next pair, postponable, holds since, deadline set at).
    `levels` tells at which level of a time-point each fluent takes its new value.
    """
    # An atom is true at the times in (since, until].
    since, until = np.full(atom_count, OPEN), np.full(atom_count, OPEN)
    since[0] = PAST
    current, proposed = np.full(len(levels), NONE), np.full(len(levels), NONE)
    due, cleared, touched_at = np.full(len(levels), OPEN), np.full(len(levels), PAST), np.full(len(levels), PAST)
    initiated, terminated = np.full(len(pairs), PAST), np.full(len(pairs), PAST)
    fired, touched = np.zeros(len(rules), np.bool_), np.empty(len(levels), np.int64)
    timers = [(OPEN, 0, 0)]
    intervals, armed = [0][:0], [0][:0]
    for pair in range(len(pairs)):
        fluent, delay, _, _, held_since, set_at = pairs[pair]
        if held_since != OPEN:
            current[fluent], since[3 * pair + 1] = pair, held_since
            if set_at != OPEN and delay:
                due[fluent] = set_at + delay
                heapq.heappush(timers, (due[fluent], levels[fluent], fluent))
                armed.extend((pair, set_at))

    row = deadlines = 0
    while deadlines <= MAX_DEADLINES:
        time, level = timers[0][:2]
        if row < len(rules) and (rules[row, 0], rules[row, 1]) < (time, level):
            time, level = rules[row, 0], rules[row, 1]
        if time > last_time:
            break
        count = 0
        while True:
            if row < len(rules) and rules[row, 0] == time and rules[row, 1] == level:
                action, target = rules[row, 2], rules[row, 3]
                holds = True
                for column in range(4, rules.shape[1]):
                    condition = rules[row, column]
                    atom = condition if condition >= 0 else ~condition
                    holds &= (since[atom] < time <= until[atom]) == (condition >= 0)
                fired[row] = holds
                row += 1
            elif timers[0][0] == time and timers[0][1] == level:
                fluent = heapq.heappop(timers)[2]
                held = current[fluent]
                holds = due[fluent] == time and not (pairs[held, 3] and initiated[held] == time)
                action, target = (INITIATE, pairs[held, 2]) if pairs[held, 2] >= 0 else (CLEAR, fluent)
                deadlines += holds
            else:
                break
            if not holds:
                continue
            if action == MARK:
                since[target], until[target] = time - 1, time
                continue
            fluent = target if action == CLEAR else pairs[target, 0]
            if touched_at[fluent] != time:
                touched_at[fluent], touched[count] = time, fluent
                count += 1
            if action == INITIATE:
                initiated[target] = time
                proposed[fluent] = target if proposed[fluent] in (NONE, target) else CONFLICT
            elif action == TERMINATE:
                terminated[target] = time
            else:
                cleared[fluent] = time

        for fluent in touched[:count]:
            old = current[fluent]
            new = old if proposed[fluent] == NONE else proposed[fluent]
            if new < 0 or terminated[new] == time or cleared[fluent] == time:
                new = NONE
            if new != old:
                current[fluent], due[fluent] = new, OPEN
                if old >= 0:
                    intervals.extend((old, since[3 * old + 1], time))
                    until[3 * old + 1], since[3 * old + 3], until[3 * old + 3] = time, time - 1, time
                if new >= 0:
                    since[3 * new + 1], until[3 * new + 1] = time, OPEN
                    since[3 * new + 2], until[3 * new + 2] = time - 1, time
            if new >= 0 and new == proposed[fluent] and pairs[new, 1] and (due[fluent] == OPEN or pairs[new, 3]):
                due[fluent] = time + pairs[new, 1]
                heapq.heappush(timers, (due[fluent], level, fluent))
                armed.extend((new, time))
            proposed[fluent] = NONE

    for held in current:
        if held >= 0:
            intervals.extend((held, since[3 * held + 1], OPEN))
    return np.array(intervals).reshape(-1, 3), np.array(armed).reshape(-1, 2), fired, deadlines <= MAX_DEADLINES
