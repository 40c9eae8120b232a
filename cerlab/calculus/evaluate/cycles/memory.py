"""The arrays that the machine works in, and the kernels that keep its hash table and its agenda."""

from typing import NamedTuple

from cerlab.calculus.columns.cells import Cells
from cerlab.core.compiled import row_kernel

NONE = -1

# An instruction: what it does, where to go on if it fails, four operands, and a list of registers with their count.
OPERATION, ON_FAILURE, A, B, C, D, COUNT, LISTED = range(8)

# The first registers: the task that is being done, the instruction to resume at, and the used part of each array.
GROUP, TIME, SUBJECT, RESUME, ENTRIES, SPANS, TASKS, NOTES, FIRST_FREE = range(9)

# An entry is what is known of a key. For a key of an index, that is the LATEST of a chain of spans.
# For a fluent's arguments, it is also the CURRENT span, and the deadline: the span that it was set for, when that was,
# when it is due, and the value that it leads to. For a question, it is the range of the rows that answer it.
LATEST, CURRENT, INITIATED_AT, TIMED, SET_AT, DUE, TARGET, TAG, KEY = range(9)
FIRST_ANSWER, AFTER_ANSWERS = LATEST, CURRENT

# A span is an interval of a pair, or a derived event. For each index of its node, it has a link in a chain.
OWNER, VALUE, START, END, LINKS = range(5)

# A task is a routine to run for a subject. Tasks are done in the order of their first three columns.
TASK_GROUP, TASK_TIME, TASK_RANK, TASK_ROUTINE, TASK_SUBJECT, TASK_WIDTH = range(6)

# A row of a table counts in (start, end]. Its reach is the latest end so far among the rows with its keys.
ROW_START, ROW_END, ROW_REACH, ROW_COLUMNS = range(4)

NOTE_KIND, NOTE_SUBJECT, NOTE_TIME, NOTE_WIDTH = range(4)


class Memory(NamedTuple):
    """`rows` holds all tables, row after row. `slots` is the hash table of `entries`, and `agenda` a heap of tasks."""

    code: Cells
    registers: Cells
    rows: Cells
    slots: Cells
    entries: Cells
    spans: Cells
    agenda: Cells
    notes: Cells


@row_kernel
def entry_of(slots: Cells, entries: Cells, count: int) -> int:
    """The entry with the key that has been written just after the `count` entries. If it is new, it is that one."""
    mixed = 0
    for column in range(TAG, entries.shape[1]):
        mixed = (mixed ^ entries[count, column]) * 0x2545F4914F6CDD1D  # Any large odd number spreads the bits.
        mixed ^= mixed >> 32
    mixed = mixed * 0x2545F4914F6CDD1D >> 24
    slot = mixed & (len(slots) - 1)
    while slots[slot] != NONE:
        entry, is_same = slots[slot], True
        for column in range(TAG, entries.shape[1]):
            is_same &= entries[entry, column] == entries[count, column]
        if is_same:
            return int(entry)
        slot = (slot + 1) & (len(slots) - 1)
    slots[slot] = count
    return count


@row_kernel
def rehash(slots: Cells, entries: Cells, count: int) -> None:
    for entry in range(count):
        entry_of(slots, entries, entry)


@row_kernel
def _rank(agenda: Cells, at: int) -> tuple[int, int, int]:
    return agenda[at, TASK_GROUP], agenda[at, TASK_TIME], agenda[at, TASK_RANK]


@row_kernel
def _move(agenda: Cells, source: int, target: int) -> None:
    for column in range(TASK_WIDTH):
        agenda[target, column] = agenda[source, column]


@row_kernel
def add_task(agenda: Cells, registers: Cells, task: tuple[int, int, int, int, int]) -> None:
    at = registers[TASKS]
    registers[TASKS] += 1
    while at and task[:TASK_ROUTINE] < _rank(agenda, (at - 1) // 2):
        _move(agenda, (at - 1) // 2, at)
        at = (at - 1) // 2
    for column in range(TASK_WIDTH):
        agenda[at, column] = task[column]


@row_kernel
def take_task(agenda: Cells, registers: Cells) -> int:
    """Makes the first task the present one, and gives its routine."""
    registers[GROUP], registers[TIME] = agenda[0, TASK_GROUP], agenda[0, TASK_TIME]
    routine, registers[SUBJECT] = agenda[0, TASK_ROUTINE], agenda[0, TASK_SUBJECT]
    registers[TASKS] -= 1
    at, last = 0, registers[TASKS]
    while 2 * at + 1 < last:
        child = 2 * at + 1
        if child + 1 < last and _rank(agenda, child + 1) < _rank(agenda, child):
            child += 1
        if _rank(agenda, last) <= _rank(agenda, child):
            break
        _move(agenda, child, at)
        at = child
    _move(agenda, last, at)
    return int(routine)
