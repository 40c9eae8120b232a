"""The kernel that applies rules in time order, one record at a time.

It is a small Prolog machine. Variables are registers. An instruction that fails jumps back to the last one that can
give another solution, which is known beforehand. What the machine cannot do itself, it leaves to Python and resumes.

An initiation opens a span at once, and a break closes it at once. Conditions are not misled by that, since `holdsAt`
asks for start < time <= end. A span that is closed at the time it was opened never held.
"""

from cerlab.calculus.columns.algebra import OPEN, PAST
from cerlab.calculus.columns.arithmetic import NO_NUMBER, calculate, number
from cerlab.calculus.columns.cells import Cells
from cerlab.calculus.evaluate.cycles import memory as at
from cerlab.calculus.evaluate.cycles.memory import NONE, Memory, add_task, entry_of, take_task
from cerlab.core.compiled import row_kernel

# The instructions, with their operands. What follows an arrow is written to that register and those after it.
JUMP = 0  # Fails.
CALL = 1  # routine -> return address
RETURN = 2  # return address
COPY = 3  # value -> value
SAME = 4  # value, value
CALCULATE = 5  # function, value, value -> value
COMPARE = 6  # outcomes that pass, value, value, where to go if it passes. With a symbol, it just goes on.
ENTRY = 7  # tag -> entry, for the listed key
ASK = 8  # entry -> first row, row after the last
SEARCH = 9  # table, number of rows, width -> first row, row after the last, for the listed key
NEXT_ROW = 10  # those two rows, width -> columns
FEED = 11  # width, address after the last row, rank -> columns of the subject. It adds the task for the next row.
NEXT_SPAN = 12  # entry, link, span, which it replaces by the next in the chain
READ_SPAN = 13  # span, test, number of arguments -> value, arguments
INITIATE = 14  # entry, value -> span, the span if it was opened, the span that was closed
BREAK = 15  # span -> the span if it was closed
LINK = 16  # entry, link, span
SCHEDULE = 17  # routine, rank, span
POSTPONE = 18  # Cancels the deadline of the subject.
ARM = 19  # routine, rank, delay, value. It fails if the subject has as good a deadline.
FALL_DUE = 20  # number of arguments -> current span, value, arguments. It fails if the deadline is off.
NOTE = 21  # kind, value

LESS, EQUAL, GREATER = 1, 2, 4  # The outcomes of a comparison.
HOLDS, STARTS, ENDS, PRESENT, GOES_ON = range(5)  # The tests of a span at the present time.
TIED = NO_NUMBER  # The value that a deadline leads to if two are due together, which break each other.
FINISHED, PAUSED, ASKING = range(3)

_STEPS = 2_000_000  # Instructions after which Python gets a turn, so that it hears Ctrl-C.


