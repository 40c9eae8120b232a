"""Runs the machine over a stratum: gives it memory and answers, and reads its spans as tables."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from cerlab.calculus.columns.algebra import OPEN, PAST, in_order
from cerlab.calculus.columns.cells import Cells, Mask, filled
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.evaluate.cycles import machine, memory
from cerlab.calculus.evaluate.cycles.goals import all_arguments
from cerlab.calculus.evaluate.cycles.memory import NONE, Memory
from cerlab.calculus.evaluate.cycles.routines import Held, Routines
from cerlab.calculus.evaluate.instances import dropped
from cerlab.calculus.evaluate.run import Dropped
from cerlab.calculus.evaluate.solver import MORSEL, Solver

MAX_EXTRA_CHANGES = 20_000_000  # Beyond two of each node for each event. Deadlines that feed each other never end.
_FIRST_ROOM = 1024  # A power of two, as the hash table needs.


class Sweep:
    """The outcome of applying a stratum's rules in time order."""

    def __init__(self, solver: Solver, nodes: Sequence[Node], held: Mapping[Node, Held]) -> None:
        routines = Routines(solver, nodes, held)
        self._nodes, self._program, self._by_entity = nodes, routines.program, routines.by_entity
        self._most_spans = MAX_EXTRA_CHANGES + 2 * len(nodes) * routines.fed
        self._memory = self._loaded(routines)
        while (state := machine.run(self._memory, solver.end)) != machine.FINISHED:
            if state == machine.ASKING:
                self._answer()
            else:
                self._make_room()
        self._spans = self._memory.spans[: self._memory.registers[memory.SPANS]]
        self._notes = self._memory.notes[: self._memory.registers[memory.NOTES]]
        self._memory = self._memory._replace(rows=filled(0, 0))

    def intervals(self, node: Node) -> Table:
        columns, size = [np.empty(len(self._spans), np.int64) for _ in range(node.width)], 0
        for spans in self._pieces():
            chosen = np.flatnonzero(self._is_of(node, spans) & (spans[:, memory.START] < spans[:, memory.END]))
            piece = self._table(node, spans.take(chosen, axis=0), memory.VALUE, memory.START, memory.END)
            for column, part in zip(columns, in_order(piece).columns, strict=True):
                column[size : size + piece.size] = part
            size += piece.size
        return Table([column[:size] for column in columns], range(node.width - 1))

    def events(self, node: Node) -> Table:
        return self._table(node, self._spans[self._is_of(node, self._spans)], memory.START).as_events()

    def timers(self, node: Node) -> Table:
        """The pairs whose deadlines were set, and when."""
        spans, times = self._noted(node, "armed")
        return Table([*self._table(node, self._spans[spans], memory.VALUE).columns, times]).distinct()

    def dropped(self, node: Node) -> list[Dropped]:
        values, _ = self._noted(node, "dropped")
        return dropped(values, self._spans[self._is_of(node, self._spans), memory.VALUE]) if len(values) else []

    def _pieces(self) -> Iterator[Cells]:
        """The spans of a few entities at a time, if they were made in that order. So they are sorted in the cache."""
        spans, entries = self._spans, self._memory.entries

        def entity(span: Cells) -> int:
            return int(entries[span[memory.OWNER], memory.KEY])

        while self._by_entity and len(spans) > MORSEL:
            cut = bisect_right(spans, entity(spans[MORSEL]), key=entity)
            yield spans[:cut]
            spans = spans[cut:]
        yield spans

    def _is_of(self, node: Node, spans: Cells) -> Mask:
        tags = self._memory.entries[:, memory.TAG][spans[:, memory.OWNER]]
        return np.equal(tags, self._program.tag((node, all_arguments(node))))

    def _table(self, node: Node, spans: Cells, *fields: int) -> Table:
        """The arguments of some spans, and some of their fields."""
        args = [self._memory.entries[:, memory.KEY + at][spans[:, memory.OWNER]] for at in range(node.arity)]
        return Table([*args, *(spans[:, field].copy() for field in fields)])

    def _noted(self, node: Node, kind: str) -> tuple[Cells, Cells]:
        is_own = self._notes[:, memory.NOTE_KIND] == self._program.tag((node, kind))
        return self._notes[is_own, memory.NOTE_SUBJECT], self._notes[is_own, memory.NOTE_TIME]

    def _loaded(self, routines: Routines) -> Memory:
        program = self._program
        code, registers = program.code(), np.array(program.registers, np.int64)
        rows, address = np.empty(program.row_cells + _FIRST_ROOM, np.int64), 0
        while program.tables:
            columns = program.tables.pop(0)
            size = len(columns) * len(columns[0])
            np.stack(columns, axis=1, out=rows[address : address + size].reshape(-1, len(columns)))
            address += size
        tasks = np.array(sorted(program.tasks), np.int64).reshape(-1, memory.TASK_WIDTH)  # In order, they are a heap.
        registers[memory.RESUME], registers[memory.TASKS] = NONE, len(tasks)
        links = max(map(len, routines.goals.indexes.values()))
        return Memory(
            code,
            registers,
            rows,
            slots=filled(2 * _FIRST_ROOM, NONE),
            entries=np.empty((_FIRST_ROOM, memory.KEY + code.shape[1] - memory.LISTED), np.int64),
            spans=np.empty((_FIRST_ROOM + routines.fed, memory.LINKS + links), np.int64),
            agenda=_longer(tasks, _FIRST_ROOM + len(tasks)),
            notes=np.empty((_FIRST_ROOM, memory.NOTE_WIDTH), np.int64),
        )

    def _answer(self) -> None:
        """Adds the rows that answer the machine's question, which it then never asks again."""
        program, (code, registers, rows, _, entries, *_) = self._program, self._memory
        entry = entries[registers[code[registers[memory.RESUME], memory.A]]]
        count, question = program.questions[entry[memory.TAG]]
        answers = question(entry[memory.KEY : memory.KEY + count].tolist())
        cells = [cell for answer in answers for cell in (PAST, OPEN, OPEN, *answer)]
        first, program.row_cells = program.row_cells, program.row_cells + len(cells)
        if program.row_cells > len(rows):
            self._memory = self._memory._replace(rows=_longer(rows, 2 * program.row_cells))
        self._memory.rows[first : program.row_cells] = cells
        entry[memory.FIRST_ANSWER], entry[memory.AFTER_ANSWERS] = first, program.row_cells

    def _make_room(self) -> None:
        registers, slots = self._memory.registers, self._memory.slots
        if registers[memory.SPANS] > self._most_spans:
            node = next((node for node in self._nodes if node.playing("deadline")), self._nodes[0])
            advice = "Lengthen its deadlines." if node.playing("deadline") else "Join on a shared variable."
            raise node.plans[0].clause.place.error(
                f"{node.name} changes over {MAX_EXTRA_CHANGES:,} times more often than there are events. {advice}"
            )
        used = {"entries": memory.ENTRIES, "spans": memory.SPANS, "agenda": memory.TASKS, "notes": memory.NOTES}
        for name, register in used.items():
            array = getattr(self._memory, name)
            if registers[register] == len(array):
                self._memory = self._memory._replace(**{name: _longer(array, 2 * len(array))})
        entries = self._memory.entries
        if len(slots) < 2 * len(entries):
            self._memory = self._memory._replace(slots=filled(2 * len(entries), NONE))
            memory.rehash(self._memory.slots, entries, registers[memory.ENTRIES])


def _longer(array: Cells, length: int) -> Cells:
    longer = np.empty((length, *array.shape[1:]), np.int64)
    longer[: len(array)] = array
    return longer
