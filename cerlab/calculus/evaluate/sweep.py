"""The kernel that applies ground rules and deadlines in time order.

Atoms are numbered: 0 is true, and pair p has 3p + 1 (it holds), 3p + 2 (it starts) and 3p + 3 (it ends).
Events and negated conditions follow. A condition is an atom, or ~atom for its negation.
"""

import heapq

import numpy as np

from cerlab.calculus.columns.algebra import OPEN, PAST
from cerlab.calculus.columns.cells import Cells, Mask
from cerlab.core.compiled import kernel

TRUE, HOLDS, STARTS, ENDS = range(4)
ATOMS_PER_PAIR = 3
TIME, LEVEL, ACTION, TARGET, CONDITIONS = range(5)  # The columns of rules.
FLUENT, DELAY, NEXT_PAIR, POSTPONABLE, HELD_SINCE, SET_AT = range(6)  # The columns of pairs.
MARK, INITIATE, TERMINATE, CLEAR = range(4)  # Actions: on an atom, on a pair, on a pair, and on a fluent.
NONE, CONFLICT = -1, -2
MAX_DEADLINES = 20_000_000


@kernel
def sweep(
    rules: Cells, pairs: Cells, levels: Cells, atom_count: int, last_time: int
) -> tuple[Cells, Cells, Mask, bool]:
    """Intervals (pair, start, end), the (pair, time) at which deadlines were set, which rules fired, and success.

    `rules` are in time and level order. `levels` tells at which level of a time-point each fluent takes its new value.
    """
    # An atom is true at the times in (since, until].
    since, until = np.full(atom_count, OPEN), np.full(atom_count, OPEN)
    since[TRUE] = PAST
    current, proposed = np.full(len(levels), NONE), np.full(len(levels), NONE)
    due, cleared, touched_at = np.full(len(levels), OPEN), np.full(len(levels), PAST), np.full(len(levels), PAST)
    initiated, terminated = np.full(len(pairs), PAST), np.full(len(pairs), PAST)
    fired, touched = np.zeros(len(rules), np.bool_), np.empty(len(levels), np.int64)
    timers = [(OPEN, 0, 0)]  # A heap of (time, level, fluent).
    intervals, armed = [0][:0], [0][:0]  # Empty lists whose type Numba can tell.
    for pair in range(len(pairs)):
        fluent, delay, set_at = pairs[pair, FLUENT], pairs[pair, DELAY], pairs[pair, SET_AT]
        if pairs[pair, HELD_SINCE] != OPEN:
            current[fluent] = pair
            since[ATOMS_PER_PAIR * pair + HOLDS] = pairs[pair, HELD_SINCE]
            if set_at != OPEN and delay:
                due[fluent] = set_at + delay
                heapq.heappush(timers, (due[fluent], levels[fluent], fluent))
                armed.extend((pair, set_at))

    row = deadlines = 0
    while deadlines <= MAX_DEADLINES:
        time, level, _ = timers[0]
        if row < len(rules) and (rules[row, TIME], rules[row, LEVEL]) < (time, level):
            time, level = rules[row, TIME], rules[row, LEVEL]
        if time > last_time:
            break

        # Gather what the rules and deadlines of this time and level do.
        count = 0
        while True:
            if row < len(rules) and rules[row, TIME] == time and rules[row, LEVEL] == level:
                action, target = rules[row, ACTION], rules[row, TARGET]
                applies = True
                for column in range(CONDITIONS, rules.shape[1]):
                    condition = rules[row, column]
                    atom = condition if condition >= 0 else ~condition
                    applies &= (since[atom] < time <= until[atom]) == (condition >= 0)
                fired[row] = applies
                row += 1
            elif timers[0][:2] == (time, level):
                _, _, fluent = heapq.heappop(timers)
                held = current[fluent]
                is_postponed = pairs[held, POSTPONABLE] and initiated[held] == time
                applies = due[fluent] == time and not is_postponed
                action, target = (INITIATE, pairs[held, NEXT_PAIR]) if pairs[held, NEXT_PAIR] >= 0 else (CLEAR, fluent)
                deadlines += applies
            else:
                break
            if not applies:
                continue
            if action == MARK:
                since[target], until[target] = time - 1, time
                continue
            fluent = target if action == CLEAR else pairs[target, FLUENT]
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

        # Give each fluent that they touched its new value.
        for fluent in touched[:count]:
            old = current[fluent]
            new = old if proposed[fluent] == NONE else proposed[fluent]
            if new < 0 or terminated[new] == time or cleared[fluent] == time:
                new = NONE
            if new != old:
                current[fluent], due[fluent] = new, OPEN
                if old >= 0:
                    atoms = ATOMS_PER_PAIR * old
                    intervals.extend((old, since[atoms + HOLDS], time))
                    until[atoms + HOLDS] = time
                    since[atoms + ENDS], until[atoms + ENDS] = time - 1, time
                if new >= 0:
                    atoms = ATOMS_PER_PAIR * new
                    since[atoms + HOLDS], until[atoms + HOLDS] = time, OPEN
                    since[atoms + STARTS], until[atoms + STARTS] = time - 1, time
            has_deadline = new >= 0 and new == proposed[fluent] and pairs[new, DELAY] > 0
            if has_deadline and (due[fluent] == OPEN or pairs[new, POSTPONABLE]):
                due[fluent] = time + pairs[new, DELAY]
                heapq.heappush(timers, (due[fluent], level, fluent))
                armed.extend((new, time))
            proposed[fluent] = NONE

    for held in current:
        if held >= 0:
            intervals.extend((held, since[ATOMS_PER_PAIR * held + HOLDS], OPEN))
    return np.array(intervals).reshape(-1, 3), np.array(armed).reshape(-1, 2), fired, deadlines <= MAX_DEADLINES