@row_kernel
def run(memory: Memory, last_time: int) -> int:
    """Does the tasks, until it is `FINISHED`, `ASKING` a question, or `PAUSED`, maybe because an array is full."""
    code, registers, rows, slots, entries, spans, agenda, notes = memory
    here = registers[at.RESUME]
    for _ in range(_STEPS):
        if here == NONE:
            if not registers[at.TASKS]:
                return FINISHED
            here = take_task(agenda, registers)
        operation = code[here, at.OPERATION]
        a, b, c, d = code[here, at.A], code[here, at.B], code[here, at.C], code[here, at.D]
        time, subject = registers[at.TIME], registers[at.SUBJECT]
        passes, following = True, here + 1
        if operation == JUMP:
            passes = False
        elif operation == CALL:
            registers[b], following = following, a
        elif operation == RETURN:
            following = registers[a]
        elif operation == COPY:
            registers[b] = registers[a]
        elif operation == SAME:
            passes = registers[a] == registers[b]
        elif operation == CALCULATE:
            registers[d] = calculate(a, registers[b], registers[c])
        elif operation == COMPARE:
            x, y = number(registers[b]), number(registers[c])
            outcome = LESS * (x < y) + EQUAL * (x == y) + GREATER * (x > y)
            if outcome:
                passes, following = (outcome & a) != 0, d
        elif operation == ENTRY:
            if registers[at.ENTRIES] == len(entries):
                break
            registers[b] = _entry(code, here, registers, slots, entries)
        elif operation == ASK:
            registers[b] = entries[registers[a], at.FIRST_ANSWER]
            registers[b + 1] = entries[registers[a], at.AFTER_ANSWERS]
            if registers[b] == NONE:
                registers[at.RESUME] = here
                return ASKING
        elif operation == SEARCH:
            registers[d] = _first_row(code, here, registers, rows, at.ROW_REACH)
            registers[d + 1] = _first_row(code, here, registers, rows, at.ROW_START)
        elif operation == NEXT_ROW:
            passes = _next_row(registers, rows, a, b, c)
        elif operation == FEED:  # Its own task has just left room on the agenda.
            for column in range(at.TASK_RANK, a):
                registers[d + column - at.TASK_RANK] = rows[subject + column]
            row = subject + a
            if row < b:
                add_task(agenda, registers, (rows[row + at.TASK_GROUP], rows[row + at.TASK_TIME], c, here, row))
        elif operation == NEXT_SPAN:
            registers[c] = _next_span(entries, spans, registers[a], b, registers[c], time)
            passes = registers[c] != NONE
        elif operation == READ_SPAN:
            span = registers[a]
            passes, registers[d] = _passes(b, spans[span, at.START], spans[span, at.END], time), spans[span, at.VALUE]
            _read_key(registers, d + 1, entries, spans[span, at.OWNER], c)
        elif operation == INITIATE:
            if registers[at.SPANS] == len(spans):
                break
            registers[c], registers[c + 1], registers[c + 2] = _initiate(registers, entries, spans, registers[a], b)
        elif operation == BREAK:
            registers[b] = _close(spans, registers[a], time)
        elif operation == LINK:
            if registers[c] != NONE:
                spans[registers[c], b] = entries[registers[a], at.LATEST]
                entries[registers[a], at.LATEST] = registers[c]
        elif operation == POSTPONE:
            if entries[spans[subject, at.OWNER], at.TIMED] == subject:
                entries[spans[subject, at.OWNER], at.TIMED] = NONE
        elif operation == FALL_DUE:
            timed = entries[subject, at.TIMED]
            passes = timed != NONE and entries[subject, at.DUE] == time and spans[timed, at.END] >= time
            registers[b], registers[b + 1] = entries[subject, at.CURRENT], entries[subject, at.TARGET]
            _read_key(registers, b + 2, entries, subject, a)
        elif operation == NOTE:
            count = registers[at.NOTES]
            if count == len(notes):
                break
            notes[count, at.NOTE_KIND], notes[count, at.NOTE_SUBJECT] = a, registers[b]
            notes[count, at.NOTE_TIME], registers[at.NOTES] = time, count + 1
        elif registers[at.TASKS] == len(agenda):
            break
        elif operation == SCHEDULE:
            if registers[c] != NONE:
                add_task(agenda, registers, (registers[at.GROUP], time, b, a, registers[c]))
        else:
            entry = spans[subject, at.OWNER]
            due = time + registers[c] if time < OPEN - registers[c] else OPEN
            passes = _arm(entries, entry, subject, time, due, registers[d])
            if passes and due <= last_time:
                add_task(agenda, registers, (registers[at.GROUP], due, b, a, entry))
        here = following if passes else code[here, at.ON_FAILURE]
    registers[at.RESUME] = here
    return PAUSED


@row_kernel
def _entry(code: Cells, here: int, registers: Cells, slots: Cells, entries: Cells) -> int:
    count = registers[at.ENTRIES]
    entries[count, at.TAG] = code[here, at.A]
    for column in range(entries.shape[1] - at.KEY):
        is_listed = column < code[here, at.COUNT]
        entries[count, at.KEY + column] = registers[code[here, at.LISTED + column]] if is_listed else 0
    entry = entry_of(slots, entries, count)
    if entry == count:
        registers[at.ENTRIES] += 1
        for column in range(at.TAG):
            entries[entry, column] = NONE
        entries[entry, at.INITIATED_AT] = PAST
    return entry


@row_kernel
def _read_key(registers: Cells, first: int, entries: Cells, entry: int, count: int) -> None:
    for column in range(count):
        registers[first + column] = entries[entry, at.KEY + column]


@row_kernel
def _first_row(code: Cells, here: int, registers: Cells, rows: Cells, column: int) -> int:
    """The address of the first row with the listed key that has the present time or a later one in a column."""
    table, width = code[here, at.A], code[here, at.C]
    low, high = 0, code[here, at.B]
    while low < high:
        middle = (low + high) >> 1
        row = table + middle * width
        is_before = rows[row + column] < registers[at.TIME]
        for key in range(code[here, at.COUNT]):
            cell, wanted = rows[row + at.ROW_COLUMNS + key], registers[code[here, at.LISTED + key]]
            if cell != wanted:
                is_before = cell < wanted
                break
        if is_before:
            low = middle + 1
        else:
            high = middle
    return int(table + low * width)


@row_kernel
def _next_row(registers: Cells, rows: Cells, cursor: int, width: int, first: int) -> bool:
    while registers[cursor] < registers[cursor + 1]:
        row = registers[cursor]
        registers[cursor] += width
        if rows[row + at.ROW_END] >= registers[at.TIME]:
            for column in range(width - at.ROW_COLUMNS):
                registers[first + column] = rows[row + at.ROW_COLUMNS + column]
            return True
    return False


@row_kernel
def _next_span(entries: Cells, spans: Cells, entry: int, link: int, previous: int, time: int) -> int:
    """Spans that are over are taken out of the chain on the way, so a search costs only as much as holds now."""
    span = entries[entry, at.LATEST] if previous == NONE else spans[previous, link]
    while span != NONE and spans[span, at.END] < time:
        span = spans[span, link]
    if previous == NONE:
        entries[entry, at.LATEST] = span
    else:
        spans[previous, link] = span
    return int(span)


@row_kernel
def _passes(test: int, start: int, end: int, time: int) -> bool:
    if test == HOLDS:
        return start < time <= end
    if test == STARTS:
        return start == time < end
    if test == ENDS:
        return start < time == end
    return time < end if test == GOES_ON else time <= end


@row_kernel
def _close(spans: Cells, span: int, time: int) -> int:
    if span == NONE or spans[span, at.END] != OPEN:
        return NONE
    spans[span, at.END] = time
    return span


@row_kernel
def _initiate(registers: Cells, entries: Cells, spans: Cells, entry: int, value_register: int) -> tuple[int, int, int]:
    time, value, current = registers[at.TIME], registers[value_register], entries[entry, at.CURRENT]
    has_rival = entries[entry, at.INITIATED_AT] == time
    entries[entry, at.INITIATED_AT] = time
    if current != NONE and spans[current, at.END] >= time and spans[current, at.VALUE] == value:
        return current, NONE, NONE
    span = registers[at.SPANS]
    registers[at.SPANS] += 1
    spans[span, at.OWNER], spans[span, at.VALUE] = entry, value
    spans[span, at.START], spans[span, at.END] = time, time if has_rival else OPEN
    entries[entry, at.CURRENT] = span
    return span, span, _close(spans, current, time)


@row_kernel
def _arm(entries: Cells, entry: int, span: int, time: int, due: int, value: int) -> bool:
    """A deadline that is running stays. Of those that are set together, the shortest counts."""
    if entries[entry, at.TIMED] == span:
        if entries[entry, at.SET_AT] < time or entries[entry, at.DUE] < due:
            return False
        if entries[entry, at.DUE] == due:
            if entries[entry, at.TARGET] != value:
                entries[entry, at.TARGET] = TIED
            return False
    entries[entry, at.TIMED], entries[entry, at.SET_AT] = span, time
    entries[entry, at.DUE], entries[entry, at.TARGET] = due, value
    return True
